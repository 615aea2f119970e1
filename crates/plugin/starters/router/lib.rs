//! A Postroad router. It sends messages labelled `urgent...` to a queue of their own, and steers
//! around a next hop that has fallen behind. `cargo doc --open -p postroad-guest` shows all that
//! a plugin can do.

use postroad_guest::{
    Admission, Choice, Departure, Level, Message, Questions, Queue, Router, Timestamp, log,
};

const BACKLOG_LIMIT: u64 = 1000;

/// Each field is a setting, as in `--set urgent-queue=urgent@hq`.
#[derive(serde::Deserialize)]
struct Policy {
    urgent_queue: Option<Queue>,
}

postroad_guest::export_router!(Policy);

impl Router for Policy {
    /// Only these are asked, so add `Questions::ARRIVE` if you write `arrive`.
    fn wanted(&self) -> Questions {
        Questions::ADMIT | Questions::ROUTE
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        match &self.urgent_queue {
            Some(queue) if message.label().starts_with("urgent") => {
                Admission::Redirect(queue.to_string())
            }
            _ => Admission::Default,
        }
    }

    fn route(&self, _message: &Message, departure: &Departure, _now: Timestamp) -> Choice {
        let hops = departure.hops();
        let behind = hops.iter().find(|hop| hop.is_default && hop.backlog > BACKLOG_LIMIT);
        let clear = hops.iter().filter(|hop| hop.up && hop.backlog <= BACKLOG_LIMIT);
        match (behind, clear.min_by_key(|hop| hop.cost)) {
            (Some(behind), Some(clear)) => {
                log(Level::Info, format!("{} has {} waiting", behind.name, behind.backlog));
                Choice::Via(clear.name.clone())
            }
            _ => Choice::Default,
        }
    }
}

#[cfg(test)]
mod tests {
    use postroad_guest::testing::{Host, Sample, redirect};

    use super::*;

    #[test]
    fn only_urgent_orders_are_redirected() {
        let mut host = Host::<Policy>::router(&[("urgent-queue", "urgent@hq")]).unwrap();
        let order = |label| Sample::new().label(label).body("2 crates of milk");
        assert_eq!(host.admit(order("urgent order")).answer, redirect("urgent@hq"));
        assert_eq!(host.admit(order("order")).answer, Admission::Default);
    }
}
