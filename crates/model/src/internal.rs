//! Parts of public types that Postroad's other crates need. They may change in any release.

pub use crate::{
    address::{Address, Scheme},
    envelope::{Envelope, Failure, Placement},
    name::{Host, Locator, Part, check_computer_name},
    property_list::{PropertyList, SetBy, Tag},
};
