//! Invites for many computers, and a computer's keys.

use std::time::Duration;

use postroad_model::{error, refuse};
use postroad_protocol::call;
use tokio::time::{Instant, sleep};

use crate::{Client, Credentials, ErrorKind, InviteInfo, Result};

/// A computer with many queues takes a while to recover them.
const ROTATION_PATIENCE: Duration = Duration::from_secs(120);
const ROTATION_PAUSE: Duration = Duration::from_millis(100);

/// The limits of an invite for many computers. The default is 100 uses in 7 days, and no tags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnrolmentOptions {
    uses: Option<u32>,
    expires: Option<Duration>,
    tags: Vec<String>,
}

impl EnrolmentOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many computers may join.
    #[must_use]
    pub fn uses(self, uses: u32) -> Self {
        Self { uses: Some(uses), ..self }
    }

    /// For how long they may, in whole seconds.
    #[must_use]
    pub fn expires(self, after: Duration) -> Self {
        Self { expires: Some(after), ..self }
    }

    /// Gives each of them one more tag.
    #[must_use]
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }
}

/// # Enrolment and keys
///
/// A cancelled call is done in full or not at all.
impl Client {
    /// Makes one invite for many computers, whose names must fit a pattern such as `shop*`. Each
    /// makes its own key. Only a holder of the authority can.
    pub async fn invite_many(
        &self,
        names: &str,
        options: EnrolmentOptions,
    ) -> Result<(InviteInfo, Credentials)> {
        let EnrolmentOptions { uses, expires, tags } = options;
        let (names, expires_seconds) = (names.to_owned(), expires.map(|it| it.as_secs()));
        let (info, file) =
            self.call(call::InviteMany { names, uses, expires_seconds, tags }).await?;
        Ok((info, Credentials(file)))
    }

    /// The invites that a holder of the authority knows of.
    pub async fn invites(&self) -> Result<Vec<InviteInfo>> {
        self.query(call::ListInvites {}).await
    }

    /// Ends an invite. The computers that have joined with it stay.
    pub async fn revoke_invite(&self, id: &str) -> Result<()> {
        self.call(call::RevokeInvite { id: id.to_owned() }).await
    }

    /// Has the computer make new keys, and waits until it uses them. Returns their generation.
    ///
    /// That ends every session with the computer, as a restart would.
    pub async fn rotate_keys(&self) -> Result<u32> {
        use ErrorKind::{Busy, ComputerUnreachable, NoQuorum, OutcomeUnknown, ServiceUnavailable};
        let generation = self.key_generation().await?;
        let (deadline, mut is_stored) = (Instant::now() + ROTATION_PATIENCE, false);
        while Instant::now() < deadline {
            match self.key_generation().await {
                Ok(later) if later > generation => return Ok(later),
                Ok(_) if !is_stored => match self.call(call::RotateKeys { generation }).await {
                    Ok(()) => is_stored = true,
                    Err(error) if matches!(error.kind(), OutcomeUnknown | ServiceUnavailable) => {}
                    Err(error) => return Err(error),
                },
                Ok(_) => {}
                Err(error) => match error.kind() {
                    Busy | ComputerUnreachable | NoQuorum | ServiceUnavailable => {}
                    _ => return Err(error),
                },
            }
            sleep(ROTATION_PAUSE).await;
        }
        refuse!(
            OutcomeUnknown,
            [ListComputers],
            "{} has not shown new keys within {} s; see its key's generation in the list of members",
            self.identity().computer,
            ROTATION_PATIENCE.as_secs()
        )
    }

    async fn key_generation(&self) -> Result<u32> {
        let (me, members) = (self.identity(), self.computers().await?);
        let own = members.iter().find(|member| member.id == me.computer_id);
        own.map(|own| own.key_generation).ok_or_else(|| {
            error!(
                ComputerNotFound,
                "{} was removed from the cluster; give it a new identity", me.computer
            )
        })
    }
}
