//! Expected decisions, as a cases file writes them.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use crate::{Admission, Choice, Fault, Report};

/// An answer that a case can expect.
pub(super) trait Answer: Sized + PartialEq {
    /// The ways to write one, for errors.
    const FORMS: &str;

    fn parse(text: &str) -> Option<Self>;

    /// Whether a case that expects this is content with `answer`.
    fn is_met_by(&self, answer: &Self) -> bool {
        self == answer
    }
}

#[derive(Debug)]
pub(super) struct Expected<T> {
    text: String,
    /// The error is some of the words of a fault.
    outcome: Result<Option<T>, String>,
}

impl<T: Answer> Expected<T> {
    pub(super) fn is_met_by(&self, outcome: &Result<Option<T>, Fault>) -> bool {
        match (&self.outcome, outcome) {
            (Ok(Some(expected)), Ok(Some(answer))) => expected.is_met_by(answer),
            (Ok(None), Ok(None)) => true,
            (Err(words), Err(fault)) => fault.to_string().contains(words),
            _ => false,
        }
    }
}

impl<T> fmt::Display for Expected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl<'de, T: Answer> Deserialize<'de> for Expected<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let (verb, rest) = split(&text);
        let outcome = match (&*verb, rest) {
            ("default", "") => Ok(None),
            ("fault", words) => Err(words.to_owned()),
            _ => Ok(Some(T::parse(&text).ok_or_else(|| {
                let forms = T::FORMS;
                de::Error::custom(format!(
                    "`{text}` is no decision; write default, {forms} or fault"
                ))
            })?)),
        };
        Ok(Self { text, outcome })
    }
}

/// The first word, in lower case, and the rest.
fn split(text: &str) -> (String, &str) {
    let (verb, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (verb.to_ascii_lowercase(), rest.trim())
}

impl Answer for Admission {
    const FORMS: &str = "redirect QUEUE, reject [WORDS]";

    fn parse(text: &str) -> Option<Self> {
        let (verb, rest) = split(text);
        match (&*verb, rest) {
            ("redirect", queue) => queue.parse().ok().map(Self::Redirect),
            ("reject", words) => Some(Self::Reject(words.into())),
            _ => None,
        }
    }

    fn is_met_by(&self, answer: &Self) -> bool {
        match (self, answer) {
            (Self::Reject(words), Self::Reject(reason)) => reason.contains(words),
            _ => self == answer,
        }
    }
}

impl Answer for Choice {
    const FORMS: &str = "via HOP, delay DURATION, reject [WORDS]";

    fn parse(text: &str) -> Option<Self> {
        let (verb, rest) = split(text);
        match (&*verb, rest) {
            ("via", hop) if !hop.is_empty() => Some(Self::Via(hop.into())),
            ("delay", duration) => humantime::parse_duration(duration).ok().map(Self::Delay),
            ("reject", words) => Some(Self::Reject(words.into())),
            _ => None,
        }
    }

    fn is_met_by(&self, answer: &Self) -> bool {
        match (self, answer) {
            (Self::Reject(words), Self::Reject(reason)) => reason.contains(words),
            (Self::Via(expected), Self::Via(hop)) => expected.eq_ignore_ascii_case(hop),
            _ => self == answer,
        }
    }
}

impl Answer for Vec<Report> {
    const FORMS: &str = "none, a comma list of `route QUEUE` and `conflict QUEUE`,";

    fn parse(text: &str) -> Option<Self> {
        let report = |text| {
            let (kind, queue) = split(text);
            match &*kind {
                "route" => queue.parse().ok().map(Report::Route),
                "conflict" => queue.parse().ok().map(Report::Conflict),
                _ => None,
            }
        };
        if text.trim().eq_ignore_ascii_case("none") {
            return Some(Vec::new());
        }
        text.split(',').map(report).collect()
    }
}
