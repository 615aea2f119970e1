//! Taking a new identity, or a new key, in place of the stored one.

use std::path::Path;

use postroad_model::{Result, refuse};
use postroad_transport::Member;

use super::{
    DataDirectory, Keyring,
    credentials::{Credentials, Former},
    directory::shown,
    establish::{invited, refuse_replica},
};

impl Keyring {
    /// The identity in the directory, and the one that it would have with this invite.
    pub(crate) fn successor(directory: &DataDirectory, invite: &Path) -> Result<(Member, Self)> {
        let Some(old) = Self::stored(directory.path())? else {
            refuse!(
                InvalidConfiguration,
                "{} holds no computer; check --data, or join with `postroad serve --join`",
                shown(directory.path())
            );
        };
        let new = invited(invite)?;
        let (was, becomes) = (old.member().clone(), new.member());
        if new.certificate() == old.certificate() {
            return Ok((was, old));
        }
        refuse_replica(directory.path())?;
        let formers = old.former_members()?;
        let problem = if new.authority() != old.authority() {
            "is from another cluster; make one on this cluster's founder"
        } else if new.credentials.replica.is_some() {
            "is for a replica of another computer; make one with `postroad invite`"
        } else if formers.iter().chain([&was]).any(|earlier| earlier.id == becomes.id) {
            "is for an identity that this computer has had; make a new one, without --replace, or give this one to `postroad serve --join`"
        } else if was.router && !becomes.router {
            "would keep this router from passing on what it holds; make one with --router"
        } else {
            return Ok((was, new.after(&old)?));
        };
        refuse!(InvalidConfiguration, "the invite {} {problem}", shown(invite))
    }

    /// The keys in an invite, if it replaces this very computer.
    pub(super) fn rekeyed(&self, invite: &Path) -> Result<Option<Self>> {
        let replaces = |new: &Self| {
            new.authority() == self.authority()
                && new.credentials.replica.is_none()
                && new.member().id == self.member().id
                && new.member().generation > self.member().generation
        };
        invited(invite).ok().filter(replaces).map(|new| new.after(self)).transpose()
    }

    /// These keys, with the old ones kept to open what was sealed for them.
    fn after(self, old: &Self) -> Result<Self> {
        let Credentials { certificate, key, mut former, joined_as, .. } = old.credentials.clone();
        former.push(Former { certificate, key });
        Self::new(Credentials { former, joined_as, ..self.credentials })
    }

    /// Who this computer was before, oldest first.
    pub(crate) fn former_members(&self) -> Result<Vec<Member>> {
        let former = self.credentials.former.iter();
        former.map(|former| Member::from_der(&former.certificate.0)).collect()
    }

    /// The directory as of the invite.
    pub(crate) fn invited_with(&self) -> &[postroad_protocol::Signed] {
        &self.credentials.directory
    }
}
