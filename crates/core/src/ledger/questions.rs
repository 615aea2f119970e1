//! What plugins must be asked before a proposal can be decided.

use std::sync::Arc;

use postroad_model::{
    Class, Draft, LookupId, QueueName, Timestamp, User,
    inquiry::{Interests, State, Subject},
    internal::{Envelope, Part},
};
use postroad_protocol::{ActionKind, Transfer, call::AnyChange};

use super::{
    addressing::set_source_properties,
    decider::Decider,
    proposal::{Disposition, Proposal, Work},
};
use crate::{
    Key, Notice, Place, QueueId, Stage, View,
    audit::Caller,
    inquiry::{Answers, Case, Question, Questions, Step, Which},
    policy::Plugins,
    state::directory::Peer,
};

/// Asks about proposals before they are submitted, which spares most of them a hold. It blocks.
///
/// It gives the answers to the first proposals: up to an interruption, or to one that writes state,
/// since only the pipeline can make those take turns.
pub fn ask_ahead(
    proposals: &[Proposal],
    plugins: &dyn Plugins,
    (view, state): (&View, &State),
    wall: Timestamp,
) -> Vec<Answers> {
    let inquirer = Inquirer::new(view, plugins.interests(), wall);
    let mut all = Vec::with_capacity(proposals.len());
    let mut case = Case::new(Questions::new(), Answers::default());
    for proposal in proposals {
        if inquirer.add(proposal, &mut case.questions) {
            case.answers = Answers::under(inquirer.interests);
            if case.ask(plugins, view, state).is_err() {
                break;
            }
        }
        let is_last = all.len() + 1 == proposals.len();
        let answers = all.push_mut(std::mem::take(&mut case.answers));
        if answers.write_state() && !is_last {
            answers.withdraw();
            break;
        }
    }
    all
}

/// Finds the questions that follow from a proposal and the view alone.
struct Inquirer<'a> {
    view: &'a View,
    interests: Interests,
    wall: Timestamp,
}

impl<'a> Inquirer<'a> {
    fn new(view: &'a View, interests: Interests, wall: Timestamp) -> Self {
        Self { view, interests, wall }
    }

    /// False, and adds nothing, if only the ledger can tell.
    fn add(&self, proposal: &Proposal, to: &mut Questions) -> bool {
        match proposal {
            Proposal::Work(work) if may_requeue(work) => return false,
            Proposal::Work(work) => self.add_work(work, |_| None, to),
            Proposal::Transfer(_, transfer) if transfer.omits_body => return false,
            Proposal::Transfer(_, transfer) if self.are_notices(transfer) => {
                return !self.interests.reports;
            }
            Proposal::Transfer(_, transfer) => self.add_arrival(transfer, to),
            Proposal::Import(user, import) => {
                let subject = Subject {
                    class: import.class,
                    transactional: (import.sequenced.as_ref())
                        .is_some_and(|it| it.transaction.is_some()),
                    sent_at: import.sent_at.unwrap_or(self.wall),
                    ..self.subject(user, import.draft.clone(), &import.queue)
                };
                to.extend(
                    self.at_source(Which::ONLY, subject).filter(|_| import.draft.check().is_ok()),
                );
            }
            Proposal::Call(Caller { user, .. }, change) => {
                if let AnyChange::SendProbe(call) = &**change {
                    let subject = self.subject(user, call.probe.draft(), &call.probe.destination);
                    let subject = Subject { class: Class::PROBE, ..subject };
                    to.extend(self.at_source(Which::ONLY, subject));
                }
            }
            Proposal::Offer(..) | Proposal::Chunk(..) | Proposal::Dispose { .. } => return false,
            _ => {}
        }
        true
    }

    /// `requeued` gives the message that the send with this index repeats, if it is a requeue, and
    /// whether it keeps that one's sender.
    fn add_work(
        &self,
        work: &Work,
        requeued: impl Fn(usize) -> Option<(Arc<Envelope>, bool)>,
        to: &mut Questions,
    ) {
        if !(self.interests.admit || self.interests.arrive) || work.check_size().is_err() {
            return;
        }
        for (index, send) in work.sends.iter().enumerate() {
            let (mut draft, requeued) = (send.draft.clone(), requeued(index));
            set_source_properties(&mut draft, requeued.as_ref().map(|(original, _)| &**original));
            // The ledger refuses the work here. It must check the very same draft, or a message
            // would get in unasked.
            if draft.check().is_err() {
                return;
            }
            draft.priority = if work.transactional { 0 } else { draft.priority };
            let sender = match &requeued {
                Some((original, true)) => &original.sender,
                _ => &work.user,
            };
            let queues = send.to.queues();
            let drafts = std::iter::repeat_n(draft, queues.len());
            for (position, (queue, draft)) in queues.iter().zip(drafts).enumerate() {
                let subject = Subject {
                    transactional: work.transactional,
                    ..self.subject(sender, draft, queue)
                };
                to.extend(self.at_source(Which::Sent(index, position), subject));
            }
        }
    }

    fn add_arrival(&self, Transfer { envelope, trip, .. }: &Transfer, to: &mut Questions) {
        if !self.interests.concern_transfers() || trip.failure.is_some() {
            return;
        }
        let (hops, is_target) = (trip.hops.saturating_add(1), self.is_target(envelope));
        // The acknowledgments and reports that a peer brings are written by computers.
        if self.interests.arrive && is_target && envelope.class == Class::NORMAL {
            to.extend(Question::at_target(Which::ONLY, Subject::of(envelope, hops).into()));
        }
        if self.interests.reports && (is_target || trip.lane_header.is_none_or(|it| !it.resend)) {
            to.extend(Question::of_reports(Which::ONLY, (envelope, hops), None, self.view));
        }
    }

    fn is_target(&self, envelope: &Envelope) -> bool {
        matches!(self.view.resolve(&envelope.destination), Ok((Place::Here, _)))
    }

    fn are_notices(&self, Transfer { envelope, trip, .. }: &Transfer) -> bool {
        envelope.class == Class::ORDER_ACK && trip.lane_header.is_none() && self.is_target(envelope)
    }

    fn at_source(&self, which: Which, subject: Subject) -> Option<Question> {
        Question::at_source(which, subject, self.view, self.interests)
    }

    fn subject(&self, sender: &User, draft: Draft, queue: &QueueName) -> Subject {
        Subject {
            id: None,
            class: Class::NORMAL,
            destination: match queue.part() {
                Part::Subqueue(_) => queue.with_part(Part::Main),
                _ => queue.clone(),
            },
            redirected_from: None,
            source_computer: self.view.me.name.clone(),
            sender: sender.clone(),
            transactional: false,
            readmitted: false,
            hop_count: 0,
            sent_at: self.wall,
            draft,
        }
    }
}

fn may_requeue(work: &Work) -> bool {
    let mut settlements = work.settlements.iter().take(work.sends.len());
    settlements.any(|it| !it.is_attempt && it.action == ActionKind::Confirm)
}

impl Decider<'_> {
    /// `None` if the proposal has yet to become a whole message, or several proposals.
    pub(super) fn questions(&self, proposal: &Proposal) -> Option<Questions> {
        let (inquirer, mut questions) = (self.inquirer(), Questions::new());
        match proposal {
            Proposal::Work(work) => {
                let repaired = self.repaired_sends(&work.user, &work.sends, &work.settlements);
                let repaired = repaired.ok().flatten().map(|sends| Work { sends, ..work.clone() });
                let work = repaired.as_ref().unwrap_or(work);
                let requeued = |index| {
                    let (send, settlement) = (&work.sends[index], work.settlements.get(index)?);
                    let original = self.original_of(send, settlement)?;
                    let keeps_sender =
                        self.keeps_sender(&work.user, settlement.key.queue, &original, send);
                    Some((original, keeps_sender))
                };
                inquirer.add_work(work, requeued, &mut questions);
            }
            Proposal::Transfer(peer, transfer) if !transfer.omits_body => {
                return Some(self.questions_of_transfer(peer, transfer));
            }
            Proposal::Dispose { outgoing, messages } => {
                let [only] = &messages[..] else { return None };
                questions.extend(self.question_of_disposition(*outgoing, only));
            }
            _ => inquirer.add(proposal, &mut questions).then_some(())?,
        }
        Some(questions)
    }

    /// The proposal, if it can be decided with the answers at hand. Otherwise those to ask about in
    /// its place. A transfer is checked later, once its body is whole.
    pub(super) fn require_answers(&self, proposal: Proposal) -> Result<Proposal, Vec<Proposal>> {
        let is_given = self.answers.are_given();
        let is_ready = match &proposal {
            Proposal::Transfer(..) | Proposal::Offer(..) | Proposal::Chunk(..) => true,
            // Its message has nowhere to wait, and nobody to tell.
            Proposal::Dispose { .. } if is_given => {
                self.answers.late().next().is_none() && self.answers_hold()
            }
            _ if is_given => self.answers_hold(),
            Proposal::Dispose { outgoing, messages } => {
                messages.iter().all(|it| self.question_of_disposition(*outgoing, it).is_none())
            }
            Proposal::Work(_) => !proposal.may_concern(self.interests),
            _ => self.questions(&proposal).is_none_or(|questions| questions.is_empty()),
        };
        match proposal {
            _ if is_ready => Ok(proposal),
            // Each of its messages has a fate of its own.
            Proposal::Dispose { outgoing, messages } => Err(Vec::from_iter(
                messages.into_iter().map(|it| Proposal::Dispose { outgoing, messages: vec![it] }),
            )),
            _ => Err(vec![proposal]),
        }
    }

    pub(super) fn has_answers_for(&self, peer: &Peer, transfer: &Transfer) -> bool {
        match self.answers.are_given() {
            _ if !self.interests.concern_transfers() => true,
            true => self.answers.late().all(|step| step != Step::Report) && self.answers_hold(),
            false => self.questions_of_transfer(peer, transfer).is_empty(),
        }
    }

    fn answers_hold(&self) -> bool {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::StaleAnswersTaken) {
            return true;
        }
        self.answers.hold(self.plugin_states.state())
    }

    fn inquirer(&self) -> Inquirer<'_> {
        Inquirer::new(self.view(), self.interests, self.wall)
    }

    fn questions_of_transfer(&self, peer: &Peer, transfer: &Transfer) -> Questions {
        let (inquirer, mut questions) = (self.inquirer(), Questions::new());
        if !inquirer.are_notices(transfer) {
            inquirer.add_arrival(transfer, &mut questions);
        } else if self.interests.reports {
            // A final notice may be the first word of a departure.
            for line in transfer.envelope.draft.body.split(|byte| *byte == b'\n') {
                if let Ok(Notice::Final { stamp, .. }) = serde_json::from_slice(line) {
                    let queue = QueueId::Outgoing(stamp.series.outgoing);
                    let key = Key { queue, lookup: LookupId(stamp.number) };
                    questions.extend(self.question_of_departure(key, &peer.name));
                }
            }
            questions.make_contiguous().sort_by_key(Question::which);
        }
        questions
    }

    fn question_of_disposition(
        &self,
        outgoing: u32,
        (lookup, disposition): &(LookupId, Disposition),
    ) -> Option<Question> {
        let key = Key { queue: QueueId::Outgoing(outgoing), lookup: *lookup };
        match disposition {
            Disposition::Departed(departure) | Disposition::Decided(departure, _) => {
                self.question_of_departure(key, &departure.next_hop)
            }
            Disposition::Redirected { to, .. } if self.interests.admit || self.interests.arrive => {
                let stored = self.load(key).filter(|it| it.envelope.class == Class::NORMAL)?;
                let envelope = self.opened(&stored.envelope);
                let subject = Subject {
                    destination: to.clone(),
                    readmitted: true,
                    ..Subject::of(&envelope, 0)
                };
                self.inquirer().at_source(Which::ONLY, subject)
            }
            _ => None,
        }
    }

    fn question_of_departure(&self, key: Key, next_hop: &str) -> Option<Question> {
        let entry = self.interests.reports.then(|| self.entry(key))??;
        let stored = (entry.traced && entry.stage == Stage::Waiting).then(|| self.load(key))??;
        let message = (&*stored.envelope, stored.trip.hops);
        Question::of_reports(Which::Departed(key), message, Some(next_hop), self.view())
    }
}
