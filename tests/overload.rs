//! Too many senders, clients and peers that stall, and crowds of idle connections. Memory must stay
//! bounded, and others must still be served.

use std::{
    fs,
    io::{ErrorKind::WouldBlock, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use postroad_client::{
    Bytes, Client, Draft, ErrorKind, FOREVER, Identity, NO_WAIT, Result, Select, limits,
};
use postroad_node::{ConnectionLimits, Node, Settings};
use postroad_protocol::{
    Greeting, MAX_FRAME_BYTES, Packet, Position, Read, ReadMode, Reply, Request, Send, call,
};
use postroad_transport::{FrameReader, Profile};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;

use crate::{
    disk::WatchedDisk,
    support::{
        Computer, assert_says, column, eventually, numbered, postroad, scratch, wait_for_async,
        wait_until,
    },
};

const MIB: usize = 1 << 20;
const LARGE: usize = 4 * MIB - 1024;

fn with_queue(computer: Computer) -> Computer {
    computer.start();
    computer.run("queue create orders");
    computer
}

/// The most memory that the process has had, in MiB.
pub(crate) fn peak_memory(computer: &Computer) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", computer.pid().as_raw_nonzero()));
    let status = status.unwrap();
    let kibibytes = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    kibibytes.unwrap().parse::<usize>().unwrap() / 1024
}

#[track_caller]
pub(crate) fn assert_grew_less(computer: &Computer, before: usize, mebibytes: usize) {
    let growth = peak_memory(computer) - before;
    println!("memory grew by {growth} MiB");
    assert!(growth < mebibytes, "{growth} MiB");
}

fn encoded(packet: &impl Packet) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(&mut bytes);
    bytes
}

fn sending(bytes: usize) -> Vec<u8> {
    let send = Send { to: "orders".parse().unwrap(), draft: Draft::new(vec![7; bytes]) };
    encoded(&(1, Request::Send { send, key: None }))
}

fn opening(handle: u64, queue: &str) -> Vec<u8> {
    let queue = queue.parse().unwrap();
    let open = call::Open { handle, queue, receive: false, exclusive: false, runs: false };
    encoded(&(0, Request::call(&open)))
}

fn peeking(id: u64, handle: u64, wait: Duration) -> Vec<u8> {
    let (position, mode) = (Position::Select(Select::First), ReadMode::Peek);
    encoded(&(id, Request::Read(Read { handle, position, mode, count: 1, wait })))
}

fn allow_many_files() {
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files }).unwrap();
}

fn connect(computer: &Computer) -> UnixStream {
    UnixStream::connect(computer.data().join("postroad.sock")).unwrap()
}

/// Clients that all write the same bytes, and never read.
struct Crowd {
    clients: Vec<(UnixStream, usize)>,
    bytes: Vec<u8>,
}

impl Crowd {
    fn new(computer: &Computer, count: usize, requests: &[u8]) -> Self {
        let client = |_| {
            let stream = connect(computer);
            stream.set_nonblocking(true).unwrap();
            (stream, 0)
        };
        let bytes = [&encoded(&Greeting::default()), requests].concat();
        Self { clients: (0..count).map(client).collect(), bytes }
    }

    /// Writes what the computer takes just now, and tells whether that was anything.
    fn push(&mut self) -> bool {
        let mut moved = false;
        for (stream, written) in self.clients.iter_mut().filter(|c| c.1 < self.bytes.len()) {
            match stream.write(&self.bytes[*written..]) {
                Ok(count) => (*written, moved) = (*written + count, true),
                Err(cause) => assert_eq!(cause.kind(), WouldBlock),
            }
        }
        moved
    }

    /// Writes until the computer has had its fill, though it is awake to answer others.
    fn push_until_stuck(&mut self, computer: &Computer) {
        while self.push() || {
            computer.run("queue show orders");
            self.push()
        } {}
    }
}

#[test]
fn senders_wait_for_a_disk_that_stands_still() {
    let hq = with_queue(Computer::founder("hq").watched());
    let before = peak_memory(&hq);
    hq.hold_syncs();
    // A gigabyte is on offer.
    let mut crowd = Crowd::new(&hq, 128, &sending(MIB / 2).repeat(16));
    crowd.push_until_stuck(&hq);
    assert_grew_less(&hq, before, 350);
    assert_eq!(hq.depth("orders"), 0);

    hq.release_syncs();
    hq.send("orders 'served in turn'");
    crowd.clients.truncate(4);
    wait_until("the senders to finish", || {
        while crowd.push() {}
        crowd.clients.iter().all(|(_, written)| *written == crowd.bytes.len())
    });
    wait_until("their messages", || hq.depth("orders") > 4 * 16);
}

#[test]
fn clients_that_stop_halfway_through_a_message_are_held_back_then_dropped() {
    let hq = with_queue(Computer::founder("hq"));
    let (profile, before, message) = (hq.add_user("till"), peak_memory(&hq), sending(LARGE));
    let mut crowd = Crowd::new(&hq, 200, &message[..message.len() - 1]);
    crowd.push_until_stuck(&hq);
    assert_grew_less(&hq, before, 200);
    hq.send("orders 'a small one of the same user'");
    postroad("send orders --profile").arg(profile).stdin(vec![1; MIB]).run();

    // Those that hold all of their user's memory stay connected.
    crowd.clients.retain(|(_, written)| *written == crowd.bytes.len());
    hq.command("send orders").stdin(vec![1; LARGE]).run();
    assert_says(&hq.log(), &["admin@hq", "stalled"]);
    assert_eq!(hq.depth("orders"), 3);
}

#[test]
fn clients_that_never_read_are_held_back_then_dropped() {
    let hq = with_queue(Computer::founder("hq"));
    hq.command("send orders").stdin(vec![b'x'; LARGE]).run();
    hq.send("orders small");
    let requests = [opening(1, "orders"), peeking(2, 1, NO_WAIT).repeat(50)].concat();
    let (before, mut crowd) = (peak_memory(&hq), Crowd::new(&hq, 200, &requests));
    crowd.push_until_stuck(&hq);
    eventually(|| hq.one("queue show orders")["readers"].clone(), 200);
    assert_eq!(hq.one("peek orders --last")["text"], "small");
    wait_until("one to be dropped", || hq.log().contains("stalled"));
    assert_grew_less(&hq, before, 200);
    drop(crowd);
    assert_eq!(hq.run("receive orders --raw").stdout.trim_ascii_end().len(), LARGE);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_never_confirms_holds_up_only_its_own_messages() {
    let hq = with_queue(Computer::founder("hq"));
    hq.command("send orders --lines").stdin(numbered(0..1001)).run();
    let client = hq.client().await;
    let reader = client.open("orders").await.unwrap();
    let held = reader.receive_many(Select::First, 1000, NO_WAIT).await.unwrap();
    assert_eq!(hq.receive("orders")["text"], "1000");
    let mut readers = vec![reader];
    while readers.len() < limits::READERS_PER_CONNECTION {
        readers.push(client.open("orders").await.unwrap());
    }
    assert_eq!(client.open("orders").await.unwrap_err().kind(), ErrorKind::LimitExceeded);
    client.close().await;
    assert_eq!(hq.receive("orders")["text"], "0");
    drop(held);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_for_a_peer_that_never_answers_stays_on_the_disk() {
    let hq = with_queue(Computer::founder("hq"));
    let shop = with_queue(hq.invite("shop", "").flags("--via hq").watched());
    hq.run("ping shop");
    // Unlike a frozen peer, it keeps its link alive.
    shop.hold_syncs();
    let (client, before) = (hq.client().await, peak_memory(&hq));
    let body = Bytes::from(vec![7; MIB]);
    for _ in 0..400 {
        client.send("orders@shop", Draft::new(body.clone())).await.unwrap();
    }
    assert_grew_less(&hq, before, 250);
    hq.send("orders local");
    assert_eq!(hq.receive("orders")["text"], "local");
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_and_half_open_connections_keep_nobody_else_out() {
    allow_many_files();
    // The usual allowance, which the computer must raise by itself.
    let hq = with_queue(Computer::founder("hq").under("prlimit --nofile=1024:"));
    let (profile, before) = (hq.add_user("till"), peak_memory(&hq));
    let _silent: Vec<_> = (0..1000).map(|_| connect(&hq)).collect();
    let (stranger, mut strangers) = (Profile::parse(&fs::read(&profile).unwrap()).unwrap(), vec![]);
    for _ in 0..50 {
        strangers.push(stranger.connect(None).await.unwrap());
    }

    let mut idle = Vec::new();
    let refusal = loop {
        match Client::local(hq.data()).await {
            Ok(client) => idle.push(client),
            Err(refusal) => break refusal,
        }
        assert!(idle.len() <= limits::CONNECTIONS_PER_USER);
    };
    assert_eq!(idle.len(), limits::CONNECTIONS_PER_USER);
    assert_eq!(refusal.kind(), ErrorKind::LimitExceeded);
    assert_says(refusal.message(), &["admin@hq", "2048 connections"]);
    postroad("send orders served --profile").arg(profile).run();
    idle[0].send("orders", "served too").await.unwrap();
    assert_grew_less(&hq, before, 300);

    idle.pop().unwrap().close().await;
    wait_until("the place to be free", || hq.command("queue list").output().status == Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_full_of_waiting_reads_is_refused_more_and_still_heard() {
    let (hq, limit, each) = (Computer::alone(), limits::WAITS_PER_CONNECTION as u64, 128);
    let client = hq.client().await;
    for number in 0..=limit / each {
        client.create_queue(format!("q{number}"), Default::default()).await.unwrap();
    }
    let mut requests = encoded(&Greeting::default());
    requests.extend((0..=limit / each).flat_map(|n| opening(n, &format!("q{n}"))));
    requests.extend((0..=limit).flat_map(|n| peeking(n + 1, n / each, FOREVER)));
    requests.extend(encoded(&(7, Request::Cancel)).repeat(1000));
    let mut stream = postroad_transport::local::connect(&hq.data()).await.unwrap();
    stream.write_all(&requests).await.unwrap();

    let mut frames = FrameReader::new(stream, MAX_FRAME_BYTES);
    frames.next::<Result<Identity>>().await.unwrap().unwrap().unwrap();
    let mut next = async || loop {
        match frames.next::<(u64, Reply)>().await.unwrap().unwrap() {
            (0, _) => {}
            answer => return answer,
        }
    };
    let (refused, Reply::Failed(refusal)) = next().await else { panic!("no refusal") };
    assert_eq!((refused, refusal.kind()), (limit + 1, ErrorKind::LimitExceeded));
    assert_eq!(next().await, (7, Reply::Done));
    drop(frames);
    eventually(|| hq.one("queue show q0")["readers"].clone(), 0);
}

#[test]
fn remote_readers_that_stall_cannot_hold_up_their_link() {
    let hq = with_queue(Computer::founder("hq"));
    let shop = with_queue(hq.invite("shop", "").flags("--via hq"));
    hq.run("queue grant orders *@shop peek");
    hq.command("send orders").stdin(vec![b'x'; LARGE]).run();
    shop.run("ping hq");
    // Between them they ask for more than the window of the link.
    let greeting = encoded(&Greeting { computer: Some("hq".into()), ..Greeting::default() });
    let stall = |_| {
        let mut stream = connect(&shop);
        stream
            .write_all(&[greeting.clone(), opening(1, "orders"), peeking(1, 1, NO_WAIT)].concat())
            .unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..40).map(stall).collect();
    wait_until("one to be dropped", || shop.log().contains("dropped a remote connection"));
    hq.command("send orders@shop").stdin(vec![b'y'; LARGE]).run();
    shop.await_messages("orders", 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_refuses_remote_connections_past_its_limit_by_name() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    shop.run("ping hq");
    allow_many_files();
    let connecting = (0..1000).map(async |_| {
        let client = shop.client().await;
        (client.on("hq").await.unwrap(), client)
    });
    let mut remote: Vec<_> = stream::iter(connecting).buffered(16).collect().await;
    assert_says(
        &shop.refuses("queue list --computer hq", "computer_unreachable"),
        &["limit of 1000"],
    );
    shop.run("queue create orders");
    hq.send("orders@shop 'messages still cross'");
    shop.await_messages("orders", 1);
    remote.pop();
    wait_until("a place", || shop.command("queue list --computer hq").output().status == Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_and_clients_past_their_limits_are_told_so() {
    let root = scratch();
    let (mut settings, file) = (Settings::new(root.path().join("hq")), root.path().join("profile"));
    (settings.name, settings.listen) = (Some("hq".into()), "127.0.0.1:0".parse().unwrap());
    settings.limits = ConnectionLimits { strangers: 4, clients: 6 };
    let node = Node::start(settings).await.unwrap();
    let local = |arguments| postroad(arguments).arg("--data").arg(root.path().join("hq"));
    local("queue create orders").run();
    local("user add till").arg("--out").arg(&file).run();

    let (profile, mut strangers) = (Profile::parse(&fs::read(&file).unwrap()).unwrap(), Vec::new());
    let call = async || profile.connect(None).await.map(|taken| strangers.push(taken)).err();
    assert_says(wait_for_async("a caller to be refused", call).await.message(), &["overloaded"]);
    assert!(strangers.len() >= 4);
    local("send orders 'served locally'").run();
    drop(strangers);

    let (sign_in, mut clients) = (async || Client::from_profile(&file, None).await, Vec::new());
    while clients.len() < 6 {
        clients.push(wait_for_async("a place", async || sign_in().await.ok()).await);
    }
    assert_says(sign_in().await.unwrap_err().message(), &["limit of 6 clients"]);
    clients[0].send("orders", "served too").await.unwrap();
    clients.pop().unwrap().close().await;
    wait_for_async("the place to be free", async || sign_in().await.ok()).await;
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_that_overflows_its_commit_is_answered_and_stored_in_order() {
    let hq = Computer::founder("hq").watched().started();
    let (client, queues) = (hq.client().await, Vec::from_iter((0..60).map(|n| format!("q{n}"))));
    for queue in &queues {
        client.create_queue(queue, Default::default()).await.unwrap();
    }
    // Each is 1 MiB once it is copied, and several come in one read.
    hq.hold_syncs();
    let mut sends = Vec::new();
    for number in 0..50 {
        let draft = Draft::new(vec![7; 17 << 10]).label(number.to_string());
        sends.push(client.submit(queues.join(","), draft).await.unwrap());
    }
    hq.release_syncs();
    let sent = futures_util::future::try_join_all(sends).await.unwrap();
    let ids: Vec<_> = sent.iter().map(|sent| sent.id.to_string()).collect();
    for queue in ["q0", "q59"] {
        let stored = hq.messages(queue);
        assert_eq!(column(&stored, "id"), ids);
        assert_eq!(column(&stored, "label").join("\n") + "\n", numbered(0..50));
    }
}
