//! A stand-in for the host, so that `cargo test` can ask a plugin natively.
//!
//! What would be a fault in a computer is a panic here. It has no fuel or memory limit, and knows
//! only the common spellings of a queue's name: `postroad plugin test` runs the real host.

pub(crate) mod fake;
mod sample;
mod store;

use std::time::Duration;

use serde::de::DeserializeOwned;

use self::fake::{Call, Computer};
pub use self::sample::{Sample, SampleEvent, SampleHop};
use crate::state::milliseconds;
use crate::{
    Admission, Choice, Departure, Event, Level, Message, Questions, Queue, Report, ReportPolicy,
    Reports, Router, Timestamp, settings,
};

/// A computer with one plugin, its state and its metrics. The clock starts at
/// 2026-01-05T12:00:00Z, and moves only when told to.
pub struct Host<P> {
    plugin: P,
    computer: Computer,
}

/// What came of one question.
#[derive(Debug)]
pub struct Outcome<A> {
    /// With queues in their usual spelling. See [`redirect`].
    pub answer: A,
    /// The message after any edits.
    pub message: Sample,
    pub copies: Vec<Copied>,
    pub log: Vec<(Level, String)>,
}

/// A copy that the plugin asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Copied {
    /// In its usual spelling. See [`queue`].
    pub queue: String,
    pub keeps_timers: bool,
}

/// The usual spelling of a queue's name, to compare with.
pub fn queue(name: &str) -> String {
    fake::queue_name(name).unwrap_or_else(|cause| panic!("{cause}"))
}

/// The answer that redirects to this queue, to compare with.
pub fn redirect(name: &str) -> Admission {
    Admission::Redirect(queue(name))
}

impl<P: Router> Host<P> {
    /// Loads a router on the computer `shop1`. The error is why it refused its settings.
    pub fn router(settings: &[(&str, &str)]) -> Result<Self, String> {
        Self::router_on("shop1", settings)
    }

    pub fn router_on(computer: &str, settings: &[(&str, &str)]) -> Result<Self, String> {
        Self::start(computer, settings, P::configure)
    }

    pub fn wanted(&self) -> Questions {
        self.plugin.wanted()
    }

    pub fn admit(&mut self, message: Sample) -> Outcome<Admission> {
        let wanted = self.wants(Questions::ADMIT, &message);
        self.ask(Call::Admit, Sample { id: None, ..message }, |plugin, message, now| {
            match wanted.then(|| plugin.admit(message, now)) {
                Some(answer) => checked(answer, message),
                None => Admission::Default,
            }
        })
    }

    pub fn arrive(&mut self, message: Sample) -> Outcome<Admission> {
        let wanted = self.wants(Questions::ARRIVE, &message);
        self.ask(Call::Arrive, message, |plugin, message, now| {
            let answer = wanted.then(|| plugin.arrive(message, now));
            let answer = checked(answer.unwrap_or(Admission::Default), message);
            if let Admission::Redirect(to) = &answer {
                assert!(!message.encrypted(), "an encrypted message cannot be redirected here");
                let remote = to.parse().is_ok_and(|queue: Queue| queue.is_remote());
                assert!(!remote, "{to} is not a queue of this computer");
            }
            answer
        })
    }

    /// The first of the hops is the default.
    pub fn route(&mut self, message: Sample, hops: &[SampleHop]) -> Outcome<Choice> {
        let wanted = self.wanted().contains(Questions::ROUTE);
        self.ask(Call::Route, message, |plugin, message, now| {
            let departure = fake::Departure(hops.to_vec());
            let choice = wanted.then(|| plugin.route(message, &Departure(&departure), now));
            if let Some(Choice::Via(hop)) = &choice {
                assert!(departure.link(hop).is_some(), "`{hop}` is not among the next hops");
            }
            choice.unwrap_or(Choice::Default)
        })
    }

    fn wants(&self, question: Questions, message: &Sample) -> bool {
        let redirected = message.original_destination.is_some();
        let needed = if redirected { question | Questions::AFTER_REDIRECT } else { question };
        self.wanted().contains(needed)
    }
}

fn checked(answer: Admission, message: &Message) -> Admission {
    match answer {
        // An earlier plugin's redirect stands.
        Admission::Redirect(_) if message.original_destination() != message.destination() => {
            Admission::Default
        }
        Admission::Redirect(name) => redirect(&name),
        other => other,
    }
}

impl<P: ReportPolicy> Host<P> {
    /// Loads a report policy on the computer `shop1`. The error is why it refused its settings.
    pub fn report_policy(settings: &[(&str, &str)]) -> Result<Self, String> {
        Self::report_policy_on("shop1", settings)
    }

    pub fn report_policy_on(computer: &str, settings: &[(&str, &str)]) -> Result<Self, String> {
        Self::start(computer, settings, P::configure)
    }

    pub fn decide(&mut self, message: Sample, event: SampleEvent) -> Outcome<Reports> {
        let checked = |report| match report {
            Report::Route(name) => Report::Route(queue(&name)),
            Report::Conflict(name) => Report::Conflict(queue(&name)),
        };
        self.ask(Call::Decide, message.traced(true), |plugin, message, now| {
            match plugin.decide(message, &Event(&fake::Event(event)), now) {
                Reports::Write(all) => Reports::Write(all.into_iter().map(checked).collect()),
                Reports::Default => Reports::Default,
            }
        })
    }
}

impl<P: DeserializeOwned> Host<P> {
    fn start(
        computer: &str,
        settings: &[(&str, &str)],
        configure: fn(&mut P) -> Result<(), String>,
    ) -> Result<Self, String> {
        let settings: Vec<_> = settings.iter().map(|&(k, v)| (k.into(), v.into())).collect();
        let mut computer = Computer::named(computer);
        let plugin = computer.serve(Call::Configure, || {
            let mut plugin = settings::read(&settings)?;
            configure(&mut plugin).map(|()| plugin)
        })?;
        Ok(Self { plugin, computer })
    }

    fn ask<A>(
        &mut self,
        call: Call,
        message: Sample,
        ask: impl FnOnce(&P, &mut Message, Timestamp) -> A,
    ) -> Outcome<A> {
        let now = self.now();
        let message = fake::Message::new(message, &self.computer.name, now);
        let answer =
            self.computer.serve(call, || ask(&self.plugin, &mut Message::new(&message), now));
        let (message, copies) = message.finish();
        Outcome { answer, message, copies, log: std::mem::take(&mut self.computer.log) }
    }

    pub fn now(&self) -> Timestamp {
        self.computer.store.now
    }

    /// Moves the clock on, which lets keys of the state expire.
    pub fn advance(&mut self, by: Duration) {
        self.computer.store.advance(milliseconds(by));
    }

    pub fn state(&self, key: &str) -> Option<&[u8]> {
        self.computer.store.get(key)
    }

    pub fn set_state(&mut self, key: &str, value: impl AsRef<[u8]>, lifetime: Option<Duration>) {
        let written = self.computer.store.set(key, value.as_ref(), lifetime.map(milliseconds));
        written.unwrap_or_else(|error| panic!("the state did not take `{key}`: {error}"));
    }

    /// It is 16 MiB otherwise. An entry counts its key, its value and 64 bytes.
    pub fn set_state_quota(&mut self, bytes: usize) {
        self.computer.store.quota = bytes;
    }

    /// The sum so far of one of the plugin's metrics.
    pub fn counter(&self, name: &str) -> u64 {
        self.computer.counters.get(name).copied().unwrap_or(0)
    }

    pub fn gauge(&self, name: &str) -> Option<f64> {
        self.computer.gauges.get(name).copied()
    }
}
