//! The properties in a message's open list that this version knows.
//!
//! `CONTRIBUTING.md` walks through adding one. Once released, a declaration keeps its `tag`,
//! `set_by`, `essential` and type for ever, and its tag is never used for another.

mod declare;
#[cfg(test)]
mod tests;
mod value;

use self::{
    declare::{Declaration, declare_properties},
    value::PropertyValue,
};
use crate::{
    Draft, Message, MessageId, Result, Timestamp,
    json_value::set_by,
    property_list::{PropertyList, SetBy, Tag},
};

declare_properties! {
    /// For a requeued message, the id that it had when it was first sent.
    first_id: MessageId {
        tag: 1, set_by: Source, essential: false, max_bytes: 20, json: "first_id"
    }

    /// For a requeued message, when it was first sent.
    first_sent_at: Timestamp {
        tag: 2, set_by: Source, essential: false, max_bytes: 8, json: "first_sent_at"
    }

    /// An example, for the tests of this module.
    #[cfg(test)]
    colour: String {
        tag: 9000, set_by: Sender, essential: true, max_bytes: 8, json: "colour_name"
    }
}
