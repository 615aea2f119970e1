//! What RabbitMQ's brokers and tools need to find and trust each other: a port mapper and a cookie.

use std::{ffi::OsString, fs::File, io::Write, os::unix::fs::OpenOptionsExt, process::Command};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::server::{Host, Server, free_port, program, retry, scratch};

pub struct Erlang {
    pub host: Host,
    mapper: Option<Server>,
    home: TempDir,
    variables: Vec<(&'static str, OsString)>,
}

impl Erlang {
    pub async fn start(host: Host) -> Result<Self> {
        let home = scratch()?;
        // Brokers that start together would race to write it.
        let cookie = home.path().join(".erlang.cookie");
        let mut cookie = File::options().write(true).create_new(true).mode(0o400).open(cookie)?;
        write!(cookie, "{:032x}", fastrand::u128(..))?;
        let search_path =
            [program("RABBITMQ_BIN")?.into(), std::env::var_os("PATH").unwrap_or_default()]
                .join(":".as_ref());
        let variables = vec![
            ("PATH", search_path),
            ("HOME", home.path().into()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ("ERL_EPMD_PORT", free_port()?.to_string().into()),
            // The tools listen too, by default at fixed ports of every interface.
            ("RABBITMQ_CTL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}".into()),
            ("RABBITMQ_CTL_DIST_PORT_MIN", "0".into()),
            ("RABBITMQ_CTL_DIST_PORT_MAX", "0".into()),
        ];
        let mut erlang = Self { host, mapper: None, home, variables };
        // Erlang would otherwise start its port mapper as a daemon that outlives the benchmark.
        let log = erlang.home.path().join("log");
        erlang.mapper = Some(Server::start(&mut erlang.command("epmd"), &log)?);
        retry(async || {
            ensure!(erlang.command("epmd").arg("-names").output()?.status.success());
            Ok(())
        })
        .await?;
        Ok(erlang)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = self.host.command(program);
        command.envs(self.variables.iter().cloned());
        command
    }
}
