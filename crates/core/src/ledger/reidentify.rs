//! Handing what a computer holds to its new identity.
//!
//! It happens while nothing else runs. Every part of it can be repeated, so after a crash it starts
//! over.

use std::sync::Arc;

use postroad_model::{
    Class, ComputerId, Destinations, LookupId, Principal, QueueName, User,
    internal::{Envelope, Failure, Host, Locator, listed},
};
use postroad_protocol::Epoch;

use super::{
    admission::Way,
    decider::Decider,
    parcel::Parcel,
    parts::{batch::OpenBatch, ids::new_guid},
    redirect::Setback,
};
use crate::{
    Key, QueueId, Stage, Stored, View,
    records::{ComputerRecord, QueueRecord, Record, SubscriberRecord, UserRecord},
    state::directory::Peer,
};

/// Who a computer was before it took its present identity.
#[derive(Clone, Debug)]
pub struct FormerIdentity {
    pub former: Vec<Peer>,
    /// The epochs whose messages another copy of the computer also holds, and sends.
    pub shared_epochs: Vec<Epoch>,
}

/// What became of a waiting message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// It goes out from the new identity.
    Waiting,
    /// It is a dead letter, since sending it again could deliver it twice.
    InDoubt,
    /// It is another computer's, or has failed or lapsed for a reason of its own.
    Other,
}

/// Stores the catalog under the new identity. The view is left as it is, as nothing reads it again.
pub(super) fn catalog(
    view: &View,
    identity: &FormerIdentity,
    batch: &mut OpenBatch,
    random: &mut fastrand::Rng,
) {
    let (catalog, renaming) = (&view.catalog, Renaming::new(identity, view));
    let mut computer = ComputerRecord::clone(&catalog.computer);
    computer.permissions.iter_mut().for_each(|entry| renaming.principal(&mut entry.principal));
    computer.properties.report_queue.iter_mut().for_each(|name| *name = renaming.queue(name));
    batch.store(&Record::Computer(Box::new(computer)));

    let mut survivors = identity.former.iter().map(|former| former.id).collect::<Vec<_>>();
    survivors.retain(|id| !view.directory.is_removed(*id));
    for queue in catalog.queues() {
        let mut queue = QueueRecord::clone(queue);
        queue.permissions.iter_mut().for_each(|entry| renaming.principal(&mut entry.principal));
        // The computer that keeps the old identity keeps the GUIDs too.
        for guid in queue.guid.iter_mut().chain(&mut queue.topic).filter(|_| !survivors.is_empty())
        {
            *guid = new_guid(random);
        }
        for subscriber in catalog.subscribers(queue.number) {
            let mut subscriber = SubscriberRecord::clone(subscriber);
            batch.unstore(Record::Subscriber(subscriber.clone()).key());
            subscriber.queue = renaming.queue(&subscriber.queue);
            renaming.user(&mut subscriber.user);
            batch.store(&Record::Subscriber(subscriber));
        }
        batch.store(&Record::Queue(queue));
    }
    // Profiles and tokens were issued for the old identity.
    for user in catalog.users.values() {
        let (secret_hash, token_hashes, tokens, suspended) = Default::default();
        batch.store(&Record::User(UserRecord {
            secret_hash,
            token_hashes,
            tokens,
            suspended,
            ..(**user).clone()
        }));
    }
    // Another copy of the computer keeps the old identity. Drop this copy's directory record of it,
    // which could outrank the other's.
    for id in survivors {
        batch.unstore(Record::directory_key(id));
    }
}

impl Decider<'_> {
    pub(super) fn reidentify(&mut self, key: Key, identity: &FormerIdentity) -> Handover {
        let (QueueId::Outgoing(number), Some(stored)) = (key.queue, self.load(key)) else {
            return Handover::Other;
        };
        let renaming = Renaming::new(identity, self.view());
        let Stored { entry, trip, envelope } = &*stored;
        let destination = renaming.queue(&envelope.destination);
        if trip.failure.is_some() && destination != envelope.destination {
            // Peers accept a returned message only from the computer that it was sent to.
            let to = self.outboxes.destination(number).cloned().expect("it holds this message");
            let envelope = Arc::new(Envelope { destination, ..(**envelope).clone() });
            self.remove(key, entry.clone());
            self.return_to(&to, Parcel { envelope, ..Parcel::of(&stored) });
            return Handover::Other;
        }
        if trip.hops > 0 || !renaming.was(envelope.source) {
            return Handover::Other;
        }

        self.remove(key, entry.clone());
        if envelope.class == Class::ORDER_ACK {
            self.batch.count_discard("stray_notice");
            return Handover::Other;
        }
        let may_have_left = entry.stage != Stage::Waiting
            || identity.shared_epochs.contains(&entry.epoch)
            || self.may_have_left(number, key.lookup);
        if may_have_left && envelope.class == Class::NORMAL {
            let reason = "its source took a new identity, and it may already have been sent under the old one";
            let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_PURGED, reason) };
            self.keep_as_dead_letter(&stored, failure);
            return Handover::InDoubt;
        }
        let rename = |copy: &mut Envelope| renaming.envelope(copy);
        match self.readdress(Way::Reidentify, &stored, &envelope.destination, rename) {
            Ok((permit, parcel)) => {
                self.deliver(permit, parcel);
                Handover::Waiting
            }
            Err(Setback::Refused(failure) | Setback::NotNow(failure)) => {
                self.keep_as_dead_letter(&stored, failure);
                Handover::Other
            }
        }
    }

    /// Also turns a sent watermark of `Open` into ranges. Left open, it would put in doubt the
    /// renamed copies that go in behind this message.
    fn may_have_left(&mut self, outgoing: u32, lookup: LookupId) -> bool {
        self.outboxes.close_sent(self.batch, outgoing);
        self.outboxes.may_have_left(outgoing, lookup)
    }
}

/// Turns the computer's former names into its present one.
struct Renaming<'a> {
    former: &'a [Peer],
    me: Arc<Peer>,
}

impl<'a> Renaming<'a> {
    fn new(identity: &'a FormerIdentity, view: &View) -> Self {
        Self { former: &identity.former, me: view.me.clone() }
    }

    fn was(&self, id: ComputerId) -> bool {
        self.former.iter().any(|former| former.id == id)
    }

    fn was_named(&self, name: &str) -> bool {
        self.former.iter().any(|former| *former.name == *name)
    }

    fn user(&self, user: &mut User) {
        if self.was_named(user.computer()) {
            *user = User::new(user.name(), &self.me.name).expect("both parts were valid before");
        }
    }

    fn principal(&self, principal: &mut Principal) {
        match principal {
            Principal::User(user) => self.user(user),
            Principal::UsersOf(name) if self.was_named(name) => *name = self.me.name.to_string(),
            _ => {}
        }
    }

    fn queue(&self, name: &QueueName) -> QueueName {
        let mut locator = name.locator().clone();
        match &mut locator {
            Locator::Public(Host::Name(host), _) | Locator::Private(Host::Name(host), _)
                if self.was_named(host) =>
            {
                *host = self.me.name.to_string();
            }
            Locator::PrivateNumber(id, _) if self.was(*id) => *id = self.me.id,
            _ => {}
        }
        QueueName::new(locator, name.part().clone())
    }

    /// The message keeps its id, by which its sender knows it.
    fn envelope(&self, envelope: &mut Envelope) {
        (envelope.source, envelope.source_name) = (self.me.id, self.me.name.to_string());
        self.user(&mut envelope.sender);
        let draft = &mut envelope.draft;
        let mut subscribed_by = draft.property_list.read(listed::SUBSCRIBED_BY);
        subscribed_by.iter_mut().for_each(|user| self.user(user));
        draft.property_list.write(listed::SUBSCRIBED_BY, subscribed_by);
        for name in
            [&mut envelope.report_queue, &mut draft.admin_queue, &mut draft.dead_letter_queue]
        {
            *name = name.as_ref().map(|name| self.queue(name));
        }
        draft.response_queue = (draft.response_queue.as_ref())
            .and_then(|list| Destinations::new(list.queues().iter().map(|q| self.queue(q))).ok());
    }
}
