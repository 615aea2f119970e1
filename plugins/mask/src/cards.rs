//! Finds card numbers in text, in one pass.

use std::ops::Range;

const DIGITS_MIN: usize = 13;
const DIGITS_MAX: usize = 19;
/// Every group of a card number but its last has this many digits. Lists of small numbers do not.
const GROUP_DIGITS_MIN: usize = 4;
const GROUPS_MAX: usize = 5;

#[derive(Clone, Copy)]
pub struct Cards {
    pub keep_last: usize,
}

impl Cards {
    /// The text with `*` for the digits of each card number, or None if it has none.
    pub fn mask(self, text: &[u8], count: &mut u64) -> Option<Vec<u8>> {
        if text.len() < DIGITS_MIN { None } else { self.mask_all(text, count) }
    }

    /// Apart from its caller, which JSON calls for every small value.
    #[inline(never)]
    fn mask_all(self, text: &[u8], count: &mut u64) -> Option<Vec<u8>> {
        let mut masked: Option<Vec<u8>> = None;
        // The latest stretch that has no digits left.
        let mut done = 0..0;
        find(text, |card| {
            let masked = masked.get_or_insert_with(|| text.to_vec());
            let mut end = card.end;
            for _ in 0..self.keep_last {
                end -= if text[end - 1].is_ascii_digit() { 1 } else { 2 };
            }
            // Readings that overlap are all masked, since any of them may be the real card.
            *count += u64::from(card.start >= done.end);
            let start = if done.contains(&card.start) { done.end } else { card.start };
            for byte in masked[start..end].iter_mut().filter(|byte| **byte >= b'0') {
                *byte = b'*';
            }
            done = if start == card.start { start..end } else { done.start..end };
        });
        masked
    }
}

/// A run of digits.
#[derive(Clone, Copy, Default)]
struct Group {
    start: usize,
    digits: usize,
    /// Its part of Luhn's sum, if an even number of digits follow it and if an odd number do.
    sums: [u32; 2],
}

/// Reports each card number, in the order of their ends.
fn find(text: &[u8], mut found: impl FnMut(Range<usize>)) {
    // The latest groups that are joined by single spaces or hyphens, in a ring.
    let (mut groups, mut joined, mut end) = ([Group::default(); 8], 0, 0);
    let (mut at, mut word_end) = (0, 0);
    while let Some(skipped) = text[at..].iter().position(u8::is_ascii_digit) {
        let start = at + skipped;
        at = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = at - start;
        if start != end + 1 || !matches!(text[end], b' ' | b'-') {
            joined = 0;
        }
        end = at;
        if digits > DIGITS_MAX || digits < GROUP_DIGITS_MIN && joined == 0 {
            joined = 0;
            continue;
        }
        if start >= word_end {
            let is_id;
            (word_end, is_id) = hex_word(text, start, at);
            if is_id {
                (at, joined) = (word_end, 0);
                continue;
            }
        }
        if digits >= DIGITS_MIN && matches!(text[..start], [.., b'0'..=b'9', b'.']) {
            // The fraction of a decimal number.
            continue;
        }
        groups[joined % 8] = Group { start, digits, sums: luhn_sums(&text[start..at]) };
        joined += 1;
        let (mut length, mut sum) = (0, 0);
        for back in 1..=joined.min(GROUPS_MAX) {
            let first = &groups[(joined - back) % 8];
            sum += first.sums[length % 2];
            length += first.digits;
            if length > DIGITS_MAX {
                break;
            }
            if length >= DIGITS_MIN && sum % 10 == 0 && is_issued(&text[first.start..at], length) {
                found(first.start..at);
            }
        }
        if digits < GROUP_DIGITS_MIN {
            joined = 0;
        }
    }
}

fn luhn_sums(digits: &[u8]) -> [u32; 2] {
    const DOUBLED: [u8; 16] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9, 0, 0, 0, 0, 0, 0];
    digits.iter().fold([0, 0], |[even, odd], byte| {
        let digit = byte & 15;
        [odd + u32::from(digit), even + u32::from(DOUBLED[usize::from(digit)])]
    })
}

/// Whether a card network has numbers that begin like this and have this length. One number in
/// ten passes Luhn's check, so this is what spares timestamps and most ids.
fn is_issued(card: &[u8], length: usize) -> bool {
    match (card[0], card[1], length) {
        (b'4', _, 13) | (b'5', b'0' | b'6'..=b'8', 13) => !is_barcode(card),
        (b'4', _, 16 | 19)
        | (b'5', b'1'..=b'5', 16)
        | (b'5', b'0' | b'6'..=b'8', 14..=19)
        | (b'2', b'2'..=b'7', 16)
        | (b'2', b'2', 17..=19)
        | (b'3', b'4' | b'7', 15)
        | (b'3', b'0' | b'6' | b'8' | b'9', 14..=19)
        | (b'3', b'1' | b'5', 16..=19)
        | (b'6', _, 16..=19)
        | (b'8', b'1' | b'2', 16..=19) => true,
        _ => false,
    }
}

/// Whether it has the check digit of an EAN-13. Those are common, and cards of 13 digits are rare.
fn is_barcode(card: &[u8]) -> bool {
    let weighted = card.iter().zip([1, 3].iter().cycle());
    card.len() == 13 && weighted.map(|(byte, by)| u32::from(byte & 15) * by).sum::<u32>() % 10 == 0
}

/// Where the word of hex digits and hyphens around some digits ends, and whether it is a UUID or a
/// hash. Those hold what looks like a card number now and then.
fn hex_word(text: &[u8], start: usize, end: usize) -> (usize, bool) {
    let belongs = |byte: &&u8| byte.is_ascii_hexdigit() || **byte == b'-';
    let start = start - text[..start].iter().rev().take_while(belongs).count();
    let end = end + text[end..].iter().take_while(belongs).count();
    let word = &text[start..end];
    if word.len() < 32 {
        return (end, false);
    }
    // A prefix like `id-` is no part of it.
    let uuid = word.last_chunk::<36>().filter(|_| word.len() <= 48);
    let dashed = |(index, byte): (usize, &u8)| (*byte == b'-') == matches!(index, 8 | 13 | 18 | 23);
    let is_uuid = uuid.is_some_and(|uuid| uuid.iter().enumerate().all(dashed));
    let is_hash = || !word.contains(&b'-') && word.iter().any(u8::is_ascii_alphabetic);
    (end, is_uuid || is_hash())
}
