//! Misbehaves as a message's label tells it to, for tests of the host.

use exports::postroad::plugin::reporting::{Guest, Report, Reports};
use postroad::plugin::host::{Event, Message, Settings, Timestamp};

wit_bindgen::generate!({ path: "../../wit", world: "report-policy" });
export!(Faulty);

struct Faulty;

impl Guest for Faulty {
    fn configure(_settings: Settings) -> Result<(), String> {
        Ok(())
    }

    fn decide(message: &Message, event: &Event, _now: Timestamp) -> Reports {
        match message.label().as_str() {
            "report trap" => std::process::abort(),
            "report many" => Reports::Write(vec![Report::Route("reports@hq".into()); 1000]),
            "report nowhere" => Reports::Write(vec![Report::Route("@@".into())]),
            "report swapped" => {
                let route = event.computer_report_queue().map(Report::Route);
                let conflict = event.message_report_queue().map(Report::Conflict);
                Reports::Write(route.into_iter().chain(conflict).collect())
            }
            _ => Reports::Default,
        }
    }
}
