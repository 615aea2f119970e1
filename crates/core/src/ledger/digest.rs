//! What tells a repeat under an idempotency key from other work under the same key.

use postroad_model::{Destinations, QueueName, internal::Host};
use postroad_protocol::Send;
use ring::digest::{Context, SHA256};

use super::{decider::Decider, proposal::Work};

impl Decider<'_> {
    /// A hash of what the work sends, and where. It is stored, so the way it is made must not
    /// change.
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
            // An empty list adds nothing, not even its length, so that stored digests of messages
            // without listed properties still match.
            if let listed @ [_, ..] = draft.property_list.sender_bytes() {
                put(listed);
            }
        }
        hash.finish().as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The names in one form, so that `orders` and `ORDERS@hq` are equal on hq. The directory is
    /// not asked, since what it says of a name can change between a send and its retry.
    fn spelling<'a>(&self, queues: impl IntoIterator<Item = &'a QueueName>) -> String {
        let spell = |queue: &QueueName| match queue.locator().host() {
            Some(Host::Local) => self.view().absolute(queue).key(),
            _ => queue.key(),
        };
        let mut names: Vec<String> = queues.into_iter().map(spell).collect();
        names.sort();
        names.join("\n")
    }
}
