//! Builds a plugin's crate with cargo, and wraps the module as a component.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use serde::Deserialize;

const TARGET: &str = "wasm32-unknown-unknown";

/// Names the directory of a Rust toolchain to use for plugins, in place of the one on the path.
pub const TOOLCHAIN_VARIABLE: &str = "POSTROAD_WASM_TOOLCHAIN";

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("{0:?} has no Cargo.toml; name a plugin's directory, or make one with `plugin new`")]
    NoCrate(PathBuf),
    #[error(
        "cannot run {0:?} ({1}); install Rust with rustup, \
         or set {TOOLCHAIN_VARIABLE} to a directory that holds bin/cargo and bin/rustc"
    )]
    NoRust(PathBuf, io::Error),
    #[error(
        "Rust has no {TARGET} target here; run `rustup target add {TARGET}`, or without rustup \
         run `conda create -p DIR -c conda-forge rust rust-std-{TARGET}` \
         and set {TOOLCHAIN_VARIABLE}=DIR"
    )]
    NoTarget,
    #[error("cargo could not build the plugin; mend what it reports{0}")]
    Failed(String),
    #[error("the crate made no module; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")]
    NoModule,
    #[error("{0:?} cannot be made a component: {1}")]
    Wrap(PathBuf, String),
    #[error("cannot use {0:?}: {1}")]
    Io(PathBuf, io::Error),
}

/// The part of cargo's `compiler-artifact` message that we read.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Builds the crate or workspace in `directory`, with cargo's progress on standard error unless
/// `quiet`.
///
/// Each crate's component is written beside its manifest, as `NAME.wasm`. Returns their paths.
pub fn build(directory: &Path, quiet: bool) -> Result<Vec<PathBuf>, BuildError> {
    if !directory.join("Cargo.toml").is_file() {
        return Err(BuildError::NoCrate(directory.into()));
    }
    let probe = run("rustc", &["--print", "target-libdir", "--target", TARGET], directory, true)?;
    if !Path::new(String::from_utf8_lossy(&probe.stdout).trim_end()).is_dir() {
        return Err(BuildError::NoTarget);
    }
    let format = "--message-format=json-render-diagnostics";
    let output =
        run("cargo", &["build", "--release", "--target", TARGET, format], directory, quiet)?;
    if !output.status.success() {
        let report = String::from_utf8_lossy(&output.stderr);
        return Err(BuildError::Failed(if quiet {
            format!(": {report}")
        } else {
            " above".into()
        }));
    }

    let root = directory.canonicalize().map_err(|error| BuildError::Io(directory.into(), error))?;
    let mut components = Vec::new();
    for line in output.stdout.split(|byte| *byte == b'\n') {
        let Ok(artifact) = serde_json::from_slice::<Artifact>(line) else { continue };
        // A dependency may be a cdylib too.
        let Ok(manifest) = artifact.manifest_path.strip_prefix(&root) else { continue };
        for module in artifact.filenames {
            let file = module.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = file.strip_suffix(".wasm") {
                let path = directory.join(manifest).with_file_name(component_file(name));
                wrap(&module, &path)?;
                components.push(path);
            }
        }
    }
    components.sort();
    if components.is_empty() { Err(BuildError::NoModule) } else { Ok(components) }
}

/// Cargo turns a crate's `-` into `_`, and most crates are named with `-`.
pub(crate) fn component_file(crate_name: &str) -> String {
    format!("{}.wasm", crate_name.replace('_', "-"))
}

fn run(
    tool: &str,
    arguments: &[&str],
    directory: &Path,
    quiet: bool,
) -> Result<Output, BuildError> {
    let toolchain = env::var_os(TOOLCHAIN_VARIABLE).filter(|value| !value.is_empty());
    let bin = toolchain.and_then(|root| std::path::absolute(Path::new(&root).join("bin")).ok());
    let program = bin.as_ref().map_or_else(|| tool.into(), |bin| bin.join(tool));
    let mut command = Command::new(&program);
    if let Some(bin) = bin {
        // Its cargo must find its own rustc and linker.
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([bin.clone()].into_iter().chain(env::split_paths(&path)));
        command.env("RUSTC", bin.join("rustc")).envs(path.ok().map(|path| ("PATH", path)));
    }
    command.args(arguments).current_dir(directory);
    command.stderr(if quiet { Stdio::piped() } else { Stdio::inherit() });
    command.output().map_err(|error| BuildError::NoRust(program, error))
}

fn wrap(module: &Path, component: &Path) -> Result<(), BuildError> {
    let bytes = fs::read(module).map_err(|error| BuildError::Io(module.into(), error))?;
    let bytes = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&bytes)
        .and_then(|encoder| encoder.encode())
        .map_err(|error| BuildError::Wrap(module.into(), format!("{error:#}")))?;
    replace(component, &bytes).map_err(|error| BuildError::Io(component.into(), error))
}

/// A computer that is starting must never read half a file.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mode = Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
