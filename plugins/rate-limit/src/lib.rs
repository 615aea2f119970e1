//! Refuses messages beyond so many in a period.
//!
//! A period begins with the first message of a key. The state holds what is left of the allowance,
//! and expires with the period. Counting down never lengthens a value, so a key that is being
//! counted stays exact when the state is full.

use std::fmt::Write;
use std::num::NonZeroU32;
use std::time::Duration;

use humantime::format_duration;
use postroad_guest::{
    Admission, Level, Message, Pattern, Place, Property, Questions, QueuePattern, Router,
    Timestamp, log, metrics, stable_hash, state,
};

#[derive(serde::Deserialize)]
struct RateLimit {
    limit: NonZeroU32,
    period: Duration,
    /// Messages that agree in all of these share an allowance.
    #[serde(default)]
    per: Vec<Property>,
    destination: Option<QueuePattern>,
    label: Option<Pattern>,
    sender: Option<Pattern>,
    /// Senders who have no limit.
    exempt: Option<Pattern>,
    #[serde(default)]
    on: Place,
    #[serde(default)]
    when_full: WhenFull,
    /// Begins each key, so that a new limit applies at once.
    #[serde(skip)]
    rate: String,
}

/// What becomes of a message whose key finds no room in the state.
#[derive(Default, serde::Deserialize)]
enum WhenFull {
    /// Refusing would let whoever filled the state shut out everyone else.
    #[default]
    Accept,
    Reject,
}

postroad_guest::export_router!(RateLimit);

impl Router for RateLimit {
    fn configure(&mut self) -> Result<(), String> {
        if self.period < Duration::from_millis(1) {
            return Err("`period` must be 1ms or longer".into());
        }
        self.rate = format!("{}/{}", self.limit, format_duration(self.period)).replace(' ', "");
        Ok(())
    }

    fn wanted(&self) -> Questions {
        self.on.question() | Questions::AFTER_REDIRECT
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        if message.readmitted() { Admission::Default } else { self.count(message) }
    }

    fn arrive(&self, message: &Message, _now: Timestamp) -> Admission {
        self.count(message)
    }
}

impl RateLimit {
    fn count(&self, message: &Message) -> Admission {
        if !self.applies_to(message) {
            return Admission::Default;
        }
        let key = self.key(message);
        let counted = match state::counter(&key) {
            Some(1..) => state::add(&key, -1, Some(self.period)).map(drop),
            Some(_) => return self.refuse(&key),
            None => state::set(&key, (self.limit.get() - 1).to_string(), Some(self.period)),
        };
        match (counted, &self.when_full) {
            (Ok(()), _) => metrics::count("accepted", 1),
            (Err(_), WhenFull::Accept) => {
                log(
                    Level::Warn,
                    "the state is full, so a message passed uncounted; raise its quota",
                );
                metrics::count("state_full", 1);
            }
            (Err(_), WhenFull::Reject) => {
                metrics::count("state_full", 1);
                let wait = whole_seconds(self.period);
                return Admission::Reject(format!(
                    "the rate limit has no room to count it; try again in {wait}"
                ));
            }
        }
        Admission::Default
    }

    fn applies_to(&self, message: &Message) -> bool {
        self.destination.as_ref().is_none_or(|queues| queues.covers(message))
            && self.label.as_ref().is_none_or(|labels| labels.matches(message.label()))
            && self.sender.as_ref().is_none_or(|senders| senders.matches(message.sender()))
            && self.exempt.as_ref().is_none_or(|senders| !senders.matches(message.sender()))
    }

    /// Like `100/1m,sender=till@shop1`. Messages that lack a property share one allowance, so that
    /// leaving it out is no way round the limit.
    fn key(&self, message: &Message) -> String {
        let mut key = String::with_capacity(state::KEY_BYTES_MAX);
        key += &self.rate;
        for property in &self.per {
            let mut value = property.of(message).unwrap_or_default();
            if value.contains([',', '%']) {
                value = value.replace('%', "%25").replace(',', "%2C");
            }
            _ = write!(key, ",{property}={value}");
        }
        if key.len() > state::KEY_BYTES_MAX {
            let hash = format!("#{:016x}", stable_hash(&key));
            key.truncate(key.floor_char_boundary(state::KEY_BYTES_MAX - hash.len()));
            key += &hash;
        }
        key
    }

    fn refuse(&self, key: &str) -> Admission {
        metrics::count("rejected", 1);
        let whose = key.split_once(',').map(|(_, whose)| format!(" for {whose}"));
        Admission::Reject(format!(
            "the limit of {} in {}{} is reached; try again in {}",
            self.limit,
            format_duration(self.period),
            whose.unwrap_or_default(),
            whole_seconds(state::lifetime(key).unwrap_or(self.period)),
        ))
    }
}

/// Rounded up, so that whoever waits that long is not early.
fn whole_seconds(wait: Duration) -> humantime::FormattedDuration {
    let seconds = wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into());
    format_duration(Duration::from_secs(seconds.max(1)))
}

#[cfg(test)]
mod tests {
    use postroad_guest::testing::{Host, Sample};

    use super::*;

    fn host(more: &[(&str, &str)]) -> Host<RateLimit> {
        Host::router(&[&[("limit", "12"), ("period", "1m")], more].concat()).unwrap()
    }

    fn accepted(host: &mut Host<RateLimit>, message: &Sample) -> usize {
        (0..20).filter(|_| host.admit(message.clone()).answer == Admission::Default).count()
    }

    #[test]
    fn a_full_state_still_limits_the_keys_that_it_has() {
        for (when_full, strangers) in [("accept", 20), ("reject", 0)] {
            let mut host = host(&[("per", "group"), ("when-full", when_full)]);
            let (known, stranger) = (Sample::new().group("a"), Sample::new().group("b"));
            host.admit(known.clone());
            host.set_state_quota("12/1m,group=a".len() + "11".len() + 64);
            assert_eq!(accepted(&mut host, &stranger), strangers);
            assert_eq!(accepted(&mut host, &known), 11);
            assert_eq!(host.counter("state_full"), 20);
            host.advance(Duration::from_secs(60));
            assert_eq!(accepted(&mut host, &stranger), 12);
        }
    }

    #[test]
    fn long_keys_and_keys_with_commas_stay_apart() {
        let mut host = host(&[("per", "header:a, header:b")]);
        let long = "é".repeat(500);
        for (a, b) in [(&*long, "1"), (&long, "2"), ("x,header:b=y", "z"), ("x", "y,header:b=z")] {
            assert_eq!(accepted(&mut host, &Sample::new().header("a", a).header("b", b)), 12);
        }
    }
}
