//! Taking up an SRMP stream that has lost its place.
//!
//! A sender deletes what it has a receipt for, and what was refused. So if this computer goes back
//! to a backup, or could not read which message it refused, it waits for one that will never come
//! again. And a sender that goes back begins a stream that looks old. Either way the sender repeats
//! the same message for ever, and SRMP has no word for a reset.

use std::time::Duration;

use postroad_model::{Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Gap, Import, Step, StreamRecord};
use crate::ledger::decider::Decider;

/// A sender repeats from its oldest message, at first every 30 s. One that has led this many rounds
/// for this long is no late copy, and has not overtaken another.
const ROUNDS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(60);

/// History: the earliest message that a lane has turned away since it last moved.
#[derive(Debug, Serialize, Deserialize)]
struct Stall {
    /// The lane's stream and position.
    lane_at: Option<(u64, u64)>,
    stream: u64,
    position: u64,
    since: Timestamp,
    rounds: u32,
}

fn key(step: &Step) -> String {
    format!("srmp/stall/{}", step.lane)
}

impl Decider<'_> {
    /// Notes a message that is out of turn, and tells whether its lane must go on from it.
    pub(super) fn has_stalled(&mut self, step: &Step, lane: Option<&StreamRecord>) -> Result<bool> {
        if lane.is_some_and(|lane| step.stream == lane.stream && step.position <= lane.position) {
            return Ok(false);
        }
        let lane_at = lane.map(|lane| (lane.stream, lane.position));
        let known = self.history().get::<Stall>(&key(step))?;
        let stall = match known.filter(|it| it.lane_at == lane_at && it.stream == step.stream) {
            Some(stall) if stall.position < step.position => return Ok(false),
            Some(stall) if stall.position == step.position => {
                Stall { rounds: stall.rounds.saturating_add(1), ..stall }
            }
            _ => {
                let Step { stream, position, .. } = *step;
                Stall { lane_at, stream, position, since: self.now, rounds: 1 }
            }
        };
        self.batch.note(key(step), &stall);
        Ok(stall.rounds >= ROUNDS && self.now >= stall.since + PATIENCE)
    }

    /// The sender still has the message that is next, so its lane must not go on without it.
    pub(super) fn forget_stall(&mut self, step: &Step) {
        if !matches!(self.history().get::<Stall>(&key(step)), Ok(None)) {
            self.batch.forget(key(step));
        }
    }

    pub(super) fn report_reset(
        &mut self,
        import: &Import,
        step: &Step,
        lane: Option<&StreamRecord>,
    ) {
        let older = lane.filter(|lane| step.stream < lane.stream).map(|_| {
            "; it is older than the last one, so its sender may have been restored or had its clock set back; look for repeats"
        });
        let gap = step.gap(lane).map(|Gap { first, last, .. }| {
            format!(
                "; this computer has no record of messages {first} to {last}, and their sender has not repeated them; check that they were handled. Any that still comes is kept in system:deadxact, in doubt"
            )
        });
        let (older, gap) = (older.unwrap_or_default(), gap.unwrap_or_default());
        let (stream, queue, position) = (&step.stream_id, &import.queue, step.position);
        self.batch.report_problem(
            "srmp_stream_reset",
            format!(
                "the SRMP stream {stream} to {queue} goes on from message {position}{older}{gap}"
            ),
        );
    }
}
