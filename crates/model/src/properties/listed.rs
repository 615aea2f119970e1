//! The properties whose accessors and JSON do not follow from a declaration, or that have none.

use std::{marker::PhantomData, time::Duration};

use bytes::Bytes;

use super::{declare::Declaration, value::PropertyValue};
use crate::{
    Headers, QueueName, Timestamp, User, limits,
    property_list::{PropertyList, SetBy, Tag},
};

/// More than the usual spelling of any queue or user.
pub(super) const NAME_BYTES: usize = 768;

/// Names a property whose value is a `T`.
pub struct Property<T>(Tag, PhantomData<T>);

macro_rules! listed {
    ($(
        $(#[$doc:meta])*
        $name:ident: $kind:ty = $number:literal, $set_by:ident, essential: $essential:literal, $max_bytes:expr, $shown:literal;
    )*) => {
        $(
            $(#[$doc])*
            pub const $name: Property<$kind> =
                Property(Tag::new($number, SetBy::$set_by, $essential), PhantomData);
        )*

        pub(super) const DECLARATIONS: &[Declaration] = &[$(Declaration {
            tag: $name.0,
            json_name: $shown,
            max_bytes: $max_bytes,
            is_readable: |value| <$kind as PropertyValue>::decode(value).is_some(),
        }),*];
    };
}

listed! {
    /// The application's own properties.
    HEADERS: Headers = 7, Sender, essential: false, limits::HEADERS_BYTES, "headers";
    /// The text of a correlation id that does not fit its 20 bytes.
    CORRELATION_TEXT: String = 8, Sender, essential: false, limits::CORRELATION_BYTES, "correlation_id";
    /// When the message is due, by the wall clock of its target.
    DELIVER_AT: Timestamp = 9, Sender, essential: true, 8, "deliver_at";
    /// How long after its send the message is due. What is left of that travels beside it.
    DELIVER_AFTER: Duration = 10, Sender, essential: true, 12, "deliver_after_seconds";
    /// For a subscriber's copy, who subscribed the queue, and so needs the right to send to it.
    SUBSCRIBED_BY: User = 11, Source, essential: true, NAME_BYTES, "subscribed_by";
    /// The topics that the message passed before the one that made this copy.
    EARLIER_TOPICS: Vec<QueueName> = 12, Source, essential: false, limits::TOPICS_IN_A_ROW * NAME_BYTES, "earlier_topics";
    /// The SHA-256 of a body that copies share, as it is stored. It stands for the body on a link,
    /// in a signature and in a return tag.
    BODY_DIGEST: [u8; 32] = 13, Source, essential: true, 32, "body_digest";
    /// The key of a sealed body that copies share, wrapped for this copy's target and source.
    WRAPPED_KEYS: Bytes = 14, Source, essential: true, 256, "wrapped_keys";
    /// The quota of a copy's subscription, as little-endian bytes, which routers keep to as well.
    SUBSCRIBER_QUOTA: [u8; 8] = 15, Source, essential: false, 8, "subscriber_quota";
}

impl PropertyList {
    /// The value of a property, whatever its size, unless it is absent or damaged.
    pub fn read<T: PropertyValue>(&self, Property(tag, _): Property<T>) -> Option<T> {
        self.get(tag).and_then(T::decode)
    }

    /// Sets a property. No value, or one without bytes, removes it.
    pub fn write<T: PropertyValue>(&mut self, Property(tag, _): Property<T>, value: Option<T>) {
        self.set_or_remove(tag, &value.map(T::encode).unwrap_or_default());
    }
}
