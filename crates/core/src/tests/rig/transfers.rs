//! The streams of a link that carry messages, driven as a real computer drives them.

use std::collections::BTreeMap;

use postroad_model::Class;
use postroad_protocol::{LinkPacket, Reason, ReasonCode, TransferAnswer};

use super::{
    FakeKeys, HostId, World,
    network::{CONTROL, packets_in},
    writer::ReplyTo,
};
use crate::{
    cluster::{
        Answers, Budget, Claim, Inflow, Intake, LinkId, Outflow, RECHECK_INTERVAL, Transmission,
    },
    ledger::{Outcome, Proposal},
    pipeline::{Job, Origin, Pace},
    policy::Policy,
};

/// Of one end of a connection. The maps go by urgency.
#[derive(Default)]
pub(super) struct Streams {
    budget: Budget,
    outflows: BTreeMap<u8, Outflow>,
    inflows: BTreeMap<u8, Inflow>,
    /// What has arrived, and has not been read.
    pub(super) unread: Vec<(u8, LinkPacket)>,
    pub(super) may_read: bool,
    recheck_is_planned: bool,
}

impl World {
    pub(super) fn claim(&mut self, host: HostId, link: LinkId, outgoing: u32, claim: Claim) -> u64 {
        let (now, line) = (self.clock(host), self.line(link));
        let Some(streams) = self.streams(host, link) else { return 0 };
        let granted = streams.budget.claim(outgoing, claim, line, now);
        let held = streams.budget.held_bytes();
        self.seen.most_held = self.seen.most_held.max(held);
        self.call_queues(host, link);
        granted
    }

    pub(super) fn transmit(
        &mut self,
        host: HostId,
        link: LinkId,
        urgency: u8,
        transmission: Transmission,
    ) {
        let (to, transfer) = (self.other_host(host, link), &transmission.transfer);
        self.seen.transfers += 1;
        if self.running(host).is_deposed {
            self.seen.note("transfers by deposed leaders");
        }
        if !transfer.is_own_poll()
            && *self.seen.next_hops.entry((host, transfer.stamp)).or_insert(to) != to
        {
            match transfer.envelope.class {
                Class::NORMAL if transfer.envelope.draft.property_list.copy_of().is_some() => false,
                Class::NORMAL => self.seen.forked.insert(transfer.envelope.draft.app_specific),
                _ => self.seen.forked_ids.insert(transfer.envelope.id),
            };
        }
        let (now, outgoing) = (self.clock(host), transfer.stamp.series.outgoing);
        let Some(streams) = self.streams(host, link) else { return };
        streams.budget.transmitted(outgoing, urgency, transmission.size());
        let outflow = streams.outflows.entry(urgency).or_insert_with(|| Outflow::new(urgency));
        outflow.push(transmission, now);
        let at = self.now + self.lag(1);
        self.plan_on(host, at, move |world| world.write_transfers(host, link));
    }

    pub(super) fn withdraw(
        &mut self,
        host: HostId,
        link: LinkId,
        urgency: u8,
        outgoing: u32,
        number: u64,
    ) {
        if let Some(outflow) = self.streams(host, link).and_then(|it| it.outflows.get_mut(&urgency))
        {
            outflow.withdraw(outgoing, number);
            self.plan_on(host, self.now, move |world| world.write_transfers(host, link));
        }
    }

    pub(super) fn hear_answers(
        &mut self,
        host: HostId,
        link: LinkId,
        answers: Vec<TransferAnswer>,
    ) {
        for answer in answers {
            self.log(host, || format!("hears {answer:x?} on {link:?}"));
            self.seen.resumed +=
                u64::from(matches!(answer, TransferAnswer::Wanted { from: 1.., .. }));
            let now = self.clock(host);
            let outflows =
                self.streams(host, link).into_iter().flat_map(|it| it.outflows.values_mut());
            outflows.for_each(|outflow| outflow.handle_answer(&answer, now));
            if let Some(outgoing) = answer.outgoing() {
                self.tell_outgoing(host, outgoing, move |it, now| {
                    it.handle_answer(link, answer, now)
                });
            }
        }
        self.write_transfers(host, link);
    }

    pub(super) fn read_transfers(&mut self, host: HostId, link: LinkId) {
        let (now, peer, mut intake) = (self.clock(host), self.peer(host, link), Intake::default());
        let Some(streams) = self.streams(host, link).filter(|it| it.may_read) else { return };
        let added =
            std::mem::take(&mut streams.unread).into_iter().try_for_each(|(urgency, packet)| {
                let inflow =
                    streams.inflows.entry(urgency).or_insert_with(|| Inflow::new(peer.clone()));
                inflow.add(packet, &mut intake, now)
            });
        if let Err(error) = added {
            return self.close_link(host, link, error.into());
        }
        self.refuse_unreadable(host, &mut intake);
        for proposal in &intake.proposals {
            if matches!(proposal, Proposal::Transfer(_, it) if it.omits_body) {
                self.seen.note("copies that came without their body");
            }
        }
        if !intake.answers.is_empty() {
            self.send_packet(host, link, CONTROL, LinkPacket::Answers(intake.answers));
        }
        self.submit_from_link(host, link, intake.proposals);
    }

    pub(super) fn answer_transfers(&mut self, host: HostId, link: LinkId, outcomes: Vec<Outcome>) {
        let Answers { answers, recheck } = Answers::to(outcomes);
        if !answers.is_empty() {
            self.send_packet(host, link, CONTROL, LinkPacket::Answers(answers));
        }
        if let Some(streams) =
            self.streams(host, link).filter(|it| recheck && !it.recheck_is_planned)
        {
            streams.recheck_is_planned = true;
            self.plan_on(host, self.now + RECHECK_INTERVAL, move |world| {
                let Some(streams) = world.streams(host, link) else { return };
                streams.recheck_is_planned = false;
                let recheck = Proposal::Recheck(world.peer(host, link));
                world.submit_from_link(host, link, vec![recheck]);
            });
        }
    }

    /// Call it just before the end is closed.
    pub(super) fn end_transfers(&mut self, host: HostId, link: LinkId) {
        let inflows = self.streams(host, link).into_iter().flat_map(|it| it.inflows.values_mut());
        let proposals = inflows.flat_map(Inflow::finish).collect();
        self.submit_from_link(host, link, proposals);
    }

    fn write_transfers(&mut self, host: HostId, link: LinkId) {
        let (now, line) = (self.clock(host), self.line(link));
        let (keys, setup) = (FakeKeys::of(&self.hosts[host].peer), self.view(host).setup_rank());
        let Some(Streams { budget, outflows, .. }) = self.streams(host, link) else { return };
        let mut written = Vec::new();
        for (&urgency, outflow) in outflows.iter_mut().rev() {
            outflow.follow_setup(setup);
            let frames = std::iter::repeat_with(|| outflow.poll(line, &keys, now));
            written.extend(frames.take_while(|it| !it.is_empty()).map(|it| (urgency, it)));
            for (outgoing, bytes) in outflow.released() {
                budget.release(outgoing, urgency, bytes, line, now);
            }
        }
        for (urgency, frames) in written {
            for packet in packets_in(frames) {
                self.send_packet(host, link, urgency.into(), packet);
            }
        }
        self.call_queues(host, link);
    }

    fn call_queues(&mut self, host: HostId, link: LinkId) {
        let called = self.streams(host, link).map(|it| it.budget.called());
        for outgoing in called.into_iter().flatten() {
            self.tell_outgoing(host, outgoing, |_, _| ());
        }
    }

    /// Where plugins may hold them up, each of the peer's outgoing queues has a job of its own.
    fn submit_from_link(&mut self, host: HostId, link: LinkId, proposals: Vec<Proposal>) {
        self.log_proposals(host, &proposals);
        let is_split = self.hosts[host].plugin.interests().concern_transfers();
        let mut answers = self.answers_ahead(host, &proposals).into_iter();
        let mut jobs = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for proposal in proposals {
            let job = jobs.entry(proposal.peers_queue().filter(|_| is_split)).or_default();
            job.0.push(proposal);
            job.1.extend(answers.next());
        }
        for (outgoing, (proposals, answers)) in jobs {
            let origin = Origin::Peer(self.peer(host, link).id, outgoing);
            let job = Job::new(proposals, Pace::Prompt, ReplyTo::Link(link));
            self.submit_job(host, job.with_answers(answers).from(origin));
        }
    }

    fn refuse_unreadable(&self, host: HostId, intake: &mut Intake) {
        let Some((_, label)) = self.cannot_read.as_ref().filter(|(reader, _)| *reader == host)
        else {
            return;
        };
        intake.proposals.retain(|proposal| match proposal {
            Proposal::Transfer(_, it) if it.envelope.draft.label == *label => {
                let (outgoing, number) = (it.stamp.series.outgoing, it.stamp.number);
                let reason = Reason::new(ReasonCode::OTHER, "");
                intake.answers.push(TransferAnswer::Refused { outgoing, number, reason });
                false
            }
            _ => true,
        });
    }
}
