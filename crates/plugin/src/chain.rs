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
    plugins: RwLock<Arc<[Arc<Plugin>]>>,
    /// By kind, so that a computer without plugins pays for one load and no lock.
    occupied: [AtomicBool; KINDS.len()],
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
        self.plugins.read().iter().map(|plugin| plugin.info()).collect()
    }

    /// Adds a plugin, in place of any of the same name.
    pub fn install(&self, plugin: Plugin) {
        let name = plugin.name().to_owned();
        self.replace(&name, Some(Arc::new(plugin)));
    }

    /// Says whether there was a plugin of that name.
    pub fn remove(&self, name: &str) -> bool {
        self.replace(name, None)
    }

    fn replace(&self, name: &str, new: Option<Arc<Plugin>>) -> bool {
        let mut current = self.plugins.write();
        let mut plugins = current.to_vec();
        let position = plugins.iter().position(|plugin| plugin.name() == name);
        let old = position.map(|position| plugins.remove(position));
        plugins.extend(new);
        plugins.sort_by_key(|plugin| (plugin.order(), plugin.name().to_owned()));
        for kind in KINDS {
            let occupied = plugins.iter().any(|plugin| plugin.kind() == kind);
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
        plugins.iter().filter(|plugin| plugin.kind() == kind).find_map(|plugin| {
            let call = question(plugin, &subject);
            plugin.write_log(call.log, call.outcome.as_ref().err(), subject.message.id);
            let outcome = call.outcome.transpose()?;
            Some(Decision { plugin: plugin.name().into(), outcome })
        })
    }
}
