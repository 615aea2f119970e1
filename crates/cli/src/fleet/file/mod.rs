//! The TOML file that declares a set-up.

mod forms;
mod keys;
mod node;
mod table;
mod writing;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use postroad_model::{ComputerInfo, Result, Selector, Setup, SetupPlugin, Warning};
use serde_json::{Value, json};
use toml::{Spanned, de::DeValue};

use self::{
    forms::{Definitions, Form},
    node::{Node, Source},
};
use crate::{toml_file, values::closest};

const HOW_TO_WRITE: &str = "write each key like name = \"prices\" or journal = true, with quotes around text and around a key that has @ or *";
/// Enough of a digest to tell two builds of a plugin apart.
const DIGITS_IN_NAME: usize = 12;

pub(super) struct FleetFile {
    pub(super) setup: Setup,
    source: Source,
}

impl FleetFile {
    /// Fails at the first mistake that needs no cluster to see.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let (text, selectors, plugins) = (toml_file::text(path)?, <_>::default(), <_>::default());
        let source = Source { path: path.into(), text, home_of: keys::home_of, selectors, plugins };
        let table = toml_file::table(&source.text, path, HOW_TO_WRITE)?;
        let value = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        let setup = Setup::read(Node { source: &source, key: "", value: &value })?;
        drop(value);
        Ok(Self { setup, source })
    }

    /// Where the bytes are of a plugin that the cluster lacks.
    pub(super) fn plugin(&self, sha256: &str) -> Result<PathBuf> {
        let plugins = self.source.plugins.borrow();
        let mut named = plugins.iter().filter(|plugin| plugin.sha256 == sha256).peekable();
        let offset = named.peek().map_or(0, |plugin| plugin.offset);
        named.find_map(|plugin| plugin.file.clone()).ok_or_else(|| {
            let cure = "say where it is, like file = \"off-peak.wasm\"";
            self.source.mistake(offset, format_args!("the cluster lacks this plugin; {cure}"))
        })
    }

    /// A warning for each name, pattern and tag that fits no member.
    pub(super) fn unmatched(&self, members: &[ComputerInfo]) -> Vec<Warning> {
        let tags = members.iter().flat_map(|it| &it.tags).map(|tag| format!("tag:{tag}"));
        let known = BTreeSet::from_iter(members.iter().map(|it| it.name.clone()).chain(tags));
        let warning = |(selector, offset): &(Selector, usize)| {
            let (text, place) = (selector.to_string(), self.source.place(*offset));
            let same_kind = known.iter().filter(|it| it.contains(':') == text.contains(':'));
            let cure = match closest(&text, same_kind.map(String::as_str)) {
                Some(likely) if !text.contains('*') => format!("did you mean {likely}?"),
                _ => "check the spelling, unless it is for computers that join later".into(),
            };
            Warning::new("no_computer_fits", format!("{place}: no member fits {text}; {cure}"))
        };
        let selectors = self.source.selectors.borrow();
        let fits = |selector: &Selector| members.iter().any(|it| selector.fits(&it.name, &it.tags));
        selectors.iter().filter(|(selector, _)| !fits(selector)).map(warning).collect()
    }
}

/// The text of a file. Its plugins are named by their digests, or else `with_files`.
pub(super) fn write(setup: &Setup, with_files: bool) -> String {
    let mut table = Setup::write(setup);
    for (at, group) in setup.groups.iter().enumerate().filter(|_| with_files) {
        for (number, plugin) in group.plugins.iter().enumerate() {
            if let Value::Object(keys) = &mut table["group"][at]["plugin"][number] {
                keys.shift_remove("sha256");
                keys.shift_insert(0, "file".into(), plugin_file(plugin).into());
            }
        }
    }
    writing::document(&table)
}

/// Two groups may have different builds under one name.
pub(super) fn plugin_file(SetupPlugin { name, sha256, .. }: &SetupPlugin) -> String {
    format!("{name}-{}.wasm", String::from_iter(sha256.chars().take(DIGITS_IN_NAME)))
}

pub(super) fn schema() -> Value {
    let mut definitions = Definitions::new();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "The set-up of a Postroad fleet",
        "allOf": [Setup::schema(&mut definitions)],
        "definitions": definitions,
    })
}
