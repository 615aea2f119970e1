//! The flags that set the properties of a message.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use postroad_client::{
    Acks, Correlation, Destinations, Draft, Journal, QueueName, Result, TraceContext, limits,
};

use crate::{context::variable, input, values::duration};

#[derive(Args)]
#[command(next_help_heading = "Properties")]
pub(super) struct DraftFlags {
    /// At most 249 characters
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label: Option<String>,
    /// Higher priorities are read first [default: 3]
    #[arg(long, value_name = "0-7", value_parser = clap::value_parser!(u8).range(0..=7))]
    priority: Option<u8>,
    /// Do not wait for the disk; a crash may lose the message
    #[arg(long)]
    express: bool,
    /// Which copies to keep: auto (a dead letter if refused), none, positive, negative or both
    #[arg(long, value_name = "KIND", default_value = "auto")]
    journal: Journal,
    /// Have every hop write to this computer's report queue
    #[arg(long)]
    trace: bool,
    /// Give up if the message has not reached its queue by then
    #[arg(long, value_name = "D", value_parser = duration)]
    time_to_reach_queue: Option<Duration>,
    /// Give up if the message has not been received by then
    #[arg(long, value_name = "D", value_parser = duration)]
    time_to_be_received: Option<Duration>,
    /// A message id, or up to 20 bytes of text
    #[arg(long, value_name = "ID")]
    correlation_id: Option<Correlation>,
    /// A number for the application
    #[arg(long, value_name = "N")]
    app_specific: Option<u32>,
    /// A number that tells the reader what the body is; 8 and 31 mean UTF-16 text
    #[arg(long, value_name = "N")]
    body_type: Option<u32>,
    /// Bytes for the application, beside the body
    #[arg(long, value_name = "FILE")]
    extension_file: Option<PathBuf>,
    /// Where the reader should answer
    #[arg(long, value_name = "QUEUE")]
    response_queue: Option<Destinations>,
    /// Where acknowledgments go
    #[arg(long, value_name = "QUEUE")]
    admin_queue: Option<QueueName>,
    /// Which acknowledgments: arrival, receipt, no-arrival, no-receipt
    #[arg(long, value_name = "KIND,...")]
    ack: Vec<Acks>,
    /// A local transactional queue to take the place of system:deadxact
    #[arg(long, value_name = "QUEUE")]
    dead_letter_queue: Option<QueueName>,
    /// Seal the body, so that routers cannot read it
    #[arg(long)]
    encrypt: bool,
    /// Sign the body and the properties
    #[arg(long)]
    authenticate: bool,
    /// The W3C trace context that the message's spans continue [env: TRACEPARENT]
    #[arg(long, value_name = "VALUE")]
    traceparent: Option<TraceContext>,
}

impl DraftFlags {
    /// A message with these properties and no body yet.
    pub(super) fn draft(self) -> Result<Draft> {
        let mut draft = Draft::default()
            .label(self.label.unwrap_or_default())
            .express(self.express)
            .journal(self.journal)
            .trace(self.trace)
            .app_specific(self.app_specific.unwrap_or_default())
            .body_type(self.body_type.unwrap_or_default())
            .acks(self.ack.into_iter().fold(Acks::NONE, |all, more| all | more))
            .encrypt(self.encrypt)
            .authenticate(self.authenticate);
        draft.priority = self.priority.unwrap_or(draft.priority);
        draft.time_to_reach_queue = self.time_to_reach_queue;
        draft.time_to_be_received = self.time_to_be_received;
        // An empty one, as from an unset shell variable, is MSMQ's way of having none.
        if let Some(correlation) = self.correlation_id.filter(|given| given.id().0 != [0; 20]) {
            draft = draft.correlation_id(correlation);
        }
        draft.response_queue = self.response_queue;
        draft.admin_queue = self.admin_queue;
        draft.dead_letter_queue = self.dead_letter_queue;
        draft.traceparent = self.traceparent;
        // A context that is only inherited is no reason to fail, so a bad one is ignored.
        if let Some(Ok(inherited)) =
            variable("TRACEPARENT").map(|text| text.parse::<TraceContext>())
            && draft.traceparent.get_or_insert(inherited).trace_id == inherited.trace_id
        {
            draft.tracestate =
                variable("TRACESTATE").as_deref().and_then(TraceContext::fitting_state);
        }
        if let Some(path) = self.extension_file {
            draft.extension = input::read_file(&path, limits::MESSAGE_BYTES)?.into();
        }
        draft.check()?;
        Ok(draft)
    }
}
