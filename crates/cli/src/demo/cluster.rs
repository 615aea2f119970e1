//! The demo's computers: `postroad serve` processes in a temporary directory.

use std::{fs::File, io, path::PathBuf, process::Stdio, time::Duration};

use postroad_client::{Client, Credentials, Result};
use postroad_model::{error, refuse};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::failure::io_error;

/// How long any one step may take, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);
const FREE_PORT: &str = "127.0.0.1:0";

/// A computer, or one replica of it. Killed when dropped, unless it is [left running](Self::leave_running).
pub(super) struct Computer {
    pub(super) name: &'static str,
    pub(super) data: PathBuf,
    pub(super) quic: String,
    pub(super) http: String,
    flags: Vec<String>,
    /// Whether it is to outlive the demo, and so must not hear the terminal's Ctrl-C.
    detached: bool,
    process: Option<Child>,
}

impl Computer {
    pub(super) fn new(name: &'static str, data: PathBuf, flags: &[&str], detached: bool) -> Self {
        let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let (quic, http) = (FREE_PORT.to_owned(), FREE_PORT.to_owned());
        Self { name, data, quic, http, flags, detached, process: None }
    }

    /// Starts the computer, on the same ports if it has run before.
    pub(super) async fn start(&mut self) -> Result<Client> {
        let log = self.data.with_extension("log");
        let process = self
            .spawn(&log)
            .map_err(|cause| io_error(format!("cannot start {}", self.name), &cause))?;
        let stdout = self.process.insert(process).stdout.take().expect("it is piped");
        let mut ready = String::new();
        let _ = tokio::time::timeout(PATIENCE, BufReader::new(stdout).read_line(&mut ready)).await;
        let field = |key: &str| ready.split_whitespace().find_map(|word| word.strip_prefix(key));
        let (Some(quic), Some(http)) = (field("quic="), field("http=")) else {
            let log = std::fs::read_to_string(log).unwrap_or_default();
            refuse!(
                ServiceUnavailable,
                "{} did not start: {}",
                self.name,
                log.lines().last().unwrap_or("its log is empty")
            );
        };
        (self.quic, self.http) = (quic.into(), http.into());
        Client::local(&self.data).await
    }

    /// Starts it for the first time. Its flags name the file that the invite is put in.
    pub(super) async fn join(&mut self, invite: &Credentials) -> Result<Client> {
        let path = self.data.with_extension("invite");
        std::fs::write(&path, invite.text())
            .map_err(|cause| io_error("cannot write an invite", &cause))?;
        let client = self.start().await;
        let _ = std::fs::remove_file(path);
        client
    }

    fn spawn(&self, log: &std::path::Path) -> io::Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("serve").arg("--data").arg(&self.data).args(&self.flags);
        command.args(["--listen", &self.quic, "--http", &self.http]);
        // The user's own settings are for their own computer.
        for (name, _) in std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"POSTROAD_"))
        {
            command.env_remove(name);
        }
        if self.detached {
            command.process_group(0);
        } else {
            command.args(["--stop-with", &std::process::id().to_string()]);
        }
        let log = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).kill_on_drop(true).spawn()
    }

    pub(super) async fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        if let Some(pid) = process.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process(pid, Signal::TERM);
        }
        let _ = tokio::time::timeout(PATIENCE, process.wait()).await;
    }

    /// Ends the process as a crash would, with no chance to hand anything over.
    pub(super) async fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().await;
        }
    }

    /// Returns the id of the process.
    pub(super) fn leave_running(&mut self) -> Option<u32> {
        let process = self.process.take()?;
        let id = process.id();
        std::mem::forget(process);
        id
    }
}

/// Asks until there is an answer. `what` completes "waited for ...".
pub(super) async fn until<T>(what: &str, ask: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    let answer = async {
        loop {
            match ask().await? {
                Some(answer) => return Ok(answer),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, answer).await.unwrap_or_else(|_| {
        Err(error!(
            ServiceUnavailable,
            "the demo waited a minute for {what}; check that UDP is allowed on loopback"
        ))
    })
}
