//! One rule: its conditions and its action.

use postroad_guest::{COPIES_MAX, HeaderValue, Message, Pattern, Place, Queue};

use crate::body::{Body, Text};

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Rule {
    label: Option<Pattern>,
    destination: Option<Pattern>,
    sender: Option<Pattern>,
    header: Vec<(String, Pattern)>,
    content_type: Option<Pattern>,
    group: Option<Pattern>,
    contains: Option<Text>,
    /// The path of a JSON field.
    field: Option<String>,
    equals: Option<Pattern>,
    pub on: Place,
    pub redirect: Option<Queue>,
    pub reject: Option<String>,
    pub via: Option<Pattern>,
    pub copy: Vec<Queue>,
}

impl Rule {
    pub fn check(&self, name: &str) -> Result<(), String> {
        let answers = [self.redirect.is_some(), self.reject.is_some(), self.via.is_some()];
        let one_action = match self.copy[..] {
            [] => answers.into_iter().filter(|given| *given).count() == 1,
            _ => self.reject.is_none() && self.via.is_none(),
        };
        let on_arrival = self.on == Place::Arrival;
        let problem = if self.field.is_some() != self.equals.is_some() {
            "needs `field` and `equals` together"
        } else if !one_action {
            "needs exactly one of redirect, reject, via and copy, or redirect with copy"
        } else if self.copy.len() > COPIES_MAX {
            &format!("may copy to {COPIES_MAX} queues at most")
        } else if on_arrival && self.via.is_some() {
            "cannot choose a hop on arrival; leave out `on`"
        } else if on_arrival && self.redirect.as_ref().is_some_and(Queue::is_remote) {
            "applies on arrival, so it must redirect to a queue of this computer"
        } else {
            return Ok(());
        };
        Err(format!("rule `{name}` {problem}"))
    }

    /// The body comes last, so that it is copied in only for messages that pass the rest.
    pub fn holds<'a>(&'a self, message: &Message, body: &mut Body<'a>) -> bool {
        let fits = |pattern: &Pattern, text: Option<String>| {
            text.is_some_and(|text| pattern.matches(&text))
        };
        self.label.as_ref().is_none_or(|labels| labels.matches(message.label()))
            && self.destination.as_ref().is_none_or(|to| to.matches_queue(message.destination()))
            && self.sender.as_ref().is_none_or(|senders| senders.matches(message.sender()))
            && self.group.as_ref().is_none_or(|groups| fits(groups, message.group()))
            && self.content_type.as_ref().is_none_or(|types| {
                // `application/json` is meant to cover `application/json; charset=utf-8`.
                message.content_type().is_some_and(|whole| {
                    let bare = whole.split_once(';').map(|(bare, _)| bare.trim());
                    types.matches(&whole) || bare.is_some_and(|bare| types.matches(bare))
                })
            })
            && (self.header.iter()).all(|(name, values)| {
                fits(values, message.header(name).map(HeaderValue::into_text))
            })
            && self.contains.as_ref().is_none_or(|text| body.contains(text))
            && self.field.as_ref().zip(self.equals.as_ref()).is_none_or(|(path, values)| {
                body.field(path).is_some_and(|value| values.matches(value))
            })
    }
}
