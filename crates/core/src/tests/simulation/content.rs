//! What messages carry, and the check that nothing changes it.

use postroad_model::{Correlation, Draft, Message, internal::listed};

use super::{Simulation, history::History, plugins::PUBLISHED};
use crate::{
    QueueId,
    policy::Keys,
    tests::rig::{FakeKeys, noise},
};

const UNCHANGED: &str = "a message arrives as it was sent";

impl Simulation {
    /// A draft with only a body, a label and what the application says about them.
    pub(super) fn content(&mut self, is_published: bool) -> Draft {
        let (number, random) = (self.sent.len() as u32, &mut self.world.random);
        let mut body = b"body".to_vec();
        if is_published && random.bool() {
            // Large enough for copies to share it, and often the same as another message's.
            let unit = if self.faults.large && random.bool() { 6000 } else { 300 };
            body = noise(unit * random.usize(1..4));
        } else if self.faults.large && random.u8(..4) == 0 {
            // Half of it shrinks, and half does not.
            body.resize(random.usize(1000..30_000), b'.');
            let half = body.len() / 2;
            random.fill(&mut body[..half]);
        }
        let mut draft = Draft::new(body).app_specific(number);
        if is_published {
            draft.body_type = PUBLISHED;
        }
        if is_published || random.u8(..3) == 0 {
            draft = draft.label(["price list", "stock"][random.usize(..2)]);
            if random.u8(..4) > 0 {
                draft = draft
                    .header("region", ["north", "south"][random.usize(..2)])
                    .header("shop", random.i64(5..15));
            }
            if random.bool() {
                let correlation: Correlation = format!("order {number:030}").parse().unwrap();
                draft = draft
                    .header("price", random.f64())
                    .header("urgent", random.bool())
                    .content_type("application/json")
                    .correlation_id(correlation);
            }
        }
        if random.u8(..6) < if self.features.ordered { 5 } else { 1 } {
            draft = draft.group(["a", "a", "b", "c"][random.usize(..4)]);
        }
        draft
    }

    /// For any message that a reader gets.
    pub(super) fn check_read_content(&self, message: &Message) -> Result<(), &'static str> {
        let sent = &self.sent[message.properties().app_specific as usize].draft;
        let list = &sent.property_list;
        require!(
            *message.body() == sent.body
                && message.headers() == list.read(listed::HEADERS).unwrap_or_default()
                && message.content_type() == list.content_type()
                && message.group() == list.group()
                && message.correlation() == sent.correlation(),
            UNCHANGED
        );
        Ok(())
    }

    /// For every copy on every disk: in journals, dead letters and requeues too.
    pub(super) fn check_content(&self, number: usize, it: &History) -> Result<(), &'static str> {
        let (sent, mut copied) = (&self.sent[number].draft, self.sent[number].draft.clone());
        // A plugin's copy leaves the schedule out.
        copied.property_list.write(listed::DELIVER_AT, None);
        copied.property_list.write(listed::DELIVER_AFTER, None);
        let copies = it.copies.iter().map(|put| (put, &copied));
        for (put, sent) in it.puts.iter().map(|put| (put, sent)).chain(copies) {
            let (envelope, draft) = (&put.stored.envelope, &put.stored.envelope.draft);
            require!(
                draft.property_list.sender_bytes() == sent.property_list.sender_bytes()
                    && (draft.correlation_id, &draft.label) == (sent.correlation_id, &sent.label)
                    && envelope.sealed == sent.encrypt,
                UNCHANGED
            );
            let peer = &self.world.hosts[put.host].peer;
            let is_at_target = matches!(put.queue, QueueId::Application(_) | QueueId::Journal(_));
            if !envelope.sealed {
                require!(draft.body == sent.body, UNCHANGED);
            } else if is_at_target || peer.id == envelope.source {
                let opened = FakeKeys::of(peer).open(envelope);
                require!(opened.as_ref() == Some(&sent.body), UNCHANGED);
            }
            require!(
                !put.is_arrival() || put.stored.entry.authenticated == sent.authenticate,
                "a signature holds on arrival"
            );
        }
        Ok(())
    }
}
