//! Sends each call to what answers it.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::{View, ledger::Management};
use postroad_model::{Result, User, refuse};
use postroad_protocol::{Call, Reply};
use serde::Serialize;

use super::{ClusterCalls, PluginCalls, QueueCalls, TraceCalls};
use crate::{
    console::Console,
    maintenance::Snapshot,
    run::{
        handles::{Latest, Loader, Writer},
        health::HealthCheck,
    },
};

pub(super) fn answer(value: &impl Serialize) -> Reply {
    Reply::Answer(serde_json::to_vec(value).expect("answers have only text as map keys").into())
}

pub(crate) struct Calls {
    pub(crate) queues: QueueCalls,
    pub(crate) cluster: ClusterCalls,
    pub(crate) trace: TraceCalls,
    pub(crate) plugins: PluginCalls,
    pub(crate) health: Arc<HealthCheck>,
    pub(crate) console: Arc<Console>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) loader: Arc<Loader>,
}

impl Calls {
    pub(super) async fn answer(
        &self,
        user: &User,
        call: Call,
        snapshot: &Mutex<Option<Snapshot>>,
    ) -> Result<Reply> {
        Ok(match call {
            Call::Ping => answer(&()),
            Call::Locate { queue } => answer(&self.queues.locate(&queue)?),
            Call::Open { .. } | Call::Close { .. } | Call::CloseCursor { .. } => {
                refuse!(Protocol, "readers are opened and closed in turn with reads")
            }

            Call::CreateQueue { queue, options } => {
                self.writer.manage(user, Management::CreateQueue(queue.clone(), options)).await?;
                answer(&self.queues.show_queue(user, &queue).await?)
            }
            Call::SetQueue { queue, options } => {
                self.writer.manage(user, Management::SetQueue(queue.clone(), options)).await?;
                answer(&self.queues.show_queue(user, &queue).await?)
            }
            Call::ShowQueue { queue } => answer(&self.queues.show_queue(user, &queue).await?),
            Call::ListQueues { system, after } => {
                answer(&self.queues.list_queues(user, system, after.as_ref()).await?)
            }
            Call::ListPublicQueues => {
                answer(&self.views.reading_the_computer(user)?.public_queues())
            }
            Call::PurgeQueue { queue } => answer(&self.queues.purge_queue(user, &queue).await?),
            Call::DeleteQueue { queue } => self.order(user, Management::DeleteQueue(queue)).await?,
            Call::Permissions { queue } => answer(&self.queues.permissions(user, queue.as_ref())?),
            Call::ChangeRights { queue, change, principal, rights } => answer(
                &self
                    .writer
                    .manage(user, Management::ChangeRights { queue, change, principal, rights })
                    .await?,
            ),

            Call::ListOutgoing => answer(&self.queues.list_outgoing(user).await?),
            Call::PauseOutgoing { destination, paused } => {
                self.order(user, Management::PauseOutgoing(destination, paused)).await?
            }
            Call::PurgeOutgoing { destination } => {
                answer(&self.queues.purge_outgoing(user, &destination).await?)
            }
            Call::Redirect { destination, to, include_in_doubt } => {
                answer(&self.queues.redirect(user, &destination, &to, include_in_doubt).await?)
            }

            Call::ListComputers => answer(&self.cluster.list_computers(user)?),
            Call::Status => answer(&self.cluster.status(user)?),
            Call::SetComputer { options } => {
                self.order(user, Management::SetComputer(options)).await?
            }
            Call::RemoveComputer { name } => {
                answer(&self.cluster.remove_computer(user, &name).await?)
            }
            Call::Snapshot => answer(&self.take_snapshot(user, snapshot).await?),
            Call::Invite { name, router, replace } => {
                answer(&self.cluster.invite(user, &name, router, replace).await?)
            }

            Call::Health => {
                self.views.reading_the_computer(user)?;
                answer(&self.health.health().await)
            }
            Call::Probe { probe } => answer(&self.trace.probe(user, probe).await?),
            Call::Rehearse { probe, hops } => {
                answer(&self.trace.dry_run(user, &probe, hops).await?)
            }
            Call::Find { id, stored } => answer(&self.trace.find(user, id, stored).await?),

            Call::AddUser { name } => answer(&self.cluster.add_user(user, name).await?),
            Call::ListUsers => answer(&self.cluster.list_users(user)?),
            Call::RemoveUser { name } => self.shut_out(user, name, Management::RemoveUser).await?,
            Call::ResumeUser { name } => self.order(user, Management::ResumeUser(name)).await?,
            Call::NewToken { name } => answer(&self.cluster.new_token(user, name).await?),
            Call::RevokeTokens { name } => {
                self.shut_out(user, name, Management::RevokeTokens).await?
            }
            Call::ConsoleLink => answer(&self.console.link(user, &self.views.get().me.name)?),

            Call::UploadPlugin { upload, part_base64 } => {
                answer(&self.plugins.upload(user, upload, &part_base64)?)
            }
            Call::LoadPlugin { name, upload, last_base64, options } => {
                let component = (upload, last_base64.as_str());
                answer(&self.plugins.load(user, name, component, options).await?)
            }
            Call::ListPlugins => answer(&self.plugins.list(user)?),
            Call::UnloadPlugin { name } => answer(&self.plugins.unload(user, name).await?),
        })
    }

    /// Keeps a snapshot until the session ends, or takes another.
    async fn take_snapshot(&self, user: &User, kept: &Mutex<Option<Snapshot>>) -> Result<String> {
        self.views.get().require_administrator(user)?;
        let snapshot = self.loader.read(Snapshot::take).await??;
        Ok(kept.lock().insert(snapshot).name.clone())
    }

    /// Gives an order that also ends a user's sessions in the console.
    async fn shut_out(
        &self,
        user: &User,
        name: String,
        order: fn(String) -> Management,
    ) -> Result<Reply> {
        let reply = self.order(user, order(name.clone())).await?;
        self.console.shut_out(&name);
        Ok(reply)
    }

    async fn order(&self, user: &User, order: Management) -> Result<Reply> {
        self.writer.manage(user, order).await.map(|_| answer(&()))
    }
}
