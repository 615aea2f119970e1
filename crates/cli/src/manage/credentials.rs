//! `postroad invite`, and the writing of files that hold secrets.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use postroad_client::InviteOptions;
use postroad_model::error;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    context::Context,
    failure::{Failure, Outcome, io_error},
    output::Output,
    values,
};

#[derive(Args)]
pub(crate) struct Invite {
    /// The name of the new computer
    #[arg(value_parser = values::computer_name)]
    name: String,
    /// Let it pass on the messages of other computers
    #[arg(long)]
    router: bool,
    /// Give it the GUID of the member of that name, whose directory was wiped
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    file: SecretFile,
}

impl Invite {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (name, path, output) = (&self.name, self.file.path(), context.output);
        let client = context.connect().await?;
        let reserved = self.file.reserve(output)?;
        let options = InviteOptions::new().router(self.router).replace(self.replace);
        let invite = client.invite(name, options).await?;
        reserved.write(invite.text())?;
        invite.warnings().iter().for_each(|warning| output.warn(warning, None));
        output.done(
            &json!({ "name": name, "router": self.router, "file": path }),
            format!("Wrote {path}, which holds the key of {name}. Copy it there privately, and run: postroad serve --join {path}"),
        )
    }
}

#[derive(Args)]
pub(super) struct SecretFile {
    /// The file to write; only you can read it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
}

/// A place that is known to be writable. Dropping it leaves nothing behind.
pub(super) struct Reserved<'a> {
    draft: NamedTempFile,
    path: &'a Path,
    overwrite: bool,
}

impl SecretFile {
    pub(super) fn path(&self) -> String {
        self.out.display().to_string()
    }

    /// Call it before asking for the secret, which cannot be asked for twice.
    pub(super) fn reserve(&self, output: Output) -> Outcome<Reserved<'_>> {
        let path = self.out.as_path();
        let existing = path.symlink_metadata().ok();
        match &existing {
            Some(found) if !found.is_file() => {
                Err(error!(
                    InvalidArgument,
                    "{} is not a plain file; give --out the name of a file",
                    self.path()
                ))?;
            }
            Some(found) if found.len() > 0 && !self.force => {
                output.confirm(format!("overwrite {}, which exists", self.path()), "--force")?;
            }
            _ => {}
        }
        // A temporary file has mode 0600 from the start.
        let draft = tempfile::Builder::new().prefix(".postroad-").tempfile_in(directory(path));
        let draft = draft.map_err(|cause| unwritable(path, &cause.kind().into()))?;
        Ok(Reserved { draft, path, overwrite: existing.is_some() })
    }
}

impl Reserved<'_> {
    pub(super) fn write(self, secret: &str) -> Outcome {
        let Self { mut draft, path, overwrite } = self;
        let write = || {
            draft.write_all(secret.as_bytes())?;
            draft.as_file().sync_all()?;
            if overwrite { draft.persist(path) } else { draft.persist_noclobber(path) }?;
            File::open(directory(path))?.sync_all()
        };
        write().map_err(|cause| unwritable(path, &cause))
    }
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unwritable(path: &Path, cause: &io::Error) -> Failure {
    let error = io_error(format!("cannot write {}", path.display()), cause);
    error!(Io, "{error}; give --out a file in a directory that you can write to").into()
}
