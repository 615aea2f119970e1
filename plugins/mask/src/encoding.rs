//! Tells text from binary, and UTF-16 from bytes.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Encoding {
    /// UTF-8, or any other that writes ASCII as it is.
    Bytes,
    Utf16 {
        big_endian: bool,
    },
}

/// Those that text does not have. Tabs, line ends, escapes and field separators are not among them.
fn is_control(unit: u16) -> bool {
    matches!(unit, 0..=8 | 0x0E..=0x1A)
}

/// Without the zeros that C and MSMQ end a string with.
pub fn unterminated(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

fn units(body: &[u8], big_endian: bool) -> impl Iterator<Item = u16> {
    let pairs = body.as_chunks().0.iter();
    pairs.map(move |pair| u16::from_le_bytes(*pair).rotate_left(8 * u32::from(big_endian)))
}

impl Encoding {
    /// The encodings in which the body is text. Without a byte order mark, both orders may be.
    pub fn possible(body: &[u8], says_text: bool) -> Vec<Self> {
        let length = unterminated(body).len();
        let even = body.len().is_multiple_of(2);
        match body {
            [0xFF, 0xFE, ..] if even => return vec![Self::Utf16 { big_endian: false }],
            [0xFE, 0xFF, ..] if even => return vec![Self::Utf16 { big_endian: true }],
            _ if !body[..length].iter().any(|byte| is_control((*byte).into())) => {
                return vec![Self::Bytes];
            }
            _ => {}
        }
        let mut possible = Vec::new();
        for big_endian in [false, true].into_iter().filter(|_| even) {
            let (mut ascii, text) = (0, &body[..length.next_multiple_of(2)]);
            let clean = units(text, big_endian).all(|unit| {
                ascii += usize::from((0x20..0x7F).contains(&unit));
                says_text || !is_control(unit)
            });
            // Most bytes can be read as Chinese, so it takes some ASCII to tell.
            if clean && ascii >= 13.min(text.len() / 4) {
                possible.push(Self::Utf16 { big_endian });
            }
        }
        possible.extend(says_text.then_some(Self::Bytes));
        possible
    }

    pub fn decode(self, body: &[u8]) -> Cow<'_, [u8]> {
        let Self::Utf16 { big_endian } = self else { return body.into() };
        let mut text = String::with_capacity(body.len() / 2);
        let letters = char::decode_utf16(units(body, big_endian));
        text.extend(letters.map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)));
        text.into_bytes().into()
    }

    pub fn encode(self, text: Vec<u8>) -> Vec<u8> {
        let Self::Utf16 { big_endian } = self else { return text };
        let mut body = Vec::with_capacity(text.len() * 2);
        for unit in String::from_utf8_lossy(&text).encode_utf16() {
            body.extend(if big_endian { unit.to_be_bytes() } else { unit.to_le_bytes() });
        }
        body
    }
}
