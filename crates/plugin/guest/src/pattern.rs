//! Patterns, as settings.

use serde::Deserialize;

use crate::Message;

/// Alternatives separated by `|`, in which `*` stands for any text. Case does not matter.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern(Vec<Alternative>);

/// The text between its stars, in lower case.
#[derive(Clone, Debug)]
struct Alternative(Vec<String>);

impl Pattern {
    pub fn new(text: &str) -> Self {
        let alternative =
            |text: &str| Alternative(text.trim().split('*').map(str::to_lowercase).collect());
        Self(text.split('|').map(alternative).collect())
    }

    /// Whether it covers the whole text. For ASCII, this allocates nothing.
    pub fn matches(&self, text: &str) -> bool {
        let any = |text: &str| self.0.iter().any(|one| one.matches(text.as_bytes()).is_some());
        if text.is_ascii() { any(text) } else { any(&text.to_lowercase()) }
    }

    /// Matches both `hq\private$\orders` and its short form, `orders@hq`.
    pub fn matches_queue(&self, path: &str) -> bool {
        let short = || {
            let (computer, rest) = path.split_once('\\')?;
            Some([rest.strip_prefix(r"private$\")?, "@", computer].concat())
        };
        self.matches(path) || short().is_some_and(|short| self.matches(&short))
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl Alternative {
    fn matches(&self, text: &[u8]) -> Option<()> {
        let same = |part: &String, text: &[u8]| part.as_bytes().eq_ignore_ascii_case(text);
        let (first, others) = self.0.split_first()?;
        let (_, rest) = text.split_at_checked(first.len()).filter(|(head, _)| same(first, head))?;
        let Some((last, middle)) = others.split_last() else {
            return rest.is_empty().then_some(());
        };
        let (mut rest, tail) = rest.split_at(rest.len().checked_sub(last.len())?);
        same(last, tail).then_some(())?;
        for part in middle.iter().filter(|part| !part.is_empty()) {
            let start = rest.windows(part.len()).position(|window| same(part, window))?;
            rest = &rest[start + part.len()..];
        }
        Some(())
    }
}

/// A pattern for queues, like `orders@hq|invoices@*`. One that no destination could match is
/// refused, since a plugin that guards nothing would look as if it worked.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct QueuePattern(Pattern);

impl QueuePattern {
    pub fn matches(&self, queue: &str) -> bool {
        self.0.matches_queue(queue)
    }

    /// Whether the message is for such a queue, or was until an earlier plugin redirected it.
    pub fn covers(&self, message: &Message) -> bool {
        self.matches(message.destination()) || self.matches(&message.original_destination())
    }
}

impl TryFrom<String> for QueuePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.replace('/', r"\");
        if text.contains(',') {
            return Err("separate queues with `|`, like orders@hq|invoices@hq".into());
        }
        let lacks_computer = |one: &&str| !one.contains(['@', '\\', '*']) || one.starts_with(r".\");
        match text.split('|').map(str::trim).find(lacks_computer) {
            Some(one) => Err(format!("`{one}` names no computer; write orders@hq or orders@*")),
            None => Ok(Self(Pattern::new(&text))),
        }
    }
}
