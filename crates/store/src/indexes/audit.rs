//! Checking the family against the messages.

use std::collections::BTreeMap;

use postroad_core::{Entry, Group, Key, Summary};
use postroad_model::Result;
use rocksdb::DB;

use super::{all_summaries, is_built};
use crate::{
    bodies,
    database::scan,
    format::{BodyKey, list},
    options::Family,
};

pub(crate) struct Audit<'a> {
    database: &'a DB,
    is_built: Result<bool>,
    summaries: BTreeMap<Group, Summary>,
    bodies: BTreeMap<BodyKey, u64>,
    lacks_a_listing: bool,
}

impl<'a> Audit<'a> {
    pub(crate) fn new(database: &'a DB) -> Self {
        let (summaries, bodies, lacks_a_listing) = Default::default();
        Self { database, is_built: is_built(database), summaries, bodies, lacks_a_listing }
    }

    pub(crate) fn add(&mut self, key: Key, entry: &Entry, body: Option<BodyKey>) {
        if self.is_built != Ok(true) {
            return;
        }
        self.summaries.entry(Group::of(key, entry)).or_default().add(key, entry);
        body.into_iter().for_each(|body| *self.bodies.entry(body).or_default() += 1);
        let family = Family::Indexes.of(self.database);
        let is_there = |key| matches!(self.database.get_pinned_cf(family, key), Ok(Some(_)));
        self.lacks_a_listing |= !list::keys_of(key, entry).into_iter().all(is_there);
    }

    /// What is wrong, once every message has been added.
    pub(crate) fn finish(mut self) -> Option<String> {
        match self.matches() {
            Ok(true) => None,
            Ok(false) => Some("the indexes do not match the messages".into()),
            Err(error) => Some(error.cause().into()),
        }
    }

    fn matches(&mut self) -> Result<bool> {
        if !self.is_built.clone()? {
            // The next start makes them, but for the counts of bodies.
            return Ok(!bodies::has_any(self.database)?);
        }
        // For the checksums.
        scan(self.database, Family::Indexes, |_, _| Ok(()))?;
        let mut matches = !self.lacks_a_listing;
        all_summaries(self.database, |group, stored| {
            let exact = self.summaries.remove(&group);
            matches &= exact.is_some_and(|exact| stored.summary.covers(&exact));
            Ok(())
        })?;
        for (body, holders) in &self.bodies {
            matches &= bodies::holders(self.database, body)? == *holders;
        }
        Ok(matches && self.summaries.is_empty())
    }
}
