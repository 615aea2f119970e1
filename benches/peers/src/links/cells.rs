//! Figures, as the table shows them.

use std::time::Duration;

/// How long a message may take.
pub const LIMIT: Duration = Duration::from_secs(240);

pub fn seconds(took: Option<Duration>) -> String {
    match took.map(|took| took.as_secs_f64()) {
        Some(took) if took < 10.0 => format!("{took:.1} s"),
        Some(took) => format!("{took:.0} s"),
        None => format!("not within {} s", LIMIT.as_secs()),
    }
}

pub fn bytes(count: f64) -> String {
    let (amount, unit) = match count {
        ..1e3 => return format!("{count:.0} B"),
        ..1e6 => (count / 1e3, "kB"),
        ..1e9 => (count / 1e6, "MB"),
        _ => (count / 1e9, "GB"),
    };
    format!("{amount:.*} {unit}", usize::from(amount < 100.0))
}

/// The time that one message took, and the bytes that it cost.
pub fn transfer(took: Option<Duration>, crossed: f64, size: usize) -> String {
    format!("{}; {:.2} times its size", seconds(took), crossed / size as f64)
}

pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
