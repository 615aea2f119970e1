//! Postroad, through its command line.

use std::{
    io::Write,
    net::TcpStream,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    server::{Host, Server, program, retry, scratch},
    workload::{Figures, Work},
};

pub struct Computer {
    pub server: Option<Server>,
    host: Host,
    directory: TempDir,
    flags: String,
    /// How long the last start took to print its ready line.
    pub ready_after: Duration,
}

impl Computer {
    pub async fn found(name: &str, flags: &str) -> Result<Self> {
        Self::start(Host::LOCAL, scratch()?, format!("{flags} --init --name {name}")).await
    }

    /// Starts another member, and waits until this one can reach it.
    pub async fn invite(&self, name: &str, flags: &str) -> Result<Self> {
        self.invite_to(Host::LOCAL, name, flags).await
    }

    pub async fn invite_to(&self, host: Host, name: &str, flags: &str) -> Result<Self> {
        let member = self.admit(host, &format!("invite {name}"), flags).await?;
        retry(async || self.run(&format!("ping {name}")).await).await?;
        Ok(member)
    }

    /// Starts another replica of this computer. It may not vote yet when this returns.
    pub async fn invite_replica(&self, name: &str, flags: &str) -> Result<Self> {
        self.admit(Host::LOCAL, &format!("replica invite {name}"), flags).await
    }

    pub async fn restart(&mut self) -> Result<()> {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::TERM);
            server.0.wait()?;
        }
        let log = self.directory.path().join("log");
        std::fs::write(&log, "")?;
        let mut command = self.command(&format!("serve --http 127.0.0.1:0 {}", self.flags))?;
        command.env("POSTROAD_LISTEN", "127.0.0.1:0");
        let start = Instant::now();
        self.server = Some(Server::start(&mut command, &log)?);
        retry(async || {
            let said = std::fs::read_to_string(&log)?;
            ensure!(
                said.lines().any(|line| line.starts_with("ready ")),
                "postroad did not start: {said}"
            );
            Ok(())
        })
        .await?;
        self.ready_after = start.elapsed();
        Ok(())
    }

    /// Runs a command, and returns the last object that it printed.
    pub async fn run(&self, arguments: &str) -> Result<Value> {
        let mut command =
            tokio::process::Command::from(self.command(&format!("--json {arguments}"))?);
        let output = command.kill_on_drop(true).output().await?;
        ensure!(
            output.status.success(),
            "postroad {arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?
            .lines()
            .last()
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default())
    }

    /// Sends to a queue and reads it on `reader`, with `postroad bench`.
    pub async fn bench(&self, queue_and_flags: &str, reader: &Self, work: Work) -> Result<Figures> {
        let Work { count, size, window, rate } = work;
        let rate = rate.map(|rate| format!("--rate {rate:.0}")).unwrap_or_default();
        let reader = reader.data();
        let arguments = format!(
            "bench {queue_and_flags} --count {count} --size {size} --window {window} {rate} --receive-data {}",
            reader.display()
        );
        Ok(serde_json::from_value(self.run(&arguments).await?)?)
    }

    /// Sends short messages, with flags that `postroad bench` lacks.
    pub async fn send_lines(&self, queue_and_flags: &str, count: u64) -> Result<()> {
        let lines = self.directory.path().join("lines");
        std::fs::write(&lines, "a line\n".repeat(count as usize))?;
        let mut command = self.command(&format!("send {queue_and_flags} --lines"))?;
        command.stdin(std::fs::File::open(lines)?).stdout(std::process::Stdio::null());
        let status = tokio::process::Command::from(command).kill_on_drop(true).status().await?;
        ensure!(status.success(), "postroad send {queue_and_flags} failed");
        Ok(())
    }

    pub fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// One of the process's files under `/proc`.
    pub fn proc(&self, file: &str) -> Result<String> {
        let id = self.server.as_ref().context("it is not running")?.0.id();
        Ok(std::fs::read_to_string(format!("/proc/{id}/{file}"))?)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc("stat")?;
        let user_and_system = stat.split_whitespace().skip(13).take(2).map(str::parse::<f64>);
        let ticks: f64 = user_and_system.sum::<Result<f64, _>>()?;
        Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn http_address(&self) -> Result<String> {
        let log = std::fs::read_to_string(self.directory.path().join("log"))?;
        let ready = log.lines().find(|line| line.starts_with("ready "));
        let address =
            ready.and_then(|line| line.split(' ').find_map(|it| it.strip_prefix("http=")));
        Ok(address.context("it is not ready")?.into())
    }

    /// The sum of a metric's series.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let mut stream = TcpStream::connect(self.http_address()?)?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        let page = std::io::read_to_string(stream)?;
        let mut series = page.lines().filter(|line| line.starts_with(name));
        series.try_fold(0.0, |sum, line| {
            Ok(sum + line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)
        })
    }

    /// Runs a command that writes an invite, and starts a server that joins with it.
    async fn admit(&self, host: Host, command: &str, flags: &str) -> Result<Self> {
        let directory = scratch()?;
        let invite = directory.path().join("invite");
        self.run(&format!("{command} --out {}", invite.display())).await?;
        Self::start(host, directory, format!("{flags} --join {}", invite.display())).await
    }

    async fn start(host: Host, directory: TempDir, flags: String) -> Result<Self> {
        let mut computer =
            Self { server: None, host, directory, flags, ready_after: Duration::ZERO };
        computer.restart().await?;
        Ok(computer)
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = self.host.command(program("POSTROAD")?);
        command.arg("--data").arg(self.data()).args(arguments.split_whitespace());
        Ok(command)
    }
}
