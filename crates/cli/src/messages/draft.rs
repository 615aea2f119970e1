//! The flags that set the properties of a message.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use clap::Args;
use postroad_client::{
    Acks, Correlation, Destinations, Draft, Journal, QueueName, Timestamp, TraceContext, Warning,
    limits,
};

use crate::{
    context::variable,
    failure::Outcome,
    input,
    moment::{Moment, moment},
    output::{Output, span},
    values::{self, duration},
};

#[derive(Args)]
#[command(next_help_heading = "Properties")]
pub(super) struct DraftFlags {
    /// At most 249 characters
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label: Option<String>,
    /// A property of the application's own, which is never encrypted; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::header::<String>)]
    header: Vec<(String, String)>,
    /// The media type of the body, such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// In a queue that is ordered by group, the messages of one group are handled one at a time
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    group: Option<String>,
    /// Keep it from readers until then: 2030-01-31T06:00:00Z, '2030-01-31 06:00 Europe/Berlin' or 06:00
    #[arg(long, value_name = "TIME", value_parser = moment)]
    deliver_at: Option<Moment>,
    /// Keep it from readers for this long, whatever the clocks show
    #[arg(long, value_name = "D", value_parser = duration, conflicts_with = "deliver_at")]
    deliver_after: Option<Duration>,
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
    /// A message id, or up to 255 bytes of text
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
    pub(super) fn draft(self, output: Output) -> Outcome<Draft> {
        let mut draft = Draft::default()
            .label(self.label.unwrap_or_default())
            .headers(values::by_name(self.header)?.into_iter().collect())
            .content_type(self.content_type.unwrap_or_default())
            .group(self.group.unwrap_or_default())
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
        if let Some(delay) = self.deliver_after {
            draft = draft.deliver_after(delay);
        }
        if let Some(Moment { at, assumed }) = self.deliver_at {
            assumed.into_iter().chain(passed(at)).for_each(|warning| output.warn(&warning, None));
            draft = draft.deliver_at(at);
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

/// No error, since a script that runs late must still get its message out.
fn passed(time: Timestamp) -> Option<Warning> {
    let ago = Timestamp::from(SystemTime::now()).since(time);
    (!ago.is_zero()).then(|| {
        let message = format!("the delivery time was {} ago, so it is due at once", span(ago));
        Warning::new("time_passed", message)
    })
}
