//! Sending a waiting message somewhere else, with the same id and timers.

use std::sync::Arc;

use postroad_model::{
    QueueName,
    internal::{Envelope, Failure},
};

use super::{
    admission::{Claims, Permit, Plan, Target, Way, refusal},
    decider::Decider,
    parcel::Parcel,
};
use crate::{Stored, inquiry::Which};

/// Why a message cannot go to its new destination.
pub(super) enum Setback {
    Refused(Failure),
    /// It could go later, but has left its outgoing queue and so has nowhere to wait.
    NotNow(Failure),
}

impl Decider<'_> {
    /// For a message that has just been removed from its outgoing queue.
    pub(super) fn redirect(&mut self, stored: &Stored, to: &QueueName, in_doubt: bool) {
        let marked = |failure| Failure { in_doubt, ..failure };
        let readdressed = self.readdress(Way::Redirect, stored, to, |_| ());
        self.settle_verdicts(readdressed.is_ok());
        match readdressed {
            Ok((permit, parcel)) => self.deliver(permit, parcel),
            Err(Setback::Refused(failure)) => self.fail(Parcel::of(stored), marked(failure)),
            Err(Setback::NotNow(failure)) => self.keep_as_dead_letter(stored, marked(failure)),
        }
    }

    /// Makes a copy of one of this computer's messages for `to`, amends it, encrypts and signs it
    /// again, and has it admitted.
    pub(super) fn readdress(
        &self,
        way: Way,
        stored: &Stored,
        to: &QueueName,
        amend: impl FnOnce(&mut Envelope),
    ) -> Result<(Permit, Parcel), Setback> {
        let refused = |error| Setback::Refused(refusal(&stored.envelope, &error));
        let mut envelope = self.opened(&stored.envelope);
        let mut place;
        (place, envelope.destination) = self.view().resolve(to).map_err(refused)?;
        amend(&mut envelope);
        let orders = self.heed_plugins((way, Which::ONLY), &mut envelope, &mut place);
        let orders = accepted(orders, stored)?;
        self.secure(&mut envelope, place).map_err(refused)?;
        let parcel = Parcel { envelope: Arc::new(envelope), ..Parcel::of(stored) };
        let (target, mut claims) =
            (Target::at(place, &parcel.envelope.destination), Claims::of(parcel.size()));
        let plan = self.admit_as_ordered(way, target, &parcel, &orders, &mut claims);
        Ok((accepted(plan, stored)?, parcel))
    }
}

fn accepted<T>(plan: Plan<T>, stored: &Stored) -> Result<T, Setback> {
    match plan {
        Plan::Accept(accepted) => Ok(accepted),
        Plan::Wait(why) => Err(Setback::NotNow(why.failure(&stored.envelope))),
        Plan::Refuse(why) => Err(Setback::Refused(why.failure(&stored.envelope))),
    }
}
