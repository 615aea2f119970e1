//! Merges flags over variables over the configuration file.
//!
//! Each layer is turned into flags and checked by the parser of [`Settings`], so the three take
//! the same values and differ only in how a mistake is located.

use std::{ffi::OsString, path::Path};

use clap::{ArgMatches, Command, CommandFactory, Parser, parser::ValueSource};
use postroad_model::{Result, Warning, error};

use super::{
    entry::{Entry, keys},
    file, otel_variables,
    settings::{ALTERNATIVES, Settings},
};
use crate::context::variable;

const PREFIX: &str = "POSTROAD_";

pub(super) fn resolve(flags: &ArgMatches, config: Option<&Path>) -> Result<Settings> {
    let command = Settings::command();
    let from_file = config.map(|path| file::read(path, &command)).transpose()?;
    let (flags, variables) = (from_flags(flags, &command), from_variables(&command));
    otel_variables::resolve(|standard| {
        let from_file = from_file.clone().unwrap_or_default();
        merge(&command, [flags.clone(), variables.clone(), standard, from_file])
    })
}

/// Earlier layers win. A mistake is reported even where it is overridden.
fn merge(command: &Command, layers: impl IntoIterator<Item = Vec<Entry>>) -> Result<Settings> {
    let (mut merged, mut decided) = (Vec::new(), Vec::<String>::new());
    for layer in layers {
        let mut chosen: Option<&Entry> = None;
        for entry in &layer {
            let flags = entry.to_flags(command)?;
            let is_alternative = |key: &str| ALTERNATIVES.contains(&key);
            if is_alternative(&entry.key) && !flags.is_empty() {
                if let Some(other) = chosen {
                    let problem =
                        format!("{} and {} exclude each other; keep one", other.key, entry.key);
                    return Err(entry.mistake(problem));
                }
                chosen = Some(entry);
            }
            if !decided.contains(&entry.key) {
                merged.extend(flags);
            }
        }
        decided.extend(layer.iter().map(|entry| entry.key.clone()));
        decided.extend(chosen.iter().flat_map(|_| ALTERNATIVES).map(str::to_owned));
    }
    Settings::try_parse_from(merged)
        .map_err(|cause| error!(InvalidConfiguration, "{}", cause.kind()))
}

fn from_flags(flags: &ArgMatches, command: &Command) -> Vec<Entry> {
    let given = |key: &&str| flags.value_source(key) == Some(ValueSource::CommandLine);
    let entry = |key: &str| Entry {
        key: key.to_owned(),
        values: flags.get_raw(key).into_iter().flatten().map(OsString::from).collect(),
        place: "the command line".into(),
    };
    keys(command).filter(given).map(entry).collect()
}

fn from_variables(command: &Command) -> Vec<Entry> {
    let entry = |key: &str| {
        let place = format!("{PREFIX}{}", key.to_uppercase());
        Some(Entry { key: key.to_owned(), values: vec![variable(&place)?.into()], place })
    };
    keys(command).filter_map(entry).collect()
}

/// Variables that are one letter away from a setting. Others may belong to someone else:
/// Kubernetes sets `POSTROAD_PORT` for a service of that name.
pub(super) fn misspelt_variables() -> Vec<Warning> {
    let command = Settings::command();
    let warning = |(name, _): (OsString, OsString)| {
        let name = name.into_string().ok()?;
        let key = name.strip_prefix(PREFIX)?.to_lowercase();
        let mut alike = keys(&command).filter(|known| known.len().abs_diff(key.len()) <= 1);
        let likely = alike.find(|known| strsim::damerau_levenshtein(known, &key) == 1)?;
        let message =
            format!("{name} is not a setting; did you mean {PREFIX}{}?", likely.to_uppercase());
        Some(Warning::new("unknown_variable", message))
    };
    std::env::vars_os().filter_map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(entries: &[(&str, &str)]) -> Vec<Entry> {
        let entry = |(key, value): &(&str, &str)| Entry {
            key: (*key).into(),
            values: vec![value.into()],
            place: "here".into(),
        };
        entries.iter().map(entry).collect()
    }

    #[test]
    fn a_higher_layer_replaces_a_list_and_overrides_the_alternative() {
        let high = layer(&[("via", "a, b"), ("join", "shop.invite")]);
        let low = layer(&[("via", "c"), ("init", "true"), ("site", "north")]);
        let settings = merge(&Settings::command(), [high, low]).unwrap();
        assert_eq!(settings.via, ["a", "b"]);
        assert_eq!((settings.init, settings.join), (false, Some("shop.invite".into())));
        assert_eq!(settings.site.as_deref(), Some("north"));
    }

    #[test]
    fn every_setting_is_in_the_sample_and_the_manual() {
        let read = |path: &str| {
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path))
                .unwrap()
        };
        let (sample, manual) = (read("config/postroad.toml"), read("docs/configuration.md"));
        let command = Settings::command();
        for key in keys(&command) {
            assert!(manual.contains(&format!("| `{key}` |")), "docs/configuration.md lacks {key}");
            let example = sample.lines().find_map(|line| {
                Some(line.trim_start_matches('#'))
                    .filter(|line| line.starts_with(&format!("{key} = ")))
            });
            let example = example.unwrap_or_else(|| panic!("config/postroad.toml lacks {key}"));
            let entries = file::parse(example, Path::new("sample"), &command).unwrap();
            merge(&command, [entries]).unwrap();
        }
    }
}
