//! The client against a computer that each test plays by hand.

use std::{sync::Arc, time::Duration};

use postroad_model::internal::{Envelope, Placement};
use postroad_protocol::{
    Action, ActionKind, Greeting, MAX_FRAME_BYTES, Read, Reply, Request, RequestId, call::Located,
};
use postroad_transport::{FrameReader, write_one};
use tokio::{
    io::{DuplexStream, ReadHalf, WriteHalf},
    join,
    sync::mpsc,
    time::timeout,
};

use crate::{session::WINDOW_SENDS, *};

struct Computer {
    incoming: FrameReader<ReadHalf<DuplexStream>>,
    outgoing: WriteHalf<DuplexStream>,
}

type Streams = mpsc::UnboundedReceiver<DuplexStream>;

async fn connect() -> (Client, Computer, Streams) {
    let (dial, mut streams) = mpsc::unbounded_channel();
    let connector = Arc::new(move || {
        let (near, far) = tokio::io::duplex(64 * 1024);
        dial.send(far).unwrap();
        near
    });
    let (client, computer) = join!(Client::over(connector), Computer::accept(&mut streams));
    (client.unwrap(), computer, streams)
}

fn computer_id(name: &str) -> ComputerId {
    ComputerId(Uuid::from_u128(name.len() as u128))
}

fn message(lookup: u64) -> Message {
    let envelope = Envelope {
        id: MessageId { computer: computer_id("shop"), counter: lookup as u32 },
        class: Class::NORMAL,
        draft: Draft::new("body"),
        destination: "orders@hq".parse().unwrap(),
        destination_list: None,
        source: computer_id("shop"),
        source_name: "shop".into(),
        sender: "admin@shop".parse().unwrap(),
        on_behalf_of: None,
        reason: None,
        sent_at: Timestamp::default(),
        transaction: None,
        report_queue: None,
        sealed: false,
        signature: None,
    };
    let placement = Placement { lookup_id: LookupId(lookup), ..Placement::default() };
    Message { envelope: Arc::new(envelope), placement }
}

impl Computer {
    async fn accept(streams: &mut Streams) -> Self {
        let (incoming, mut outgoing) = tokio::io::split(streams.recv().await.unwrap());
        let mut incoming = FrameReader::new(incoming, MAX_FRAME_BYTES);
        let greeting: Greeting = incoming.next().await.unwrap().unwrap();
        let name = greeting.computer.unwrap_or("shop".into());
        let (user, id) = ("admin@shop".parse().unwrap(), computer_id(&name));
        let welcome: Result<Identity> = Ok(Identity::new(user, name, id, Vec::new()));
        write_one(&mut outgoing, &welcome).await.unwrap();
        Self { incoming, outgoing }
    }

    async fn next(&mut self) -> (RequestId, Request) {
        let next = timeout(Duration::from_secs(60), self.incoming.next());
        next.await.expect("the client wrote nothing").unwrap().unwrap()
    }

    async fn reply(&mut self, id: RequestId, reply: Reply) {
        write_one(&mut self.outgoing, &(id, reply)).await.unwrap();
    }

    async fn answer(&mut self, answer: impl serde::Serialize) {
        let (id, Request::Call(_)) = self.next().await else { panic!("no call") };
        self.reply(id, Reply::Answer(serde_json::to_vec(&answer).unwrap().into())).await;
    }

    async fn give(&mut self, id: RequestId, lookups: &[u64]) {
        for lookup in lookups {
            self.reply(id, Reply::Message(message(*lookup))).await;
        }
        self.reply(id, Reply::Done).await;
    }

    async fn serve_read(&mut self, lookups: &[u64]) -> Read {
        let (id, Request::Read(read)) = self.next().await else { panic!("no read") };
        self.give(id, lookups).await;
        read
    }

    async fn commit(&mut self, id: RequestId, counters: &[u32]) {
        let computer = computer_id("shop");
        let ids = counters.iter().map(|&counter| MessageId { computer, counter }).collect();
        self.reply(
            id,
            Reply::Committed(postroad_protocol::Committed { ids, ..Default::default() }),
        )
        .await;
    }

    async fn open(&mut self, client: &Client) -> Reader {
        join!(client.open("orders"), self.answer(())).0.unwrap()
    }

    async fn expect_release(&mut self, expected: &[u64], expect_aborted: bool) {
        let (_, Request::Release { lookups, aborted, .. }) = self.next().await else {
            panic!("no release")
        };
        let lookups: Vec<_> = lookups.iter().map(|lookup| lookup.0).collect();
        assert_eq!((lookups.as_slice(), aborted), (expected, expect_aborted));
    }

    async fn expect_settle(&mut self) -> (RequestId, Vec<u64>) {
        let (id, Request::Settle { actions, .. }) = self.next().await else { panic!("no settle") };
        (id, actions.iter().map(|action| action.lookup.0).collect())
    }
}

/// Polls a future once and drops it.
async fn begin_and_cancel(future: impl Future) {
    tokio::select! {
        biased;
        _ = future => panic!("it should have waited"),
        () = async {} => {}
    }
}

#[tokio::test]
async fn replies_find_their_sends_in_any_order() {
    let (client, mut computer, _) = connect().await;
    let first = client.submit("orders", "a").await.unwrap();
    let second = client.submit("orders", "b").await.unwrap();
    let (a, b) = (computer.next().await.0, computer.next().await.0);
    computer.commit(b, &[2]).await;
    computer.commit(a, &[1]).await;
    assert_eq!((first.await.unwrap().id.counter, second.await.unwrap().id.counter), (1, 2));
}

#[tokio::test]
async fn a_full_window_holds_sends_back_until_one_is_answered() {
    let (client, mut computer, _) = connect().await;
    for _ in 0..WINDOW_SENDS {
        drop(client.submit("orders", "a").await.unwrap());
    }
    tokio::task::yield_now().await;
    begin_and_cancel(client.submit("orders", "too many")).await;
    let (id, _) = computer.next().await;
    computer.commit(id, &[1]).await;
    drop(client.submit("orders", "fits again").await.unwrap());
}

#[tokio::test]
async fn a_lost_connection_leaves_only_commits_in_doubt_and_is_made_again() {
    let (client, mut computer, mut streams) = connect().await;
    let reader = computer.open(&client).await;
    let send = client.submit("orders", "a").await.unwrap();
    let (read, ()) = join!(reader.peek(Select::First, FOREVER), async move { drop(computer) });
    assert_eq!(read.unwrap_err().kind(), ErrorKind::ServiceUnavailable);
    assert_eq!(send.await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    let serve = async { Computer::accept(&mut streams).await.answer(3).await };
    assert_eq!(join!(client.purge_queue("orders"), serve).0, Ok(3));
}

#[tokio::test]
async fn a_cancelled_read_is_withdrawn_and_releases_what_still_comes() {
    let (client, mut computer, _) = connect().await;
    let reader = computer.open(&client).await;
    begin_and_cancel(reader.receive_many(Select::First, 2, FOREVER)).await;
    let (id, _) = computer.next().await;
    assert_eq!(computer.next().await, (id, Request::Cancel));
    computer.give(id, &[7, 8]).await;
    computer.expect_release(&[7, 8], false).await;
}

#[tokio::test]
async fn a_delivery_keeps_its_reader_open_until_it_is_dropped() {
    let (client, mut computer, _) = connect().await;
    let reader = computer.open(&client).await;
    let (delivery, read) = join!(reader.receive(Select::First, NO_WAIT), computer.serve_read(&[7]));
    drop(reader);
    drop(delivery);
    computer.expect_release(&[7], false).await;
    assert_eq!(computer.next().await.1, Request::call(&call::Close { handle: read.handle }));
}

#[tokio::test]
async fn a_dropped_transaction_aborts_and_sends_nothing() {
    let (client, mut computer, _) = connect().await;
    let reader = computer.open(&client).await;
    let mut transaction = client.transaction();
    transaction.send("invoices", "a").unwrap();
    let receive = transaction.receive_many(&reader, Select::First, 5, NO_WAIT);
    assert_eq!(join!(receive, computer.serve_read(&[7, 8])).0.unwrap().len(), 2);
    drop(transaction);
    computer.expect_release(&[7, 8], true).await;
}

#[tokio::test]
async fn a_transaction_commits_on_the_computer_that_it_receives_from() {
    let (client, mut shop, mut streams) = connect().await;
    let local = shop.open(&client).await;
    let (remote, mut hq) = join!(client.open("orders@hq"), async {
        let queue = "orders@hq".parse().unwrap();
        shop.answer(Located { computer: Some("hq".into()), queue }).await;
        let mut hq = Computer::accept(&mut streams).await;
        hq.answer(()).await;
        hq
    });
    let (remote, mut transaction) = (remote.unwrap(), client.transaction());
    let (_, read) =
        join!(transaction.receive(&remote, Select::First, NO_WAIT), hq.serve_read(&[7]));
    let mixed = transaction.receive(&local, Select::First, NO_WAIT).await;
    assert_eq!(mixed.unwrap_err().kind(), ErrorKind::TransactionUsage);
    let draft = Draft::new("a").response_queue("replies".parse().unwrap());
    transaction.send("invoices@hq", draft).unwrap();
    transaction.reject(&remote, LookupId(7)).unwrap();
    let commit = transaction.submit().await.unwrap();

    let (_, Request::Stage(send)) = hq.next().await else { panic!("nothing staged") };
    assert_eq!(send.draft.response_queue.unwrap().to_string(), r"shop\private$\replies");
    let (id, settle) = hq.next().await;
    let actions =
        vec![Action { handle: read.handle, lookup: LookupId(7), kind: ActionKind::Reject }];
    assert_eq!(
        settle,
        Request::Settle { actions, transactional: true, key: None, unhurried: false }
    );
    hq.commit(id, &[9]).await;
    assert_eq!(commit.await.unwrap()[0].id.counter, 9);
}

#[tokio::test]
async fn a_transaction_refuses_what_would_pass_its_limit_and_stays_usable() {
    let (client, _computer, _) = connect().await;
    let mut transaction = client.transaction();
    let mebibyte = Draft::new(vec![0; (1 << 20) - limits::FIXED_PROPERTY_BYTES]);
    let error = transaction.send_all("a,b", vec![mebibyte.clone(); 33]).unwrap_err();
    assert_eq!((error.kind(), transaction.size()), (ErrorKind::TransactionTooLarge, 0));
    transaction.send_all("a,b", vec![mebibyte; 32]).unwrap();
    assert_eq!(transaction.size(), limits::TRANSACTION_BYTES);
}

#[tokio::test]
async fn a_subscription_reads_ahead_and_gathers_confirmations() {
    let (client, mut computer, _) = connect().await;
    let mut orders = computer.open(&client).await.subscribe(3);
    let (first, _) = join!(orders.next(FOREVER), computer.serve_read(&[1, 2, 3]));
    let (ahead, Request::Read(_)) = computer.next().await else { panic!("no read ahead") };
    orders.confirm(first.unwrap().unwrap()).unwrap();
    for _ in 0..2 {
        let order = orders.next(FOREVER).await.unwrap().unwrap();
        orders.confirm(order).unwrap();
    }
    let serve = async {
        for expected in [vec![1], vec![2, 3]] {
            let (id, lookups) = computer.expect_settle().await;
            assert_eq!(lookups, expected);
            computer.commit(id, &[]).await;
        }
        // The read ahead would wait for ever, and this caller will not.
        assert_eq!(computer.next().await, (ahead, Request::Cancel));
        computer.give(ahead, &[]).await;
        assert_eq!(computer.serve_read(&[]).await.wait, NO_WAIT);
    };
    assert!(join!(orders.next(NO_WAIT), serve).0.unwrap().is_none());
    orders.flush().await.unwrap();
}

#[tokio::test]
async fn requeue_leaves_what_came_after_it_began() {
    let (client, mut computer, _) = connect().await;
    let serve = async {
        computer.answer(()).await;
        computer.serve_read(&[1]).await;
        computer.serve_read(&[1, 2]).await;
        computer.expect_release(&[2], false).await;
        assert!(matches!(computer.next().await.1, Request::Stage(_)));
        let (id, lookups) = computer.expect_settle().await;
        assert_eq!(lookups, [1]);
        computer.commit(id, &[3]).await;
        computer.serve_read(&[2, 3]).await;
    };
    let (done, ()) = join!(client.requeue("system:deadletter", Requeue::all(), |_| ()), serve);
    assert_eq!(done.unwrap().sent, 1);
}

#[tokio::test]
async fn a_message_moves_only_within_its_queue() {
    let (client, mut computer, _) = connect().await;
    let reader = computer.open(&client).await;
    for to in ["orders", "orders:journal"] {
        let error = reader.move_message(LookupId(7), to).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{to}");
    }
    let moved = reader.move_message(LookupId(7), "orders:poison");
    let (moved, _) = join!(moved, computer.serve_read(&[]));
    assert_eq!(moved.unwrap_err().kind(), ErrorKind::MessageNotFound);
}
