//! Parts of public types that Postroad's other crates need. They may change in any release.

pub use crate::{
    envelope::{Envelope, Failure, FirstSend, Placement},
    name::{Host, Locator, Part, check_computer_name},
};
