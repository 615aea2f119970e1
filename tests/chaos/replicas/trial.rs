//! Replicas and a shop under load, and the moves that faults are made of.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use postroad_client::{Client, ReplicaInfo, ReplicaRole};
use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};

use super::{load::Load, stores, switchboard::Switchboard};
use crate::{
    clock,
    disk::{self, WatchedDisk, noise},
    support::{Command, Computer, supervised, wait_for, wait_until},
};

/// Under load, a replica with less lag than this has caught up.
const LAG: u64 = 30;
/// Where `MARK` has the page that is never synced.
const UNSYNCED_PAGE: u64 = 8192;

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) replicas: usize,
    pub(super) election_timeout: Duration,
    /// How long an answer that comes too early has to get out.
    pub(super) moment: Duration,
    /// For the replicas.
    pub(super) variables: &'static [(&'static str, &'static str)],
}

impl Plan {
    /// The timeout suits debug builds beside other tests. A write is refused now and then, as when
    /// a lease lapses.
    pub(super) const THREE: Self = Self {
        replicas: 3,
        election_timeout: Duration::from_secs(1),
        moment: Duration::from_millis(250),
        variables: &[("PLANTED_REPLICA_REFUSALS", "100")],
    };
}

/// Replicas start without an invite, so one that finds itself damaged fails the test, unless the
/// fault has it [mended](Self::mend).
pub(super) struct Trial {
    pub(super) load: Load,
    pub(super) replicas: Vec<Computer>,
    pub(super) shop: Computer,
    pub(super) network: Switchboard,
    pub(super) plan: Plan,
    /// The flags of each replica, by its name.
    flags: BTreeMap<String, String>,
    random: RefCell<Rng>,
    last_leader: RefCell<String>,
    /// As far as the test has seen them.
    pub(super) changes_of_leader: Cell<u64>,
    /// Power cuts that took unsynced bytes.
    pub(super) tears: Cell<u64>,
    runtime: Runtime,
}

/// Starting and ending.
impl Trial {
    pub(super) fn start(plan: Plan, mut random: Rng) -> Self {
        let (network, mut flags) = (Switchboard::new(), BTreeMap::new());
        let preload = [disk::library(), clock::LIBRARY.path().join("shim.so")];
        let preload = preload.map(|library| library.display().to_string()).join(" ");
        let mut prepare = |replica: Computer| {
            let (front, timeout) = (network.plug_in(&replica), plan.election_timeout.as_millis());
            let own =
                format!("--advertise {front} --election-timeout {timeout}ms --replica-log 1MiB");
            plan.variables.iter().for_each(|(name, value)| replica.set_env(name, value));
            replica.set_flags(&own);
            flags.insert(replica.name.clone(), own);
            replica.watched().with_clock(0).env("LD_PRELOAD", &preload)
        };
        let hq = prepare(Computer::founder("hq")).started();
        for queue in ["orders --transactional", "payments --transactional", "events", "ballast"] {
            hq.run(&format!("queue create {queue}"));
        }
        let shop = hq.invite("shop", "");
        shop.set_flags(&format!("--via hq --advertise {}", network.plug_in(&shop)));
        let invite = |number| prepare(hq.invite_replica(&format!("hq-{number}")));
        let mut replicas = Vec::from_iter((2..=plan.replicas).map(invite));
        Computer::start_all(&Vec::from_iter(replicas.iter().chain([&shop])));
        shop.run("queue create receipts --transactional");
        replicas.insert(0, hq);
        let trial = Self {
            load: Load::start(&replicas, &shop, random.fork()),
            replicas,
            shop,
            network,
            plan,
            flags,
            random: random.into(),
            last_leader: RefCell::new("hq".into()),
            changes_of_leader: 0.into(),
            tears: 0.into(),
            runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
        };
        trial.replicas.iter().for_each(Computer::forget_origin);
        trial.await_whole();
        trial.await_receipt();
        trial
    }

    /// Returns how many records and messages were compared.
    pub(super) fn compare_stores(&self) -> usize {
        self.load.pause(true);
        let compared = stores::compare(&self.replicas, || self.await_lag_below(1));
        self.load.pause(false);
        compared
    }

    /// Checks the stores and the history, and says what was checked.
    pub(super) fn finish(&self) -> String {
        let compared = self.compare_stores();
        let history = self.load.finish(self.leader(), &self.shop);
        format!("{history}; each store had the same {compared} records and messages")
    }
}

/// Choosing and watching.
impl Trial {
    pub(super) fn below(&self, limit: u64) -> u64 {
        self.random.borrow_mut().u64(..limit)
    }

    pub(super) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub(super) fn all(&self) -> Vec<&Computer> {
        self.replicas.iter().collect()
    }

    /// The other replicas, in a random order.
    pub(super) fn beside(&self, one: &Computer) -> Vec<&Computer> {
        let mut others = Vec::from_iter(self.replicas.iter().filter(|it| it.name != one.name));
        self.random.borrow_mut().shuffle(&mut others);
        others
    }

    pub(super) fn follower(&self) -> &Computer {
        self.beside(self.leader())[0]
    }

    /// The replicas as this one sees them. It is empty if that gives no answer.
    pub(super) fn view(&self, replica: &Computer) -> Vec<ReplicaInfo> {
        let asking = async { Client::this_replica(replica.data()).await?.replicas().await };
        let answer = self.runtime.block_on(async { timeout(Duration::from_secs(2), asking).await });
        answer.ok().and_then(Result::ok).unwrap_or_default()
    }

    pub(super) fn leader(&self) -> &Computer {
        self.leader_among(&self.all())
    }

    /// Waits until one of these says that it leads.
    #[track_caller]
    pub(super) fn leader_among<'a>(&self, replicas: &[&'a Computer]) -> &'a Computer {
        let leads = |row: &ReplicaInfo| row.here && row.role == ReplicaRole::Leader;
        let leader = wait_for("a leader", || {
            replicas.iter().copied().find(|replica| self.view(replica).iter().any(leads))
        });
        let has_changed = self.last_leader.replace(leader.name.clone()) != leader.name;
        self.changes_of_leader.update(|count| count + u64::from(has_changed));
        leader
    }

    /// Whether a replica sees all as voters that have caught up, and a leader among them.
    pub(super) fn sees_all(&self, replica: &Computer, lag: u64) -> bool {
        let is_sound = |row: &ReplicaInfo| {
            row.role != ReplicaRole::Learner && row.reachable && row.lag.is_some_and(|it| it < lag)
        };
        let rows = self.view(replica);
        rows.len() == self.replicas.len()
            && rows.iter().all(is_sound)
            && rows.iter().any(|row| row.role == ReplicaRole::Leader)
    }

    #[track_caller]
    pub(super) fn await_whole(&self) {
        self.await_lag_below(LAG);
    }

    #[track_caller]
    fn await_lag_below(&self, lag: u64) {
        for replica in &self.replicas {
            wait_until(&format!("{} to see all replicas vote", replica.name), || {
                self.replicas.iter().for_each(assert_runs);
                self.sees_all(replica, lag)
            });
        }
    }

    /// Waits until a send that begins after now is acknowledged.
    #[track_caller]
    pub(super) fn await_progress(&self) {
        let before: usize = self.load.acknowledged().iter().sum();
        // The two that are under way have four messages at most.
        wait_until("acknowledgments", || {
            self.load.acknowledged().iter().sum::<usize>() > before + 4
        });
    }

    #[track_caller]
    pub(super) fn await_receipt(&self) {
        let before = self.load.receipts();
        wait_until("the shop to get a receipt", || self.load.receipts() > before);
    }

    /// Gives events that should not be acknowledged a moment in which to be.
    pub(super) fn linger(&self) {
        let (began, [_, before]) = (Instant::now(), self.load.acknowledged());
        while began.elapsed() < self.plan.moment && self.load.acknowledged()[1] < before + 3 {
            sleep(Duration::from_millis(5));
        }
    }
}

/// Acting.
impl Trial {
    /// Runs a command that is safe to repeat, through any replica that takes it.
    #[track_caller]
    pub(super) fn insist(&self, command: impl Fn(&Computer) -> Command) {
        wait_until("a command to succeed", || {
            let running = Vec::from_iter(self.replicas.iter().filter(|it| it.is_running()));
            let ran = command(self.pick(&running)).output();
            ran.status == Some(0) || {
                print!("    {}", ran.stderr);
                false
            }
        });
    }

    /// Writes more than the log keeps. It stays in the store until `queue purge ballast`.
    pub(super) fn overflow_log(&self) {
        let lines = Vec::from_iter((0..4).map(|number| noise(number, 450_000))).join("\n");
        self.insist(|hq| hq.command("send ballast --lines").stdin(lines.clone()));
    }

    pub(super) fn drop_ballast(&self) {
        self.insist(|hq| hq.command("queue purge ballast --yes"));
    }

    pub(super) fn hand_lead_to(&self, replica: &Computer) {
        self.insist(|hq| hq.command(&format!("replica lead {}", replica.name)));
        self.leader();
    }

    /// Kills a replica unless it has ended, and spares all, some or none of what it had not synced.
    pub(super) fn cut_power(&self, replica: &Computer) {
        self.cut_power_sparing(replica, |all| self.pick(&[all, self.below(all + 1), 0, 0]));
    }

    pub(super) fn cut_power_sparing(&self, replica: &Computer, keep: impl FnMut(u64) -> u64) {
        replica.ensure_ended();
        self.tears.update(|count| count + u64::from(replica.cut_power_sparing(keep) > 0));
        let mark = File::options().write(true).open(replica.data().join("replica/MARK"));
        if let Some(mark) = mark.ok().filter(|_| self.below(2) == 0)
            && mark.metadata().unwrap().len() > UNSYNCED_PAGE
        {
            mark.write_all_at(&[0; 64], UNSYNCED_PAGE).unwrap();
        }
    }

    /// Starts replicas at once.
    pub(super) fn restart(&self, replicas: &[&Computer]) {
        thread::scope(|scope| replicas.iter().for_each(|it| drop(scope.spawn(|| it.try_start()))));
        replicas.iter().copied().for_each(assert_runs);
    }

    /// Gives a replica more flags than its usual ones, from its next start on.
    pub(super) fn add_flags(&self, replica: &Computer, more: &str) {
        replica.set_flags(&format!("{} {more}", self.flags[&replica.name]));
    }

    /// Has a replica start with a new invite, until `add_flags` replaces that.
    pub(super) fn invite(&self, replica: &Computer) {
        let (name, file) = (&replica.name, replica.path("invite"));
        self.insist(|hq| hq.command(&format!("replica invite {name} --force --out")).arg(&file));
        self.add_flags(replica, &format!("--join {}", file.display()));
    }

    /// Starts an invited replica whenever it is down, as a service manager would, until all vote.
    #[track_caller]
    pub(super) fn mend(&self, replica: &Computer) {
        wait_until(&format!("{} to be mended", replica.name), || {
            if !replica.is_running() {
                replica.ensure_ended();
                replica.try_start();
            }
            self.replicas.iter().all(|it| self.sees_all(it, LAG))
        });
        self.add_flags(replica, "");
    }
}

#[track_caller]
fn assert_runs(replica: &Computer) {
    assert!(replica.is_running(), "{} has ended: {}", replica.name, last_words(replica));
}

pub(super) fn last_words(replica: &Computer) -> String {
    replica.log().lines().last().unwrap_or_default().to_owned()
}

/// Replaces a directory by a copy of another.
pub(super) fn copy(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    Command::from(supervised("cp")).arg("-aT").args([from, to]).run();
}
