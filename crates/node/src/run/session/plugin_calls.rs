//! Calls about plugins.

use std::sync::Arc;

use postroad_core::{View, ledger::Management};
use postroad_model::{PluginInfo, PluginOptions, Result, User};
use tokio::sync::oneshot;

use crate::{
    plugins::Plugins,
    run::handles::{Latest, Mailboxes, Writer},
    tasks::{Tasks, stopping},
};

pub(crate) struct PluginCalls {
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) tasks: Tasks,
}

impl PluginCalls {
    pub(super) fn list(&self, user: &User) -> Result<Vec<PluginInfo>> {
        // Settings may say more than every user should know.
        self.views.get().require_administrator(user)?;
        Ok(self.plugins.describe())
    }

    pub(super) fn upload(&self, user: &User, upload: Option<u64>, part: &str) -> Result<u64> {
        self.views.get().require_administrator(user)?;
        self.plugins.add_part(upload, part)
    }

    pub(super) async fn load(
        &self,
        user: &User,
        name: String,
        (upload, last_part): (Option<u64>, &str),
        options: PluginOptions,
    ) -> Result<PluginInfo> {
        self.views.get().require_administrator(user)?;
        let component = self.plugins.finish_upload(upload, last_part)?;
        let (plugins, writer, user) = (self.plugins.clone(), self.writer.clone(), user.clone());
        self.change(async move {
            let commit = |order: Management| writer.manage(&user, order);
            plugins.load(&user, name, component, options, commit).await
        })
        .await
    }

    pub(super) async fn unload(&self, user: &User, name: String) -> Result<()> {
        self.views.get().require_administrator(user)?;
        let (plugins, writer, user) = (self.plugins.clone(), self.writer.clone(), user.clone());
        self.change(async move {
            plugins.unload(&user, name, |order: Management| writer.manage(&user, order)).await
        })
        .await
    }

    /// In a task of its own, so that a client that leaves cannot part what is stored from what runs.
    async fn change<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let ((reply, outcome), mailboxes) = (oneshot::channel(), self.mailboxes.clone());
        self.tasks.spawn(async move {
            reply.send(work.await.inspect(|_| mailboxes.policy_changed())).ok();
        });
        outcome.await.unwrap_or_else(|_| Err(stopping()))
    }
}
