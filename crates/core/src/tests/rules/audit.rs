//! What the audit trail records, with which commit, and for how long.

use std::time::Duration;

use postroad_model::{
    AuditOrigin, AuditOutcome, AuditRecord, AuditWay, ComputerOptions, PluginOptions, QueueOptions,
    Result, Timestamp, User, error,
};
use postroad_protocol::{
    ActionKind, Greeting, ReadMode, Request,
    call::{self, AnyChange, RawCall},
};

use super::{A, B, ErrorKind, HQ, SECOND, World, alone, refusal, relayed};
use crate::{
    Access, Change, Commit, Ledger, QueueId, Recovery, SweepAction, Table,
    audit::{Act, Audited, Caller, Deed},
    calls::Task,
    ledger::{Context, Management, Outcome, Proposal},
    policy::BuiltIn,
    records,
    session::Entrance,
    tests::rig::{self, FakeDisk, FakeKeys, Reader, name, send},
};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

fn user(text: &str) -> User {
    text.parse().unwrap()
}

fn stored(disk: &FakeDisk) -> Vec<AuditRecord> {
    let records = disk.written.history.iter().filter(|(key, _)| key.starts_with("audit/"));
    records.map(|(key, value)| records::decode(key, value).unwrap()).collect()
}

/// A ledger that makes one commit of each proposal.
pub(super) struct Desk {
    pub(super) ledger: Ledger,
    disk: FakeDisk,
    keys: FakeKeys,
    pub(super) now: Timestamp,
    pub(super) wall: Timestamp,
    commits: Vec<Commit>,
    logged: Vec<AuditRecord>,
}

impl Desk {
    pub(super) fn new(state: Vec<(String, bytes::Bytes)>) -> Self {
        let world = alone();
        let (peer, now) = (&world.hosts[HQ].peer, Timestamp::default() + 10_000 * DAY);
        let ledger =
            Recovery::<(), (), ()>::new((**peer).clone(), 7, state).unwrap().finish().ledger;
        let (disk, commits, logged) = Default::default();
        let mut desk =
            Self { ledger, disk, keys: FakeKeys::of(peer), now, wall: now, commits, logged };
        desk.wait(Duration::ZERO);
        desk.commits.clear();
        desk
    }

    pub(super) fn decide(&mut self, proposal: Proposal) -> Outcome {
        let outcome = self.batch(Some(proposal));
        outcome.expect("there was a proposal")
    }

    pub(super) fn call(&mut self, who: &str, call: impl Into<AnyChange>) -> Result<()> {
        let outcome = self.decide(Proposal::Call(user(who).into(), Box::new(call.into())));
        outcome.error().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn wait(&mut self, time: Duration) {
        (self.now, self.wall) = (self.now + time, self.wall + time);
        self.batch(None);
    }

    pub(super) fn take_commits(&mut self) -> Vec<Commit> {
        std::mem::take(&mut self.commits)
    }

    fn batch(&mut self, proposal: Option<Proposal>) -> Option<Outcome> {
        let Self { now, wall, disk, keys, .. } = self;
        let context = Context { now: *now, wall: *wall, disk, keys, policy: &BuiltIn };
        let outcome = proposal.map(|proposal| self.ledger.decide(proposal, context));
        self.logged.extend(self.ledger.finish(context).audit);
        if let Some(commit) = self.ledger.overlay().seal() {
            self.disk.write(commit.clone());
            self.disk.sync();
            self.ledger.overlay().forget_through(commit.number);
            self.commits.push(commit);
        }
        outcome
    }

    fn create(&mut self, who: &str, queue: &str) -> Result<()> {
        self.call(who, call::CreateQueue { queue: name(queue), options: QueueOptions::new() })
    }

    fn retain(&mut self, who: &str, retention: Option<Duration>) -> Result<()> {
        let options = ComputerOptions::new().audit_retention(retention);
        self.call(who, call::SetComputer { options })
    }

    fn actions(&self) -> Vec<String> {
        stored(&self.disk).into_iter().map(|record| record.action).collect()
    }
}

/// The first word of each key that a commit puts.
fn kinds(commit: &Commit) -> Vec<&str> {
    let keys = commit.changes.iter().filter_map(|change| match change {
        Change::PutRecord(Table::State | Table::History, key, _) => key.split('/').next(),
        _ => None,
    });
    keys.filter(|kind| *kind != "counters").collect()
}

fn admins(action: &'static str) -> Act {
    Caller::from(user("admin@hq")).does(Deed::new(action, "it"))
}

#[test]
fn an_act_is_in_the_commit_of_its_effect() {
    let mut desk = Desk::new(Vec::new());
    desk.create("admin@hq", "orders").unwrap();
    let order = Management::AddProfile { name: "ann".into(), secret_hash: "x".into() };
    let add = || Box::new(Proposal::Manage(user("admin@hq"), Box::new(order.clone())));
    desk.decide(Proposal::Recorded(admins("user_add"), add()));
    let (queue, action) = (QueueId::Application(1), SweepAction::Purge(None));
    desk.decide(Proposal::BeginSweep { queue, action, act: admins("queue_purge") });
    desk.decide(Proposal::Recorded(admins("user_add"), add()));

    let commits = desk.take_commits();
    assert_eq!(
        Vec::from_iter(commits.iter().map(kinds)),
        [&["queue", "audit"][..], &["user", "audit"], &["sweep", "audit"], &["audit"]]
    );
    assert!(commits.iter().all(|commit| commit.sync));
    let records = stored(&desk.disk);
    assert_eq!(records, desk.logged);
    assert_eq!(desk.actions(), ["queue_create", "user_add", "queue_purge", "user_add"]);
    assert_eq!((records[1].outcome, records[1].at), (AuditOutcome::Done, desk.wall));
    assert_eq!(records[3].outcome, AuditOutcome::Refused);
    assert_eq!(records[3].error.as_deref(), Some("user_exists"));
}

#[test]
fn a_flood_of_refusals_is_counted_in_few_records_and_commits() {
    let mut desk = Desk::new(Vec::new());
    desk.create("admin@hq", "orders").unwrap();
    desk.take_commits();
    let error = error!(InvalidCredentials, "no");
    for number in 0..2000_u32 {
        desk.call("eve@hq", call::DeleteQueue { queue: name("orders") }).unwrap_err();
        let origin = AuditOrigin::new(AuditWay::Http, Some(number.to_be_bytes().into()));
        desk.decide(Proposal::Record(Act::failed_sign_in(origin.clone(), None, "", &error)));
        // Another computer can name any number of users.
        let mut origin = origin;
        origin.relayed_by = Some("shop".into());
        let caller = Caller::new(user(&format!("user{number}@shop")), origin);
        desk.decide(Proposal::Record(caller.does(Deed::new("invite", "x")).unless(Some(&error))));
    }
    assert_eq!(desk.take_commits().len(), 1 + 65 + 65);
    // The strangers have not used up a user's share.
    desk.call("bob@hq", call::DeleteQueue { queue: name("orders") }).unwrap_err();
    desk.wait(10 * SECOND);
    assert_eq!(desk.take_commits().len(), 2);

    let records = stored(&desk.disk);
    assert_eq!(records[0].action, "queue_create");
    assert_eq!(records.iter().map(|record| record.count).sum::<u64>(), 1 + 3 * 2000 + 1);
    let folded = records.iter().filter(|record| record.count > 1);
    let folded = folded.map(|it| (it.action.as_str(), it.from.relayed_by.as_deref(), it.count));
    assert_eq!(
        Vec::from_iter(folded),
        [
            ("queue_delete", None, 2000),
            ("more_refusals", None, 1936),
            ("more_refusals", Some("shop"), 1936)
        ]
    );
    assert_eq!(records.last().unwrap().user, Some(user("bob@hq")));

    desk.logged.clear();
    desk.wait(HOUR);
    assert_eq!(desk.logged.iter().map(|record| record.count).sum::<u64>(), 2000 + 2 * 1936);
    desk.call("eve@hq", call::DeleteQueue { queue: name("orders") }).unwrap_err();
    assert_eq!(stored(&desk.disk).len(), records.len() + 1);
}

#[test]
fn records_go_only_by_age_and_the_retention_has_a_floor() {
    let mut desk = Desk::new(Vec::new());
    desk.create("admin@hq", "old").unwrap();
    desk.wall = desk.wall + 1000 * DAY;
    desk.wait(179 * DAY);
    assert_eq!(desk.actions(), ["queue_create"]);
    desk.call("admin@hq", call::DeleteQueue { queue: name("old") }).unwrap();
    desk.wait(2 * DAY);
    assert_eq!(desk.actions(), ["queue_delete"]);

    assert_eq!(refusal(desk.retain("admin@hq", Some(29 * DAY))), ErrorKind::InvalidArgument);
    let (change, rights) = (postroad_model::RightsChange::Grant, vec!["manage".parse().unwrap()]);
    let grant = call::ChangeRights { queue: None, change, principal: "max".into(), rights };
    desk.call("admin@hq", grant).unwrap();
    assert_eq!(refusal(desk.retain("max@hq", Some(30 * DAY))), ErrorKind::AccessDenied);
    desk.retain("admin@hq", Some(30 * DAY)).unwrap();
    desk.wait(29 * DAY);
    assert_eq!(desk.actions(), ["computer_set", "computer_grant", "computer_set", "computer_set"]);
    assert_eq!(stored(&desk.disk)[3].detail, "audit_retention_seconds=2592000.0");

    desk.retain("admin@hq", None).unwrap();
    desk.wait(1000 * DAY);
    assert_eq!(desk.actions().len(), 5);
}

#[test]
fn a_page_has_the_records_of_its_age_and_place() {
    let mut desk = Desk::new(Vec::new());
    for queue in ["a", "b", "c"] {
        desk.wait(HOUR);
        desk.create("admin@hq", queue).unwrap();
    }
    let ids = Vec::from_iter(stored(&desk.disk).iter().map(|record| record.id));
    let plan = |who, since, newest_first, after, limit| {
        call::ReadAudit { since, newest_first, after, limit }.plan(desk.ledger.view(), &user(who))
    };
    let count = |since, newest_first, after| {
        let keys = plan("admin@hq", since, newest_first, after, 9).unwrap().keys(desk.now);
        desk.disk.written.history.range(keys).count()
    };
    assert_eq!([None, Some(HOUR), Some(Duration::MAX)].map(|it| count(it, false, None)), [3, 2, 3]);
    assert_eq!([ids[0], ids[2], u64::MAX].map(|id| count(None, false, Some(id))), [2, 0, 0]);
    assert_eq!([0, ids[0], ids[2]].map(|id| count(None, true, Some(id))), [0, 0, 2]);
    assert_eq!(refusal(plan("bob@hq", None, false, None, 9)), ErrorKind::AccessDenied);
    assert_eq!(refusal(plan("admin@hq", None, false, None, 0)), ErrorKind::InvalidArgument);
}

#[test]
fn a_record_has_no_secret_and_little_of_long_text() {
    let record = |call: &dyn Audited| {
        let act = Caller::from(user("admin@hq")).does(call.deed().unwrap());
        act.into_record("hq", Timestamp::default())
    };
    let options = PluginOptions::new().set("password", "hunter2");
    let load =
        call::LoadPlugin { name: "p".into(), upload: None, last_base64: "AAAA".into(), options };
    assert_eq!(record(&load).detail, r#"order=0, settings="password""#);

    let token = format!("postroad_{}", "x".repeat(43));
    let mistaken = record(&call::RevokeToken { name: token.clone(), id: format!("{token} ") });
    assert_eq!([mistaken.target, mistaken.detail], ["(secret)", "id (secret) "]);
    let long = record(&call::RevokeToken { name: "é".repeat(9999), id: "é".repeat(9999) });
    assert!(long.target.len() <= 256 && long.detail.len() <= 1024 && long.target.ends_with("é..."));
    assert_eq!(record(&call::AddUser { name: "postroad_x".into() }).target, "postroad_x");
}

fn trail(world: &World, host: rig::HostId) -> Vec<AuditRecord> {
    let mut records = stored(&world.hosts[host].disk);
    records.retain(|record| record.action != "queue_create");
    records
}

#[test]
fn an_operators_commit_is_one_record_and_an_applications_is_none() {
    let mut world = alone();
    for text in ["a", "b", "c", "d"] {
        world.send(HQ, "plain", text);
    }
    world.take(HQ, "plain", ActionKind::Move(Some("later".into())));
    world.receive(HQ, "plain");
    assert_eq!(trail(&world, HQ), []);

    let reader = Reader { mode: ReadMode::Move, ..world.open(HQ, "plain") };
    let held = [world.hold(reader), world.hold(reader)];
    let actions = held.iter().map(|it| reader.action(it, ActionKind::Confirm)).collect();
    let sends = vec![send("plain", "c"), send("plain", "d")];
    world.commit_on(reader, rig::Commit { sends, actions, ..Default::default() }).unwrap();
    let again = world.hold(reader);
    world.act(reader, &again, ActionKind::Move(Some("poison".into()))).unwrap();
    assert_eq!((world.purge(HQ, "plain"), world.purge(HQ, "plain")), (Ok(1), Ok(0)));

    let records = trail(&world, HQ);
    let said = records.iter().map(|it| (it.action.as_str(), it.detail.split(',').next().unwrap()));
    assert_eq!(
        Vec::from_iter(said),
        [
            ("requeue", "messages=2"),
            ("move", "messages=1"),
            ("sweep", "messages=1"),
            ("sweep", "messages=0")
        ]
    );
    assert!(records[1].detail.ends_with("to poison") && records[1].target.ends_with("plain"));
}

#[test]
fn only_a_front_door_is_believed_about_where_its_caller_is() {
    let mut world = relayed();
    let claim = AuditOrigin::new(AuditWay::Console, Some([192, 0, 2, 1].into()));
    let secret_hash = "SECRET".into();
    world.manage(B, Management::AddProfile { name: "bob".into(), secret_hash }).unwrap();
    let secret = Some(postroad_protocol::Secret("secret".into()));
    let bob = Greeting { user: Some("bob".into()), secret, ..Greeting::default() };
    let with = |way| Greeting { origin: Some(AuditOrigin::new(way, None)), ..bob.clone() };
    let tunnel = Entrance::Tunnel((*world.hosts[A].peer).clone());
    for (greeting, entrance) in [
        (with(AuditWay::Internal), Entrance::Network([10, 0, 0, 7].into())),
        (bob.clone(), Entrance::InProcess(user("bob@b"))),
        (with(AuditWay::DataDirectory), tunnel.clone()),
        (with(AuditWay::Internal), tunnel),
    ] {
        let client = world.greet(B, &greeting, entrance).unwrap();
        let queue = name("plain");
        let open = call::Open { handle: 1, queue, receive: true, exclusive: false, runs: false };
        let request = Request::Call(RawCall::on_behalf_of(Some(&claim), &open));
        assert_eq!(refusal(world.ask(client, request)), ErrorKind::AccessDenied);
        assert!(world.open_on(client, "missing", Access::Peek, false).is_err());
    }
    assert_eq!(
        Vec::from_iter(trail(&world, B).iter().map(|record| record.from.to_string())),
        ["network 10.0.0.7", "console 192.0.2.1", "data directory on a", "console 192.0.2.1 on a"]
    );
}
