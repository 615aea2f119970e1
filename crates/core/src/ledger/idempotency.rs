//! Idempotency keys: what each was used for, and how it was answered.

use std::time::Duration;

use postroad_model::{
    Destinations, MessageId, QueueName, Result, Timestamp, User, internal::Host, limits, refuse,
};
use postroad_protocol::{Committed, Send};
use ring::digest::{Context, SHA256};

use super::{Decider, Work};
use crate::{Change, Table, records::KeyRecord};

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl KeyRecord {
    /// When the week began under which a history record is filed, if it is an idempotency key's.
    pub fn week_start(key: &str) -> Option<Timestamp> {
        let week = u32::from_str_radix(key.strip_prefix("key/")?.get(..8)?, 16).ok()?;
        Some(Timestamp::default() + WEEK * week)
    }
}

impl Decider<'_> {
    /// The first answer, if the key was used before. It is a conflict if that was for other work.
    /// Work without a digest counts as a repeat of any.
    pub(super) fn earlier_outcome(
        &self,
        user: &User,
        key: &str,
        digest: Option<&str>,
    ) -> Result<Option<Committed>> {
        if key.is_empty() || key.len() > limits::IDEMPOTENCY_KEY_BYTES {
            refuse!(
                InvalidArgument,
                "an idempotency key has 1 to {} bytes, not {}",
                limits::IDEMPOTENCY_KEY_BYTES,
                key.len()
            );
        }
        let Some(KeyRecord { first, sends, digest: earlier }) = self.key_record(user, key)? else {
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

    pub(super) fn remember_outcome(
        &mut self,
        user: &User,
        key: &str,
        digest: Option<String>,
        ids: &[MessageId],
    ) {
        let week = self.week();
        if std::mem::replace(&mut self.key_week, week) != week && week > 1 {
            self.change(Change::DeleteRecords(
                Table::History,
                KeyRecord::week_prefix(0)..KeyRecord::week_prefix(week - 1),
            ));
        }
        let key = KeyRecord::key(week, user, key);
        let (first, sends) = (ids.first().copied(), ids.len() as u32);
        self.note(key, &KeyRecord { first, sends, digest });
    }

    /// Stands for what the work sends, and where. It is stored, so its recipe must not change.
    ///
    /// It leaves out what a retry may rightly change: the trace context, the two timers, which a
    /// sender may count down to a deadline, and the messages that a transaction received.
    pub(super) fn digest(&self, work: &Work) -> String {
        let mut hash = Context::new(&SHA256);
        let mut put = |field: &[u8]| {
            hash.update(&(field.len() as u64).to_le_bytes());
            hash.update(field);
        };
        for Send { to, draft } in &work.sends {
            let flags = [draft.express, draft.trace, draft.encrypt, draft.authenticate];
            let copies = [draft.journal.is_positive(), draft.journal.is_negative()];
            let responses = draft.response_queue.iter().flat_map(Destinations::queues);
            put(self.spelling(to.queues()).as_bytes());
            put(self.spelling(responses).as_bytes());
            put(self.spelling(&draft.admin_queue).as_bytes());
            put(self.spelling(&draft.dead_letter_queue).as_bytes());
            put(&[u8::from(work.transactional), draft.priority, draft.acks.bits()]);
            put(&flags.map(u8::from));
            put(&copies.map(u8::from));
            put(&draft.body_type.to_le_bytes());
            put(&draft.app_specific.to_le_bytes());
            put(draft.correlation_id.as_ref().map_or(&[], |id| &id.0));
            put(draft.label.as_bytes());
            put(&draft.extension);
            put(&draft.body);
        }
        hash.finish().as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The same for `orders` and `ORDERS@hq` on hq. The directory is not asked, since what it says
    /// of a name can change between a send and its retry.
    fn spelling<'a>(&self, queues: impl IntoIterator<Item = &'a QueueName>) -> String {
        let spell = |queue: &QueueName| match queue.locator().host() {
            Some(Host::Local) => self.view.absolute(queue).key(),
            _ => queue.key(),
        };
        let mut names: Vec<String> = queues.into_iter().map(spell).collect();
        names.sort();
        names.join("\n")
    }

    fn key_record(&self, user: &User, key: &str) -> Result<Option<KeyRecord>> {
        // Next week too: format 1 filed keys by the wall clock, which may have been set back since.
        for week in self.week().saturating_sub(1)..=self.week() + 1 {
            if let Some(record) = self.recall(&KeyRecord::key(week, user, key))? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn week(&self) -> u64 {
        self.now.as_micros() / WEEK.as_micros() as u64
    }
}
