//! Obeys a script in the header `decide`, for tests of the host.
//!
//! It has the settings, commands and values that the first comment of scripted-router lists. Its
//! answers are `default`, `write` for no reports, and `write route QUEUE, conflict QUEUE`.

#[path = "../scripted-router/script.rs"]
mod script;

use exports::postroad::plugin::reporting::{Guest, Report, Reports};
use postroad::plugin::host::{Event, Message, Settings, Timestamp};

wit_bindgen::generate!({ path: "../../wit", world: "report-policy" });
export!(Scripted);

struct Scripted;

impl Guest for Scripted {
    fn configure(settings: Settings) -> Result<(), String> {
        script::configure(settings)
    }

    fn decide(message: &Message, event: &Event, now: Timestamp) -> Reports {
        let (verb, rest) = script::run("decide", message, now, &|name| match name {
            "next-hop" => event.next_hop(),
            "message-report-queue" => event.message_report_queue(),
            "computer-report-queue" => event.computer_report_queue(),
            _ => panic!("`{name}` is no value"),
        });
        let report = |text| match script::split(text) {
            ("route", queue) => Report::Route(queue.into()),
            ("conflict", queue) => Report::Conflict(queue.into()),
            _ => panic!("`{text}` is no report"),
        };
        match &*verb {
            "default" => Reports::Default,
            "write" => Reports::Write(rest.split_terminator(',').map(report).collect()),
            _ => panic!("`{verb}` is no command of decide"),
        }
    }
}
