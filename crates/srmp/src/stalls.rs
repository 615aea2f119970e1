//! Deciding when a stream that has lost its place goes on.
//!
//! A sender deletes what it has a receipt for, and what was refused. So if this computer goes back
//! to a backup, or could not read which message it refused, it waits for one that will never come
//! again. And a sender that goes back to a backup begins a stream that looks old. Either way the
//! sender repeats the same message for ever, and SRMP has no way to agree on a fresh start.
//!
//! Stalls are kept only in memory. Forgetting one delays its end, and does no other harm.

use std::{collections::HashMap, time::Duration};

use postroad_client::{
    QueueName, Result, Warning,
    front_door::{Progress, Sequenced},
};
use tokio::time::Instant;

use crate::letter::InStream;

/// A sender repeats all its messages from the oldest, at first every 30 s. A message that has come
/// this many times, over at least `PATIENCE`, with no earlier one in between, is the oldest that
/// the sender has. So the sequence may skip to it.
const ROUNDS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(60);
/// The most stalls that are remembered. A further one ends the one that has been silent longest.
const STALLS: usize = 4096;

/// By producer.
#[derive(Default)]
pub(crate) struct Stalls(HashMap<String, Stall>);

/// The earliest message that has been out of order since its sequence last moved.
struct Stall {
    /// The sequence's stream and position.
    stuck_at: (u64, u64),
    stream: u64,
    position: u64,
    rounds: u32,
    since: Instant,
    heard_at: Instant,
}

impl Stall {
    fn concerns(&self, message: &Sequenced, progress: &Progress) -> bool {
        self.stuck_at == (progress.stream, progress.position) && self.stream == message.stream
    }
}

impl Stalls {
    /// The conditions under which to import a message, if its sequence stands at `progress`. They
    /// ask for a skip once the stream has been stalled for long enough.
    pub(crate) fn prepare(
        &mut self,
        stream: &InStream,
        queue: &QueueName,
        progress: Progress,
        now: Instant,
    ) -> Result<Sequenced> {
        let message = &stream.sequenced;
        let is_next = progress.is_followed_by(message);
        if is_next {
            // The sender still has the next message, so it must not be skipped, even if it is
            // refused.
            self.0.remove(&message.producer);
        }
        let skips = self.0.get(&message.producer).is_some_and(|stall| {
            stall.concerns(message, &progress)
                && stall.position == message.position
                && stall.rounds >= ROUNDS - 1
                && now >= stall.since + PATIENCE
        });
        if let Some(hindrance) = stream.hindrance.as_ref().filter(|_| is_next || skips) {
            return Err(hindrance.clone());
        }
        let skip = skips.then(|| reset_warning(stream, queue, &progress));
        Ok(Sequenced { skip, expected: Some(progress), ..message.clone() })
    }

    /// Notes that the computer has found a message out of order.
    pub(crate) fn count(&mut self, message: &Sequenced, progress: &Progress, now: Instant) {
        match self.0.get_mut(&message.producer).filter(|stall| stall.concerns(message, progress)) {
            Some(stall) if stall.position < message.position => {}
            Some(stall) if stall.position == message.position => {
                (stall.rounds, stall.heard_at) = (stall.rounds.saturating_add(1), now);
            }
            _ => {
                let Sequenced { stream, position, .. } = *message;
                let stuck_at = (progress.stream, progress.position);
                let stall =
                    Stall { stuck_at, stream, position, rounds: 1, since: now, heard_at: now };
                self.0.insert(message.producer.clone(), stall);
            }
        }
        if self.0.len() > STALLS
            && let Some((producer, _)) = self.0.iter().min_by_key(|(_, stall)| stall.heard_at)
        {
            self.0.remove(&producer.clone());
        }
    }
}

fn reset_warning(stream: &InStream, queue: &QueueName, progress: &Progress) -> Warning {
    let InStream { sequenced, id, .. } = stream;
    let mut words =
        format!("the SRMP stream {id} to {queue} goes on from message {}", sequenced.position);
    if sequenced.stream < progress.stream {
        words += "; it is older than the last one, so its sender may have been restored or had its clock set back; look for repeats";
    }
    if let Some((first, last)) = progress.gap_before(sequenced) {
        words += &format!(
            "; this computer has no record of messages {first} to {last}, and their sender has not repeated them; check that they were handled. Any that still comes is kept in system:deadxact, in doubt"
        );
    }
    Warning::new("srmp_stream_reset", words)
}

#[cfg(test)]
mod tests {
    use postroad_model::error;

    use super::*;

    fn letter(stream: u64, position: u64) -> InStream {
        let sequenced =
            Sequenced { stream, position, previous: position - 1, ..Sequenced::default() };
        InStream { sequenced, ..InStream::default() }
    }

    /// One producer, and a computer that stores what is next or skipped to, if it has room.
    struct Scene {
        stalls: Stalls,
        progress: Progress,
        now: Instant,
        is_full: bool,
        stored: Vec<String>,
        warnings: Vec<Warning>,
    }

    impl Scene {
        fn new() -> Self {
            let (stalls, progress, is_full, stored, warnings) = Default::default();
            Self { stalls, progress, now: Instant::now(), is_full, stored, warnings }
        }

        fn post(&mut self, letter: &InStream) {
            let (queue, progress) = ("paid".parse().unwrap(), self.progress.clone());
            let Ok(terms) = self.stalls.prepare(letter, &queue, progress, self.now) else { return };
            let Sequenced { stream, position, .. } = terms;
            if self.progress.is_followed_by(&terms) || terms.skip.is_some() {
                if !self.is_full {
                    self.progress = Progress { stream, position, note: String::new() };
                    self.stored.push(format!("{stream}.{position}"));
                    self.warnings.extend(terms.skip);
                }
            } else if position > self.progress.reached_in(stream) {
                self.stalls.count(&terms, &self.progress, self.now);
            }
        }

        /// Has the sender repeat all that it has no receipt for, this many times.
        fn repeat(&mut self, rounds: usize, letters: &[InStream]) {
            for _ in 0..rounds {
                letters.iter().for_each(|letter| self.post(letter));
                self.now += Duration::from_secs(30);
            }
        }
    }

    #[test]
    fn a_stream_whose_earlier_messages_this_computer_has_forgotten_goes_on_and_tells_of_the_gap() {
        for (known, gap) in [(&[][..], "messages 1 to 4"), (&["7.1"], "messages 2 to 4")] {
            let mut scene = Scene::new();
            known.iter().for_each(|_| scene.post(&letter(7, 1)));
            let unconfirmed = [letter(7, 5), letter(7, 6)];
            (0..9).for_each(|_| scene.post(&letter(7, 6)));
            scene.repeat(2, &unconfirmed);
            assert_eq!(scene.stored, known);
            scene.repeat(3, &unconfirmed);
            assert_eq!(scene.stored, [known, &["7.5", "7.6"]].concat());
            let [warning] = &scene.warnings[..] else { panic!("{:?}", scene.warnings) };
            assert!(warning.code == "srmp_stream_reset" && warning.message.contains(gap));
        }
    }

    #[test]
    fn a_sender_that_has_gone_back_is_followed_but_a_late_copy_is_not() {
        let mut scene = Scene::new();
        for stream in 7..12 {
            scene.repeat(1, &[letter(stream, 1), letter(3, 1)]);
        }
        assert_eq!(scene.stored.len(), 5);
        scene.repeat(4, &[letter(3, 1), letter(3, 2)]);
        assert_eq!(scene.stored[5..], ["3.1", "3.2"]);
        assert!(matches!(&scene.warnings[..], [only] if only.message.contains("is older")));
    }

    #[test]
    fn a_stream_does_not_pass_a_message_that_its_sender_still_has() {
        let mut scene = Scene::new();
        let hindrance = Some(error!(InvalidConfiguration, "no"));
        scene.repeat(5, &[InStream { hindrance, ..letter(7, 1) }, letter(7, 2)]);
        for _ in 0..5 {
            scene.is_full = true;
            scene.post(&letter(7, 1));
            scene.is_full = false;
            scene.repeat(1, &[letter(7, 2)]);
        }
        scene.post(&letter(7, 1));
        assert_eq!(scene.stored, ["7.1"]);
        assert!(scene.warnings.is_empty());
    }

    #[test]
    fn many_stalled_producers_take_bounded_memory() {
        let mut stalls = Stalls::default();
        for producer in 0..STALLS + 3 {
            let message = Sequenced { producer: producer.to_string(), ..letter(7, 2).sequenced };
            stalls.count(&message, &Progress::default(), Instant::now());
        }
        assert_eq!(stalls.0.len(), STALLS);
    }
}
