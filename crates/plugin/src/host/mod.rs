//! What a plugin can call, and the accounts kept of its memory and of the host's work for it.

mod message;

use std::sync::Arc;
use std::time::Duration;

use postroad_model::inquiry::{Access, Hop, Passage, State, StateError};
use postroad_model::{QueueName, Timestamp};
use wasmtime::component::Resource;
use wasmtime::{Error, ResourceLimiter, Result};

use crate::answer::parse_queue;
use crate::bindings::wit;
use crate::limits::{
    CORE_INSTANCES_MAX, HOST_BYTES_MAX, HOST_BYTES_PER_CALL, Limits, MEASURES_MAX, MEMORIES_MAX,
    NAME_BYTES_MAX, STATE_KEYS_PER_CALL_MAX, TABLE_ELEMENTS_MAX, TABLES_MAX,
};
use crate::log::tidy;
use crate::question::{Effects, Measure, Question, Topic};
use crate::{Fault, Level, Log};

pub(crate) fn milliseconds(time: Timestamp) -> wit::Timestamp {
    time.as_micros() / 1000
}

/// The host's side of one instance.
pub(crate) struct Host {
    computer: Arc<str>,
    /// The name of the plugin's state.
    store: Arc<str>,
    limits: Limits,
    pub(crate) memory_bytes: u64,
    pub(crate) call: CallState,
}

/// What lasts for one call.
#[derive(Default)]
pub(crate) struct CallState {
    /// A call has one message, so the handles that the plugin passes back need no looking up.
    pub(crate) question: Option<Question>,
    pub(crate) effects: Effects,
    pub(crate) log: Log,
    /// Kept apart from the log, which may be full by the time the plugin panics.
    pub(crate) last_error: Option<String>,
    pub(crate) host_bytes: usize,
}

/// Ends a call that has asked for what it may not have.
fn misuse(words: impl Into<String>) -> Error {
    Fault::Answer(words.into()).into()
}

impl Host {
    pub(crate) fn new(computer: Arc<str>, store: Arc<str>, limits: Limits) -> Self {
        Self { computer, store, limits, memory_bytes: 0, call: CallState::default() }
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.call.host_bytes += HOST_BYTES_PER_CALL + bytes;
        if self.call.host_bytes > HOST_BYTES_MAX {
            return Err(Fault::HostBudget.into());
        }
        Ok(())
    }

    fn question(&mut self) -> Result<&Question> {
        self.charge(0)?;
        self.call.question.as_ref().ok_or_else(|| misuse("there is no message to read"))
    }

    fn hops(&mut self) -> Result<&[Hop]> {
        Ok(if let Topic::Route(hops) = &self.question()?.topic { hops } else { &[] })
    }

    fn passage(&mut self) -> Result<Arc<Passage>> {
        let Topic::Decide(passage) = &self.question()?.topic else { return Ok(Arc::default()) };
        Ok(passage.clone())
    }

    /// `bytes` is the size of what the plugin has handed over.
    fn read_state<T>(
        &mut self,
        bytes: usize,
        with: impl FnOnce(&mut Access, &State) -> T,
    ) -> Result<T> {
        self.charge(bytes)?;
        let CallState { question: Some(question), effects, .. } = &mut self.call else {
            return Err(misuse("`configure` cannot use the state"));
        };
        let new = || Access::new(self.store.clone(), self.limits.state_bytes, question.moment.now);
        let access = effects.access.get_or_insert_with(new);
        let result = with(access, &question.state);
        if access.key_count() > STATE_KEYS_PER_CALL_MAX {
            return Err(misuse(format!(
                "one call may use {STATE_KEYS_PER_CALL_MAX} keys of the state"
            )));
        }
        Ok(result)
    }

    fn write_state<T>(
        &mut self,
        bytes: usize,
        with: impl FnOnce(&mut Access, &State) -> T,
    ) -> Result<T> {
        if let Some(Question { topic: Topic::Route(_), .. }) = self.call.question {
            return Err(misuse("`route` may be asked again, so it can only read the state"));
        }
        self.read_state(bytes, with)
    }

    /// What does not fit is dropped, since a figure is not worth a message.
    fn measure(&mut self, name: &str, measure: impl FnOnce(String) -> Measure) -> Result<()> {
        self.charge(name.len())?;
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.contains(char::is_control) {
            self.call.log.push(Level::Warn, &format!("{name:?} cannot name a counter or a gauge"));
            return Ok(());
        }
        let (measure, measures) = (measure(name.into()), &mut self.call.effects.measures);
        let is_merged = measures.iter_mut().any(|earlier| earlier.absorb(&measure));
        // One too many is kept, so that the loss is noticed.
        if !is_merged && measures.len() <= MEASURES_MAX {
            measures.push(measure);
        }
        Ok(())
    }
}

fn lower(error: StateError) -> wit::StateError {
    match error {
        StateError::Full => wit::StateError::Full,
        StateError::TooLarge => wit::StateError::TooLarge,
        StateError::NotACounter => wit::StateError::NotACounter,
    }
}

impl wit::Host for Host {
    fn log(&mut self, level: Level, text: String) -> Result<()> {
        self.charge(text.len())?;
        if level == Level::Error {
            self.call.last_error = Some(tidy(&text));
        }
        self.call.log.push(level, &text);
        Ok(())
    }

    fn computer(&mut self) -> Result<String> {
        self.charge(0)?;
        Ok(self.computer.to_string())
    }

    fn queue_name(&mut self, text: String) -> Result<Result<String, String>> {
        self.charge(HOST_BYTES_PER_CALL + text.len())?;
        Ok(parse_queue(&text).map(|queue| queue.to_string()))
    }

    fn state_get(&mut self, key: String) -> Result<Option<Vec<u8>>> {
        let slot = self.read_state(key.len(), |access, state| access.get(state, &key))?;
        self.charge(slot.as_ref().map_or(0, |slot| slot.value.len()))?;
        Ok(slot.map(|slot| slot.value.to_vec()))
    }

    fn state_lifetime(&mut self, key: String) -> Result<Option<u64>> {
        let left = self.read_state(key.len(), |access, state| access.lifetime(state, &key))?;
        Ok(left.map(|left| left.as_micros().div_ceil(1000) as u64))
    }

    fn state_set(
        &mut self,
        key: String,
        value: Vec<u8>,
        lifetime: Option<u64>,
    ) -> Result<Result<(), wit::StateError>> {
        let lifetime = lifetime.map(Duration::from_millis);
        self.write_state(key.len() + value.len(), |access, state| {
            access.set(state, &key, value.into(), lifetime).map_err(lower)
        })
    }

    fn state_add(
        &mut self,
        key: String,
        amount: i64,
        lifetime: Option<u64>,
    ) -> Result<Result<i64, wit::StateError>> {
        let lifetime = lifetime.map(Duration::from_millis);
        self.write_state(key.len(), |access, state| {
            access.add(state, &key, amount, lifetime).map_err(lower)
        })
    }

    fn state_delete(&mut self, key: String) -> Result<()> {
        self.write_state(key.len(), |access, state| access.delete(state, &key))
    }

    fn count(&mut self, name: String, amount: u64) -> Result<()> {
        self.measure(&name, |name| Measure::Count(name, amount))
    }

    fn gauge(&mut self, name: String, value: f64) -> Result<()> {
        self.measure(&name, |name| Measure::Gauge(name, value))
    }
}

impl wit::HostDeparture for Host {
    fn hops(&mut self, _: Resource<wit::Departure>) -> Result<Vec<wit::Hop>> {
        let lower = |&Hop { ref name, cost, up, backlog, is_default, .. }: &Hop| wit::Hop {
            name: name.clone(),
            cost,
            up,
            backlog,
            is_default,
        };
        let hops = Vec::from_iter(Host::hops(self)?.iter().map(lower));
        self.charge(hops.len() * HOST_BYTES_PER_CALL)?;
        Ok(hops)
    }

    fn link(&mut self, _: Resource<wit::Departure>, hop: String) -> Result<Option<wit::Link>> {
        self.charge(hop.len())?;
        let hop = Host::hops(self)?.iter().find(|it| it.name.eq_ignore_ascii_case(&hop));
        Ok(hop.map(|hop| wit::Link {
            round_trip: hop.round_trip.map(|time| time.as_micros() as u64),
            metered: hop.metered,
            backlog_bytes: hop.backlog_bytes,
            backlog_age: hop.backlog_age.as_millis() as u64,
        }))
    }

    fn drop(&mut self, _: Resource<wit::Departure>) -> Result<()> {
        Ok(())
    }
}

impl wit::HostEvent for Host {
    fn next_hop(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.passage()?.next_hop.clone())
    }

    fn message_report_queue(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.passage()?.message_report_queue.as_ref().map(QueueName::to_string))
    }

    fn computer_report_queue(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.passage()?.computer_report_queue.as_ref().map(QueueName::to_string))
    }

    fn drop(&mut self, _: Resource<wit::Event>) -> Result<()> {
        Ok(())
    }
}

// wasmtime's own limiter caps each memory, not their sum, and does not say that it was the cause.
impl ResourceLimiter for Host {
    fn memory_growing(&mut self, from: usize, to: usize, maximum: Option<usize>) -> Result<bool> {
        let total = self.memory_bytes.saturating_add((to - from) as u64);
        if total > self.limits.memory_bytes {
            return Err(Fault::Memory(self.limits.memory_bytes).into());
        }
        let allowed = maximum.is_none_or(|maximum| to <= maximum);
        if allowed {
            self.memory_bytes = total;
        }
        Ok(allowed)
    }

    fn table_growing(&mut self, _from: usize, to: usize, _maximum: Option<usize>) -> Result<bool> {
        Ok(to <= TABLE_ELEMENTS_MAX)
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES_MAX
    }

    fn tables(&self) -> usize {
        TABLES_MAX
    }

    fn memories(&self) -> usize {
        MEMORIES_MAX
    }
}
