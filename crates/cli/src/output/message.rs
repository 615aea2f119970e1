//! A message as people see it.

use std::fmt::Write;

use postroad_model::{Class, Message, text::escape_control};
use serde_json::{Value, json};

use super::details;

const BYTES_PER_ROW: usize = 16;

/// The properties that say something, then the body, indented so that it cannot pass for them.
pub(crate) fn describe(message: &Message) -> String {
    let draft = message.properties();
    let nonzero = |number: u32| (number != 0).then_some(number);
    let marks = [
        (message.transaction().is_some(), "transactional"),
        (message.is_scheduled(), "scheduled"),
        (draft.express, "express"),
        (draft.trace, "traced"),
        (draft.encrypt, if message.is_sealed() { "sealed" } else { "encrypted" }),
        (message.is_authenticated(), "authenticated"),
        (message.in_doubt(), "in doubt: it may have been delivered"),
    ];
    let marks: Vec<_> = marks.iter().filter(|(set, _)| *set).map(|(_, mark)| *mark).collect();
    let identity = json!({
        "id": message.id(),
        "lookup_id": message.lookup_id(),
        "label": message.label(),
        "class": (message.class() != Class::NORMAL).then(|| message.class().name()),
        "reason": message.reason(),
        "sender": message.sender(),
        "destination": message.destination(),
        "sent_at": message.sent_at(),
        "deliver_at": message.deliver_at(),
    });
    let handling = json!({
        "priority": (message.transaction().is_none() && draft.priority != 3).then_some(draft.priority),
        "marks": marks.join(", "),
        "correlation_id": draft.correlation(),
        "headers": Some(message.headers()).filter(|headers| !headers.is_empty()),
        "app_specific": nonzero(draft.app_specific),
        "response_queue": draft.response_queue,
        "admin_queue": draft.admin_queue,
        "expires_in_seconds": message.time_remaining().map(|left| left.as_secs_f64()),
        "abort_count": nonzero(message.abort_count()),
        "extension_size": (!draft.extension.is_empty()).then_some(draft.extension.len()),
        "body_size": message.body().len(),
    });
    let parts = [identity, message.listed_json(), handling];
    let fields = parts.iter().filter_map(Value::as_object).flatten();
    let said = fields.filter(|(_, value)| !value.is_null() && *value != "");
    let fields: Value = said.map(|(name, value)| (name, value.clone())).collect();
    let body = match message.text() {
        Some(text) => indented(&text),
        None => hex_dump(message.body()),
    };
    details(&fields) + &body
}

fn indented(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(escape_control).collect::<Vec<_>>().join("\t");
    text.lines().map(|text| format!("    {}\n", line(text))).collect()
}

fn hex_dump(bytes: &[u8]) -> String {
    let mut dump = String::new();
    for (row, bytes) in bytes.chunks(BYTES_PER_ROW).enumerate() {
        let _ = write!(dump, "    {:08x} ", row * BYTES_PER_ROW);
        for column in 0..BYTES_PER_ROW {
            dump += if column % 8 == 0 && column > 0 { "  " } else { " " };
            let _ = match bytes.get(column) {
                Some(byte) => write!(dump, "{byte:02x}"),
                None => write!(dump, "  "),
            };
        }
        let shown = |byte: &u8| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' };
        let _ = writeln!(dump, "  |{}|", bytes.iter().map(shown).collect::<String>());
    }
    dump
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_dumps_keep_their_columns_on_a_short_last_row() {
        let rows = [
            "    00000000  00 1b ff 41 20 62 69 6e  61 72 79 20 62 6f 64 79  |...A binary body|",
            "    00000010  21                                                |!|",
        ];
        assert_eq!(hex_dump(b"\0\x1b\xffA binary body!").lines().collect::<Vec<_>>(), rows);
    }
}
