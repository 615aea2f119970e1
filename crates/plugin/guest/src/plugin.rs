//! The two kinds of plugin, and their answers.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Departure, Event, Message, Questions, Timestamp};

/// Decides where messages go. Its fields are read from its [settings](crate::settings).
///
/// Edits, copies and writes to the state hold even if the answer is the default.
#[allow(unused_variables)]
pub trait Router: DeserializeOwned + 'static {
    /// Checks the settings, and prepares what follows from them. An error refuses the load.
    fn configure(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// The questions to ask. The others then cost nothing.
    fn wanted(&self) -> Questions {
        Questions::ADMIT | Questions::ROUTE | Questions::ARRIVE
    }

    /// Asked on the source, during the send.
    fn admit(&self, message: &mut Message, now: Timestamp) -> Admission {
        Admission::Default
    }

    /// Asked whenever a message is about to leave this computer. It may only read the state.
    fn route(&self, message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        Choice::Default
    }

    /// Asked on the target, as a message is about to enter its queue. A redirect must name a queue
    /// of this computer. An encrypted message has no body here, and can be neither redirected nor
    /// copied.
    fn arrive(&self, message: &Message, now: Timestamp) -> Admission {
        Admission::Default
    }
}

/// Decides which reports are written. Its fields are read from its [settings](crate::settings).
pub trait ReportPolicy: DeserializeOwned + 'static {
    /// Checks the settings, and prepares what follows from them. An error refuses the load.
    fn configure(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// Asked at each departure and arrival of a traced message.
    fn decide(&self, message: &Message, event: &Event, now: Timestamp) -> Reports;
}

/// The answer to `admit` or `arrive`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// No opinion: the next plugin is asked, and if there is none the message is accepted.
    Default,
    /// Send it to this queue instead.
    Redirect(String),
    /// Refuse it, with this reason. On arrival, that makes it a dead letter on its source.
    Reject(String),
}

/// The answer to `route`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// No opinion: the next plugin is asked, and if there is none Postroad chooses.
    Default,
    /// Go through the hop of this name.
    Via(String),
    /// Hold the message, then ask again.
    Delay(Duration),
    /// Make it a dead letter on its source, with this reason.
    Reject(String),
}

/// The answer to `decide`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reports {
    /// No opinion: the next plugin is asked, and if there is none the built-in policy.
    Default,
    /// Write exactly these, which may be none.
    Write(Vec<Report>),
}

/// A report, and the queue to write it to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// Says that the message left or arrived.
    Route(String),
    /// Says that the message's report queue is not this computer's.
    Conflict(String),
}

/// A setting that says where a plugin acts: `source` or `arrival`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Place {
    #[default]
    Source,
    Arrival,
}

impl Place {
    /// The question that is asked there.
    pub fn question(self) -> Questions {
        match self {
            Self::Source => Questions::ADMIT,
            Self::Arrival => Questions::ARRIVE,
        }
    }
}
