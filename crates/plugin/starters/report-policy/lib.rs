//! A Postroad report policy. It reports arrivals only, and writes no conflict reports.
//! `cargo doc --open -p postroad-guest` shows all that a plugin can do.

use postroad_guest::{Event, Level, Message, Queue, Report, ReportPolicy, Reports, Timestamp, log};

/// Each field is a setting, as in `--set queue=audit@hq`.
#[derive(serde::Deserialize)]
struct Policy {
    queue: Option<Queue>,
}

postroad_guest::export_report_policy!(Policy);

impl ReportPolicy for Policy {
    fn decide(&self, message: &Message, event: &Event, _now: Timestamp) -> Reports {
        if let Some(hop) = event.next_hop() {
            log(Level::Debug, format!("not reporting that {} leaves for {hop}", message.label()));
            return Reports::Write(Vec::new());
        }
        match self.queue.as_ref().map(Queue::to_string).or_else(|| event.message_report_queue()) {
            Some(queue) => Reports::Write(vec![Report::Route(queue)]),
            None => Reports::Default,
        }
    }
}

#[cfg(test)]
mod tests {
    use postroad_guest::testing::{Host, Sample, SampleEvent, queue};

    use super::*;

    #[test]
    fn only_arrivals_are_reported() {
        let mut host = Host::<Policy>::report_policy(&[("queue", "audit@hq")]).unwrap();
        let arrival = host.decide(Sample::new(), SampleEvent::new());
        assert_eq!(arrival.answer, Reports::Write(vec![Report::Route(queue("audit@hq"))]));
        let departure = host.decide(Sample::new(), SampleEvent::new().next_hop("hub"));
        assert_eq!(departure.answer, Reports::Write(Vec::new()));
    }
}
