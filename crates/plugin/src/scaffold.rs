//! Writes a new plugin's crate, which needs nothing of Postroad's source.

use std::fs;
use std::path::{Path, PathBuf};

use postroad_model::{PluginKind, Result, error, refuse};

use crate::build::component_file;
use crate::limits::NAME_BYTES_MAX;

pub(crate) const WIT: &str = include_str!("../wit/plugin.wit");
const MANIFEST: &str = include_str!("../starters/manifest.toml");

/// The crate that plugins are written with. It is on no registry, so each plugin gets a copy.
const GUEST: &str = "postroad-guest";
/// Under another name, since `cargo package` leaves out a directory that has a Cargo.toml.
const GUEST_MANIFEST: &str = include_str!("../guest/manifest.toml");

macro_rules! guest_files {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../guest/", $path)))),*] };
}

const GUEST_SOURCES: &[(&str, &str)] = guest_files![
    "src/bindings.rs",
    "src/export.rs",
    "src/json.rs",
    "src/lib.rs",
    "src/message.rs",
    "src/metrics.rs",
    "src/pattern.rs",
    "src/plugin.rs",
    "src/property.rs",
    "src/queue.rs",
    "src/settings/error.rs",
    "src/settings/mod.rs",
    "src/settings/reader.rs",
    "src/state.rs",
    "src/testing/fake.rs",
    "src/testing/mod.rs",
    "src/testing/sample.rs",
    "src/testing/store.rs",
    "src/travel.rs",
];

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
    let own = [
        ("src/lib.rs", source),
        ("wit/plugin.wit", WIT),
        ("Cargo.toml", &manifest),
        (crate::cases::FILE_NAME, cases),
        (".gitignore", "/target\n/*.wasm\n"),
    ];
    let own = own.into_iter().map(|(file, text)| (directory.join(file), text));
    let guest = GUEST_SOURCES.iter().chain(&[("Cargo.toml", GUEST_MANIFEST)]);
    let guest = guest.map(|&(file, text)| (directory.join(GUEST).join(file), text));
    for (file, text) in own.chain(guest) {
        let folder = file.parent().unwrap_or(directory);
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&file, text));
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
    if name.replace('_', "-").eq_ignore_ascii_case(GUEST) {
        refuse!(InvalidArgument, "{GUEST} is the crate that a plugin uses; choose another name");
    }
    Ok(name.to_ascii_lowercase())
}
