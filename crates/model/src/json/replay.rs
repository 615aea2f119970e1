//! Reading an exported message as a plugin saw it.

use serde::{Deserialize, Deserializer, de};

use super::{fields::Fields, input::line_to_import};
use crate::{
    Class, MessageId, QueueName, Result, Timestamp, User, error, inquiry::Subject,
    json_value::BySender,
};

/// A line that `import` would take, with what the computers had set. The id and the time of
/// sending may be absent, and the rest has defaults.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct ReplayLine {
    pub subject: Subject,
    pub sent_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ComputersJson {
    id: BySender<Option<MessageId>>,
    class: BySender<Option<String>>,
    destination: BySender<Option<QueueName>>,
    source_computer: BySender<Option<String>>,
    sender: BySender<Option<User>>,
    transactional: BySender<Option<bool>>,
    sent_at: BySender<Option<Timestamp>>,
    hops: BySender<Option<u8>>,
    copy_of: BySender<Option<QueueName>>,
}

impl<'de> Deserialize<'de> for ReplayLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        line_to_replay(Fields::deserialize(from)?).map_err(de::Error::custom)
    }
}

fn line_to_replay(mut fields: Fields) -> Result<ReplayLine> {
    let set: ComputersJson = fields.take()?;
    let mut draft = line_to_import(fields)?.draft;
    if let Some(queue) = given(set.copy_of) {
        draft = draft.copy_of(queue);
    }
    let transactional = given(set.transactional).unwrap_or_default();
    if transactional {
        draft.priority = 0;
    }
    let source = given(set.source_computer).map_or("shop1".into(), |it| it.trim().to_lowercase());
    let sender = given(set.sender).map_or_else(|| User::new(User::ADMIN, &source), Ok)?;
    let subject = Subject {
        id: given(set.id),
        class: given(set.class).map_or(Ok(Class::NORMAL), |name| first_class(&name, &sender))?,
        destination: given(set.destination).map_or_else(|| "orders@hq".parse(), Ok)?,
        redirected_from: None,
        source_computer: source.into(),
        sender,
        transactional,
        readmitted: false,
        hop_count: given(set.hops).unwrap_or_default(),
        sent_at: Timestamp::default(),
        draft,
    };
    Ok(ReplayLine { subject, sent_at: given(set.sent_at) })
}

fn given<T>(field: BySender<Option<T>>) -> Option<T> {
    field.given().flatten()
}

/// A dead letter shows why it failed. Unlike a negative acknowledgment, it has a user's name on it.
fn first_class(name: &str, sender: &User) -> Result<Class> {
    let class = Class::ALL.iter().find(|class| class.name().eq_ignore_ascii_case(name.trim()));
    let class = *class.ok_or_else(|| {
        error!(InvalidArgument, "class: {name:?} is not known; remove it for a normal message")
    })?;
    let is_dead_letter = class.name().starts_with("nack_") && sender.name() != User::SYSTEM;
    Ok(if is_dead_letter { Class::NORMAL } else { class })
}
