//! The properties in a message's open list that this version knows.
//!
//! `CONTRIBUTING.md` walks through adding one. Once released, a declaration keeps its `tag`,
//! `set_by`, `essential` and type for ever, and its tag is never used for another.

mod accessors;
mod declare;
pub mod listed;
#[cfg(test)]
mod tests;
mod value;

use self::{
    declare::{Declaration, declare_properties},
    value::PropertyValue,
};
use crate::{
    Draft, Message, MessageId, QueueName, Result, Timestamp, User,
    json_value::set_by,
    limits,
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

    /// The media type of the body, such as `application/json`.
    content_type: String {
        tag: 3, set_by: Sender, essential: false, max_bytes: limits::CONTENT_TYPE_BYTES, json: "content_type"
    }

    /// In a queue that is ordered by group, the messages of one group are handled one at a time.
    group: String {
        tag: 4, set_by: Sender, essential: false, max_bytes: limits::GROUP_BYTES, json: "group"
    }

    /// For a subscriber's copy, the topic that made it.
    topic: QueueName {
        tag: 5, set_by: Source, essential: false, max_bytes: listed::NAME_BYTES, json: "topic"
    }

    /// For a copy of a message that was published from another computer, who did that, as the
    /// topic's computer says.
    publisher: User {
        tag: 6, set_by: Source, essential: false, max_bytes: listed::NAME_BYTES, json: "publisher"
    }

    /// For a copy that a plugin made, the destination of the message that it copied.
    copy_of: QueueName {
        tag: 16, set_by: Source, essential: false, max_bytes: listed::NAME_BYTES, json: "copy_of"
    }

    /// An example, for the tests of this module.
    #[cfg(test)]
    colour: String {
        tag: 9000, set_by: Sender, essential: true, max_bytes: 8, json: "colour_name"
    }
}
