//! What a plugin can call, and the accounts kept of its memory and of the host's work for it.

use std::sync::Arc;

use postroad_model::{QueueName, Timestamp};
use wasmtime::component::Resource;
use wasmtime::{ResourceLimiter, Result, format_err};

use crate::answer::parse_queue;
use crate::bindings::wit;
use crate::limits::{
    CORE_INSTANCES_MAX, HOST_BYTES_MAX, HOST_BYTES_PER_CALL, MEMORIES_MAX, TABLE_ELEMENTS_MAX,
    TABLES_MAX,
};
use crate::log::tidy;
use crate::{Event, Fault, Hop, Level, Log, Message};

/// One question, in a form that every plugin of a chain can hold without copying it.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) message: Message,
    pub(crate) hops: Vec<Hop>,
    pub(crate) event: Event,
    pub(crate) now: Timestamp,
}

impl Subject {
    pub(crate) fn new(message: Message, now: Timestamp) -> Self {
        Self { message, hops: Vec::new(), event: Event::default(), now }
    }
}

pub(crate) fn milliseconds(time: Timestamp) -> wit::Timestamp {
    time.as_micros() / 1000
}

/// The host's side of one instance.
pub(crate) struct Host {
    computer: Arc<str>,
    memory_bytes_max: u64,
    pub(crate) memory_bytes: u64,
    pub(crate) call: CallState,
}

/// What lasts for one call.
#[derive(Default)]
pub(crate) struct CallState {
    /// A call has one message, so the handles that the plugin passes back need no looking up.
    pub(crate) subject: Option<Arc<Subject>>,
    pub(crate) log: Log,
    /// Kept apart from the log, which may be full by the time the plugin panics.
    pub(crate) last_error: Option<String>,
    pub(crate) host_bytes: usize,
}

impl Host {
    pub(crate) fn new(computer: Arc<str>, memory_bytes_max: u64) -> Self {
        Self { computer, memory_bytes_max, memory_bytes: 0, call: CallState::default() }
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.call.host_bytes += HOST_BYTES_PER_CALL + bytes;
        if self.call.host_bytes > HOST_BYTES_MAX {
            return Err(Fault::HostBudget.into());
        }
        Ok(())
    }

    fn subject(&mut self) -> Result<&Subject> {
        self.charge(0)?;
        self.call.subject.as_deref().ok_or_else(|| format_err!("there is no message to read"))
    }

    fn message(&mut self) -> Result<&Message> {
        Ok(&self.subject()?.message)
    }

    fn copy(&mut self, part: impl FnOnce(&Message) -> &[u8]) -> Result<Vec<u8>> {
        let bytes = part(self.message()?).to_vec();
        self.charge(bytes.len())?;
        Ok(bytes)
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
}

type MessageHandle = Resource<wit::Message>;

/// Methods that read something small from the message.
macro_rules! getters {
    (|$message:ident| $($name:ident -> $type:ty = $value:expr;)*) => {$(
        fn $name(&mut self, _: MessageHandle) -> Result<$type> {
            let $message = self.message()?;
            Ok($value)
        }
    )*};
}

impl wit::HostMessage for Host {
    getters! { |message|
        id -> Option<String> = message.id.map(|id| id.to_string());
        label -> String = message.draft.label.clone();
        priority -> u8 = message.draft.priority;
        destination -> String = message.destination.as_str().into();
        source_computer -> String = message.source_computer.clone();
        sender -> String = message.sender.to_string();
        app_specific -> u32 = message.draft.app_specific;
        correlation_id -> Option<String> = message.draft.correlation().map(|id| id.to_string());
        body_type -> u32 = message.draft.body_type;
        size -> u32 = message.draft.body.len().try_into()?;
        transactional -> bool = message.transactional;
        encrypted -> bool = message.draft.encrypt;
        traced -> bool = message.draft.trace;
        class -> String = message.class.to_string();
        hop_count -> u32 = message.hop_count.into();
        sent_at -> u64 = milliseconds(message.sent_at);
    }

    fn extension(&mut self, _: MessageHandle) -> Result<Vec<u8>> {
        self.copy(|message| &message.draft.extension)
    }

    fn body(&mut self, _: MessageHandle) -> Result<Vec<u8>> {
        self.copy(|message| &message.draft.body)
    }

    fn body_range(&mut self, _: MessageHandle, offset: u32, length: u32) -> Result<Vec<u8>> {
        self.copy(|message| {
            let rest = message.draft.body.get(offset as usize..).unwrap_or_default();
            &rest[..rest.len().min(length as usize)]
        })
    }

    fn drop(&mut self, _: MessageHandle) -> Result<()> {
        Ok(())
    }
}

impl wit::HostDeparture for Host {
    fn hops(&mut self, _: Resource<wit::Departure>) -> Result<Vec<wit::Hop>> {
        let hops = self.subject()?.hops.iter().cloned();
        let hops: Vec<_> = hops
            .map(|Hop { name, cost, up, backlog, is_default }| wit::Hop {
                name,
                cost,
                up,
                backlog,
                is_default,
            })
            .collect();
        self.charge(hops.len() * HOST_BYTES_PER_CALL)?;
        Ok(hops)
    }

    fn drop(&mut self, _: Resource<wit::Departure>) -> Result<()> {
        Ok(())
    }
}

impl wit::HostEvent for Host {
    fn next_hop(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.subject()?.event.next_hop.clone())
    }

    fn message_report_queue(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.subject()?.event.message_report_queue.as_ref().map(QueueName::to_string))
    }

    fn computer_report_queue(&mut self, _: Resource<wit::Event>) -> Result<Option<String>> {
        Ok(self.subject()?.event.computer_report_queue.as_ref().map(QueueName::to_string))
    }

    fn drop(&mut self, _: Resource<wit::Event>) -> Result<()> {
        Ok(())
    }
}

// wasmtime's own limiter caps each memory, not their sum, and does not say that it was the cause.
impl ResourceLimiter for Host {
    fn memory_growing(&mut self, from: usize, to: usize, maximum: Option<usize>) -> Result<bool> {
        let total = self.memory_bytes.saturating_add((to - from) as u64);
        if total > self.memory_bytes_max {
            return Err(Fault::Memory(self.memory_bytes_max).into());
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
