//! The demo's queues, and reading what they hold.

use postroad_client::{Client, Message, NO_WAIT, Result, Select};

use super::cluster::until;

pub(super) const ORDERS: &str = "orders@hq";
pub(super) const REPORTS: &str = "./reports";

/// The messages of a queue, once there are as many as the route must leave there.
pub(super) async fn read(client: &Client, queue: &str, expected: usize) -> Result<Vec<Message>> {
    let reader = client.open_peek(queue).await?;
    until(&format!("{} to fill", reader.queue()), async || {
        let messages = reader.peek_many(Select::First, 100, NO_WAIT).await?;
        Ok((messages.len() >= expected).then_some(messages))
    })
    .await
}

/// Reports arrive in any order. A label is `source:counter:hops`, then `received` or `sent`.
pub(super) fn place_on_route(report: &Message) -> Vec<String> {
    report.label().split(' ').take(2).map(str::to_owned).collect()
}
