//! A plugin that counts, copies and redirects, and the checks that all of that is exact.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use postroad_model::{Draft, internal::listed};

use super::{
    Simulation,
    check::Violation,
    history::{History, Put},
    layout::{self, PLAIN, TRANSACTIONAL},
};
use crate::{
    QueueId,
    tests::rig::{Call, HostId, Plugin, World, name},
};

/// The body type of what is published. No queue stores such a message as it was sent, so the plugin
/// lets it pass uncounted.
pub(super) const PUBLISHED: u32 = 1;
/// Where arrivals are redirected to, the transactional queue last.
pub(super) const ASIDE: [&str; 2] = ["plain-aside", "paid-aside"];
/// The transactional queue for the copies that sources make, and each computer's for its arrivals.
const AUDIT: &str = "audit@r1";
const ARCHIVE: &str = "archive";

const COUNTS: &str = "a plugin's counts are exact";
const COPIES: &str = "there is a copy exactly when there is its message";

/// It counts under one key for all messages, which makes them take turns, and under one for each.
pub(super) struct Bookkeeper {
    pub(super) is_erratic: Cell<bool>,
    random: RefCell<fastrand::Rng>,
}

fn is_audited(draft: &Draft) -> bool {
    draft.app_specific.is_multiple_of(3)
}

fn is_archived(draft: &Draft) -> bool {
    draft.app_specific % 4 < 2 && !draft.encrypt
}

/// The order of what is due together is promised only within a queue.
fn is_set_aside(draft: &Draft) -> bool {
    let list = &draft.property_list;
    let is_scheduled =
        list.read(listed::DELIVER_AT).is_some() || list.read(listed::DELIVER_AFTER).is_some();
    draft.app_specific % 5 == 2 && !draft.encrypt && !is_scheduled
}

impl Bookkeeper {
    /// Loads it on every computer.
    pub(super) fn install(world: &mut World) -> Rc<Self> {
        let keeper = Rc::new(Self { is_erratic: true.into(), random: world.random.fork().into() });
        world.create(0, AUDIT, layout::options_of(TRANSACTIONAL));
        for host in 0..world.hosts.len() {
            world.create(host, ARCHIVE, layout::options_of(PLAIN));
            for (queue, like) in ASIDE.into_iter().zip([PLAIN, TRANSACTIONAL]) {
                world.create(host, queue, layout::options_of(like));
            }
            let script = |decide: fn(&mut Call<'_>)| {
                let keeper = keeper.clone();
                move |call: &mut Call<'_>| keeper.call(call, decide)
            };
            let plugin = Plugin::default().admit(script(admit)).arrive(script(arrive));
            world.load_plugin(host, plugin.reports(script(|call| count(call, "passed"))));
        }
        // A copy takes the kind of its queue from the directory.
        world.wait(Duration::from_secs(10));
        keeper
    }

    fn call(&self, call: &mut Call<'_>, decide: fn(&mut Call<'_>)) {
        let draft = &call.subject.draft;
        if draft.body_type != PUBLISHED && draft.property_list.copy_of().is_none() {
            decide(call);
        }
        let mut random = self.random.borrow_mut();
        if self.is_erratic.get() && random.u8(..8) == 0 {
            if random.u8(..3) == 0 {
                call.miss_deadline();
            }
            // Far less than a real deadline, or little else would happen in a run.
            call.time = Duration::from_millis(random.u64(1..200));
        }
    }
}

fn count(call: &mut Call<'_>, what: &str) {
    call.count(what);
    call.count(&format!("{what} {}", call.subject.draft.app_specific));
}

fn admit(call: &mut Call<'_>) {
    count(call, "admitted");
    if is_audited(&call.subject.draft) {
        call.copy(AUDIT);
    }
}

fn arrive(call: &mut Call<'_>) {
    let subject = call.subject;
    if subject.draft.app_specific % 17 == 16 {
        return call.reject("not this one");
    }
    count(call, "arrived");
    if is_archived(&subject.draft) {
        call.copy(ARCHIVE);
    }
    // One for a queue that is missing, or of the other kind, is left for the ledger to refuse.
    let kind = usize::from(subject.transactional);
    let is_usual = subject.destination.as_str().ends_with([PLAIN, TRANSACTIONAL][kind]);
    if is_usual && is_set_aside(&subject.draft) {
        call.redirect(ASIDE[kind]);
    }
}

fn is_admission(put: &Put) -> bool {
    let is_live = matches!(put.queue, QueueId::Application(_) | QueueId::Outgoing(_));
    is_live && put.stored.trip.failure.is_none() && put.stored.trip.hops == 0
}

fn is_for_audit(copy: &Put) -> bool {
    copy.stored.envelope.destination == name(AUDIT)
}

impl Simulation {
    pub(super) fn reload_plugin(&mut self, host: HostId) {
        self.world.load_plugin(host, self.world.hosts[host].plugin.clone());
        self.count("plugins reloaded", 1);
    }

    pub(super) fn check_plugins(&mut self, histories: &[History]) -> Result<(), Violation> {
        if self.features.bookkeeper.is_none() {
            return Ok(());
        }
        for host in 0..self.world.hosts.len() {
            let keys = self.world.plugin_keys(host).into_iter();
            let counts =
                BTreeMap::<_, usize>::from_iter(keys.map(|(key, it)| (key, it.parse().unwrap())));
            for what in ["admitted", "arrived", "passed"] {
                let singly = counts.iter().filter(|(key, _)| key.starts_with(&format!("{what} ")));
                let total: usize = singly.map(|(_, count)| count).sum();
                if counts.get(what).copied().unwrap_or(0) != total {
                    return Err(Violation { rule: COUNTS, detail: format!("{host}: {counts:?}") });
                }
                self.count(&format!("messages that a plugin counted as {what}"), total as u64);
            }
            for (number, history) in histories.iter().enumerate() {
                let sent = &self.sent[number];
                if sent.topic.is_none() && self.faults.restored_at < Some(sent.at) {
                    self.check_books(host, (number, history), &counts).map_err(|rule| {
                        let detail = format!("#{number} on {host}: {history:?}, {counts:?}");
                        Violation { rule, detail }
                    })?;
                }
            }
        }
        self.check_audit(histories)
    }

    /// Goes by what this computer stored, so express messages are not excused.
    fn check_books(
        &mut self,
        host: HostId,
        (number, history): (usize, &History),
        counts: &BTreeMap<String, usize>,
    ) -> Result<(), &'static str> {
        let counted = |what| counts.get(&format!("{what} {number}")).copied().unwrap_or(0);
        let here = |put: &&Put| put.host == host;
        let admissions = history.puts.iter().filter(here).filter(|it| is_admission(it)).count();
        let arrivals =
            Vec::from_iter(history.puts.iter().filter(here).filter(|it| it.is_arrival()));
        require!([counted("admitted"), counted("arrived")] == [admissions, arrivals.len()], COUNTS);
        if self.is_promised(&self.sent[number]) && self.is_fully_traced(number, history) {
            let me = &*self.world.hosts[host].peer.name;
            let reports =
                history.reports.iter().filter(|it| it.0 == me && !it.1.contains("Conflict"));
            require!(counted("passed") == reports.count(), COUNTS);
        }

        let (draft, copies) = (&self.sent[number].draft, history.copies.iter().filter(here));
        let audited = copies.clone().filter(|it| is_for_audit(it) && is_admission(it)).count();
        let archived = copies.filter(|it| !is_for_audit(it)).count();
        require!(audited == admissions * usize::from(is_audited(draft)), COPIES);
        require!(archived == arrivals.len() * usize::from(is_archived(draft)), COPIES);
        self.count("copies that plugins made", (audited + archived) as u64);

        let aside = ASIDE.map(|queue| self.world.view(host).local(&name(queue)).unwrap().id);
        for Put { queue, stored, .. } in arrivals {
            let is_aside = aside.contains(queue);
            require!(is_aside == is_set_aside(&stored.envelope.draft), "a redirect is carried out");
            self.count("messages redirected on arrival", is_aside.into());
        }
        Ok(())
    }

    /// The copies that sources send on are transactional messages like any other.
    fn check_audit(&self, histories: &[History]) -> Result<(), Violation> {
        let mut lanes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (number, history) in histories.iter().enumerate() {
            if self.faults.restored_at >= Some(self.sent[number].at) {
                continue;
            }
            let those = |is: fn(&Put) -> bool| {
                Vec::from_iter(history.copies.iter().filter(|it| is_for_audit(it) && is(it)))
            };
            let (made, arrived) = (those(is_admission), those(Put::is_arrival));
            let dead = those(Put::is_dead_letter).len();
            if !(arrived.len()..=arrived.len() + dead).contains(&made.len()) {
                let detail = format!("{:?}", history.copies);
                return Err(Violation { rule: "a plugin's copy arrives once", detail });
            }
            if let ([made], [arrived], 0) = (&made[..], &arrived[..], dead) {
                lanes.entry(made.host).or_default().push((made.place, arrived.place, number));
            }
        }
        for mut lane in lanes.into_values() {
            lane.sort_unstable();
            if !lane.is_sorted_by_key(|(_, arrived, _)| *arrived) {
                let detail = format!("{lane:?}");
                return Err(Violation { rule: "a plugin's copies arrive in order", detail });
            }
        }
        Ok(())
    }
}
