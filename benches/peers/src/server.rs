//! Starting servers, and making sure that they end.

use std::{
    ffi::OsStr,
    fs::File,
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Names the directory for servers' files, in a process that may be killed before it can tidy up.
pub const SCRATCH: &str = "BENCH_SCRATCH";

/// Where a server runs.
#[derive(Clone, Copy)]
pub struct Host {
    /// A process in its network namespace, unless that is this process's own.
    pub namespace: Option<u32>,
    /// Where clients reach it.
    pub address: Ipv4Addr,
}

impl Host {
    pub const LOCAL: Self = Self { namespace: None, address: Ipv4Addr::LOCALHOST };

    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let Some(process) = self.namespace else { return Command::new(program) };
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &process.to_string()]).arg(program);
        command
    }
}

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

    /// Waits for it to end, without blocking the clients that run meanwhile.
    pub async fn ended(&mut self) -> Result<()> {
        retry(async || self.0.try_wait()?.map(drop).context("a server did not stop")).await
    }

    /// The id and the resident bytes of each process in its group.
    pub fn processes(&self) -> Result<Vec<(u64, u64)>> {
        let member = |entry: std::fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            let after_name = stat.rsplit_once(") ")?.1;
            let field = |index| after_name.split(' ').nth(index)?.parse::<u64>().ok();
            let (group, pages) = (field(2)?, field(21)?);
            (group == u64::from(self.0.id()))
                .then_some((id, pages * rustix::param::page_size() as u64))
        };
        Ok(std::fs::read_dir("/proc")?.flatten().filter_map(member).collect())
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
    let beside = std::env::current_exe()?.parent().context("no directory")?.into();
    Ok(TempDir::with_prefix_in("bench-", std::env::var_os(SCRATCH).unwrap_or(beside))?)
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
