//! The admission's first check. It is a call of its own because a routing plugin may change the
//! destination, and so must be asked before the message is encrypted and signed for that.

use postroad_model::{
    Destinations, Error, ErrorKind, QueueName, Result, error, internal::Envelope,
};

use super::{
    plan::{Check, Checked, Plan},
    ways::{Applicant, Way},
};
use crate::{Place, ledger::decider::Decider, policy::Admission};

impl Decider<'_> {
    /// Asks the routing plugins about a message whose body is in the clear. If one redirects it,
    /// this changes its destination and gives the place of that.
    pub(crate) fn ask_plugins(&self, way: Way, envelope: &mut Envelope) -> Plan<Option<Place>> {
        self.check_plugins(Applicant::of_class(way, envelope.class), envelope).into()
    }

    fn check_plugins(&self, message: Applicant, envelope: &mut Envelope) -> Checked<Option<Place>> {
        if message.is_exempt(Check::Plugin) {
            return Ok(None);
        }
        let to = match self.policy.admit(envelope) {
            Admission::Accept => return Ok(None),
            Admission::Redirect(to) => to,
            Admission::Reject(reason) => {
                let rejected = Error::new(ErrorKind::PluginRefused, reason);
                return message.need(Check::Plugin, Err(rejected));
            }
            Admission::Unavailable(reason) => {
                let kind = match message.waits_for(Check::PluginsRun) {
                    true => ErrorKind::ServiceUnavailable,
                    false => ErrorKind::PluginRefused,
                };
                return message.need(Check::PluginsRun, Err(Error::new(kind, reason)));
            }
        };
        let (place, to) = message.need(Check::Queue, self.view().resolve(&to))?;
        message.need(Check::Plugin, require_allowed(message.way, place, &to))?;
        envelope.destination = to;
        Ok(Some(place))
    }
}

fn require_allowed(way: Way, place: Place, to: &QueueName) -> Result<()> {
    Destinations::new([to.clone()])
        .map_err(|error| error!(PluginRefused, "a plugin redirected the message, but {error}"))?;
    // It may have follow-ups for when it is received, which only this computer can post.
    if way == Way::Import && place != Place::Here {
        return Err(error!(
            PluginRefused,
            "a plugin redirected the message to {to}, but one from outside the cluster must stay on this computer; requeue it to send it on"
        ));
    }
    Ok(())
}
