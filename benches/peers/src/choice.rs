//! Running only some of a part, as a variable says.

use anyhow::{Result, bail};

type Named<T> = (&'static str, T);
type Chosen<T> = Vec<Named<T>>;

/// The scenarios and the systems that the variable names. Of a kind that it does not name, all.
pub fn of<A: Copy, B: Copy>(
    variable: &str,
    scenarios: &[Named<A>],
    systems: &[Named<B>],
) -> Result<(Chosen<A>, Chosen<B>)> {
    let wanted = std::env::var(variable).unwrap_or_default();
    let wanted: Vec<&str> = wanted.split_whitespace().collect();
    let names: Vec<&str> =
        scenarios.iter().map(|it| it.0).chain(systems.iter().map(|it| it.0)).collect();
    if let Some(word) = wanted.iter().find(|word| !names.contains(word)) {
        bail!("{variable} names {word:?}; use {}", names.join(", "));
    }
    Ok((chosen(scenarios, &wanted), chosen(systems, &wanted)))
}

fn chosen<T: Copy>(all: &[Named<T>], wanted: &[&str]) -> Chosen<T> {
    let named: Vec<_> = all.iter().copied().filter(|(name, _)| wanted.contains(name)).collect();
    if named.is_empty() { all.to_vec() } else { named }
}
