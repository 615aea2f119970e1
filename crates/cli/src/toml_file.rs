//! Reads a TOML file as people save it, keeping the place of every key and value.

use std::path::Path;

use postroad_model::{Result, bounded, error, text};
use toml::{Spanned, de::DeTable};

use crate::input;

const FILE_BYTES: usize = 1024 * 1024;

pub(crate) fn text(path: &Path) -> Result<String> {
    let bytes = input::read_file(path, FILE_BYTES)?;
    let text = text::decode(&bytes).and_then(|text| bounded::check_toml(&text).map(|()| text));
    text.map_err(|cause| error!(InvalidConfiguration, "{}: {cause}", path.display()))
}

pub(crate) fn place(text: &str, path: &Path, offset: usize) -> String {
    format!("{} line {}", path.display(), text::line_at(text, offset))
}

/// `cure` is for a line that has none of the usual reasons to look right and not be TOML.
pub(crate) fn table<'a>(text: &'a str, path: &Path, cure: &str) -> Result<Spanned<DeTable<'a>>> {
    DeTable::parse(text).map_err(|cause| {
        let (offset, problem) = (cause.span().map_or(0, |span| span.start), cause.message());
        let line = text.lines().nth(text::line_at(text, offset) - 1).unwrap_or_default();
        let cure = if problem.contains("duplicate") {
            "keep one of the two"
        } else if let Some(cure) = text::unseen_mistake(line) {
            cure
        } else if line.contains('\\') {
            "put text with backslashes in single quotes"
        } else {
            cure
        };
        error!(InvalidConfiguration, "{}: {problem}; {cure}", place(text, path, offset))
    })
}
