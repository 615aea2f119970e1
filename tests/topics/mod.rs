//! Topics on real computers.

mod bodies;
mod delivery;
mod records;
mod recovery;
mod rights;

use postroad_client::{Client, SubscriberInfo, SubscriberOptions, TopicOptions};

use crate::support::{Computer, column};

/// Creates the topic `prices` on `owner`, and these queues as its subscribers.
async fn prices(owner: &Computer, transactional: bool, queues: &[(&Computer, &str)]) -> Client {
    let client = owner.client().await;
    client.create_topic("prices", TopicOptions::new().transactional(transactional)).await.unwrap();
    for (computer, queue) in queues {
        let flag = if transactional { "--transactional" } else { "" };
        computer.run(&format!("queue create {queue} {flag}"));
        subscribe(&client, "prices", &format!("{queue}@{}", computer.name)).await;
    }
    client
}

async fn subscribe(client: &Client, topic: &str, queue: &str) {
    client.subscribe_queue(topic, queue, SubscriberOptions::new()).await.unwrap();
}

/// The subscribers of `prices`, in the order of their names.
async fn subscribers(client: &Client) -> Vec<SubscriberInfo> {
    client.topic("prices").await.unwrap().subscribers.unwrap()
}

/// Waits until a queue holds exactly these texts, in this order.
#[track_caller]
fn assert_holds(computer: &Computer, queue: &str, texts: &[impl AsRef<str>]) {
    let messages = computer.await_messages(queue, texts.len() as u64);
    let expected = Vec::from_iter(texts.iter().map(AsRef::as_ref));
    assert_eq!(column(&messages, "text"), expected, "{queue}@{}", computer.name);
}
