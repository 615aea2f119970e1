//! A request that has been read, and the import that it becomes.

use postroad_client::{
    Acks, Draft, Error, QueueName,
    front_door::{FollowUp, Import, Sequenced, When},
};

use crate::{
    hosts::Address,
    receipt::{Note, Receipt},
};

#[derive(Debug)]
pub(crate) struct Letter {
    /// The import, but for its sequence and its receipts.
    pub(crate) base: Import,
    /// The queue's URL, as the sender spelt it.
    pub(crate) url: String,
    /// Present if the message is transactional.
    pub(crate) stream: Option<InStream>,
    pub(crate) delivery_receipt: Option<Address>,
    pub(crate) commitment_receipt: Option<Address>,
    /// The outcomes that a commitment receipt is wanted for.
    pub(crate) commitment_outcomes: Acks,
    /// What the operator should know.
    pub(crate) warnings: Vec<String>,
}

/// What a transactional message says about its stream.
#[derive(Clone, Debug, Default)]
pub(crate) struct InStream {
    /// The producer is the sender's outgoing queue, which has one stream at a time.
    pub(crate) sequenced: Sequenced,
    /// The stream's id, as the sender spelt it.
    pub(crate) id: String,
    /// Only a stream's first message has it.
    pub(crate) receipts_to: Option<Address>,
    /// Why the stream cannot begin until the operator acts.
    pub(crate) hindrance: Option<Error>,
    /// Whether the sender keeps a copy until it hears how the message left its queue.
    pub(crate) wants_final_receipt: bool,
}

impl Letter {
    pub(crate) fn new(queue: QueueName, url: String) -> Self {
        Self {
            base: Import::new(queue, Draft::default().express(true)),
            url,
            stream: None,
            delivery_receipt: None,
            commitment_receipt: None,
            commitment_outcomes: Acks::NONE,
            warnings: Vec::new(),
        }
    }

    /// For a message in a stream, `in_stream` has its place in the sequence, from
    /// `Stalls::prepare`, and the note to store with that sequence.
    pub(crate) fn import(&self, in_stream: Option<(Sequenced, Note)>) -> Import {
        let follow_up = |when, to: &Address, stream| -> FollowUp {
            let receipt = Receipt { to: to.clone(), url: self.url.clone(), stream };
            receipt.follow_up(when, &self.base.draft.label)
        };
        let wants_final = self.stream.as_ref().is_some_and(|stream| stream.wants_final_receipt);
        let mut follow_ups = Vec::new();
        follow_ups.extend(self.delivery_receipt.iter().map(|to| follow_up(When::Stored, to, None)));
        for (when, outcome) in
            [(When::Received, Acks::RECEIPT), (When::NotReceived, Acks::NO_RECEIPT)]
        {
            if let Some(to) = &self.commitment_receipt
                && self.commitment_outcomes.contains(outcome)
            {
                follow_ups.push(follow_up(when, to, None));
            }
            if let Some((sequenced, Note { stream_id, receipts_to: Some(to) })) = &in_stream
                && wants_final
            {
                follow_ups.push(follow_up(when, to, Some((stream_id.clone(), sequenced.position))));
            }
        }
        let sequenced =
            in_stream.map(|(sequenced, note)| Sequenced { note: note.text(), ..sequenced });
        Import { sequenced, follow_ups, ..self.base.clone() }
    }
}
