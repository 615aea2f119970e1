//! A time as people type it. One that could mean two moments is refused.

use jiff::{
    civil::{Date, Time},
    fmt::temporal::DateTimeParser,
    tz::TimeZone,
};
use postroad_model::{Error, Result, Timestamp, Warning, error, refuse};

use crate::values;

#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) at: Timestamp,
    /// Tells what was filled in, if the text left out its date or its zone.
    pub(crate) assumed: Option<Warning>,
}

enum Day {
    Given(Date),
    Today,
    Tomorrow,
    /// The first on which the time is still to come.
    Next,
}

pub(crate) fn moment(text: &str) -> Result<Moment> {
    read(text.trim(), jiff::Timestamp::now(), || TimeZone::try_system().ok())
}

fn read(
    text: &str,
    now: jiff::Timestamp,
    local: impl FnOnce() -> Option<TimeZone>,
) -> Result<Moment> {
    if values::duration(text).is_ok() {
        refuse!(InvalidArgument, "{text:?} is a duration, not a time; use --deliver-after");
    }
    let (day, time, zone_text) = parts(text).ok_or_else(|| no_time(text))?;
    let zone = match zone_text {
        "" => local().ok_or_else(|| {
            error!(
                InvalidArgument,
                "{text:?} has no time zone, and this machine's is unknown; add one, like UTC, +01:00 or Europe/Berlin"
            )
        })?,
        named => zone(named)?,
    };
    let here = zone.to_datetime(now);
    let date = match day {
        Day::Given(date) => date,
        Day::Today => here.date(),
        Day::Next if time > here.time() => here.date(),
        Day::Next | Day::Tomorrow => here.date().tomorrow().map_err(|_| no_time(text))?,
    };
    let candidates = zone.to_ambiguous_timestamp(date.to_datetime(time));
    if candidates.is_ambiguous() {
        refuse!(
            InvalidArgument,
            "the clocks change on {date}, and show {time} twice or never; give an offset, like {date}T{time}{}",
            candidates.earlier().map_or(String::new(), |at| {
                at.to_zoned(zone.clone()).strftime("%:z").to_string()
            })
        );
    }
    let instant = candidates.unambiguous().map_err(|_| no_time(text))?;
    let at = instant.as_microsecond().try_into().map_err(|_| no_time(text))?;
    let assumed = (zone_text.is_empty() || !matches!(day, Day::Given(_))).then(|| {
        let shown = instant.to_zoned(zone).strftime("%F %T %:z").to_string();
        let whose = if zone_text.is_empty() { ", in this machine's time zone" } else { "" };
        let message =
            format!("{text:?} is taken as {shown}{whose}; give a date and a zone to be exact");
        Warning::new("time_assumed", message)
    });
    Ok(Moment { at: Timestamp::from_micros(at), assumed })
}

/// The day, the time of day, and what follows them.
fn parts(text: &str) -> Option<(Day, Time, &str)> {
    let after =
        |word: &str| text.split_at_checked(word.len()).filter(|it| it.0.eq_ignore_ascii_case(word));
    let date = text.split_at_checked(10).filter(|(date, _)| date.split('-').count() == 3);
    let (day, rest) = match (date, after("today"), after("tomorrow")) {
        (Some((date, rest)), ..) => {
            (Day::Given(date.parse().ok()?), rest.strip_prefix(['T', 't']).unwrap_or(rest))
        }
        (_, Some((_, rest)), _) => (Day::Today, rest),
        (.., Some((_, rest))) => (Day::Tomorrow, rest),
        _ => (Day::Next, text),
    };
    let rest = rest.trim_start();
    let zone = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ":.,".contains(c));
    // Without its colon, 2030 could be a year as well as half past eight.
    let time = match &rest[..rest.len() - zone.len()] {
        "" if !matches!(day, Day::Next) && !zone.starts_with(['+', '-']) => Time::midnight(),
        clock if clock.find(':')? == 1 => format!("0{clock}").parse().ok()?,
        clock => clock.parse().ok()?,
    };
    Some((day, time, zone.trim_start()))
}

fn zone(text: &str) -> Result<TimeZone> {
    // In `+01:00[Europe/Berlin]` the offset says it all.
    let name = match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
        Some(("", name) | (name, _)) => name,
        None => text,
    };
    if ["Z", "UTC", "GMT"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) {
        return Ok(TimeZone::UTC);
    }
    let found = match name.starts_with(['+', '-']) {
        true => DateTimeParser::new().parse_time_zone(name).ok(),
        // Abbreviations name several zones, as IST does, or ignore summer time, as EST does.
        false => Some(name).filter(|it| it.contains('/')).and_then(|it| TimeZone::get(it).ok()),
    };
    found.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        error!(
            InvalidArgument,
            "{text:?} is no time zone that this machine knows; use the 24-hour clock, and a zone like UTC, +01:00 or Europe/Berlin"
        )
    })
}

fn no_time(text: &str) -> Error {
    error!(
        InvalidArgument,
        "{text:?} is not a time; write it like 2030-01-31T06:00:00Z, '2030-01-31 06:00 Europe/Berlin' or 06:00"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At noon on 30 January 2030, in central Europe.
    fn typed(text: &str) -> Result<Moment> {
        let local = || TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        read(text, "2030-01-30T11:00:00Z".parse().unwrap(), local)
    }

    #[test]
    fn whatever_is_filled_in_is_told() {
        for (text, utc, is_told) in [
            ("2030-01-31T06:00:00Z", "2030-01-31T06:00:00Z", false),
            ("2030-01-31t06:00:00.25z", "2030-01-31T06:00:00.25Z", false),
            ("2030-01-31 06:00 utc", "2030-01-31T06:00:00Z", false),
            ("2030-01-31T06:00-05:00", "2030-01-31T11:00:00Z", false),
            ("2030-01-31 06:00:00 +0530", "2030-01-31T00:30:00Z", false),
            ("2030-10-27T02:30:00+01:00[Europe/Berlin]", "2030-10-27T01:30:00Z", false),
            ("2030-01-31 06:00", "2030-01-31T05:00:00Z", true),
            ("2030-07-31 6:00", "2030-07-31T04:00:00Z", true),
            ("2030-01-31", "2030-01-30T23:00:00Z", true),
            ("06:00", "2030-01-31T05:00:00Z", true),
            ("18:00", "2030-01-30T17:00:00Z", true),
            ("11:30 UTC", "2030-01-30T11:30:00Z", true),
            ("today 06:00", "2030-01-30T05:00:00Z", true),
            ("Tomorrow 18:00", "2030-01-31T17:00:00Z", true),
        ] {
            let Moment { at, assumed } = typed(text).unwrap();
            assert_eq!((at, assumed.is_some()), (utc.parse().unwrap(), is_told), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_moments_is_refused() {
        for (texts, cause) in [
            (&["", "2030", "1893456000", "01/02/2030 06:00", "01-02-2030"][..], "not a time"),
            (&["2030-02-30 06:00", "25:00", "1969-01-01T00:00Z", "ééééééé"], "not a time"),
            (&["2030-01-31-06:00", "9999-12-31T23:59:59Z"], "not a time"),
            (&["6:00 pm", "06:00 EST", "06:00 UTC+2", "06:00 Europe/Nowhere"], "no time zone"),
            (&["06:00 Etc/Unknown"], "no time zone"),
            (&["5m", "2h 30m"], "--deliver-after"),
            (&["2030-03-31 02:30", "2030-10-27 02:30"], "twice or never"),
        ] {
            for text in texts {
                let error = typed(text).unwrap_err();
                assert!(error.message().contains(cause), "{text}: {error}");
            }
        }
        let unknown = read("06:00", jiff::Timestamp::UNIX_EPOCH, || None).unwrap_err();
        assert!(unknown.message().contains("this machine's is unknown"), "{unknown}");
    }
}
