//! The checks of the computer's room, and the reserve that a full computer still has.

use postroad_model::{
    Acks, Class, Journal, QueueName, Result,
    internal::{Locator, Part},
    refuse, text,
};

use super::{
    plan::{Check, Checked, Claims, Target},
    ways::{Applicant, Way},
};
use crate::{
    Place, QueueId,
    ledger::{
        decider::Decider,
        parcel::Parcel,
        parts::outboxes::{OUTGOING_QUEUES, host_of},
    },
    records::Holder,
};

/// The reserve for all the messages on their way back through a router, and for the dead letters
/// of a source.
const RETURNED_BYTES: u64 = 16 << 20;
/// The reserve for the notices to each computer, so that one that is offline holds up no other's.
const NOTICE_BYTES: u64 = 1 << 20;

impl Decider<'_> {
    pub(super) fn check_room(&self, message: Applicant, claims: &Claims) -> Checked<()> {
        message.check(Check::Disk, || self.require_disk())?;
        message.check(Check::ComputerQuota, || self.require_computer_room(claims.growth()))?;
        message.check(Check::DeadLetterBudget, || self.require_dead_letter_room())
    }

    /// For the first bytes of a message that will be refused, and so was not checked for room.
    pub(crate) fn require_room(&self, bytes: u64) -> Result<()> {
        self.require_disk()?;
        self.require_computer_room(bytes)
    }

    /// What counts toward the quota of an application queue.
    pub(crate) fn bytes_in_queue(&self, queue: u32) -> u64 {
        self.quotas.of(QueueId::Application(queue)).bytes()
            + self.partials.reserved(&Holder::Queue(queue))
    }

    /// Refusing a peer's message writes things too, so without room for those it waits instead.
    pub(super) fn check_room_to_refuse(&self, message: Applicant, parcel: &Parcel) -> Checked<()> {
        if !matches!(message.way, Way::Arrival | Way::LaneArrival) {
            return Ok(());
        }
        let envelope = &parcel.envelope;
        let is_reported =
            envelope.draft.acks.contains(Acks::NO_ARRIVAL) || envelope.report_queue.is_some();
        // A lane's refusal is only a notice, since the source still has the message.
        if is_reported || message.way == Way::Arrival {
            message.check(Check::Disk, || self.require_disk())?;
        }
        // A returned message leaves again, but an acknowledgment or a report may stay here.
        if is_reported {
            message.check(Check::ComputerQuota, || self.require_computer_room(parcel.size()))?;
        }
        Ok(())
    }

    /// Whether a full computer admits this all the same. Notices and returned messages free room on
    /// other computers, so without a reserve two full ones could wait for each other for ever.
    pub(super) fn fits_reserve(&self, way: Way, target: Target<'_>, parcel: &Parcel) -> bool {
        let (view, outboxes) = (self.view(), &*self.outboxes);
        match (way, target) {
            (Way::Return, _) => self.quotas.dead_letter_bytes() < RETURNED_BYTES,
            (Way::Transit, Target::Outgoing(to)) => {
                let fits = match parcel.trip.failure {
                    Some(_) => outboxes.returned_bytes() < RETURNED_BYTES,
                    None => {
                        is_notice(to, parcel)
                            && outboxes.bytes_for(view, &view.outgoing_name(to)) < NOTICE_BYTES
                    }
                };
                // Only for members, so the reserve adds at most two outgoing queues for each: one
                // for notices and one for returned messages.
                fits && matches!(view.resolve(to), Ok((Place::Member(_), _)))
            }
            _ => false,
        }
    }

    /// Checks that the outgoing queue with this name would not be one too many.
    pub(crate) fn require_outgoing_queue(
        &self,
        name: &QueueName,
        claims: &mut Claims,
    ) -> Result<()> {
        if self.outboxes.is_in_use(self.view(), name) {
            return Ok(());
        }
        if self.outboxes.is_out_of_numbers() {
            refuse!(
                LimitExceeded,
                "{} has used up its numbers for outgoing queues; restart it once they are empty",
                self.view().me.name
            );
        }
        if self.outboxes.in_use() + claims.claim_outgoing(name) > OUTGOING_QUEUES {
            refuse!(
                LimitExceeded,
                "{} can have messages waiting for {OUTGOING_QUEUES} destinations, which is the limit; purge or redirect some",
                self.view().me.name
            );
        }
        Ok(())
    }

    /// Keeps one computer that is offline from filling a router. One message always fits.
    pub(super) fn require_transit_room(&self, name: &QueueName, size: u64) -> Result<()> {
        let held = self.outboxes.bytes_for_host_of(name)
            + self.partials.reserved(&Holder::Transit(host_of(name)));
        if let Some(quota) = self.view().catalog.computer.properties.transit_quota
            && held > 0
            && held + size > quota
        {
            refuse!(
                ComputerQuotaExceeded,
                "{} is full for that computer, at its transit quota of {}; it takes more as the backlog drains",
                self.view().me.name,
                text::size(quota)
            );
        }
        Ok(())
    }

    pub(super) fn require_journal_room(&self, journal: QueueId, size: u64) -> Result<()> {
        let needed = self.quotas.of(journal).bytes() + size;
        if let Some(quota) = self.view().journal_quota(journal).filter(|quota| needed > *quota) {
            let owner = match journal {
                QueueId::Journal(number) => self.view().catalog.queue(number),
                _ => None,
            };
            refuse!(
                QueueQuotaExceeded,
                "the journal of {} reached its quota of {}, so copies were skipped; receive from it, or raise the quota",
                owner.map_or("the computer", |queue| &queue.name),
                text::size(quota)
            );
        }
        Ok(())
    }

    fn require_disk(&self) -> Result<()> {
        if let Some(problem) = self.quotas.disk_problem() {
            refuse!(
                DiskFull,
                "the disk of {} is full ({problem}); receive messages or free some space",
                self.view().me.name
            );
        }
        Ok(())
    }

    fn require_computer_room(&self, bytes: u64) -> Result<()> {
        if let Some(quota) = self.view().catalog.computer.properties.quota
            && self.quotas.total().bytes() + self.partials.reserved_in_all() + bytes > quota
        {
            refuse!(
                ComputerQuotaExceeded,
                [SetComputerQuota],
                "{} is full, at its computer quota of {}; receive messages there, or raise it",
                self.view().me.name,
                text::size(quota)
            );
        }
        Ok(())
    }

    fn require_dead_letter_room(&self) -> Result<()> {
        let Some(budget) = self.view().catalog.computer.properties.dead_letter_quota else {
            return Ok(());
        };
        if self.quotas.dead_letter_bytes() >= budget.max(1) {
            refuse!(
                DeadLettersFull,
                "the dead letters of {} have reached their budget of {}; requeue or receive them from system:deadletter and system:deadxact",
                self.view().me.name,
                text::size(budget)
            );
        }
        Ok(())
    }
}

/// Whether a message is addressed as notices are, and like them causes no other message.
fn is_notice(destination: &QueueName, Parcel { envelope, .. }: &Parcel) -> bool {
    let draft = &envelope.draft;
    envelope.class == Class::ORDER_ACK
        && matches!(destination.locator(), Locator::System(_))
        && matches!(destination.part(), Part::Subqueue(name) if name == "notices")
        && (draft.journal, draft.acks, &envelope.report_queue) == (Journal::None, Acks::NONE, &None)
}
