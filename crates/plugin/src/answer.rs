//! A plugin's answers, and the checks they pass before anyone acts on them.
//!
//! The default answer is `None` throughout.

use std::fmt;
use std::time::Duration;

use postroad_model::{Destinations, QueueName};

use crate::bindings::report_policy::exports::postroad::plugin::reporting;
use crate::bindings::router::exports::postroad::plugin::routing;
use crate::limits::{DELAY, REPORTS_MAX, TEXT_BYTES_MAX};
use crate::log::tidy;
use crate::{Fault, Hop};

/// A routing plugin's answer during a send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Redirect(QueueName),
    Reject(String),
}

/// A routing plugin's answer at a departure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// One of the hops that were offered, spelt as it was offered.
    Via(String),
    Delay(Duration),
    Reject(String),
}

/// A report to write to a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Route(QueueName),
    Conflict(QueueName),
}

pub(crate) fn check_admission(answer: routing::Admission) -> Result<Option<Admission>, Fault> {
    Ok(match answer {
        routing::Admission::Default => None,
        routing::Admission::Redirect(queue) => Some(Admission::Redirect(check_queue(&queue)?)),
        routing::Admission::Reject(text) => Some(Admission::Reject(reason(&text))),
    })
}

pub(crate) fn check_choice(answer: routing::Choice, hops: &[Hop]) -> Result<Option<Choice>, Fault> {
    Ok(match answer {
        routing::Choice::Default => None,
        routing::Choice::Via(name) => Some(Choice::Via(check_hop(&name, hops)?)),
        routing::Choice::Delay(ms) => {
            Some(Choice::Delay(Duration::from_millis(ms).clamp(*DELAY.start(), *DELAY.end())))
        }
        routing::Choice::Reject(text) => Some(Choice::Reject(reason(&text))),
    })
}

pub(crate) fn check_reports(answer: reporting::Reports) -> Result<Option<Vec<Report>>, Fault> {
    let reporting::Reports::Write(reports) = answer else { return Ok(None) };
    if reports.len() > REPORTS_MAX {
        let count = reports.len();
        return Err(Fault::Answer(format!("{count} reports, and {REPORTS_MAX} is the most")));
    }
    let mut distinct = Vec::new();
    for report in reports {
        let report = match report {
            reporting::Report::Route(queue) => Report::Route(check_queue(&queue)?),
            reporting::Report::Conflict(queue) => Report::Conflict(check_queue(&queue)?),
        };
        if !distinct.contains(&report) {
            distinct.push(report);
        }
    }
    Ok(Some(distinct))
}

fn check_queue(name: &str) -> Result<QueueName, Fault> {
    parse_queue(name).map_err(Fault::Answer)
}

pub(crate) fn parse_queue(name: &str) -> Result<QueueName, String> {
    if name.len() > TEXT_BYTES_MAX {
        return Err(format!("{} bytes are too many for a queue's name", name.len()));
    }
    let sendable = |queue: QueueName| Destinations::new([queue.clone()]).map(|_| queue);
    name.parse().and_then(sendable).map_err(|error| tidy(error.message()))
}

fn check_hop(name: &str, hops: &[Hop]) -> Result<String, Fault> {
    match hops.iter().find(|hop| hop.name.eq_ignore_ascii_case(name)) {
        Some(hop) => Ok(hop.name.clone()),
        None => {
            let offered = hops.iter().map(|hop| hop.name.as_str()).collect::<Vec<_>>().join(", ");
            Err(Fault::Answer(tidy(&format!("`{name}` is not among the next hops ({offered})"))))
        }
    }
}

fn reason(text: &str) -> String {
    Some(tidy(text)).filter(|text| !text.is_empty()).unwrap_or_else(|| "no reason given".into())
}

impl fmt::Display for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Redirect(queue) => write!(f, "redirect {queue}"),
            Self::Reject(reason) => write!(f, "reject {reason}"),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Via(hop) => write!(f, "via {hop}"),
            Self::Delay(delay) => write!(f, "delay {}", humantime::format_duration(*delay)),
            Self::Reject(reason) => write!(f, "reject {reason}"),
        }
    }
}

impl Report {
    /// Like `route reports@hq, conflict reports@hub`, or `none`.
    pub fn describe_all(reports: &[Self]) -> String {
        let describe = |report: &Self| match report {
            Self::Route(queue) => format!("route {queue}"),
            Self::Conflict(queue) => format!("conflict {queue}"),
        };
        match reports {
            [] => "none".into(),
            _ => reports.iter().map(describe).collect::<Vec<_>>().join(", "),
        }
    }
}
