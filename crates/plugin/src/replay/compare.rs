//! How two builds differ on one question. Their state and metrics are their own affair.

use serde::Serialize;

use super::player::{Turn, unlike};
use super::rows::{Key, OTHERS};
use crate::Answer;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    pub question: &'static str,
    /// `answer`, `reason`, `delay`, `copies`, or the property that they leave different.
    pub kind: &'static str,
    /// What the other build did, and what this one did.
    pub before: String,
    pub after: String,
}

impl Key for Difference {
    fn question(&self) -> &'static str {
        self.question
    }

    fn lumped(self) -> Self {
        Self { before: OTHERS.into(), after: OTHERS.into(), ..self }
    }
}

pub(super) fn differences(old: &Turn, new: &Turn) -> Vec<Difference> {
    let difference = |kind, show: &dyn Fn(&Turn) -> String| Difference {
        question: new.question,
        kind,
        before: show(old),
        after: show(new),
    };
    let kind = match (&old.outcome, &new.outcome) {
        // Queues are the same in any case of their letters.
        _ if answer(old).to_lowercase() != answer(new).to_lowercase() => Some("answer"),
        (Ok(Some(Answer::Reject(was))), Ok(Some(Answer::Reject(is)))) if was != is => {
            Some("reason")
        }
        (Ok(Some(Answer::Delay(was))), Ok(Some(Answer::Delay(is)))) if was != is => Some("delay"),
        _ => None,
    };
    let mut all = Vec::from_iter(kind.map(|kind| difference(kind, &answer)));
    if old.is_refusal() || new.is_refusal() {
        return all;
    }
    for name in unlike(&old.after.draft, &new.after.draft) {
        let edited = |turn: &Turn| turn.edits().contains(&name);
        // Otherwise it is left from an earlier question.
        if edited(old) || edited(new) {
            all.push(difference(name, &|turn| if edited(turn) { "edited" } else { "kept" }.into()));
        }
    }
    if copies(old).to_lowercase() != copies(new).to_lowercase() {
        all.push(difference("copies", &copies));
    }
    all
}

fn answer(turn: &Turn) -> String {
    match turn.answer() {
        (kind, Some(target)) => format!("{kind} {target}"),
        (kind, None) => kind.into(),
    }
}

fn copies(turn: &Turn) -> String {
    let mut all = Vec::from_iter(turn.copies.iter().map(|copy| {
        format!("{}{}", copy.queue, if copy.keeps_timers { " with timers" } else { "" })
    }));
    all.sort_by_key(|copy| copy.to_lowercase());
    if all.is_empty() { "none".into() } else { all.join(", ") }
}
