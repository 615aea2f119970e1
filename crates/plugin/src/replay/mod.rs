//! Runs real messages through a plugin, and sums up what it decides or how two builds differ.
//!
//! No message is kept, and nothing of one's content is in the summary.

mod compare;
mod player;
mod rows;
mod totals;

use std::sync::Arc;

use postroad_model::inquiry::Hop;
use postroad_model::{MessageId, ReplayLine, Timestamp};
use serde::Serialize;

pub use self::{
    compare::Difference,
    player::Player,
    rows::{Example, Row},
    totals::{Decision, Fuel, Totals},
};
use self::{rows::Rows, totals::Adding};
use crate::Moment;

/// Stands for the source of a message that has no id.
const NO_COMPUTER: &str = "00000000-0000-0000-0000-000000000000";

/// A replay under way.
pub struct Replay {
    build: (Player, Adding),
    against: Option<(Player, Adding)>,
    hops: Arc<[Hop]>,
    shows_reasons: bool,
    moment: Moment,
    differences: Rows<Difference>,
    messages: u64,
    out_of_order: u64,
    differing: u64,
}

/// What came of a replay.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub messages: u64,
    /// How many were sent before one that came earlier.
    pub out_of_order: u64,
    #[serde(flatten)]
    pub build: Totals,
    pub against: Option<Totals>,
    /// How many messages the two builds treat differently.
    pub differing: u64,
    pub differences: Vec<Row<Difference>>,
}

impl Replay {
    /// `hops` are offered to `route`, all up and idle, with the first as the default. A plugin's
    /// reasons may quote a body, so they are left out unless `shows_reasons`.
    pub fn new(
        build: Player,
        against: Option<Player>,
        hops: &[String],
        shows_reasons: bool,
    ) -> Self {
        let hop = |(index, name): (usize, &String)| Hop {
            name: name.clone(),
            cost: 1,
            up: true,
            is_default: index == 0,
            round_trip: Some(std::time::Duration::from_millis(1)),
            ..Hop::default()
        };
        Self {
            build: (build, Adding::default()),
            against: against.map(|player| (player, Adding::default())),
            hops: hops.iter().enumerate().map(hop).collect(),
            shows_reasons,
            moment: Moment::default(),
            differences: Rows::default(),
            messages: 0,
            out_of_order: 0,
            differing: 0,
        }
    }

    /// Plays the next message, which is on this line of its file.
    pub fn take(&mut self, line: u64, ReplayLine { mut subject, sent_at }: ReplayLine) {
        self.advance(sent_at);
        let example = Example { line, id: subject.id, reason: None };
        let made_up = || format!("{NO_COMPUTER}/{line}").parse::<MessageId>().ok();
        (subject.id, subject.sent_at) = (subject.id.or_else(made_up), self.moment.wall);

        let play = |(player, totals): &mut (Player, Adding)| {
            let mut turns = player.play(subject.clone(), &self.hops, self.moment);
            turns.iter_mut().for_each(|turn| turn.shows_reason = self.shows_reasons);
            turns.iter().for_each(|turn| totals.add(turn, &example));
            turns
        };
        let turns = play(&mut self.build);
        let Some(others) = self.against.as_mut().map(play) else { return };
        let mut differs = false;
        // The turns of a refused message end early, and the refusal is the difference.
        for (old, new) in others.iter().zip(&turns) {
            for difference in compare::differences(old, new) {
                let reason = new.shown_reason().or_else(|| old.shown_reason());
                self.differences.add(difference, Example { reason, ..example.clone() });
                differs = true;
            }
        }
        self.differing += u64::from(differs);
    }

    /// The plugin is told when the message was sent, but for its state time never goes back.
    fn advance(&mut self, sent_at: Option<Timestamp>) {
        let wall = sent_at.unwrap_or(self.moment.wall);
        self.out_of_order += u64::from(wall < self.moment.now);
        self.moment = Moment { now: self.moment.now.max(wall), wall };
        self.messages += 1;
    }

    pub fn finish(self) -> Summary {
        let totals = |(player, totals): (Player, Adding)| totals.finish(&player);
        Summary {
            messages: self.messages,
            out_of_order: self.out_of_order,
            build: totals(self.build),
            against: self.against.map(totals),
            differing: self.differing,
            differences: self.differences.finish(),
        }
    }
}
