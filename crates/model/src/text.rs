//! Reading text as people save it, and showing theirs without letting it act.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Result, refuse};

/// The encoding of a file that begins with these bytes, and the length of its byte order mark.
///
/// UTF-16 without a mark is recognized by the zero bytes beside its first two characters.
pub fn detect_encoding(start: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(start).unwrap_or(match start {
        [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    })
}

/// Decodes a file saved as UTF-8 or UTF-16, with or without a byte order mark.
/// Every kind of line ending becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (encoding, mark) = detect_encoding(bytes);
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if damaged {
        let line = text.lines().take_while(|line| !line.contains('\u{FFFD}')).count() + 1;
        refuse!(
            InvalidArgument,
            "line {line} is not valid {}; save the file as UTF-8",
            encoding.name()
        );
    }
    Ok(text.trim_start_matches('\u{FEFF}').to_owned())
}

/// Makes text safe for one line of a terminal or log, by spelling out control characters and
/// those that change the direction of text.
pub fn harmless(text: &str) -> Cow<'_, str> {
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
            "a=é\rb\r".into(),
            utf16("\u{FEFF}a=é\r\nb\r\n", u16::to_le_bytes),
            utf16("a=é\nb\n", u16::to_le_bytes),
            utf16("\u{FEFF}a=é\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&saved).unwrap(), "a=é\nb\n");
        }
        assert!(decode(b"ok\ncaf\xE9\n").unwrap_err().message().starts_with("line 2 "));
    }

    #[test]
    fn escapes_and_direction_marks_are_spelt_out() {
        assert_eq!(harmless("a\x1b[2J\n\u{202E}é\\"), r"a\u{1b}[2J\n\u{202e}é\");
    }
}
