//! A leader that has been replaced and does not know it. It is frozen, and then thaws with its old
//! links, memory and store. It can send and dial, but commits nothing.

use std::time::Duration;

use postroad_protocol::Epoch;

use super::{FakeDisk, HostId, Step, World, actors::Process};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Afterlife {
    pub(crate) frozen: Duration,
    /// How long it then runs before it learns of the new term.
    pub(crate) thawed: Duration,
}

pub(super) struct Deposed {
    process: Option<Process>,
    disk: FakeDisk,
    /// While it is frozen, the steps that have come due.
    overdue: Option<Vec<Step>>,
}

impl World {
    pub(crate) fn has_deposed_leaders(&self) -> bool {
        self.hosts.iter().any(|host| !host.deposed.is_empty())
    }

    pub(super) fn depose(&mut self, host: HostId, Afterlife { frozen, thawed }: Afterlife) {
        let mut process = self.hosts[host].process.take().expect("the computer runs");
        process.is_deposed = true;
        // Its clients go to the new leader.
        process.conversations.clear();
        let (epoch, mut disk) = (process.epoch, FakeDisk::default());
        disk.restore(self.hosts[host].disk.written.clone());
        let deposed = Deposed { process: Some(process), disk, overdue: Some(Vec::new()) };
        self.hosts[host].deposed.insert(epoch, deposed);
        self.end_term(host);
        self.plan(self.now + frozen, move |world| world.thaw(host, epoch));
        self.plan(self.now + frozen + thawed, move |world| world.end_deposed(host, epoch));
    }

    /// Takes a step of a deposed run, if that still lives. For that step it stands in for the host's
    /// own process and disk, so that the rest of the rig need not tell the two apart.
    pub(super) fn step_deposed(&mut self, host: HostId, epoch: Epoch, step: Step) {
        let Some(deposed) = self.hosts[host].deposed.get_mut(&epoch) else { return };
        if let Some(overdue) = &mut deposed.overdue {
            return overdue.push(step);
        }
        self.trade_places(host, epoch);
        step(self);
        self.trade_places(host, epoch);
    }

    pub(super) fn end_all_deposed(&mut self, host: HostId) {
        while let Some(&epoch) = self.hosts[host].deposed.keys().next() {
            self.end_deposed(host, epoch);
        }
    }

    fn thaw(&mut self, host: HostId, epoch: Epoch) {
        let Some(deposed) = self.hosts[host].deposed.get_mut(&epoch) else { return };
        let overdue = deposed.overdue.take().expect("it thaws once");
        self.log(host, || format!("has its deposed leader {epoch:x} thaw"));
        self.seen.note("deposed leaders that thawed");
        overdue.into_iter().for_each(|step| self.step_deposed(host, epoch, step));
    }

    fn end_deposed(&mut self, host: HostId, epoch: Epoch) {
        let process = self.hosts[host].deposed.remove(&epoch).and_then(|it| it.process);
        process.into_iter().flat_map(|it| it.links).for_each(|link| self.break_link(link));
    }

    fn trade_places(&mut self, host: HostId, epoch: Epoch) {
        let host = &mut self.hosts[host];
        let deposed = host.deposed.get_mut(&epoch).expect("it outlives its step");
        std::mem::swap(&mut host.process, &mut deposed.process);
        std::mem::swap(&mut host.disk, &mut deposed.disk);
    }
}
