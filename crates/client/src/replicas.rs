//! Managing a computer's replicas.

use std::{sync::Arc, time::Duration};

use postroad_model::refuse;
use postroad_protocol::call::{self, Call};
use tokio::time::{Instant, sleep};

use crate::{Client, Credentials, ErrorKind, ReplicaInfo, Result, session::Session};

const HANDOVER_PATIENCE: Duration = Duration::from_secs(20);
const HANDOVER_PAUSE: Duration = Duration::from_millis(50);

impl Client {
    /// The replicas of the computer. A lone computer lists itself, as its own leader.
    pub async fn replicas(&self) -> Result<Vec<ReplicaInfo>> {
        let list = |session: Arc<Session>| async move {
            Ok((session.call(call::ListReplicas {}).await?, session))
        };
        let (mut replicas, session) =
            self.sessions.persist(self.session_with(".").await?, list).await?;
        if let Some(route) = &session.identity.replicas {
            replicas.iter_mut().for_each(|replica| replica.here = replica.name == route.through);
        }
        Ok(replicas)
    }

    /// Makes the file with which one more replica joins the computer. If a replica of this name has
    /// lost its disk, the file lets another take its place. Any earlier file for the name is revoked.
    pub async fn invite_replica(&self, name: &str) -> Result<Credentials> {
        self.call(call::InviteReplica { name: name.to_owned() }).await.map(Credentials)
    }

    /// Takes a replica out, and revokes its invite. A leader first hands over.
    pub async fn remove_replica(&self, name: &str) -> Result<()> {
        self.call_across_handover(call::RemoveReplica { name: name.to_owned() }).await
    }

    /// Hands a replica the lead, and waits until it has it. That ends every session with the
    /// computer, as any change of leader does.
    pub async fn lead_replica(&self, name: &str) -> Result<()> {
        self.call_across_handover(call::LeadReplica { name: name.to_owned() }).await
    }

    async fn call_across_handover(&self, call: impl Call<Answer = bool> + Clone) -> Result<()> {
        let (deadline, mut has_begun) = (Instant::now() + HANDOVER_PATIENCE, false);
        while Instant::now() < deadline {
            match self.call(call.clone()).await {
                Ok(true) => return Ok(()),
                Ok(false) => has_begun = true,
                Err(error) if has_begun && is_passing(error.kind()) => {}
                Err(error) => return Err(error),
            }
            sleep(HANDOVER_PAUSE).await;
        }
        refuse!(
            OutcomeUnknown,
            [ListReplicas],
            "the lead has not changed hands within {} s; list the replicas to see who has it",
            HANDOVER_PATIENCE.as_secs()
        )
    }
}

fn is_passing(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, Busy | ComputerUnreachable | NoQuorum | OutcomeUnknown | ServiceUnavailable)
}
