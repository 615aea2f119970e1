//! The code of the computer's plugins, kept in memory and on disk so that neither a start nor a
//! change of leader waits for the compiler.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::records::ATTACHMENT_PREFIX;
use postroad_plugin::{Cache, Compiler, Component, LoadError, Prepared};

use super::stored::{Header, PREFIX};
use crate::tasks::Tasks;

/// Nobody is there to try again for a stored plugin, if something kills its compiler.
const ATTEMPTS: usize = 3;
const GLANCE: Duration = Duration::from_millis(50);

/// All its methods block.
pub(crate) struct Compiled {
    compiler: Compiler,
    cache: Option<Cache>,
    disk_floor: u64,
    /// The digests of the configuration file's plugins.
    configured: HashSet<String>,
    /// When they stop, so does the compiler.
    host_tasks: Tasks,
    /// So that compilers do not add up their memory, and nobody repeats what another has begun.
    compiling: Mutex<()>,
    /// Held while the cache is changed, too.
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// By digest.
    components: HashMap<String, Component>,
    /// The digest of the last load, until it is stored. If its settings are refused, the next load
    /// is likely to bring the same file.
    offered: Option<String>,
}

impl Compiled {
    pub(crate) fn new(
        compiler: Compiler,
        cache: Option<Cache>,
        disk_floor: u64,
        configured: &[Prepared],
        host_tasks: Tasks,
    ) -> Self {
        let components = configured.iter().map(|prepared| &prepared.component);
        let configured = components.clone().map(|it| it.sha256().to_owned()).collect();
        let (compiling, kept) = Default::default();
        let compiled =
            Self { compiler, cache, disk_floor, configured, host_tasks, compiling, kept };
        // They were compiled before the data directory was taken.
        let is_cached = |it: &Component| compiled.cache.iter().any(|cache| cache.has(it.sha256()));
        components.filter(|it| !is_cached(it)).for_each(|it| compiled.save(it));
        compiled
    }

    /// Has exactly the plugins among these records of a store ready.
    pub(crate) fn follow(&self, state: &[(String, Bytes)]) {
        let is_plugin = |key: &str| {
            key.strip_prefix(ATTACHMENT_PREFIX).is_some_and(|it| it.starts_with(PREFIX))
        };
        let stored = state.iter().filter(|(key, _)| is_plugin(key));
        let files = stored.filter_map(|(_, stored)| Some(Header::decode(stored).ok()?.1));
        // A run reports those that do not compile.
        let compiled = files.filter_map(|file| self.get(file).ok());
        self.keep(compiled.map(|it| it.sha256().to_owned()));
    }

    /// Forgets the code of all other stored plugins than those with these digests.
    pub(crate) fn keep(&self, digests: impl IntoIterator<Item = String>) {
        let wanted: HashSet<_> = digests.into_iter().chain(self.configured.clone()).collect();
        let mut kept = self.kept.lock();
        kept.components.retain(|digest, _| wanted.contains(digest));
        kept.offered.take_if(|digest| wanted.contains(digest));
        if let Some(cache) = &self.cache {
            cache.retain(|it| wanted.contains(it) || kept.offered.as_deref() == Some(it));
        }
    }

    /// For a stored plugin.
    pub(super) fn get(&self, file: &[u8]) -> Result<Component, LoadError> {
        let digest = Component::digest(file);
        for _ in 1..ATTEMPTS {
            match self.find_or_compile(file, &digest, &self.host_tasks) {
                Err(LoadError::NotCompiled(_)) => {}
                outcome => return outcome,
            }
        }
        self.find_or_compile(file, &digest, &self.host_tasks)
    }

    /// For a load. It gives up when `tasks` stop.
    pub(super) fn offer(&self, file: &[u8], tasks: &Tasks) -> Result<Component, LoadError> {
        let digest = Component::digest(file);
        self.kept.lock().offered = Some(digest.clone());
        self.find_or_compile(file, &digest, tasks)
    }

    fn find_or_compile(
        &self,
        file: &[u8],
        digest: &str,
        tasks: &Tasks,
    ) -> Result<Component, LoadError> {
        let known = || self.kept.lock().components.get(digest).cloned();
        let remember = |component: Component| {
            self.kept.lock().components.insert(digest.into(), component.clone());
            component
        };
        if let Some(found) = known().or_else(|| self.cache.as_ref()?.get(digest).map(remember)) {
            return Ok(found);
        }
        let is_stopping = || tasks.is_stopping() || self.host_tasks.is_stopping();
        let _compiling = loop {
            if is_stopping() {
                return Err(LoadError::stopping());
            }
            if let Some(turn) = self.compiling.try_lock_for(GLANCE) {
                break turn;
            }
        };
        if let Some(found) = known() {
            return Ok(found);
        }
        tracing::info!("compiling the plugin with SHA-256 {digest}");
        let component = self.compiler.compile(file, &is_stopping)?;
        self.save(&component);
        Ok(remember(component))
    }

    fn save(&self, component: &Component) {
        let _kept = self.kept.lock();
        if let Some(Err(cause)) = self.cache.as_ref().map(|it| it.put(component, self.disk_floor)) {
            tracing::warn!(
                "cannot write to {} in the data directory, so the next start compiles a plugin again: {cause}",
                Cache::DIRECTORY
            );
        }
    }
}
