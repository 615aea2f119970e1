//! The queues that a session has open, and the messages that it holds in them.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use postroad_core::{
    Access, Key, LocalQueue, Parting, ReaderId, View,
    ledger::{Proposal, Settlement},
};
use postroad_model::{
    Error, LookupId, QueueName, Result, User, error, internal::Part, limits, refuse,
};
use postroad_protocol::{Action, ActionKind, Handle, ReadMode, RequestId};
use ractor::ActorRef;

use crate::run::handles::{QueueMessage, tell};

pub(super) struct Reader {
    pub(super) id: ReaderId,
    pub(super) queue: LocalQueue,
    pub(super) actor: ActorRef<QueueMessage>,
    pub(super) access: Access,
    /// Handed to the client, and not yet settled or released.
    pub(super) held: HashMap<LookupId, ReadMode>,
}

impl Reader {
    /// Rights are checked at each use, so that taking one away affects open readers.
    pub(super) fn check(&self, view: &View, user: &User) -> Result<()> {
        if view.catalog.rules(self.queue.id).deleted {
            refuse!(
                QueueDeleted,
                "{} has been deleted; create it and open it again",
                self.queue.path
            );
        }
        view.require_access(user, self.access, &self.queue)
    }

    /// Takes those of these messages that the reader holds out of the client's hands.
    pub(super) fn let_go(&mut self, mut lookups: Vec<LookupId>) -> Vec<LookupId> {
        lookups.retain(|lookup| self.held.remove(lookup).is_some());
        lookups
    }

    fn closing(&self, parting: Parting) -> Proposal {
        // At once, so that no message is handed to it, and blamed for it, while the ledger decides.
        if parting != Parting::Closed {
            tell(&self.actor, QueueMessage::Cancel(self.id, None));
        }
        Proposal::CloseReader { queue: self.queue.id, reader: self.id, parting }
    }
}

/// A commit that did not reach the ledger.
pub(super) struct Refused {
    pub(super) error: Error,
    /// These put its messages back.
    pub(super) aborts: Vec<Proposal>,
}

#[derive(Default)]
pub(super) struct Readers {
    pub(super) open: HashMap<Handle, Reader>,
    /// The reads that may be waiting for a message, each with its reader until it is cancelled.
    waits: HashMap<RequestId, Option<Handle>>,
}

impl Readers {
    pub(super) fn get(&mut self, handle: Handle) -> Result<&mut Reader> {
        self.open
            .get_mut(&handle)
            .ok_or_else(|| error!(InvalidHandle, "the reader is closed; open the queue again"))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Reader> {
        self.open.values()
    }

    pub(super) fn close(&mut self, handle: Handle) -> Option<Proposal> {
        self.open.remove(&handle).map(|reader| reader.closing(Parting::Closed))
    }

    pub(super) fn close_all(&mut self, parting: Parting) -> Vec<Proposal> {
        self.open.drain().map(|(_, reader)| reader.closing(parting)).collect()
    }

    pub(super) fn several_hold(&self) -> bool {
        self.all().filter(|reader| !reader.held.is_empty()).count() > 1
    }

    pub(super) fn begin_wait(&mut self, id: RequestId, handle: Handle) -> Result<()> {
        if self.waits.len() >= limits::WAITS_PER_CONNECTION {
            refuse!(
                LimitExceeded,
                "a connection can have {} reads waiting; let some finish",
                limits::WAITS_PER_CONNECTION
            );
        }
        let Entry::Vacant(place) = self.waits.entry(id) else {
            refuse!(Protocol, "a read with the number {id} is already waiting; number each anew");
        };
        place.insert(Some(handle));
        Ok(())
    }

    pub(super) fn end_wait(&mut self, id: RequestId) {
        self.waits.remove(&id);
    }

    pub(super) fn is_cancelled(&self, id: RequestId) -> bool {
        self.waits.get(&id) == Some(&None)
    }

    /// A queue hears of this once for each wait, so that repeating it cannot flood the queue.
    pub(super) fn cancel_wait(&mut self, id: RequestId) {
        let handle = self.waits.get_mut(&id).and_then(Option::take);
        if let Some(reader) = handle.and_then(|handle| self.open.get(&handle)) {
            tell(&reader.actor, QueueMessage::Cancel(reader.id, Some(id)));
        }
    }

    /// Checks a client's actions, and takes their messages out of its hands, even if one is wrong.
    pub(super) fn settlements(
        &mut self,
        actions: Vec<Action>,
        view: &View,
        user: &User,
        mut verdict: Result<()>,
    ) -> Result<Vec<Settlement>, Refused> {
        let (mut settlements, mut taken, mut checked) =
            (Vec::with_capacity(actions.len()), Vec::new(), None);
        for Action { handle, lookup, kind } in actions {
            let settlement = self.get(handle).and_then(|reader| {
                let Some(mode) = reader.held.remove(&lookup) else {
                    refuse!(MessageNotFound, "message {lookup} is not held by this reader; receive it first, and settle it only once");
                };
                taken.push((handle, lookup, mode));
                if checked.replace(handle) != Some(handle) {
                    reader.check(view, user)?;
                }
                let key = Key { queue: reader.queue.id, lookup };
                let action = checked_kind(kind, &reader.queue.path)?;
                Ok(Settlement { key, reader: reader.id, action, is_attempt: mode.is_attempt() })
            });
            verdict = verdict.and(settlement.map(|settlement| settlements.push(settlement)));
        }
        let Err(error) = verdict else { return Ok(settlements) };
        let (beside_others, mut failed) = (taken.len() > 1, BTreeMap::<_, Vec<_>>::new());
        for (handle, lookup, mode) in taken {
            let reader = &self.open[&handle];
            match mode.is_attempt() {
                true => failed.entry(reader.queue.id).or_default().push(lookup),
                false => tell(&reader.actor, QueueMessage::Release(reader.id, vec![lookup])),
            }
        }
        let abort = |(queue, messages)| Proposal::Abort { queue, messages, beside_others };
        Err(Refused { error, aborts: failed.into_iter().map(abort).collect() })
    }
}

/// The name of a subqueue is stored, so it must be one that parses.
fn checked_kind(kind: ActionKind, queue: &QueueName) -> Result<ActionKind> {
    let ActionKind::Move(Some(name)) = kind else { return Ok(kind) };
    match queue.subqueue(&name)?.part() {
        Part::Subqueue(name) => Ok(ActionKind::Move(Some(name.clone()))),
        _ => refuse!(
            InvalidArgument,
            "a message moves only between a queue and its subqueues; name one, such as {queue};retry"
        ),
    }
}
