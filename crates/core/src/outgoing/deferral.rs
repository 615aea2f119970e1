//! How long an outgoing queue waits after its next hop has deferred it.

use std::time::Duration;

use postroad_model::Timestamp;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A next hop that watches for room says when it has some. Asking again only guards against a lost
/// answer.
const WATCHED_PAUSE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, Debug)]
pub(super) struct Deferral {
    /// The message that the next hop watches for room for.
    watched: Option<u64>,
    /// When that one may be offered again, and when any other may, which might fit.
    until: Timestamp,
    others_until: Timestamp,
    /// The last pause. It doubles until a message is accepted.
    pause: Duration,
}

impl Deferral {
    pub(super) fn new(earlier: Option<Self>, watched: Option<u64>, now: Timestamp) -> Self {
        let pause = earlier.map_or(FIRST_PAUSE, |earlier| (earlier.pause * 2).min(LONGEST_PAUSE));
        Self { watched, until: now + WATCHED_PAUSE, others_until: now + pause, pause }
    }

    pub(super) fn resume_at(&self, first_unsent: Option<u64>) -> Timestamp {
        if self.watched.is_some() && first_unsent == self.watched {
            self.until
        } else {
            self.others_until
        }
    }

    /// The next hop has room.
    pub(super) fn end(&mut self) {
        (self.until, self.others_until) = Default::default();
    }
}
