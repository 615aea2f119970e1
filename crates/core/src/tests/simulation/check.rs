//! The promises, checked against what applications were told and what the disks ever held.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{
    Acks, Class, CorrelationId, Journal,
    internal::{Envelope, Failure},
};

use super::{Simulation, workload::Sent};
use crate::{
    Key, QueueId, Stage, Stored,
    policy::Keys,
    tests::rig::{FakeKeys, HostId, World},
};

/// What a few hundred runs must have met with.
pub(super) const EXPECTED: &[&str] = &[
    "aborts",
    "confirmations of released messages",
    "crashes",
    "restores",
    "changes of leader",
    "entries lost with a leader",
    "entries committed but never announced",
    "entries passed over after a refused one",
    "entries passed over from an earlier run",
    "refused writes that ended a run",
    "refused writes that were resubmitted",
    "transfers by deposed leaders",
    "deposed leaders turned away",
    "transfers that were resumed",
    "retries that were recognized",
    "messages that took two routes",
    "transactional messages received",
    "other messages received",
    "journal copies on the source",
    "traces counted",
    "dead letters in doubt",
    "dead letters: nack_bad_dst_q",
    "dead letters: nack_plugin_refused",
    "dead letters: nack_purged",
    "dead letters: nack_q_deleted",
    "dead letters: nack_q_exceed_quota",
    "dead letters: nack_q_purged",
    "dead letters: nack_reach_queue_timeout",
    "dead letters: nack_receive_rejected",
    "dead letters: nack_receive_timeout",
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Violation {
    pub(super) rule: &'static str,
    pub(super) detail: String,
}

/// All that was ever stored of one message, or about it.
#[derive(Debug, Default)]
struct History {
    /// Each time it entered a queue on its source by a send or a redirect, its place among those.
    commits: Vec<usize>,
    /// The computer, and its place among the arrivals there.
    arrivals: Vec<(HostId, usize)>,
    /// Each time a router took it, other than as an end-to-end resend.
    relays: Vec<HostId>,
    source_journal: u32,
    dead_letters: Vec<(HostId, QueueId, Failure)>,
    acknowledgments: Vec<Class>,
    /// The labels of its reports, with the computer that wrote each.
    reports: Vec<(String, String)>,
    /// Whether it arrived with another body than it was sent with.
    is_altered: bool,
    /// Its destination when it arrived.
    destination: String,
    has_report_queue: Option<String>,
}

fn histories(world: &World, sent: &[Sent]) -> Vec<History> {
    let mut histories: Vec<History> = sent.iter().map(|_| History::default()).collect();
    let mut numbers: BTreeMap<CorrelationId, Vec<usize>> = BTreeMap::new();
    let mut reports = Vec::new();
    // Like any recoverable message, a report or an acknowledgment that took two routes may arrive
    // twice. It counts once. A restored computer repeats ids, so the id alone does not name it.
    let mut arrived = BTreeSet::new();
    let mut is_second_copy = |it: &Envelope| {
        world.seen.forked_ids.contains(&it.id)
            && !arrived.insert((it.id, it.sent_at, it.draft.correlation_id))
    };
    for (host, stored) in world.hosts.iter().map(|host| &host.disk.ever_stored).enumerate() {
        for (place, (Key { queue, .. }, stored)) in stored.iter().enumerate() {
            let Stored { envelope, trip, .. } = &**stored;
            let number = envelope.draft.app_specific as usize;
            match (envelope.class, queue) {
                (Class::NORMAL, _) => {}
                (_, QueueId::Application(_)) if is_second_copy(envelope) => continue,
                (Class::REPORT, QueueId::Application(_)) => {
                    reports.push(envelope);
                    continue;
                }
                (class, QueueId::Application(_)) => {
                    histories[number].acknowledgments.push(class);
                    continue;
                }
                _ => continue,
            }
            let history = &mut histories[number];
            let is_live = matches!(queue, QueueId::Application(_) | QueueId::Outgoing(_));
            if is_live && trip.failure.is_none() && trip.hops == 0 {
                history.commits.push(place);
                numbers.entry(envelope.id.into()).or_default().push(number);
            }
            match (queue, &trip.failure) {
                (QueueId::Outgoing(_), Some(_)) | (QueueId::Journal(_), _) => {}
                (_, Some(failure)) => history.dead_letters.push((host, *queue, failure.clone())),
                (QueueId::Application(_), None) => {
                    history.arrivals.push((host, place));
                    let opened = FakeKeys::of(&world.hosts[host].peer).open(envelope);
                    let body =
                        if envelope.sealed { opened } else { Some(envelope.draft.body.clone()) };
                    history.is_altered |= body.as_ref() != Some(&sent[number].draft.body);
                    history.destination = envelope.destination.to_string();
                    history.has_report_queue = envelope.report_queue.as_ref().map(|it| it.key());
                }
                (QueueId::Outgoing(_), None) => {
                    let resend = trip.lane_header.is_some_and(|header| header.resend);
                    history.relays.extend((trip.hops > 0 && !resend).then_some(host));
                }
                _ => history.source_journal += u32::from(host == sent[number].flow.source),
            }
        }
    }
    for report in reports {
        let told_of = numbers.get(&report.draft.correlation_id.unwrap());
        match told_of.map(Vec::as_slice) {
            Some([number, rest @ ..]) if rest.iter().all(|other| other == number) => {
                let report = (report.source_name.clone(), report.draft.label.clone());
                histories[*number].reports.push(report);
            }
            // A restored computer repeats ids until it learns that it was restored.
            _ => {
                told_of.into_iter().flatten().for_each(|it| histories[*it].has_report_queue = None)
            }
        }
    }
    histories
}

macro_rules! require {
    ($holds:expr, $rule:literal) => {
        let holds: bool = $holds;
        if !holds {
            return Err($rule);
        }
    };
}

impl Simulation {
    pub(super) fn check(&mut self) -> Result<(), Violation> {
        self.world.wait(self.world.latency * 10_000);
        self.world.hosts.iter_mut().for_each(|host| host.disk.sync());
        let histories = histories(&self.world, &self.sent);
        for (number, history) in histories.iter().enumerate() {
            if self.is_promised(&self.sent[number]) {
                self.check_message(number, &histories).map_err(|rule| {
                    let Sent { flow, draft, confirmations, acknowledged, .. } = &self.sent[number];
                    let detail = format!(
                        "#{number}, {flow:?}, journal {:?}, acknowledged {acknowledged:?}, received {confirmations} times, {history:?}",
                        draft.journal
                    );
                    Violation { rule, detail }
                })?;
                self.tally_message(number, history);
            }
        }
        self.check_order(&histories)?;
        (0..self.world.hosts.len()).try_for_each(|host| {
            self.check_computer(host).map_err(|rule| {
                let host = &self.world.hosts[host];
                Violation { rule, detail: format!("{} {:?}", host.peer.name, host.problems) }
            })
        })
    }

    /// A restore may lose the word that a hidden copy waits for.
    pub(super) fn waits_for_lost_word(&self, stored: &Stored) -> bool {
        stored.entry.stage == Stage::AwaitingReceipt
            && !self.is_promised(&self.sent[stored.envelope.draft.app_specific as usize])
    }

    /// A restore may lose or repeat what came before it, as a power failure may an express message.
    fn is_promised(&self, sent: &Sent) -> bool {
        let power_failed_at = self.world.hosts.iter().filter_map(|host| host.power_failed_at).max();
        let since = Some(sent.at);
        self.faults.restored_at < since && (!sent.draft.express || power_failed_at < since)
    }

    fn check_message(&self, number: usize, histories: &[History]) -> Result<(), &'static str> {
        let (sent, history) = (&self.sent[number], &histories[number]);
        require!(!sent.confirmed_unheld, "only its holder settles a message");
        require!(!history.is_altered, "a message arrives as it was sent");
        let stored = !history.commits.is_empty();
        require!(stored || sent.acknowledged != Some(true), "nothing acknowledged is lost");
        require!(!stored || sent.acknowledged != Some(false), "a refused send sends nothing");
        let first = &histories[sent.first_of_commit as usize];
        if self.is_promised(&self.sent[sent.first_of_commit as usize]) {
            require!(stored != first.commits.is_empty(), "a commit is all or nothing");
        }
        if stored {
            self.check_fate(number, history)?;
            self.check_copies(number, history)?;
            self.check_reports(number, history)?;
        }
        Ok(())
    }

    /// Whether the message may rightly have become two.
    fn may_be_two(&self, number: usize) -> bool {
        !self.sent[number].flow.transactional && self.world.seen.forked.contains(&(number as u32))
    }

    fn check_fate(&self, number: usize, history: &History) -> Result<(), &'static str> {
        let Sent { flow, draft, confirmations, rejections, unanswered_confirmations, .. } =
            &self.sent[number];
        let arrivals = history.arrivals.len() as u32;
        if flow.transactional {
            require!(arrivals <= 1, "transactional messages arrive once");
        } else if !self.may_be_two(number) {
            require!(arrivals <= 1, "recoverable messages arrive once by one route");
        }
        require!(confirmations + rejections <= arrivals, "a message is received once");

        let received = confirmations + unanswered_confirmations > 0;
        let may_expire = draft.time_to_reach_queue.or(draft.time_to_be_received).is_some();
        let failed_visibly = match draft.journal {
            Journal::None | Journal::Positive => {
                history.acknowledgments.iter().any(|class| class.is_negative())
            }
            Journal::Auto if may_expire || self.faults.discards => true,
            _ => !history.dead_letters.is_empty(),
        };
        require!(received || failed_visibly, "nothing acknowledged is lost");

        let acknowledged =
            |class| history.acknowledgments.iter().filter(|it| **it == class).count();
        if draft.acks.contains(Acks::ARRIVAL | Acks::RECEIPT) {
            let receipts = *confirmations..=confirmations + unanswered_confirmations;
            require!(
                acknowledged(Class::ACK_REACH_QUEUE) as u32 == arrivals
                    && receipts.contains(&(acknowledged(Class::ACK_RECEIVE) as u32)),
                "acknowledgment counts are exact"
            );
        }
        Ok(())
    }

    fn check_copies(&self, number: usize, history: &History) -> Result<(), &'static str> {
        let Sent { flow, draft, confirmations, unanswered_confirmations, .. } = &self.sent[number];
        let home = if flow.transactional { QueueId::DeadXact } else { QueueId::DeadLetter };
        for (host, queue, failure) in &history.dead_letters {
            require!((*host, *queue) == (flow.source, home), "dead letters end on the source");
            if !failure.in_doubt && !self.may_be_two(number) {
                let arrived = !history.arrivals.is_empty();
                require!(
                    *confirmations == 0 && arrived == failure.class.concerns_receipt(),
                    "a dead letter that is not in doubt tells the truth"
                );
            }
        }
        if self.may_be_two(number) {
            return Ok(());
        }
        let certain = history.dead_letters.iter().filter(|(.., it)| !it.in_doubt).count();
        require!(certain <= 1, "a failure leaves one dead letter");
        let (journaled, dead) = (history.source_journal, history.dead_letters.len() as u32);
        require!(journaled <= draft.journal.is_positive().into(), "the source journals once");
        let is_remote = history.arrivals.iter().all(|(host, _)| *host != flow.source);
        if flow.transactional {
            require!(journaled == 0 || dead == 0, "never both journal and dead letter");
            require!(journaled == 0 || !history.arrivals.is_empty(), "a journal copy has arrived");
        }
        if flow.transactional && draft.journal == Journal::Both && is_remote {
            require!(journaled + dead == 1, "a hidden copy ends in one place");
            let received = confirmations + unanswered_confirmations;
            require!(journaled <= received, "a hidden copy is journaled once received");
        }
        let given_up = self.world.seen.given_up.contains(&(number as u32, flow.source));
        if draft.journal == Journal::Positive && is_remote && !given_up {
            require!(journaled == 1 || history.arrivals.is_empty(), "the source journals once");
        }
        Ok(())
    }

    /// Whether the message went from its source to its target with every step bound to be reported.
    fn is_fully_traced(&self, number: usize, history: &History) -> bool {
        let given_up = self.world.seen.given_up.iter().any(|(it, _)| *it as usize == number);
        let source = self.sent[number].flow.source;
        history.has_report_queue.is_some()
            && matches!(history.arrivals[..], [(target, _)] if target != source)
            && !given_up
            && !self.may_be_two(number)
    }

    fn check_reports(&self, number: usize, history: &History) -> Result<(), &'static str> {
        require!(
            self.sent[number].draft.trace || history.reports.is_empty(),
            "report counts are exact"
        );
        if !self.is_fully_traced(number, history) {
            return Ok(());
        }
        for (id, host) in self.world.hosts.iter().enumerate() {
            let relays = history.relays.iter().filter(|router| **router == id).count();
            let written = |text: &str| {
                let own = history.reports.iter().filter(|(by, _)| **by == *host.peer.name);
                own.filter(|(_, label)| label.contains(text)).count()
            };
            let arrivals = relays + usize::from(id == history.arrivals[0].0);
            let departures = relays + usize::from(id == self.sent[number].flow.source);
            let own_queue = &self.world.view(id).catalog.computer.properties.report_queue;
            let conflicts = match own_queue.as_ref().map(|queue| queue.key()) {
                Some(own) if Some(&own) != history.has_report_queue.as_ref() => {
                    arrivals + departures
                }
                _ => 0,
            };
            require!(
                [written("received by"), written("sent from"), written("Conflict")]
                    == [arrivals, departures, conflicts],
                "report counts are exact"
            );
        }
        Ok(())
    }

    fn check_order(&self, histories: &[History]) -> Result<(), Violation> {
        let mut lanes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (number, (sent, history)) in self.sent.iter().zip(histories).enumerate() {
            let source = sent.flow.source;
            // Its source has called it a failure in doubt, and no longer holds its place.
            let given_up = self.world.seen.given_up.contains(&(number as u32, source));
            if let (Some(commit), [(_, arrival)]) = (history.commits.last(), &history.arrivals[..])
                && sent.flow.transactional
                && self.is_promised(sent)
                && !given_up
            {
                let lane = lanes.entry((source, &history.destination)).or_default();
                lane.push((*arrival, *commit, number));
            }
        }
        for (lane, mut messages) in lanes {
            messages.sort_unstable();
            if !messages.is_sorted_by_key(|(_, commit, _)| *commit) {
                let numbers: Vec<usize> = messages.iter().map(|(.., number)| *number).collect();
                let detail = format!("{lane:?} got {numbers:?}");
                return Err(Violation { rule: "transactional messages arrive in order", detail });
            }
        }
        Ok(())
    }

    fn check_computer(&mut self, host: HostId) -> Result<(), &'static str> {
        let stored = &self.world.hosts[host].disk.written.messages;
        let bytes = stored.values().map(|stored| u64::from(stored.entry.size)).sum();
        let on_disk = (stored.len() as u64, bytes);
        require!(self.world.total(host) == on_disk, "the ledger counts what the disk holds");
        require!(self.world.indexed(host) == on_disk.0, "the queues index what the disk holds");
        let host = &self.world.hosts[host];
        let expected: &[&str] =
            if self.faults.restored_at.is_some() { &["rolled_back", "gap"] } else { &[] };
        require!(
            host.problems.iter().all(|problem| expected.contains(&problem.code.as_str()))
                && !host.discards.contains_key("forged_source")
                && !host.discards.contains_key("dead_letter_dropped"),
            "no false alarm is raised"
        );
        Ok(())
    }

    fn tally_message(&mut self, number: usize, history: &History) {
        let Sent { flow, confirmations, .. } = self.sent[number];
        let kind = if flow.transactional { "transactional" } else { "other" };
        self.count("messages checked", 1);
        self.count(&format!("{kind} messages received"), confirmations.into());
        self.count("journal copies on the source", history.source_journal.into());
        self.count("traces counted", self.is_fully_traced(number, history).into());
        let forked = self.world.seen.forked.contains(&(number as u32));
        self.count("messages that took two routes", forked.into());
        self.count("messages that arrived twice", (history.arrivals.len() > 1).into());
        for (.., failure) in &history.dead_letters {
            self.count(&format!("dead letters: {}", failure.class), 1);
            self.count("dead letters in doubt", failure.in_doubt.into());
        }
    }
}
