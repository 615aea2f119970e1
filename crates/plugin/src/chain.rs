//! A computer's plugins, in the order in which they are asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use postroad_model::{PluginInfo, PluginKind as Kind, Timestamp};

use crate::host::Subject;
use crate::{Admission, Call, Choice, Event, Fault, Hop, Message, Plugin, Report};

const KINDS: [Kind; 2] = [Kind::Router, Kind::ReportPolicy];

/// Asks each plugin of a kind in turn, until one faults or answers other than the default.
///
/// Any thread may ask while another changes the chain. A question goes to the plugins as they
/// were when it began, and neither waits for the other.
#[derive(Default)]
pub struct Chain {
    plugins: RwLock<Arc<[Arc<Slot>]>>,
    /// By kind, so that a computer without plugins pays for one load and no lock.
    occupied: [AtomicBool; KINDS.len()],
}

/// A plugin's place in the order.
struct Slot {
    name: String,
    order: i32,
    kind: Kind,
    /// One that did not start keeps its place, so that no question gets past it.
    plugin: Result<Plugin, PluginInfo>,
}

/// An answer other than the default, or a fault, and whose it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision<T> {
    pub plugin: String,
    pub outcome: Result<T, Fault>,
}

impl Chain {
    /// Whether it is worth describing a message at all.
    pub fn has(&self, kind: Kind) -> bool {
        self.occupied.get(kind as usize).is_some_and(|flag| flag.load(Ordering::Acquire))
    }

    /// In the order in which they are asked.
    pub fn list(&self) -> Vec<PluginInfo> {
        let info = |slot: &Arc<Slot>| slot.plugin.as_ref().map_or_else(Clone::clone, Plugin::info);
        self.plugins.read().iter().map(info).collect()
    }

    /// Adds a plugin, in place of any of the same name.
    pub fn install(&self, plugin: Plugin) {
        self.insert(plugin.info(), Some(plugin));
    }

    /// Stands in for a plugin that did not start: each question that reaches it gets
    /// [`Fault::NotRunning`].
    pub fn install_failed(&self, info: PluginInfo) {
        self.insert(info, None);
    }

    fn insert(&self, info: PluginInfo, plugin: Option<Plugin>) {
        // A kind that only a newer version knows may have decided anything.
        let kind = if KINDS.contains(&info.kind) { info.kind } else { Kind::Router };
        let (name, order) = (info.name.clone(), info.options.order);
        let slot = Slot { name: name.clone(), order, kind, plugin: plugin.ok_or(info) };
        self.replace(&name, Some(Arc::new(slot)));
    }

    /// Says whether there was a plugin of that name.
    pub fn remove(&self, name: &str) -> bool {
        self.replace(name, None)
    }

    fn replace(&self, name: &str, new: Option<Arc<Slot>>) -> bool {
        let mut current = self.plugins.write();
        let mut plugins = current.to_vec();
        let position = plugins.iter().position(|slot| slot.name == name);
        let old = position.map(|position| plugins.remove(position));
        plugins.extend(new);
        plugins.sort_by_key(|slot| (slot.order, slot.name.clone()));
        for kind in KINDS {
            let occupied = plugins.iter().any(|slot| slot.kind == kind);
            self.occupied[kind as usize].store(occupied, Ordering::Release);
        }
        *current = plugins.into();
        // Freeing the old plugin's code and memory should hold up no question.
        drop(current);
        old.is_some()
    }

    pub fn admit(&self, message: Message, now: Timestamp) -> Option<Decision<Admission>> {
        self.ask(Kind::Router, Subject::new(message, now), Plugin::admit)
    }

    pub fn route(
        &self,
        message: Message,
        hops: Vec<Hop>,
        now: Timestamp,
    ) -> Option<Decision<Choice>> {
        self.ask(Kind::Router, Subject { hops, ..Subject::new(message, now) }, Plugin::route)
    }

    pub fn reports(
        &self,
        message: Message,
        event: Event,
        now: Timestamp,
    ) -> Option<Decision<Vec<Report>>> {
        let subject = Subject { event, ..Subject::new(message, now) };
        self.ask(Kind::ReportPolicy, subject, Plugin::reports)
    }

    fn ask<T>(
        &self,
        kind: Kind,
        subject: Subject,
        question: impl Fn(&Plugin, &Arc<Subject>) -> Call<Option<T>>,
    ) -> Option<Decision<T>> {
        let subject = Arc::new(subject);
        let plugins = self.plugins.read().clone();
        plugins.iter().filter(|slot| slot.kind == kind).find_map(|slot| {
            let Ok(plugin) = &slot.plugin else {
                return Some(Decision {
                    plugin: slot.name.clone(),
                    outcome: Err(Fault::NotRunning),
                });
            };
            let call = question(plugin, &subject);
            plugin.write_log(call.log, call.outcome.as_ref().err(), subject.message.id);
            let outcome = call.outcome.transpose()?;
            Some(Decision { plugin: plugin.name().into(), outcome })
        })
    }
}
