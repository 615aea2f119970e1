//! `postroad topic`.

use clap::{Args, Subcommand};
use postroad_client::{Client, Pattern, QueueName, SubscriberOptions, TopicInfo, TopicOptions};
use serde_json::json;

use super::{Answer, Consent, Targets};
use crate::{
    context::Context,
    failure::Outcome,
    output::{Columns, Output, count, details, table, to_value},
    values,
};

const TOPICS: &Columns = &[
    ("TOPIC", "path"),
    ("TRANSACTIONAL", "transactional"),
    ("SUBSCRIBERS", "subscriber_count"),
    ("FORMAT NAME", "format_name"),
];
const SUBSCRIBERS: &Columns = &[
    ("SUBSCRIBER", "queue"),
    ("BEHIND", "behind"),
    ("WAITING", "waiting"),
    ("SIZE", "waiting_bytes"),
    ("OLDEST", "oldest_age_seconds"),
    ("QUOTA", "quota"),
    ("DISCARDED", "discarded"),
    ("LABEL", "label"),
    ("HEADERS", "headers"),
    ("PROBLEM", "problem"),
];

#[derive(Args)]
#[command(
    after_help = "Publish with `postroad send TOPIC`, and give rights with `postroad queue grant TOPIC`."
)]
pub(crate) struct Topic {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Subcommand)]
enum Action {
    /// Create a topic, which is named and sent to like a queue
    Create {
        /// Such as prices, or prices@hq
        topic: QueueName,
        /// Give each subscriber each message exactly once and in order. Cannot be changed later
        #[arg(long)]
        transactional: bool,
    },
    /// List the computer's topics
    List,
    /// Describe a topic, and tell which of its subscribers are behind
    Show {
        /// Such as prices, or prices@hq
        topic: QueueName,
    },
    /// Delete a topic and its subscriptions; copies that are on their way still arrive
    Delete {
        /// Such as prices, or prices@hq
        topic: QueueName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give a queue a copy of each later message that fits; doing it again replaces the flags
    Subscribe {
        #[command(flatten)]
        names: Names,
        #[command(flatten)]
        flags: SubscriberFlags,
    },
    /// End a subscription; copies that are on their way still arrive
    Unsubscribe(Names),
}

#[derive(Args)]
struct Names {
    /// Such as prices, or prices@hq
    topic: QueueName,
    /// A queue or another topic, on any computer, such as prices@shop1
    queue: QueueName,
}

#[derive(Args)]
struct SubscriberFlags {
    /// Only messages with this header, where * stands for any text; if repeated, all must fit
    #[arg(long, value_name = "KEY=PATTERN", value_parser = values::header::<Pattern>)]
    header: Vec<(String, Pattern)>,
    /// Only messages whose label fits
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    label: Option<Pattern>,
    /// Discard the queue's copies while this much waits for it
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    quota: Option<u64>,
}

impl SubscriberFlags {
    fn options(&self) -> Outcome<SubscriberOptions> {
        let mut options = SubscriberOptions::new().quota(self.quota);
        options.label.clone_from(&self.label);
        options.headers = values::by_name(self.header.clone())?;
        Ok(options)
    }
}

impl Topic {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if let Action::Subscribe { flags, .. } = &self.action {
            // Wrong usage is told once, however many computers are named.
            flags.options()?;
        }
        self.targets
            .each(context, async |client| self.action.on(client, context.output).await)
            .await
    }
}

impl Action {
    async fn on(&self, client: &Client, output: Output) -> Outcome<Answer> {
        Ok(match self {
            Self::Create { topic, transactional } => {
                let options = TopicOptions::new().transactional(*transactional);
                let info = client.create_topic(topic, options).await?;
                let kind = if info.transactional { "transactional topic" } else { "topic" };
                Answer::done(&info, format!("Created the {kind} {}.", info.path))
            }
            Self::List => Answer::table(
                client.topics().await?,
                TOPICS,
                "There are no topics; make one with `postroad topic create NAME`.",
            ),
            Self::Show { topic } => {
                let info = client.topic(topic).await?;
                Answer::verbatim(&info, &describe(info.clone()))
            }
            Self::Delete { topic, consent } => {
                let TopicInfo { path, subscriber_count, .. } = client.topic(topic).await?;
                if subscriber_count > 0 {
                    let subscriptions = count(subscriber_count, "subscription");
                    consent.obtain(output, format!("delete {path} and end {subscriptions}"))?;
                }
                client.delete_topic(topic).await?;
                Answer::done(json!({ "path": path, "deleted": true }), format!("Deleted {path}."))
            }
            Self::Subscribe { names: Names { topic, queue }, flags } => {
                let warnings = client.subscribe_queue(topic, queue, flags.options()?).await?;
                let item = json!({ "topic": topic, "queue": queue, "subscribed": true });
                Answer::done(item, format!("Subscribed {queue} to {topic}."))
                    .with_warnings(warnings)
            }
            Self::Unsubscribe(Names { topic, queue }) => {
                client.unsubscribe_queue(topic, queue).await?;
                let item = json!({ "topic": topic, "queue": queue, "subscribed": false });
                Answer::done(item, format!("Unsubscribed {queue} from {topic}."))
            }
        })
    }
}

/// The subscribers that need attention come last, where a long table leaves them in sight.
fn describe(mut info: TopicInfo) -> String {
    let mut subscribers = info.subscribers.take().unwrap_or_default();
    let topic = details(&to_value(&info));
    if subscribers.is_empty() {
        return topic
            + "\nWhat is sent here goes nowhere; subscribe a queue with `postroad topic subscribe`.\n";
    }
    subscribers.sort_by_key(|it| (it.problem.is_some(), it.waiting));
    let behind = subscribers.iter().filter(|it| it.behind).count();
    let rows = Vec::from_iter(subscribers.iter().map(to_value));
    let all = count(subscribers.len() as u64, "subscriber");
    let lost = match subscribers.iter().filter(|it| it.discarded > 0).count() {
        0 => String::new(),
        some => format!(" Copies have been discarded for {some}."),
    };
    format!("{topic}\n{}\nBehind: {behind} of {all}.{lost}\n", table(&rows, SUBSCRIBERS))
}
