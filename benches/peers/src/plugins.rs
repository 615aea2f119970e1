//! What a plugin costs from send to receive. It needs `make plugins`.

use anyhow::Result;

use crate::{medians, postroad::Computer, target, work};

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
    let local = compare("one computer", (&a, "q", &a), 300_000).await?;
    let forwarded = compare("forwarded", (&a, "q@b", &b), 150_000).await?;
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
    let figures = medians([work(count); SETUPS.len()], async |index, work| {
        let Some(plugin) = SETUPS[index].1 else { return source.bench(queue, reader, work).await };
        source.run(&format!("plugin load {plugin} --name measured")).await?;
        let figures = source.bench(queue, reader, work).await;
        source.run("plugin unload measured").await?;
        figures
    });
    let rates = figures.await?.map(|figures| figures.messages_per_second);
    for ((name, _), rate) in SETUPS.iter().zip(rates) {
        println!("{:<52}{rate:>12.0}{:>10.2}", format!("{way}, {name}"), rate / rates[0]);
    }
    Ok(rates[1] / rates[0])
}
