//! What a request asks for, in the words of its audit record.

use std::fmt::Display;

use crate::tokens::SECRET_PREFIX;

/// The most of a target and of a detail that is kept. Both may be any text that a caller chose.
const TARGET_BYTES: usize = 256;
const DETAIL_BYTES: usize = 1024;
/// Of a secret, after its prefix.
const SECRET_CHARACTERS: usize = 43;

/// Says what a call would do. `audit/calls.rs` has a line for each.
pub trait Audited {
    /// `None` for a call that administers nothing.
    fn deed(&self) -> Option<Deed>;
}

/// It must hold no secret, no value of a plugin's setting and nothing of a message.
#[derive(Clone, Debug)]
pub struct Deed {
    pub(super) action: &'static str,
    pub(super) target: String,
    pub(super) detail: String,
    pub moment: Moment,
}

/// When a task is recorded. A refusal always is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// With its first commit or, if it needs none, before it is answered.
    WithEffect,
    /// Before it begins, since its effect is outside the ledger.
    Ahead,
    /// It only reads, or prepares an act.
    IfRefused,
}

impl Deed {
    /// `action` is the command's words, such as `queue_purge`. An empty target is the computer.
    pub fn new(action: &'static str, target: impl Display) -> Self {
        let target = clipped(without_secrets(target), TARGET_BYTES);
        Self { action, target, detail: String::new(), moment: Moment::WithEffect }
    }

    /// Adds to the detail.
    #[must_use]
    pub fn detail(mut self, more: impl Display) -> Self {
        extend(&mut self.detail, more);
        self
    }

    /// Adds a word to the detail, for a switch that is on.
    #[must_use]
    pub fn flag(self, word: &str, is_on: bool) -> Self {
        self.detail(if is_on { word } else { "" })
    }

    /// Adds `name=value` for each field of a JSON object.
    #[must_use]
    pub fn fields(self, object: impl Into<serde_json::Value>) -> Self {
        let object = object.into();
        let fields = object.as_object().into_iter().flatten();
        fields.fold(self, |deed, (name, value)| deed.detail(format_args!("{name}={value}")))
    }

    #[must_use]
    pub fn at(self, moment: Moment) -> Self {
        Self { moment, ..self }
    }
}

pub(super) fn extend(detail: &mut String, more: impl Display) {
    let more = without_secrets(more);
    let separator = if detail.is_empty() || more.is_empty() { "" } else { ", " };
    *detail = clipped([detail.as_str(), separator, &more].concat(), DETAIL_BYTES);
}

/// Someone may paste a token where a name or an id belongs.
fn without_secrets(text: impl Display) -> String {
    let is_secret = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let text = text.to_string();
    let mut parts = text.split(SECRET_PREFIX);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |kept, part| match part.bytes().take_while(is_secret).count() {
        SECRET_CHARACTERS => kept + "(secret)" + &part[SECRET_CHARACTERS..],
        _ => kept + SECRET_PREFIX + part,
    })
}

pub(super) fn clipped(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes - 3)])
}
