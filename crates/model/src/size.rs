//! What a message counts toward its limit, toward quotas, and toward budgets of memory.

use crate::{Destinations, Draft, QueueName, User, envelope::Envelope, limits};

/// About what a queue name takes in memory beside its text, which it holds twice.
const PARSED_NAME_BYTES: usize = 160;

impl Draft {
    /// The size that [`limits::MESSAGE_BYTES`] bounds: the body, the extension, the label and any
    /// property without a field here, plus [`limits::FIXED_PROPERTY_BYTES`] for the rest. Quotas
    /// also count the names that are stored with the message, beyond [`limits::UNCOUNTED_NAME_BYTES`].
    pub fn size(&self) -> usize {
        let properties = self.extension.len() + self.label.len() + self.property_list.size();
        self.body.len() + properties + limits::FIXED_PROPERTY_BYTES
    }

    /// About how much memory it holds. Short names take far more than their text.
    #[doc(hidden)]
    pub fn memory_size(&self) -> usize {
        self.size() + self.tracestate.as_ref().map_or(0, String::len) + memory_of(self.queues())
    }

    fn queues(&self) -> impl Iterator<Item = &QueueName> {
        let responses = self.response_queue.iter().flat_map(Destinations::queues);
        responses.chain(&self.admin_queue).chain(&self.dead_letter_queue)
    }
}

impl Destinations {
    /// About how much memory it holds beyond its first name, which a message's fixed size covers.
    #[doc(hidden)]
    pub fn memory_size(&self) -> usize {
        memory_of(self.queues().iter().skip(1))
    }
}

impl Envelope {
    /// What it counts toward quotas and batches.
    pub fn size(&self) -> usize {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            draft,
            destination,
            destination_list,
            source_name,
            sender,
            on_behalf_of,
            reason,
            report_queue,
            signature,
            id: _,
            class: _,
            source: _,
            sent_at: _,
            transaction: _,
            sealed: _,
        } = self;
        let listed = destination_list.iter().flat_map(Destinations::queues);
        let queues = draft.queues().chain([destination]).chain(listed).chain(report_queue);
        let texts = [
            Some(source_name.as_str()),
            Some(sender.as_str()),
            on_behalf_of.as_ref().map(User::as_str),
            reason.as_deref(),
            draft.tracestate.as_deref(),
        ];
        let texts = queues.map(QueueName::as_str).chain(texts.into_iter().flatten());
        let rest = texts.map(str::len).sum::<usize>() + signature.as_ref().map_or(0, |it| it.len());
        draft.size() + rest.saturating_sub(limits::UNCOUNTED_NAME_BYTES)
    }

    /// About how much memory it holds.
    pub fn memory_size(&self) -> usize {
        self.draft.memory_size()
            + self.destination_list.as_ref().map_or(0, Destinations::memory_size)
            + self.reason.as_ref().map_or(0, String::len)
            + self.signature.as_ref().map_or(0, |signature| signature.len())
    }
}

fn memory_of<'a>(queues: impl Iterator<Item = &'a QueueName>) -> usize {
    queues.map(|queue| PARSED_NAME_BYTES + 2 * queue.as_str().len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Class, MessageId, Timestamp};

    /// Its destination, source and sender take exactly the bytes that are not counted.
    fn envelope() -> Envelope {
        let id = MessageId::from_bytes([1; 20]);
        Envelope {
            id,
            class: Class::NORMAL,
            draft: Draft::from("body"),
            destination: format!(r"hq\{}", "q".repeat(115)).parse().unwrap(),
            destination_list: None,
            source: id.computer,
            source_name: "hq".into(),
            sender: "admin@hq".parse().unwrap(),
            on_behalf_of: None,
            reason: None,
            sent_at: Timestamp::default(),
            transaction: None,
            report_queue: None,
            sealed: false,
            signature: None,
        }
    }

    #[test]
    fn all_that_is_stored_with_a_message_counts_toward_quotas_but_not_toward_its_limit() {
        let grown_by = |change: &dyn Fn(&mut Envelope)| {
            let mut changed = envelope();
            change(&mut changed);
            assert_eq!(changed.draft.size(), 260);
            changed.size() - 260
        };
        let (one, two) = (|| r"hq\abc".parse().ok(), || r"hq\abc,hq\defg".parse().ok());
        assert_eq!(grown_by(&|_| ()), 0);
        assert_eq!(grown_by(&|it| it.destination = one().unwrap()), 0);
        assert_eq!(grown_by(&|it| it.destination_list = two()), 13);
        assert_eq!(grown_by(&|it| it.draft.response_queue = two()), 13);
        assert_eq!(grown_by(&|it| it.draft.admin_queue = one()), 6);
        assert_eq!(grown_by(&|it| it.draft.dead_letter_queue = one()), 6);
        assert_eq!(grown_by(&|it| it.report_queue = one()), 6);
        assert_eq!(grown_by(&|it| it.source_name.push('2')), 1);
        assert_eq!(grown_by(&|it| it.sender = "admin22@hq".parse().unwrap()), 2);
        assert_eq!(grown_by(&|it| it.on_behalf_of = "ann@hq".parse().ok()), 6);
        assert_eq!(grown_by(&|it| it.reason = Some("é".into())), 2);
        assert_eq!(grown_by(&|it| it.draft.tracestate = Some("a=b".into())), 3);
        assert_eq!(grown_by(&|it| it.signature = Some(vec![0; 64].into())), 64);
    }
}
