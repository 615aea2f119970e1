//! What one build decided over a whole replay.

use std::collections::BTreeMap;

use serde::Serialize;

use super::player::{Player, Turn};
use super::rows::{Example, Key, OTHERS, Row, Rows, place_of};

#[derive(Debug, Serialize)]
pub struct Totals {
    pub sha256: String,
    pub faults: u64,
    pub decisions: Vec<Row<Decision>>,
    pub fuel: Vec<Fuel>,
    /// What its state held after the last message.
    pub state_keys: u64,
    pub state_bytes: u64,
    pub counters: BTreeMap<String, u64>,
    pub gauges: BTreeMap<String, serde_json::Number>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Decision {
    pub question: &'static str,
    /// A kind of answer, `fault`, or beside those `edit` or `copy`.
    pub decision: &'static str,
    /// The queue, the hop, the reports, the edited property or the kind of fault.
    pub target: Option<String>,
}

/// What the calls of one question used.
#[derive(Debug, Default, Serialize)]
pub struct Fuel {
    pub question: &'static str,
    pub calls: u64,
    pub mean: u64,
    pub most: u64,
    pub most_at_line: u64,
}

#[derive(Default)]
pub(super) struct Adding {
    faults: u64,
    decisions: Rows<Decision>,
    /// With the sum.
    fuel: BTreeMap<Option<usize>, (Fuel, u128)>,
}

impl Key for Decision {
    fn question(&self) -> &'static str {
        self.question
    }

    fn lumped(self) -> Self {
        let is_fixed = matches!(self.decision, "edit" | "fault");
        Self { target: self.target.map(|it| if is_fixed { it } else { OTHERS.into() }), ..self }
    }
}

impl Adding {
    pub(super) fn add(&mut self, turn: &Turn, example: &Example) {
        let (Some(used), question) = (turn.fuel, turn.question) else { return };
        let new = || (Fuel { question, ..Fuel::default() }, 0);
        let (fuel, sum) = self.fuel.entry(place_of(question)).or_insert_with(new);
        (fuel.calls, *sum) = (fuel.calls + 1, *sum + u128::from(used));
        if used > fuel.most {
            (fuel.most, fuel.most_at_line) = (used, example.line);
        }
        self.faults += u64::from(turn.outcome.is_err());

        let edits = turn.edits().into_iter().map(|name| ("edit", Some(name.into())));
        let copies = turn.copies.iter().map(|copy| ("copy", Some(copy.queue.to_string())));
        for (decision, target) in [turn.answer()].into_iter().chain(edits).chain(copies) {
            let example = Example { reason: turn.shown_reason(), ..example.clone() };
            self.decisions.add(Decision { question, decision, target }, example);
        }
    }

    pub(super) fn finish(self, player: &Player) -> Totals {
        let info = player.plugin.info();
        let (_, state_keys, state_bytes) = player.state.stores().next().unwrap_or_default();
        let with_mean = |(fuel, sum): (Fuel, u128)| Fuel {
            mean: (sum / u128::from(fuel.calls)) as u64,
            ..fuel
        };
        Totals {
            sha256: info.sha256,
            faults: self.faults,
            decisions: self.decisions.finish(),
            fuel: self.fuel.into_values().map(with_mean).collect(),
            state_keys,
            state_bytes,
            counters: info.counters,
            gauges: info.gauges,
        }
    }
}
