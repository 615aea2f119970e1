use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::{QueueName, Result, Timestamp, error, refuse};

/// Defines a struct of properties, and a builder of changes to some of them.
macro_rules! properties {
    (
        $(#[$properties_doc:meta])* $properties:ident,
        $(#[$options_doc:meta])* $options:ident {
            $(#[doc = $doc:literal] $(#[$serde:meta])* $field:ident: $kind:ty = $default:expr,)*
        }
    ) => {
        $(#[$properties_doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default)]
        #[non_exhaustive]
        pub struct $properties {
            $(#[doc = $doc] $(#[$serde])* pub $field: $kind,)*
        }

        impl Default for $properties {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        $(#[$options_doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $options {
            values: $properties,
            changed: Vec<String>,
        }

        impl $options {
            /// Options that change nothing.
            pub fn new() -> Self {
                Self::default()
            }

            /// Whether the options change nothing.
            pub fn is_empty(&self) -> bool {
                self.changed.is_empty()
            }

            $(
                #[doc = $doc]
                #[must_use]
                pub fn $field(mut self, $field: impl Into<$kind>) -> Self {
                    self.values.$field = $field.into();
                    self.changed.push(stringify!($field).to_owned());
                    self
                }
            )*

            /// Options that set the properties in `fields`, named as they are shown.
            #[doc(hidden)]
            pub fn from_json(fields: $crate::queue::Fields) -> $crate::Result<Self> {
                let (values, changed) = $crate::queue::read_changes(fields, &[$(stringify!($field)),*])?;
                Ok(Self { values, changed })
            }

            /// The properties that the options set, named as they are shown.
            #[doc(hidden)]
            pub fn to_json(&self) -> $crate::queue::Fields {
                let shown = $crate::queue::fields_of(&self.values).into_iter();
                let named = shown.zip([$(stringify!($field)),*]);
                named.filter(|(_, name)| self.changed.iter().any(|it| it == name)).map(|it| it.0).collect()
            }

            /// Options that turn `before` into `after`.
            #[doc(hidden)]
            pub fn between(before: &$properties, after: &$properties) -> Self {
                let mut options = Self::new();
                $(if before.$field != after.$field {
                    options = options.$field(Clone::clone(&after.$field));
                })*
                options
            }

            #[doc(hidden)]
            pub fn apply_to(&self, properties: &mut $properties) -> $crate::Result<()> {
                for name in &self.changed {
                    match name.as_str() {
                        $(stringify!($field) => properties.$field.clone_from(&self.values.$field),)*
                        _ => $crate::refuse!(
                            UnsupportedVersion,
                            "the computer does not know the property {name:?}; upgrade it"
                        ),
                    }
                }
                Ok(())
            }
        }
    };
}
pub(crate) use properties;

pub(crate) type Fields = serde_json::Map<String, serde_json::Value>;

pub(crate) fn fields_of(properties: &impl Serialize) -> Fields {
    match serde_json::json!(properties) {
        serde_json::Value::Object(fields) => fields,
        _ => Fields::new(),
    }
}

/// Reads some of the properties `P`, whose fields are `names`, and says which were given.
pub(crate) fn read_changes<P>(fields: Fields, names: &[&str]) -> Result<(P, Vec<String>)>
where
    P: Default + Serialize + DeserializeOwned,
{
    // Properties are shown in the order in which they are declared, some under other names.
    let shown: Vec<_> = fields_of(&P::default()).keys().cloned().collect();
    let mut changed = Vec::new();
    for (key, value) in &fields {
        let Some(index) = shown.iter().position(|name| name == key) else {
            refuse!(InvalidArgument, "there is no property {key:?}; use {}", shown.join(", "));
        };
        if let Err(cause) = P::deserialize(serde_json::json!({ key: value })) {
            refuse!(InvalidArgument, "{key} is not valid: {cause}");
        }
        changed.push(names[index].to_owned());
    }
    let values = P::deserialize(fields).map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    Ok((values, changed))
}

properties! {
    /// What can be set on a queue.
    QueueProperties,
    /// Properties to give a new queue, or to change on one.
    ///
    /// ```
    /// # use postroad_model::QueueOptions;
    /// let options = QueueOptions::new().transactional(true).journal(true).quota(1 << 30);
    /// ```
    QueueOptions {
        /// Takes only messages sent in transactions. Fixed once the queue exists.
        transactional: bool = false,
        /// Keeps a copy of each received message in the queue's journal.
        journal: bool = false,
        /// Describes the queue, in at most 124 characters.
        label: String = String::new(),
        /// A GUID that names the kind of service behind the queue.
        #[serde(rename = "type")]
        service_type: Option<Uuid> = None,
        /// The most bytes in the queue and its subqueues.
        quota: Option<u64> = None,
        /// The most bytes in the journal.
        journal_quota: Option<u64> = None,
        /// Ranks traffic to a public queue against other traffic on the way.
        base_priority: i16 = 0,
        /// Which bodies the queue takes.
        privacy: Privacy = Privacy::Either,
        /// Takes only signed messages.
        require_authentication: bool = false,
        /// How often a message is retried after a failed attempt before it moves to the `poison` subqueue.
        retry_limit: Option<u32> = None,
        /// How long an aborted message stays out of readers' reach.
        #[serde(rename = "retry_delay_seconds", with = "crate::time::seconds")]
        #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
        retry_delay: Option<Duration> = None,
        /// Gives readers the messages of one group, or of one source computer, one at a time and in order.
        ordered_by: Option<OrderedBy> = None,
        /// The age at which journal copies or dead letters are dropped.
        #[serde(rename = "retain_age_seconds", with = "crate::time::seconds")]
        #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
        retain_age: Option<Duration> = None,
        /// The size past which the oldest journal copies or dead letters are dropped.
        retain_size: Option<u64> = None,
    }
}

impl QueueOptions {
    /// Gives the queue the label and type by which MSMQ knows a report queue.
    #[must_use]
    pub fn report(self) -> Self {
        self.label("MQReport Queue")
            .service_type(uuid::uuid!("55EE8F32-CCE9-11CF-B108-0020AFD61CE9"))
    }
}

/// Which bodies a queue takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Privacy {
    /// Only those that are not encrypted.
    Clear,
    /// Any.
    Either,
    /// Only encrypted ones.
    Encrypted,
}

/// What the messages have in common that a queue hands out one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OrderedBy {
    /// Their `group`. A message without one waits for no other.
    Group,
    /// The computer that they were sent on.
    Source,
}

/// What a queue is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QueueKind {
    /// An application queue that the directory does not list.
    Private,
    /// An application queue that the directory lists.
    Public,
    /// A part of an application queue.
    Subqueue,
    /// The journal of a queue or of a computer.
    Journal,
    /// One of a computer's two dead-letter queues.
    DeadLetter,
    /// A topic, which holds nothing and gives its subscribers copies.
    Topic,
}

/// A queue, as its computer describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct QueueInfo {
    /// The path name.
    pub path: QueueName,
    /// The `PUBLIC=`, `PRIVATE=` or `MACHINE=` name.
    pub format_name: QueueName,
    /// What the queue is for.
    pub kind: QueueKind,
    /// Messages in the queue, locked ones included, but not those in its subqueues.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of them a reader holds.
    pub locked_messages: u64,
    /// How long the oldest has been there.
    #[serde(rename = "oldest_age_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub oldest_age: Option<Duration>,
    /// Messages that are not yet due. `messages` leaves them out.
    #[serde(default)]
    pub scheduled: u64,
    /// Messages in the queue's journal.
    pub journal_messages: u64,
    /// Their size.
    pub journal_bytes: u64,
    /// The subqueues that hold messages.
    pub subqueues: Vec<SubqueueInfo>,
    /// Open readers.
    pub readers: u64,
    /// What is set on the queue.
    #[serde(flatten)]
    pub properties: QueueProperties,
    /// When an application queue was created.
    pub created_at: Option<Timestamp>,
    /// When its properties last changed.
    pub modified_at: Option<Timestamp>,
}

impl QueueInfo {
    #[doc(hidden)]
    pub fn empty(path: QueueName, format_name: QueueName, kind: QueueKind) -> Self {
        Self {
            path,
            format_name,
            kind,
            messages: 0,
            bytes: 0,
            locked_messages: 0,
            oldest_age: None,
            scheduled: 0,
            journal_messages: 0,
            journal_bytes: 0,
            subqueues: Vec::new(),
            readers: 0,
            properties: QueueProperties::default(),
            created_at: None,
            modified_at: None,
        }
    }
}

/// A subqueue that holds messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SubqueueInfo {
    /// The name after the `;`.
    pub name: String,
    /// Messages in it.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
}

/// A public queue, as the directory lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PublicQueue {
    /// The path name.
    pub path: QueueName,
    /// The `PUBLIC=` name.
    pub format_name: QueueName,
    /// The label.
    pub label: String,
    /// The kind of service behind the queue.
    #[serde(rename = "type")]
    pub service_type: Option<Uuid>,
    /// Whether it takes only messages sent in transactions.
    pub transactional: bool,
}

impl PublicQueue {
    #[doc(hidden)]
    pub fn new(path: QueueName, format_name: QueueName) -> Self {
        Self { path, format_name, label: String::new(), service_type: None, transactional: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_changes_only_the_properties_that_it_names() {
        let options = |json| QueueOptions::from_json(serde_json::from_str(json).unwrap());
        let mut queue = QueueProperties { journal: true, quota: Some(9), ..Default::default() };
        let changes = options(r#"{"quota": null, "retry_delay_seconds": 1.5}"#).unwrap();
        changes.apply_to(&mut queue).unwrap();
        let retry_delay = Some(Duration::from_millis(1500));
        assert_eq!(queue, QueueProperties { journal: true, retry_delay, ..Default::default() });
        for (json, named) in [(r#"{"qouta": 1}"#, "qouta"), (r#"{"quota": "1"}"#, "quota is not")] {
            assert!(options(json).unwrap_err().message().contains(named), "{json}");
        }
    }
}
