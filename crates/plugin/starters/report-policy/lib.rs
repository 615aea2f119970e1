//! A Postroad report policy. It reports arrivals only, and writes no conflict reports.
//! wit/plugin.wit lists all that a plugin can ask.

use std::sync::OnceLock;

use exports::postroad::plugin::reporting::{Guest, Report, Reports};
use postroad::plugin::host::{Event, Level, Message, Settings, Timestamp, log};

wit_bindgen::generate!({ world: "report-policy" });
export!(Policy);

static QUEUE: OnceLock<String> = OnceLock::new();

struct Policy;

impl Guest for Policy {
    fn configure(settings: Settings) -> Result<(), String> {
        // Without this, the text of a panic is lost.
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        for (key, value) in settings {
            match key.as_str() {
                "queue" => QUEUE.get_or_init(|| value),
                _ => return Err(format!("`{key}` is not a setting; try `queue`")),
            };
        }
        Ok(())
    }

    fn decide(message: &Message, event: &Event, _now: Timestamp) -> Reports {
        if let Some(hop) = event.next_hop() {
            log(Level::Debug, &format!("not reporting that {} leaves for {hop}", message.label()));
            return Reports::Write(Vec::new());
        }
        match QUEUE.get().cloned().or_else(|| event.message_report_queue()) {
            Some(queue) => Reports::Write(vec![Report::Route(queue)]),
            None => Reports::Default,
        }
    }
}
