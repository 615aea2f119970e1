//! A computer's plugins, in the order in which they are asked.

use std::sync::Arc;

use parking_lot::RwLock;
use postroad_model::PluginInfo;
use postroad_model::inquiry::Interests;

use crate::lineup::{Lineup, Slot};
use crate::{Moment, Panel, Patience, Plugin};

/// Any thread may ask while another changes the chain. A question goes to the plugins as they were
/// when its [`Panel`] was made, and neither waits for the other.
#[derive(Default)]
pub struct Chain(RwLock<Arc<Lineup>>);

impl Chain {
    pub fn interests(&self) -> Interests {
        self.0.read().interests
    }

    /// The plugins as they are now, to be asked on this thread for a short while. `computer` is
    /// the name that refusals give.
    pub fn panel<'a>(&self, computer: &'a str, moment: Moment, patience: Patience) -> Panel<'a> {
        Panel::new(self.0.read().clone(), computer, moment, patience)
    }

    /// In the order in which they are asked.
    pub fn list(&self) -> Vec<PluginInfo> {
        let info =
            |slot: &Arc<Slot>| slot.plugin.as_ref().map_or_else(|it| (**it).clone(), Plugin::info);
        self.0.read().slots.iter().map(info).collect()
    }

    /// Adds a plugin, in place of any of the same name.
    pub fn install(&self, plugin: Plugin) {
        let info = plugin.info();
        self.replace(&info.name.clone(), Some(Slot::new(info, Some(plugin))));
    }

    /// Stands in for a plugin that did not start, so that no question gets past it.
    pub fn install_failed(&self, info: PluginInfo) {
        self.replace(&info.name.clone(), Some(Slot::new(info, None)));
    }

    /// Says whether there was a plugin of that name.
    pub fn remove(&self, name: &str) -> bool {
        self.replace(name, None)
    }

    fn replace(&self, name: &str, new: Option<Slot>) -> bool {
        let mut current = self.0.write();
        let others = current.slots.iter().filter(|slot| *slot.name != *name);
        let mut slots = Vec::from_iter(others.cloned());
        let was_there = slots.len() < current.slots.len();
        slots.extend(new.map(Arc::new));
        let lineup = Lineup::new(slots, current.interests.revision.wrapping_add(1));
        let old = std::mem::replace(&mut *current, Arc::new(lineup));
        // Freeing the old plugin's code and memory should hold up no question.
        drop((current, old));
        was_there
    }
}
