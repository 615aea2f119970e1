//! Reports on one traced message in so many.
//!
//! The choice depends on the message's id alone, so computers with the same settings choose the
//! same messages, and a path is reported whole or not at all.

use std::num::NonZeroU64;
use std::sync::OnceLock;

use exports::postroad::plugin::reporting::{Guest, Reports};
use postroad::plugin::host::{self, Event, Level, Message, Timestamp, log};
use support::{Patterns, Settings};

wit_bindgen::generate!({ path: "../wit", world: "report-policy" });
export!(Sample);

static POLICY: OnceLock<Sample> = OnceLock::new();

struct Sample {
    one_in: NonZeroU64,
    always: Option<Patterns>,
}

impl Guest for Sample {
    fn configure(settings: host::Settings) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        let mut settings = Settings::new(settings);
        let one_in = settings.parsed("one-in", "a whole number from 1", |n| n.parse().ok())?;
        let always = settings.patterns("always");
        settings.finish()?;
        let one_in = one_in.ok_or("say how many to report, like `one-in=100`")?;
        POLICY.get_or_init(|| Self { one_in, always });
        Ok(())
    }

    fn decide(message: &Message, _event: &Event, _now: Timestamp) -> Reports {
        let policy = POLICY.get().expect("configure is called first");
        let chosen = hash(&message.id().unwrap_or_default()) % policy.one_in == 0
            || policy.always.as_ref().is_some_and(|labels| labels.matches(&message.label()));
        if chosen { Reports::Default } else { Reports::Write(Vec::new()) }
    }
}

/// FNV-1a. The standard hasher may change between Rust releases, and then builds would disagree.
fn hash(id: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = id.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    // The low bits alone would follow the last digits of the counter.
    hash ^ (hash >> 32)
}
