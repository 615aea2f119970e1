//! A target that cannot take the next message of a lane says so, and then says when it can.

use postroad_model::{
    Error, ErrorKind,
    internal::{Envelope, Locator},
};
use postroad_protocol::{LaneHeader, Stamp};

use super::{
    admission::{Plan, Target, Way},
    decider::Decider,
    parcel::Parcel,
};
use crate::Notice;

impl Decider<'_> {
    /// `is_own_queue` unless the full one may be a queue that a plugin chose.
    pub(super) fn report_full(
        &mut self,
        parcel: &Parcel,
        lane_header: LaneHeader,
        why: Error,
        is_own_queue: bool,
    ) {
        let LaneHeader { stamp: Stamp { series, number }, pass, .. } = lane_header;
        // Only the source can address or seal a message anew for a replacement, as it tries again.
        let by_name = matches!(
            parcel.envelope.destination.locator(),
            Locator::Public(..) | Locator::Private(..)
        );
        // Nor can a topic tell without the content which of its subscribers is full.
        let is_topic = self.view().topic(&parcel.envelope.destination).is_ok();
        let ends_here = match why.kind() {
            _ if is_topic || !is_own_queue => false,
            ErrorKind::QueueNotFound => by_name,
            kind => kind == ErrorKind::QueueQuotaExceeded,
        };
        let is_watched = ends_here && self.watch_lane(parcel.as_offer());
        let watched = is_watched.then_some(number);
        self.notify(&parcel.envelope, Notice::Full { series, pass, watched, reason: why.into() });
    }

    /// For a poll about the lane's next message. `waited` is what the lane has had no room for.
    pub(super) fn answer_poll(
        &mut self,
        poll: &Envelope,
        lane_header: LaneHeader,
        waited: Option<Parcel>,
    ) {
        let is_meant =
            |it: &Parcel| it.trip.lane_header.is_some_and(|it| it.stamp == lane_header.stamp);
        if let Some(parcel) = waited.filter(is_meant)
            && let Some(why) = self.still_full(&parcel)
        {
            return self.report_full(&parcel, lane_header, why, true);
        }
        self.notify(poll, Notice::Gap { series: lane_header.stamp.series, pass: lane_header.pass });
    }

    /// Call it at the end of each batch.
    pub(super) fn recheck_full_lanes(&mut self) {
        let mut full_lanes = std::mem::take(self.full_lanes);
        let due = full_lanes.due(self.catalog.has_changed(), |queue| self.bytes_in_queue(queue));
        *self.full_lanes = full_lanes;
        for parcel in due {
            if self.still_full(&parcel).is_some() {
                self.watch_lane(parcel);
            } else if let Some(LaneHeader { stamp, .. }) = parcel.trip.lane_header {
                self.notify(&parcel.envelope, Notice::Room { series: stamp.series });
            }
        }
    }

    fn watch_lane(&mut self, parcel: Parcel) -> bool {
        let Some(LaneHeader { stamp, .. }) = parcel.trip.lane_header else { return false };
        let queue =
            self.view().application_queue(&parcel.envelope.destination).ok().map(|it| it.number);
        let held = queue.map_or(0, |queue| self.bytes_in_queue(queue));
        self.full_lanes.add(queue, held, (parcel.envelope.source, stamp.series), parcel)
    }

    fn still_full(&self, parcel: &Parcel) -> Option<Error> {
        match self.admit(Way::LaneArrival, Target::Destination, parcel) {
            Plan::Wait(why) if why.concerns_one_queue() => Some(why.error),
            _ => None,
        }
    }
}
