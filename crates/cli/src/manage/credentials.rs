//! The writing of files that hold secrets.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use postroad_client::Credentials;
use postroad_model::{error, refuse};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::Answer;
use crate::{
    failure::{Failure, Outcome, io_error},
    input,
    output::Output,
};

/// More than any invite, which lists every member.
const FILE_BYTES: usize = 64 * 1024 * 1024;

#[derive(Args)]
pub(super) struct SecretFile {
    /// The file to write, which only you can read; - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
}

/// A place that is known to be writable. Dropping it leaves nothing behind.
pub(super) enum Reserved<'a> {
    File { draft: NamedTempFile, path: &'a Path, overwrite: bool },
    StandardOutput,
}

impl SecretFile {
    pub(super) fn new(out: PathBuf, force: bool) -> Self {
        Self { out, force }
    }

    pub(super) fn path(&self) -> String {
        self.out.display().to_string()
    }

    /// Call it before asking for the secret, which cannot be asked for twice. `is_superseded`
    /// tells whether an existing file is just the earlier issue of the same secret.
    pub(super) fn reserve(
        &self,
        output: Output,
        is_superseded: impl Fn(&[u8]) -> bool,
    ) -> Outcome<Reserved<'_>> {
        let path = self.out.as_path();
        if path == "-" {
            return Ok(Reserved::StandardOutput);
        }
        let existing = path.symlink_metadata().ok();
        let expendable = |old: Vec<u8>| old.is_empty() || is_superseded(&old);
        match &existing {
            Some(found) if !found.is_file() => refuse!(
                InvalidArgument,
                "{} is not a plain file; give --out the name of a file, or - for standard output",
                self.path()
            ),
            Some(_) if !self.force && !input::read_file(path, FILE_BYTES).is_ok_and(expendable) => {
                output.confirm(format!("overwrite {}, which exists", self.path()), "--force")?;
            }
            _ => {}
        }
        // A temporary file has mode 0600 from the start.
        let draft = tempfile::Builder::new().prefix(".postroad-").tempfile_in(directory(path));
        let draft = draft.map_err(|cause| unwritable(path, &cause.kind().into()))?;
        Ok(Reserved::File { draft, path, overwrite: existing.is_some() })
    }
}

impl Reserved<'_> {
    /// `item` gains the `file` that was written or, for standard output, the `text` itself.
    pub(super) fn write(
        self,
        secret: &Credentials,
        mut item: Value,
        sentence: String,
    ) -> Outcome<Answer> {
        let answer = match self {
            Self::StandardOutput => {
                item["text"] = secret.text().into();
                Answer::verbatim(item, secret.text())
            }
            Self::File { mut draft, path, overwrite } => {
                let write = || {
                    draft.write_all(secret.text().as_bytes())?;
                    draft.as_file().sync_all()?;
                    if overwrite { draft.persist(path) } else { draft.persist_noclobber(path) }?;
                    File::open(directory(path))?.sync_all()
                };
                write().map_err(|cause| unwritable(path, &cause))?;
                item["file"] = path.to_string_lossy().into();
                Answer::done(item, sentence)
            }
        };
        Ok(answer.with_warnings(secret.warnings().to_vec()))
    }
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unwritable(path: &Path, cause: &io::Error) -> Failure {
    let error = io_error(format!("cannot write {}", path.display()), cause);
    error!(Io, "{error}; give --out a file in a directory that you can write to").into()
}
