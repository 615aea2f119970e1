//! The host's functions for a native build, with the signatures that wit-bindgen gives them.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;

use super::store::Store;
use super::{Copied, Sample, SampleEvent, SampleHop};
use crate::bindings::wit::{Link, StateError};
use crate::queue::with_computer;
use crate::state::milliseconds;
use crate::{COPIES_MAX, HeaderValue, Hop, Level, Queue, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Call {
    #[default]
    Configure,
    Admit,
    Route,
    Arrive,
    Decide,
}

#[derive(Default)]
pub(super) struct Computer {
    pub(super) name: String,
    pub(super) store: Store,
    pub(super) counters: BTreeMap<String, u64>,
    pub(super) gauges: BTreeMap<String, f64>,
    pub(super) log: Vec<(Level, String)>,
    call: Call,
}

thread_local! {
    static ASKING: RefCell<Computer> = RefCell::new(Computer::named("shop1"));
}

impl Computer {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Has this computer answer the calls that `plugin` makes.
    pub(super) fn serve<T>(&mut self, call: Call, plugin: impl FnOnce() -> T) -> T {
        self.call = call;
        let before = ASKING.replace(std::mem::take(self));
        let answer = plugin();
        *self = ASKING.replace(before);
        answer
    }

    fn has_room_for_metric(&self, name: &str) -> bool {
        let known = self.counters.contains_key(name) || self.gauges.contains_key(name);
        known || name.len() <= 64 && self.counters.len() + self.gauges.len() < 64
    }
}

fn call() -> Call {
    ASKING.with_borrow(|computer| computer.call)
}

fn only_in(calls: &[Call], deed: &str) {
    assert!(calls.contains(&call()), "{:?} may not {deed}", call());
}

fn read<T>(read: impl FnOnce(&Store) -> T) -> T {
    only_in(&[Call::Admit, Call::Route, Call::Arrive, Call::Decide], "read the state");
    ASKING.with_borrow(|computer| read(&computer.store))
}

fn write<T>(write: impl FnOnce(&mut Store) -> T) -> T {
    only_in(&[Call::Admit, Call::Arrive, Call::Decide], "write the state");
    ASKING.with_borrow_mut(|computer| write(&mut computer.store))
}

pub(crate) fn log(level: Level, text: &str) {
    ASKING.with_borrow_mut(|computer| computer.log.push((level, text.into())));
}

pub(crate) fn computer() -> String {
    ASKING.with_borrow(|computer| computer.name.clone())
}

pub(crate) fn queue_name(text: &str) -> Result<String, String> {
    let plain = |part: &str| !part.is_empty() && !part.contains(['@', ',', ';', ':']);
    let parts: Vec<_> = text.split(['\\', '/']).map(str::trim).collect();
    let (computer, kind, name) = match parts[..] {
        [short] => {
            let (name, computer) = short.rsplit_once('@').unwrap_or((short, "."));
            (computer, r"private$\", name)
        }
        [computer, name] => (computer, "", name),
        [computer, kind, name] if kind.eq_ignore_ascii_case("private$") => {
            (computer, r"private$\", name)
        }
        _ => ("", "", ""),
    };
    if !plain(computer) || !plain(name) {
        return Err(format!("\"{text}\" is not a queue name: write one like orders@hq"));
    }
    Ok(format!(r"{computer}\{kind}{name}"))
}

pub(crate) fn state_get(key: &str) -> Option<Vec<u8>> {
    read(|store| store.get(key).map(Vec::from))
}

pub(crate) fn state_lifetime(key: &str) -> Option<u64> {
    read(|store| store.lifetime(key))
}

pub(crate) fn state_set(key: &str, value: &[u8], lifetime: Option<u64>) -> Result<(), StateError> {
    write(|store| store.set(key, value, lifetime))
}

pub(crate) fn state_add(key: &str, amount: i64, lifetime: Option<u64>) -> Result<i64, StateError> {
    write(|store| store.add(key, amount, lifetime))
}

pub(crate) fn state_delete(key: &str) {
    write(|store| store.delete(key));
}

pub(crate) fn count(name: &str, amount: u64) {
    ASKING.with_borrow_mut(|computer| {
        if computer.has_room_for_metric(name) {
            let sum = computer.counters.entry(name.into()).or_default();
            *sum = sum.saturating_add(amount);
        }
    });
}

pub(crate) fn gauge(name: &str, value: f64) {
    ASKING.with_borrow_mut(|computer| {
        if computer.has_room_for_metric(name) {
            computer.gauges.insert(name.into(), value);
        }
    });
}

pub(crate) struct Message {
    sample: RefCell<Sample>,
    copies: RefCell<Vec<Copied>>,
}

macro_rules! getters {
    (|$sample:ident| $($name:ident -> $type:ty = $value:expr;)*) => {$(
        pub(crate) fn $name(&self) -> $type {
            let $sample = self.sample.borrow();
            $value
        }
    )*};
}

impl Message {
    pub(super) fn new(mut sample: Sample, computer: &str, now: Timestamp) -> Self {
        let source = sample.source_computer.get_or_insert_with(|| computer.into());
        sample.sender.get_or_insert_with(|| format!("admin@{source}"));
        sample.sent_at.get_or_insert(now);
        if sample.transactional {
            sample.priority = 0;
        }
        Self { sample: sample.into(), copies: RefCell::default() }
    }

    /// The message as edited, and the copies that a computer would make.
    pub(super) fn finish(self) -> (Sample, Vec<Copied>) {
        (self.sample.into_inner(), self.copies.into_inner())
    }

    getters! { |sample|
        id -> Option<String> = sample.id.clone();
        label -> String = sample.label.clone();
        priority -> u8 = sample.priority;
        destination -> String = sample.destination.clone();
        original_destination -> String =
            sample.original_destination.as_ref().unwrap_or(&sample.destination).clone();
        copy_of -> Option<String> = sample.copy_of.clone();
        source_computer -> String = sample.source_computer.clone().unwrap_or_default();
        sender -> String = sample.sender.clone().unwrap_or_default();
        headers -> Vec<(String, HeaderValue)> = sample.headers.clone().into_iter().collect();
        content_type -> Option<String> = sample.content_type.clone();
        group -> Option<String> = sample.group.clone();
        correlation_id -> Option<String> = sample.correlation_id.clone();
        app_specific -> u32 = sample.app_specific;
        body_type -> u32 = sample.body_type;
        extension -> Vec<u8> = sample.extension.clone();
        transactional -> bool = sample.transactional;
        encrypted -> bool = sample.encrypted;
        traced -> bool = sample.traced;
        readmitted -> bool = sample.readmitted;
        class -> String = sample.class.clone();
        hop_count -> u32 = sample.hop_count;
        sent_at -> Timestamp = sample.sent_at.unwrap_or_default();
        deliver_at -> Option<Timestamp> = sample.deliver_at;
        size -> u32 = sample.body.len() as u32;
        body -> Vec<u8> = match (sample.encrypted, call()) {
            (false, _) | (_, Call::Admit) => sample.body.clone(),
            (true, Call::Arrive) => Vec::new(),
            (true, _) => sample.body.iter().map(|byte| byte ^ 0xA5).collect(),
        };
    }

    pub(crate) fn body_range(&self, offset: u32, length: u32) -> Vec<u8> {
        self.body().into_iter().skip(offset as usize).take(length as usize).collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<HeaderValue> {
        self.sample.borrow().headers.get(name).cloned()
    }

    fn edit(&self, valid: bool, rule: &str) -> RefMut<'_, Sample> {
        assert!(valid, "an invalid edit: {rule}");
        self.sample.borrow_mut()
    }

    pub(crate) fn set_label(&self, label: &str) {
        let valid = label.encode_utf16().count() <= 249;
        self.edit(valid, "a label has at most 249 characters").label = label.into();
    }

    pub(crate) fn set_priority(&self, priority: u8) {
        let mut sample = self.edit(priority <= 7, "a priority is from 0 to 7");
        sample.priority = if sample.transactional { 0 } else { priority };
    }

    pub(crate) fn set_header(&self, name: &str, value: Option<&HeaderValue>) {
        let valid = (1..=128).contains(&name.len()) && !name.contains(char::is_control);
        let mut sample = self.edit(valid, "a header's name is 1 to 128 bytes of plain text");
        match value {
            Some(value) => sample.headers.insert(name.into(), value.clone()),
            None => sample.headers.remove(name),
        };
        assert!(sample.headers.len() <= 64, "an invalid edit: a message has at most 64 headers");
    }

    pub(crate) fn set_content_type(&self, text: Option<&str>) {
        let valid = text.is_none_or(|text| text.len() <= 255 && !text.contains(char::is_control));
        self.edit(valid, "a content type is at most 255 bytes of plain text").content_type =
            text.map(Into::into);
    }

    pub(crate) fn set_group(&self, group: Option<&str>) {
        let valid = group.is_none_or(|group| group.len() <= 255);
        self.edit(valid, "a group has at most 255 bytes").group = group.map(Into::into);
    }

    pub(crate) fn set_body(&self, body: &[u8]) {
        self.edit(body.len() < 4 << 20, "a message has at most 4 MiB").body = body.into();
    }

    pub(crate) fn copy(&self, name: &str, keeps_timers: bool) {
        only_in(&[Call::Admit, Call::Arrive], "copy");
        let sealed = self.encrypted() && call() == Call::Arrive;
        assert!(!sealed, "an encrypted message cannot be copied on arrival");
        let to: Queue = name.parse().unwrap_or_else(|cause| panic!("{cause}"));
        let own = to.full_name().eq_ignore_ascii_case(&with_computer(self.destination()));
        let could_loop = self.copy_of().is_some() && to.is_remote();
        let mut copies = self.copies.borrow_mut();
        let again = copies.iter().any(|copy| copy.queue.eq_ignore_ascii_case(to.as_ref()));
        if !own && !could_loop && !again {
            copies.push(Copied { queue: to.to_string(), keeps_timers });
        }
        assert!(copies.len() <= COPIES_MAX, "more than {COPIES_MAX} copies");
    }
}

pub(crate) struct Departure(pub(super) Vec<SampleHop>);

impl Departure {
    pub(crate) fn hops(&self) -> Vec<Hop> {
        let hop = |(index, SampleHop { name, cost, up, backlog, .. })| Hop {
            name,
            cost,
            up,
            backlog,
            is_default: index == 0,
        };
        self.0.iter().cloned().enumerate().map(hop).collect()
    }

    pub(crate) fn link(&self, name: &str) -> Option<Link> {
        let SampleHop { up, link, .. } =
            self.0.iter().find(|hop| hop.name.eq_ignore_ascii_case(name))?;
        Some(Link {
            round_trip: link.round_trip.filter(|_| *up).map(|time| time.as_micros() as u64),
            metered: link.metered && *up,
            backlog_bytes: link.backlog_bytes,
            backlog_age: milliseconds(link.backlog_age),
        })
    }
}

pub(crate) struct Event(pub(super) SampleEvent);

impl Event {
    pub(crate) fn next_hop(&self) -> Option<String> {
        self.0.next_hop.clone()
    }

    pub(crate) fn message_report_queue(&self) -> Option<String> {
        self.0.message_report_queue.clone()
    }

    pub(crate) fn computer_report_queue(&self) -> Option<String> {
        self.0.computer_report_queue.clone()
    }
}
