//! Starting, loading, listing and unloading plugins.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use postroad_core::ledger::{Management, Proposal};
use postroad_model::{Error, PluginInfo, PluginKind, PluginOptions, Result, User, error, refuse};
use postroad_plugin::{Component, LoadError, Plugin, Prepared};
use tokio::sync::oneshot;

use super::{
    Plugins,
    health::effect_of_failure,
    stored::{Header, PREFIX},
};
use crate::{
    actors::{outgoing::OutgoingMessage, tell},
    clock::wall_time,
    shared::{Shared, stopping},
};

const STORED_PLUGINS: usize = 32;

impl Plugins {
    /// Blocks while it compiles what is stored, since no message may slip past a plugin.
    pub(crate) fn start(
        computer: &str,
        configured: &[Prepared],
        attachments: &BTreeMap<String, Bytes>,
    ) -> Result<Self> {
        let names = configured.iter().map(|prepared| prepared.name.clone()).collect();
        let plugins = Self { computer: computer.into(), configured: names, ..Self::default() };
        for prepared in configured {
            plugins.chain.install(start_configured(prepared, computer)?);
        }
        for (key, stored) in attachments {
            let Some(name) = key.strip_prefix(PREFIX) else { continue };
            let info = plugins.restore(name, stored);
            plugins.stored.lock().insert(name.into(), info);
        }
        Ok(plugins)
    }

    /// Starts a stored plugin. If that fails the computer still runs, or there would be no way to
    /// unload it, but the plugin's place in the chain is closed.
    fn restore(&self, name: &str, stored: &[u8]) -> PluginInfo {
        let decoded = Header::decode(stored);
        let mut info = match &decoded {
            Ok((header, component)) => header.info(name, Component::digest(component)),
            // Nothing says when it would be asked, so it comes first.
            Err(_) => {
                let options = PluginOptions::new().order(i32::MIN);
                PluginInfo::new(name.into(), PluginKind::Other, String::new(), options)
            }
        };
        if self.is_configured(name) {
            tracing::warn!("the configuration file's plugin {name} replaces the stored one");
            info.error =
                Some("the configuration file has a plugin of this name; unload this one".into());
            return info;
        }
        let started = decoded.map_err(|cause| cause.to_string()).and_then(|(header, component)| {
            start(name, component, header.options, &self.computer).map_err(|e| e.to_string())
        });
        match started {
            Ok(plugin) => self.chain.install(plugin),
            Err(cause) => {
                let effect = effect_of_failure(info.kind);
                tracing::error!("the stored plugin {name} did not start, so {effect}: {cause}");
                info.error = Some(cause);
                self.chain.install_failed(info.clone());
            }
        }
        info
    }

    pub(super) fn is_configured(&self, name: &str) -> bool {
        self.configured.iter().any(|configured| configured == name)
    }

    /// In the order in which they are asked, and then any that the configuration file replaces.
    pub(crate) fn describe(&self) -> Vec<PluginInfo> {
        let stored = self.stored.lock();
        let mut all = self.chain.list();
        for running in all.iter_mut().filter(|info| !self.is_configured(&info.name)) {
            running.loaded_at = stored.get(&running.name).and_then(|info| info.loaded_at);
        }
        all.extend(stored.values().filter(|info| self.is_configured(&info.name)).cloned());
        all
    }
}

pub(crate) fn start_configured(prepared: &Prepared, computer: &str) -> Result<Plugin> {
    Plugin::new(prepared.clone(), computer).map_err(|cause| {
        error!(InvalidConfiguration, "cannot start the plugin {}: {cause}", prepared.name)
    })
}

fn start(
    name: &str,
    component: &[u8],
    options: PluginOptions,
    computer: &str,
) -> Result<Plugin, LoadError> {
    let component = Component::compile(component)?;
    Plugin::new(Prepared { name: name.into(), component, options }, computer)
}

pub(crate) fn list(shared: &Shared, user: &User) -> Result<Vec<PluginInfo>> {
    // Settings may say more than every user should know.
    shared.view().require_administrator(user)?;
    Ok(shared.policies.plugins.describe())
}

pub(crate) fn upload(shared: &Shared, user: &User, upload: Option<u64>, part: &str) -> Result<u64> {
    shared.view().require_administrator(user)?;
    shared.policies.plugins.uploads.lock().add(upload, part)
}

pub(crate) async fn load(
    shared: &Arc<Shared>,
    user: &User,
    name: String,
    (upload, last_part): (Option<u64>, &str),
    options: PluginOptions,
) -> Result<PluginInfo> {
    shared.view().require_administrator(user)?;
    let component = shared.policies.plugins.uploads.lock().finish(upload, last_part)?;
    postroad_plugin::check_options(&name, &options).map_err(refused)?;
    change(shared, user, async move |shared, user| {
        let plugins = &shared.policies.plugins;
        if plugins.is_configured(&name) {
            return Err(is_configured(&name));
        }
        if plugins.stored.lock().keys().filter(|other| **other != name).count() >= STORED_PLUGINS {
            refuse!(LimitExceeded, "a computer takes {STORED_PLUGINS} plugins; unload one first");
        }
        let (computer, compiled_name) = (plugins.computer.clone(), name.clone());
        let compiling = tokio::task::spawn_blocking(move || {
            let plugin = start(&compiled_name, &component, options.clone(), &computer)?;
            let mut info = plugin.info();
            let header = Header { kind: info.kind, loaded_at: wall_time(), options };
            info.loaded_at = Some(header.loaded_at);
            Ok((plugin, info, header.encode(&component)))
        });
        let compiled = compiling
            .await
            .unwrap_or_else(|_| Err(LoadError::Invalid("the compiler failed on it".into())));
        let (plugin, info, stored) = compiled.map_err(refused)?;

        attach(&shared, &user, &name, Some(stored)).await?;
        tracing::info!("{user} loaded the {} {name}, with SHA-256 {}", info.kind, info.sha256);
        plugins.stored.lock().insert(name, info.clone());
        plugins.chain.install(plugin);
        Ok(info)
    })
    .await
}

pub(crate) async fn unload(shared: &Arc<Shared>, user: &User, name: String) -> Result<()> {
    shared.view().require_administrator(user)?;
    change(shared, user, async move |shared, user| {
        let plugins = &shared.policies.plugins;
        let is_stored = plugins.stored.lock().contains_key(&name);
        match (is_stored, plugins.is_configured(&name)) {
            (true, _) => attach(&shared, &user, &name, None).await?,
            (false, true) => return Err(is_configured(&name)),
            (false, false) => refuse!(
                PluginNotFound,
                "{} has no plugin {name:?}; `postroad plugin list` shows those it has",
                plugins.computer
            ),
        }
        if !plugins.is_configured(&name) {
            plugins.chain.remove(&name);
        }
        plugins.stored.lock().remove(&name);
        tracing::info!("{user} unloaded the plugin {name}");
        Ok(())
    })
    .await
}

/// Makes one change at a time, in a task of its own, so that a client that leaves cannot part
/// what is stored from what runs.
async fn change<T: Send + 'static, Work: Future<Output = Result<T>> + Send>(
    shared: &Arc<Shared>,
    user: &User,
    work: impl FnOnce(Arc<Shared>, User) -> Work + Send + 'static,
) -> Result<T> {
    let (reply, outcome) = oneshot::channel();
    let (own, user) = (shared.clone(), user.clone());
    shared.spawn(async move {
        let _turn = own.policies.plugins.changing.lock().await;
        let outcome = work(own.clone(), user).await;
        if outcome.is_ok() {
            for actor in own.actors.all_outgoing() {
                tell(&actor, OutgoingMessage::PolicyChanged);
            }
        }
        reply.send(outcome).ok();
    });
    outcome.await.unwrap_or_else(|_| Err(stopping()))
}

async fn attach(shared: &Shared, user: &User, name: &str, value: Option<Bytes>) -> Result<()> {
    let order = Management::Attach(format!("{PREFIX}{name}"), value);
    shared.writer.decide(Proposal::Manage(user.clone(), Box::new(order))).await.map(drop)
}

fn refused(cause: LoadError) -> Error {
    error!(InvalidPlugin, "cannot load the plugin: {cause}")
}

fn is_configured(name: &str) -> Error {
    error!(
        UnsupportedOperation,
        "the configuration file names the plugin {name}; change it there, and restart the computer"
    )
}
