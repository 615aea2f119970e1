//! Starting servers, and making sure that they end.

use std::{
    fs::File,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A process and its children, killed when this is dropped.
pub struct Server(pub Child);

impl Server {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let started = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn();
        Ok(Self(started.with_context(|| format!("cannot start {:?}", command.get_program()))?))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.0), signal).ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::KILL);
            self.0.wait().ok();
        }
    }
}

/// A program whose path `scripts/bench` has put in a variable.
pub fn program(variable: &str) -> Result<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .with_context(|| format!("{variable} is not set; use `make bench`"))
}

/// Beside the build, since the usual temporary directory may be in memory, where fsync is free.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::with_prefix_in(
        "bench-",
        std::env::current_exe()?.parent().context("no directory")?,
    )?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Tries until it succeeds, as it will once a server has started.
pub async fn retry<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < START_TIMEOUT => {
                tokio::time::sleep((start.elapsed() / 50).min(Duration::from_millis(200))).await
            }
            outcome => return outcome,
        }
    }
}
