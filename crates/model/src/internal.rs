//! Parts of public types that Postroad's other crates need. They may change in any release.

pub use crate::{
    address::{Address, Scheme},
    envelope::{Envelope, Failure, Placement},
    name::{Host, Locator, Part, SCHEDULED, check_computer_name},
    properties::listed,
    property_list::{PropertyList, SetBy, Tag},
    shared_body::body_digest,
};
