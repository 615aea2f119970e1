//! A cluster in memory: the real machines, with fake clocks, disks and links around them.
//!
//! All that happens is a step on one agenda, and all chance comes from one seed.

mod actors;
mod applications;
mod asking;
mod client;
mod deposed;
mod disk;
mod keys;
mod mailbox;
mod network;
mod plugin;
mod replicas;
mod sessions;
mod transfers;
mod wire;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use postroad_model::{ComputerId, Message, MessageId, Redirected, Result, Timestamp, Warning};
use postroad_protocol::{Committed, Epoch, Stamp, import::Imported};
use uuid::Uuid;

use self::{actors::Process, deposed::Deposed, network::Connection, replicas::Replicas};
pub(crate) use self::{
    applications::{Commit, Reader},
    client::{name, noise, send, some_act},
    deposed::Afterlife,
    disk::{Contents, FakeDisk, FakePages},
    keys::{FORGED, FakeKeys},
    network::CONTROL,
    plugin::{Call, DEADLINE, PLUGIN, Plugin, STATE_QUOTA},
    sessions::Client,
    wire::Shape,
    writer::CommitPoint,
};
use crate::{
    QueueId, Span, View,
    cluster::{LinkId, Location, Peer},
    index::Sizes,
    pipeline::Limits,
};

pub(crate) type HostId = usize;
pub(crate) type Ticket = u64;
type Run = (HostId, Epoch);
type Step = Box<dyn FnOnce(&mut World)>;

/// Tuesday, 15 January 2030, at 14:05:09 UTC.
const START: Timestamp = Timestamp::from_micros(1_894_716_309_000_000);
/// Far more than any test needs, so that machines that never come to rest fail it.
const STEPS: u64 = 2_000_000;

pub(crate) struct World {
    /// The true time, which no computer knows.
    pub(crate) now: Timestamp,
    pub(crate) random: fastrand::Rng,
    pub(crate) hosts: Vec<Host>,
    /// The usual wait of a message in a mailbox. Disks and links are slower in proportion.
    pub(crate) latency: Duration,
    /// For the pipelines of computers that start from here on.
    pub(crate) limits: Limits,
    /// Tiny, or no test would read a page.
    pub(crate) sizes: Sizes,
    /// Whether readers that are opened from here on take runs of an ordered group.
    pub(crate) takes_runs: bool,
    /// Whether sessions and links ask plugins before they submit. By default they do for most jobs.
    pub(crate) asks_ahead: Option<bool>,
    /// Whether to print all that happens.
    pub(crate) verbose: bool,
    pub(crate) answers: BTreeMap<Ticket, Answer>,
    pub(crate) seen: Seen,
    pub(crate) steps: u64,
    /// A host that cannot read the transfers with a label, as if they came from a newer release.
    pub(crate) cannot_read: Option<(HostId, String)>,
    /// The computers whose leader has been replaced, and whose next run has yet to start.
    pub(crate) electing: BTreeSet<HostId>,
    agenda: BTreeMap<(Timestamp, u64), Step>,
    connections: BTreeMap<LinkId, Connection>,
    /// The pairs that cannot reach each other, the lower first.
    cuts: BTreeSet<(HostId, HostId)>,
    /// The slow lines, by the same pairs.
    shapes: BTreeMap<(HostId, HostId), Shape>,
    last_number: u64,
}

/// A computer: what outlasts its process, and the process if it runs.
pub(crate) struct Host {
    pub(crate) peer: Arc<Peer>,
    pub(crate) location: Location,
    pub(crate) plugin: Plugin,
    pub(crate) disk: FakeDisk,
    /// How far its clock is ahead, in microseconds.
    pub(crate) skew: i64,
    /// How far its wall clock has been set since, which its steady time ignores.
    pub(crate) stepped: i64,
    /// Where in its next commit it is to lose power.
    pub(crate) power_fails_at: Option<CommitPoint>,
    pub(crate) power_failed_at: Option<Timestamp>,
    /// How much longer than usual each sync takes.
    pub(crate) sync_delay: Duration,
    pub(crate) problems: Vec<Warning>,
    pub(crate) discards: BTreeMap<&'static str, u64>,
    pub(crate) spans: Vec<Span>,
    pub(crate) replicas: Option<Replicas>,
    process: Option<Process>,
    deposed: BTreeMap<Epoch, Deposed>,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Decided(Result<Committed>),
    Called(Result<bytes::Bytes>),
    Imported(Result<Imported>),
    Read(QueueId, Vec<Message>),
    Purged(u64),
    Redirected(Redirected),
}

/// What only an observer of the whole cluster can know. Messages go by their `app_specific`.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    next_hops: BTreeMap<(HostId, Stamp), HostId>,
    /// Messages that some computer gave to more than one next hop.
    pub(crate) forked: BTreeSet<u32>,
    /// The same for reports and acknowledgments.
    pub(crate) forked_ids: BTreeSet<MessageId>,
    /// Messages that an outgoing queue gave up on, and where.
    pub(crate) given_up: BTreeSet<(u32, HostId)>,
    pub(crate) transfers: u64,
    /// How often an outgoing queue was told of a change of topology.
    pub(crate) rerouted: u64,
    /// How often a message went on from where an earlier transfer of it had ended.
    pub(crate) resumed: u64,
    /// The most that any link has had of its budget.
    pub(crate) most_held: u64,
    /// How often each thing of note has happened to replicas and on links.
    pub(crate) notes: BTreeMap<&'static str, u64>,
    line_bytes: BTreeMap<(HostId, HostId), u64>,
}

impl Seen {
    fn note(&mut self, what: &'static str) {
        *self.notes.entry(what).or_default() += 1;
    }
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            now: START,
            random: fastrand::Rng::with_seed(seed),
            hosts: Vec::new(),
            latency: Duration::ZERO,
            limits: Limits { linger: Duration::ZERO, ..Limits::default() },
            sizes: Sizes { least: 2, most: 2, piece: 4 },
            takes_runs: false,
            asks_ahead: None,
            verbose: std::env::var_os("SIMULATION_LOG").is_some(),
            answers: BTreeMap::new(),
            seen: Seen::default(),
            steps: 0,
            cannot_read: None,
            electing: BTreeSet::new(),
            agenda: BTreeMap::new(),
            connections: BTreeMap::new(),
            cuts: BTreeSet::new(),
            shapes: BTreeMap::new(),
            last_number: 0,
        }
    }

    /// Starts a new member. The first is the founder.
    pub(crate) fn add(&mut self, name: &str, router: bool, location: Location) -> HostId {
        let id = ComputerId(Uuid::from_u128(self.random.u128(..)));
        let host = self.add_stopped(Arc::new(Peer::new(id, name, router)), location);
        self.start(host);
        self.run_until_idle();
        host
    }

    pub(crate) fn add_stopped(&mut self, peer: Arc<Peer>, location: Location) -> HostId {
        self.hosts.push(Host {
            peer,
            location,
            plugin: Plugin::default(),
            disk: FakeDisk::default(),
            skew: 0,
            stepped: 0,
            power_fails_at: None,
            power_failed_at: None,
            sync_delay: Duration::ZERO,
            problems: Vec::new(),
            discards: BTreeMap::new(),
            spans: Vec::new(),
            replicas: None,
            process: None,
            deposed: BTreeMap::new(),
        });
        self.hosts.len() - 1
    }

    pub(crate) fn clock(&self, host: HostId) -> Timestamp {
        Timestamp::from_micros(self.now.as_micros().saturating_add_signed(self.hosts[host].skew))
    }

    pub(crate) fn wall_clock(&self, host: HostId) -> Timestamp {
        let steady = self.clock(host).as_micros();
        Timestamp::from_micros(steady.saturating_add_signed(self.hosts[host].stepped))
    }

    pub(crate) fn is_up(&self, host: HostId) -> bool {
        self.hosts[host].process.is_some()
    }

    /// The view as of the last commit.
    pub(crate) fn view(&self, host: HostId) -> &View {
        &self.running(host).view
    }

    pub(crate) fn pages(&self, host: HostId) -> FakePages<'_> {
        FakePages(&self.hosts[host].disk, self.sizes)
    }

    /// Lets all happen that takes no time.
    pub(crate) fn run_until_idle(&mut self) {
        self.wait(Duration::ZERO);
    }

    pub(crate) fn wait(&mut self, duration: Duration) {
        let until = self.now + duration;
        while self.step(until) {}
    }

    /// Takes the next step, or moves the clock to `until` if there is none before then.
    pub(crate) fn step(&mut self, until: Timestamp) -> bool {
        let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= until) else {
            self.now = until;
            return false;
        };
        let ((at, _), step) = next.remove_entry();
        self.now = at;
        self.steps += 1;
        assert!(self.steps < STEPS, "the machines never come to rest");
        step(self);
        true
    }

    /// A number that has not been given before.
    pub(crate) fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(crate) fn log(&self, host: HostId, text: impl FnOnce() -> String) {
        if self.verbose {
            let seconds = self.now.since(START).as_secs_f64();
            let Host { peer, process, .. } = &self.hosts[host];
            let mark =
                if process.as_ref().is_some_and(|it| it.is_deposed) { "(deposed) " } else { "" };
            println!("{seconds:11.6} {:3} {mark}{}", peer.name, text());
        }
    }

    /// Mostly up to `times` the latency, but now and then a hundred times that.
    fn lag(&mut self, times: u64) -> Duration {
        let stretch = match self.random.u8(..) {
            0..4 => 100,
            4..24 => 10,
            _ => 1,
        };
        let usual = self.latency.as_micros() as u64 * times;
        Duration::from_micros(self.random.u64(..=usual * stretch))
    }

    /// Steps that are due at one moment are taken in the order in which they were planned.
    fn plan(&mut self, at: Timestamp, step: impl FnOnce(&mut Self) + 'static) {
        let order = self.number();
        self.agenda.insert((at, order), Box::new(step));
    }

    /// Plans a step that dies with the host's present process.
    fn plan_on(&mut self, host: HostId, at: Timestamp, step: impl FnOnce(&mut Self) + 'static) {
        if let Some(process) = &self.hosts[host].process {
            self.plan_in((host, process.epoch), at, step);
        }
    }

    /// Plans a step that dies with a run, and stays with it if it is deposed.
    fn plan_in(
        &mut self,
        (host, epoch): Run,
        at: Timestamp,
        step: impl FnOnce(&mut Self) + 'static,
    ) {
        self.plan(at, move |world| match &world.hosts[host].process {
            Some(process) if process.epoch == epoch => step(world),
            _ => world.step_deposed(host, epoch, Box::new(step)),
        });
    }

    fn running(&self, host: HostId) -> &Process {
        self.hosts[host].process.as_ref().expect("the computer runs")
    }

    fn process(&mut self, host: HostId) -> &mut Process {
        self.hosts[host].process.as_mut().expect("the computer runs")
    }
}
