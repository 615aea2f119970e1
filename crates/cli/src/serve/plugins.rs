//! The `[[plugin]]` tables of the configuration file. They have no flag and no variable.

use std::path::{Path, PathBuf};

use postroad_model::{ErrorKind, PluginOptions, Result, error, refuse};
use postroad_plugin::{Prepared, Settings};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::file::{self, HOW_TO_BEGIN_A_PLUGIN};
use crate::{
    plugin::{read_component, unusable, usual_name},
    values,
};

/// As many as a computer stores.
const PLUGINS: usize = 32;

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    plugin: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    file: PathBuf,
    name: Option<String>,
    #[serde(default)]
    order: i32,
    #[serde(default)]
    settings: Settings,
    fuel: Option<u64>,
    memory: Option<Value>,
    deadline: Option<Value>,
    state_quota: Option<Value>,
    #[serde(default)]
    shadow: bool,
}

/// Compiles each plugin, so that a mistake is found before anything starts.
pub(super) fn read(path: &Path, node: &postroad_node::Settings) -> Result<Vec<Prepared>> {
    let text = file::text(path)?;
    let mistake = |offset: usize, problem: &str| {
        error!(InvalidConfiguration, "{}: {problem}", file::place(&text, path, offset))
    };
    let file: File = toml::from_str(&text).map_err(|cause| {
        let offset = cause.span().unwrap_or_default().start;
        match cause.message().trim() {
            wrong if wrong.ends_with("expected a sequence") => {
                mistake(offset, HOW_TO_BEGIN_A_PLUGIN)
            }
            problem => mistake(offset, problem),
        }
    })?;
    if let Some(table) = file.plugin.get(PLUGINS) {
        let problem = format!("the file takes at most {PLUGINS} plugins; leave some out");
        return Err(mistake(table.span().start, &problem));
    }
    let mut plugins = Vec::new();
    for table in file.plugin {
        let offset = table.span().start;
        let plugin = table.into_inner().prepare(path.parent().unwrap_or(path), &plugins, node);
        plugins.push(plugin.map_err(|cause| match cause.kind() {
            ErrorKind::Busy => cause,
            _ => mistake(offset, cause.message()),
        })?);
    }
    Ok(plugins)
}

impl Table {
    fn prepare(
        self,
        directory: &Path,
        earlier: &[Prepared],
        node: &postroad_node::Settings,
    ) -> Result<Prepared> {
        let path = directory.join(&self.file);
        let name = self.name.unwrap_or_else(|| usual_name(&path));
        if earlier.iter().any(|plugin| plugin.name == name) {
            refuse!(InvalidConfiguration, "two plugins are called {name}; give each its own name");
        }
        let mut options = PluginOptions::new()
            .order(self.order)
            .fuel(self.fuel)
            .memory_bytes(parsed(self.memory, values::size)?)
            .deadline(parsed(self.deadline, values::duration)?)
            .state_quota(parsed(self.state_quota, values::size)?)
            .shadow(self.shadow);
        options.settings = self.settings.0;
        let component = node.compile(&read_component(&path)?);
        let component = component.map_err(|cause| unusable(&path, cause))?;
        Ok(Prepared { name, component, options })
    }
}

/// Reads a value as its flag would, whether or not it is in quotes.
fn parsed<T>(value: Option<Value>, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    let parse = |value| match value {
        Value::String(text) => parse(&text),
        other => parse(&other.to_string()),
    };
    value.map(parse).transpose()
}
