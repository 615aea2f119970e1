//! Every way into a queue against every check.

use std::{fmt::Write, sync::Arc};

use postroad_model::{
    Acks, Class, ComputerId, Draft, Journal, Privacy, QueueProperties, Timestamp, User,
    inquiry::{Interests, Refusal, Verdict},
    internal::{Envelope, Failure, SetBy, Tag},
    limits,
};
use strum::VariantArray;
use uuid::Uuid;

use super::{
    plan::{Check, Plan, Target},
    ways::Way,
};
use crate::{
    Ledger, Place, QueueId,
    inquiry::{Answers, Step, Which},
    ledger::{Context, decider::Decider, parcel::Parcel, parts::outboxes::OUTGOING_QUEUES},
    policy::BuiltIn,
    records::{self, ComputerRecord, OutgoingRecord, QueueRecord, SentWatermark},
    state::{access, directory::Peer},
    tests::rig::{FakeDisk, FakeKeys, name},
};

/// What becomes of a message that fails one check and no other: it is `R`efused, it `W`aits, or it
/// is exempt (`-`), for the reason in `ways.rs`. A dot is a check of a kind of queue that this way
/// never leads to.
const TABLE: &str = "
                 Send
                 | Requeue
                 | | Redirect
                 | | | Reidentify
                 | | | | Import
                 | | | | | RefusedImport
                 | | | | | | Arrival
                 | | | | | | | LaneArrival
                 | | | | | | | | Transit
                 | | | | | | | | | Return
                 | | | | | | | | | | Report
                 | | | | | | | | | | | FollowUp
                 | | | | | | | | | | | | Notice
                 | | | | | | | | | | | | | DeadLetter
                 | | | | | | | | | | | | | | JournalCopy
                 | | | | | | | | | | | | | | | TopicCopy
                 | | | | | | | | | | | | | | | | PluginCopy
PluginsRun       R R W - W - W W - - - - - - - - -
Plugin           R R R - R - R R - - - - - - - - -
Rebuilding       - - - - - . W W . . - - . . . - -
KnownSigner      - - - - - . W W . . - - . . . - -
Queue            R R R R W . R R . . R R . . . R R
Transaction      R R R R R . R R . . R - . . . R R
Signature        R R R R W . R R . . R - . . . R R
Privacy          R R R R W . R R . . R - . . . R R
Right            R R R R W . R R . . R - . . . R R
Properties       R R R R W . R R . . R R . . . R R
Size             R R R R W . R R . . R - . . . R R
QueueQuota       R R R R W . R W . . R - . . . W R
Seal             - - - - - . R R . . - - . . . - -
AskedFor         - - - - - . R R . . - - . . . - -
Router           - - - - . . . . W . - . - - . - -
Membership       R R - - . . . . - . - . - - . - -
OutgoingLimit    R R W - . . . . W . R . - - . R R
TransitQuota     - - - - . . . . W . - . - - . - -
HopLimit         - - - - . . . . R . - . - - . - -
JournalQuota     . . . . . . . . . . . . . . R . .
Disk             R - - - W W W W W W - - - - - - -
ComputerQuota    R - - - W W W W W - - - - - - - -
DeadLetterBudget R - - - - W - - - - - - - - - - -
";

#[test]
fn every_way_in_meets_every_check_or_is_exempt() {
    let mut table = String::from("\n");
    for (column, way) in Way::VARIANTS.iter().enumerate() {
        writeln!(table, "{:17}{}{way:?}", "", "| ".repeat(column)).unwrap();
    }
    for &check in Check::VARIANTS {
        let (mut case, mut row) = (Case::failing(check), format!("{:16}", format!("{check:?}")));
        Way::VARIANTS.iter().for_each(|way| write!(row, " {}", case.verdict(*way, check)).unwrap());
        writeln!(table, "{row}").unwrap();
    }
    assert!(table == TABLE, "the admission does this instead:{table}");
}

#[test]
fn a_probe_need_not_suit_its_queue_but_needs_the_right_and_room() {
    use Check::*;
    let verdicts = [Rebuilding, Transaction, Signature, Privacy, Right, QueueQuota].map(|check| {
        let mut case = Case::failing(check);
        case.envelope().class = Class::PROBE;
        case.verdict(Way::Arrival, check)
    });
    assert_eq!(verdicts, ['-', '-', '-', '-', 'R', 'R']);
}

#[test]
fn plugins_are_not_asked_about_an_acknowledgment_that_is_redirected() {
    let mut case = Case::failing(Check::Plugin);
    case.envelope().class = Class::ACK_RECEIVE;
    assert_eq!(case.verdict(Way::Redirect, Check::Plugin), '-');
}

#[test]
fn a_full_disk_has_a_reserve_for_returned_messages() {
    let mut case = Case::failing(Check::Disk);
    case.ledger.quotas.subtract(QueueId::DeadLetter, RESERVE);
    case.parcel.trip.failure = Some(Failure::new(Class::NACK_BAD_DST_Q, "no such queue"));
    assert_eq!(case.verdict(Way::Return, Check::Disk), '-');
}

#[test]
fn a_refusal_waits_for_the_room_that_it_would_take() {
    let (silent, answered) = (Acks::NONE, Acks::NO_ARRIVAL);
    for (full, way, acks, expected) in [
        (Check::Disk, Way::Arrival, silent, 'W'),
        (Check::Disk, Way::LaneArrival, silent, '-'),
        (Check::Disk, Way::LaneArrival, answered, 'W'),
        (Check::ComputerQuota, Way::Arrival, silent, '-'),
        (Check::ComputerQuota, Way::Arrival, answered, 'W'),
    ] {
        let mut case = Case::failing(full);
        (case.envelope().destination, case.envelope().draft.acks) = (name("missing@hq"), acks);
        case.then_fails = Some(Check::Queue);
        assert_eq!(case.verdict(way, full), expected, "{full:?} {way:?} {acks:?}");
    }
}

#[test]
fn the_numbers_of_outgoing_queues_run_out_with_an_error() {
    let mut case = Case::passing(true);
    let (number, sent) = (u32::MAX / 2, SentWatermark::Open);
    let last = OutgoingRecord { number, destination: name("last@far"), paused: false, sent };
    case.ledger.outboxes.insert(last);
    assert_eq!(case.verdict(Way::Send, Check::OutgoingLimit), 'R');
}

/// Enough dead letters to use up the reserve.
const RESERVE: u32 = 16 << 20;
const ORDERS: u32 = 1;

/// A computer, and a message that is about to enter one of its queues.
struct Case {
    ledger: Ledger,
    parcel: Parcel,
    /// What its plugin says of every message.
    refusal: Option<Refusal>,
    /// The check that stops the message later, if it is exempt from the one in question.
    then_fails: Option<Check>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Application,
    Outgoing,
    Journal,
    DeadLetters,
}

impl Case {
    fn failing(check: Check) -> Self {
        let mut case = Self::passing(check != Check::Router);
        let size = case.parcel.size();
        match check {
            Check::PluginsRun => case.refusal = Some(Refusal::Stopped("it did not start".into())),
            Check::Plugin => case.refusal = Some(Refusal::Rejected("it has no label".into())),
            Check::Rebuilding => {
                case.attach("rebuilding", &u64::MAX);
                case.envelope().destination = name("missing@hq");
                case.then_fails = Some(Check::Queue);
            }
            Check::KnownSigner => {
                (case.envelope().signature, case.parcel.authenticated) = (Some("ok".into()), true);
            }
            Check::Queue => case.envelope().destination = name("missing@hq"),
            Check::Transaction => case.set_queue(|it| it.properties.transactional = true),
            Check::Signature => case.set_queue(|it| it.properties.require_authentication = true),
            Check::Privacy => case.set_queue(|it| it.properties.privacy = Privacy::Encrypted),
            Check::Right => case.set_queue(|it| it.permissions.clear()),
            Check::Properties => {
                case.envelope().draft.property_list.set(Tag::new(7001, SetBy::Sender, true), b"");
            }
            Check::Size => case.set_queue(|it| it.properties.quota = Some(size - 1)),
            Check::QueueQuota => {
                case.set_queue(|it| it.properties.quota = Some(size));
                case.ledger.quotas.add(QueueId::Application(ORDERS), 1);
            }
            Check::Seal => case.envelope().draft.encrypt = true,
            Check::AskedFor => {
                case.set_queue(|it| it.permissions.truncate(1));
                case.envelope().class = Class::ACK_RECEIVE;
                case.envelope().on_behalf_of = Some(user("admin@hq"));
            }
            Check::Router => {}
            Check::Membership => {
                let id = case.ledger.view().me.id;
                let why = serde_json::json!({ "id": id, "generation": 0, "reason": "a clone" });
                case.attach("exclusion", &why);
            }
            Check::OutgoingLimit => {
                (0..OUTGOING_QUEUES).for_each(|number| case.wait_for(&format!("q{number}@other")));
            }
            Check::TransitQuota => {
                case.set_computer(|it| it.properties.transit_quota = Some(size));
                case.wait_for("other@far");
            }
            Check::HopLimit => case.parcel.trip.path = vec![computer(3); limits::HOPS + 1],
            Check::JournalQuota => {
                case.set_queue(|it| it.properties.journal_quota = Some(size - 1))
            }
            Check::Disk => case.ledger.set_disk_problem(Some("nothing is free".into())),
            Check::ComputerQuota => case.set_computer(|it| it.properties.quota = Some(1)),
            Check::DeadLetterBudget => {
                case.set_computer(|it| it.properties.dead_letter_quota = Some(1));
            }
        }
        case
    }

    /// The computer `hq`, and a message from `shop` that any of its queues would take.
    fn passing(router: bool) -> Self {
        let me = Peer::new(computer(1), "hq", router);
        let (mut ledger, _) = Ledger::recover(me, 1, Vec::new()).unwrap();
        let orders = QueueRecord {
            number: ORDERS,
            name: "orders".into(),
            guid: None,
            topic: None,
            properties: QueueProperties::default(),
            permissions: access::of_new_queue(&user("admin@hq")),
            created_at: Timestamp::default(),
            modified_at: Timestamp::default(),
            deleted: false,
        };
        ledger.catalog.put_queue(&mut ledger.batch, orders);
        ledger.quotas.add(QueueId::DeadLetter, RESERVE);
        let draft = Draft::new("x").journal(Journal::None);
        let mut envelope = with_decider(&mut ledger, None, |decider| {
            decider.system_message(Class::NORMAL, draft, name("orders@hq"))
        });
        (envelope.source, envelope.source_name) = (computer(2), "shop".into());
        envelope.sender = user("clerk@shop");
        Self { ledger, parcel: Parcel::new(envelope), refusal: None, then_fails: None }
    }

    /// The table's cell, which must hold for each kind of queue that the check is for.
    fn verdict(&mut self, way: Way, check: Check) -> char {
        let mut verdicts = Vec::new();
        for &kind in kinds_of(way) {
            let (verdict, failed) = match self.plan(way, kind) {
                Plan::Accept(()) => ('-', None),
                Plan::Wait(why) => ('W', Some(why.check)),
                Plan::Refuse(why) => ('R', Some(why.check)),
            };
            if kind_for(check).is_some_and(|only| only != kind) {
                assert_eq!(failed, None, "{check:?} is not for this queue, by {way:?}");
            } else if failed == Some(check) {
                verdicts.push(verdict);
            } else {
                assert_eq!(failed, self.then_fails, "{way:?} with {check:?} failing");
                verdicts.push('-');
            }
        }
        verdicts.dedup();
        assert!(verdicts.len() <= 1, "{way:?} meets {check:?} in more than one way");
        verdicts.pop().unwrap_or('.')
    }

    fn plan(&mut self, way: Way, kind: Kind) -> Plan<()> {
        let (parcel, far) = (&self.parcel, name("orders@far"));
        let target = match kind {
            Kind::Application => Target::Destination,
            Kind::Outgoing => Target::Outgoing(&far),
            Kind::Journal => Target::Archive(QueueId::Journal(ORDERS)),
            Kind::DeadLetters => Target::Archive(QueueId::DeadLetter),
        };
        with_decider(&mut self.ledger, self.refusal.clone(), |decider| {
            if matches!(way, Way::Arrival | Way::LaneArrival) {
                return without_permit(decider.admit_arrival(way, parcel).0);
            }
            let (mut envelope, mut place) = ((*parcel.envelope).clone(), Place::Here);
            match without_permit(decider.heed_plugins(
                (way, Which::ONLY),
                &mut envelope,
                &mut place,
            )) {
                Plan::Accept(()) => without_permit(decider.admit(way, target, parcel)),
                objection => objection,
            }
        })
    }

    fn envelope(&mut self) -> &mut Envelope {
        Arc::make_mut(&mut self.parcel.envelope)
    }

    fn set_queue(&mut self, change: impl FnOnce(&mut QueueRecord)) {
        let mut queue = QueueRecord::clone(self.ledger.view().catalog.queue(ORDERS).unwrap());
        change(&mut queue);
        self.ledger.catalog.put_queue(&mut self.ledger.batch, queue);
    }

    fn set_computer(&mut self, change: impl FnOnce(&mut ComputerRecord)) {
        self.ledger.catalog.change_computer(&mut self.ledger.batch, change);
    }

    fn attach(&mut self, name: &str, value: &impl serde::Serialize) {
        let value = Some(records::encode(value));
        self.ledger.catalog.attach(&mut self.ledger.batch, name.into(), value);
    }

    /// Counts one byte as waiting for a destination.
    fn wait_for(&mut self, destination: &str) {
        let Ledger { outboxes, batch, catalog, .. } = &mut self.ledger;
        let number = outboxes.find_or_create(batch, catalog, name(destination));
        outboxes.add_message(number, 0, 1);
    }
}

/// The kinds of queue that a way leads to.
fn kinds_of(way: Way) -> &'static [Kind] {
    use Way::*;
    match way {
        Send | Requeue | Redirect | Reidentify | Report | TopicCopy | PluginCopy => {
            &[Kind::Application, Kind::Outgoing]
        }
        Import | Arrival | LaneArrival | FollowUp => &[Kind::Application],
        Transit | Notice => &[Kind::Outgoing],
        RefusedImport | Return => &[Kind::DeadLetters],
        DeadLetter => &[Kind::DeadLetters, Kind::Outgoing],
        JournalCopy => &[Kind::Journal],
    }
}

/// The one kind of queue that a check is for, unless it is for all.
fn kind_for(check: Check) -> Option<Kind> {
    use Check::*;
    match check {
        PluginsRun | Plugin | Disk | ComputerQuota | DeadLetterBudget => None,
        Router | Membership | OutgoingLimit | TransitQuota | HopLimit => Some(Kind::Outgoing),
        JournalQuota => Some(Kind::Journal),
        _ => Some(Kind::Application),
    }
}

fn without_permit<T>(plan: Plan<T>) -> Plan<()> {
    match plan {
        Plan::Accept(_) => Plan::Accept(()),
        Plan::Wait(why) => Plan::Wait(why),
        Plan::Refuse(why) => Plan::Refuse(why),
    }
}

fn with_decider<T>(
    ledger: &mut Ledger,
    refusal: Option<Refusal>,
    with: impl FnOnce(&mut Decider<'_>) -> T,
) -> T {
    let (now, disk, keys) = (Timestamp::default(), FakeDisk::default(), FakeKeys(computer(1)));
    let interests = Interests { admit: true, arrive: true, ..Interests::default() };
    let (mut answers, verdict) =
        (Answers::under(interests), Verdict { refusal, ..Verdict::default() });
    for step in [Step::Admit, Step::Arrive] {
        answers.insert(Which::ONLY, step, Some(Box::new(verdict.clone())));
    }
    let context = Context { now, wall: now, disk: &disk, keys: &keys, policy: &BuiltIn };
    with(&mut Decider { interests, answers: &answers, ..ledger.decider(context) })
}

fn computer(number: u128) -> ComputerId {
    ComputerId(Uuid::from_u128(number))
}

fn user(name: &str) -> User {
    name.parse().unwrap()
}
