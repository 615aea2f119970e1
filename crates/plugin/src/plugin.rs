//! A configured plugin: its pool of instances, its counters and its share of the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postroad_model::MessageId;
use wasmtime::Store;
use wasmtime::component::Resource;

use crate::answer::{check_admission, check_choice, check_reports};
use crate::host::{Host, Subject, milliseconds};
use crate::instance::{Exports, Instance};
use crate::limits::{IDLE_INSTANCES_MAX, NAME_BYTES_MAX, SETTINGS_BYTES_MAX};
use crate::log::Throttle;
use crate::{Admission, Choice, Component, Fault, Level, Limits, LoadError, Log, Report};

/// What an administrator says about a plugin when loading it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub name: String,
    /// Lower runs first. Equals run in the order of their names.
    pub order: i32,
    pub settings: BTreeMap<String, String>,
    pub limits: Limits,
}

/// A component that has accepted its settings. Each thread that calls it gets its own instance.
pub struct Plugin {
    component: Component,
    computer: Arc<str>,
    options: Options,
    pool: Mutex<Pool>,
    throttle: Mutex<Throttle>,
}

#[derive(Default)]
struct Pool {
    #[expect(clippy::vec_box, reason = "an instance is large, and moves at every call")]
    idle: Vec<Box<Instance>>,
    counts: Counts,
}

/// A plugin's work since it was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub faults: u64,
    pub time: Duration,
}

/// All that came of one call.
pub(crate) struct Call<T, E = Fault> {
    pub(crate) outcome: Result<T, E>,
    pub(crate) fuel: u64,
    pub(crate) log: Log,
}

impl<T, E> Call<T, E> {
    fn not_made(error: E) -> Self {
        Self { outcome: Err(error), fuel: 0, log: Log::default() }
    }
}

impl Plugin {
    /// Starts a first instance, so that bad settings are refused here and not at the first message.
    pub fn new(component: Component, computer: &str, options: Options) -> Result<Self, LoadError> {
        let call = Self::start(component, computer, options);
        call.outcome.inspect(|plugin| plugin.write_log(call.log, None, None))
    }

    pub(crate) fn start(
        component: Component,
        computer: &str,
        options: Options,
    ) -> Call<Self, LoadError> {
        if let Err(error) = options.check() {
            return Call::not_made(error);
        }
        let computer = computer.into();
        let Call { outcome, fuel, log } = Instance::start(&component, &computer, &options);
        let outcome = outcome.map(|instance| Self {
            component,
            computer,
            options,
            pool: Mutex::new(Pool { idle: vec![instance], counts: Counts::default() }),
            throttle: Mutex::new(Throttle::new(Instant::now())),
        });
        Call { outcome, fuel, log }
    }

    pub fn component(&self) -> &Component {
        &self.component
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn counts(&self) -> Counts {
        self.pool.lock().counts
    }

    pub(crate) fn admit(&self, subject: &Arc<Subject>) -> Call<Option<Admission>> {
        self.call(subject, check_admission, |exports, store| {
            let Exports::Router(world) = exports else { unreachable!("asked only of routers") };
            world.postroad_plugin_routing().call_admit(store, handle(), now(subject))
        })
    }

    pub(crate) fn route(&self, subject: &Arc<Subject>) -> Call<Option<Choice>> {
        let check = |answer| check_choice(answer, &subject.hops);
        self.call(subject, check, |exports, store| {
            let Exports::Router(world) = exports else { unreachable!("asked only of routers") };
            world.postroad_plugin_routing().call_route(store, handle(), handle(), now(subject))
        })
    }

    pub(crate) fn reports(&self, subject: &Arc<Subject>) -> Call<Option<Vec<Report>>> {
        self.call(subject, check_reports, |exports, store| {
            let Exports::ReportPolicy(world) = exports else {
                unreachable!("asked only of report policies")
            };
            world.postroad_plugin_reporting().call_decide(store, handle(), handle(), now(subject))
        })
    }

    fn call<Raw, T>(
        &self,
        subject: &Arc<Subject>,
        check: impl FnOnce(Raw) -> Result<T, Fault>,
        export: impl FnOnce(&Exports, &mut Store<Host>) -> wasmtime::Result<Raw>,
    ) -> Call<T> {
        let began = Instant::now();
        let (call, mut instance) = match self.take_instance() {
            Ok(mut instance) => {
                let call = instance.call(subject, export);
                let reusable = call.outcome.is_ok() && !instance.is_worn_out();
                (call, reusable.then_some(instance))
            }
            Err(fault) => (Call::not_made(fault), None),
        };
        let outcome = call.outcome.and_then(check);
        let time = began.elapsed();

        let mut pool = self.pool.lock();
        pool.counts.calls += 1;
        pool.counts.faults += u64::from(outcome.is_err());
        pool.counts.time += time;
        if pool.idle.len() < IDLE_INSTANCES_MAX {
            pool.idle.extend(instance.take());
        }
        Call { outcome, fuel: call.fuel, log: call.log }
    }

    fn take_instance(&self) -> Result<Box<Instance>, Fault> {
        if let Some(instance) = self.pool.lock().idle.pop() {
            return Ok(instance);
        }
        // What it logs while starting was written when the first instance started.
        let call = Instance::start(&self.component, &self.computer, &self.options);
        call.outcome.map_err(|error| Fault::Restart(error.to_string()))
    }

    /// Passes a call's lines and its fault on to the computer's log, as far as the rate allows.
    pub(crate) fn write_log(&self, log: Log, fault: Option<&Fault>, id: Option<MessageId>) {
        let plugin = self.options.name.as_str();
        let message_id = id.map(tracing::field::display);
        let fault = fault.map(|fault| (Level::Warn, format!("plugin {plugin} {fault}")));
        let lines = log.lines.into_iter().map(|line| (line.level, line.text));
        for (level, text) in lines.chain(fault) {
            // Lines that nobody would see must not use up the rate.
            if level == Level::Debug && !tracing::enabled!(tracing::Level::DEBUG) {
                continue;
            }
            let Some(dropped) = self.throttle.lock().permit(Instant::now()) else { continue };
            if dropped > 0 {
                tracing::warn!(%plugin, dropped, "the plugin logs too much, so lines were dropped");
            }
            match level {
                Level::Debug => tracing::debug!(%plugin, message_id, "{text}"),
                Level::Info => tracing::info!(%plugin, message_id, "{text}"),
                Level::Warn => tracing::warn!(%plugin, message_id, "{text}"),
                Level::Error => tracing::error!(%plugin, message_id, "{text}"),
            }
        }
        if log.dropped > 0 {
            self.throttle.lock().count_dropped(log.dropped);
        }
    }
}

fn now(subject: &Subject) -> u64 {
    milliseconds(subject.now)
}

fn handle<T: 'static>() -> Resource<T> {
    Resource::new_borrow(0)
}

impl Options {
    /// Checks all that can be checked without the component.
    pub fn check(&self) -> Result<(), LoadError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=NAME_BYTES_MAX).contains(&self.name.len()) || !self.name.chars().all(allowed) {
            return Err(LoadError::Name(crate::log::tidy(&self.name)));
        }
        let settings = self.settings.iter().map(|(key, value)| key.len() + value.len());
        if settings.sum::<usize>() > SETTINGS_BYTES_MAX {
            return Err(LoadError::SettingsTooLarge);
        }
        self.limits.check()
    }
}
