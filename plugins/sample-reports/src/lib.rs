//! Reports on one traced message in so many.
//!
//! The choice depends on the message's id alone, so computers with the same settings choose the
//! same messages, and a path is reported whole or not at all.

use std::num::NonZeroU64;

use postroad_guest::{Event, Message, Pattern, ReportPolicy, Reports, Timestamp, stable_hash};

#[derive(serde::Deserialize)]
struct Sample {
    one_in: Option<NonZeroU64>,
    always: Option<Pattern>,
}

postroad_guest::export_report_policy!(Sample);

impl ReportPolicy for Sample {
    fn configure(&mut self) -> Result<(), String> {
        self.one_in.map(drop).ok_or_else(|| "say how many to report, like `one-in=100`".into())
    }

    fn decide(&self, message: &Message, _event: &Event, _now: Timestamp) -> Reports {
        let hash = stable_hash(message.id().unwrap_or_default());
        let chosen = self.one_in.is_some_and(|one_in| hash % one_in == 0)
            || self.always.as_ref().is_some_and(|labels| labels.matches(message.label()));
        if chosen { Reports::Default } else { Reports::Write(Vec::new()) }
    }
}
