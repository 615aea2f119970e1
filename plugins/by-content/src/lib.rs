//! Routes and copies messages by their properties or body.
//!
//! Each rule is a group of settings, `RULE.KEY`: some conditions and an action. Rules are tried in
//! alphabetical order, and the first whose conditions all hold decides. One that only copies
//! decides nothing, so the next is tried.

mod body;
mod rule;

use std::collections::BTreeMap;

use body::Body;
use postroad_guest::{
    Admission, Choice, Departure, Level, Message, Place, Questions, Router, Timestamp, log, metrics,
};
use rule::Rule;

/// The rules for each question, in order.
#[derive(Default, serde::Deserialize)]
#[serde(try_from = "BTreeMap<String, Rule>")]
struct ByContent {
    admit: Vec<Rule>,
    route: Vec<Rule>,
    arrive: Vec<Rule>,
}

postroad_guest::export_router!(ByContent);

impl TryFrom<BTreeMap<String, Rule>> for ByContent {
    type Error = String;

    fn try_from(rules: BTreeMap<String, Rule>) -> Result<Self, String> {
        if rules.is_empty() {
            return Err("give a rule, like `a.label=urgent*` with `a.redirect=urgent@hq`".into());
        }
        let mut sorted = Self::default();
        for (name, rule) in rules {
            rule.check(&name)?;
            match rule.on {
                Place::Arrival => sorted.arrive.push(rule),
                Place::Source if rule.via.is_some() => sorted.route.push(rule),
                Place::Source => sorted.admit.push(rule),
            }
        }
        Ok(sorted)
    }
}

impl Router for ByContent {
    fn wanted(&self) -> Questions {
        let mut wanted = Questions::empty();
        wanted.set(Questions::ADMIT, !self.admit.is_empty());
        wanted.set(Questions::ROUTE, !self.route.is_empty());
        wanted.set(Questions::ARRIVE, !self.arrive.is_empty());
        wanted
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        apply(&self.admit, message, Place::Source)
    }

    fn arrive(&self, message: &Message, _now: Timestamp) -> Admission {
        apply(&self.arrive, message, Place::Arrival)
    }

    fn route(&self, message: &Message, departure: &Departure, _now: Timestamp) -> Choice {
        let mut body = Body::new(message, false);
        let via = self.route.iter().find_map(|rule| {
            let names = rule.via.as_ref().filter(|_| rule.holds(message, &mut body))?;
            let hops = departure.hops().into_iter();
            hops.filter(|hop| hop.up && names.matches(&hop.name)).min_by_key(|hop| hop.cost)
        });
        via.map_or(Choice::Default, |hop| Choice::Via(hop.name))
    }
}

fn apply(rules: &[Rule], message: &Message, place: Place) -> Admission {
    let mut body = Body::new(message, place == Place::Source);
    for rule in rules {
        if !rule.holds(message, &mut body) {
            continue;
        }
        if let Some(reason) = &rule.reject {
            return Admission::Reject(reason.clone());
        }
        if place == Place::Arrival && message.encrypted() {
            log(Level::Warn, "an encrypted message was neither copied nor redirected on arrival");
            metrics::count("encrypted_skipped", 1);
            if rule.redirect.is_some() {
                break;
            }
            continue;
        }
        // A readmitted message was copied when it was first sent.
        if !rule.copy.is_empty() && !message.readmitted() {
            rule.copy.iter().for_each(|queue| message.copy(queue));
        }
        if let Some(queue) = &rule.redirect {
            return Admission::Redirect(queue.as_ref().into());
        }
    }
    Admission::Default
}

#[cfg(test)]
mod tests {
    use postroad_guest::testing::Host;

    use super::*;

    #[test]
    fn it_is_asked_only_what_its_rules_answer() {
        let wanted = |settings: &[_]| Host::<ByContent>::router(settings).unwrap().wanted().bits();
        assert_eq!(wanted(&[("a.redirect", "b@hq")]), Questions::ADMIT.bits());
        assert_eq!(wanted(&[("a.via", "hub")]), Questions::ROUTE.bits());
        assert_eq!(wanted(&[("a.copy", "b"), ("a.on", "arrival")]), Questions::ARRIVE.bits());
    }
}
