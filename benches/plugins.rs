//! What plugins add to a message: `cargo bench --workspace --bench plugins`.
//!
//! Each figure is the median of many short rounds on one thread. It covers all that a computer
//! does to ask: describing the message, the chain, the call, checking the answer and counting.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use postroad_model::inquiry::{Hop, State, Subject};
use postroad_model::{Class, Draft, PluginOptions, Timestamp};
use postroad_plugin::{Chain, Component, Moment, Patience, Plugin, Prepared};

const ROUNDS: usize = 201;
const CALLS_PER_ROUND: u32 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let built = postroad_plugin::build(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins"),
        false,
    )?;
    let load = |name: &str, settings: &[(&str, &str)]| -> Result<Chain, Box<dyn Error>> {
        let path = built.iter().find(|path| path.ends_with(format!("{name}.wasm"))).ok_or(name)?;
        let component = Component::compile(&Component::read(path)?)?;
        let options = settings.iter().fold(PluginOptions::new(), |all, &(k, v)| all.set(k, v));
        let chain = Chain::default();
        chain.install(Plugin::new(Prepared { name: name.into(), component, options }, "shop1")?);
        Ok(chain)
    };
    let urgent = [("a.label", "urgent*"), ("a.redirect", "urgent@hq")];
    let region = [("a.field", "region"), ("a.equals", "eu"), ("a.redirect", "orders@dublin")];
    let bulk = [("links", "satellite"), ("min-size", "64KiB")];
    let chains = [
        ("no plugin", Chain::default()),
        ("by-content, on the label", load("by-content", &urgent)?),
        ("by-content, on a JSON field", load("by-content", &region)?),
        ("off-peak", load("off-peak", &bulk)?),
        ("what `plugin new` writes", load("starter-router", &[("urgent-queue", "urgent@hq")])?),
    ];

    let now = Timestamp::from(SystemTime::now());
    let body = format!(r#"{{"region": "us", "note": "{}"}}"#, "x".repeat(996));
    let message = Subject {
        id: None,
        class: Class::NORMAL,
        destination: "orders@hq".parse()?,
        redirected_from: None,
        source_computer: "shop1".into(),
        sender: "till@shop1".parse()?,
        transactional: false,
        readmitted: false,
        hop_count: 0,
        sent_at: now,
        draft: Draft::new(body).label("order 17"),
    };
    let hops = [("hub", true), ("spare", false)].map(|(name, is_default)| Hop {
        name: name.into(),
        cost: 1,
        up: true,
        is_default,
        ..Hop::default()
    });
    let (moment, state) = (Moment { now, wall: now }, State::default());

    println!("{:30}{:>10}{:>10}{:>10}", "µs a message", "admit", "route", "both");
    for (name, chain) in &chains {
        let interests = || black_box(chain).interests();
        let panel = || chain.panel("shop1", moment, Patience::Full);
        let subject = || Arc::new(message.clone());
        let admit = microseconds(|| interests().admit.then(|| panel().admit(&subject(), &state)));
        let route = microseconds(|| {
            interests().route.then(|| panel().route(&subject(), &hops.clone().into(), &state))
        });
        assert!(chain.list().iter().all(|plugin| plugin.faults == 0), "{name} faulted");
        println!("{name:30}{admit:10.3}{route:10.3}{:10.3}", admit + route);
    }
    Ok(())
}

fn microseconds<T>(call: impl Fn() -> T) -> f64 {
    let mut rounds = [(); ROUNDS].map(|()| {
        let began = Instant::now();
        (0..CALLS_PER_ROUND).for_each(|_| drop(black_box(call())));
        began.elapsed()
    });
    rounds.sort();
    rounds[ROUNDS / 2].as_secs_f64() * 1e6 / f64::from(CALLS_PER_ROUND)
}
