//! The queues that a session has open, and the messages that its client holds in them.
//!
//! The ledger trusts a session to settle only what its client holds, and each message only once.
//! That is checked here and nowhere else.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry};

use postroad_model::{
    Error, LookupId, QueueName, Result, User, error,
    internal::{Part, SCHEDULED},
    limits, refuse,
};
use postroad_protocol::{Action, ActionKind, Handle, ReadMode, RequestId, Send};
use rustc_hash::FxBuildHasher;

use super::commands::{Command, CommandKind};
#[cfg(test)]
use crate::planted::{self, Bug};
use crate::{
    Access, Key, LocalQueue, ReaderId, View,
    audit::{Act, Caller, Deed},
    ledger::{Proposal, Settlement},
};

#[derive(Debug)]
pub(super) struct Reader<M> {
    pub(super) id: ReaderId,
    pub(super) queue: LocalQueue,
    pub(super) mailbox: M,
    access: Access,
    /// Who opened it.
    caller: Caller,
    /// Handed to the client, and neither settled nor released. The computer chooses these keys, so
    /// a quick hash will do.
    held: HashMap<LookupId, ReadMode, FxBuildHasher>,
}

impl<M: Clone> Reader<M> {
    pub(super) fn new(
        id: ReaderId,
        queue: LocalQueue,
        mailbox: M,
        access: Access,
        caller: Caller,
    ) -> Self {
        Self { id, queue, mailbox, access, caller, held: HashMap::default() }
    }

    /// Rights are checked at each use, so that taking one away affects open readers.
    pub(super) fn check(&self, view: &View, user: &User) -> Result<()> {
        if view.catalog.rules(self.queue.id).deleted {
            refuse!(
                QueueDeleted,
                "{} has been deleted; create it and open it again",
                self.queue.path
            );
        }
        require_opening(view, user, self.access, &self.queue)
    }

    /// Checks a read, and says whether the user may see what it finds.
    pub(super) fn check_read(&self, view: &View, user: &User, mode: ReadMode) -> Result<bool> {
        self.check(view, user)?;
        if !view.may_repair(user, self.queue.id) {
            return Ok(true);
        }
        let access = if mode.is_attempt() { Access::Receive } else { Access::Peek };
        let sight = view.require_access(user, access, &self.queue);
        if mode == ReadMode::Move { Ok(sight.is_ok()) } else { sight.map(|()| true) }
    }

    pub(super) fn hold(&mut self, lookups: &[LookupId], mode: ReadMode) {
        self.held.extend(lookups.iter().map(|lookup| (*lookup, mode)));
    }

    /// Stops holding these messages, and returns those of them that it held.
    pub(super) fn let_go(&mut self, mut lookups: Vec<LookupId>) -> Vec<LookupId> {
        #[cfg(test)]
        if planted::is(Bug::HoldsAfterRelease) {
            return lookups;
        }
        lookups.retain(|lookup| self.held.remove(lookup).is_some());
        lookups
    }

    pub(super) fn command(&self, kind: CommandKind) -> (M, Command) {
        (self.mailbox.clone(), Command { reader: self.id, kind })
    }
}

/// A commit that the session refuses, and how its messages go back to their queues.
pub(super) struct Refused<M> {
    pub(super) error: Error,
    /// For messages that were held only to be moved.
    pub(super) releases: Vec<(M, Command)>,
    /// For the others, against which the refusal counts as a failed attempt.
    pub(super) aborts: Vec<Proposal>,
}

#[derive(Debug)]
pub(super) struct Readers<M> {
    open: BTreeMap<Handle, Reader<M>>,
    /// The reads that may be waiting for a message, each with the handle of its reader, or `None`
    /// once it is cancelled.
    waits: HashMap<RequestId, Option<Handle>>,
}

impl<M: Clone> Readers<M> {
    pub(super) fn new() -> Self {
        Self { open: BTreeMap::new(), waits: HashMap::new() }
    }

    pub(super) fn get(&mut self, handle: Handle) -> Result<&mut Reader<M>> {
        self.open
            .get_mut(&handle)
            .ok_or_else(|| error!(InvalidHandle, "the reader is closed; open the queue again"))
    }

    pub(super) fn require_room_for(&self, handle: Handle) -> Result<()> {
        if self.open.len() >= limits::READERS_PER_CONNECTION {
            refuse!(
                LimitExceeded,
                "a connection can have {} queues open; close some",
                limits::READERS_PER_CONNECTION
            );
        }
        if self.open.contains_key(&handle) {
            refuse!(InvalidHandle, "reader {handle} is already open");
        }
        Ok(())
    }

    pub(super) fn add(&mut self, handle: Handle, reader: Reader<M>) {
        self.open.insert(handle, reader);
    }

    pub(super) fn remove(&mut self, handle: Handle) -> Option<Reader<M>> {
        self.open.remove(&handle)
    }

    pub(super) fn remove_all(&mut self) -> impl Iterator<Item = Reader<M>> {
        std::mem::take(&mut self.open).into_values()
    }

    pub(super) fn several_hold(&self) -> bool {
        self.open.values().filter(|reader| !reader.held.is_empty()).count() > 1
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
    pub(super) fn cancel_wait(&mut self, id: RequestId) -> Option<(M, Command)> {
        let handle = self.waits.get_mut(&id)?.take()?;
        Some(self.open.get(&handle)?.command(CommandKind::Cancel(Some(id))))
    }

    /// Cancels the waits of the readers that the user may not use in this view.
    pub(super) fn cancel_forbidden(&mut self, view: &View, user: &User) -> Vec<(M, Command)> {
        // Only a read that receives or peeks has reason to wait, so a role does not count.
        let is_forbidden = |(_, reader): &(_, &Reader<M>)| {
            reader
                .check(view, user)
                .and_then(|()| view.require_access(user, reader.access, &reader.queue))
                .is_err()
        };
        let forbidden: BTreeMap<_, _> = self.open.iter().filter(is_forbidden).collect();
        if !forbidden.is_empty() {
            for wait in self.waits.values_mut() {
                wait.take_if(|handle| forbidden.contains_key(&*handle));
            }
        }
        forbidden.values().map(|reader| reader.command(CommandKind::Cancel(None))).collect()
    }

    /// Checks the actions of a commit, which is refused anyway if there is a `failure`.
    ///
    /// Either way the client stops holding every message that it named. So it need not work out,
    /// after a refusal, which of them it still has.
    pub(super) fn settle(
        &mut self,
        actions: Vec<Action>,
        view: &View,
        user: &User,
        mut failure: Option<Error>,
    ) -> Result<Vec<Settlement>, Box<Refused<M>>> {
        let mut settlements = Vec::with_capacity(actions.len());
        let mut checked = None;
        for Action { handle, lookup, kind } in actions {
            let verdict = self.get(handle).and_then(|reader| {
                let Some(mode) = reader.held.remove(&lookup) else {
                    refuse!(
                        MessageNotFound,
                        "message {lookup} is not held by this reader; receive it first, and settle it only once"
                    );
                };
                let (key, mut action) = (Key { queue: reader.queue.id, lookup }, kind);
                // The ledger sees to it that an operator removes only what it sends again.
                let mode_needed = if action == ActionKind::Reject { ReadMode::Receive } else { mode };
                let is_checked = checked.replace((handle, mode_needed)) == Some((handle, mode_needed));
                let allowed = match is_checked {
                    true => Ok(()),
                    false => reader.check_read(view, user, mode_needed).map(drop),
                };
                let verdict = allowed.and_then(|()| check_move(&mut action, &reader.queue.path));
                let is_attempt = mode.is_attempt();
                settlements.push(Settlement { key, reader: reader.id, action, is_attempt });
                verdict
            });
            failure = failure.or(verdict.err());
        }
        match failure {
            None => Ok(settlements),
            Some(error) => Err(Box::new(self.put_back(settlements, error))),
        }
    }

    /// What to record of a commit that settles messages which were held in order to be moved.
    pub(super) fn act_of(&self, settlements: &[Settlement], sends: &[Send]) -> Option<Act> {
        let mut by_hand = settlements.iter().filter(|settlement| !settlement.is_attempt);
        let first = by_hand.next()?;
        let reader = self.open.values().find(|reader| reader.id == first.reader)?;
        let (action, to) = match &first.action {
            ActionKind::Move(to) => ("move", vec![to.as_deref().unwrap_or("its queue").to_owned()]),
            _ if sends.is_empty() => ("message_remove", Vec::new()),
            _ => ("requeue", sends.iter().map(|send| send.to.to_string()).collect()),
        };
        let to = Vec::from_iter(BTreeSet::from_iter(to)).join(" and ");
        let deed = Deed::new(action, &reader.queue.path)
            .detail(format_args!("messages={}", 1 + by_hand.count()))
            .detail(format_args!("first={}", first.key.lookup))
            .flag(&format!("to {to}"), !to.is_empty());
        Some(reader.caller.does(deed))
    }

    fn put_back(&self, settlements: Vec<Settlement>, error: Error) -> Refused<M> {
        let beside_others = settlements.len() > 1;
        let mut failed = BTreeMap::<_, Vec<_>>::new();
        let mut released = BTreeMap::<_, Vec<_>>::new();
        for Settlement { key, reader, is_attempt, .. } in settlements {
            match is_attempt {
                true => failed.entry(key.queue).or_default().push(key.lookup),
                false => released.entry(reader).or_default().push(key.lookup),
            }
        }
        let release = |reader: &Reader<M>| {
            Some(reader.command(CommandKind::Release(released.remove(&reader.id)?)))
        };
        let releases = self.open.values().filter_map(release).collect();
        let abort = |(queue, messages)| Proposal::Abort { queue, messages, beside_others };
        Refused { error, releases, aborts: failed.into_iter().map(abort).collect() }
    }
}

/// An operator may open a queue for receiving, in order to move and requeue its messages.
pub(super) fn require_opening(
    view: &View,
    user: &User,
    access: Access,
    queue: &LocalQueue,
) -> Result<()> {
    let repairs = || access == Access::Receive && view.may_repair(user, queue.id);
    view.require_access(user, access, queue)
        .or_else(|error| if repairs() { Ok(()) } else { Err(error) })
}

/// The name of a subqueue is stored, so it must parse, and it gets its one spelling here.
fn check_move(action: &mut ActionKind, queue: &QueueName) -> Result<()> {
    let ActionKind::Move(Some(name)) = action else { return Ok(()) };
    let to = queue.subqueue(name)?;
    let Part::Subqueue(spelling) = to.part() else {
        refuse!(
            InvalidArgument,
            "a message moves only between a queue and its subqueues; name one, such as {queue};retry"
        );
    };
    if spelling == SCHEDULED {
        refuse!(
            InvalidArgument,
            "no message can be moved among the scheduled ones; send it again with a delivery time"
        );
    }
    name.clone_from(spelling);
    Ok(())
}
