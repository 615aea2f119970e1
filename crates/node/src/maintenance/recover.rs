//! Making one replica a lone computer, once the majority is lost for good.

use std::path::Path;

use postroad_core::audit::Deed;
use postroad_model::{Error, Result, Warning, refuse};
use postroad_store::Store;
use serde::Serialize;

use super::{
    check::{Verdict, verify},
    files::stopped,
    lost_past::{Credentials, choose_suspended, fresh_start},
};
use crate::{DataDirectory, Keyring, identity::shown};

/// A replica that has been checked, and has not been changed yet. It holds the directory.
pub struct Recovering {
    directory: DataDirectory,
    keyring: Keyring,
    verdict: Verdict,
}

#[derive(Debug, Serialize)]
pub struct Recovered {
    pub computer: String,
    pub queues: u64,
    pub messages: u64,
    /// False if the end of the replica's log could not be read.
    pub log_was_whole: bool,
}

impl Recovering {
    pub fn prepare(data: &Path) -> Result<Self> {
        let (directory, keyring) = stopped(data)?;
        let verdict = verify(&directory.store_path(), &keyring)?;
        if let Some(problem) = verdict.problems.first() {
            refuse!(
                Storage,
                "this replica's store is damaged, as {problem}; recover another, or first keep what can be read with `postroad check --salvage`"
            );
        }
        if !postroad_replica::is_replica(data)
            && !postroad_replica::is_in_group(&directory.open_store()?)?
        {
            refuse!(
                InvalidArgument,
                "{} holds a computer without replicas; just start it",
                shown(data)
            );
        }
        Ok(Self { directory, keyring, verdict })
    }

    pub fn computer(&self) -> &str {
        &self.verdict.computer
    }

    /// If the computer has users, `choose` is first given their names.
    pub fn carry_out<E: From<Error>>(
        self,
        choose: impl FnOnce(Vec<String>) -> Result<Credentials, E>,
    ) -> Result<Recovered, E> {
        let suspended = choose_suspended(&self.verdict.computer, &self.verdict.users, choose)?;
        Ok(self.finish(!suspended.is_empty())?)
    }

    fn finish(self, suspends: bool) -> Result<Recovered> {
        let Self { directory, keyring, .. } = self;
        let (store, log_was_whole) =
            postroad_replica::abandon(directory.path(), || directory.open_store())?;
        store.close()?;
        drop(store);
        // The log may have added users, and used more ids.
        let Verdict { computer, queues, messages, counters, mut users, .. } =
            verify(&directory.store_path(), &keyring)?;
        users.retain(|_| suspends);
        let note = format!(
            "{computer} was recovered from one of its replicas; what that had not been sent may be lost or repeated"
        );
        let store = Store::open(&directory.store_path())?;
        let deed = Deed::new("replica_recover", "");
        fresh_start(&store, counters, users, Warning::new("restored", note), (&computer, deed))?;
        store.close()?;
        Ok(Recovered { computer, queues, messages, log_was_whole })
    }
}
