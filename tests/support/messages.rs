//! Sending and peeking through the Rust client.

use postroad_client::{Client, Draft, Message, Result, Select, Sent};

use super::{Computer, PATIENCE};

/// Sends these in one transaction.
pub(crate) async fn commit(
    client: &Client,
    to: &str,
    drafts: impl IntoIterator<Item = impl Into<Draft>>,
) -> Result<Vec<Sent>> {
    let mut transaction = client.transaction();
    transaction.send_all(to, drafts)?;
    transaction.commit().await
}

/// Waits for a message, and peeks at it.
pub(crate) async fn first(computer: &Computer, queue: &str) -> Message {
    let reader = computer.client().await.open_peek(queue).await.unwrap();
    let found = reader.peek(Select::First, PATIENCE).await.unwrap();
    found.unwrap_or_else(|| panic!("nothing came to {queue} on {}", computer.name))
}
