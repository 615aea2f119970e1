//! One setting as the command line, a variable or the file gives it, and how it becomes flags.

use std::{error::Error as _, ffi::OsString};

use clap::{Arg, ArgAction, Command, Parser};
use postroad_model::{Error, Result, error};

use super::settings::Settings;
use crate::values::closest;

/// The most values of a setting that takes a list.
const LIST_VALUES: usize = 1000;

/// What one layer says of one setting.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) values: Vec<OsString>,
    /// Where it was said, for an error.
    pub(super) place: String,
}

pub(super) fn keys(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().map(|setting| setting.get_id().as_str())
}

pub(super) fn setting<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|setting| setting.get_id() == key)
}

impl Entry {
    pub(super) fn mistake(&self, problem: impl std::fmt::Display) -> Error {
        error!(InvalidConfiguration, "{}: {problem}", self.place)
    }

    pub(super) fn to_flags(&self, command: &Command) -> Result<Vec<OsString>> {
        let key = &self.key;
        let Some(setting) = setting(command, key) else {
            let all = || keys(command).collect::<Vec<_>>().join(", ");
            return Err(self.mistake(match closest(&key.replace('-', "_"), keys(command)) {
                Some(likely) => format!("{key:?} is not a setting; did you mean {likely}?"),
                None => format!("{key:?} is not a setting; the settings are {}", all()),
            }));
        };
        let flag = format!("--{}", setting.get_long().unwrap_or(key));
        match (setting.get_action(), self.values.as_slice()) {
            (ArgAction::SetTrue, [value]) => {
                match value.to_string_lossy().to_lowercase().as_str() {
                    "true" | "yes" | "on" | "1" => Ok(vec![flag.into()]),
                    "false" | "no" | "off" | "0" => Ok(Vec::new()),
                    other => Err(self.mistake(format!("{key} is true or false, not {other:?}"))),
                }
            }
            (ArgAction::Append, _) if self.listed() > LIST_VALUES => Err(self.mistake(format!(
                "{key} has {} values and the limit is {LIST_VALUES}; leave some out",
                self.listed()
            ))),
            (ArgAction::Append, values) | (_, values @ [_]) => {
                let with = |value: &OsString| {
                    [format!("{flag}=").into(), value.clone()].into_iter().collect()
                };
                let flags: Vec<OsString> = values.iter().map(with).collect();
                Settings::try_parse_from(&flags)
                    .map_err(|cause| self.bad_value(setting, &cause))?;
                Ok(flags)
            }
            _ => Err(self.mistake(format!("{key} takes one value, not a list"))),
        }
    }

    /// Each value may be a comma list itself.
    fn listed(&self) -> usize {
        self.values.iter().map(|value| value.to_string_lossy().split(',').count()).sum()
    }

    fn bad_value(&self, setting: &Arg, cause: &clap::Error) -> Error {
        let key = &self.key;
        let value = self.values.first().map(|value| value.to_string_lossy()).unwrap_or_default();
        let choices = setting.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
        self.mistake(match (cause.source(), closest(&value, choices.iter().copied())) {
            (Some(problem), _) => format!("{key}: {problem}"),
            (None, Some(likely)) => format!("{key} cannot be {value:?}; did you mean {likely}?"),
            (None, None) if choices.is_empty() => {
                format!("{key} is empty; give a value or leave it out")
            }
            (None, None) => format!("{key} cannot be {value:?}; use one of {}", choices.join(", ")),
        })
    }
}
