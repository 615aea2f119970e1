//! Gathers all route reports in one queue, without conflict reports.

use std::sync::OnceLock;

use exports::postroad::plugin::reporting::{Guest, Report, Reports};
use postroad::plugin::host::{self, Event, Level, Message, Timestamp, log, queue_name};
use support::Settings;

wit_bindgen::generate!({ path: "../wit", world: "report-policy" });
export!(Central);

static POLICY: OnceLock<Central> = OnceLock::new();

struct Central {
    queue: String,
    /// Whether the message's own report queue gets each report too.
    copy: bool,
}

impl Guest for Central {
    fn configure(settings: host::Settings) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        let mut settings = Settings::new(settings);
        // A name without a computer would mean a different queue on each one.
        let queue = settings.parsed("queue", "a queue and its computer, like reports@hq", |q| {
            queue_name(q).ok().filter(|path| !path.starts_with(r".\"))
        })?;
        let copy = settings.parsed("copy", "true or false", |text| text.parse().ok())?;
        settings.finish()?;
        let queue = queue.ok_or("name the central queue, like `queue=reports@hq`")?;
        POLICY.get_or_init(|| Self { queue, copy: copy.unwrap_or(false) });
        Ok(())
    }

    fn decide(_message: &Message, event: &Event, _now: Timestamp) -> Reports {
        let policy = POLICY.get().expect("configure is called first");
        let mut reports = vec![Report::Route(policy.queue.clone())];
        if policy.copy {
            reports.extend(event.message_report_queue().map(Report::Route));
        }
        Reports::Write(reports)
    }
}
