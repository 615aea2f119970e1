//! Parsers of the values that flags and settings take.

use std::{
    collections::BTreeMap,
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use postroad_model::{
    QueueName, Result, error,
    internal::{Locator, Part, check_computer_name},
    refuse,
};

use crate::failure::{Failure, Outcome};

/// How alike two words must be, from 0 to 1, for one to be a slip for the other.
const LIKENESS: f64 = 0.8;
/// Longer text is like no known word, and is not compared with each.
const LONGEST_SLIP_BYTES: usize = 100;

pub(crate) fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text.trim()).map_err(|_| {
        error!(InvalidArgument, "{text:?} is not a duration; write it like 500ms, 30s, 5m or 4d")
    })
}

pub(crate) fn size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.0).map_err(|_| {
        error!(InvalidArgument, "{text:?} is not a size; write it like 4096, 64KiB or 1GiB")
    })
}

/// In bits a second. The unit must be given, since `kbps` and `kB` are read in more than one way.
pub(crate) fn rate(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let amount = lower.strip_suffix("/s").unwrap_or(&lower).strip_suffix("bit");
    let bits = amount.filter(|amount| !amount.ends_with('b')).and_then(|amount| size(amount).ok());
    bits.ok_or_else(|| {
        error!(InvalidArgument, "{text:?} is not a rate; write it like 9600bit, 256kbit or 2Mbit")
    })
}

/// A number of messages.
pub(crate) fn count(text: &str) -> Result<usize> {
    let count = text.trim().parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| error!(InvalidArgument, "{text:?} is not a whole number of at least 1"))
}

/// A header's name, and all that follows its `=`.
pub(crate) fn header<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T)> {
    // With spaces around it, a name would look right and match nothing.
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty() && name.trim() == *name);
    let Some((name, value)) = parts else {
        refuse!(InvalidArgument, "{text:?} is not a header; write it like region=north");
    };
    Ok((name.to_owned(), value.parse().map_err(|cause| error!(InvalidArgument, "{cause}"))?))
}

/// The values of a repeated `--header`.
pub(crate) fn by_name<T>(headers: Vec<(String, T)>) -> Outcome<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    for (name, value) in headers {
        if all.insert(name.clone(), value).is_some() {
            return Err(Failure::usage(format!("--header: {name:?} is given twice; keep one")));
        }
    }
    Ok(all)
}

/// The queue, or with `--scheduled` those of its messages that are not yet due.
pub(crate) fn part_of(queue: &QueueName, scheduled: bool) -> Outcome<QueueName> {
    if !scheduled {
        return Ok(queue.clone());
    }
    if *queue.part() != Part::Main || matches!(queue.locator(), Locator::System(_)) {
        return Err(Failure::usage(format!(
            "--scheduled: {queue} has no scheduled messages of its own; name the queue that they were sent to"
        )));
    }
    Ok(queue.scheduled())
}

pub(crate) fn computer_name(text: &str) -> Result<String> {
    check_computer_name(text.trim()).map(|()| text.trim().to_ascii_lowercase())
}

/// An address to listen on.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr> {
    let found = text.trim().to_socket_addrs().ok();
    found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "{text:?} is not an address with a port; write it like 127.0.0.1:7801, or 0.0.0.0:7801 for every interface"
        )
    })
}

/// The known word that `word` is most likely a slip for.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = Some(word).filter(|word| word.len() <= LONGEST_SLIP_BYTES)?.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, known), known));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness > LIKENESS).map(|(_, known)| known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_in_bits() {
        for (good, bits) in [("9600bit", 9600), ("9.6 kbit/s", 9600), ("2Mbit", 2_000_000)] {
            assert_eq!(rate(good), Ok(bits));
        }
        for bad in ["", "bit", "256", "256k", "256kB", "256kbps", "256kbbit", "-1kbit"] {
            assert!(rate(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations_and_sizes_take_units() {
        assert_eq!(duration(" 500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(duration("4d"), Ok(Duration::from_secs(4 * 86_400)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert_eq!(size("64KiB"), Ok(65_536));
        assert_eq!(size("1.5 gib"), Ok(3 << 29));
        for bad in ["", "30", "-1s", "soon", "99999999999999999999d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
        for bad in ["", "-1", "1,5GiB", "lots"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}
