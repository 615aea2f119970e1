//! A value of the file, which knows its line.

use std::{cell::RefCell, fmt::Display, path::PathBuf};

use postroad_model::{Error, Result, Selector, error, text};
use toml::{Spanned, de::DeValue};

use crate::toml_file;

/// The file, and what reading it finds that a set-up has no room for.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
    /// Where a key belongs that is in the wrong table.
    pub(super) home_of: fn(&str) -> Option<&'static str>,
    /// Each with its offset in the text.
    pub(super) selectors: RefCell<Vec<(Selector, usize)>>,
    pub(super) plugins: RefCell<Vec<PluginSource>>,
}

pub(super) struct PluginSource {
    pub(super) sha256: String,
    pub(super) file: Option<PathBuf>,
    pub(super) offset: usize,
}

impl Source {
    pub(super) fn place(&self, offset: usize) -> String {
        toml_file::place(&self.text, &self.path, offset)
    }

    pub(super) fn mistake(&self, offset: usize, problem: impl Display) -> Error {
        error!(InvalidConfiguration, "{}: {problem}", self.place(offset))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub(super) source: &'a Source,
    /// As it was written. An item has the key of its list.
    pub(super) key: &'a str,
    pub(super) value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub(super) fn offset(self) -> usize {
        self.value.span().start
    }

    pub(super) fn line(self) -> usize {
        text::line_at(&self.source.text, self.offset())
    }

    pub(super) fn mistake(self, problem: impl Display) -> Error {
        self.source.mistake(self.offset(), problem)
    }

    /// A mistake whose words do not say which key has it.
    pub(super) fn bad_value(self, problem: impl Display) -> Error {
        self.mistake(format_args!("{}: {problem}", self.key))
    }

    /// A number, a date or a boolean is text as it was written, so quotes make no difference.
    pub(super) fn text(self) -> Result<&'a str> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text),
            DeValue::Array(_) => Err(self.bad_value("this is a list; give one value")),
            DeValue::Table(_) => {
                Err(self
                    .bad_value("this is a table; give a value, and put a key with dots in quotes"))
            }
            _ => Ok(&self.source.text[self.value.span()]),
        }
    }

    /// A single value is a list of one.
    pub(super) fn items(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// Those of a table, in the order of the file.
    pub(super) fn entries(self) -> Option<Vec<Self>> {
        let table = self.value.get_ref().as_table()?.iter();
        let mut entries =
            Vec::from_iter(table.map(|(key, value)| Self { key: key.get_ref(), value, ..self }));
        entries.sort_by_key(|entry| entry.offset());
        Some(entries)
    }
}
