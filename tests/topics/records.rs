//! What is told and kept of each copy: acknowledgments, journals, reports and sightings.

use std::time::Duration;

use postroad_client::{Acks, Client, Draft, Journal, SightingKind};
use serde_json::{Value, json};

use super::prices;
use crate::support::{Chain, assert_has, column, commit, eventually};

/// Each message as the texts of these fields, sorted.
fn sorted(messages: &[Value], fields: [&str; 2]) -> Vec<String> {
    let pairs = column(messages, fields[0]).into_iter().zip(column(messages, fields[1]));
    let mut lines = Vec::from_iter(pairs.map(|(one, other)| format!("{one} {other}")));
    lines.sort();
    lines
}

fn asking_for_all() -> Draft {
    let acks = Acks::ARRIVAL | Acks::NO_ARRIVAL | Acks::RECEIPT | Acks::NO_RECEIPT;
    Draft::new("x").admin_queue("acks".parse().unwrap()).acks(acks)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_copy_is_acknowledged_journaled_reported_and_dead_lettered() {
    let Chain { a, r, b } = Chain::start();
    let client = prices(&a, true, &[(&a, "own"), (&r, "gone"), (&b, "till")]).await;
    r.run("queue delete gone --yes");
    a.run("queue create acks");
    a.run("queue create reports --report");
    a.run("computer set --report-queue reports");
    let draft = asking_for_all().journal(Journal::Both).trace(true);
    let id = commit(&client, "prices", [draft]).await.unwrap()[0].id.to_string();
    assert_eq!([&a.receive("own")["id"], &b.receive("till")["id"]], [&id; 2]);

    let acks = [
        "system@a ack_reach_queue",
        "system@a ack_receive",
        "system@b ack_reach_queue",
        "system@b ack_receive",
        "system@r nack_bad_dst_q",
    ];
    eventually(|| sorted(&a.messages("acks"), ["sender", "class"]), acks);
    let journaled = [format!(r"a\private$\own {id}"), format!(r"b\private$\till {id}")];
    assert_eq!(sorted(&a.await_messages("system:journal", 2), ["destination", "id"]), journaled);
    let dead =
        json!({ "id": id, "destination": r"r\private$\gone", "topic": r"a\private$\prices" });
    assert_has(&a.await_messages("system:deadxact", 1)[0], dead);
    let reports = a.await_messages("reports", 6);
    let about = |queue| column(&reports, "text").iter().filter(|it| it.contains(queue)).count();
    assert_eq!([about("gone"), about("till")], [2, 4]);
    // No hidden copy is left beside those.
    eventually(|| a.one("computer show")["messages"].clone(), 5 + 2 + 1 + 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publisher_elsewhere_hears_from_the_topic_and_can_find_every_copy() {
    let Chain { a, r, b } = Chain::start();
    prices(&a, true, &[(&a, "own"), (&b, "till")]).await;
    r.run("queue create acks");
    let buyer = Client::from_profile(r.add_user("buyer"), None).await.unwrap();
    let draft = asking_for_all().journal(Journal::Negative);
    let draft = draft.deliver_after(Duration::from_secs(3600));
    let id = commit(&buyer, "prices@a", [draft]).await.unwrap()[0].id;
    let acks = ["system@a ack_reach_queue", "system@a ack_receive"];
    eventually(|| sorted(&r.messages("acks"), ["sender", "class"]), acks);
    eventually(|| r.one("computer show")["messages"].clone(), 2);
    for (computer, queue) in [(&a, "own"), (&b, "till")] {
        eventually(|| computer.one(&format!("queue show {queue}"))["scheduled"].clone(), 1);
    }

    let places = async |client: &Client, id| {
        let copies = client.find(id).await.unwrap().copies.into_iter();
        Vec::from_iter(copies.filter(|it| it.kind == SightingKind::InQueue).map(|it| it.computer))
    };
    assert_eq!(places(&buyer, id).await, ["a", "b"]);
    // This one leaves no record on the topic's computer that leads to the other copy.
    let client = a.client().await;
    let id = commit(&client, "prices", ["x"]).await.unwrap()[0].id;
    a.await_drained();
    assert_eq!(places(&client, id).await, ["a", "b"]);
}
