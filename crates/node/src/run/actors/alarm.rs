use std::time::Duration;

use postroad_model::Timestamp;
use ractor::{ActorRef, Message};
use tokio::task::AbortHandle;

/// tokio's timers stand still while the machine is suspended and steady time does not, so a long
/// sleep is taken in pieces.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// An actor's one timer.
#[derive(Default)]
pub(super) struct Alarm(Option<(Timestamp, AbortHandle)>);

impl Alarm {
    /// Sends `ring` no later than the deadline. An early ring does no harm, so a timer that is
    /// already set for sooner is left alone.
    pub(super) fn set<M: Message>(
        &mut self,
        deadline: Option<Timestamp>,
        now: Timestamp,
        actor: &ActorRef<M>,
        ring: fn() -> M,
    ) {
        let Some(deadline) = deadline.map(|deadline| deadline.min(now + LONGEST_SLEEP)) else {
            return;
        };
        if self.0.as_ref().is_none_or(|(set_for, _)| deadline < *set_for) {
            self.clear();
            self.0 = Some((deadline, actor.send_after(deadline.since(now), ring).abort_handle()));
        }
    }

    /// Call it when the alarm rings.
    pub(super) fn clear(&mut self) {
        if let Some((_, timer)) = self.0.take() {
            timer.abort();
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.clear();
    }
}
