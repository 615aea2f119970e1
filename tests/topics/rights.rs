//! Who may publish and subscribe, and whose rights a copy rests on.

use postroad_client::{Acks, Client, Draft, ErrorKind, Requeue, SubscriberOptions};
use serde_json::json;

use super::{assert_holds, prices, subscribe, subscribers};
use crate::support::{Computer, assert_has, assert_says, first};

fn hq_and_shop() -> (Computer, Computer) {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    (hq, shop)
}

async fn user(computer: &Computer, name: &str) -> Client {
    Client::from_profile(computer.add_user(name), None).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn subscribing_takes_a_right_on_the_topic_and_one_on_the_queue_for_each_copy() {
    let (hq, shop) = hq_and_shop();
    let (admin, clerk) = (prices(&hq, false, &[]).await, user(&shop, "clerk").await);
    shop.run("queue create till");
    let refusal = async || {
        let refused = clerk.subscribe_queue("prices@hq", "till", SubscriberOptions::new()).await;
        refused.unwrap_err().to_string()
    };
    assert_says(&refusal().await, &["clerk@shop lacks the receive right", "prices"]);
    hq.run("queue grant prices clerk@shop receive");
    shop.run("queue deny till clerk@shop send");
    assert_says(&refusal().await, &["clerk@shop is denied the send right", "till"]);
    shop.run("queue revoke till clerk@shop send");
    subscribe(&clerk, "prices@hq", "till").await;
    let other = user(&shop, "other").await.unsubscribe_queue("prices@hq", "till").await;
    assert_eq!(other.unwrap_err().kind(), ErrorKind::AccessDenied);
    admin.send("prices", "allowed").await.unwrap();
    assert_holds(&shop, "till", &["allowed"]);

    shop.run("queue deny till clerk@shop send");
    admin.send("prices", "refused").await.unwrap();
    let refused = json!({ "text": "refused", "class": "nack_access_denied" });
    assert_has(&hq.receive("system:deadletter"), refused);
    hq.run("queue revoke prices clerk@shop receive");
    admin.send("prices", "withheld").await.unwrap();
    let till = subscribers(&admin).await.remove(0);
    assert_eq!((till.discarded, till.waiting), (1, 0));
    assert_says(&till.problem.unwrap(), &["receive right"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn publishing_takes_the_send_right_and_a_denial_on_a_subscriber_holds() {
    let (hq, shop) = hq_and_shop();
    prices(&hq, false, &[(&hq, "open"), (&hq, "guarded")]).await;
    let (near, far) = (user(&hq, "near").await, user(&shop, "far").await);
    hq.run("queue revoke prices * send");
    assert_eq!(near.send("prices", "x").await.unwrap_err().kind(), ErrorKind::AccessDenied);
    far.send("prices@hq", "x").await.unwrap();
    assert_eq!(shop.receive("system:deadletter")["class"], "nack_access_denied");

    for name in ["near@hq", "far@shop"] {
        hq.run(&format!("queue grant prices {name} send"));
        hq.run(&format!("queue deny guarded {name} send"));
    }
    near.send("prices", "near").await.unwrap();
    far.send("prices@hq", "far").await.unwrap();
    assert_holds(&hq, "open", &["near", "far"]);
    assert_has(&hq.messages("open")[1], json!({ "sender": "system@hq", "publisher": "far@shop" }));
    assert_eq!([hq.depth("guarded"), hq.depth("system:deadletter")], [0, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_visitors_acknowledgments_need_the_visitors_own_right() {
    let (hq, shop) = hq_and_shop();
    prices(&hq, false, &[(&hq, "own")]).await;
    for queue in ["open", "inner"] {
        hq.run(&format!("queue create {queue}"));
    }
    hq.run("queue revoke inner * send");
    hq.run("queue grant inner *@hq send");
    // Its sends commit on hq, as do those of a transaction that receives there.
    let beside = user(&shop, "visitor").await.beside("prices@hq".parse().unwrap()).await;
    let (visitor, _) = beside.unwrap().unwrap();
    for queue in ["inner@hq", "open@hq"] {
        let draft = Draft::new("x").admin_queue(queue.parse().unwrap());
        visitor.send("prices@hq", draft.acks(Acks::ARRIVAL)).await.unwrap();
    }
    assert_eq!(hq.await_messages("own", 2)[0]["publisher"], "visitor@shop");
    assert_eq!([hq.depth("open"), hq.depth("inner")], [1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_requeued_copy_is_still_the_topics_and_rests_on_the_same_right() {
    let (hq, shop) = hq_and_shop();
    let client = prices(&hq, false, &[(&hq, "own"), (&shop, "till")]).await;
    shop.run("queue revoke till * send");
    let draft = Draft::new("x".repeat(20_000)).encrypt(true).authenticate(true);
    user(&shop, "buyer").await.send("prices@hq", draft.clone()).await.unwrap();
    assert_eq!(first(&hq, "system:deadletter").await.body(), &draft.body);

    shop.run("queue grant till admin@hq send");
    client.requeue("system:deadletter", Requeue::all(), |_| ()).await.unwrap();
    let (copy, sibling) = (first(&shop, "till").await, first(&hq, "own").await);
    assert!(copy.body() == &draft.body && copy.is_authenticated());
    assert_eq!((copy.topic(), copy.publisher()), (sibling.topic(), sibling.publisher()));
    assert_eq!(hq.depth("own"), 1);
}
