//! What became of each line of the input, for when not all were sent.

use std::ops::RangeInclusive;

use crate::failure::{Failure, Outcome, Status};

#[derive(Default)]
pub(super) struct Outcomes {
    sent: Vec<RangeInclusive<u64>>,
    unknown: Vec<RangeInclusive<u64>>,
    /// The first failure, with its place in its message.
    failure: Option<Failure>,
}

impl Outcomes {
    pub(super) fn sent(&mut self, lines: RangeInclusive<u64>) {
        // Until something fails, a gap is only blank lines.
        match self.failure {
            None => self.sent = vec![1..=*lines.end()],
            Some(_) => extend(&mut self.sent, lines),
        }
    }

    pub(super) fn failed(&mut self, lines: RangeInclusive<u64>, mut failure: Failure) {
        if failure.status == Status::OutcomeUnknown {
            extend(&mut self.unknown, lines.clone());
        }
        if self.failure.is_none() {
            failure.message = format!("{}: {}", name(&[lines]), failure.message);
            self.stopped(failure);
        }
    }

    /// A failure that is no line's fault.
    pub(super) fn stopped(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn close(self) -> Outcome {
        let Some(mut failure) = self.failure else { return Ok(()) };
        let sent = format!("Sent: {}.", name(&self.sent));
        let account = match (self.sent.is_empty(), self.unknown.is_empty()) {
            (true, true) => "Nothing was sent.".into(),
            (false, true) => format!("{sent} No other line was sent."),
            (_, false) => {
                failure.status = Status::OutcomeUnknown;
                format!("{sent} Perhaps sent: {}. No other line was sent.", name(&self.unknown))
            }
        };
        failure.message = format!("{}. {account}", failure.message);
        Err(failure)
    }
}

fn extend(ranges: &mut Vec<RangeInclusive<u64>>, lines: RangeInclusive<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end() + 1 == *lines.start() => *last = *last.start()..=*lines.end(),
        _ => ranges.push(lines),
    }
}

fn name(ranges: &[RangeInclusive<u64>]) -> String {
    let range = |range: &RangeInclusive<u64>| match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    match ranges {
        [] => "none".into(),
        [only] if only.start() == only.end() => format!("line {}", only.start()),
        _ => format!("lines {}", ranges.iter().map(range).collect::<Vec<_>>().join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_names_gaps_and_doubts() {
        let mut outcomes = Outcomes::default();
        outcomes.sent(1..=1);
        outcomes.sent(2..=4);
        outcomes.failed(5..=5, Failure::new(Status::Failed, "full", "no room"));
        outcomes.sent(6..=6);
        outcomes.failed(7..=7, Failure::new(Status::OutcomeUnknown, "lost", "lost"));
        outcomes.failed(8..=9, Failure::new(Status::OutcomeUnknown, "lost", "lost"));
        let failure = outcomes.close().unwrap_err();
        assert_eq!((failure.status, failure.code), (Status::OutcomeUnknown, "full"));
        assert_eq!(
            failure.message,
            "line 5: no room. Sent: lines 1 to 4, 6. Perhaps sent: lines 7 to 9. No other line was sent."
        );
    }
}
