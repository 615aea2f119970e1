//! Puts what serde objects to in plain words, with the name of the setting.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use super::reader::{Setting, spelt};

#[derive(Debug)]
pub(super) enum Error {
    Missing(&'static str),
    Twice(&'static str),
    MustBe(String),
    Other(String),
    /// It already names its setting.
    Worded(String),
}

impl Error {
    pub(super) fn in_words(self, setting: &Setting) -> String {
        let (key, within) = (&setting.key, |field| setting.key_of(&spelt(field)));
        match self {
            Self::Missing(field) => format!("the setting `{}` is missing", within(field)),
            Self::Twice(field) => format!("the setting `{}` is given twice", within(field)),
            Self::MustBe(form) => {
                format!("`{key}` must be {form}, not `{}`", setting.value.unwrap_or_default())
            }
            Self::Other(cause) if !key.is_empty() => format!("`{key}`: {cause}"),
            Self::Other(words) | Self::Worded(words) => words,
        }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Other(cause.to_string())
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::MustBe(match expected.to_string() {
            form if form.starts_with("a nonzero u") => "a whole number from 1".into(),
            form => form,
        })
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Twice(field)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(field) => write!(f, "`{field}` is missing"),
            Self::Twice(field) => write!(f, "`{field}` is given twice"),
            Self::MustBe(form) => write!(f, "it must be {form}"),
            Self::Other(words) | Self::Worded(words) => f.write_str(words),
        }
    }
}

impl std::error::Error for Error {}
