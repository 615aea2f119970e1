//! Obeys a script, for tests of the host.
//!
//! The script for a call is in the header `admit`, `arrive`, `route` or (for scripted-reports)
//! `decide`, or else in the setting of that name. Its commands are separated by `;`, and the first
//! answer ends it. Without one, the answer is the default. Times are in milliseconds.
//!
//! | Settings | |
//! |---|---|
//! | `admit`, `arrive`, `route`, `decide` | The script for messages without that header |
//! | `configure` | A script to run at the start. `reject` refuses the load |
//! | `prefix` | Goes before the headers' names, so that two plugins can have different scripts |
//! | `wanted` | Like `admit,after-redirect`. By default `admit,route,arrive` |
//!
//! | Commands | |
//! |---|---|
//! | `default`, `redirect QUEUE`, `reject TEXT` | Answers |
//! | `via HOP`, `delay TIME` | Answers of `route` |
//! | `write [route QUEUE, conflict QUEUE, ...]` | The answer of `decide` |
//! | `label TEXT`, `priority N`, `body TEXT`, `body-size N` | Edits |
//! | `header NAME [VALUE]`, `content-type [TEXT]`, `group [TEXT]` | Edits. No value removes it. A header is a number or a boolean if it reads as one |
//! | `copy QUEUE`, `copy-timed QUEUE` | A copy without timers, and with them |
//! | `set KEY VALUE [LIFETIME]`, `fill KEY BYTES [LIFETIME]`, `add KEY N [LIFETIME]`, `delete KEY` | State |
//! | `count NAME N`, `gauge NAME X` | Metrics |
//! | `log TEXT`, `warn TEXT` | A line in the log |
//! | `if A = B`, `if A != B`, `if A < B`, `if A > B` | Skips the next command unless it holds |
//! | `repeat N COMMAND` | With `{i}` from 0 |
//! | `spin N`, `loop`, `trap` | Goes round N times, or for ever, or traps |
//!
//! In a command, `{NAME}` stands for a value, or for `none`:
//!
//! - any property of the message as the WIT names it, like `{label}`, `{body}` or `{copy-of}`;
//! - `{header:NAME}`, `{body-range:OFFSET:LENGTH}`, `{computer}`, `{now}`, `{queue-name:TEXT}`;
//! - `{state:KEY}`, `{lifetime:KEY}`, and `{result}`, which is what the last `set`, `fill` or `add`
//!   gave: `ok`, the sum, `full`, `too-large` or `not-a-counter`;
//! - in `route`, `{hops}`, and `{link:HOP}`, like
//!   `round-trip=250 metered=false backlog-bytes=0 backlog-age=0`;
//! - in `decide`, `{next-hop}`, `{message-report-queue}` and `{computer-report-queue}`.
//!
//! So `add n 1 60000; if {result} > 3; reject {sender} sent {result}` is a rate limit.

mod script;

use exports::postroad::plugin::intake::{self, Questions};
use exports::postroad::plugin::routing::{self, Admission, Choice};
use postroad::plugin::host::{Departure, Message, Settings, Timestamp};

wit_bindgen::generate!({ path: "../../wit", world: "full-router" });
export!(Scripted);

struct Scripted;

impl routing::Guest for Scripted {
    fn configure(settings: Settings) -> Result<(), String> {
        script::configure(settings)
    }

    fn admit(message: &Message, now: Timestamp) -> Admission {
        admission("admit", message, now)
    }

    fn route(message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        let (verb, rest) = script::run("route", message, now, &|name| way(departure, name));
        match &*verb {
            "default" => Choice::Default,
            "via" => Choice::Via(rest),
            "delay" => Choice::Delay(script::number(&rest)),
            "reject" => Choice::Reject(rest),
            _ => panic!("`{verb}` is no command of route"),
        }
    }
}

impl intake::Guest for Scripted {
    fn wanted() -> Questions {
        let names = script::setting("wanted").unwrap_or("admit,route,arrive").split(',');
        let question = |name: &str| {
            Questions::from_name(&name.trim().to_uppercase().replace('-', "_"))
                .unwrap_or_else(|| panic!("`{name}` is no question"))
        };
        names.filter(|name| !name.is_empty()).map(question).collect()
    }

    fn arrive(message: &Message, now: Timestamp) -> Admission {
        admission("arrive", message, now)
    }
}

fn admission(call: &str, message: &Message, now: Timestamp) -> Admission {
    let (verb, rest) = script::run(call, message, now, &|name| panic!("`{name}` is no value"));
    match &*verb {
        "default" => Admission::Default,
        "redirect" => Admission::Redirect(rest),
        "reject" => Admission::Reject(rest),
        _ => panic!("`{verb}` is no command of {call}"),
    }
}

fn way(departure: &Departure, name: &str) -> Option<String> {
    match name.split_once(':').unwrap_or((name, "")) {
        ("hops", _) => {
            let hops = departure.hops().into_iter().map(|hop| {
                format!("{} {} {} {} {}", hop.name, hop.cost, hop.up, hop.backlog, hop.is_default)
            });
            Some(hops.collect::<Vec<_>>().join(", "))
        }
        ("link", hop) => departure.link(hop).map(|link| {
            format!(
                "round-trip={} metered={} backlog-bytes={} backlog-age={}",
                link.round_trip.map_or("none".into(), |time| time.to_string()),
                link.metered,
                link.backlog_bytes,
                link.backlog_age
            )
        }),
        _ => panic!("`{name}` is no value"),
    }
}
