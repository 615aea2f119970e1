//! The open list of a message's properties, which a computer carries without understanding them.

use std::{fmt, iter};

use bytes::Bytes;
use serde::Serialize;
use unsigned_varint::{decode, encode};

use crate::{Result, error, limits, refuse};

/// This much of what a source lists is part of [`limits::FIXED_PROPERTY_BYTES`]. It holds
/// `first_id` and `first_sent_at`, so that requeuing a message does not make it larger.
const UNCOUNTED_SOURCE_BYTES: usize = 32;

/// Who gives a property its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "snake_case")]
pub enum SetBy {
    /// The application that sends the message.
    Sender,
    /// The computer that it is sent on, which ignores any value from the application.
    Source,
}

/// Names a property, and says all that a computer must know of one that it has never heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    set_by: SetBy,
    number: u32,
    essential: bool,
}

impl Tag {
    /// Tags that differ in any of the three name different properties.
    pub const fn new(number: u32, set_by: SetBy, essential: bool) -> Self {
        Self { set_by, number, essential }
    }

    /// The number that the property was declared with.
    pub const fn number(self) -> u32 {
        self.number
    }

    /// Who gives the property its value.
    pub const fn set_by(self) -> SetBy {
        self.set_by
    }

    /// Whether a target that does not know the property must refuse the message.
    pub const fn is_essential(self) -> bool {
        self.essential
    }

    fn code(self) -> u64 {
        let from_source = self.set_by == SetBy::Source;
        u64::from(self.number) << 2 | u64::from(from_source) << 1 | u64::from(self.essential)
    }

    fn from_code(code: u64) -> Option<Self> {
        let set_by = if code & 2 == 0 { SetBy::Sender } else { SetBy::Source };
        Some(Self::new((code >> 2).try_into().ok()?, set_by, code & 1 == 1))
    }
}

/// Properties as tags with bytes, kept in the one form that is stored, sent and signed.
///
/// Each is its tag, the length of its value, and the value; both numbers are LEB128, as short as
/// can be. The sender's come first and the source's last, each in rising order with no tag twice.
/// So equal lists have equal bytes, and an empty list costs nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PropertyList(Bytes);

impl PropertyList {
    /// Checks the form of a list, and none of its values. It shares the memory of `bytes`.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        let (mut rest, mut previous, mut counts) = (&bytes[..], None, [0; 2]);
        while !rest.is_empty() {
            let (tag, _) = take_property(&mut rest)
                .ok_or_else(|| error!(Protocol, "a list of properties is damaged"))?;
            if previous.replace(tag) >= Some(tag) {
                refuse!(Protocol, "property {} is out of order or listed twice", tag.number);
            }
            counts[tag.set_by as usize] += 1;
            if counts[tag.set_by as usize] > limits::LISTED_PROPERTIES {
                refuse!(Protocol, "a list has more than {} properties", limits::LISTED_PROPERTIES);
            }
        }
        Ok(Self(bytes))
    }

    /// The whole list.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The start of the list, which holds what the sender set, and is a list itself.
    pub fn sender_bytes(&self) -> &[u8] {
        &self.0[..self.offset_of(Tag::new(0, SetBy::Source, false))]
    }

    /// Whether there is no property.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the list adds to the size of its message.
    pub fn size(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.sender_bytes().len().max(self.0.len().saturating_sub(UNCOUNTED_SOURCE_BYTES))
    }

    /// Every property, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Tag, Bytes)> {
        let mut rest = &self.0[..];
        iter::from_fn(move || take_property(&mut rest))
            .map(|(tag, value)| (tag, self.0.slice_ref(value)))
    }

    /// The value of a property.
    pub fn get(&self, tag: Tag) -> Option<Bytes> {
        let (found, value) = take_property(&mut &self.0[self.offset_of(tag)..])?;
        (found == tag).then(|| self.0.slice_ref(value))
    }

    /// Adds a property, or replaces its value.
    pub fn set(&mut self, tag: Tag, value: &[u8]) {
        let (before, mut after) = self.0.split_at(self.offset_of(tag));
        if self.get(tag).is_some() {
            take_property(&mut after);
        }
        let (mut code, mut length) = (encode::u64_buffer(), encode::u64_buffer());
        let code = encode::u64(tag.code(), &mut code);
        let length = encode::u64(value.len() as u64, &mut length);
        self.0 = [before, code, length, value, after].concat().into();
    }

    /// Like [`set`](Self::set), but an empty value removes the property.
    pub(crate) fn set_or_remove(&mut self, tag: Tag, value: &[u8]) {
        if !value.is_empty() {
            self.set(tag, value);
        } else if self.get(tag).is_some() {
            let (before, mut after) = self.0.split_at(self.offset_of(tag));
            take_property(&mut after);
            self.0 = [before, after].concat().into();
        }
    }

    /// Removes what a source set.
    pub fn keep_only_senders(&mut self) {
        self.0.truncate(self.sender_bytes().len());
    }

    /// Where the property with this tag begins, or would.
    fn offset_of(&self, tag: Tag) -> usize {
        let mut rest = &self.0[..];
        loop {
            let offset = self.0.len() - rest.len();
            if take_property(&mut rest).is_none_or(|(next, _)| next >= tag) {
                return offset;
            }
        }
    }
}

impl fmt::Debug for PropertyList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

fn take_property<'a>(rest: &mut &'a [u8]) -> Option<(Tag, &'a [u8])> {
    let tag = Tag::from_code(take_number(rest)?)?;
    let length = take_number(rest)?.try_into().ok()?;
    Some((tag, rest.split_off(..length)?))
}

fn take_number(rest: &mut &[u8]) -> Option<u64> {
    /// The decoder drops the high bits of a tenth byte, which would give a number two forms.
    const MAX_BYTES: usize = 9;
    let (number, after) = decode::u64(rest).ok()?;
    let length = rest.len() - after.len();
    *rest = after;
    (length <= MAX_BYTES).then_some(number)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn tag() -> impl Strategy<Value = Tag> {
        let number = prop_oneof![0..4u32, any::<u32>()];
        let set_by = prop_oneof![Just(SetBy::Sender), Just(SetBy::Source)];
        (number, set_by, any::<bool>()).prop_map(|(n, by, essential)| Tag::new(n, by, essential))
    }

    #[test]
    fn a_list_has_one_form() {
        let mut list = PropertyList::default();
        list.set(Tag::new(1, SetBy::Source, false), b"s");
        list.set(Tag::new(40, SetBy::Sender, true), b"");
        list.set(Tag::new(2, SetBy::Sender, false), b"ab");
        assert_eq!(list.as_bytes(), b"\x08\x02ab\xA1\x01\x00\x06\x01s");

        let refusal = |bytes: &[u8]| PropertyList::from_bytes(bytes.to_vec().into()).unwrap_err();
        for (bytes, words) in [
            (&b"\x08\x00\x08\x00"[..], "listed twice"),
            (b"\x06\x00\x08\x00", "out of order"),
            (b"\x08\x02a", "damaged"),
            (b"\x88\x00\x00", "damaged"),
            (b"\x88\x80\x80\x80\x80\x80\x80\x80\x80\x02\x00", "damaged"),
            (b"\x80\x80\x80\x80\x80\x01\x00", "damaged"),
        ] {
            assert!(refusal(bytes).message().contains(words), "{bytes:?}");
        }
        for number in 100..=100 + limits::LISTED_PROPERTIES as u32 {
            list.set(Tag::new(number, SetBy::Source, false), b"");
        }
        assert!(refusal(list.as_bytes()).message().contains("more than 64"));
    }

    #[test]
    fn every_byte_counts_but_the_first_few_of_the_source() {
        let mut list = PropertyList::default();
        list.set(Tag::new(9, SetBy::Source, false), &[0; 30]);
        assert_eq!(list.size(), 0);
        list.set(Tag::new(9, SetBy::Sender, false), &[0; 10]);
        assert_eq!(list.size(), 12);
        list.set(Tag::new(10, SetBy::Source, false), &[0; 100]);
        assert_eq!(list.size(), 12 + 102);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_list_is_a_sorted_map(changes in vec((tag(), vec(any::<u8>(), 0..200)), 0..12)) {
            let mut list = PropertyList::default();
            changes.iter().for_each(|(tag, value)| list.set(*tag, value));
            let mut map: BTreeMap<_, Bytes> =
                changes.into_iter().map(|(tag, value)| (tag, value.into())).collect();
            assert!(list.iter().eq(map.clone()));
            assert!(map.iter().all(|(tag, value)| list.get(*tag).as_ref() == Some(value)));
            assert_eq!(PropertyList::from_bytes(list.as_bytes().to_vec().into()).unwrap(), list);

            list.keep_only_senders();
            map.retain(|tag, _| tag.set_by() == SetBy::Sender);
            assert!(list.iter().eq(map));
        }

        #[test]
        fn any_bytes_are_refused_or_are_the_only_form_of_their_list(
            bytes in vec(prop_oneof![0..4u8, any::<u8>()], 0..12),
        ) {
            if let Ok(list) = PropertyList::from_bytes(bytes.into()) {
                let mut rebuilt = PropertyList::default();
                list.iter().for_each(|(tag, value)| rebuilt.set(tag, &value));
                assert_eq!(rebuilt, list);
            }
        }
    }
}
