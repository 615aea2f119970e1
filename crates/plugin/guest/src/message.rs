//! The message that a plugin is asked about.

use std::cell::OnceCell;
use std::fmt;

use crate::queue::with_computer;
use crate::{HeaderValue, Timestamp, host, json};

/// The message being decided on. Nothing is copied into the plugin until it asks, and what is
/// returned by reference is copied once.
///
/// Only `admit` gets it as `&mut`, and so only `admit` can edit.
pub struct Message<'a> {
    host: &'a host::Message,
    label: OnceCell<String>,
    destination: OnceCell<String>,
    sender: OnceCell<String>,
    body: OnceCell<Vec<u8>>,
}

macro_rules! fetched {
    ($($(#[$doc:meta])* $name:ident -> $type:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> $type {
            self.host.$name()
        }
    )*};
}

impl<'a> Message<'a> {
    pub(crate) fn new(host: &'a host::Message) -> Self {
        let (label, destination, sender, body) = Default::default();
        Self { host, label, destination, sender, body }
    }

    pub fn label(&self) -> &str {
        self.label.get_or_init(|| self.host.label())
    }

    /// Like `hq\private$\orders`.
    pub fn destination(&self) -> &str {
        self.destination.get_or_init(|| with_computer(self.host.destination()))
    }

    /// The destination before an earlier plugin redirected it. Otherwise `destination`.
    pub fn original_destination(&self) -> String {
        with_computer(self.host.original_destination())
    }

    /// The user who sent it, like `till@shop1`.
    pub fn sender(&self) -> &str {
        self.sender.get_or_init(|| self.host.sender())
    }

    /// An encrypted body is in the clear in `admit`, ciphertext on its way, and empty in `arrive`.
    pub fn body(&self) -> &[u8] {
        self.body.get_or_init(|| self.host.body())
    }

    /// Part of the body, cut short where the body ends.
    pub fn body_range(&self, offset: u32, length: u32) -> Vec<u8> {
        self.host.body_range(offset, length)
    }

    /// The length of the body in bytes.
    pub fn size(&self) -> u64 {
        self.host.size().into()
    }

    /// A field like `customer.region`, if the body is JSON in UTF-8 or UTF-16. A string comes
    /// without its quotes, and anything else as it is written. Each call reads the whole body.
    pub fn field(&self, path: &str) -> Option<String> {
        json::field(self.body(), path)
    }

    pub fn header(&self, name: &str) -> Option<HeaderValue> {
        self.host.header(name)
    }

    fetched! {
        /// `guid\counter`. None in `admit`, since a message gets its id once it is accepted.
        id -> Option<String>;
        /// From 0, the lowest, to 7.
        priority -> u8;
        source_computer -> String;
        /// Sorted by name.
        headers -> Vec<(String, HeaderValue)>;
        content_type -> Option<String>;
        group -> Option<String>;
        correlation_id -> Option<String>;
        app_specific -> u32;
        body_type -> u32;
        extension -> Vec<u8>;
        transactional -> bool;
        /// Whether the body is sealed for its journey.
        encrypted -> bool;
        traced -> bool;
        /// Like `normal`, `report` or `ack_receive`.
        class -> String;
        /// How many hops it has made.
        hop_count -> u32;
        /// By the clock of the source computer.
        sent_at -> Timestamp;
        /// When a scheduled message is due.
        deliver_at -> Option<Timestamp>;
        /// For a copy that a plugin made, the destination of the message that it copied.
        copy_of -> Option<String>;
        /// Whether `admit` is asked a second time, because of `postroad outgoing redirect`.
        readmitted -> bool;
    }

    pub fn set_label(&mut self, label: impl AsRef<str>) {
        self.host.set_label(label.as_ref());
        self.label.take();
    }

    /// A transactional message keeps priority 0.
    pub fn set_priority(&mut self, priority: u8) {
        self.host.set_priority(priority);
    }

    pub fn set_header(&mut self, name: &str, value: impl Into<HeaderValue>) {
        self.host.set_header(name, Some(&value.into()));
    }

    pub fn remove_header(&mut self, name: &str) {
        self.host.set_header(name, None);
    }

    pub fn set_content_type(&mut self, content_type: Option<&str>) {
        self.host.set_content_type(content_type);
    }

    pub fn set_group(&mut self, group: Option<&str>) {
        self.host.set_group(group);
    }

    pub fn set_body(&mut self, body: impl AsRef<[u8]>) {
        self.host.set_body(body.as_ref());
        self.body.take();
    }

    /// Has a copy go to this queue, in the same commit as the message. It is due and expires when
    /// the message does. Only `admit` and `arrive` may copy.
    pub fn copy(&self, queue: impl AsRef<str>) {
        self.host.copy(queue.as_ref(), true);
    }

    /// The same, but the copy is not scheduled, and never expires.
    pub fn copy_without_timers(&self, queue: impl AsRef<str>) {
        self.host.copy(queue.as_ref(), false);
    }
}

/// Text as it is, and the others as JSON has them.
impl fmt::Display for HeaderValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Boolean(flag) => flag.fmt(f),
        }
    }
}

impl HeaderValue {
    /// What `to_string` gives, without copying text.
    pub fn into_text(self) -> String {
        if let Self::Text(text) = self { text } else { self.to_string() }
    }
}

macro_rules! header_values {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for HeaderValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

header_values! {
    &str => Text, String => Text, i64 => Integer, i32 => Integer, u32 => Integer, f64 => Float,
    bool => Boolean
}
