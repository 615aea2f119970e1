//! Keeps bulk traffic off expensive links outside a time window.
//!
//! Outside the window, a bulk message takes one of the hops named in `instead` if one is up, and
//! waits otherwise. They must be named, since some neighbours would only send it back.

use std::sync::OnceLock;

use exports::postroad::plugin::routing::{Admission, Choice, Guest};
use postroad::plugin::host::{self, Departure, Level, Message, Timestamp, log};
use support::{Patterns, Settings};

wit_bindgen::generate!({ path: "../wit", world: "router" });
export!(OffPeak);

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
/// How soon a waiting message looks again, when a cheap hop might come back meanwhile.
const RECHECK_MS: u64 = MINUTE_MS;

static POLICY: OnceLock<OffPeak> = OnceLock::new();

struct OffPeak {
    links: Patterns,
    instead: Option<Patterns>,
    window: Option<Window>,
    min_size: Option<u32>,
    max_priority: Option<u8>,
    label: Option<Patterns>,
}

impl Guest for OffPeak {
    fn configure(settings: host::Settings) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        let policy = Self::new(Settings::new(settings))?;
        POLICY.get_or_init(|| policy);
        Ok(())
    }

    fn admit(_message: &Message, _now: Timestamp) -> Admission {
        Admission::Default
    }

    fn route(message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        let policy = POLICY.get().expect("configure is called first");
        let wait = policy.window.map_or(RECHECK_MS, |window| window.opens_in(now));
        if wait == 0 || !policy.is_bulk(message) {
            return Choice::Default;
        }
        let mut cheap = departure.hops();
        if !cheap.iter().any(|hop| hop.is_default && policy.links.matches(&hop.name)) {
            return Choice::Default;
        }
        let named = |name: &str| policy.instead.as_ref().is_some_and(|names| names.matches(name));
        cheap.retain(|hop| named(&hop.name) && !policy.links.matches(&hop.name));
        match cheap.iter().filter(|hop| hop.up).min_by_key(|hop| hop.cost) {
            Some(hop) => Choice::Via(hop.name.clone()),
            None if cheap.is_empty() => Choice::Delay(wait),
            None => Choice::Delay(wait.min(RECHECK_MS)),
        }
    }
}

impl OffPeak {
    fn new(mut settings: Settings) -> Result<Self, String> {
        let links = settings.patterns("links");
        let instead = settings.patterns("instead");
        let offset = settings.parsed("utc-offset", "like +05:30 or -08:00", parse_offset)?;
        let window =
            settings.parsed("window", "two different times, like 22:00-06:00", |text| {
                Window::parse(text, offset.unwrap_or(0))
            })?;
        let min_size = settings.parsed("min-size", "a size like 64KiB", parse_size)?;
        let max_priority = settings.parsed("max-priority", "from 0 to 7", |text| {
            text.parse().ok().filter(|priority| *priority <= 7)
        })?;
        let label = settings.patterns("label");
        settings.finish()?;

        let links = links.ok_or("name the expensive next hops, like `links=satellite`")?;
        if min_size.is_none() && max_priority.is_none() && label.is_none() {
            return Err("say what is bulk, with `min-size`, `max-priority` or `label`".into());
        }
        Ok(Self { links, instead, window, min_size, max_priority, label })
    }

    fn is_bulk(&self, message: &Message) -> bool {
        self.min_size.is_none_or(|size| message.size() >= size)
            && self.max_priority.is_none_or(|priority| message.priority() <= priority)
            && self.label.as_ref().is_none_or(|patterns| patterns.matches(&message.label()))
    }
}

/// A part of every day, in milliseconds. It may span midnight.
#[derive(Clone, Copy)]
struct Window {
    start_utc: u64,
    length: u64,
}

impl Window {
    fn parse(text: &str, utc_offset: u64) -> Option<Self> {
        let (start, end) = text.split_once('-')?;
        let (start, end) = (parse_time(start)?, parse_time(end)?);
        let length = time_between(start, end);
        (length > 0).then_some(Self { start_utc: time_between(utc_offset, start), length })
    }

    /// Zero while it is open.
    fn opens_in(self, now: Timestamp) -> u64 {
        let open = time_between(self.start_utc, now) < self.length;
        if open { 0 } else { time_between(now, self.start_utc) }
    }
}

/// How far the clock's hands move from one time of day to the next.
fn time_between(from: u64, to: u64) -> u64 {
    (to % DAY_MS + DAY_MS - from % DAY_MS) % DAY_MS
}

fn parse_time(text: &str) -> Option<u64> {
    let (hour, minute) = text.trim().split_once(':')?;
    let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
    let time = (u64::from(hour) * 60 + u64::from(minute)) * MINUTE_MS;
    (minute < 60 && time <= DAY_MS).then_some(time)
}

/// The local time of day at midnight UTC.
fn parse_offset(text: &str) -> Option<u64> {
    match text.strip_prefix('-') {
        Some(behind) => Some(DAY_MS - parse_time(behind)?),
        None => parse_time(text.strip_prefix('+')?),
    }
}

fn parse_size(text: &str) -> Option<u32> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "kib" => 1 << 10,
        "mb" => 1_000_000,
        "mib" => 1 << 20,
        _ => return None,
    };
    number.trim().parse::<u32>().ok()?.checked_mul(unit)
}
