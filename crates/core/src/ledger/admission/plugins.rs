//! The admission's first check: what the routing plugins have said of a message.
//!
//! On the source it is a call of its own, because a plugin may change the message, which must come
//! before it is encrypted and signed.

use std::sync::Arc;

use postroad_model::{
    Class, Destinations, Error, ErrorKind, QueueName, Result, error,
    inquiry::{CopyOrder, Refusal, Verdict},
    internal::Envelope,
    refuse,
};

use super::{
    plan::{Check, Checked, Claims, Plan, Target},
    ways::{Applicant, Way},
};
use crate::{
    Place,
    inquiry::{Step, Which},
    ledger::{decider::Decider, parcel::Parcel},
};

/// What is left to do for a message that plugins have let pass.
#[derive(Debug, Default)]
pub(crate) struct Orders {
    pub(crate) is_redirected: bool,
    pub(crate) copies: Vec<CopyOrder>,
    /// For its span, unless they decided nothing.
    pub(crate) decision: Option<String>,
}

impl Orders {
    fn add(&mut self, verdict: &Verdict, redirected_to: Option<&QueueName>) {
        let editors = verdict.editors.iter().map(|plugin| format!("edited by {plugin}"));
        let redirect = redirected_to.map(|queue| format!("redirect to {queue}"));
        let copies = verdict.copies.iter().map(|copy| format!("copy to {}", copy.queue));
        let all = Vec::from_iter(
            self.decision.take().into_iter().chain(editors).chain(redirect).chain(copies),
        );
        self.decision = (!all.is_empty()).then(|| all.join(", "));
        self.is_redirected |= redirected_to.is_some();
        self.copies.extend(verdict.copies.iter().cloned());
    }
}

impl Decider<'_> {
    /// Edits and redirects a message that starts from here, and whose body is in the clear. `place`
    /// is that of its destination, before and after.
    pub(crate) fn heed_plugins(
        &self,
        (way, which): (Way, Which),
        envelope: &mut Envelope,
        place: &mut Place,
    ) -> Plan<Orders> {
        self.check_plugins(Applicant::of_class(way, envelope.class), which, envelope, place).into()
    }

    fn check_plugins(
        &self,
        message: Applicant,
        which: Which,
        envelope: &mut Envelope,
        place: &mut Place,
    ) -> Checked<Orders> {
        let mut orders = Orders::default();
        if !self.interests.precede_commits() || message.is_exempt(Check::Plugin) {
            return Ok(orders);
        }
        if let Some(verdict) = self.answers.get(which, Step::Admit) {
            // Even if it is rejected, since an import then becomes a dead letter.
            if !verdict.edits.is_empty() {
                message.need(Check::Plugin, edit(envelope, verdict))?;
            }
            require_no_refusal(message, verdict)?;
            if let Some(to) = &verdict.redirect {
                // An import may have follow-ups for when it is received, which only this computer
                // can post.
                let stays = (message.way == Way::Import).then_some(
                    "one from outside the cluster must stay on this computer; requeue it to send it on",
                );
                (*place, envelope.destination) = self.check_redirect(message, to, stays)?;
            }
            orders.add(verdict, verdict.redirect.as_ref().map(|_| &envelope.destination));
        }
        if *place == Place::Here
            && let Some(to) = self.check_arrival(message, which, envelope, &mut orders)?
        {
            envelope.destination = to;
        }
        Ok(orders)
    }

    /// Decides whether a peer's message may enter its queue, or the one that a plugin chose.
    ///
    /// Its envelope stays as it is, since its source must know it again if it is returned.
    pub(crate) fn admit_arrival(&self, way: Way, parcel: &Parcel) -> (Plan, Orders) {
        let (message, mut orders) = (Applicant::new(way, parcel, false), Orders::default());
        let mut claims = Claims::of(parcel.size());
        let redirect = match parcel.is_offer() {
            true => Ok(None),
            false => self.check_arrival(message, Which::ONLY, &parcel.envelope, &mut orders),
        };
        let plan = match redirect {
            Ok(None) => {
                self.admit_as_ordered(way, Target::Destination, parcel, &orders, &mut claims)
            }
            Ok(Some(destination)) => {
                let envelope =
                    Arc::new(Envelope { destination, ..Envelope::clone(&parcel.envelope) });
                let parcel = Parcel { envelope, ..parcel.clone() };
                self.admit_as_ordered(way, Target::Destination, &parcel, &orders, &mut claims)
            }
            Err(why) => self.unless_too_full_to_refuse(message, parcel, Plan::from(Err(why))),
        };
        (plan, orders)
    }

    /// Gives the queue that it is redirected to, if it is.
    fn check_arrival(
        &self,
        message: Applicant,
        which: Which,
        envelope: &Envelope,
        orders: &mut Orders,
    ) -> Checked<Option<QueueName>> {
        // An import has whatever class its producer claims.
        let is_imported = message.way == Way::Import && envelope.class != Class::PROBE;
        if !self.interests.arrive || !(envelope.class == Class::NORMAL || is_imported) {
            return Ok(None);
        }
        // Its destination may have become one of this computer's since the plugins were asked.
        if !self.answers.has(which, Step::Arrive) {
            let unasked = error!(Busy, "the plugins have yet to see the message; send it again");
            return message.need(Check::PluginsRun, Err(unasked));
        }
        let Some(verdict) = self.answers.get(which, Step::Arrive) else { return Ok(None) };
        require_no_refusal(message, verdict)?;
        message.need(Check::Plugin, require_left_sealed(envelope, verdict))?;
        let stays = Some("one that has arrived must stay on this computer");
        let to = verdict.redirect.as_ref().map(|to| self.check_redirect(message, to, stays));
        let to = to.transpose()?.map(|(_, name)| name);
        orders.add(verdict, to.as_ref());
        Ok(to)
    }

    /// `stays` says why the queue must be here, if it must.
    fn check_redirect(
        &self,
        message: Applicant,
        to: &QueueName,
        stays: Option<&str>,
    ) -> Checked<(Place, QueueName)> {
        let (place, to) = message.need(Check::Queue, self.view().resolve(to))?;
        let allowed = match (Destinations::new([to.clone()]), stays) {
            (Err(error), _) => {
                Err(error!(PluginRefused, "a plugin redirected the message, but {error}"))
            }
            (_, Some(rule)) if place != Place::Here => {
                Err(error!(PluginRefused, "a plugin redirected the message to {to}, but {rule}"))
            }
            _ => Ok((place, to)),
        };
        message.need(Check::Plugin, allowed)
    }
}

fn require_no_refusal(message: Applicant, verdict: &Verdict) -> Checked<()> {
    let (check, kind, reason) = match &verdict.refusal {
        None => return Ok(()),
        Some(Refusal::Rejected(reason)) => (Check::Plugin, ErrorKind::PluginRefused, reason),
        Some(Refusal::Late(reason)) => (Check::PluginsRun, ErrorKind::Busy, reason),
        Some(Refusal::Stopped(reason)) if message.waits_for(Check::PluginsRun) => {
            (Check::PluginsRun, ErrorKind::ServiceUnavailable, reason)
        }
        Some(Refusal::Stopped(reason)) => (Check::PluginsRun, ErrorKind::PluginRefused, reason),
    };
    message.need(check, Err(Error::new(kind, reason.clone())))
}

fn edit(envelope: &mut Envelope, verdict: &Verdict) -> Result<()> {
    let (mut draft, transactional) = (envelope.draft.clone(), envelope.transaction.is_some());
    verdict.edits.iter().for_each(|edit| edit.apply(&mut draft, transactional));
    draft
        .check()
        .map_err(|error| error!(PluginRefused, "a plugin edited the message, but {error}"))?;
    envelope.draft = draft;
    Ok(())
}

/// Its sender encrypted it for the readers of one queue.
fn require_left_sealed(envelope: &Envelope, verdict: &Verdict) -> Result<()> {
    if envelope.draft.encrypt && (verdict.redirect.is_some() || !verdict.copies.is_empty()) {
        refuse!(
            PluginRefused,
            "a plugin may neither redirect nor copy an encrypted message that arrives"
        );
    }
    Ok(())
}
