//! Idempotency keys: what each was used for, and how it was answered.

use postroad_model::{MessageId, Result, Timestamp, User, limits, refuse};
use postroad_protocol::Committed;

use super::batch::{History, OpenBatch};
use crate::records::KeyRecord;

/// Keys are filed in the history table by week, and kept through the week after.
#[derive(Debug, Default)]
pub(crate) struct IdempotencyKeys {
    /// The week in which old keys were last dropped.
    swept_in: u64,
}

/// A key as it is used by one piece of work.
pub(crate) struct KeyUse<'a> {
    pub(crate) user: &'a User,
    pub(crate) key: &'a str,
    /// A hash of what the work sends. Work without one counts as a repeat of whatever used the key.
    pub(crate) digest: Option<&'a str>,
}

impl IdempotencyKeys {
    /// The first answer, if the key was used before. It is a conflict if that was for other work.
    pub(crate) fn earlier_outcome(
        history: History<'_>,
        now: Timestamp,
        KeyUse { user, key, digest }: KeyUse<'_>,
    ) -> Result<Option<Committed>> {
        if key.is_empty() || key.len() > limits::IDEMPOTENCY_KEY_BYTES {
            refuse!(
                InvalidArgument,
                "an idempotency key has 1 to {} bytes, not {}",
                limits::IDEMPOTENCY_KEY_BYTES,
                key.len()
            );
        }
        let mut weeks = KeyRecord::week(now).saturating_sub(1)..=KeyRecord::week(now);
        let record =
            weeks.find_map(|week| history.get(&KeyRecord::key(week, user, key)).transpose());
        let Some(KeyRecord { first, sends, digest: earlier }) = record.transpose()? else {
            return Ok(None);
        };
        if digest.zip(earlier).is_some_and(|(now, earlier)| now != earlier) {
            let used_for = match first {
                Some(id) => format!("other destinations or content, beginning with message {id}"),
                None => "a commit that sent nothing".into(),
            };
            refuse!(
                IdempotencyConflict,
                "the idempotency key {key:?} was used for {used_for}; use a new key for new messages"
            );
        }
        let nth = |n| first.map(|id| MessageId { counter: id.counter.wrapping_add(n), ..id });
        let ids = (0..sends).filter_map(nth).collect();
        Ok(Some(Committed { ids, repeated: true, warnings: Vec::new() }))
    }

    /// Notes the ids that the work's sends were given, which follow each other.
    pub(crate) fn remember(
        &mut self,
        batch: &mut OpenBatch,
        now: Timestamp,
        KeyUse { user, key, digest }: KeyUse<'_>,
        ids: &[MessageId],
    ) {
        let week = KeyRecord::week(now);
        if std::mem::replace(&mut self.swept_in, week) != week && week > 1 {
            batch.forget_all(KeyRecord::week_prefix(0)..KeyRecord::week_prefix(week - 1));
        }
        let (first, sends) = (ids.first().copied(), ids.len() as u32);
        let record = KeyRecord { first, sends, digest: digest.map(str::to_owned) };
        batch.note(KeyRecord::key(week, user, key), &record);
    }
}
