//! Starting, loading, listing and unloading plugins.

use std::sync::Arc;

use bytes::Bytes;
use postroad_core::ledger::Management;
use postroad_model::{
    Error, PluginInfo, PluginKind, PluginOptions, Result, SetupPlugin, User, error, refuse,
};
use postroad_plugin::{Component, LoadError, Plugin, Prepared, state_name};

use super::{
    Plugins,
    compiled::Compiled,
    health::effect_of_failure,
    stored::{Header, PREFIX},
};
use crate::{clock::wall_time, tasks::Tasks};

const STORED_PLUGINS: usize = 32;

impl Plugins {
    /// Blocks while it compiles what is stored, since no message may slip past a plugin.
    pub(crate) fn start<'a>(
        computer: &str,
        configured: &[Prepared],
        attachments: impl IntoIterator<Item = (&'a String, &'a Bytes)>,
        compiled: &Compiled,
    ) -> Result<Self> {
        let names = configured.iter().map(|prepared| prepared.name.clone()).collect();
        let plugins = Self { computer: computer.into(), configured: names, ..Self::default() };
        for prepared in configured {
            plugins.chain.install(start_configured(prepared, computer)?);
        }
        for (key, stored) in attachments {
            let Some(name) = key.strip_prefix(PREFIX) else { continue };
            let info = plugins.restore(name, stored, compiled);
            if !info.options.shadow
                && configured.iter().any(|it| it.name == name && it.options.shadow)
            {
                refuse!(
                    InvalidConfiguration,
                    "the configuration file's shadow {name} would replace the stored plugin that is in use; give it another name"
                );
            }
            plugins.stored.lock().insert(name.into(), info);
        }
        Ok(plugins)
    }

    /// Starts a stored plugin. If that fails the computer still runs, or there would be no way to
    /// unload it, but every question that reaches the plugin gets a fault.
    fn restore(&self, name: &str, stored: &[u8], compiled: &Compiled) -> PluginInfo {
        let decoded = Header::decode(stored);
        let mut info = match &decoded {
            Ok((header, component)) => header.info(name, Component::digest(component)),
            // Its place in the order is unknown, so it comes first and nothing gets past it.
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
            start(name, compiled.get(component), header.options, &self.computer)
                .map_err(|e| e.to_string())
        });
        match started {
            Ok(plugin) => self.chain.install(plugin),
            Err(cause) => {
                let effect = effect_of_failure(&info);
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

    /// Adds a part to an upload, or begins one. Returns the number under which to continue.
    pub(crate) fn add_part(&self, upload: Option<u64>, part: &str) -> Result<u64> {
        self.uploads.lock().add(upload, part)
    }

    pub(crate) fn finish_upload(&self, upload: Option<u64>, last_part: &str) -> Result<Vec<u8>> {
        self.uploads.lock().finish(upload, last_part)
    }

    /// Compiles a plugin, has `commit` store it, and then applies it. Do not cancel it, or what is
    /// stored may differ from what runs.
    pub(crate) async fn load<T, Committing: Future<Output = Result<T>>>(
        &self,
        user: &User,
        name: String,
        component: Vec<u8>,
        options: PluginOptions,
        (tasks, compiled): (&Tasks, Arc<Compiled>),
        commit: impl FnOnce(Management) -> Committing,
    ) -> Result<PluginInfo> {
        postroad_plugin::check_options(&name, &options).map_err(refused)?;
        let _changing = self.changing.lock().await;
        if self.is_configured(&name) {
            return Err(is_configured(&name));
        }
        if self.stored.lock().keys().filter(|other| **other != name).count() >= STORED_PLUGINS {
            refuse!(LimitExceeded, "a computer takes {STORED_PLUGINS} plugins; unload one first");
        }
        if options.shadow && self.stored.lock().get(&name).is_some_and(|it| !it.options.shadow) {
            refuse!(
                InvalidArgument,
                "a shadow named {name} would replace the plugin that is in use; give it another name"
            );
        }
        let (computer, compiled_name) = (self.computer.clone(), name.clone());
        let stopping = tasks.clone();
        let compiling = tasks.blocking(move || {
            let code = compiled.offer(&component, &stopping);
            let plugin = start(&compiled_name, code, options.clone(), &computer)?;
            let mut info = plugin.info();
            let header = Header {
                kind: info.kind,
                loaded_at: wall_time(),
                options,
                questions: info.questions.clone(),
            };
            info.loaded_at = Some(header.loaded_at);
            Ok((plugin, info, header.encode(&component)))
        });
        let compiled = compiling
            .await
            .unwrap_or_else(|_| Err(LoadError::Invalid("the compiler failed on it".into())));
        let (plugin, info, stored) = compiled.map_err(refused)?;

        commit(attach(&name, Some(stored))).await?;
        tracing::info!("{user} loaded the {} {name}, with SHA-256 {}", info.kind, info.sha256);
        self.stored.lock().insert(name, info.clone());
        self.chain.install(plugin);
        Ok(info)
    }

    /// Blocks while it starts a plugin that is not to be used here. Returns the questions that it takes.
    pub(crate) fn rehearse(
        &self,
        SetupPlugin { name, options, .. }: SetupPlugin,
        file: &[u8],
        (tasks, compiled): (&Tasks, &Compiled),
    ) -> Result<Vec<String>> {
        let started = start(&name, compiled.offer(file, tasks), options, &self.computer);
        compiled.keep(self.describe().into_iter().map(|it| it.sha256));
        let refusal =
            |it: LoadError| Error::new(it.kind(), format!("cannot use the plugin {name}: {it}"));
        Ok(started.map_err(refusal)?.info().questions)
    }

    /// Has `commit` remove a stored plugin, and then stops asking it. Do not cancel it either.
    pub(crate) async fn unload<T, Committing: Future<Output = Result<T>>>(
        &self,
        user: &User,
        name: String,
        commit: impl FnOnce(Management) -> Committing,
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        let is_stored = self.stored.lock().contains_key(&name);
        match (is_stored, self.is_configured(&name)) {
            (true, _) => drop(commit(attach(&name, None)).await?),
            (false, true) => return Err(is_configured(&name)),
            (false, false) => refuse!(
                PluginNotFound,
                [ListPlugins],
                "{} has no plugin {name:?}; list those it has",
                self.computer
            ),
        }
        if !self.is_configured(&name) {
            self.chain.remove(&name);
        }
        self.stored.lock().remove(&name);
        tracing::info!("{user} unloaded the plugin {name}");
        Ok(())
    }
}

pub(crate) fn start_configured(prepared: &Prepared, computer: &str) -> Result<Plugin> {
    Plugin::new(prepared.clone(), computer).map_err(|cause| {
        error!(InvalidConfiguration, "cannot start the plugin {}: {cause}", prepared.name)
    })
}

fn start(
    name: &str,
    component: Result<Component, LoadError>,
    options: PluginOptions,
    computer: &str,
) -> Result<Plugin, LoadError> {
    Plugin::new(Prepared { name: name.into(), component: component?, options }, computer)
}

fn attach(name: &str, value: Option<Bytes>) -> Management {
    let (attachment, cleared_state) = (format!("{PREFIX}{name}"), state_name(name, true));
    Management::ChangePlugin { attachment, value, cleared_state }
}

fn refused(cause: LoadError) -> Error {
    Error::new(cause.kind(), format!("cannot load the plugin: {cause}"))
}

fn is_configured(name: &str) -> Error {
    error!(
        UnsupportedOperation,
        "the configuration file names the plugin {name}; change it there, and restart the computer"
    )
}
