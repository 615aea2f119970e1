//! Types that Postroad's crates share. They may change in any release.

mod call;
mod envelope;
mod link;
mod search;
mod session;

pub use self::{call::*, envelope::*, link::*, search::*, session::*};
pub use crate::name::{Host, Locator, Part, check_computer_name};
