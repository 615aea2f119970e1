//! The plugins of a chain at one moment.

use std::sync::Arc;

use postroad_model::inquiry::Interests;
use postroad_model::{PluginInfo, PluginKind};

use crate::Plugin;
use crate::wanted::Wanted;

#[derive(Default)]
pub(crate) struct Lineup {
    pub(crate) slots: Vec<Arc<Slot>>,
    pub(crate) interests: Interests,
}

/// A plugin's place in the order.
pub(crate) struct Slot {
    pub(crate) name: Arc<str>,
    order: i32,
    pub(crate) is_shadow: bool,
    pub(crate) wanted: Wanted,
    /// One that did not start keeps its place.
    pub(crate) plugin: Result<Plugin, Box<PluginInfo>>,
}

impl Slot {
    pub(crate) fn new(info: PluginInfo, plugin: Option<Plugin>) -> Self {
        let wanted = match (&plugin, info.kind) {
            (Some(plugin), _) => plugin.wanted(),
            (None, _) if info.options.shadow => Wanted::default(),
            (None, PluginKind::ReportPolicy) => Wanted::REPORT_POLICY,
            (None, PluginKind::Router) if info.questions.is_empty() => Wanted::ROUTER,
            (None, PluginKind::Router) => Wanted::named(&info.questions),
            // A kind that only a newer version knows may have decided anything.
            (None, _) => Wanted { arrive: true, after_redirect: true, ..Wanted::ROUTER },
        };
        let (name, order, is_shadow) =
            (info.name.as_str().into(), info.options.order, info.options.shadow);
        Self { name, order, is_shadow, wanted, plugin: plugin.ok_or_else(|| Box::new(info)) }
    }
}

impl Lineup {
    pub(crate) fn new(mut slots: Vec<Arc<Slot>>, revision: u32) -> Self {
        // A shadow comes first, or the plugin that it is to replace would hide messages from it.
        slots.sort_by_key(|slot| (slot.order, !slot.is_shadow, slot.name.clone()));
        let any = |is_wanted: fn(Wanted) -> bool| slots.iter().any(|slot| is_wanted(slot.wanted));
        let interests = Interests {
            revision,
            admit: any(|it| it.admit),
            arrive: any(|it| it.arrive),
            route: any(|it| it.route),
            reports: any(|it| it.decide),
        };
        Self { slots, interests }
    }
}
