//! A computer on several processes.

use serde_json::Value;

use super::{Computer, wait_for, wait_until};

/// Debug builds that share two cores with other tests would hold needless elections at the default.
pub(crate) const PATIENT: &str = "--election-timeout 1s";

/// The replicas `hq`, `hq-2`, `hq-3` and so on of the computer `hq`.
pub(crate) struct Replicas(pub(crate) Vec<Computer>);

impl Replicas {
    /// Returns once all three vote.
    #[track_caller]
    pub(crate) fn three() -> Self {
        Self::start(3, |replica| replica.flags(PATIENT))
    }

    /// `prepare` may give each replica flags or variables before it starts.
    #[track_caller]
    pub(crate) fn start(count: usize, prepare: impl Fn(Computer) -> Computer) -> Self {
        Self::around(prepare(Computer::founder("hq")).started(), count, prepare)
    }

    /// Gives a running computer more replicas.
    #[track_caller]
    pub(crate) fn around(
        first: Computer,
        count: usize,
        prepare: impl Fn(Computer) -> Computer,
    ) -> Self {
        let invite = |number| prepare(first.invite_replica(&format!("{}-{number}", first.name)));
        let others: Vec<_> = (2..=count).map(invite).collect();
        Computer::start_all(&Vec::from_iter(&others));
        let replicas = Self([first].into_iter().chain(others).collect());
        replicas.await_whole();
        replicas
    }

    /// Waits until each of them sees all as voters, with a leader and without lag.
    #[track_caller]
    pub(crate) fn await_whole(&self) {
        let is_sound =
            |row: &Value| row["role"] != "learner" && row["reachable"] == true && row["lag"] == 0;
        for replica in &self.0 {
            wait_until(&format!("{} to see all replicas vote", replica.name), || {
                let rows = replica.json("replica list");
                let has_leader = rows.iter().any(|row| row["role"] == "leader");
                rows.len() == self.0.len() && rows.iter().all(is_sound) && has_leader
            });
        }
    }

    /// Waits until a running replica says that it leads. None may be frozen.
    #[track_caller]
    pub(crate) fn leader(&self) -> &Computer {
        leader_among(&Vec::from_iter(&self.0))
    }

    /// The running replicas other than this one.
    pub(crate) fn beside(&self, one: &Computer) -> Vec<&Computer> {
        self.0.iter().filter(|other| other.name != one.name && other.is_running()).collect()
    }
}

/// Waits until one of these says that it leads.
#[track_caller]
pub(crate) fn leader_among<'a>(replicas: &[&'a Computer]) -> &'a Computer {
    let leads = |row: &Value| row["here"] == true && row["role"] == "leader";
    wait_for("a leader", || {
        let mut running = replicas.iter().copied().filter(|replica| replica.is_running());
        running.find(|it| it.command("replica list --json").output().items().iter().any(leads))
    })
}
