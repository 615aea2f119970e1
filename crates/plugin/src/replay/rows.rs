//! Counts with a few examples each, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use postroad_model::MessageId;
use serde::Serialize;

const EXAMPLES: usize = 3;
/// A plugin may name another queue for each message.
const DETAILED_ROWS: usize = 1000;
/// Stands for what the rows past those would have named.
pub(super) const OTHERS: &str = "(others)";

/// How often something happened.
#[derive(Debug, Serialize)]
pub struct Row<K> {
    #[serde(flatten)]
    pub what: K,
    pub count: u64,
    /// The first few.
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub line: u64,
    pub id: Option<MessageId>,
    /// The words of a rejection or a fault, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub(super) trait Key: Ord {
    fn question(&self) -> &'static str;

    /// One of a few keys, in place of one that a plugin's answer has shaped.
    fn lumped(self) -> Self;
}

pub(super) struct Rows<K>(BTreeMap<K, (u64, Vec<Example>)>);

impl<K> Default for Rows<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Key> Rows<K> {
    pub(super) fn add(&mut self, key: K, example: Example) {
        let fits = self.0.len() < DETAILED_ROWS || self.0.contains_key(&key);
        let (count, examples) = self.0.entry(if fits { key } else { key.lumped() }).or_default();
        *count += 1;
        if examples.len() < EXAMPLES {
            examples.push(example);
        }
    }

    /// In the order of the questions, and the most frequent first.
    pub(super) fn finish(self) -> Vec<Row<K>> {
        let row = |(what, (count, examples))| Row { what, count, examples };
        let mut rows: Vec<Row<K>> = self.0.into_iter().map(row).collect();
        rows.sort_by_key(|row| (place_of(row.what.question()), Reverse(row.count)));
        rows
    }
}

pub(super) fn place_of(question: &str) -> Option<usize> {
    ["admit", "route", "arrive", "departure", "arrival"].iter().position(|it| *it == question)
}
