//! Why a computer takes no part in the cluster, and how it knows.

use postroad_model::{ComputerId, Result, User, Warning, refuse};
use serde::{Deserialize, Serialize};

use crate::{
    View,
    ledger::{Management, Proposal},
    records,
    state::directory::{Directory, Peer},
};

// Peers turn a computer away with these words, and it goes by them, so they must not change.
const REMOVED: &str = "this computer was removed from the cluster; give it a new identity with `postroad computer reidentify`";
const REPLACED: &str = "this computer was replaced, and its key is revoked; start it with --join and the invite that replaced it, or give it a new identity with `postroad computer reidentify`";
/// How a peer begins to tell a computer that a copy of it is being served instead.
pub const CLONED: &str = "two computers are running as";

/// The attachment that holds an [`Exclusion`].
const EXCLUSION: &str = "exclusion";

/// What a computer was told, or found out, that its directory does not show.
#[derive(Serialize, Deserialize)]
struct Exclusion {
    // A new identity or a new key ends it.
    id: ComputerId,
    generation: u32,
    reason: String,
}

impl Directory {
    /// What to tell the holder of a certificate that no longer counts.
    pub fn revocation(&self, peer: &Peer) -> Option<&'static str> {
        match self.get(peer.id) {
            Some(record) => (record.generation() > peer.generation).then_some(REPLACED),
            None => self.is_removed(peer.id).then_some(REMOVED),
        }
    }
}

impl View {
    /// Checks that what this computer sends to others can leave it.
    pub(crate) fn require_membership(&self) -> Result<()> {
        let revoked = self.directory.revocation(&self.me).map(str::to_owned);
        if let Some(reason) = revoked.or_else(|| self.stored_exclusion()) {
            refuse!(
                ComputerUnreachable,
                "{} cannot send to other computers: {reason}",
                self.me.name
            );
        }
        Ok(())
    }

    pub(super) fn stored_exclusion(&self) -> Option<String> {
        let stored = self.catalog.attachments.get(EXCLUSION)?;
        let Exclusion { id, generation, reason } = records::decode(EXCLUSION, stored).ok()?;
        ((id, generation) == (self.me.id, self.me.generation)).then_some(reason)
    }
}

/// Has the ledger remember why this computer is shut out, or forget it.
pub(super) fn store(me: &Peer, reason: Option<String>) -> Proposal {
    let exclusion = reason.map(|reason| Exclusion { id: me.id, generation: me.generation, reason });
    let order = Management::Attach(EXCLUSION.into(), exclusion.as_ref().map(records::encode));
    let admin = User::new(User::ADMIN, &me.name).expect("a member's name is valid");
    Proposal::Manage(admin, Box::new(order))
}

/// The problem to report, if these words say that this computer is shut out.
pub(super) fn problem(words: &str) -> Option<Warning> {
    let code = match words {
        REMOVED => "removed",
        REPLACED => "replaced",
        _ if words.starts_with(CLONED) => "clone",
        _ => return None,
    };
    Some(Warning::new(code, words))
}
