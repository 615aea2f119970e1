//! The comparison's figures, and how they stand against the targets.

use std::time::Duration;

use super::{
    System,
    comparison::Column,
    gaps::{Event, LIMIT},
};
use crate::target;

/// For a figure that a failure kept from being measured.
const FAILED: &str = "Failed";

pub fn rates_table(columns: &[Column]) {
    heading("Three replicas", columns);
    row("Messages of 1 KiB a second", columns, |column| {
        column.rate.map_or(FAILED.into(), |rate| format!("{rate:.0}"))
    });
    println!();
    let rate = |system| columns.iter().find(|column| column.system == system)?.rate;
    for (name, peer, least) in [
        ("RabbitMQ", System::RabbitMq, 2.0),
        ("NATS without fsync", System::Nats { sync: false }, 1.0),
    ] {
        if let Some((ours, theirs)) = rate(System::Postroad).zip(rate(peer)) {
            target::at_least(&format!("three replicas, over {name}"), ours / theirs, least);
        }
    }
}

pub fn gaps_table(columns: &[Column], backlogs: [u64; 2]) {
    heading("Longest gap between acknowledgments", columns);
    row("Trials, of which the worst counts", columns, |column| column.system.trials().to_string());
    for (event, backlog) in Event::ALL.into_iter().flat_map(|it| backlogs.map(|count| (it, count)))
    {
        let stored = if backlog == 0 { "empty".into() } else { format!("{backlog} stored") };
        row(&format!("{}, {stored}", event.name()), columns, |column| {
            match column.longest(|gap| gap.event == event && gap.backlog == backlog) {
                Some(length) => time(length),
                None if column.system.events().contains(&event) => FAILED.into(),
                None => "Not measured".into(),
            }
        });
    }
    println!();
    let ours = columns.iter().find(|column| column.system == System::Postroad);
    for event in Event::ALL {
        let most = if matches!(event, Event::Kill | Event::Freeze) { 1000.0 } else { 100.0 };
        if let Some(length) = ours.and_then(|ours| ours.longest(|gap| gap.event == event)) {
            let what = format!("the longest gap at {}, in ms", event.name());
            target::at_most(&what, length.as_secs_f64() * 1e3, most);
        }
    }
}

fn heading(title: &str, columns: &[Column]) {
    println!();
    row(title, columns, |column| column.system.heading().into());
    println!("|---|{}", "---|".repeat(columns.len()));
    row("Version", columns, |column| column.version.clone());
}

fn row(title: &str, columns: &[Column], cell: impl Fn(&Column) -> String) {
    println!("| {title} | {} |", Vec::from_iter(columns.iter().map(cell)).join(" | "));
}

fn time(length: Duration) -> String {
    match length.as_millis() {
        _ if length >= LIMIT => format!("over {} s", LIMIT.as_secs()),
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", length.as_secs_f64()),
    }
}
