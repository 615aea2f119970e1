//! What the packets that a link has read call for, and the answers to them.

use std::time::Duration;

use postroad_protocol::TransferAnswer;

use crate::ledger::{Outcome, Proposal};

/// How often the peer's deferred offers are judged again.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A few frames can expand to far more than was read.
const FULL_BYTES: usize = 1 << 20;

/// What the packets that were read together from one stream call for.
#[derive(Debug, Default)]
pub struct Intake {
    /// Submit these as one job, and send its [`Answers`] once that is announced.
    pub proposals: Vec<Proposal>,
    /// The memory that they take.
    pub bytes: usize,
    /// These rest on nothing stored, so they can be sent at once.
    pub answers: Vec<TransferAnswer>,
}

impl Intake {
    /// Whether to act on it before adding more.
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }
}

/// What the ledger has said to a link's proposals.
#[derive(Debug, Default, PartialEq)]
pub struct Answers {
    /// For the peer, with those to consecutive transfers joined.
    pub answers: Vec<TransferAnswer>,
    /// Whether to propose a `Recheck` after [`RECHECK_INTERVAL`].
    pub recheck: bool,
}

impl Answers {
    pub fn to(outcomes: Vec<Outcome>) -> Self {
        let mut all = Self::default();
        for outcome in outcomes {
            match outcome {
                Outcome::Answer(Some(answer)) => all.add(answer),
                Outcome::Rechecked(answers, some_wait) => {
                    all.answers.extend(answers);
                    all.recheck |= some_wait;
                }
                _ => {}
            }
        }
        all
    }

    fn add(&mut self, answer: TransferAnswer) {
        self.recheck |= matches!(answer, TransferAnswer::Deferred { watched: Some(_), .. });
        match (self.answers.last_mut(), &answer) {
            (
                Some(TransferAnswer::Accepted { outgoing, numbers }),
                TransferAnswer::Accepted { outgoing: same, numbers: next },
            ) if outgoing == same && numbers.end().checked_add(1) == Some(*next.start()) => {
                *numbers = *numbers.start()..=*next.end();
            }
            (Some(last), _) if *last == answer => {}
            _ => self.answers.push(answer),
        }
    }
}
