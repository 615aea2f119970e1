//! The flags that give a plugin its settings and limits.

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use postroad_model::{PluginOptions, Result, refuse};

use crate::{
    failure::{Failure, Outcome},
    values,
};

/// What `test` and `load` both take, so that a plugin can be tested just as it will run.
#[derive(Args)]
pub(super) struct Tuning {
    /// A setting for the plugin; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// About how many instructions one call may run [default: 20000000]
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// How much memory one instance may have [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<u64>,
    /// How long one call may take [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    deadline: Option<Duration>,
    /// How large the plugin's state may grow [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    state_quota: Option<u64>,
}

impl Tuning {
    pub(super) fn options(&self) -> Outcome<PluginOptions> {
        let mut options = PluginOptions::new()
            .fuel(self.fuel)
            .memory_bytes(self.memory)
            .deadline(self.deadline)
            .state_quota(self.state_quota);
        options.settings = by_key("--set", &self.settings)?;
        Ok(options)
    }
}

/// The values of a repeated flag.
pub(super) fn by_key<'a>(
    flag: &str,
    given: impl IntoIterator<Item = &'a (String, String)>,
) -> Outcome<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    for (key, value) in given {
        if settings.insert(key.clone(), value.clone()).is_some() {
            return Err(Failure::usage(format!("{flag} gives {key:?} twice; keep one")));
        }
    }
    Ok(settings)
}

pub(super) fn setting(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => refuse!(InvalidArgument, "{text:?} is not a setting; write it like queue=reports@hq"),
    }
}
