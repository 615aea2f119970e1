//! Writes a new plugin's crate, which needs nothing of Postroad's source.

use std::fs;
use std::path::{Path, PathBuf};

use postroad_model::{PluginKind, Result, error, refuse};

use crate::build::component_file;
use crate::limits::NAME_BYTES_MAX;

pub(crate) const WIT: &str = include_str!("../wit/plugin.wit");
const MANIFEST: &str = include_str!("../starters/manifest.toml");

/// Fills a new or empty directory with a working policy and its cases. Returns where
/// [`build`](crate::build) will put the component.
pub fn scaffold(directory: &Path, kind: PluginKind) -> Result<PathBuf> {
    let name = crate_name(directory)?;
    if fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some()) {
        refuse!(InvalidArgument, "{} is not empty; name a new directory", directory.display());
    }
    let (source, cases) = match kind {
        PluginKind::Router => (
            include_str!("../starters/router/lib.rs"),
            include_str!("../starters/router/cases.toml"),
        ),
        _ => (
            include_str!("../starters/report-policy/lib.rs"),
            include_str!("../starters/report-policy/cases.toml"),
        ),
    };
    let manifest = MANIFEST.replace("{name}", &name);
    for (folder, file, text) in [
        ("src", "lib.rs", source),
        ("wit", "plugin.wit", WIT),
        ("", "Cargo.toml", &manifest),
        ("", crate::cases::FILE_NAME, cases),
        ("", ".gitignore", "/target\n/*.wasm\n"),
    ] {
        let folder = directory.join(folder);
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(file), text));
        written.map_err(|cause| error!(Io, "cannot write in {}: {cause}", folder.display()))?;
    }
    Ok(directory.join(component_file(&name)))
}

fn crate_name(directory: &Path) -> Result<String> {
    // `.` has a name only once it is resolved.
    let resolved = directory.canonicalize().unwrap_or_else(|_| directory.into());
    let name = resolved.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let valid = name.len() <= NAME_BYTES_MAX
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !valid {
        refuse!(
            InvalidArgument,
            "the directory's name becomes the plugin's, so {name:?} must begin with a letter \
             and be at most {NAME_BYTES_MAX} letters, digits, `-` and `_`"
        );
    }
    Ok(name.to_ascii_lowercase())
}
