//! Handing what a computer holds to its new identity.
//!
//! It happens while nothing else runs. Every step can be repeated, so after a crash it starts over.

use std::sync::Arc;

use postroad_model::{
    Class, ComputerId, Destinations, Principal, QueueName, User,
    internal::{Envelope, Failure, Host, Locator},
};
use postroad_protocol::{Epoch, Trip};

use super::{Context, Decider, Ledger, arrival::refusal, messages::Parcel};
use crate::{
    Change, Key, QueueId, Stage, Stored, Table,
    records::{QueueRecord, Record, SentWatermark, UserRecord},
    state::directory::Peer,
};

/// Who a computer used to be.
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

impl Ledger {
    /// Renames the computer wherever its catalog names it. Recover the ledger afresh once this
    /// and [`reidentify_message`](Self::reidentify_message) are committed.
    pub fn reidentify_catalog(&mut self, identity: &FormerIdentity) {
        let (catalog, renaming) = (self.view.catalog.clone(), self.renaming(identity));
        let mut computer = catalog.computer.clone();
        computer.permissions.iter_mut().for_each(|entry| renaming.principal(&mut entry.principal));
        computer.properties.report_queue.iter_mut().for_each(|name| *name = renaming.queue(name));
        self.store(Record::Computer(Box::new(computer)));

        let mut survivors = identity.former.iter().map(|former| former.id).collect::<Vec<_>>();
        survivors.retain(|id| !self.view.directory.is_removed(*id));
        for queue in catalog.queues() {
            let mut queue = QueueRecord::clone(queue);
            queue.permissions.iter_mut().for_each(|entry| renaming.principal(&mut entry.principal));
            // The computer that keeps the old identity keeps the GUIDs too.
            for guid in queue.guid.iter_mut().filter(|_| !survivors.is_empty()) {
                let random = self.random.u128(..).to_le_bytes();
                *guid = uuid::Builder::from_random_bytes(random).into_uuid();
            }
            self.store(Record::Queue(queue));
        }
        // Profiles and tokens were issued for the old identity.
        for user in catalog.users.values() {
            let (secret_hash, token_hashes, suspended) = Default::default();
            self.store(Record::User(UserRecord {
                secret_hash,
                token_hashes,
                suspended,
                ..(**user).clone()
            }));
        }
        // What this copy said of itself must not outrank what the other one says.
        for id in survivors {
            self.change(Change::DeleteRecord(Table::State, Record::directory_key(id)));
        }
    }

    /// Makes a message in an outgoing queue the new identity's. Call it in queue order.
    pub fn reidentify_message(
        &mut self,
        key: Key,
        identity: &FormerIdentity,
        context: Context<'_>,
    ) -> Handover {
        self.decider(context).reidentify(key, identity)
    }

    fn renaming<'a>(&self, identity: &'a FormerIdentity) -> Renaming<'a> {
        Renaming { former: &identity.former, me: self.view.me.clone() }
    }
}

impl Decider<'_> {
    fn reidentify(&mut self, key: Key, identity: &FormerIdentity) -> Handover {
        let (QueueId::Outgoing(number), Some(stored)) = (key.queue, self.load(key)) else {
            return Handover::Other;
        };
        let renaming = self.renaming(identity);
        let Stored { entry, trip, envelope } = &*stored;
        let destination = renaming.queue(&envelope.destination);
        if trip.failure.is_some() && destination != envelope.destination {
            // Peers take a returned message only from the computer that it was sent to.
            let to = self.outboxes.destination(number).cloned().expect("it holds this message");
            let envelope = Arc::new(Envelope { destination, ..(**envelope).clone() });
            self.remove(key, entry.clone());
            self.dispatch(&to, Parcel { envelope, ..Parcel::of(&stored) });
            return Handover::Other;
        }
        if trip.hops > 0 || !renaming.was(envelope.source) {
            return Handover::Other;
        }

        self.remove(key, entry.clone());
        if envelope.class == Class::ORDER_ACK {
            self.count_discard("stray_notice");
            return Handover::Other;
        }
        let may_have_left = entry.stage != Stage::Waiting
            || identity.shared_epochs.contains(&entry.epoch)
            || self.may_have_left(number, key.lookup.0);
        if may_have_left && envelope.class == Class::NORMAL {
            let reason = "its source took a new identity, and it may already have been sent under the old one";
            let failure = Failure { in_doubt: true, ..Failure::new(Class::NACK_PURGED, reason) };
            self.keep_as_dead_letter(&stored, failure);
            return Handover::InDoubt;
        }
        match self.readdressed(envelope, &envelope.destination, |copy| renaming.envelope(copy)) {
            Ok((place, envelope)) => {
                self.route_own(
                    place,
                    Parcel { envelope: Arc::new(envelope), ..Parcel::of(&stored) },
                );
                Handover::Waiting
            }
            Err(error) => {
                self.keep_as_dead_letter(&stored, refusal(envelope, &error));
                Handover::Other
            }
        }
    }

    /// Also closes the queue's record of departures, which would cover the copies put behind.
    fn may_have_left(&mut self, outgoing: u32, number: u64) -> bool {
        let (sent, last) = self.outboxes.sent(outgoing);
        let left = sent.runs().contains(number);
        if *sent == SentWatermark::Open {
            self.change_outgoing(outgoing, |record| record.sent = SentWatermark::Through(last));
        }
        left
    }

    fn keep_as_dead_letter(&mut self, stored: &Stored, failure: Failure) {
        let trip = Trip { failure: Some(failure), ..Trip::default() };
        self.dead_letter(Parcel { trip, ..Parcel::of(stored) });
    }
}

/// Turns the computer's former names into its present one.
struct Renaming<'a> {
    former: &'a [Peer],
    me: Arc<Peer>,
}

impl Renaming<'_> {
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
        for name in
            [&mut envelope.report_queue, &mut draft.admin_queue, &mut draft.dead_letter_queue]
        {
            *name = name.as_ref().map(|name| self.queue(name));
        }
        draft.response_queue = (draft.response_queue.as_ref())
            .and_then(|list| Destinations::new(list.queues().iter().map(|q| self.queue(q))).ok());
    }
}
