//! What a test asks about.

use std::collections::BTreeMap;
use std::time::Duration;

use super::queue;
use crate::{HeaderValue, Link, Timestamp};

/// A message for a test. Begin with [`Sample::new`], and set fields with the methods of their names.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    pub id: Option<String>,
    pub label: String,
    pub body: Vec<u8>,
    pub priority: u8,
    pub destination: String,
    /// Set if an earlier plugin has redirected it.
    pub original_destination: Option<String>,
    pub copy_of: Option<String>,
    /// By default, the computer that asks.
    pub source_computer: Option<String>,
    /// By default, `admin` of the source computer.
    pub sender: Option<String>,
    pub headers: BTreeMap<String, HeaderValue>,
    pub content_type: Option<String>,
    pub group: Option<String>,
    pub correlation_id: Option<String>,
    pub app_specific: u32,
    pub body_type: u32,
    pub extension: Vec<u8>,
    pub transactional: bool,
    pub encrypted: bool,
    pub traced: bool,
    pub readmitted: bool,
    pub class: String,
    pub hop_count: u32,
    /// By default, now.
    pub sent_at: Option<Timestamp>,
    pub deliver_at: Option<Timestamp>,
}

macro_rules! setters {
    ($type:ty: $($name:ident),* => |$given:ident| $value:expr) => {$(
        #[must_use]
        pub fn $name(mut self, $given: $type) -> Self {
            self.$name = $value;
            self
        }
    )*};
}

impl Sample {
    /// An empty message for `orders@hq`.
    pub fn new() -> Self {
        let id = r"6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c31\1";
        Self::default().id(id).destination("orders@hq").priority(3).class("normal")
    }

    setters!(&str: label, class => |text| text.into());
    setters!(&str: id, source_computer, sender, content_type, group, correlation_id
        => |text| Some(text.into()));
    setters!(&str: destination => |name| queue(name));
    setters!(&str: original_destination, copy_of => |name| Some(queue(name)));
    setters!(impl AsRef<[u8]>: body, extension => |bytes| bytes.as_ref().into());
    setters!(u8: priority => |number| number);
    setters!(u32: app_specific, body_type, hop_count => |number| number);
    setters!(bool: transactional, encrypted, traced, readmitted => |flag| flag);
    setters!(Timestamp: sent_at, deliver_at => |time| Some(time));

    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<HeaderValue>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }
}

/// A next hop for a test.
#[derive(Clone, Debug)]
pub struct SampleHop {
    pub(super) name: String,
    pub(super) cost: u64,
    pub(super) up: bool,
    pub(super) backlog: u64,
    pub(super) link: Link,
}

impl SampleHop {
    /// One that is up, costs 1, has no backlog and a round trip of 1 ms.
    pub fn new(name: &str) -> Self {
        let link = Link { round_trip: Some(Duration::from_millis(1)), ..Link::default() };
        Self { name: name.into(), cost: 1, up: true, backlog: 0, link }
    }

    setters!(u64: cost, backlog => |number| number);
    setters!(bool: up => |flag| flag);
    setters!(Link: link => |link| link);
}

/// An arrival for a test, or with `next_hop` a departure.
#[derive(Clone, Debug, Default)]
pub struct SampleEvent {
    pub(super) next_hop: Option<String>,
    pub(super) message_report_queue: Option<String>,
    pub(super) computer_report_queue: Option<String>,
}

impl SampleEvent {
    pub fn new() -> Self {
        Self::default()
    }

    setters!(&str: next_hop => |name| Some(name.into()));
    setters!(&str: message_report_queue, computer_report_queue => |name| Some(queue(name)));
}
