//! Sends each call to what answers it.

use postroad_core::ledger::{Management, Proposal};
use postroad_model::{Result, Right, Warning, refuse};
use postroad_protocol::{Call, Reply};
use serde::Serialize;

use super::Session;
use crate::plugins;

pub(super) fn answer(value: &impl Serialize) -> Reply {
    Reply::Answer(serde_json::to_vec(value).expect("answers have only text as map keys").into())
}

impl Session {
    pub(super) async fn call(&self, call: Call) -> Result<Reply> {
        Ok(match call {
            Call::Ping => answer(&()),
            Call::Locate { queue } => answer(&self.locate(&queue)?),
            Call::Open { .. } | Call::Close { .. } | Call::CloseCursor { .. } => {
                refuse!(Protocol, "readers are opened and closed in turn with reads")
            }

            Call::CreateQueue { queue, options } => {
                self.manage(Management::CreateQueue(queue.clone(), options)).await?;
                answer(&self.show_queue(&queue).await?)
            }
            Call::SetQueue { queue, options } => {
                self.manage(Management::SetQueue(queue.clone(), options)).await?;
                answer(&self.show_queue(&queue).await?)
            }
            Call::ShowQueue { queue } => answer(&self.show_queue(&queue).await?),
            Call::ListQueues { system, after } => {
                answer(&self.list_queues(system, after.as_ref()).await?)
            }
            Call::ListPublicQueues => answer(&self.reading_the_computer()?.public_queues()),
            Call::PurgeQueue { queue } => answer(&self.purge_queue(&queue).await?),
            Call::DeleteQueue { queue } => self.order(Management::DeleteQueue(queue)).await?,
            Call::Permissions { queue } => answer(&self.permissions(queue.as_ref())?),
            Call::ChangeRights { queue, change, principal, rights } => answer(
                &self.manage(Management::ChangeRights { queue, change, principal, rights }).await?,
            ),

            Call::ListOutgoing => answer(&self.list_outgoing().await?),
            Call::PauseOutgoing { destination, paused } => {
                self.order(Management::PauseOutgoing(destination, paused)).await?
            }
            Call::PurgeOutgoing { destination } => {
                answer(&self.purge_outgoing(&destination).await?)
            }
            Call::Redirect { destination, to, include_in_doubt } => {
                answer(&self.redirect(&destination, &to, include_in_doubt).await?)
            }

            Call::ListComputers => answer(&self.list_computers()?),
            Call::Status => answer(&self.status()?),
            Call::SetComputer { options } => self.order(Management::SetComputer(options)).await?,
            Call::RemoveComputer { name } => answer(&self.remove_computer(&name).await?),
            Call::Snapshot => answer(&self.take_snapshot().await?),
            Call::Invite { name, router, replace } => {
                answer(&self.invite(&name, router, replace).await?)
            }

            Call::Health => answer(&self.health().await?),
            Call::Probe { probe } => answer(&self.probe(probe).await?),
            Call::Rehearse { probe, hops } => answer(&self.dry_run(&probe, hops).await?),
            Call::Find { id, stored } => answer(&self.find(id, stored).await?),

            Call::AddUser { name } => answer(&self.add_user(name).await?),
            Call::ListUsers => answer(&self.list_users()?),
            Call::RemoveUser { name } => self.shut_out(name, Management::RemoveUser).await?,
            Call::ResumeUser { name } => self.order(Management::ResumeUser(name)).await?,
            Call::NewToken { name } => answer(&self.new_token(name).await?),
            Call::RevokeTokens { name } => self.shut_out(name, Management::RevokeTokens).await?,
            Call::ConsoleLink => answer(&self.shared.console.link(&self.user, self.shared.name())?),

            Call::UploadPlugin { upload, part_base64 } => {
                answer(&plugins::upload(&self.shared, &self.user, upload, &part_base64)?)
            }
            Call::LoadPlugin { name, upload, last_base64, options } => {
                let component = (upload, last_base64.as_str());
                answer(&plugins::load(&self.shared, &self.user, name, component, options).await?)
            }
            Call::ListPlugins => answer(&plugins::list(&self.shared, &self.user)?),
            Call::UnloadPlugin { name } => {
                answer(&plugins::unload(&self.shared, &self.user, name).await?)
            }
        })
    }

    /// Has the ledger check and make a change.
    pub(super) async fn manage(&self, order: Management) -> Result<Vec<Warning>> {
        Ok(self
            .shared
            .writer
            .decide(Proposal::Manage(self.user.clone(), Box::new(order)))
            .await?
            .warnings)
    }

    /// The view, for a user who may read the computer's properties.
    pub(super) fn reading_the_computer(&self) -> Result<postroad_core::View> {
        let view = self.shared.view();
        view.require_on_computer(&self.user, Right::Read)?;
        Ok(view)
    }

    /// Gives an order that also ends a user's sessions in the console.
    async fn shut_out(&self, name: String, order: fn(String) -> Management) -> Result<Reply> {
        let reply = self.order(order(name.clone())).await?;
        self.shared.console.shut_out(&name);
        Ok(reply)
    }

    async fn order(&self, order: Management) -> Result<Reply> {
        self.manage(order).await.map(|_| answer(&()))
    }
}
