//! One question to a plugin, and what the plugin does about it beside answering.

use std::sync::Arc;

use postroad_model::Timestamp;
use postroad_model::inquiry::{Access, CopyOrder, Edit, Hop, Passage, State, Subject};

/// When a question is asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Steady time, for the lifetimes in a plugin's state.
    pub now: Timestamp,
    /// What the plugin is told.
    pub wall: Timestamp,
}

/// How long a call may keep its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// A slow call is interrupted, to be made again where it keeps no quick one waiting.
    Brief,
    /// Until the plugin's deadline.
    Full,
}

#[derive(Clone, Debug)]
pub(crate) enum Topic {
    Admit,
    Arrive,
    Route(Arc<[Hop]>),
    Decide(Arc<Passage>),
}

/// Cheap to clone, so that every plugin of a chain can hold it.
#[derive(Clone, Debug)]
pub(crate) struct Question {
    pub(crate) topic: Topic,
    pub(crate) subject: Arc<Subject>,
    pub(crate) state: State,
    pub(crate) moment: Moment,
    pub(crate) patience: Patience,
}

impl Question {
    /// Whether the body is kept from the plugin.
    pub(crate) fn is_sealed(&self) -> bool {
        matches!(self.topic, Topic::Arrive) && self.subject.draft.encrypt
    }
}

/// What a call has done beside answering. None of it has taken effect.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) edits: Vec<Edit>,
    /// The message after those.
    pub(crate) edited: Option<Arc<Subject>>,
    pub(crate) copies: Vec<CopyOrder>,
    pub(crate) access: Option<Access>,
    pub(crate) measures: Vec<Measure>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Measure {
    Count(String, u64),
    Gauge(String, f64),
}

impl Measure {
    /// Takes in a later measure, if that has the same name.
    pub(crate) fn absorb(&mut self, later: &Self) -> bool {
        match (self, later) {
            (Self::Count(name, sum), Self::Count(other, more)) if name == other => {
                *sum = sum.saturating_add(*more)
            }
            (Self::Gauge(name, value), Self::Gauge(other, new)) if name == other => *value = *new,
            _ => return false,
        }
        true
    }
}
