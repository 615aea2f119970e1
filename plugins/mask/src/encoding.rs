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

/// Passes over eight bytes at once if none is below a space.
fn has_control(bytes: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let any = |bytes: &[u8]| bytes.iter().any(|byte| is_control((*byte).into()));
    let has_low = |word: u64| word.wrapping_sub(ONES * 0x20) & !word & (ONES * 0x80) != 0;
    let (words, rest) = bytes.as_chunks();
    words.iter().any(|word| has_low(u64::from_le_bytes(*word)) && any(word)) || any(rest)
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
            _ if !has_control(&body[..length]) => {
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

    /// As UTF-8, but each half of a surrogate pair is encoded by itself. That is quicker, and brings
    /// a lone half back unchanged.
    pub fn decode(self, body: &[u8]) -> Cow<'_, [u8]> {
        let Self::Utf16 { big_endian } = self else { return body.into() };
        let mut text = Vec::with_capacity(body.len() / 2);
        for unit in units(body, big_endian) {
            let (middle, low) = ((unit >> 6) as u8 & 0x3F, unit as u8 & 0x3F | 0x80);
            match unit {
                0..0x80 => text.push(unit as u8),
                0x80..0x800 => text.extend([0xC0 | middle, low]),
                _ => text.extend([0xE0 | (unit >> 12) as u8, 0x80 | middle, low]),
            }
        }
        text.into()
    }

    /// Undoes `decode`.
    pub fn encode(self, text: Vec<u8>) -> Vec<u8> {
        let Self::Utf16 { big_endian } = self else { return text };
        let bits = |byte: u8| u16::from(byte & 0x3F);
        let (mut body, mut rest) = (Vec::with_capacity(text.len()), &text[..]);
        loop {
            let unit;
            (unit, rest) = match *rest {
                [byte @ 0..0x80, ref rest @ ..] => (byte.into(), rest),
                [high @ ..0xE0, low, ref rest @ ..] => (bits(high) << 6 | bits(low), rest),
                [high, middle, low, ref rest @ ..] => {
                    (bits(high) << 12 | bits(middle) << 6 | bits(low), rest)
                }
                _ => return body.into_flattened(),
            };
            body.push(unit.rotate_left(8 * u32::from(big_endian)).to_le_bytes());
        }
    }
}
