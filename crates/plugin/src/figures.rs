//! What a plugin has decided, and the counters and gauges that it publishes.

use std::collections::BTreeMap;

use postroad_model::PluginInfo;

use crate::limits::MEASURES_MAX;
use crate::question::Measure;

#[derive(Debug, Default)]
pub(crate) struct Figures {
    decisions: BTreeMap<&'static str, u64>,
    counters: BTreeMap<String, u64>,
    gauges: BTreeMap<String, f64>,
    has_dropped: bool,
}

impl Figures {
    /// True the first time that a name is dropped for being one too many.
    pub(crate) fn add(&mut self, decisions: &[&'static str], measures: &[Measure]) -> bool {
        let had_dropped = self.has_dropped;
        decisions.iter().for_each(|decision| *self.decisions.entry(decision).or_default() += 1);
        for measure in measures {
            let has_room = self.counters.len() + self.gauges.len() < MEASURES_MAX;
            match measure {
                Measure::Count(name, amount) if has_room || self.counters.contains_key(name) => {
                    let counter = self.counters.entry(name.clone()).or_default();
                    *counter = counter.saturating_add(*amount);
                }
                Measure::Gauge(name, value) if has_room || self.gauges.contains_key(name) => {
                    self.gauges.insert(name.clone(), *value);
                }
                _ => self.has_dropped = true,
            }
        }
        self.has_dropped && !had_dropped
    }

    pub(crate) fn describe(&self, info: &mut PluginInfo) {
        info.decisions =
            self.decisions.iter().map(|(name, count)| ((*name).into(), *count)).collect();
        info.counters.clone_from(&self.counters);
        let finite = |(name, value): (&String, &f64)| {
            Some((name.clone(), serde_json::Number::from_f64(*value)?))
        };
        info.gauges = self.gauges.iter().filter_map(finite).collect();
    }
}
