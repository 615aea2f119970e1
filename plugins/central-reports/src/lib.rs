//! Gathers all route reports in one queue, without conflict reports.

use postroad_guest::{Event, Message, Queue, Report, ReportPolicy, Reports, Timestamp};

#[derive(serde::Deserialize)]
struct Central {
    queue: Option<Queue>,
    /// Whether the message's own report queue gets each report too.
    #[serde(default)]
    copy: bool,
}

postroad_guest::export_report_policy!(Central);

impl ReportPolicy for Central {
    fn configure(&mut self) -> Result<(), String> {
        match &self.queue {
            None => Err("name the central queue, like `queue=reports@hq`".into()),
            Some(queue) if queue.is_relative() => Err(format!(
                "`queue` must be a queue and its computer, like reports@hq, not `{queue}`"
            )),
            Some(_) => Ok(()),
        }
    }

    fn decide(&self, _message: &Message, event: &Event, _now: Timestamp) -> Reports {
        let own = self.copy.then(|| event.message_report_queue()).flatten();
        let queues = self.queue.iter().map(Queue::to_string).chain(own);
        Reports::Write(queues.map(Report::Route).collect())
    }
}
