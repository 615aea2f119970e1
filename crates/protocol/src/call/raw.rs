//! A call as it travels: its fields beside its name, in one JSON object.

use std::fmt;

use bytes::Bytes;
use postroad_model::{Result, bounded, refuse};
use serde::{Deserialize, Serialize};

use super::{
    changes::AnyChange, declare::Call, queries::AnyQuery, readers::ReaderCall, tasks::AnyTask,
};
use crate::frame::{json, put_json};

/// A call that has not been read. It is read apart from its frame, so that one which the computer
/// does not know fails alone, and the session goes on.
#[derive(Clone, PartialEq, Eq)]
pub struct RawCall(pub Bytes);

/// A call that has been read.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyCall {
    Reader(ReaderCall),
    Management(Box<Asked>),
}

/// A call that concerns no reader, and so may be answered out of order.
#[derive(Clone, Debug, PartialEq)]
pub enum ManagementCall {
    Query(AnyQuery),
    Change(AnyChange),
    Task(AnyTask),
}

/// A management call, and how its client takes the answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Asked {
    pub call: ManagementCall,
    /// Whether the client can put together an answer that comes in pages.
    pub paged: bool,
}

impl RawCall {
    /// Writes a call, for a client that takes pages.
    pub fn new<C: Call>(call: &C) -> Self {
        #[derive(Serialize)]
        struct Named<'a, C> {
            call: &'static str,
            #[serde(flatten)]
            fields: &'a C,
            paged: bool,
        }
        let mut out = Vec::new();
        put_json(&mut out, &Named { call: C::NAME, fields: call, paged: true });
        Self(out.into())
    }

    pub fn read(&self) -> Result<AnyCall> {
        #[derive(Deserialize)]
        struct Head {
            call: String,
            #[serde(default)]
            paged: bool,
        }
        bounded::check_json(&self.0, "the request")?;
        let Head { call: name, paged } = json(&self.0)?;
        let call = if let Some(call) = ReaderCall::read(&name, &self.0)? {
            return Ok(AnyCall::Reader(call));
        } else if let Some(call) = AnyQuery::read(&name, &self.0)? {
            ManagementCall::Query(call)
        } else if let Some(call) = AnyChange::read(&name, &self.0)? {
            ManagementCall::Change(call)
        } else if let Some(call) = AnyTask::read(&name, &self.0)? {
            ManagementCall::Task(call)
        } else {
            refuse!(
                UnsupportedOperation,
                "the computer runs Postroad {}, which does not know the call {name:?}; upgrade the computer",
                env!("CARGO_PKG_VERSION")
            );
        };
        Ok(AnyCall::Management(Box::new(Asked { call, paged })))
    }
}

/// Not the JSON, which may hold a secret or a whole plugin.
impl fmt::Debug for RawCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a call of {} bytes", self.0.len())
    }
}
