//! Management calls: answers larger than a frame, and calls that the computer does not know.

use postroad_client::{Client, Destinations, Draft, ErrorKind, Identity, Result, call::RawCall};
use postroad_protocol::{Greeting, MAX_FRAME_BYTES, Reply, Request, RequestId};
use postroad_transport::{FrameReader, write_one};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::{
    http::Api,
    support::{Computer, assert_says},
};

/// With their long names, a list of this many is larger than a frame.
const SUBQUEUES: usize = 45_000;

/// Puts one message in each of very many subqueues of `orders`.
async fn fill_subqueues(client: &Client) {
    let mut pending = Vec::new();
    for number in 0..SUBQUEUES {
        let name = format!("orders:{}{number:05}", "郵".repeat(27));
        let to = Destinations::subqueue(name.parse().unwrap()).unwrap();
        pending.push(client.submit(to, Draft::new("").express(true)).await.unwrap());
    }
    futures_util::future::try_join_all(pending).await.unwrap();
}

/// A session that writes its calls as the released client does, which takes no pages.
struct Plain(FrameReader<OwnedReadHalf>, OwnedWriteHalf);

impl Plain {
    async fn connect(computer: &Computer) -> Self {
        let stream = postroad_transport::local::connect(&computer.data()).await.unwrap();
        let (incoming, mut outgoing) = stream.into_split();
        let mut incoming = FrameReader::new(incoming, MAX_FRAME_BYTES);
        write_one(&mut outgoing, &Greeting::default()).await.unwrap();
        incoming.next::<Result<Identity>>().await.unwrap().unwrap().unwrap();
        Self(incoming, outgoing)
    }

    async fn call(&mut self, json: &'static str) -> Result<String> {
        write_one(&mut self.1, &(7, Request::Call(RawCall(json.into())))).await.unwrap();
        match self.0.next::<(RequestId, Reply)>().await.unwrap().expect("the session goes on") {
            (7, Reply::Answer(json)) => Ok(String::from_utf8(json.to_vec()).unwrap()),
            (7, Reply::Failed(error)) => Err(error),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_larger_than_a_frame_comes_in_pages() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").started();
    Computer::await_cluster(&[&hq, &shop]);
    shop.run("queue create orders");
    let client = shop.client().await;
    fill_subqueues(&client).await;

    let here = client.queue("orders").await.unwrap();
    assert_eq!(here.subqueues.len(), SUBQUEUES);
    assert!(serde_json::to_vec(&here).unwrap().len() > MAX_FRAME_BYTES);
    let relayed = hq.client().await.on("shop").await.unwrap().queues(false).await.unwrap();
    assert!(relayed[0].subqueues == here.subqueues);
    // The .NET client asks this way.
    let api = Api::new(&hq, "admin");
    let shown = tokio::task::block_in_place(|| api.call("GET queues/orders@shop"));
    assert_eq!(shown["subqueues"].as_array().unwrap().len(), SUBQUEUES);

    let mut plain = Plain::connect(&shop).await;
    let error = plain.call(r#"{"call":"show_queue","queue":"orders"}"#).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert_says(error.message(), &["at most 5.0 MiB", "upgrade the client"]);
    assert_says(&plain.call(r#"{"call":"list_users"}"#).await.unwrap(), &["admin@shop"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_cannot_be_read_fails_alone() {
    let hq = Computer::alone();
    let mut plain = Plain::connect(&hq).await;
    let unknown = plain.call(r#"{"call":"bind_topic","topic":"t"}"#).await.unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::UnsupportedOperation);
    assert_says(unknown.message(), &["bind_topic", "upgrade the computer"]);
    let incomplete = plain.call(r#"{"call":"open","handle":1}"#).await.unwrap_err();
    assert_eq!(incomplete.kind(), ErrorKind::Protocol);
    assert_eq!(plain.call(r#"{"call":"ping"}"#).await.unwrap(), "null");
}
