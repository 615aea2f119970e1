//! Random work on a random cluster under random faults, all drawn from one seed.
//!
//! `SIMULATION_SEED` is the first seed, `SIMULATION_RUNS` the number of runs,
//! `SIMULATION_DENSE=1` gives more of them topics and the like, and `SIMULATION_LOG=1` prints every
//! step. `docs/simulation.md` says what is modelled and checked.

/// Leaves a check with the name of the rule that is broken.
macro_rules! require {
    ($holds:expr, $rule:expr) => {
        let holds: bool = $holds;
        if !holds {
            return Err($rule);
        }
    };
}

mod bugs;
mod check;
mod content;
mod faults;
mod features;
mod groups;
mod history;
mod layout;
mod plugins;
mod readers;
mod schedule;
mod topics;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use postroad_model::{Class, Timestamp};

use self::{
    check::Violation,
    faults::{Fault, Faults},
    features::Features,
    readers::Batch,
    schedule::Jump,
    workload::{Flow, Request, Sent},
};
use crate::{
    QueueId,
    index::Sizes,
    planted::{Bug, plant},
    tests::rig::{Client, HostId, Ticket, World},
};

const RUNS: u64 = 300;
/// Sends, reads and faults in one run.
const ACTIONS: std::ops::Range<u32> = 20..90;
/// How long after the last fault all must have drained. It outlasts any jump of a clock.
const DRAIN: Duration = Duration::from_secs(30 * 60);

/// How often each thing of note has happened.
type Tally = BTreeMap<String, u64>;

struct Simulation {
    world: World,
    faults: Faults,
    features: Features,
    flows: Vec<Flow>,
    /// Every message that an application tried to send, by its `app_specific`.
    sent: Vec<Sent>,
    requests: BTreeMap<Ticket, Request>,
    senders: BTreeMap<HostId, Client>,
    /// The computers whose clients know that they are down.
    down: BTreeSet<HostId>,
    /// What readers hold that take their time.
    busy: Vec<Batch>,
    jumps: Vec<Jump>,
    /// The first rule that a reader saw broken.
    broken: Option<Violation>,
    tally: Tally,
}

impl Simulation {
    fn run(seed: u64, bug: Option<Bug>) -> Result<Tally, Violation> {
        let mut world = World::new(seed);
        let kinds = Fault::choose(&mut world.random);
        Self::run_with(world, kinds, bug)
    }

    fn run_with(mut world: World, kinds: Vec<Fault>, bug: Option<Bug>) -> Result<Tally, Violation> {
        world.limits.commits_in_flight = world.random.u64(1..=4);
        world.limits.linger = Duration::from_millis(world.random.u64(..=1));
        if world.random.bool() {
            world.limits.batch_proposals = world.random.usize(1..8);
            world.limits.batch_removals = 1;
        }
        world.sizes = match world.random.u8(..4) {
            0 => Sizes::USUAL,
            1 => Sizes { least: 1, most: 1, piece: 1 },
            _ => world.sizes,
        };
        plant(None);
        layout::build(&mut world, kinds.iter().any(|fault| fault.needs_replicas()));
        let flows = Flow::choose(&mut world);
        let features = Features::choose(&mut world, &flows);
        plant(bug);
        world.latency = Duration::from_micros([50, 500, 2000][world.random.usize(..3)]);
        let mut simulation = Self {
            faults: Faults::new(&mut world, kinds),
            features,
            flows,
            world,
            sent: Vec::new(),
            requests: BTreeMap::new(),
            senders: BTreeMap::new(),
            down: BTreeSet::new(),
            busy: Vec::new(),
            jumps: Vec::new(),
            broken: None,
            tally: Tally::new(),
        };
        simulation.suffer();
        simulation.heal();
        simulation.drain()?;
        simulation.check()?;
        simulation.count("steps", simulation.world.steps);
        simulation.count("transfers", simulation.world.seen.transfers);
        simulation.count("transfers that were resumed", simulation.world.seen.resumed);
        for (what, count) in std::mem::take(&mut simulation.world.seen.notes) {
            simulation.count(what, count);
        }
        Ok(simulation.tally)
    }

    fn suffer(&mut self) {
        for _ in 0..self.world.random.u32(ACTIONS) {
            match self.world.random.u8(..10) {
                0..4 => self.begin_send(),
                4..6 => self.begin_any_read(),
                _ => self.strike(),
            }
            self.finish_batches();
            // Bursts, in which faults meet work half done, and lulls, in which timers run out.
            let latency = self.world.latency.as_micros() as u64;
            let longest = [latency, 20 * latency, 100 * latency, 600_000];
            let longest = longest[self.world.random.usize(..4)];
            let pause = Duration::from_micros(self.world.random.u64(..longest));
            self.run_until(self.world.now + pause);
        }
    }

    fn drain(&mut self) -> Result<(), Violation> {
        let (deadline, mut pause) = (self.world.now + DRAIN, Duration::from_millis(200));
        loop {
            self.run_until(self.world.now + pause);
            self.broken.take().map_or(Ok(()), Err)?;
            self.tidy_up();
            let Some(stuck) = self.undrained() else { return Ok(()) };
            if self.world.now > deadline {
                return Err(Violation { rule: "all drains", detail: stuck });
            }
            pause = (pause * 3 / 2).min(Duration::from_secs(20));
        }
    }

    fn undrained(&self) -> Option<String> {
        if let Some(request) = self.requests.values().next() {
            return Some(format!("{request:?} has no answer"));
        }
        if self.world.has_deposed_leaders() {
            return Some("a deposed leader lives on".into());
        }
        // A stalled link may still hold copies of messages that have arrived by another route.
        if self.world.is_carrying() {
            return Some("the links never fall quiet".into());
        }
        self.world.hosts.iter().find_map(|host| {
            let (key, stored) = host.disk.written.messages.iter().find(|(key, stored)| {
                let normal = stored.envelope.class == Class::NORMAL;
                match key.queue {
                    QueueId::Outgoing(_) => !self.waits_for_lost_word(stored),
                    QueueId::Application(_) => {
                        normal && stored.envelope.draft.property_list.copy_of().is_none()
                    }
                    _ => false,
                }
            })?;
            let (class, number) = (stored.envelope.class, stored.envelope.draft.app_specific);
            let (name, to) = (&host.peer.name, &stored.envelope.destination);
            Some(format!("{name} still holds {class} #{number} for {to} at {key:x?}"))
        })
    }

    fn run_until(&mut self, until: Timestamp) {
        loop {
            let stepped = self.world.step(until);
            // Answers that were given before a crash reach their clients, who can no longer act.
            while let Some((ticket, answer)) = self.world.answers.pop_first() {
                self.take_answer(ticket, answer);
            }
            self.follow_failures();
            if !stepped {
                return;
            }
        }
    }

    fn count(&mut self, what: &str, count: u64) {
        *self.tally.entry(what.to_owned()).or_default() += count;
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.world.random.u32(..chances) == 0
    }

    fn any_host(&mut self) -> HostId {
        self.world.random.usize(..self.world.hosts.len())
    }

    fn millis(&mut self, at_most: u64) -> Duration {
        Duration::from_millis(self.world.random.u64(..=at_most))
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("the setting is a number"))
}

#[test]
fn the_promises_hold_through_faults() {
    let first = setting("SIMULATION_SEED");
    let runs = setting("SIMULATION_RUNS").unwrap_or(if first.is_some() { 1 } else { RUNS });
    let (mut total, mut failures) = (Tally::new(), Vec::new());
    for seed in (first.unwrap_or(0)..).take(runs as usize) {
        match catch_unwind(AssertUnwindSafe(|| Simulation::run(seed, None))) {
            Ok(Ok(tally)) => {
                tally
                    .into_iter()
                    .for_each(|(what, count)| *total.entry(what).or_default() += count);
            }
            Ok(Err(Violation { rule, detail })) => {
                failures.push(format!("SIMULATION_SEED={seed} breaks \"{rule}\": {detail}"));
            }
            Err(_) => failures.push(format!("SIMULATION_SEED={seed} panics")),
        }
        if failures.len() == 20 {
            break;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{runs} runs: {total:#?}");
    // Or a change to the workload could quietly leave the checks with nothing to check.
    for what in check::EXPECTED.iter().filter(|_| runs >= RUNS) {
        assert!(total.get(*what).is_some_and(|count| *count > 0), "no run had any {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(Simulation::run(seed, None), Simulation::run(seed, None));
    }
}
