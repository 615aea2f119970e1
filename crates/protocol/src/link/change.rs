//! A text as its differences from an earlier one.
//!
//! Long runs that both have are named by their places. What is left of the new text is packed with
//! what is left of the old as its base. zstd alone loses its way in a megabyte of entries that look
//! alike, and spends a kilobyte on a change of ten bytes.

use std::collections::HashMap;

use bytes::Bytes;

use super::{
    directory_bytes::Wire,
    packing::{pack, unpack},
};

/// zstd does as well with a shorter run.
const SHORTEST_RUN_BYTES: usize = 4096;

/// Bytes that both texts have, and how many of each come between the run before and this one.
struct Run {
    after_text: u32,
    after_base: u32,
    length: u32,
}

impl Wire for Run {
    fn put(&self, out: &mut Vec<u8>) {
        [self.after_text, self.after_base, self.length].iter().for_each(|number| number.put(out));
    }

    fn read(bytes: &mut Bytes) -> postroad_model::Result<Self> {
        let mut number = || u32::read(bytes);
        Ok(Self { after_text: number()?, after_base: number()?, length: number()? })
    }
}

/// Neither text may be longer than a document.
pub fn pack_change(text: &[u8], base: &[u8]) -> Bytes {
    let (mut runs, mut text_left, mut base_left) = (Vec::new(), Vec::new(), Vec::new());
    let (mut text_done, mut base_done) = (0, 0);
    for (in_text, in_base, length) in common(text, base) {
        if length < SHORTEST_RUN_BYTES || in_base < base_done {
            continue;
        }
        text_left.extend_from_slice(&text[text_done..in_text]);
        base_left.extend_from_slice(&base[base_done..in_base]);
        let (after_text, after_base) = ((in_text - text_done) as u32, (in_base - base_done) as u32);
        runs.push(Run { after_text, after_base, length: length as u32 });
        (text_done, base_done) = (in_text + length, in_base + length);
    }
    text_left.extend_from_slice(&text[text_done..]);
    base_left.extend_from_slice(&base[base_done..]);
    let mut change = Vec::new();
    runs.put(&mut change);
    change.extend_from_slice(&pack(&text_left, &base_left));
    change.into()
}

/// `None` if the change is damaged, or gives more than `limit_bytes`. With a base other than its
/// own, it gives `None` or another text.
pub fn unpack_change(mut change: Bytes, base: &[u8], limit_bytes: usize) -> Option<Vec<u8>> {
    let runs = Vec::<Run>::read(&mut change).ok()?;
    let (mut unread, mut base_left, mut kept) = (base, Vec::new(), Vec::new());
    for run in &runs {
        base_left.extend_from_slice(unread.split_off(..run.after_base as usize)?);
        kept.push(unread.split_off(..run.length as usize)?);
    }
    base_left.extend_from_slice(unread);
    let room = limit_bytes.checked_sub(base.len() - base_left.len())?;
    let text_left = unpack(&change, &base_left, room)?;
    let (mut unread, mut text) = (&text_left[..], Vec::new());
    for (run, kept) in runs.iter().zip(kept) {
        text.extend_from_slice(unread.split_off(..run.after_text as usize)?);
        text.extend_from_slice(kept);
    }
    text.extend_from_slice(unread);
    Some(text)
}

/// The runs of entries that both texts have: where each begins in `text` and in `base`, and its
/// length.
fn common(text: &[u8], base: &[u8]) -> Vec<(usize, usize, usize)> {
    let places: HashMap<&[u8], usize> = entries(base).map(|(at, entry)| (entry, at)).collect();
    let mut runs: Vec<(usize, usize, usize)> = Vec::new();
    for (at, entry) in entries(text) {
        match runs.last_mut() {
            Some((in_text, in_base, length))
                if *in_text + *length == at && base[*in_base + *length..].starts_with(entry) =>
            {
                *length += entry.len();
            }
            _ => runs.extend(places.get(entry).map(|in_base| (at, *in_base, entry.len()))),
        }
    }
    runs
}

/// Cuts JSON after each object, and tells where each piece begins.
fn entries(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    text.split_inclusive(|byte| *byte == b'}')
        .scan(0, |at, entry| Some((std::mem::replace(at, *at + entry.len()), entry)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edit_is_rebuilt_exactly_and_within_its_limit_and_damage_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let base: Vec<u8> =
            (0..2000).flat_map(|n| format!(r#"{{"n":{n}}},"#).into_bytes()).collect();
        for _ in 0..100 {
            let mut text = base.clone();
            for _ in 0..random.usize(..4) {
                let [from, to] = [(); 2].map(|()| random.usize(..=text.len()));
                match random.u8(..3) {
                    0 => drop(text.drain(from.min(to)..from.max(to))),
                    1 => text.rotate_left(from),
                    _ => text.insert(from, b'}'),
                }
            }
            let change = pack_change(&text, &base);
            assert_eq!(unpack_change(change.clone(), &base, text.len()).as_ref(), Some(&text));
            assert_eq!(unpack_change(change.clone(), &base, text.len() - 1), None);
            let mut damaged = change.to_vec();
            damaged[random.usize(..change.len())] = random.u8(..);
            unpack_change(damaged.into(), &base, text.len());
        }
    }
}
