//! A configured plugin: its pool of instances, its counters and its log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postroad_model::{MessageId, PluginInfo};
use wasmtime::Store;
use wasmtime::component::Resource;

use crate::answer::{check_admission, check_choice, check_reports};
use crate::host::{Host, Subject, milliseconds};
use crate::instance::{Call, Exports, Instance};
use crate::limits::{IDLE_INSTANCES_MAX, Limits};
use crate::log::Throttle;
use crate::{Admission, Choice, Fault, Level, LoadError, Log, Prepared, Report, check_options};

/// A component that has accepted its settings. Each thread that calls it gets its own instance.
pub struct Plugin {
    prepared: Prepared,
    computer: Arc<str>,
    pool: Mutex<Pool>,
    throttle: Mutex<Throttle>,
}

#[derive(Default)]
struct Pool {
    #[expect(clippy::vec_box, reason = "an instance is large, and moves at every call")]
    idle: Vec<Box<Instance>>,
    calls: u64,
    faults: u64,
    time: Duration,
}

impl Plugin {
    /// Starts a first instance, so that bad settings are refused here and not at the first message.
    pub fn new(prepared: Prepared, computer: &str) -> Result<Self, LoadError> {
        let call = Self::start(prepared, computer);
        call.outcome.inspect(|plugin| plugin.write_log(call.log, None, None))
    }

    pub(crate) fn start(prepared: Prepared, computer: &str) -> Call<Self, LoadError> {
        if let Err(error) = check_options(&prepared.name, &prepared.options) {
            return Call::not_made(error);
        }
        let computer = computer.into();
        let Call { outcome, fuel, log } = Instance::start(&prepared, &computer);
        let outcome = outcome.map(|instance| Self {
            prepared,
            computer,
            pool: Mutex::new(Pool { idle: vec![instance], ..Pool::default() }),
            throttle: Mutex::new(Throttle::new(Instant::now())),
        });
        Call { outcome, fuel, log }
    }

    pub(crate) fn name(&self) -> &str {
        &self.prepared.name
    }

    /// Describes it, with its work since it was started.
    pub fn info(&self) -> PluginInfo {
        let Prepared { name, component, options } = self.prepared.clone();
        let Limits { fuel, memory_bytes } = Limits::of(&options);
        let options = options.fuel(fuel).memory_bytes(memory_bytes);
        let mut info = PluginInfo::new(name, component.kind(), component.sha256().into(), options);
        let pool = self.pool.lock();
        (info.calls, info.faults, info.time) = (pool.calls, pool.faults, Some(pool.time));
        info
    }

    pub(crate) fn admit(&self, subject: &Arc<Subject>) -> Call<Option<Admission>> {
        self.call(subject, check_admission, |exports, store| {
            let Exports::Router(world) = exports else {
                unreachable!("asked only of routing plugins")
            };
            world.postroad_plugin_routing().call_admit(store, handle(), now(subject))
        })
    }

    pub(crate) fn route(&self, subject: &Arc<Subject>) -> Call<Option<Choice>> {
        let check = |answer| check_choice(answer, &subject.hops);
        self.call(subject, check, |exports, store| {
            let Exports::Router(world) = exports else {
                unreachable!("asked only of routing plugins")
            };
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
        pool.calls += 1;
        pool.faults += u64::from(outcome.is_err());
        pool.time += time;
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
        let call = Instance::start(&self.prepared, &self.computer);
        call.outcome.map_err(|error| Fault::Restart(error.to_string()))
    }

    /// Passes a call's lines and its fault on to the computer's log, as far as the rate allows.
    pub(crate) fn write_log(&self, log: Log, fault: Option<&Fault>, id: Option<MessageId>) {
        let plugin = self.name();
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
