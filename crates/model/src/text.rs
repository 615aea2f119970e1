//! Reading text as people save it, and showing theirs without letting it act.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use crate::{Error, Result, error, refuse};

/// Decodes a file saved as UTF-8, or as UTF-16 with a byte order mark. CRLF becomes LF.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, damaged) = UTF_8.decode(bytes);
    let line_of = |offset| line_at(&text, offset);
    if let Some(offset) = text.find('\0') {
        refuse!(InvalidArgument, "line {}: {}", line_of(offset), has_nul());
    }
    if damaged {
        let line = line_of(text.find('\u{FFFD}').unwrap_or_default());
        refuse!(InvalidArgument, "line {line}: {}", is_damaged(encoding));
    }
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"))
}

/// The number of the line that holds this byte, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() + 1
}

/// Refuses a line with a NUL byte.
pub fn has_nul() -> Error {
    error!(
        InvalidArgument,
        "the line has a NUL byte, so this is binary data or UTF-16 without a byte order mark; save the file as UTF-8"
    )
}

/// Refuses a line that does not decode.
pub fn is_damaged(encoding: &'static Encoding) -> Error {
    error!(InvalidArgument, "the line is not valid {}; save the file as UTF-8", encoding.name())
}

/// The cure, if a line of TOML or JSON that looks right has one of the usual reasons not to parse.
pub fn unseen_mistake(line: &str) -> Option<&'static str> {
    if line.contains('\r') {
        Some("save the file with LF or CRLF line endings, not CR alone")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("replace the typographic quotes with straight ones")
    } else if line.contains(['\u{A0}', '\u{202F}', '\u{200B}']) {
        Some("retype the line, which has an invisible character or a non-breaking space")
    } else {
        None
    }
}

/// Makes text safe for one line of a terminal or log, by spelling out control characters and
/// those that change the direction of text.
pub fn escape_control(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if acts(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

fn acts(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// The length of text as MSMQ counts it, in UTF-16 code units.
pub fn characters(text: &str) -> usize {
    text.encode_utf16().count()
}

/// A size for people, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_the_same_however_saved() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(order).collect()
        };
        for saved in [
            "a=é\nb\n".into(),
            "\u{FEFF}a=é\r\nb\r\n".into(),
            utf16("\u{FEFF}a=é\r\nb\r\n", u16::to_le_bytes),
            utf16("\u{FEFF}a=é\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&saved).unwrap(), "a=é\nb\n");
        }
        assert!(decode(b"ok\ncaf\xE9\n").unwrap_err().message().starts_with("line 2: "));
        assert_eq!(decode(b"a\rb\r\n").unwrap(), "a\rb\n");
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert!(decode(&utf16("é=a\n", order)).unwrap_err().message().contains("NUL"));
        }
    }

    #[test]
    fn escapes_and_direction_marks_are_spelt_out() {
        assert_eq!(escape_control("a\x1b[2J\n\u{202E}é\\"), r"a\u{1b}[2J\n\u{202e}é\");
    }
}
