//! Every way into a queue, and what failing each check means for it.
//!
//! A check applies to a way unless an exemption here says otherwise, and each gives its reason.
//! A move between a queue and its subqueues is no way in: the message keeps its key and its room.

use postroad_model::{Class, Result};

use super::plan::{Check, Checked, Objection};
use crate::ledger::parcel::Parcel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::VariantArray))]
pub(crate) enum Way {
    /// An application sends it.
    Send,
    /// The same, in a commit that removes at least as much as it sends, as a requeue does.
    Requeue,
    /// An operator redirects it from an outgoing queue.
    Redirect,
    /// Its source has taken a new identity, and sends it again under that.
    Reidentify,
    /// It comes from outside the cluster.
    Import,
    /// An import that cannot enter its queue is kept as a dead letter.
    RefusedImport,

    /// A peer brings it to its target, and it is not transactional.
    Arrival,
    /// The same, and it is the next message of its lane.
    LaneArrival,
    /// A peer brings it for another computer.
    Transit,
    /// A peer brings it back to its source, as a dead letter.
    Return,

    /// This computer writes it, as an acknowledgment or a report.
    Report,
    /// This computer writes it for the producer of an import.
    FollowUp,
    /// This computer writes it, with notices for another.
    Notice,
    /// It has failed here, and goes to a dead-letter queue or back to its source.
    DeadLetter,
    JournalCopy,
    /// A topic of this computer makes it for a subscriber.
    TopicCopy,
    /// A plugin of this computer has ordered it. What stops it stops its message.
    PluginCopy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    Exempt,
    Wait,
    Refuse,
}

impl Way {
    pub(super) fn is_from_peer(self) -> bool {
        matches!(self, Self::Arrival | Self::LaneArrival | Self::Transit | Self::Return)
    }

    fn rule(self, check: Check) -> Rule {
        use Check::*;
        use Rule::*;
        match (self, check) {
            // Only journals have this quota. Dead letters have their budget.
            (_, JournalQuota) if self != Self::JournalCopy => Exempt,
            // These checks are about what a peer brings, so they apply to no other way.
            (_, Rebuilding | KnownSigner | Seal | AskedFor | Router | TransitQuota | HopLimit)
                if !self.is_from_peer() =>
            {
                Exempt
            }

            // The application gets the error, and still has its message.
            (Self::Send, _) => Refuse,
            // Moving messages along is what gets a full computer out of trouble.
            (Self::Requeue, Disk | ComputerQuota | DeadLetterBudget) => Exempt,
            (Self::Requeue, _) => Refuse,

            // The message is on this computer already, and was waiting to leave it.
            (
                Self::Redirect | Self::Reidentify,
                Disk | ComputerQuota | DeadLetterBudget | Membership,
            ) => Exempt,
            (Self::Redirect, PluginsRun | OutgoingLimit) => Wait,
            // The plugins were asked when it was sent, and none runs during this offline work. It
            // already had an outgoing queue.
            (Self::Reidentify, PluginsRun | Plugin | OutgoingLimit) => Exempt,
            (Self::Redirect | Self::Reidentify, _) => Refuse,

            // The budget is checked if the import becomes a dead letter.
            (Self::Import, DeadLetterBudget) => Exempt,
            // The plugins were asked before it was refused.
            (Self::RefusedImport, PluginsRun | Plugin) => Exempt,
            // A refusal makes the producer drop its copy, so it is only for what no operator can
            // mend.
            (Self::Import, Plugin | Transaction) => Refuse,
            (Self::Import | Self::RefusedImport, _) => Wait,

            (Self::Arrival | Self::LaneArrival, PluginsRun) => Wait,
            (Self::Arrival | Self::LaneArrival, Plugin) => Refuse,
            // Plugins judge a message only at its source and its target, and none that the computer
            // writes itself.
            (_, PluginsRun | Plugin) => Exempt,
            // These two stop only new work from this computer's applications. A dead letter has
            // nowhere to go but its source. A computer that is shut out still queues its notices
            // and reports, to send them if it is let back in.
            (_, DeadLetterBudget | Membership) => Exempt,

            // If it were refused, the later messages of its lane would be admitted without it.
            (Self::LaneArrival, QueueQuota) => Wait,
            (
                Self::Arrival | Self::LaneArrival,
                Rebuilding | KnownSigner | Disk | ComputerQuota,
            ) => Wait,
            (Self::Arrival | Self::LaneArrival, _) => Refuse,
            (Self::Transit, HopLimit) => Refuse,
            // It may be the only copy, and the hop before cannot hold it for ever.
            (Self::Return, ComputerQuota) => Exempt,
            (Self::Transit | Self::Return, _) => Wait,

            // The rest are in one commit with the event that causes them, which either was admitted
            // or frees room. Refusing them for want of room would lose them.
            (_, Disk | ComputerQuota) => Exempt,
            // The topic decides whether a full queue holds up the whole message.
            (Self::TopicCopy, QueueQuota) => Wait,
            // The producer is owed this answer, whatever the settings of the queue that carries it.
            (Self::FollowUp, Transaction | Signature | Privacy | Right | Size | QueueQuota) => {
                Exempt
            }
            // These add at most two outgoing queues for each computer that sends here: one for
            // notices and one for returned messages.
            (Self::Notice | Self::DeadLetter, OutgoingLimit) => Exempt,
            (
                Self::Report
                | Self::FollowUp
                | Self::Notice
                | Self::DeadLetter
                | Self::JournalCopy
                | Self::TopicCopy
                | Self::PluginCopy,
                _,
            ) => Refuse,
        }
    }
}

/// A message's way in, and the facts about the message that can exempt it from a check.
#[derive(Clone, Copy, Debug)]
pub(super) struct Applicant {
    pub(super) way: Way,
    class: Class,
    fits_reserve: bool,
}

impl Applicant {
    pub(super) fn new(way: Way, parcel: &Parcel, fits_reserve: bool) -> Self {
        Self { way, class: parcel.envelope.class, fits_reserve }
    }

    pub(super) fn of_class(way: Way, class: Class) -> Self {
        Self { way, class, fits_reserve: false }
    }

    /// Runs a check, unless the message is exempt from it.
    pub(super) fn check<T: Default>(
        self,
        check: Check,
        run: impl FnOnce() -> Result<T>,
    ) -> Checked<T> {
        if self.is_exempt(check) { Ok(T::default()) } else { self.need(check, run()) }
    }

    /// For a check whose result the later ones need, so that nothing can be exempt from it.
    pub(super) fn need<T>(self, check: Check, result: Result<T>) -> Checked<T> {
        result.map_err(|error| Objection { check, error, waits: self.waits_for(check) })
    }

    pub(super) fn waits_for(self, check: Check) -> bool {
        self.way.rule(check) == Rule::Wait
    }

    pub(super) fn is_exempt(self, check: Check) -> bool {
        use Check::*;
        match check {
            // A probe tests the route, so it need not match the queue's settings. Nor does it wait
            // for a missing queue to be made again.
            Transaction | Signature | Privacy | Rebuilding if self.class == Class::PROBE => true,
            // A redirect also moves the computer's own acknowledgments and reports, which plugins
            // do not judge.
            PluginsRun | Plugin if self.way == Way::Redirect && self.class != Class::NORMAL => true,
            Disk | ComputerQuota | OutgoingLimit | TransitQuota if self.fits_reserve => true,
            _ => self.way.rule(check) == Rule::Exempt,
        }
    }
}
