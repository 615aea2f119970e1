//! Leaves no process or file behind, even if the test binary is killed.
//!
//! Every child joins one process group. A shell outside it waits on a pipe that only this process
//! holds, and when the pipe closes it kills the group, frozen members too, and removes the files.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use tempfile::TempDir;

struct Reaper {
    root: PathBuf,
    /// Keeps the group in being while no test has a process in it.
    group_leader: Child,
    _shell: Child,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("postroad-test-").tempdir().unwrap().keep();
    let spawn = |command: &mut Command| {
        let quiet = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        quiet.process_group(0).spawn().unwrap()
    };
    let group_leader = spawn(&mut Command::new("cat"));
    let script = r#"read line; kill -s KILL -- "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
    let shell =
        spawn(Command::new("sh").args(["-c", script, &group_leader.id().to_string()]).arg(&root));
    Reaper { root, group_leader, _shell: shell }
});

/// A command for any program, whose process ends with the test binary at the latest. It inherits
/// none of the developer's Postroad, tracing or proxy settings.
pub(crate) fn supervised(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(REAPER.group_leader.id().cast_signed()).stdin(Stdio::null());
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy().to_uppercase();
        let ours = ["POSTROAD_", "OTEL_", "TRACEPARENT", "TRACESTATE"]
            .iter()
            .any(|start| text.starts_with(start));
        if ours || text.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    // A command that forgets `--data` must not find the developer's own computer.
    command.env("XDG_DATA_HOME", REAPER.root.join("no-computer"));
    command
}

/// An empty directory, removed when dropped.
pub(crate) fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("").tempdir_in(&REAPER.root).unwrap()
}
