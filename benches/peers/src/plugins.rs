//! What a plugin costs from send to receive. It needs `make plugins`.

use anyhow::Result;

use crate::{middle, postroad::Computer, target, work};

/// The differences are smaller than the machine's drift. So each round has a short run of every set-up,
/// and a share is the median over the rounds.
const ROUNDS: usize = 15;
/// The rule fits no message, so each is examined and goes its way.
const BY_CONTENT: &str =
    "plugins/by-content/by-content.wasm --set a.label=urgent* --set a.redirect=urgent";
const WITH_VIA: &str = "plugins/by-content/by-content.wasm --set a.label=urgent* --set a.redirect=urgent --set b.label=bulk* --set b.via=other";
/// Every message writes the same key.
const RATE_LIMIT: &str =
    "plugins/rate-limit/rate-limit.wasm --set limit=1000000000 --set period=1h";
const SETUPS: [(&str, Option<&str>); 4] = [
    ("no plugin", None),
    ("by-content", Some(BY_CONTENT)),
    ("by-content, with a via rule too", Some(WITH_VIA)),
    ("rate-limit", Some(RATE_LIMIT)),
];

pub async fn all() -> Result<()> {
    println!("{:<52}{:>12}{:>10}", "Postroad", "a second", "share");
    let a = Computer::found("a", "").await?;
    let b = a.invite("b", "--via a").await?;
    a.run("queue create q").await?;
    b.run("queue create q").await?;
    let local = compare("one computer", (&a, "q", &a), 100_000).await?;
    let forwarded = compare("forwarded", (&a, "q@b", &b), 50_000).await?;
    target::at_least("by-content over no plugin, on one computer", local, 0.9);
    target::at_least("by-content over no plugin, forwarded", forwarded, 0.9);
    Ok(())
}

/// Returns the rate with `by-content` over that with no plugin.
async fn compare(
    way: &str,
    (source, queue, reader): (&Computer, &str, &Computer),
    count: u64,
) -> Result<f64> {
    let mut rates = [const { Vec::new() }; SETUPS.len()];
    source.bench(queue, reader, work(count / 10)).await?;
    for index in (0..ROUNDS).flat_map(|_| 0..SETUPS.len()) {
        let plugin = SETUPS[index].1;
        if let Some(plugin) = plugin {
            source.run(&format!("plugin load {plugin} --name measured")).await?;
        }
        rates[index].push(source.bench(queue, reader, work(count)).await?.messages_per_second);
        if plugin.is_some() {
            source.run("plugin unload measured").await?;
        }
    }
    let share = |index: usize| {
        let shares = rates[index].iter().zip(&rates[0]).map(|(with, without)| with / without);
        middle(shares.collect()).unwrap_or_default()
    };
    for (index, (name, _)) in SETUPS.iter().enumerate() {
        let rate = middle(rates[index].clone()).unwrap_or_default();
        println!("{:<52}{rate:>12.0}{:>10.2}", format!("{way}, {name}"), share(index));
    }
    Ok(share(1))
}
