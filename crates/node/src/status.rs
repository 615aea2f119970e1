//! What a computer has to say about itself since its process started.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use postroad_model::{ComputerStatus, Timestamp, Warning, text};

use crate::clock::wall_time;

const REMEMBERED_PROBLEMS: usize = 100;

pub(crate) struct Status {
    started_at: Timestamp,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    messages: u64,
    bytes: u64,
    discards: BTreeMap<&'static str, u64>,
    problems: VecDeque<Warning>,
    disk_problem: Option<String>,
}

impl Status {
    pub(crate) fn new() -> Self {
        Self { started_at: wall_time(), facts: Mutex::default() }
    }

    pub(crate) fn count(
        &self,
        (messages, bytes): (u64, u64),
        discards: &BTreeMap<&'static str, u64>,
    ) {
        let mut facts = self.facts.lock();
        (facts.messages, facts.bytes) = (messages, bytes);
        for (reason, count) in discards {
            *facts.discards.entry(reason).or_default() += count;
        }
    }

    /// Logs and remembers a problem, once.
    pub(crate) fn report(&self, problem: Warning) {
        let problems = &mut self.facts.lock().problems;
        if problems.contains(&problem) {
            return;
        }
        tracing::warn!(problem = problem.code, "{}", text::escape_control(&problem.message));
        if problems.len() == REMEMBERED_PROBLEMS {
            problems.pop_front();
        }
        problems.push_back(problem);
    }

    pub(crate) fn set_disk_problem(&self, problem: Option<String>) {
        let mut facts = self.facts.lock();
        match (&facts.disk_problem, &problem) {
            (None, Some(problem)) => {
                tracing::warn!("the disk is full ({problem}), so new messages are refused")
            }
            (Some(_), None) => tracing::info!("the disk has room again"),
            _ => {}
        }
        facts.disk_problem = problem;
    }

    pub(crate) fn describe(&self) -> ComputerStatus {
        let facts = self.facts.lock();
        let mut status = ComputerStatus::default();
        status.started_at = self.started_at;
        (status.messages, status.bytes) = (facts.messages, facts.bytes);
        status.discards =
            facts.discards.iter().map(|(reason, count)| ((*reason).to_owned(), *count)).collect();
        let disk = facts
            .disk_problem
            .iter()
            .map(|problem| Warning::new("disk_full", format!("the disk is full ({problem})")));
        status.problems = facts.problems.iter().cloned().chain(disk).collect();
        status
    }
}
