//! The spans of a message that a topic copies.

use std::collections::BTreeSet;

use postroad_client::{SubscriberOptions, TopicOptions};
use serde_json::{Value, json};

use super::{collector::Collector, spans::exporting};
use crate::support::{Chain, assert_has};

#[test]
fn the_trace_branches_for_each_subscriber() {
    let collector = Collector::http();
    let Chain { a, r, b } = Chain::start_with(|computer| exporting(computer, &collector));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = r.client().await;
        client.create_topic("prices", TopicOptions::new()).await.unwrap();
        for computer in [&r, &b] {
            computer.run("queue create till");
            let queue = format!("till@{}", computer.name);
            client.subscribe_queue("prices", queue, SubscriberOptions::new()).await.unwrap();
        }
    });
    let id = a.send("prices@r x");
    [&r, &b].into_iter().for_each(|computer| drop(computer.receive("till")));

    let spans = collector.await_spans(&id, 9);
    assert_eq!(BTreeSet::from_iter(spans.iter().map(|span| span["id"].as_str())).len(), 9);
    let way_to_reader_on = |computer: &str| {
        let is_end = |span: &&Value| {
            span["service.name"] == computer && span["messaging.operation.name"] == "receive"
        };
        let end = spans.iter().find(is_end).unwrap();
        assert_has(end, json!({ "postroad.message.topic": r"r\private$\prices" }));
        let parent = |span: &&Value| spans.iter().find(|other| other["id"] == span["parent"]);
        let way = std::iter::successors(Some(end), parent);
        Vec::from_iter(way.map(|span| span["messaging.operation.name"].as_str().unwrap()))
    };
    assert_eq!(way_to_reader_on("r"), ["receive", "copy", "arrive", "depart", "send"]);
    let far = ["receive", "arrive", "depart", "copy", "arrive", "depart", "send"];
    assert_eq!(way_to_reader_on("b"), far);
}
