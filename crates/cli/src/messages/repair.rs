//! `postroad move` and `postroad requeue`.

use clap::Args;
use postroad_client::{Destinations, LookupId, QueueName, Warning};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    output::{Progress, count},
    values,
};

#[derive(Args)]
pub(crate) struct Move {
    /// Where the message is, such as orders or orders:poison
    queue: QueueName,
    /// The same queue, or one of its subqueues
    #[arg(required_unless_present = "scheduled")]
    to: Option<QueueName>,
    /// Take a message that is not yet due; without TO, that delivers it now
    #[arg(long)]
    scheduled: bool,
    /// The lookup id of the message
    #[arg(long, value_name = "ID")]
    lookup: LookupId,
}

impl Move {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let Self { queue, to, scheduled, lookup } = self;
        let (queue, to) = (values::part_of(&queue, scheduled)?, to.unwrap_or(queue));
        let reader = context.connect().await?.open(&queue).await?;
        reader.move_message(lookup, &to).await?;
        let item = json!({ "lookup_id": lookup, "from": queue, "to": to });
        context.output.done(&item, format!("Moved message {lookup} from {queue} to {to}."))
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub(crate) struct Requeue {
    /// Where the messages are, such as system:deadletter or orders:poison
    queue: QueueName,
    /// Every message that is there now
    #[arg(long, group = "which")]
    all: bool,
    /// The message with this lookup id
    #[arg(long, value_name = "ID", group = "which")]
    lookup: Option<LookupId>,
    /// Send them here instead of where each was going
    #[arg(long, value_name = "DEST")]
    to: Option<Destinations>,
    /// Also those that may have been delivered after all, at the risk of a duplicate
    #[arg(long)]
    include_in_doubt: bool,
}

impl Requeue {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (client, output) = (context.connect().await?, context.output);
        let which =
            self.lookup.map_or_else(postroad_client::Requeue::all, postroad_client::Requeue::one);
        let which = which.to(self.to).include_in_doubt(self.include_in_doubt);
        let total = client.queue(&self.queue).await.ok().map(|queue| queue.messages);
        let (mut progress, mut shown) = (Progress::new(output, "Requeueing", total), 0);
        let show = |done: &postroad_client::Requeued| {
            let handled = done.sent + done.in_doubt + done.refused;
            progress.advance(handled - std::mem::replace(&mut shown, handled));
        };
        let done = client.requeue(&self.queue, which, show).await?;
        drop(progress);

        done.warnings.iter().for_each(|warning| output.warn(warning, None));
        if done.in_doubt > 0 {
            let message = format!(
                "left alone {} that may have been delivered after all; add --include-in-doubt to risk a duplicate",
                count(done.in_doubt, "message")
            );
            if self.lookup.is_some() {
                return Err(Failure::new(Status::Failed, "in_doubt", message));
            }
            output.warn(&Warning::new("in_doubt", message), None);
        }
        let item = json!({ "requeued": done.sent, "in_doubt": done.in_doubt });
        output.done(&item, format!("Requeued {}.", count(done.sent, "message")))
    }
}
