//! A list in which items are found by key, however long it is.

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The hash of something that an item is looked up by. Different things may have the same one, so
/// check what is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(u64);

impl Tag {
    pub(crate) fn of(key: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(key))
    }
}

pub trait Tagged {
    /// One for each thing that it is looked up by.
    fn tags(&self) -> impl Iterator<Item = Tag>;
}

/// It is used and stored like a `Vec`. Clones share the items and the index, which is built at the
/// first lookup after a change.
#[derive(Clone)]
pub struct Indexed<T>(Arc<Shared<T>>);

#[derive(Clone)]
struct Shared<T> {
    items: Vec<T>,
    /// Each tag with the position of its item, sorted.
    index: OnceLock<Box<[(Tag, usize)]>>,
}

impl<T: Tagged> Indexed<T> {
    /// The items that have this tag, in their order.
    pub(crate) fn tagged(&self, tag: Tag) -> impl Iterator<Item = &T> {
        let Shared { items, index } = &*self.0;
        let index = index.get_or_init(|| {
            let items = items.iter().enumerate();
            let mut index: Box<[_]> =
                items.flat_map(|(at, item)| item.tags().map(move |tag| (tag, at))).collect();
            index.sort_unstable();
            index
        });
        let from_first = &index[index.partition_point(|(other, _)| *other < tag)..];
        from_first.iter().take_while(move |(other, _)| *other == tag).map(|(_, at)| &items[*at])
    }
}

impl<T> From<Vec<T>> for Indexed<T> {
    fn from(mut items: Vec<T>) -> Self {
        items.shrink_to_fit();
        Self(Arc::new(Shared { items, index: OnceLock::new() }))
    }
}

impl<T> FromIterator<T> for Indexed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Default for Indexed<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Indexed<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0.items
    }
}

impl<T: Clone> DerefMut for Indexed<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        let shared = Arc::make_mut(&mut self.0);
        shared.index.take();
        &mut shared.items
    }
}

impl<T: PartialEq> PartialEq for Indexed<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.items == other.0.items
    }
}

impl<T: Eq> Eq for Indexed<T> {}

impl<T: fmt::Debug> fmt::Debug for Indexed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.items.fmt(f)
    }
}

impl<T: Serialize> Serialize for Indexed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.items.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Indexed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Tagged for u32 {
        fn tags(&self) -> impl Iterator<Item = Tag> {
            [Tag::of(("ones", self % 10)), Tag::of(("tens", self / 10))].into_iter()
        }
    }

    #[test]
    fn a_lookup_follows_changes_to_a_list_and_not_those_to_its_clone() {
        let found = |list: &Indexed<u32>, key: (&str, u32)| -> Vec<u32> {
            list.tagged(Tag::of(key)).copied().collect()
        };
        let mut list: Indexed<u32> = vec![31, 12, 11].into();
        assert_eq!([found(&list, ("ones", 1)), found(&list, ("tens", 1))], [[31, 11], [12, 11]]);
        let before = list.clone();
        list.remove(0);
        list.push(41);
        assert_eq!([found(&list, ("ones", 1)), found(&before, ("ones", 1))], [[11, 41], [31, 11]]);
        assert!(found(&list, ("tens", 3)).is_empty());
    }
}
