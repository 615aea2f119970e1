//! Starts real computers and runs commands on them.
//!
//! ```ignore
//! let Chain { a, r, b } = Chain::start();
//! b.run("queue create orders");
//! r.kill();
//! a.run("send orders@b 'two crates'");
//! r.start();
//! assert_eq!(b.receive("orders")["text"], "two crates");
//! ```
//!
//! Everything here blocks. An async test that blocks while it holds a client over QUIC needs
//! `#[tokio::test(flavor = "multi_thread")]`.

mod command;
mod computer;
mod messages;
pub(crate) mod peer;
mod ports;
mod reaper;
mod replicas;

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde_json::Value;

pub(crate) use self::{
    command::{Command, PROGRAM, Ran, Running, postroad},
    computer::{Chain, Computer},
    messages::{commit, first},
    ports::Port,
    reaper::{scratch, supervised},
    replicas::{PATIENT, Replicas, leader_among},
};

/// How long anything may take before its test fails. Machines that run tests are often busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The pauses between attempts, which end when patience does.
fn pauses() -> impl Iterator<Item = Duration> {
    let began = Instant::now();
    let pause =
        move || (began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250));
    std::iter::from_fn(move || (began.elapsed() < PATIENCE).then(pause))
}

/// Asks until there is an answer. `what` completes "waited for ...".
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    for pause in pauses() {
        match ask() {
            Some(answer) => return answer,
            None => std::thread::sleep(pause),
        }
    }
    panic!("waited {PATIENCE:?} for {what}")
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Looks until the value is as expected, and shows the last one if it never is.
#[track_caller]
pub(crate) fn eventually<T: PartialEq<E> + Debug, E: Debug>(
    mut look: impl FnMut() -> T,
    expected: E,
) {
    for pause in pauses() {
        if look() == expected {
            return;
        }
        std::thread::sleep(pause);
    }
    assert_eq!(look(), expected, "after {PATIENCE:?}");
}

/// [`wait_for`], for a question that is asked through a client.
pub(crate) async fn wait_for_async<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    for pause in pauses() {
        match ask().await {
            Some(answer) => return answer,
            None => tokio::time::sleep(pause).await,
        }
    }
    panic!("waited {PATIENCE:?} for {what}")
}

/// These numbers, one a line.
pub(crate) fn numbered(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

/// One text field of each item.
#[track_caller]
pub(crate) fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    let text =
        |item: &'a Value| item[field].as_str().unwrap_or_else(|| panic!("no {field} in {item}"));
    items.iter().map(text).collect()
}

/// Asserts that an item has every field of `expected`, whatever else it has.
#[track_caller]
pub(crate) fn assert_has(item: &Value, expected: Value) {
    for (field, value) in expected.as_object().expect("fields") {
        assert_eq!(item.get(field), Some(value), "{field} of {item}");
    }
}

/// Asserts that the text contains each of the parts.
#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
