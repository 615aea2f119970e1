//! `postroad plugin new` and `build`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use postroad_model::{PluginKind, text};
use serde_json::json;

use crate::{
    failure::{Failure, Outcome, Status},
    output::{Output, shell_word},
};

#[derive(Args)]
pub(super) struct New {
    /// A new or empty directory, whose name becomes the plugin's
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// What the plugin decides
    #[arg(long, default_value = "router")]
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Where messages go
    Router,
    /// Which reports are written, and where
    ReportPolicy,
}

impl New {
    pub(super) fn run(self, output: Output) -> Outcome {
        let kind = match self.kind {
            Kind::Router => PluginKind::Router,
            Kind::ReportPolicy => PluginKind::ReportPolicy,
        };
        let component = postroad_plugin::scaffold(&self.directory, kind)?;
        let (directory, component) =
            (self.directory.to_string_lossy(), component.to_string_lossy());
        let source = self.directory.join("src/lib.rs");
        output.done(
            &json!({ "directory": directory, "kind": kind }),
            format!("Wrote a working {kind} to {}. Next:", source.display()),
        )?;
        output.say(format!("  postroad plugin build {}", shell_word(&directory)))?;
        output.say(format!("  postroad plugin test {}", shell_word(&component)))
    }
}

#[derive(Args)]
pub(super) struct Build {
    /// A plugin's crate, or a workspace of them
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
}

impl Build {
    pub(super) fn run(self, output: Output) -> Outcome {
        let built = postroad_plugin::build(&self.directory, output.json)
            .map_err(|cause| Failure::new(Status::Failed, "build_failed", cause))?;
        for path in built {
            let bytes = super::read_component(&path)?;
            let (file, size) = (path.to_string_lossy(), bytes.len() as u64);
            let sha256 = postroad_plugin::Component::digest(&bytes);
            output.done(
                &json!({ "file": file, "bytes": size, "sha256": sha256 }),
                format!("Built {file} ({}).", text::size(size)),
            )?;
        }
        Ok(())
    }
}
