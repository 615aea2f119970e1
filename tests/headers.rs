//! Headers, the content type and long correlation ids, wherever a message goes.

use postroad_client::{
    Correlation, Draft, ErrorKind, Headers, Journal, Message, Requeue, Select, limits,
};

use crate::support::{Chain, Computer, PATIENCE, assert_says, first};

const ORDER: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

#[tokio::test(flavor = "multi_thread")]
async fn they_stay_with_a_signed_message_in_journals_dead_letters_and_requeues() {
    let Chain { a, r, b } = Chain::start();
    let (client, order) = (a.client().await, ORDER.parse::<Correlation>().unwrap());
    let mut headers = Headers::new();
    headers.insert("region", "nörth\n");
    headers.insert("crates", i64::MIN);
    headers.insert("weight", 2.0);
    headers.insert("urgent", true);
    let draft = Draft::new("card 4111").headers(headers.clone()).content_type("text/plain");
    let draft = draft.correlation_id(order.clone()).group("shop-17").journal(Journal::Both);
    let assert_kept = |message: &Message| {
        assert_eq!(message.headers(), headers);
        assert_eq!(message.content_type().as_deref(), Some("text/plain"));
        assert_eq!(message.group().as_deref(), Some("shop-17"));
        assert_eq!(message.correlation().unwrap().to_string(), ORDER);
    };

    client.send("orders@b", draft.encrypt(true).authenticate(true)).await.unwrap();
    assert_kept(&first(&a, "system:deadletter").await);
    assert_kept(&first(&a, "system:journal").await);
    let passing = first(&r, "system:journal").await;
    assert!(passing.is_sealed());
    assert_kept(&passing);

    b.run("queue create orders --journal --require-authentication");
    let other: Correlation = ORDER.replace('e', "f").parse().unwrap();
    client
        .send("orders@b", Draft::new("x").correlation_id(other).authenticate(true))
        .await
        .unwrap();
    client.requeue("system:deadletter", Requeue::all(), |_| ()).await.unwrap();
    b.await_messages("orders", 2);
    b.crash_and_restart();
    let orders = b.client().await.open("orders").await.unwrap();
    let found = orders.receive(Select::Correlation(order.id()), PATIENCE).await.unwrap().unwrap();
    assert!(found.is_authenticated() && found.body() == "card 4111");
    assert_kept(&found);
    found.confirm().await.unwrap();
    assert_kept(&first(&b, "orders:journal").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn they_count_toward_the_size_and_are_refused_past_their_limits() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run("queue create small --quota 4KiB");
    let client = hq.client().await;
    let many = |count| Headers::from_iter((0..count).map(|number| (format!("h{number}"), true)));
    let (draft, long) = (Draft::default, |bytes| "x".repeat(bytes));

    let largest = draft().headers(many(limits::HEADERS - 1));
    let largest = largest.header(long(limits::HEADER_NAME_BYTES), long(15 << 10));
    client.send("orders", largest.clone()).await.unwrap();
    let too_large = client.send("small", largest.clone()).await.unwrap_err();
    assert_says(&too_large.to_string(), &["quota"]);
    let mut whole = largest;
    whole.body = vec![0; limits::MESSAGE_BYTES - (8 << 10)].into();
    assert_eq!(client.send("orders", whole).await.unwrap_err().kind(), ErrorKind::MessageTooLarge);

    for (refused, words) in [
        (draft().headers(many(limits::HEADERS + 1)), "65 headers"),
        (draft().header(long(limits::HEADER_NAME_BYTES + 1), true), "128"),
        (draft().header("", true), "name"),
        (draft().header("note", long(limits::HEADERS_BYTES)), "headers"),
        (draft().header("weight", f64::NAN), "finite"),
        (draft().content_type(long(limits::CONTENT_TYPE_BYTES + 1)), "255"),
        (draft().content_type("text/plain\r\nlocation: x"), "control character"),
        (draft().group(long(limits::GROUP_BYTES + 1)), "255"),
    ] {
        assert_says(&client.send("orders", refused).await.unwrap_err().to_string(), &[words]);
    }
    assert_eq!([hq.depth("orders"), hq.depth("small")], [1, 0]);
}
