//! Calls: requests that are too rare to need a packet of their own. They travel as JSON, so that
//! a new one, or a new optional field, needs no new protocol version.
//!
//! A call is one struct, declared in the file of the group that answers it:
//!
//! | Group | Answered by | Its rule, in `core` |
//! |---|---|---|
//! | [`AnyQuery`] | the catalog and the directory | `calls::Query` |
//! | [`AnyChange`] | the ledger, in a commit | `Rule`, in the ledger's `management` |
//! | [`AnyTask`] | the running computer: its actors, keys or files | `calls::Task` |
//! | [`ReaderCall`] | the session, in order with its reads | the session's machine |

#[macro_use]
mod changes;
mod declare;
mod pages;
#[macro_use]
mod queries;
mod raw;
#[macro_use]
mod readers;
#[macro_use]
mod tasks;

pub(crate) use self::pages::pages;
pub use self::{
    changes::*,
    declare::Call,
    pages::{Assembly, PAGE_BYTES},
    queries::*,
    raw::{AnyCall, Asked, ManagementCall, RawCall},
    readers::*,
    tasks::*,
};
