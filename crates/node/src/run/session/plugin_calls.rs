//! Calls about plugins.

use std::sync::Arc;

use bytes::Bytes;
use postroad_core::{calls, ledger::Management};
use postroad_model::{
    PluginInfo, PluginOptions, PluginStateEntry, Result, SetupPlugin, User, inquiry::State,
};
use postroad_plugin::Component;
use postroad_protocol::call::{LoadPlugin, ShowPluginState, UploadPlugin};
use tokio::sync::oneshot;

use crate::{
    clock::Clock,
    plugins::{Asker, Compiled, Plugins},
    run::handles::{Mailboxes, PendingAct, Writer},
    tasks::{Tasks, stopping},
};

pub(crate) struct PluginCalls {
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) asker: Arc<Asker>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) tasks: Tasks,
}

impl PluginCalls {
    pub(super) fn list(&self) -> Vec<PluginInfo> {
        self.plugins.describe()
    }

    /// The state of all plugins, once it is durable.
    pub(super) async fn state(&self) -> Result<State> {
        let state = self.asker.state();
        self.writer.catch_up().await.then_some(state).ok_or_else(stopping)
    }

    pub(super) async fn show_state(&self, call: &ShowPluginState) -> Result<Vec<PluginStateEntry>> {
        Ok(calls::shown_plugin_state(&self.state().await?, call, self.clock.stamp()))
    }

    pub(super) fn upload(&self, call: UploadPlugin) -> Result<u64> {
        self.plugins.add_part(call.upload, &call.part_base64)
    }

    pub(super) async fn load(&self, user: &User, call: LoadPlugin) -> Result<PluginInfo> {
        let LoadPlugin { name, upload, last_base64, options } = call;
        let component = self.plugins.finish_upload(upload, &last_base64)?;
        PendingAct::add_detail(format_args!("sha256={}", Component::digest(&component)));
        self.install(user, name, component, options).await
    }

    /// Starts a plugin without using it, and returns the questions that it takes.
    pub(super) async fn rehearse(&self, plugin: SetupPlugin, file: Bytes) -> Result<Vec<String>> {
        let (plugins, compiled, tasks) =
            (self.plugins.clone(), self.compiled.clone(), self.tasks.clone());
        let rehearse = move || plugins.rehearse(plugin, &file, (&tasks, &compiled));
        self.tasks.blocking(rehearse).await?
    }

    pub(super) async fn install(
        &self,
        user: &User,
        name: String,
        component: Vec<u8>,
        options: PluginOptions,
    ) -> Result<PluginInfo> {
        let (plugins, writer, user) = (self.plugins.clone(), self.writer.clone(), user.clone());
        let (tasks, compiled) = (self.tasks.clone(), self.compiled.clone());
        self.change(async move {
            let commit = |order: Management| writer.manage(&user, order);
            plugins.load(&user, name, component, options, (&tasks, compiled), commit).await
        })
        .await
    }

    pub(super) async fn unload(&self, user: &User, name: String) -> Result<()> {
        let (plugins, writer, user) = (self.plugins.clone(), self.writer.clone(), user.clone());
        self.change(async move {
            plugins.unload(&user, name, |order: Management| writer.manage(&user, order)).await
        })
        .await
    }

    /// In a task of its own, so that the stored plugins and the running ones agree even if the
    /// client leaves halfway.
    async fn change<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let ((reply, outcome), mailboxes) = (oneshot::channel(), self.mailboxes.clone());
        let (plugins, compiled) = (self.plugins.clone(), self.compiled.clone());
        let (tasks, work) = (self.tasks.clone(), PendingAct::carry_into(work));
        self.tasks.spawn(async move {
            let outcome = work.await.inspect(|_| mailboxes.policy_changed());
            let tidy = move || compiled.keep(plugins.describe().into_iter().map(|it| it.sha256));
            tasks.blocking(tidy).await.ok();
            reply.send(outcome).ok();
        });
        outcome.await.unwrap_or_else(|_| Err(stopping()))
    }
}
