//! Applications that work through any replica, try again under keys, and note all that they are told.
//!
//! *Orders* are sent in transactions and read at once. *Events* are sent one by one and read much
//! later, since a commit that is lost together with its reading would leave no trace. A shop sends
//! *payments* over its link, and gets each back as a receipt from the transaction that received it.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
    time::Duration,
};

use fastrand::Rng;
use postroad_client::{Client, Delivery, ErrorKind, OpenOptions, Reader, Result, Select};
use tokio::{
    runtime::Builder,
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{
    chaos::{
        history::{Delivered, History, Promise, Told},
        load::{draft, number_of},
    },
    support::{Computer, eventually, wait_until},
};

/// Of orders and events. It is modest, since several debug builds share the cores.
const PACE: Duration = Duration::from_millis(50);
/// Of payments and reads.
const SLOW_PACE: Duration = Duration::from_millis(200);
/// How many events stay unread.
const BACKLOG: usize = 150;
/// Of events, so that a leader which trusted a wrong clock would lose them.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// The shop stays at most this many payments ahead of its receipts.
const LEAD: usize = 20;
/// After this an application tries another replica. It grows while none answers.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const MOST_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stream {
    Orders,
    Events,
    Payments,
}

#[derive(Default)]
struct Notes {
    history: History,
    /// How many sends were acknowledged.
    safe: usize,
    /// The number after the highest that was read.
    read: usize,
    confirmed: BTreeSet<u64>,
}

#[derive(Default)]
struct Book {
    streams: [Notes; 3],
    /// Sends that were tried again and turned out to have succeeded.
    repeated: u64,
    is_paused: bool,
    is_only_events: bool,
    is_ending: bool,
}

#[derive(Clone, Default)]
struct Notebook(Arc<Mutex<Book>>);

impl Notebook {
    fn open(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap()
    }

    fn with<T>(&self, stream: Stream, work: impl FnOnce(&mut Notes) -> T) -> T {
        work(&mut self.open().streams[stream as usize])
    }
}

pub(super) struct Load {
    notebook: Notebook,
    applications: JoinHandle<()>,
    _stop_when_dropped: oneshot::Sender<()>,
}

impl Load {
    pub(super) fn start(replicas: &[Computer], shop: &Computer, mut random: Rng) -> Self {
        let (notebook, (stop, stopped)) = (Notebook::default(), oneshot::channel());
        let (hq, shop) = (Vec::from_iter(replicas.iter().map(Computer::data)), vec![shop.data()]);
        let book = notebook.clone();
        let work = move || async move {
            let mut at = |doors: &Vec<_>| Caller { doors: doors.clone(), random: random.fork() };
            tokio::select! {
                _ = stopped => {}
                () = send(at(&hq), Stream::Orders, &book) => {}
                () = send(at(&hq), Stream::Events, &book) => {}
                () = send(at(&shop), Stream::Payments, &book) => {}
                () = answer_payments(at(&hq)) => {}
                () = read(at(&hq), "orders", Stream::Orders, &book) => {}
                () = read(at(&hq), "events", Stream::Events, &book) => {}
                () = read(at(&shop), "receipts", Stream::Payments, &book) => {}
            }
        };
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let applications = thread::spawn(move || runtime.block_on(work()));
        Self { notebook, applications, _stop_when_dropped: stop }
    }

    /// How many orders and how many events have been acknowledged.
    pub(super) fn acknowledged(&self) -> [usize; 2] {
        assert!(!self.applications.is_finished(), "an application has failed");
        [Stream::Orders, Stream::Events].map(|stream| self.notebook.with(stream, |it| it.safe))
    }

    pub(super) fn receipts(&self) -> usize {
        self.notebook.with(Stream::Payments, |notes| notes.read)
    }

    /// Sends that have begun are still tried until they succeed.
    pub(super) fn pause(&self, is_paused: bool) {
        self.notebook.open().is_paused = is_paused;
    }

    /// Has the next commit be the send of an event, whose loss would be sure to show.
    pub(super) fn send_only_events(&self, is_only_events: bool) {
        self.notebook.open().is_only_events = is_only_events;
        if is_only_events {
            // For the last payments and orders to be read.
            thread::sleep(3 * SLOW_PACE);
        }
    }

    /// Lets everything drain, checks the promises, and says what was done.
    pub(super) fn finish(&self, hq: &Computer, shop: &Computer) -> String {
        self.pause(true);
        self.notebook.open().is_ending = true;
        let depth = |at: &Computer, queue| {
            let shown = at.command(&format!("queue show {queue} --json")).output().items();
            shown.first().and_then(|queue| queue["messages"].as_u64())
        };
        let check = |stream, at, queue| {
            wait_until(&format!("{queue} to drain"), || {
                self.acknowledged();
                self.notebook.with(stream, |it| {
                    it.safe == it.history.sends.len()
                        && (stream != Stream::Payments || it.read == it.safe)
                }) && depth(at, queue) == Some(0)
            });
            let verdict = self.notebook.with(stream, |it| it.history.check(Promise::OnceInOrder));
            verdict.unwrap_or_else(|broken| panic!("of the {queue}, {broken}"))
        };
        let (events, orders) =
            (check(Stream::Events, hq, "events"), check(Stream::Orders, hq, "orders"));
        // A payment that was taken twice would come back after the last receipt.
        shop.await_drained();
        eventually(|| depth(hq, "payments"), Some(0));
        wait_until("the receipts to leave", || {
            let ran = hq.command("outgoing list --json").output();
            let is_empty = |it: &serde_json::Value| it["unsent"] == 0 && it["unacknowledged"] == 0;
            ran.status == Some(0) && ran.items().iter().all(is_empty)
        });
        let payments = check(Stream::Payments, shop, "receipts");
        for (at, queue) in
            [hq, shop].map(|at| [(at, "system:deadletter"), (at, "system:deadxact")]).concat()
        {
            eventually(|| depth(at, queue), Some(0));
        }
        format!(
            "{} messages arrived once and in order: {orders} orders, {events} events and {payments} payments with their receipts; {} sends were repeats",
            orders + events + 2 * payments,
            self.notebook.open().repeated
        )
    }
}

struct Caller {
    /// The data directories that it may connect through.
    doors: Vec<PathBuf>,
    random: Rng,
}

impl Caller {
    /// Repeats `step` for ever, and begins anew at a random door whenever it fails or hangs.
    async fn repeat<S>(
        mut self,
        begin: impl AsyncFn(&Client) -> Result<S>,
        mut step: impl AsyncFnMut(&Client, &S) -> Result<()>,
    ) {
        let mut patience = FIRST_PATIENCE;
        loop {
            let door = &self.doors[self.random.usize(..self.doors.len())];
            let session = async {
                let Ok(client) = timeout(patience, Client::local(door)).await? else {
                    return Ok(Ok(()));
                };
                let state = match timeout(patience, begin(&client)).await? {
                    Ok(state) => state,
                    Err(error) => return Ok(Err(error)),
                };
                loop {
                    if let Err(error) = timeout(patience, step(&client, &state)).await? {
                        return Ok::<_, tokio::time::error::Elapsed>(Err(error));
                    }
                    patience = FIRST_PATIENCE;
                }
            };
            match session.await {
                Ok(Err(error)) => assert!(is_of_a_fault(error.kind()), "{error:?}"),
                Ok(Ok(())) => {}
                Err(_) => patience = MOST_PATIENCE.min(patience * 5 / 4),
            }
            sleep(PACE).await;
        }
    }
}

/// The faults may cause these errors, and no others.
fn is_of_a_fault(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    // The last is for a reader whose earlier session has yet to end.
    matches!(kind, OutcomeUnknown | ServiceUnavailable | NoQuorum | DiskFull | SharingViolation)
}

/// Alone, since the next reader would otherwise pass the messages that a lost session still holds.
async fn open(client: &Client, queue: &str) -> Result<Reader> {
    client.open_with(queue, OpenOptions::new().exclusive(true)).await
}

async fn send(mut caller: Caller, stream: Stream, notebook: &Notebook) {
    let mut random = caller.random.fork();
    let step = async |client: &Client, _: &()| {
        sleep(if stream == Stream::Payments { SLOW_PACE } else { PACE }).await;
        let Book { is_paused, is_only_events, .. } = *notebook.open();
        let is_paused = is_paused || (is_only_events && stream != Stream::Events);
        let numbers = notebook.with(stream, |Notes { history, safe, read, .. }| {
            let is_ahead = stream == Stream::Payments && *safe > *read + LEAD;
            if *safe == history.sends.len() && !is_paused && !is_ahead {
                let count = if stream == Stream::Events { 1 } else { random.usize(1..4) };
                history.sends.resize(*safe + count, Told::Unknown);
            }
            *safe..history.sends.len()
        });
        let (first, key) = (numbers.start as u64, format!("{stream:?} {}", numbers.start));
        let repeated = match stream {
            _ if numbers.is_empty() => return Ok(()),
            Stream::Events => {
                let event = draft(first).time_to_be_received(LIFETIME);
                client.send_once(key, "events", event).await?.repeated
            }
            Stream::Orders | Stream::Payments => {
                let to = if stream == Stream::Orders { "orders" } else { "payments@hq" };
                let mut transaction = client.transaction();
                for number in numbers.clone() {
                    transaction.send(to, draft(number as u64))?;
                }
                transaction.commit_once(key).await?.repeated
            }
        };
        notebook.open().repeated += u64::from(repeated);
        notebook.with(stream, |notes| {
            notes.safe = numbers.end;
            notes.history.sends[numbers].fill(Told::Safe);
        });
        Ok(())
    };
    caller.repeat(async |_| Ok(()), step).await;
}

async fn answer_payments(caller: Caller) {
    let step = async |client: &Client, payments: &Reader| {
        sleep(SLOW_PACE).await;
        let mut transaction = client.transaction();
        let received =
            transaction.receive_many(payments, Select::First, 64, Duration::ZERO).await?;
        for payment in &received {
            transaction.send("receipts@shop", draft(number_of(payment)))?;
        }
        if received.is_empty() { Ok(()) } else { transaction.commit().await.map(drop) }
    };
    caller.repeat(async |client| open(client, "payments").await, step).await;
}

async fn read(caller: Caller, queue: &str, stream: Stream, notebook: &Notebook) {
    let step = async |_: &Client, reader: &Reader| {
        sleep(SLOW_PACE).await;
        let Book { is_ending, is_only_events, .. } = *notebook.open();
        let is_due = !is_only_events && notebook.with(stream, |it| it.safe >= it.read + BACKLOG);
        if stream == Stream::Events && !is_ending && !is_due {
            return Ok(());
        }
        let held = reader.receive_many(Select::First, 64, Duration::ZERO).await?;
        let seen = Vec::from_iter(held.iter().map(Delivery::message).map(|message| Delivered {
            number: number_of(message),
            copy: message.lookup_id(),
            confirmed: false,
        }));
        notebook.with(stream, |notes| {
            // A leader that has yet to learn that it is cut off may show what another has handed
            // out since. That counts as a repeat only if it can be confirmed too.
            let is_open = |it: &&Delivered| !notes.confirmed.contains(&it.copy.0);
            notes.history.deliveries.extend(seen.iter().filter(is_open));
            notes.read = seen.iter().map(|it| it.number as usize + 1).fold(notes.read, usize::max);
        });
        Delivery::confirm_all(held).await?;
        notebook.with(stream, |notes| {
            notes.confirmed.extend(seen.iter().map(|it| it.copy.0));
            let confirmed = seen.iter().map(|it| Delivered { confirmed: true, ..*it });
            notes.history.deliveries.extend(confirmed);
        });
        Ok(())
    };
    caller.repeat(async |client| open(client, queue).await, step).await;
}
