//! The threads that plugins run on: they are asked ahead of a job, in rounds, and about routes.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use postroad_model::{
    LookupId, Timestamp,
    inquiry::{Interests, Interrupted, Passage, Routing, State, Subject},
};

use super::{
    HostId, World,
    plugin::{Call, PLUGIN, Plugin, Script},
};
use crate::{
    Stored,
    cluster::Candidate,
    inquiry::{Answers, Round},
    ledger::{Proposal, ask_ahead},
    outgoing::is_routed,
    policy::{Asked, Plugins, Policy},
};

pub(super) type Loaded = Vec<(LookupId, Option<Arc<Stored>>)>;
type Routed = Vec<(LookupId, Option<Arc<Stored>>, Option<Routing>)>;

/// A plugin, for one slice of a thread's time. The slice may end before any call.
struct Sitting {
    plugin: Plugin,
    now: Timestamp,
    is_ahead: bool,
    /// Absent if the slice lasts for all the calls.
    interruptions: Option<RefCell<fastrand::Rng>>,
    spent: Cell<Duration>,
}

impl Sitting {
    fn ask(
        &self,
        script: Option<&Script>,
        about: (&Subject, Option<&Passage>),
        state: &State,
    ) -> Asked {
        let Some(script) = script else { return Ok(None) };
        if self.interruptions.as_ref().is_some_and(|random| random.borrow_mut().u8(..6) == 0) {
            return Err(Interrupted);
        }
        let mut call = Call::new(about, state, self.now, self.is_ahead);
        script(&mut call);
        if self.is_ahead && !call.time.is_zero() {
            return Err(Interrupted);
        }
        self.spent.update(|spent| spent + call.time);
        Ok(Some(call.into_verdict()))
    }
}

impl Plugins for Sitting {
    fn interests(&self) -> Interests {
        self.plugin.interests()
    }

    fn admit(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        self.ask(self.plugin.admit.as_ref(), (subject, None), state)
    }

    fn arrive(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        self.ask(self.plugin.arrive.as_ref(), (subject, None), state)
    }

    fn reports(&self, subject: &Arc<Subject>, passage: &Arc<Passage>, state: &State) -> Asked {
        self.ask(self.plugin.reports.as_ref(), (subject, Some(passage)), state)
    }
}

impl World {
    /// Replaces a computer's plugin. The state stays.
    pub(crate) fn load_plugin(&mut self, host: HostId, plugin: Plugin) {
        let revision = self.hosts[host].plugin.revision + 1;
        self.hosts[host].plugin = Plugin { revision, ..plugin };
    }

    /// The keys that the ledger has of the plugin's state, expired or not, with their values.
    pub(crate) fn plugin_keys(&self, host: HostId) -> Vec<(String, String)> {
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let entries = self.plugin_state(host).entries(PLUGIN, "");
        entries.map(|(key, slot)| (key.key.to_string(), text(&slot.value))).collect()
    }

    pub(crate) fn counter(&self, host: HostId, key: &str) -> usize {
        let found = self.plugin_keys(host).into_iter().find(|(it, _)| it == key);
        found.map_or(0, |(_, value)| value.parse().unwrap())
    }

    /// What a session or a link learns before it submits. It may be stale when the job is decided.
    pub(super) fn answers_ahead(&mut self, host: HostId, proposals: &[Proposal]) -> Vec<Answers> {
        let interests = self.hosts[host].plugin.interests();
        if !proposals.iter().any(|it| it.may_concern(interests))
            || !self.asks_ahead.unwrap_or_else(|| self.random.u8(..4) > 0)
        {
            return Vec::new();
        }
        let sitting = self.sitting(host, true);
        let snapshot = (self.view(host), self.plugin_state(host));
        ask_ahead(proposals, &sitting, snapshot, self.wall_clock(host))
    }

    pub(super) fn ask_round(&mut self, host: HostId, mut round: Round) {
        let at = self.now + self.lag(2);
        self.plan_on(host, at, move |world| {
            let sitting = world.sitting(host, false);
            let asked = round.ask(&sitting);
            let at = world.now + sitting.spent.get() + world.lag(1);
            world.plan_on(host, at, move |world| match asked {
                Ok(()) => world.end_round(host, round),
                Err(Interrupted) => {
                    world.seen.note("rounds of plugins that were interrupted");
                    world.ask_round(host, round);
                }
            });
        });
    }

    /// Asks about the first of these messages, and perhaps about more.
    pub(super) fn route(&mut self, host: HostId, loaded: Loaded, hops: &[Candidate]) -> Routed {
        let route = self.hosts[host].plugin.route.clone();
        let (mut is_over, mut is_lane_held) = (false, false);
        let mut ask = |stored: Option<&Stored>| {
            let Some((route, stored)) = route.as_ref().zip(stored.filter(|it| is_routed(it)))
            else {
                return Some(Routing::Default);
            };
            if is_over || (is_lane_held && stored.entry.transactional) {
                return None;
            }
            let routing = route(&Subject::of(&stored.envelope, stored.trip.hops), hops);
            let stays = matches!(routing, Routing::Delay(_) | Routing::Refused(_));
            is_lane_held |= stays && stored.entry.transactional;
            is_over = self.random.u8(..6) == 0;
            Some(routing)
        };
        Vec::from_iter(loaded.into_iter().map(|(lookup, stored)| {
            let routing = ask(stored.as_deref());
            (lookup, stored, routing)
        }))
    }

    fn sitting(&mut self, host: HostId, is_ahead: bool) -> Sitting {
        let is_whole = is_ahead && self.asks_ahead == Some(true);
        Sitting {
            plugin: self.hosts[host].plugin.clone(),
            now: self.clock(host),
            is_ahead,
            interruptions: (!is_whole).then(|| self.random.fork().into()),
            spent: Cell::default(),
        }
    }
}
