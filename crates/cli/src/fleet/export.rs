//! `postroad fleet export`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::json;

use super::{file, holder::Holder};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{self, count},
};

#[derive(Args)]
pub(super) struct Export {
    /// Write this file, and the plugins beside it [default: standard output, with plugins by SHA-256]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrite the file without asking
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    holder: Holder,
}

impl Export {
    pub(super) async fn run(self, context: &Context) -> Outcome {
        let (client, output) = (self.holder.connect(context).await?, context.output);
        let setup = client.export_setup().await?;
        let path = match &self.out {
            Some(path) if path.as_os_str() != "-" => path,
            _ if output.json => return output.done(&setup, ""),
            _ => return output::print(&file::write(&setup, false)),
        };
        if path.is_file() && !self.force {
            output.confirm(format_args!("overwrite {}", path.display()), "--force")?;
        }
        let beside = |plugin| path.with_file_name(file::plugin_file(plugin));
        let plugins = BTreeMap::from_iter(setup.plugins().map(|it| (beside(it), &it.sha256)));
        for (path, sha256) in &plugins {
            save(path, &client.download_setup_plugin(sha256).await?)?;
        }
        save(path, file::write(&setup, true).as_bytes())?;
        let (version, shown) = (setup.based_on.unwrap_or_default(), path.display().to_string());
        let files = Vec::from_iter(plugins.keys().map(|path| path.display().to_string()));
        let what = match version {
            0 => format!("what {} has today", client.identity().computer),
            _ => format!("version {version} of the set-up"),
        };
        let others = match files.len() {
            0 => String::new(),
            plugins => format!(", and {} beside it", count(plugins as u64, "plugin")),
        };
        let item = json!({ "file": shown, "version": version, "plugins": files });
        output.done(&item, format_args!("Wrote {what} to {shown}{others}."))
    }
}

fn save(path: &Path, bytes: &[u8]) -> Outcome {
    fs::write(path, bytes)
        .map_err(|cause| Failure::io(format_args!("cannot write {}", path.display()), &cause))
}
