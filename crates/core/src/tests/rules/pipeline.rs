//! The pipeline by itself, with a log that makes a commit durable only when told to.

use std::{cell::Cell, sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{Draft, ErrorKind, Result, error};

use super::{HQ, TICK, alone};
use crate::{
    Change, Commit, Disk, Entry, Key, Recovery, Stored, Table,
    ledger::{Context, Outcome, Proposal, Work},
    pipeline::{CommitLog, Job, Limits, Next, Pace, Pipeline},
    policy::BuiltIn,
    tests::rig::{FakeKeys, World, send},
};

#[derive(Default)]
struct Log {
    commits: Vec<Commit>,
    durable: u64,
}

impl CommitLog for Log {
    fn append(&mut self, commit: Commit) -> Result<()> {
        self.commits.push(commit);
        Ok(())
    }

    fn durable(&mut self) -> Result<u64> {
        Ok(self.durable)
    }
}

/// A store on which every read fails.
#[derive(Default)]
struct Unreadable(Cell<bool>);

impl Disk for Unreadable {
    fn entry(&self, _: Key) -> Option<Entry> {
        self.0.set(true);
        None
    }

    fn message(&self, _: Key) -> Option<Arc<Stored>> {
        self.0.set(true);
        None
    }

    fn history(&self, _: &str) -> Option<Bytes> {
        self.0.set(true);
        None
    }

    fn refresh(&self) {}

    fn check(&self) -> Result<()> {
        if self.0.get() { Err(error!(Storage, "a read failed")) } else { Ok(()) }
    }
}

struct Bench {
    world: World,
    pipeline: Pipeline<&'static str>,
    log: Log,
}

impl Bench {
    fn new(limits: Limits) -> Self {
        let world = alone();
        let host = &world.hosts[HQ];
        let state = host.disk.written.state.clone().into_iter().collect();
        let recovery = Recovery::<(), (), ()>::new((*host.peer).clone(), 7, state);
        let pipeline = Pipeline::new(recovery.unwrap().finish().ledger, limits);
        let mut bench = Self { world, pipeline, log: Log::default() };
        bench.advance();
        assert_eq!(bench.answered(), [""; 0]);
        bench
    }

    fn submit(&mut self, ticket: &'static str, sends: usize, key: Option<&str>, pace: Pace) {
        let work = Work {
            sends: vec![send("plain", Draft::from("x"))],
            idempotency_key: key.map(str::to_owned),
            ..self.world.work(HQ)
        };
        self.pipeline.submit(Job::new(vec![Proposal::Work(work); sends], pace, ticket));
    }

    fn step_on(&mut self, disk: Option<&dyn Disk>) -> Result<Next> {
        let (now, host) = (self.world.now, &self.world.hosts[HQ]);
        let (disk, keys) = (disk.unwrap_or(&host.disk), &FakeKeys::of(&host.peer));
        let context = Context { now, wall: now, disk, keys, policy: &BuiltIn };
        let clock = || vec![Change::PutRecord(Table::History, "clock".into(), Bytes::new())];
        self.pipeline.advance(context, &mut self.log, &clock)
    }

    fn step(&mut self) -> Next {
        self.step_on(None).unwrap()
    }

    fn advance_on(&mut self, disk: Option<&dyn Disk>) -> Result<Next> {
        loop {
            match self.step_on(disk)? {
                Next::Now => {}
                next => return Ok(next),
            }
        }
    }

    fn advance(&mut self) -> Next {
        self.advance_on(None).unwrap()
    }

    fn make_next_durable(&mut self) {
        self.sync_next();
        self.advance();
    }

    fn sync_next(&mut self) {
        let disk = &mut self.world.hosts[HQ].disk;
        disk.write(self.log.commits[self.log.durable as usize].clone());
        disk.sync();
        self.log.durable += 1;
    }

    fn answers(&mut self) -> Vec<(&'static str, Vec<Outcome>)> {
        std::iter::from_fn(|| self.pipeline.poll_announcement()).flat_map(|it| it.answers).collect()
    }

    fn answered(&mut self) -> Vec<&'static str> {
        self.answers().into_iter().map(|(ticket, _)| ticket).collect()
    }
}

#[test]
fn jobs_that_come_during_a_sync_share_the_next_commit() {
    let mut bench = Bench::new(Limits::default());
    for ticket in ["first", "second", "third"] {
        bench.submit(ticket, 1, None, Pace::Prompt);
        bench.advance();
    }
    assert_eq!((bench.log.commits.len(), bench.answered()), (1, vec![]));
    bench.make_next_durable();
    assert_eq!(bench.answered(), ["first"]);
    bench.make_next_durable();
    assert_eq!(bench.answered(), ["second", "third"]);
    let numbers: Vec<_> =
        bench.log.commits.iter().map(|it| (it.epoch, it.number, it.sync)).collect();
    assert_eq!(numbers, [(7, 1, true), (7, 2, true)]);
    assert!(bench.pipeline.is_idle());
}

#[test]
fn an_answer_that_changes_nothing_waits_for_the_commit_that_it_rests_on() {
    let mut bench = Bench::new(Limits { commits_in_flight: 4, ..Limits::default() });
    for ticket in ["send", "retry"] {
        bench.submit(ticket, 1, Some("key"), Pace::Prompt);
        bench.advance();
    }
    assert_eq!((bench.log.commits.len(), bench.answered()), (1, vec![]));
    bench.make_next_durable();
    let repeated = |(_, outcomes): &(_, Vec<Outcome>)| matches!(&outcomes[..], [Outcome::Done(Ok(done))] if done.repeated);
    assert_eq!(bench.answers().iter().map(repeated).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_job_larger_than_a_batch_is_answered_whole_after_its_last_commit() {
    let limits = Limits { batch_proposals: 2, commits_in_flight: 2, ..Limits::default() };
    let mut bench = Bench::new(limits);
    bench.submit("five", 5, None, Pace::Prompt);
    bench.advance();
    assert_eq!(bench.log.commits.len(), 2, "no more are in flight than the limit");
    bench.make_next_durable();
    bench.make_next_durable();
    assert_eq!(bench.answered(), [""; 0]);
    bench.make_next_durable();
    assert_eq!(bench.answers()[0].1.len(), 5);
}

#[test]
fn unhurried_work_waits_a_moment_for_the_next_send() {
    let linger = Duration::from_millis(1);
    let mut bench = Bench::new(Limits { linger, commits_in_flight: 9, ..Limits::default() });
    bench.submit("send", 1, None, Pace::Prompt);
    bench.advance();
    bench.submit("unhurried", 1, None, Pace::Unhurried);
    assert_eq!(bench.advance(), Next::At(bench.world.now + linger));
    bench.submit("next send", 1, None, Pace::Prompt);
    assert_eq!((bench.advance(), bench.log.commits.len()), (Next::Never, 2));

    bench.submit("unhurried", 1, None, Pace::Unhurried);
    for (wait, commits) in [(linger - TICK, 2), (TICK, 3)] {
        bench.world.now = bench.world.now + wait;
        bench.advance();
        assert_eq!(bench.log.commits.len(), commits);
    }
}

#[test]
fn a_slow_append_does_not_use_up_that_moment() {
    let limits = Limits { commits_in_flight: 9, ..Limits::default() };
    let mut bench = Bench::new(limits);
    bench.submit("send", 1, None, Pace::Prompt);
    while bench.log.commits.is_empty() {
        bench.step();
    }
    bench.world.now = bench.world.now + 5 * limits.linger;
    bench.submit("unhurried", 1, None, Pace::Unhurried);
    assert_eq!(bench.advance(), Next::At(bench.world.now + limits.linger));
}

#[test]
fn a_durable_batch_is_announced_before_the_next_is_appended() {
    let mut bench = Bench::new(Limits::default());
    for ticket in ["first", "second"] {
        bench.submit(ticket, 1, None, Pace::Prompt);
        bench.advance();
    }
    bench.sync_next();
    assert_eq!(bench.step(), Next::Now);
    assert_eq!((bench.log.commits.len(), bench.answered()), (1, vec!["first"]));
}

#[test]
fn the_clock_alone_is_committed_only_on_request_and_without_a_sync() {
    let mut bench = Bench::new(Limits::default());
    bench.submit("nothing", 0, None, Pace::Prompt);
    bench.advance();
    assert_eq!((bench.log.commits.len(), bench.answered()), (0, vec!["nothing"]));
    bench.pipeline.store_clock();
    bench.advance();
    let [commit] = &bench.log.commits[..] else { panic!("{:?}", bench.log.commits) };
    assert_eq!((commit.changes.len(), commit.sync), (1, false));
}

#[test]
fn what_was_decided_after_a_failed_read_is_never_appended() {
    let mut bench = Bench::new(Limits::default());
    bench.submit("send", 1, Some("key"), Pace::Prompt);
    let failure = bench.advance_on(Some(&Unreadable::default())).unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Storage);
    assert_eq!((bench.log.commits.len(), bench.answered()), (0, vec![]));
}
