//! Founding a cluster without running its first computer.

use postroad_core::records::Counters;
use postroad_model::{Result, refuse};
use postroad_transport::Member;

use super::ids;
use crate::{DataDirectory, Keyring, Settings, Start, identity::shown};

/// Makes an empty data directory the founder of a new cluster.
pub fn found(settings: &Settings) -> Result<Member> {
    settings.check_values()?;
    let refuse_second = || match Keyring::stored(&settings.data)? {
        Some(present) => refuse!(
            InvalidConfiguration,
            "{} already holds the computer {}; start that with `postroad serve`, or choose another directory with --data",
            shown(&settings.data),
            present.member().name
        ),
        None => Ok(()),
    };
    // Checked before locking too, so that a running computer gets this error and not the lock's.
    refuse_second()?;
    let directory = DataDirectory::lock(&settings.data)?;
    refuse_second()?;
    let name = settings.name.as_deref();
    let (keyring, _) = Keyring::establish(&directory, name, &Start::Init, settings.listen)?;
    let store = directory.open_store()?;
    ids::note_start(store.path(), Counters::default().message)?;
    store.close()?;
    drop(store);
    directory.leave_to_owner()?;
    Ok(keyring.member().clone())
}
