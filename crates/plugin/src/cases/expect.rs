//! Expected decisions, as a cases file writes them.

use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, de};

use postroad_model::inquiry::ReportOrder;

use crate::{Answer, Fault};

/// The answers that a case can expect to one question.
pub(super) trait Forms {
    /// The ways to write one, for errors.
    const FORMS: &str;

    fn parse(text: &str) -> Option<Answer>;
}

#[derive(Debug)]
pub(super) struct Admission;
#[derive(Debug)]
pub(super) struct Choice;
#[derive(Debug)]
pub(super) struct Reports;

#[derive(Debug)]
pub(super) struct Expected<T> {
    text: String,
    /// The error is some of the words of a fault.
    outcome: Result<Option<Answer>, String>,
    forms: PhantomData<T>,
}

impl<T> Expected<T> {
    pub(super) fn is_met_by(&self, outcome: &Result<Option<Answer>, Fault>) -> bool {
        match (&self.outcome, outcome) {
            (Ok(Some(Answer::Reject(words))), Ok(Some(Answer::Reject(reason)))) => {
                reason.contains(words)
            }
            (Ok(Some(Answer::Via(expected))), Ok(Some(Answer::Via(hop)))) => {
                expected.eq_ignore_ascii_case(hop)
            }
            (Ok(expected), Ok(answer)) => expected == answer,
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

impl<'de, T: Forms> Deserialize<'de> for Expected<T> {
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
        Ok(Self { text, outcome, forms: PhantomData })
    }
}

/// The first word, in lower case, and the rest.
fn split(text: &str) -> (String, &str) {
    let (verb, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (verb.to_ascii_lowercase(), rest.trim())
}

impl Forms for Admission {
    const FORMS: &str = "redirect QUEUE, reject [WORDS]";

    fn parse(text: &str) -> Option<Answer> {
        let (verb, rest) = split(text);
        match (&*verb, rest) {
            ("redirect", queue) => queue.parse().ok().map(Answer::Redirect),
            ("reject", words) => Some(Answer::Reject(words.into())),
            _ => None,
        }
    }
}

impl Forms for Choice {
    const FORMS: &str = "via HOP, delay DURATION, reject [WORDS]";

    fn parse(text: &str) -> Option<Answer> {
        let (verb, rest) = split(text);
        match (&*verb, rest) {
            ("via", hop) if !hop.is_empty() => Some(Answer::Via(hop.into())),
            ("delay", duration) => humantime::parse_duration(duration).ok().map(Answer::Delay),
            ("reject", words) => Some(Answer::Reject(words.into())),
            _ => None,
        }
    }
}

impl Forms for Reports {
    const FORMS: &str = "none, a comma list of `route QUEUE` and `conflict QUEUE`,";

    fn parse(text: &str) -> Option<Answer> {
        let report = |text| {
            let (kind, queue) = split(text);
            match &*kind {
                "route" => queue.parse().ok().map(ReportOrder::Route),
                "conflict" => queue.parse().ok().map(ReportOrder::Conflict),
                _ => None,
            }
        };
        if text.trim().eq_ignore_ascii_case("none") {
            return Some(Answer::Reports(Vec::new()));
        }
        text.split(',').map(report).collect::<Option<_>>().map(Answer::Reports)
    }
}
