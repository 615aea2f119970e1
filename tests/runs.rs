//! A host whose runs are dropped under load, with another started in the same process each time.

use std::{
    collections::BTreeSet,
    env, fs,
    path::Path,
    process::Command,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use postroad_client::{
    Client, Delivery, Error, ErrorKind, FOREVER, InviteOptions, NO_WAIT, QueueOptions, Result,
    Right, Select,
};
use postroad_core::{Commit, pipeline::CommitLog};
use postroad_node::{LocalLog, Node, Settings, Start};
use postroad_store::Store;
use tokio::{
    runtime::{Builder, Handle},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use crate::support::{PATIENCE, assert_says, scratch, wait_for_async};

/// Set for the child process in which a test runs alone.
const ALONE: &str = "POSTROAD_TEST_ALONE";
/// Of each sender, before a run is ended.
const ACKNOWLEDGED_PER_RUN: usize = 25;
/// A sender that has sent this many in one run has missed the run's end.
const MOST_PER_RUN: usize = 200_000;

/// RocksDB's threads take the name of the one that starts them, so names cannot tell this.
static RUNTIME_THREADS: AtomicUsize = AtomicUsize::new(0);

/// How a run comes to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Dropped,
    /// Its log takes commits and never makes them durable, as a leader's does without a majority.
    DroppedWhileItsLogHangs,
    LogFails,
    WriterPanics,
}

/// What the test and a run's log have in common.
#[derive(Default)]
struct Fault {
    planted: Mutex<Option<End>>,
    has_struck: AtomicBool,
}

struct FaultyLog(LocalLog, Arc<Fault>);

impl CommitLog for FaultyLog {
    fn append(&mut self, commit: Commit) -> Result<()> {
        let planted = *self.1.planted.lock().unwrap();
        self.1.has_struck.fetch_or(planted.is_some(), SeqCst);
        match planted {
            None | Some(End::Dropped) => self.0.append(commit),
            Some(End::DroppedWhileItsLogHangs) => Ok(()),
            Some(End::LogFails) => Err(Error::new(ErrorKind::Storage, "a planted failure")),
            Some(End::WriterPanics) => panic!("a planted panic"),
        }
    }

    fn durable(&mut self) -> Result<u64> {
        self.0.durable()
    }
}

async fn start_run(node: &Node) -> (Arc<Fault>, Weak<Store>) {
    let (fault, mut used) = (Arc::<Fault>::default(), Weak::new());
    let log = |store, wake| {
        used = Arc::downgrade(&store);
        Ok(FaultyLog(LocalLog::start(store, wake)?, fault.clone()))
    };
    node.start_run(log).await.unwrap();
    (fault, used)
}

async fn end_run(node: &Node, fault: &Fault, end: End) {
    *fault.planted.lock().unwrap() = Some(end);
    wait_for_async("a commit", async || fault.has_struck.load(SeqCst).then_some(())).await;
    let failure = async || timeout(PATIENCE, node.failed()).await.unwrap().to_string();
    match end {
        End::Dropped | End::DroppedWhileItsLogHangs => {}
        End::LogFails => assert_says(&failure().await, &["a planted failure"]),
        End::WriterPanics => assert_says(&failure().await, &["broken invariant"]),
    }
    timeout(PATIENCE, node.drop_run()).await.expect("dropping waits for nobody");
}

/// Sends numbered messages to a queue of its own, and remembers what it was told of each.
struct Sender {
    client: Client,
    queue: &'static str,
    next: AtomicUsize,
    acknowledged: Mutex<BTreeSet<usize>>,
    unknown: Mutex<BTreeSet<usize>>,
}

impl Sender {
    fn new(client: Client, queue: &'static str) -> Arc<Self> {
        let (next, acknowledged, unknown) = Default::default();
        Arc::new(Self { client, queue, next, acknowledged, unknown })
    }

    fn is_transactional(&self) -> bool {
        self.queue.starts_with("payments")
    }

    fn acknowledged(&self) -> usize {
        self.acknowledged.lock().unwrap().len()
    }

    async fn send(&self) -> Result<()> {
        let number = self.next.fetch_add(1, SeqCst);
        let outcome = if self.is_transactional() {
            let mut transaction = self.client.transaction();
            transaction.send(self.queue, number.to_string())?;
            transaction.commit().await.map(drop)
        } else {
            self.client.send(self.queue, number.to_string()).await.map(drop)
        };
        match outcome.as_ref().map_err(Error::kind) {
            Ok(()) => drop(self.acknowledged.lock().unwrap().insert(number)),
            Err(ErrorKind::OutcomeUnknown) => drop(self.unknown.lock().unwrap().insert(number)),
            Err(_) => {}
        }
        outcome
    }

    /// Sends until a send fails, or `enough` is set.
    fn keep_sending(self: &Arc<Self>, enough: &Arc<AtomicBool>) -> JoinHandle<Result<()>> {
        let (sender, enough) = (self.clone(), enough.clone());
        tokio::spawn(async move {
            for _ in (0..MOST_PER_RUN).take_while(|_| !enough.load(SeqCst)) {
                sender.send().await?;
            }
            Ok(())
        })
    }

    /// Empties the queue through `target`, and checks what was there against what it was told.
    async fn assert_each_arrived_once(&self, target: &Client) {
        let (queue, reader) = (self.queue, target.open(self.queue).await.unwrap());
        let (mut numbers, mut ids) = (Vec::<usize>::new(), BTreeSet::new());
        loop {
            let batch = reader.receive_many(Select::First, 1024, NO_WAIT).await.unwrap();
            if batch.is_empty() {
                break;
            }
            for message in batch.iter().map(Delivery::message) {
                numbers.push(String::from_utf8_lossy(message.body()).parse().unwrap());
                assert!(ids.insert(message.id()), "{queue}: the id {} is used twice", message.id());
            }
            Delivery::confirm_all(batch).await.unwrap();
        }
        let arrived = BTreeSet::from_iter(numbers.iter().copied());
        assert_eq!(arrived.len(), numbers.len(), "{queue}: some arrived twice");
        assert!(numbers.is_sorted() || !self.is_transactional(), "{queue}: out of order");
        let (acknowledged, unknown) =
            (self.acknowledged.lock().unwrap(), self.unknown.lock().unwrap());
        assert_eq!(&*acknowledged - &arrived, BTreeSet::new(), "{queue}: lost");
        assert_eq!(&(&arrived - &acknowledged) - &unknown, BTreeSet::new(), "{queue}: refused");
    }
}

/// What the process has going, apart from RocksDB's own threads and files, which come and go.
#[derive(Debug, PartialEq)]
struct Footprint {
    tasks: usize,
    threads: Vec<String>,
    files: Vec<String>,
}

impl Footprint {
    fn now() -> Self {
        let entries = |path| fs::read_dir(path).unwrap().flatten().map(|entry| entry.path());
        let threads = entries("/proc/self/task").flat_map(|at| fs::read_to_string(at.join("comm")));
        let mut threads: Vec<_> = threads.filter(|name| !name.starts_with("rocksdb")).collect();
        let files = entries("/proc/self/fd").flat_map(fs::read_link);
        let files = files.map(|file| file.display().to_string());
        let mut files: Vec<_> = files.filter(|file| !file.contains("/hq/store/")).collect();
        threads.sort();
        files.sort();
        Self { tasks: Handle::current().metrics().num_alive_tasks(), threads, files }
    }

    /// Waits out the runtime's idle threads for blocking work.
    async fn at_rest() -> Self {
        let workers = Handle::current().metrics().num_workers();
        let is_at_rest = async || (RUNTIME_THREADS.load(SeqCst) == workers).then_some(());
        wait_for_async("idle threads to end", is_at_rest).await;
        // A thread is still listed for a moment after its last hook.
        let mut last = None;
        let is_steady = async || last.replace(Self::now()).filter(|then| *then == Self::now());
        wait_for_async("the threads to stay the same", is_steady).await
    }

    async fn assert_returns(&self) {
        let deadline = Instant::now() + PATIENCE;
        while Self::now() != *self && Instant::now() < deadline {
            sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(Self::now(), *self);
    }
}

fn settings(root: &Path, name: &str) -> Settings {
    let mut settings = Settings::new(root.join(name));
    (settings.name, settings.listen) = (Some(name.into()), "127.0.0.1:0".parse().unwrap());
    settings
}

async fn admin(node: &Node) -> Client {
    node.client(&format!("admin@{}", node.name()).parse().unwrap()).await.unwrap()
}

async fn assert_ends<T>(what: &str, under_way: JoinHandle<Result<T>>) {
    let outcome = timeout(PATIENCE, under_way).await.expect(what).unwrap();
    let Err(error) = outcome else { panic!("{what} outlived its run") };
    let expected = [ErrorKind::OutcomeUnknown, ErrorKind::ServiceUnavailable];
    assert!(expected.contains(&error.kind()), "{what}: {:?}: {error}", error.kind());
}

/// A read that waits on the empty queue `idle`.
async fn wait_in_vain(client: &Client) -> JoinHandle<Result<()>> {
    let reader = wait_for_async("a way to hq", async || client.open("idle@hq").await.ok()).await;
    tokio::spawn(async move { reader.receive(Select::First, FOREVER).await.map(drop) })
}

/// The clients and the peer are made once, so each run shows that they come back by themselves.
async fn drop_runs_under_load(root: &Path, hq: &Node) {
    let (mut fault, store) = start_run(hq).await;
    let at_hq = admin(hq).await;
    let (invite, profile) = (root.join("invite"), root.join("profile"));
    fs::write(&invite, at_hq.invite("shop", InviteOptions::new()).await.unwrap().text()).unwrap();
    fs::write(&profile, at_hq.add_user("till").await.unwrap().text()).unwrap();
    let mut joining = settings(root, "shop");
    (joining.start, joining.via) = (Start::Join(invite), vec!["hq".into()]);
    let shop = Node::start(joining).await.unwrap();
    let at_shop = admin(&shop).await;
    for (client, queues) in [
        (&at_hq, &["inside", "local", "network", "payments", "idle", "held"][..]),
        (&at_shop, &["news", "payments"]),
    ] {
        for &queue in queues {
            let options = QueueOptions::new().transactional(queue == "payments");
            client.create_queue(queue, options).await.unwrap();
        }
    }
    wait_for_async("the link", async || at_hq.ping("shop").await.ok()).await;
    at_hq.grant("idle", "admin@shop", &[Right::Receive]).await.unwrap();
    at_hq.send("held", "a message").await.unwrap();
    let on_hq = [
        Sender::new(at_hq.clone(), "inside@hq"),
        Sender::new(Client::local(root.join("hq")).await.unwrap(), "local@hq"),
        Sender::new(Client::from_profile(&profile, None).await.unwrap(), "network@hq"),
        Sender::new(at_hq.clone(), "news@shop"),
        Sender::new(at_hq.clone(), "payments@shop"),
    ];
    let on_shop = Sender::new(at_shop.clone(), "payments@hq");

    let ends = [End::Dropped, End::DroppedWhileItsLogHangs, End::LogFails, End::WriterPanics];
    for end in ends.into_iter().chain([End::Dropped; 2]) {
        // The last run's reader of it is gone, so the message is back.
        let held = at_hq.open("held").await.unwrap().receive(Select::First, NO_WAIT).await;
        let held = held.unwrap().expect("the held message");
        let (reading, tunnelled) = (wait_in_vain(&at_hq).await, wait_in_vain(&at_shop).await);
        let enough = Arc::default();
        let goals = on_hq.each_ref().map(|sender| sender.acknowledged() + ACKNOWLEDGED_PER_RUN);
        let sending = on_hq.each_ref().map(|sender| sender.keep_sending(&enough));
        let peer_sending = on_shop.keep_sending(&enough);
        let depth = async |client: &Client| client.queue("payments").await.unwrap().messages;
        let before = (depth(&at_hq).await, depth(&at_shop).await);
        wait_for_async("traffic on every path", async || {
            let sent = on_hq.iter().zip(goals).all(|(sender, goal)| sender.acknowledged() >= goal);
            let crossed = depth(&at_hq).await > before.0 && depth(&at_shop).await > before.1;
            (sent && crossed).then_some(())
        })
        .await;

        end_run(hq, &fault, end).await;
        assert_eq!(Arc::strong_count(&fault), 1, "{end:?}: the log outlived its run");
        let is_only_the_hosts = async || (store.strong_count() == 1).then_some(());
        wait_for_async("the run to let go of the store", is_only_the_hosts).await;
        for sending in sending {
            assert_ends("a sender", sending).await;
        }
        assert_ends("a waiting reader", reading).await;
        assert_ends("a reader in a tunnel", tunnelled).await;
        let is_alone =
            async || at_shop.status().await.unwrap().connected_to.is_empty().then_some(());
        wait_for_async("the link to end", is_alone).await;
        enough.store(true, SeqCst);
        peer_sending.await.unwrap().expect("the peer stores what it cannot forward");

        (fault, _) = start_run(hq).await;
        let stale = held.confirm().await.unwrap_err();
        assert_eq!(stale.kind(), ErrorKind::ServiceUnavailable, "{stale}");
    }

    for client in [&at_hq, &at_shop] {
        let is_empty = async || {
            let outgoing = client.outgoing().await.unwrap();
            outgoing.iter().all(|queue| queue.bytes == 0).then_some(())
        };
        wait_for_async("the outgoing queues to empty", is_empty).await;
    }
    for sender in on_hq.iter().chain([&on_shop]) {
        let target = if sender.queue.ends_with("@hq") { &at_hq } else { &at_shop };
        sender.assert_each_arrived_once(target).await;
    }
    hq.drop_run().await;
    shop.stop().await;
}

/// Tasks, threads and files are counted for the whole process, which the other tests share.
#[test]
fn a_run_dropped_under_load_loses_nothing_and_leaves_nothing() {
    if env::var_os(ALONE).is_none() {
        let name = "runs::a_run_dropped_under_load_loses_nothing_and_leaves_nothing";
        let mut alone = Command::new(env::current_exe().unwrap());
        let output = alone.args(["--exact", name, "--nocapture"]).env(ALONE, "1").output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        return assert!(output.status.success() && said.contains("1 passed"), "{said}");
    }
    let mut runtime = Builder::new_multi_thread();
    runtime.thread_name("runtime").thread_keep_alive(Duration::from_millis(50));
    runtime.on_thread_start(|| _ = RUNTIME_THREADS.fetch_add(1, SeqCst));
    runtime.on_thread_stop(|| _ = RUNTIME_THREADS.fetch_sub(1, SeqCst));
    runtime.enable_all().build().unwrap().block_on(async {
        let root = scratch();
        let hq = Node::open(settings(root.path(), "hq")).await.unwrap();
        let host_alone = Footprint::at_rest().await;
        drop_runs_under_load(root.path(), &hq).await;
        host_alone.assert_returns().await;
        hq.stop().await;
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_waits_a_moment_for_a_run_and_is_then_told_to_come_back() {
    let root = scratch();
    let (hq, data) =
        (Node::open(settings(root.path(), "hq")).await.unwrap(), root.path().join("hq"));
    let refusal = Client::local(&data).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ServiceUnavailable);
    assert_says(refusal.message(), &["recovering", "try again"]);

    let (client, started) = tokio::join!(Client::local(&data), hq.start_run(LocalLog::start));
    started.unwrap();
    let client = match client {
        // On a busy machine the start may outlast the caller's wait.
        Err(error) if error == refusal => Client::local(&data).await.unwrap(),
        client => client.unwrap(),
    };
    client.create_queue("orders", QueueOptions::new()).await.unwrap();

    // A run takes the place of one that is still going.
    hq.start_run(LocalLog::start).await.unwrap();
    wait_for_async("the next run", async || client.queue("orders").await.ok()).await;
    hq.stop().await;
    let stopped = hq.start_run(LocalLog::start).await.unwrap_err();
    assert_eq!(stopped.kind(), ErrorKind::ServiceUnavailable);
}
