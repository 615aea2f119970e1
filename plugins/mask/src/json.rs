//! Masks within JSON, so that it stays valid and all else stays as it was written.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};
use serde::de::IgnoredAny;

use crate::HIDDEN;
use crate::cards::Cards;
use crate::encoding::unterminated;

/// Like `cvv` or `customer.email`. It may begin at any depth, and arrays add nothing to a path.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub struct FieldPath(Vec<String>);

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.contains(['*', '|']) || path.split('.').any(str::is_empty) {
            return Err(format!("`{path}` is no path; write a list like cvv,customer.email"));
        }
        Ok(Self(path.split('.').map(Into::into).collect()))
    }
}

impl FieldPath {
    fn ends(&self, keys: &[Cow<[u8]>]) -> bool {
        let mut pairs = self.0.iter().rev().zip(keys.iter().rev());
        self.0.len() <= keys.len()
            && pairs.all(|(own, key)| key.eq_ignore_ascii_case(own.as_bytes()))
    }
}

/// The text with some parts replaced, from left to right.
struct Rewrite<'a> {
    text: &'a [u8],
    written: Vec<u8>,
    done: usize,
}

impl<'a> Rewrite<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { text, written: Vec::new(), done: 0 }
    }

    fn replace(&mut self, part: Range<usize>, with: &[&[u8]]) {
        self.written.extend_from_slice(&self.text[self.done..part.start]);
        with.iter().for_each(|piece| self.written.extend_from_slice(piece));
        self.done = part.end;
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        (self.done > 0).then(|| {
            self.written.extend_from_slice(&self.text[self.done..]);
            self.written
        })
    }
}

/// Without a byte order mark, white space and closing zeros.
fn content(text: &[u8]) -> &[u8] {
    unterminated(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).trim_ascii()
}

/// Whether it is one JSON value, or objects one after another. A bare number is JSON only if the
/// content type says so.
pub fn is_json(text: &[u8], says_json: bool) -> bool {
    let text = content(text);
    if !says_json && !matches!(text.first(), Some(b'{' | b'[' | b'"')) {
        return false;
    }
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    while let Some(Ok(_)) = values.next() {
        match text[values.byte_offset()..].trim_ascii_start().first() {
            None => return true,
            Some(b'{' | b'[') => {}
            Some(_) => break,
        }
    }
    false
}

/// Just past the string that opens at `start`.
fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            // A search pays only in a long string.
            _ if at - start < 16 => at += 1,
            _ => at += memchr2(b'"', b'\\', &text[at..]).unwrap_or(text.len() - at),
        }
    }
    text.len()
}

/// Just past the value that begins at `start`.
fn value_end(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b',' | b'}' | b']' | b'\r' | b'\n' if depth == 0 => break,
            b'"' => at = string_end(text, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    start + text[start..at].trim_ascii_end().len()
}

/// Replaces the values of the named fields. It asks for no valid JSON, so that a body which is cut
/// short gives nothing away.
pub fn hide_fields(text: &[u8], fields: &[FieldPath], count: &mut u64) -> Option<Vec<u8>> {
    if fields.is_empty() || !matches!(content(text).first(), Some(b'{' | b'[')) {
        return None;
    }
    // The latest key of each object that is open.
    let mut keys: Vec<Cow<[u8]>> = Vec::new();
    let (mut rewrite, mut at, mut string) = (Rewrite::new(text), 0, &text[..0]);
    let text = unterminated(text);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b'{' if text.get(at) == Some(&b'{') => {}
            b'{' => keys.push(Cow::Borrowed(&[])),
            b'}' => _ = keys.pop(),
            b'"' => {
                let start = at - 1;
                at = string_end(text, start);
                string = &text[start..at];
            }
            b':' if !string.is_empty() => {
                let Some(key) = keys.last_mut() else { continue };
                *key = unquoted(std::mem::take(&mut string));
                if fields.iter().any(|field| field.ends(&keys)) {
                    let start = text.len() - text[at..].trim_ascii_start().len();
                    at = value_end(text, start);
                    if !matches!(&text[start..at], b"" | b"null") {
                        rewrite.replace(start..at, &[b"\"", HIDDEN.as_bytes(), b"\""]);
                        *count += 1;
                    }
                }
            }
            _ => {}
        }
    }
    rewrite.finish()
}

fn unquoted(string: &[u8]) -> Cow<'_, [u8]> {
    match string {
        // No other escape stands for what a name is made of.
        [b'"', plain @ .., b'"'] if !plain.windows(2).any(|it| matches!(it, br"\u" | br"\/")) => {
            plain.into()
        }
        _ => serde_json::from_slice::<String>(string).unwrap_or_default().into_bytes().into(),
    }
}

/// Masks the card numbers in valid JSON. One that is a JSON number becomes a string.
pub fn mask_cards(text: &[u8], cards: Cards, count: &mut u64) -> Option<Vec<u8>> {
    let (mut rewrite, mut at) = (Rewrite::new(text), 0);
    while let Some(byte) = text.get(at) {
        let start = at;
        match byte {
            b'"' => {
                at = string_end(text, start);
                if let Some(masked) = mask_string(&text[start..at], cards, count) {
                    rewrite.replace(start..at, &[&masked]);
                }
            }
            b'-' | b'0'..=b'9' => {
                let belongs =
                    |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                at += text[start..].iter().take_while(belongs).count();
                if let Some(masked) = cards.mask(&text[start..at], count) {
                    rewrite.replace(start..at, &[b"\"", &masked, b"\""]);
                }
            }
            _ => at += 1,
        }
    }
    rewrite.finish()
}

/// An escape like `\u00e9` has digits that are none, and one like `\u0034` is a digit.
fn mask_string(string: &[u8], cards: Cards, count: &mut u64) -> Option<Vec<u8>> {
    if string.len() < 13 || !string.contains(&b'\\') {
        return cards.mask(string, count);
    }
    // The same string without escapes for what a card is made of, and where the other codes are.
    let (mut plain, mut codes) = (Vec::with_capacity(string.len()), Vec::new());
    let mut rest = string;
    while let Some(at) = memchr(b'\\', rest) {
        plain.extend_from_slice(&rest[..at]);
        let (escape, after) = rest[at..].split_at(if rest[at + 1] == b'u' { 6 } else { 2 });
        match escape[1..] {
            [b'u', b'0', b'0', b'3', digit @ b'0'..=b'9'] => plain.push(digit),
            [b'u', b'0', b'0', b'2', b'0'] => plain.push(b' '),
            [b'u', b'0', b'0', b'2', b'd' | b'D'] => plain.push(b'-'),
            [b'u', a, b, c, d] => {
                codes.push((plain.len() + 2, [a, b, c, d]));
                plain.extend_from_slice(br"\u????");
            }
            _ => plain.extend_from_slice(escape),
        }
        rest = after;
    }
    plain.extend_from_slice(rest);
    let mut masked = cards.mask(&plain, count)?;
    codes.into_iter().for_each(|(at, code)| masked[at..at + 4].copy_from_slice(&code));
    Some(masked)
}
