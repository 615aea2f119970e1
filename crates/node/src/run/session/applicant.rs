//! Serving a computer that wants to enrol. A router only passes its application on to a holder.

use std::{sync::Arc, time::Duration};

use postroad_core::audit::{Audited, Caller};
use postroad_model::{AuditOrigin, AuditWay, Result, User, error};
use postroad_protocol::{Application, Enrolled, LinkPacket, MAX_GREETING_BYTES, call};
use postroad_transport::{lost, patience, read_one, while_moving, write_one};
use quinn::{Connection, SendStream};
use tokio::{sync::Semaphore, time::timeout};

use super::calls::Calls;
use crate::{host::STRANGER_TIMEOUT, identity::proofs};

/// How many applications are with the holders at once. The others wait their turn.
const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(75);

pub(crate) struct Applicants {
    calls: Arc<Calls>,
    turns: Semaphore,
}

impl Applicants {
    pub(crate) fn new(calls: Arc<Calls>) -> Self {
        Self { calls, turns: Semaphore::new(AT_ONCE) }
    }

    pub(crate) async fn serve(&self, connection: &Connection) -> Result<()> {
        let reading = async {
            let (send, mut receive) = connection.accept_bi().await.map_err(lost)?;
            read_one(&mut receive, MAX_GREETING_BYTES).await.map(|application| (send, application))
        };
        let read = timeout(patience(connection, STRANGER_TIMEOUT), reading).await;
        let (mut send, application) = read.map_err(|_| error!(Protocol, "it said nothing"))??;
        let from = AuditOrigin::new(AuditWay::Network, Some(connection.remote_address().ip()));
        let busy = |_| Err(error!(Busy, "the holders have not answered in time; try again"));
        let certificate =
            timeout(PATIENCE, self.certificate(application, from)).await.unwrap_or_else(busy);
        let answering = async {
            self.answer(&mut send, certificate).await?;
            send.finish().ok();
            // Closing the connection would discard what has not arrived.
            send.stopped().await.ok();
            timeout(connection.rtt() + Duration::from_secs(2), connection.closed()).await.ok();
            Ok(())
        };
        while_moving(connection, STRANGER_TIMEOUT, answering).await.unwrap_or(Ok(()))
    }

    /// Without the invite's key, a caller costs two signature checks and a counted refusal here.
    async fn certificate(&self, application: Application, from: AuditOrigin) -> Result<String> {
        let Calls { audit, cluster, certificates, views, .. } = &*self.calls;
        let (view, call) = (views.get(), call::Enrol { application });
        let caller = Caller::new(User::new(User::SYSTEM, &view.me.name)?, from);
        let is_signed = |key: &str| proofs::is_genuine_application(&call.application, key);
        let invited = view.require_invited(&call.application, is_signed);
        let is_invited = invited.is_ok();
        let here =
            audit.perform(&caller, call.deed(), invited.map(|()| cluster.enrol(&call.application)));
        if !is_invited {
            return here.await;
        }
        let _turn = self.turns.acquire().await;
        certificates.holders.ask(&caller.origin, &call, here).await
    }

    async fn answer(&self, send: &mut SendStream, certificate: Result<String>) -> Result<()> {
        let view = self.calls.views.get();
        let documents = view.directory.for_invite().count();
        let answer = certificate.map(|certificate| Enrolled { certificate, documents });
        write_one(send, &answer).await?;
        if answer.is_ok() {
            for part in Vec::from_iter(view.directory_for_enrolled()) {
                write_one(send, &LinkPacket::Document(part.clone())).await?;
            }
        }
        Ok(())
    }
}
