//! The one parser of queue names.

use std::{net::IpAddr, str::FromStr};

use uuid::Uuid;

use super::queue_name::{Host, Locator, Part, QueueName, SCHEDULED};
use crate::{ComputerId, Error, Result, error, limits, refuse, text};

/// What is wrong with a name, as the end of a sentence.
type Parsed<T> = std::result::Result<T, String>;

/// Several times the longest name in any spelling. Longer text is refused without being taken apart.
const NAME_BYTES: usize = 4096;
const SEPARATORS: [char; 2] = ['\\', '/'];
const UNSUPPORTED: [&str; 5] =
    ["MULTICAST=", "CONNECTOR=", "DIRECT=HTTP:", "DIRECT=HTTPS:", "DIRECT=IPX:"];

impl FromStr for QueueName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        queue_name(text)
    }
}

fn queue_name(input: &str) -> Result<QueueName> {
    let name = input.trim();
    let name = after(name, "FormatName:").unwrap_or(name);
    if let Some(form) = UNSUPPORTED.iter().find(|form| after(name, form).is_some()) {
        refuse!(
            UnsupportedOperation,
            "Postroad does not send to {form} names; name each queue, as in orders@hq,orders@shop1"
        );
    }
    let problem = if name.len() > NAME_BYTES {
        let limit = limits::QUEUE_NAME_CHARACTERS;
        format!("it has {} bytes, and a queue name has at most {limit} characters", name.len())
    } else {
        match parts(name) {
            Ok((locator, part)) => return Ok(QueueName::new(locator, part)),
            Err(problem) => {
                likely_name(name).map_or(problem, |likely| format!("did you mean {likely}?"))
            }
        }
    };
    let shown: String = input.chars().take(2 * limits::COMPUTER_NAME_CHARACTERS).collect();
    refuse!(InvalidName, "\"{}\" is not a queue name: {problem}", text::escape_control(&shown))
}

/// A label may hold commas, so it is never split into a list.
pub(super) fn is_label(input: &str) -> bool {
    after(input.trim(), "Label:").is_some()
}

/// Checks the name of a computer, as given to it or used in a queue name.
pub fn check_computer_name(name: &str) -> Result<()> {
    computer_name(name).map_err(|problem| error!(InvalidName, "{name:?} will not do: {problem}"))
}

fn parts(name: &str) -> Parsed<(Locator, Part)> {
    if let Some(label) = after(name, "Label:") {
        length("a label", label, limits::QUEUE_NAME_CHARACTERS)?;
        return Ok((Locator::Label(label.to_owned()), Part::Main));
    }
    let (name, suffix) = match name.split_once(';') {
        Some((name, suffix)) => (name.trim(), part(suffix.trim())?),
        None => (name, Part::Main),
    };
    let (locator, own) = if let Some(format_name) = format_name(name) {
        format_name?
    } else if name.contains(SEPARATORS) {
        path_name(name)?
    } else {
        short_name(name)?
    };
    let part = match (own, suffix) {
        (Part::Main, part) | (part, Part::Main) => part,
        _ => return Err("journals and subqueues have none of their own; keep one suffix".into()),
    };
    match (&locator, &part) {
        // Where computers send each other notices.
        (Locator::System(_), Part::Subqueue(name)) if name == "notices" => Ok((locator, part)),
        (Locator::System(_), Part::Main | Part::Subqueue(_)) => {
            Err("say which system queue: system:journal, system:deadletter or system:deadxact"
                .into())
        }
        (Locator::System(_), _) | (_, Part::Main | Part::Journal | Part::Subqueue(_)) => {
            Ok((locator, part))
        }
        _ => {
            Err("dead letters belong to the computer; use system:deadletter or system:deadxact"
                .into())
        }
    }
}

fn format_name(name: &str) -> Option<Parsed<(Locator, Part)>> {
    let locator = if let Some(rest) = after(name, "PUBLIC=") {
        guid(rest).map(Locator::PublicId)
    } else if let Some(rest) = after(name, "DL=") {
        // A cluster has one directory, so a domain after the GUID says nothing.
        guid(rest.split_once('@').map_or(rest, |(guid, _)| guid)).map(Locator::List)
    } else if let Some(rest) = after(name, "MACHINE=") {
        guid(rest).map(|guid| Locator::System(Host::Id(ComputerId(guid))))
    } else if let Some(rest) = after(name, "PRIVATE=") {
        private_number(rest)
    } else {
        let rest = after(name, "DIRECT=")?;
        return Some(match after(rest, "OS:").or_else(|| after(rest, "TCP:")) {
            Some(path) => path_name(path),
            None => Err("DIRECT= is followed by OS: or TCP:".into()),
        });
    };
    Some(locator.map(|locator| (locator, Part::Main)))
}

fn private_number(rest: &str) -> Parsed<Locator> {
    let expected = r"write PRIVATE=GUID\NUMBER, the number being 1 to 8 hex digits";
    let (computer, number) = rest.split_once(SEPARATORS).ok_or(expected)?;
    let number = Some(number.trim()).filter(|digits| digits.len() <= 8 && !digits.starts_with('+'));
    let number = number.and_then(|digits| u32::from_str_radix(digits, 16).ok()).ok_or(expected)?;
    Ok(Locator::PrivateNumber(ComputerId(guid(computer)?), number))
}

fn path_name(path: &str) -> Parsed<(Locator, Part)> {
    let segments: Vec<&str> = path.split(SEPARATORS).map(str::trim).collect();
    let host = host(segments[0])?;
    let is = |segment: &str, keyword: &str| segment.eq_ignore_ascii_case(keyword);
    let (rest, part) = match &segments[1..] {
        [rest @ .., last] if is(last, "journal$") => (rest, Part::Journal),
        [last] if is(last, "deadletter$") => (&[][..], Part::DeadLetter),
        [last] if is(last, "xactdeadletter$") => (&[][..], Part::DeadXact),
        rest => (rest, Part::Main),
    };
    let locator = match *rest {
        [] if part != Part::Main => Locator::System(host),
        [name] if is(name, "system$") => Locator::System(host),
        [name] => Locator::Public(host, plain_name(name)?),
        [private, name] if is(private, "private$") => Locator::Private(host, plain_name(name)?),
        _ => return Err(r"write computer\private$\name, computer\name or name@computer".into()),
    };
    Ok((locator, part))
}

fn short_name(name: &str) -> Parsed<(Locator, Part)> {
    // Both `orders:journal@hq` and `orders@hq:journal` are natural to type.
    let (name, computer) = name.rsplit_once('@').unwrap_or((name, "."));
    let (name, computer, suffix) = match (name.split_once(':'), computer.split_once(':')) {
        (Some((name, suffix)), _) => (name, computer, Some(suffix)),
        (None, Some((host, suffix))) if computer.parse::<IpAddr>().is_err() => {
            (name, host, Some(suffix))
        }
        _ => (name, computer, None),
    };
    let host = host(computer.trim())?;
    let part = suffix.map_or(Ok(Part::Main), |suffix| part(suffix.trim()))?;
    let name = name.trim();
    if name.eq_ignore_ascii_case("system") {
        return Ok((Locator::System(host), part));
    }
    if name.starts_with('.') || name.to_ascii_lowercase().contains("private$") {
        return Err(r"its backslashes seem lost; quote the name, or write / for \".into());
    }
    Ok((Locator::Private(host, plain_name(name)?), part))
}

fn part(suffix: &str) -> Parsed<Part> {
    Ok(match suffix.to_ascii_lowercase().as_str() {
        "journal" => Part::Journal,
        "deadletter" => Part::DeadLetter,
        "deadxact" => Part::DeadXact,
        SCHEDULED => Part::Subqueue(SCHEDULED.into()),
        _ => {
            length("a subqueue name", suffix, limits::SUBQUEUE_NAME_CHARACTERS)?;
            Part::Subqueue(plain_name(suffix)?.to_lowercase())
        }
    })
}

fn host(host: &str) -> Parsed<Host> {
    if host == "." || host.eq_ignore_ascii_case("localhost") {
        return Ok(Host::Local);
    }
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse() {
        return Ok(Host::Address(address));
    }
    computer_name(host).map(|()| Host::Name(host.to_ascii_lowercase()))
}

fn computer_name(name: &str) -> Parsed<()> {
    length("a computer name", name, limits::COMPUTER_NAME_CHARACTERS)?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !name.chars().all(allowed) || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Err("a computer name has letters, digits, '-', '_' and '.', and starts with a letter or digit".into());
    }
    if name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok() {
        return Err("an address cannot be a computer's name; choose a name such as hq".into());
    }
    Ok(())
}

fn plain_name(name: &str) -> Parsed<String> {
    length("a queue name", name, limits::QUEUE_NAME_CHARACTERS)?;
    if name.contains(',') {
        return Err("a comma list can only be sent to; name one queue".into());
    }
    if let Some(bad) = name.chars().find(|c| "\\/;+\"".contains(*c) || c.is_control()) {
        return Err(format!("a queue name cannot contain {bad:?}; leave it out"));
    }
    if name.ends_with('$') {
        return Err("names that end in $ are reserved; choose another".into());
    }
    Ok(name.to_owned())
}

fn length(what: &str, value: &str, limit: usize) -> Parsed<()> {
    match text::characters(value) {
        0 => Err(format!("{what} is missing; write it like orders or orders@hq")),
        count if count > limit => {
            Err(format!("{what} has at most {limit} characters, not {count}"))
        }
        _ => Ok(()),
    }
}

fn guid(text: &str) -> Parsed<Uuid> {
    Uuid::parse_str(text.trim()).map_err(|_| "a GUID has 8-4-4-4-12 hex digits".into())
}

/// What follows a keyword, in any case.
fn after<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword).then(|| rest.trim_start())
}

/// Guesses what was meant when a shell ate the backslashes or the `$` is misplaced.
fn likely_name(name: &str) -> Option<String> {
    let name = after(name, "DIRECT=OS:").or_else(|| after(name, "DIRECT=TCP:")).unwrap_or(name);
    let at = name.to_ascii_lowercase().find("private")?;
    let noise = ['\\', '/', '$'];
    let computer = name[..at].trim_matches(noise);
    let queue = name[at + "private".len()..].trim_matches(noise);
    plain_name(queue).ok()?;
    match computer {
        "" | "." => Some(format!(r"'.\private$\{queue}', or just {queue}")),
        _ => {
            computer_name(computer).ok()?;
            Some(format!(r"'{computer}\private$\{queue}', or just {queue}@{computer}"))
        }
    }
}
