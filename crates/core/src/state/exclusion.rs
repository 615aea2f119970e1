//! What a computer remembers of being shut out of the cluster.

use bytes::Bytes;
use postroad_model::{ComputerId, Result, refuse};
use serde::{Deserialize, Serialize};

use crate::{View, records};

/// The attachment that holds an [`Exclusion`].
pub(crate) const EXCLUSION: &str = "exclusion";

/// What a computer was told, or found out, that its directory does not show.
#[derive(Serialize, Deserialize)]
struct Exclusion {
    // It holds only for this identity and key.
    id: ComputerId,
    generation: u32,
    reason: String,
}

impl View {
    /// Checks that what this computer sends to others can leave it.
    pub(crate) fn require_membership(&self) -> Result<()> {
        let revoked = self.directory.revocation(&self.me).map(|reason| reason.words);
        if let Some(reason) = revoked.or_else(|| self.stored_exclusion()) {
            refuse!(
                ComputerUnreachable,
                "{} cannot send to other computers: {reason}",
                self.me.name
            );
        }
        Ok(())
    }

    pub(crate) fn stored_exclusion(&self) -> Option<String> {
        let stored = self.catalog.attachments.get(EXCLUSION)?;
        let Exclusion { id, generation, reason } = records::decode(EXCLUSION, stored).ok()?;
        ((id, generation) == (self.me.id, self.me.generation)).then_some(reason)
    }

    /// The content of the attachment, for this reason.
    pub(crate) fn exclusion_to_store(&self, reason: String) -> Bytes {
        records::encode(&Exclusion { id: self.me.id, generation: self.me.generation, reason })
    }
}
