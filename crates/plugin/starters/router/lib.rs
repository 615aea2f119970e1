//! A Postroad router. It sends messages labelled `urgent...` to a queue of their own, and steers
//! around a next hop that has fallen behind. wit/plugin.wit lists all that a plugin can ask.

use std::sync::OnceLock;

use exports::postroad::plugin::routing::{Admission, Choice, Guest};
use postroad::plugin::host::{Departure, Level, Message, Settings, Timestamp, log};

wit_bindgen::generate!({ world: "router" });
export!(Router);

const BACKLOG_LIMIT: u64 = 1000;

static URGENT_QUEUE: OnceLock<String> = OnceLock::new();

struct Router;

impl Guest for Router {
    fn configure(settings: Settings) -> Result<(), String> {
        // Without this, the text of a panic is lost.
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        for (key, value) in settings {
            match key.as_str() {
                "urgent-queue" => URGENT_QUEUE.get_or_init(|| value),
                _ => return Err(format!("`{key}` is not a setting; try `urgent-queue`")),
            };
        }
        Ok(())
    }

    fn admit(message: &Message, _now: Timestamp) -> Admission {
        match URGENT_QUEUE.get() {
            Some(queue) if message.label().starts_with("urgent") => {
                Admission::Redirect(queue.clone())
            }
            _ => Admission::Default,
        }
    }

    fn route(_message: &Message, departure: &Departure, _now: Timestamp) -> Choice {
        let hops = departure.hops();
        let behind = hops.iter().find(|hop| hop.is_default && hop.backlog > BACKLOG_LIMIT);
        let clear = hops.iter().filter(|hop| hop.up && hop.backlog <= BACKLOG_LIMIT);
        match (behind, clear.min_by_key(|hop| hop.cost)) {
            (Some(behind), Some(clear)) => {
                log(Level::Info, &format!("{} has {} waiting", behind.name, behind.backlog));
                Choice::Via(clear.name.clone())
            }
            _ => Choice::Default,
        }
    }
}
