//! Making a call on whichever holder of the authority answers.

use std::{sync::Arc, time::Duration};

use postroad_core::cluster::Topology;
use postroad_model::{AuditOrigin, ComputerId, Error, Result, User, error, refuse};
use postroad_protocol::{MAX_GREETING_BYTES, Reply, Request, RequestId, call::Call};
use postroad_transport::{read_one, write_one};
use tokio::time::timeout;

use super::{handles::Latest, tunnel::Tunnels};
use crate::enrol::is_final;

/// How long one holder has, before the next is asked.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Holders {
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) tunnels: Arc<Tunnels>,
}

impl Holders {
    /// For a call that may be repeated, and has a short answer. `here` answers it if this computer
    /// is the one to ask. All members try the holders in the same order, so that rival calls meet.
    pub(crate) async fn ask<C: Call>(
        &self,
        origin: &AuditOrigin,
        call: &C,
        here: impl Future<Output = Result<C::Answer>>,
    ) -> Result<C::Answer> {
        let topology = self.topologies.get();
        let (me, mut holders) = (&topology.view.me, Vec::from_iter(topology.view.holders()));
        holders.sort_by_cached_key(|it| it.id != me.id && !topology.route(it.id).whole);
        let (system, mut causes) = (User::new(User::SYSTEM, &me.name)?, Vec::new());
        for holder in holders {
            if holder.id == me.id {
                return here.await;
            }
            let silent = |_| Err(error!(ComputerUnreachable, "{} did not answer", holder.name));
            let asking =
                timeout(PATIENCE, self.call((&system, origin), holder.id, &holder.name, call));
            match asking.await.unwrap_or_else(silent) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(refusal)) if is_final(refusal.kind()) => return Err(refusal),
                Ok(Err(cause)) | Err(cause) => causes.push(cause.cause().to_owned()),
            }
        }
        refuse!(
            ComputerUnreachable,
            "{} got no answer from a holder of the authority ({}); start one, or mend the way to it",
            me.name,
            causes.join(", and ")
        )
    }

    /// The inner error is the holder's answer.
    async fn call<C: Call>(
        &self,
        user: (&User, &AuditOrigin),
        holder: ComputerId,
        name: &str,
        call: &C,
    ) -> Result<Result<C::Answer>> {
        let (mut stream, _) = self.tunnels.open(user, holder, name).await?;
        write_one(&mut stream, &(1, Request::call(call))).await?;
        let unreadable =
            || -> Error { error!(Protocol, "{name} gave an answer that is not valid") };
        match read_one::<(RequestId, Reply)>(&mut stream, MAX_GREETING_BYTES).await?.1 {
            Reply::Answer(json) => serde_json::from_slice(&json).map(Ok).map_err(|_| unreadable()),
            Reply::Failed(refusal) => Ok(Err(refusal)),
            _ => Err(unreadable()),
        }
    }
}
