//! The flags that every subcommand takes, and the connection that they describe.

use std::{cell::RefCell, path::PathBuf};

use clap::Args;
use postroad_client::Client;

use crate::{
    failure::{Failure, Outcome},
    output::Output,
};

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub(crate) struct Context {
    /// The directory of a computer on this machine, to act as its admin [env: POSTROAD_DATA]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,
    /// A user's credentials, from `user add` [env: POSTROAD_PROFILE]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) profile: Option<PathBuf>,
    /// Where to reach the profile's computer: HOST:PORT, or a ws:// or wss:// URL; commas separate several [env: POSTROAD_SERVER]
    #[arg(long, global = true, value_name = "ADDRESS")]
    pub(crate) server: Option<String>,
    #[command(flatten)]
    pub(crate) output: Output,
    #[arg(skip)]
    connected: RefCell<Vec<Client>>,
}

impl Context {
    /// Connects to the computer that the flags and variables name.
    pub(crate) async fn connect(&self) -> Outcome<Client> {
        self.connect_with(false).await
    }

    /// The same, but a follower that is reached through its data directory answers by itself.
    pub(crate) async fn connect_to_this_replica(&self) -> Outcome<Client> {
        self.connect_with(true).await
    }

    async fn connect_with(&self, this_replica: bool) -> Outcome<Client> {
        let client = self.dial(this_replica).await?;
        self.connected.borrow_mut().push(client.clone());
        Ok(client)
    }

    /// Tells the computer that the command is over, so that it frees what the command held.
    pub(crate) async fn close(&self) {
        for client in self.connected.take() {
            client.close().await;
        }
    }

    async fn dial(&self, this_replica: bool) -> Outcome<Client> {
        let profile = match (&self.data, &self.profile) {
            (Some(_), Some(_)) => {
                return Err(Failure::usage(
                    "--data and --profile each say which computer to use; give one of them",
                ));
            }
            (Some(_), None) => None,
            (None, profile) => profile.clone().or_else(|| path_variable("POSTROAD_PROFILE")),
        };
        match profile {
            Some(profile) => {
                let server = self.server.clone().or_else(|| variable("POSTROAD_SERVER"));
                Ok(Client::from_profile(profile, server.as_deref()).await?)
            }
            None if self.server.is_some() => Err(Failure::usage(
                "--server needs a user's credentials; add --profile FILE, which `postroad user add` writes",
            )),
            None if this_replica => Ok(Client::this_replica(self.data_directory()?).await?),
            None => Ok(Client::local(self.data_directory()?).await?),
        }
    }

    /// The directory of the computer on this machine.
    pub(crate) fn data_directory(&self) -> Outcome<PathBuf> {
        let named = self.data.clone().or_else(|| path_variable("POSTROAD_DATA"));
        named.or_else(|| Some(dirs::data_dir()?.join("postroad"))).ok_or_else(|| {
            Failure::usage("this user has no home directory to keep data in; give --data DIR")
        })
    }
}

/// An empty variable counts as unset, since Compose files and unit files often leave them so.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
