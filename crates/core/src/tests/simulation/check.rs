//! The promises, checked against what applications were told and what the disks ever held.

use std::collections::BTreeMap;

use postroad_model::{Acks, Class, Journal};

use super::{
    Simulation,
    history::{History, Put, histories, route_of},
    topics::Topic,
    workload::Sent,
};
use crate::{QueueId, Stage, Stored, tests::rig::HostId};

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
    "requeues",
    "scheduled messages that waited",
    "messages due together",
    "cancellations",
    "copies that arrived",
    "copies that passed several topics",
    "copies that passed a router",
    "encrypted copies",
    "signed copies",
    "copies that came without their body",
    "groups that were held side by side",
    "runs of a group",
    "poison messages of ordered queues",
    "messages that a plugin counted as admitted",
    "messages that a plugin counted as arrived",
    "messages that a plugin counted as passed",
    "copies that plugins made",
    "messages redirected on arrival",
    "rounds of plugins that were interrupted",
    "plugins reloaded",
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
        self.check_order_of_copies(&histories)?;
        self.check_due_order(&histories)?;
        self.check_order_of_sends(&histories)?;
        self.check_plugins(&histories)?;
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
    pub(super) fn is_promised(&self, sent: &Sent) -> bool {
        let power_failed_at = self.world.hosts.iter().filter_map(|host| host.power_failed_at).max();
        let since = Some(sent.at);
        self.faults.restored_at < since && (!sent.draft.express || power_failed_at < since)
    }

    fn check_message(&self, number: usize, histories: &[History]) -> Result<(), &'static str> {
        let (sent, history) = (&self.sent[number], &histories[number]);
        require!(!sent.confirmed_unheld, "only its holder settles a message");
        self.check_content(number, history)?;
        self.check_times(history)?;
        if sent.topic.is_some() {
            return self.check_published(number, histories);
        }
        require!(
            !sent.is_requeued || history.puts.iter().any(Put::is_requeued),
            "nothing acknowledged is lost"
        );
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
    pub(super) fn may_be_two(&self, number: usize) -> bool {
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
    pub(super) fn is_fully_traced(&self, number: usize, history: &History) -> bool {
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
                && sent.topic.is_none()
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

    fn check_order_of_sends(&self, histories: &[History]) -> Result<(), Violation> {
        let mut latest = BTreeMap::new();
        for (number, (sent, history)) in self.sent.iter().zip(histories).enumerate() {
            if let (Some(session), None, Some(commit)) =
                (sent.session, sent.topic, history.commits.first())
                && let Some((earlier, other)) = latest.insert(session, (commit, number))
                && earlier > commit
            {
                let detail = format!("#{number} was stored before #{other}");
                return Err(Violation { rule: "a session's sends are stored in order", detail });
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
        let mut expected = Vec::new();
        if self.faults.restored_at.is_some() {
            expected.extend(["rolled_back", "gap"]);
        }
        if self.features.topics.iter().any(Topic::has_bounds) {
            expected.push("copies_discarded");
        }
        require!(
            host.problems.iter().all(|problem| expected.contains(&problem.code.as_str()))
                && !host.discards.contains_key("forged_source")
                && !host.discards.contains_key("dead_letter_dropped"),
            "no false alarm is raised"
        );
        Ok(())
    }

    fn tally_message(&mut self, number: usize, history: &History) {
        let Sent { flow, confirmations, topic, .. } = self.sent[number];
        for Put { stored, released, .. } in history.puts.iter().filter(|put| put.is_arrival()) {
            let Stored { entry, envelope, trip } = &**stored;
            let has_waited = entry.is_scheduled() && released.is_some();
            self.count("scheduled messages that waited", has_waited.into());
            if topic.is_some() {
                self.count("copies that arrived", 1);
                let topics = route_of(envelope).len();
                self.count("copies that passed several topics", (topics > 1).into());
                self.count("copies that passed a router", (trip.hops > 1).into());
                self.count("encrypted copies", envelope.sealed.into());
                self.count("signed copies", entry.authenticated.into());
            }
        }
        if topic.is_some() {
            return self.count("published messages checked", 1);
        }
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
