//! The Rust client on real computers, where its own tests play the computer by hand.

use postroad_client::{
    Client, Draft, ErrorKind, FOREVER, NO_WAIT, OpenOptions, QueueOptions, Requeue, Select,
};

use crate::support::{Chain, Computer, PATIENCE, assert_says, column, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn pipelined_sends_reach_a_subscription_once_and_in_order() {
    const MESSAGES: usize = 3000;
    let hq = Computer::alone();
    let client = hq.client().await;
    client.create_queue("orders", QueueOptions::new()).await.unwrap();
    let mut orders = client.open("orders").await.unwrap().subscribe(64);
    let send = async {
        let mut pending = Vec::new();
        for number in 0..MESSAGES {
            pending.push(client.submit("orders", number.to_string()).await.unwrap());
        }
        futures_util::future::try_join_all(pending).await.unwrap()
    };
    let receive = async {
        let mut ids = Vec::new();
        for number in 0..MESSAGES {
            let order = orders.next(PATIENCE).await.unwrap().unwrap();
            assert_eq!(order.text().unwrap(), number.to_string());
            ids.push(order.id());
            orders.confirm(order).unwrap();
        }
        orders.flush().await.unwrap();
        ids
    };
    let (sent, received) = tokio::join!(send, receive);
    assert!(sent.iter().map(|sent| sent.id).eq(received));
    assert!(orders.next(NO_WAIT).await.unwrap().is_none());
    assert_eq!(hq.depth("orders"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_outlives_a_restart_and_its_readers_do_not() {
    let hq = Computer::alone();
    let client = Client::from_profile(hq.add_user("till"), None).await.unwrap();
    client.create_queue("orders", QueueOptions::new()).await.unwrap();
    let first = client.send_once("order 17", "orders", "a").await.unwrap();
    let reader = client.open_with("orders", OpenOptions::new().exclusive(true)).await.unwrap();
    let held = reader.receive(Select::First, NO_WAIT).await.unwrap().unwrap();

    hq.crash_and_restart();
    let lost = reader.peek(Select::First, FOREVER).await.unwrap_err();
    assert_eq!(lost.kind(), ErrorKind::ServiceUnavailable);
    assert_eq!(held.confirm().await.unwrap_err().kind(), ErrorKind::ServiceUnavailable);
    let again = client.send_once("order 17", "orders", "a").await.unwrap();
    assert_eq!((again.id, again.repeated), (first.id, true));
    assert_eq!(column(&hq.messages("orders"), "text"), ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_on_another_computer_commits_there() {
    let Chain { a, r, b } = Chain::start();
    let client = r.client().await;
    for queue in ["orders@b", "invoices@b", "invoices@a"] {
        client.create_queue(queue, QueueOptions::new().transactional(true)).await.unwrap();
    }
    b.send("orders order --transactional");
    b.run("queue grant orders clerk@r receive");
    let client = Client::from_profile(r.add_user("clerk"), None).await.unwrap();
    let orders = client.open("orders@b").await.unwrap();
    let invoice = async |to| {
        let mut transaction = client.transaction();
        transaction.receive(&orders, Select::First, PATIENCE).await.unwrap().unwrap();
        transaction.send(to, "invoice").unwrap();
        transaction.commit().await
    };
    assert_says(invoice("invoices@a").await.unwrap_err().message(), &["transaction"]);
    assert_eq!(invoice("invoices@b").await.unwrap().len(), 1);
    assert_eq!((b.depth("orders"), b.depth("invoices"), a.depth("invoices")), (0, 1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn requeue_goes_past_a_refusal_and_takes_nothing_twice() {
    let Chain { a, r: _r, b } = Chain::start();
    let client = a.client().await;
    client.create_queue("brief", QueueOptions::new()).await.unwrap();
    let expired = Draft::new("expired").time_to_be_received(NO_WAIT);
    client.send("brief", expired.journal(postroad_client::Journal::Negative)).await.unwrap();
    a.await_messages("system:deadletter", 1);
    client.delete_queue("brief").await.unwrap();
    for number in 0..300_u32 {
        let draft = Draft::new("refused").priority((number % 3) as u8);
        drop(client.submit("missing@b", draft).await.unwrap());
    }
    eventually(|| a.depth("system:deadletter"), 301);

    // All 300 come back while it runs, and the one for the deleted queue cannot be sent.
    let mut sent = 0;
    let outcome =
        client.requeue("system:deadletter", Requeue::all(), |done| sent = done.sent).await;
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), sent), (ErrorKind::QueueNotFound, 300));
    assert_says(error.message(), &["brief", "sent again: 300", "left in place: 1"]);
    eventually(|| a.depth("system:deadletter"), 301);

    b.run("queue create found");
    let elsewhere = Requeue::all().to("found@b".parse::<postroad_client::Destinations>().unwrap());
    assert_eq!(client.requeue("system:deadletter", elsewhere, |_| ()).await.unwrap().sent, 301);
    eventually(|| b.depth("found"), 300);
}
