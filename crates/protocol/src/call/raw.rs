//! A call as it travels: its fields beside its name, in one JSON object.

use std::fmt;

use bytes::Bytes;
use postroad_model::{AuditOrigin, Result, bounded, refuse};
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
        Self::on_behalf_of(None, call)
    }

    /// The same for a front door, which says where its own caller is.
    pub fn on_behalf_of<C: Call>(origin: Option<&AuditOrigin>, call: &C) -> Self {
        #[derive(Serialize)]
        struct Named<'a, C> {
            call: &'static str,
            #[serde(flatten)]
            fields: &'a C,
            paged: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            on_behalf_of: Option<&'a AuditOrigin>,
        }
        let mut out = Vec::new();
        let named = Named { call: C::NAME, fields: call, paged: true, on_behalf_of: origin };
        put_json(&mut out, &named);
        Self(out.into())
    }

    /// What a call that has been read claims of its origin. Believe only a front door's.
    pub fn claimed_origin(&self) -> Option<AuditOrigin> {
        #[derive(Deserialize)]
        struct Claim {
            on_behalf_of: Option<AuditOrigin>,
        }
        json::<Claim>(&self.0).ok()?.on_behalf_of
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
