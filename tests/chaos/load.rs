//! Applications that keep working through faults, and note all that they are told.
//!
//! `a` sends payments to `b` in transactions. `b` takes them and sends them back as receipts, in
//! one transaction, and `a` reads those. Beside that, `a` sends recoverable events that `b` reads.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use postroad_client::{Client, Delivery, Draft, ErrorKind, Journal, Message, Result, Select};
use tokio::{runtime::Runtime, task::JoinHandle, time::sleep};

use super::{
    Cluster,
    history::{Delivered, History, Promise, Told},
};
use crate::support::{column, eventually, wait_until};

const PACE: Duration = Duration::from_millis(25);
/// The senders stay at most this many payments ahead of the receipts.
const LEAD: usize = 150;
/// These payments ask for a journal copy if they are received, and a dead letter if not.
const JOURNALED_EVERY: u64 = 16;

#[derive(Default)]
struct Notes {
    payments: History,
    events: History,
    /// Commits that were tried again and turned out to have succeeded.
    repeated: u64,
    ending: bool,
}

impl Notes {
    fn receipts(&self) -> usize {
        self.payments.deliveries.last().map_or(0, |last| last.number as usize + 1)
    }
}

#[derive(Clone, Default)]
struct Notebook(Arc<Mutex<Notes>>);

impl Notebook {
    fn open(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap()
    }

    /// Waits for a sender's next turn. False when the run is ending.
    async fn turn(&self) -> bool {
        loop {
            sleep(PACE).await;
            let notes = self.open();
            if notes.ending || notes.payments.sends.len() < notes.receipts() + LEAD {
                return !notes.ending;
            }
        }
    }
}

pub(super) struct Load {
    notebook: Notebook,
    senders: [JoinHandle<()>; 2],
    readers: [JoinHandle<()>; 3],
    _runtime: Runtime,
}

impl Load {
    pub(super) fn start(Cluster { a, b, .. }: &Cluster, mut random: Rng) -> Self {
        a.run("queue create receipts --transactional");
        b.run("queue create payments --transactional");
        b.run("queue create events --journal");
        let (runtime, notebook) = (Runtime::new().unwrap(), Notebook::default());
        let senders = [
            runtime.spawn(pay(a.data(), notebook.clone(), random.fork())),
            runtime.spawn(announce(a.data(), notebook.clone(), random.fork())),
        ];
        let readers = [
            runtime.spawn(acknowledge(b.data())),
            runtime.spawn(read(a.data(), "receipts", notebook.clone(), |n| &mut n.payments)),
            runtime.spawn(read(b.data(), "events", notebook.clone(), |n| &mut n.events)),
        ];
        Self { notebook, senders, readers, _runtime: runtime }
    }

    /// Waits until one more payment has made the round trip.
    pub(super) fn await_progress(&self) {
        let before = self.notebook.open().receipts();
        wait_until(&format!("receipt {before}"), || {
            let mut applications = self.senders.iter().chain(&self.readers);
            assert!(!applications.any(JoinHandle::is_finished), "an application has failed");
            self.notebook.open().receipts() > before
        });
    }

    /// Lets everything drain, checks the promises, and says what was done.
    pub(super) fn finish(self, cluster: &Cluster) -> String {
        let Cluster { a, b, routers } = cluster;
        self.await_progress();
        self.notebook.open().ending = true;
        wait_until("the senders to end", || self.senders.iter().all(JoinHandle::is_finished));
        let paid = self.notebook.open().payments.sends.len();
        eventually(|| self.notebook.open().receipts(), paid);
        // A router may still hold a copy that the source has since sent another way.
        for computer in [a].into_iter().chain(routers).chain(routers).chain([b]) {
            computer.await_drained();
        }
        eventually(|| [a.depth("receipts"), b.depth("payments"), b.depth("events")], [0; 3]);

        let journaled: Vec<u64> = (0..paid as u64).step_by(JOURNALED_EVERY as usize).collect();
        let copies = a.await_messages("system:journal", journaled.len() as u64);
        let mut copies: Vec<u64> =
            column(&copies, "label").iter().map(|label| label.parse().unwrap()).collect();
        copies.sort_unstable();
        assert_eq!(copies, journaled);
        for computer in cluster.all() {
            assert_eq!(computer.depth("system:deadletter") + computer.depth("system:deadxact"), 0);
        }

        assert!(!self.readers.iter().any(JoinHandle::is_finished), "a reader has failed");
        let received = b.depth("events:journal");
        let notes = self.notebook.open();
        assert_eq!(notes.payments.check(Promise::OnceInOrder), Ok(paid));
        let promise = if routers.len() == 1 { Promise::Once } else { Promise::AtLeastOnce };
        assert_eq!(notes.events.check(promise), Ok(received as usize), "events and their journal");
        let told = |told| notes.events.sends.iter().filter(|send| **send == told).count();
        assert!(told(Told::Safe) > 0);
        format!(
            "{paid} payments went there and back, {} commits were repeated; of the events {} were acknowledged, {} in doubt and {received} received",
            notes.repeated,
            told(Told::Safe),
            told(Told::Unknown),
        )
    }
}

/// Some bodies span many packets, and are stored apart from the rest.
fn body(number: u64) -> String {
    format!("{number:010}").repeat(if number % 41 == 7 { 2000 } else { 5 })
}

pub(super) fn draft(number: u64) -> Draft {
    Draft::new(body(number)).label(number.to_string())
}

pub(super) fn number_of(message: &Message) -> u64 {
    let number = message.label().parse().unwrap();
    assert!(message.body() == body(number).as_bytes(), "the body of {number} has changed");
    number
}

/// A crash may cause these errors, and no others.
fn told<T>(outcome: &Result<T>) -> Told {
    match outcome.as_ref().map_err(|error| (error.kind(), error)) {
        Ok(_) => Told::Safe,
        Err((ErrorKind::OutcomeUnknown, _)) => Told::Unknown,
        Err((ErrorKind::ServiceUnavailable, _)) => Told::Refused,
        Err((_, error)) => panic!("{error:?}"),
    }
}

async fn connect(data: PathBuf) -> Client {
    loop {
        match Client::local(&data).await {
            Ok(client) => return client,
            Err(_) => sleep(PACE).await,
        }
    }
}

async fn pay(data: PathBuf, notebook: Notebook, mut random: Rng) {
    let (client, mut next) = (connect(data).await, 0);
    while notebook.turn().await {
        let numbers = next..next + random.u64(1..5);
        next = numbers.end;
        notebook.open().payments.sends.resize(next as usize, Told::Safe);
        let commit = async || {
            let mut transaction = client.transaction();
            for number in numbers.clone() {
                let journal =
                    if number % JOURNALED_EVERY == 0 { Journal::Both } else { Journal::Auto };
                transaction.send("payments@b", draft(number).journal(journal))?;
            }
            transaction.commit_once(format!("payment {}", numbers.start)).await
        };
        let mut outcome = commit().await;
        while told(&outcome) != Told::Safe {
            sleep(PACE).await;
            outcome = commit().await;
        }
        notebook.open().repeated += u64::from(outcome.unwrap().repeated);
    }
}

async fn announce(data: PathBuf, notebook: Notebook, mut random: Rng) {
    let client = connect(data).await;
    while notebook.turn().await {
        let mut pending = Vec::new();
        for _ in 0..random.u8(1..4) {
            let number = notebook.open().events.sends.len();
            notebook.open().events.sends.push(Told::Unknown);
            let event = draft(number as u64).priority(random.u8(2..5));
            pending.push((number, client.submit("events@b", event).await));
        }
        for (number, send) in pending {
            let outcome = async { send?.await }.await;
            notebook.open().events.sends[number] = told(&outcome);
        }
    }
}

async fn acknowledge(data: PathBuf) {
    let client = connect(data).await;
    loop {
        let ended: Result<()> = async {
            let payments = client.open("payments").await?;
            loop {
                let mut transaction = client.transaction();
                for payment in
                    transaction.receive_many(&payments, Select::First, 8, Duration::MAX).await?
                {
                    transaction.send("receipts@a", draft(number_of(&payment)))?;
                }
                transaction.commit().await?;
            }
        }
        .await;
        told(&ended);
        sleep(PACE).await;
    }
}

async fn read(
    data: PathBuf,
    queue: &str,
    notebook: Notebook,
    history: fn(&mut Notes) -> &mut History,
) {
    let client = connect(data).await;
    loop {
        let ended: Result<()> = async {
            let reader = client.open(queue).await?;
            loop {
                let held = reader.receive_many(Select::First, 8, Duration::MAX).await?;
                let seen = held.iter().map(Delivery::message).map(|message| Delivered {
                    number: number_of(message),
                    copy: message.lookup_id(),
                    confirmed: false,
                });
                let count = held.len();
                history(&mut notebook.open()).deliveries.extend(seen);
                Delivery::confirm_all(held).await?;
                let mut notes = notebook.open();
                let latest = history(&mut notes).deliveries.iter_mut().rev().take(count);
                latest.for_each(|delivered| delivered.confirmed = true);
            }
        }
        .await;
        told(&ended);
        sleep(PACE).await;
    }
}
