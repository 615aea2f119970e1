//! A plugin's answers, and the checks they pass before anyone acts on them.
//!
//! The default answer is `None` throughout.

use std::fmt;
use std::time::Duration;

use postroad_model::inquiry::{COPIES, Hop, ReportOrder};
use postroad_model::{Destinations, QueueName};

use crate::Fault;
use crate::bindings::{reporting, routing};
use crate::limits::{DELAY, REPORTS_MAX, TEXT_BYTES_MAX};
use crate::log::tidy;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Redirect(QueueName),
    Reject(String),
    /// One of the hops that were offered, spelt as it was offered.
    Via(String),
    Delay(Duration),
    Reports(Vec<ReportOrder>),
}

type Checked = Result<Option<Answer>, Fault>;

pub(crate) fn check_admission(answer: routing::Admission, is_sealed: bool) -> Checked {
    Ok(match answer {
        routing::Admission::Default => None,
        routing::Admission::Redirect(_) if is_sealed => {
            return Err(Fault::Answer(
                "an encrypted message cannot be redirected on arrival".into(),
            ));
        }
        routing::Admission::Redirect(queue) => Some(Answer::Redirect(check_queue(&queue)?)),
        routing::Admission::Reject(text) => Some(Answer::Reject(reason(&text))),
    })
}

pub(crate) fn check_choice(answer: routing::Choice, hops: &[Hop]) -> Checked {
    Ok(match answer {
        routing::Choice::Default => None,
        routing::Choice::Via(name) => Some(Answer::Via(check_hop(&name, hops)?)),
        routing::Choice::Delay(ms) => {
            Some(Answer::Delay(Duration::from_millis(ms).clamp(*DELAY.start(), *DELAY.end())))
        }
        routing::Choice::Reject(text) => Some(Answer::Reject(reason(&text))),
    })
}

pub(crate) fn check_reports(answer: reporting::Reports) -> Checked {
    let reporting::Reports::Write(reports) = answer else { return Ok(None) };
    if reports.len() > REPORTS_MAX {
        let count = reports.len();
        return Err(Fault::Answer(format!("{count} reports, and {REPORTS_MAX} is the most")));
    }
    let mut distinct = Vec::new();
    for report in reports {
        let report = match report {
            reporting::Report::Route(queue) => ReportOrder::Route(check_queue(&queue)?),
            reporting::Report::Conflict(queue) => ReportOrder::Conflict(check_queue(&queue)?),
        };
        if !distinct.contains(&report) {
            distinct.push(report);
        }
    }
    Ok(Some(Answer::Reports(distinct)))
}

pub(crate) fn too_many_copies() -> Fault {
    Fault::Answer(format!("more copies than the {COPIES} that all plugins together may order"))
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

impl Answer {
    /// What it is counted as.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Redirect(_) => "redirect",
            Self::Reject(_) => "reject",
            Self::Via(_) => "via",
            Self::Delay(_) => "delay",
            Self::Reports(_) => "reports",
        }
    }
}

/// As a case would expect it. Reports are like `route reports@hq, conflict reports@hub`, or `none`.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |report: &ReportOrder| match report {
            ReportOrder::Route(queue) => format!("route {queue}"),
            ReportOrder::Conflict(queue) => format!("conflict {queue}"),
        };
        match self {
            Self::Redirect(queue) => write!(f, "redirect {queue}"),
            Self::Reject(reason) => write!(f, "reject {reason}"),
            Self::Via(hop) => write!(f, "via {hop}"),
            Self::Delay(delay) => write!(f, "delay {}", humantime::format_duration(*delay)),
            Self::Reports(reports) if reports.is_empty() => f.write_str("none"),
            Self::Reports(reports) => {
                f.write_str(&Vec::from_iter(reports.iter().map(describe)).join(", "))
            }
        }
    }
}
