//! The audit trail: what is said of each administrative act, and where its record is kept.
//!
//! Every change and task is [`Audited`], or does not compile. The ledger writes the record of an
//! [`Act`] in the commit of its effect.

mod act;
mod calls;
mod deed;
mod storage;

pub(crate) use self::storage::{change, check_retention, expired};
pub use self::{
    act::{Act, Caller},
    deed::{Audited, Deed, Moment},
    storage::{Reading, offline_change},
};
