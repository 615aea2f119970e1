//! Masks card numbers, and named JSON fields and headers, before a message is stored or sent.

mod cards;
mod encoding;
mod json;
#[cfg(test)]
mod tests;

use cards::Cards;
use encoding::Encoding;
use json::FieldPath;
use postroad_guest::{
    Admission, HeaderValue, Level, Message, Pattern, Questions, QueuePattern, Router, Timestamp,
    log, metrics,
};

/// What a named field or header becomes, whatever its type and length.
const HIDDEN: &str = "***";

#[derive(serde::Deserialize)]
#[serde(default)]
struct Mask {
    destination: Option<QueuePattern>,
    cards: bool,
    keep_last: usize,
    fields: Vec<FieldPath>,
    headers: Vec<Pattern>,
    binary: Binary,
}

/// What becomes of a card number in a body that is not text.
#[derive(serde::Deserialize)]
enum Binary {
    Keep,
    Mask,
    Reject,
}

impl Default for Mask {
    fn default() -> Self {
        let (destination, fields, headers) = Default::default();
        Self { destination, cards: true, keep_last: 4, fields, headers, binary: Binary::Keep }
    }
}

/// How much of one message was masked.
#[derive(Default)]
struct Found {
    cards: u64,
    fields: u64,
    headers: u64,
}

postroad_guest::export_router!(Mask);

impl Router for Mask {
    fn configure(&mut self) -> Result<(), String> {
        if self.keep_last > 4 {
            return Err(format!("`keep-last` must be from 0 to 4, not `{}`", self.keep_last));
        }
        if !self.cards && self.fields.is_empty() && self.headers.is_empty() {
            return Err("with `cards=false` nothing is masked; name `fields` or `headers`".into());
        }
        Ok(())
    }

    fn wanted(&self) -> Questions {
        Questions::ADMIT | Questions::AFTER_REDIRECT
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        if self.destination.as_ref().is_some_and(|queues| !queues.covers(message)) {
            return Admission::Default;
        }
        let mut found = Found::default();
        if let Err(reason) = self.mask_body(message, &mut found) {
            return Admission::Reject(reason.into());
        }
        self.mask_properties(message, &mut found);
        let Found { cards, fields, headers } = found;
        let messages = (cards + fields + headers).min(1);
        for (name, amount) in
            [("messages", messages), ("cards", cards), ("fields", fields), ("headers", headers)]
        {
            if amount > 0 {
                metrics::count(name, amount);
            }
        }
        Admission::Default
    }
}

impl Mask {
    fn cards(&self) -> Option<Cards> {
        self.cards.then_some(Cards { keep_last: self.keep_last })
    }

    fn mask_properties(&self, message: &mut Message, found: &mut Found) {
        let mut masked = |text: &str| {
            String::from_utf8(self.cards()?.mask(text.as_bytes(), &mut found.cards)?).ok()
        };
        if let Some(label) = masked(message.label()) {
            message.set_label(label);
        }
        if let Some(group) = message.group().and_then(|group| masked(&group)) {
            message.set_group(Some(&group));
        }
        for (name, value) in message.headers() {
            if self.headers.iter().any(|names| names.matches(&name)) {
                message.set_header(&name, HIDDEN);
                found.headers += 1;
            } else if !matches!(value, HeaderValue::Boolean(_))
                && let Some(text) = masked(&value.into_text())
            {
                message.set_header(&name, text);
            }
        }
    }

    fn mask_body(&self, message: &mut Message, found: &mut Found) -> Result<(), &'static str> {
        let media_type = message.content_type().unwrap_or_default().to_ascii_lowercase();
        let says_json = media_type.contains("json");
        let bare = media_type.split(';').next().unwrap_or_default().trim();
        let says_text = says_json || bare.starts_with("text/") || bare.ends_with("xml");
        let body = message.body();
        let encodings = Encoding::possible(body, says_text);
        let masked = if encodings.is_empty() {
            self.mask_binary(body, found)?
        } else {
            encodings.into_iter().find_map(|encoding| {
                Some(encoding.encode(self.mask_text(&encoding.decode(body), says_json, found)?))
            })
        };
        if let Some(body) = masked {
            message.set_body(body);
        }
        Ok(())
    }

    /// None if there is nothing to mask.
    fn mask_text(&self, text: &[u8], says_json: bool, found: &mut Found) -> Option<Vec<u8>> {
        let hidden = json::hide_fields(text, &self.fields, &mut found.fields);
        let text = hidden.as_deref().unwrap_or(text);
        let masked = self.cards().and_then(|cards| {
            if json::is_json(text, says_json) {
                json::mask_cards(text, cards, &mut found.cards)
            } else {
                cards.mask(text, &mut found.cards)
            }
        });
        masked.or(hidden)
    }

    fn mask_binary(&self, body: &[u8], found: &mut Found) -> Result<Option<Vec<u8>>, &'static str> {
        let mut cards = 0;
        let Some(masked) = self.cards().and_then(|finder| finder.mask(body, &mut cards)) else {
            return Ok(None);
        };
        metrics::count("binary_with_card", 1);
        match self.binary {
            Binary::Keep => {
                log(
                    Level::Warn,
                    "a binary body seems to hold a card number, and was left as it is",
                );
                Ok(None)
            }
            Binary::Mask => {
                found.cards += cards;
                Ok(Some(masked))
            }
            Binary::Reject => Err("its binary body seems to hold a card number; leave that out"),
        }
    }
}
