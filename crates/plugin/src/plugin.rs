//! A configured plugin: its pool of instances, its counters and its log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postroad_model::inquiry::Tally;
use postroad_model::{MessageId, PluginInfo};

use crate::figures::Figures;
use crate::instance::{Call, Instance};
use crate::limits::{IDLE_INSTANCES_MAX, Limits, MEASURES_MAX};
use crate::log::Throttle;
use crate::question::{Effects, Question};
use crate::wanted::Wanted;
use crate::{Answer, Fault, Level, LoadError, Log, Patience, Prepared, check_options};

/// A component that has accepted its settings. Each thread that calls it gets its own instance.
pub struct Plugin {
    prepared: Prepared,
    computer: Arc<str>,
    wanted: Wanted,
    pool: Mutex<Pool>,
    figures: Arc<Mutex<Figures>>,
    throttle: Mutex<Throttle>,
}

#[derive(Default)]
struct Pool {
    #[expect(clippy::vec_box, reason = "an instance is large, and moves at every call")]
    idle: Vec<Box<Instance>>,
    calls: u64,
    faults: u64,
    late: u64,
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
        Instance::start(&prepared, &computer, Patience::Full).map(|outcome| {
            outcome.map(|instance| Self {
                prepared,
                computer,
                wanted: instance.wanted,
                pool: Mutex::new(Pool { idle: vec![instance], ..Pool::default() }),
                figures: Arc::default(),
                throttle: Mutex::new(Throttle::new(Instant::now())),
            })
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.prepared.name
    }

    pub(crate) fn wanted(&self) -> Wanted {
        self.wanted
    }

    /// Describes it, with its work since it was started.
    pub fn info(&self) -> PluginInfo {
        let Prepared { name, component, options } = self.prepared.clone();
        let Limits { fuel, memory_bytes, deadline, state_bytes } = Limits::of(&options);
        let options = options
            .fuel(fuel)
            .memory_bytes(memory_bytes)
            .deadline(deadline)
            .state_quota(state_bytes);
        let mut info = PluginInfo::new(name, component.kind(), component.sha256().into(), options);
        self.figures.lock().describe(&mut info);
        let pool = self.pool.lock();
        (info.calls, info.faults, info.time) = (pool.calls, pool.faults, Some(pool.time));
        (info.late, info.questions) = (pool.late, self.wanted.names());
        info
    }

    /// It must want the question.
    pub(crate) fn ask(&self, question: &Question) -> Call<Option<Answer>> {
        let began = Instant::now();
        let (mut call, mut instance) = match self.take_instance(question.patience) {
            Ok(mut instance) => {
                (instance.ask(question), Some(instance).filter(|it| it.is_reusable()))
            }
            Err(fault) => (Call::not_made(fault), None),
        };
        call.time = began.elapsed();

        let mut pool = self.pool.lock();
        match call.outcome {
            // It will be made again.
            Err(Fault::Interrupted) => {}
            Err(Fault::Late(_)) => (pool.calls, pool.late) = (pool.calls + 1, pool.late + 1),
            Err(_) => (pool.calls, pool.faults) = (pool.calls + 1, pool.faults + 1),
            Ok(_) => pool.calls += 1,
        }
        pool.time += call.time;
        if pool.idle.len() < IDLE_INSTANCES_MAX {
            pool.idle.extend(instance.take());
        }
        call
    }

    /// For an answer that is invalid only together with those of other plugins.
    pub(crate) fn count_fault(&self) {
        self.pool.lock().faults += 1;
    }

    /// What to count if a call's answer is carried out.
    pub(crate) fn tally(&self, answer: Option<&Answer>, effects: &mut Effects) -> Option<Tally> {
        let goes_on = !matches!(answer, Some(Answer::Reject(_)));
        let edit = (goes_on && !effects.edits.is_empty()).then_some("edit");
        let copy = (goes_on && !effects.copies.is_empty()).then_some("copy");
        let decisions =
            Vec::from_iter([answer.map(Answer::kind), edit, copy].into_iter().flatten());
        if decisions.is_empty() && effects.measures.is_empty() {
            return None;
        }
        let (figures, measures) = (self.figures.clone(), std::mem::take(&mut effects.measures));
        let plugin = self.name().to_owned();
        Some(Tally(Arc::new(move || {
            if figures.lock().add(&decisions, &measures) {
                tracing::warn!(%plugin, "a plugin has {MEASURES_MAX} counters and gauges, so further ones are dropped");
            }
        })))
    }

    fn take_instance(&self, patience: Patience) -> Result<Box<Instance>, Fault> {
        if let Some(instance) = self.pool.lock().idle.pop() {
            return Ok(instance);
        }
        // What it logs while starting was written when the first instance started.
        Instance::start(&self.prepared, &self.computer, patience).outcome.map_err(|error| {
            match error {
                LoadError::Start(fault @ (Fault::Interrupted | Fault::Late(_))) => fault,
                _ => Fault::Restart(error.to_string()),
            }
        })
    }

    /// Passes a call's lines and its fault on to the computer's log, as far as the rate allows.
    pub(crate) fn write_log(&self, log: Log, fault: Option<&Fault>, id: Option<MessageId>) {
        if log.lines.is_empty() && fault.is_none() {
            return;
        }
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
