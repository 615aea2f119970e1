//! Misbehaves as a message's label tells it to, for tests of the host.
//!
//! A label is `HOOK ACTION [ARGUMENT]`, like `route trap` or `admit redirect orders@hq`.

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::postroad::plugin::routing::{Admission, Choice, Guest};
use postroad::plugin::host::{Departure, Level, Message, Settings, Timestamp, computer, log};

wit_bindgen::generate!({ path: "../../wit", world: "router" });
export!(Faulty);

/// What to do with messages whose label says nothing.
static OTHERWISE: OnceLock<String> = OnceLock::new();
static CALLS: AtomicU32 = AtomicU32::new(0);

struct Faulty;

impl Guest for Faulty {
    fn configure(settings: Settings) -> Result<(), String> {
        // Only the payload, or the tests would take its log line for a panic of the computer.
        std::panic::set_hook(Box::new(|panic| {
            log(Level::Error, panic.payload_as_str().unwrap_or_default());
        }));
        for (key, value) in settings {
            match key.as_str() {
                "otherwise" => drop(OTHERWISE.set(value)),
                "configure" => misbehave(&value),
                _ => return Err(format!("`{key}` is not a setting")),
            }
        }
        Ok(())
    }

    fn admit(message: &Message, now: Timestamp) -> Admission {
        let (action, argument) = order("admit", message);
        match action.as_str() {
            "redirect" => Admission::Redirect(argument),
            "reject" => Admission::Reject(argument),
            "rant" => Admission::Reject("\x1b[2Jé\n".repeat(100_000)),
            "count" => Admission::Reject(CALLS.load(Ordering::Relaxed).to_string()),
            "describe" => Admission::Reject(describe(message, now)),
            _ => Admission::Default,
        }
    }

    fn route(message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        let (action, argument) = order("route", message);
        match action.as_str() {
            "via" => Choice::Via(argument),
            "reject" => Choice::Reject(argument),
            "delay" => Choice::Delay(argument.parse().unwrap()),
            "until" => match argument.parse::<u64>().unwrap().saturating_sub(now) {
                0 => Choice::Default,
                left => Choice::Delay(left),
            },
            "describe" => Choice::Reject(describe(message, now)),
            "hops" => {
                let hops = departure.hops().into_iter().map(|hop| {
                    format!(
                        "{} {} {} {} {}",
                        hop.name, hop.cost, hop.up, hop.backlog, hop.is_default
                    )
                });
                Choice::Reject(hops.collect::<Vec<_>>().join(", "))
            }
            _ => Choice::Default,
        }
    }
}

/// Reads the action and its argument, and carries out those that need no answer.
fn order(hook: &str, message: &Message) -> (String, String) {
    CALLS.fetch_add(1, Ordering::Relaxed);
    let label = message.label();
    let order = label.strip_prefix(hook).or_else(|| OTHERWISE.get()?.strip_prefix(hook));
    let order = order.unwrap_or_default().trim_start();
    let (action, argument) = order.split_once(' ').unwrap_or((order, ""));
    match action {
        "reread" => loop {
            black_box(message.body());
        },
        _ => misbehave(action),
    }
    (action.to_owned(), argument.to_owned())
}

fn misbehave(action: &str) {
    match action {
        "trap" => panic!("told to trap"),
        "abort" => std::process::abort(),
        "loop" => loop {
            black_box(());
        },
        "fill" => {
            let mut memory = vec![0u8; 16 << 20];
            loop {
                black_box(&mut memory).fill(1);
            }
        }
        "recurse" => drop(black_box(recurse(0))),
        "hog" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        "leak" => drop(black_box(Vec::<u8>::with_capacity(1 << 20).leak())),
        "chatter" => (0..1000).for_each(|_| log(Level::Info, &"\x1b[2J\n".repeat(1000))),
        "flood" => loop {
            log(Level::Warn, "again");
        },
        _ => {}
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) }
}

fn describe(message: &Message, now: Timestamp) -> String {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    [
        format!("computer={} now={now} id={}", computer(), message.id().unwrap_or_default()),
        format!("priority={} destination={}", message.priority(), message.destination()),
        format!("source={} sender={}", message.source_computer(), message.sender()),
        format!("app={} type={}", message.app_specific(), message.body_type()),
        format!("correlation={}", message.correlation_id().unwrap_or_default()),
        format!("transactional={} encrypted={}", message.transactional(), message.encrypted()),
        format!("traced={} class={}", message.traced(), message.class()),
        format!("hops={} sent={}", message.hop_count(), message.sent_at()),
        format!("extension={} size={}", text(message.extension()), message.size()),
        format!("body={} part={}", text(message.body()), text(message.body_range(1, 2))),
        format!("tail={}", text(message.body_range(3, u32::MAX))),
        format!("beyond={}", text(message.body_range(u32::MAX, u32::MAX))),
    ]
    .join(" ")
}
