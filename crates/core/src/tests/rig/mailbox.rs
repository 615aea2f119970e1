//! A machine behind a mailbox: it gets its mail in order but late, and is polled at its deadlines.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use postroad_model::Timestamp;

use super::{HostId, World};

pub(crate) type Mailbox<M> = Rc<Actor<M>>;

/// Polls a machine, carries out what it returns, and gives its next deadline.
type Poll<M> = fn(&mut World, &Mailbox<M>, Timestamp) -> Option<Timestamp>;

pub(crate) struct Actor<M> {
    pub(super) host: HostId,
    pub(super) machine: RefCell<M>,
    poll: Poll<M>,
    waiting: Cell<usize>,
    /// When the last of the waiting mail is handled. Nothing overtakes it.
    last_at: Cell<Timestamp>,
    alarm: Cell<Option<Timestamp>>,
    is_closed: Cell<bool>,
}

impl<M> Actor<M> {
    pub(super) fn new(host: HostId, machine: M, poll: Poll<M>) -> Mailbox<M> {
        let (waiting, last_at, alarm, is_closed) = Default::default();
        let machine = RefCell::new(machine);
        Rc::new(Self { host, machine, poll, waiting, last_at, alarm, is_closed })
    }

    /// Mail that is already waiting is still handled.
    pub(super) fn close(&self) {
        self.is_closed.set(true);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }
}

impl World {
    pub(super) fn mail<M: 'static>(
        &mut self,
        actor: &Mailbox<M>,
        mail: impl FnOnce(&mut Self, &mut M, Timestamp) + 'static,
    ) {
        if actor.is_closed() {
            return;
        }
        let (actor, at) = (actor.clone(), actor.last_at.get().max(self.now + self.lag(1)));
        actor.waiting.update(|count| count + 1);
        actor.last_at.set(at);
        self.plan_on(actor.host, at, move |world| {
            let now = world.clock(actor.host);
            mail(world, &mut actor.machine.borrow_mut(), now);
            actor.waiting.update(|count| count - 1);
            // An actor may take any number of messages before it polls.
            if actor.waiting.get() == 0 || world.random.bool() {
                world.poll(&actor);
            }
        });
    }

    pub(super) fn poll<M: 'static>(&mut self, actor: &Mailbox<M>) {
        let now = self.clock(actor.host);
        let Some(deadline) = (actor.poll)(self, actor, now) else { return };
        assert!(deadline > now, "{} would be polled without pause", std::any::type_name::<M>());
        // As in a real process, a sleep lasts its length whatever happens to the clock.
        let (actor, at) = (actor.clone(), self.now + deadline.since(now));
        if actor.alarm.get().is_none_or(|alarm| at < alarm) {
            actor.alarm.set(Some(at));
            self.plan_on(actor.host, at, move |world| {
                if actor.alarm.get() == Some(at) && !actor.is_closed() {
                    actor.alarm.set(None);
                    world.poll(&actor);
                }
            });
        }
    }
}
