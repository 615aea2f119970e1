//! Keeps bulk traffic off expensive links outside a time window.
//!
//! Outside the window, a bulk message takes one of the hops named in `instead` if one is up, and
//! waits otherwise. They must be named, since some neighbours would only send it back.

mod window;

use std::time::Duration;

use postroad_guest::{
    Choice, Departure, Hop, Message, Pattern, Questions, Router, Size, Timestamp,
};
use window::{Offset, Window};

/// How soon a waiting message looks again, when a cheap way might open meanwhile.
const RECHECK: Duration = Duration::from_secs(60);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct OffPeak {
    links: Option<Pattern>,
    /// Whether a metered link is expensive too.
    metered: bool,
    instead: Option<Pattern>,
    utc_offset: Offset,
    window: Option<Window>,
    min_size: Option<Size>,
    max_priority: Option<u64>,
    label: Option<Pattern>,
}

postroad_guest::export_router!(OffPeak);

impl Router for OffPeak {
    fn configure(&mut self) -> Result<(), String> {
        if let Some(priority @ 8..) = self.max_priority {
            return Err(format!("`max-priority` must be from 0 to 7, not `{priority}`"));
        }
        if self.links.is_none() && !self.metered {
            let advice =
                "name the expensive next hops, like `links=satellite`, or set `metered=true`";
            return Err(advice.into());
        }
        if self.min_size.is_none() && self.max_priority.is_none() && self.label.is_none() {
            return Err("say what is bulk, with `min-size`, `max-priority` or `label`".into());
        }
        Ok(())
    }

    fn wanted(&self) -> Questions {
        Questions::ROUTE
    }

    fn route(&self, message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        let opens_in = |window: Window| window.opens_in(now, self.utc_offset);
        let wait = self.window.map(opens_in).map_or(RECHECK, Duration::from_millis);
        if wait.is_zero() || !self.is_bulk(message) {
            return Choice::Default;
        }
        let among = |names: &Option<Pattern>, hop: &Hop| {
            names.as_ref().is_some_and(|names| names.matches(&hop.name))
        };
        let metered =
            |hop: &Hop| self.metered && departure.link(&hop.name).is_some_and(|link| link.metered);
        let mut hops = departure.hops();
        let always_expensive = match hops.iter().find(|hop| hop.is_default) {
            Some(hop) if among(&self.links, hop) => true,
            Some(hop) if metered(hop) => false,
            _ => return Choice::Default,
        };
        hops.retain(|hop| among(&self.instead, hop) && !among(&self.links, hop));
        match hops.iter().filter(|hop| hop.up && !metered(hop)).min_by_key(|hop| hop.cost) {
            Some(hop) => Choice::Via(hop.name.clone()),
            None if hops.is_empty() && always_expensive => Choice::Delay(wait),
            None => Choice::Delay(wait.min(RECHECK)),
        }
    }
}

impl OffPeak {
    fn is_bulk(&self, message: &Message) -> bool {
        self.min_size.is_none_or(|size| message.size() >= size.0)
            && self.max_priority.is_none_or(|priority| u64::from(message.priority()) <= priority)
            && self.label.as_ref().is_none_or(|labels| labels.matches(message.label()))
    }
}
