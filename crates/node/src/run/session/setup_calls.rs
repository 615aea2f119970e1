//! Calls about the fleet's set-up.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use postroad_core::{View, ledger::Management, setup::Component};
use postroad_model::{
    ApplyOptions, FleetStatus, Result, Setup, SetupPlan, SetupPlugin, User, Warning, error,
};
use postroad_protocol::call::{ApplySetup, PlanSetup, ReadSetupPlugin, StoreSetupPlugin};

use super::calls::Calls;
use crate::{clock::wall_time, run::handles::PendingAct};

/// How long a prune waits to hear which queues the last version left behind.
const REPORTS_TIME: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(50);
const READ_BYTES: usize = 1 << 20;

impl Calls {
    /// A dry run shows the changes even to someone who may not overwrite the current version.
    pub(super) async fn plan_setup(&self, user: &User, call: PlanSetup) -> Result<SetupPlan> {
        let (view, mut plan) = self.plan(&call.setup, &call.options).await?;
        if plan.version != plan.previous_version
            && let Err(conflict) = view.require_latest(user, &call.setup, &call.options)
        {
            plan.warnings.push(Warning::new(conflict.kind().code(), conflict.message()));
        }
        Ok(plan)
    }

    pub(super) async fn apply_setup(&self, user: &User, call: ApplySetup) -> Result<SetupPlan> {
        let ApplySetup { setup, options } = call;
        let (view, plan) = self.plan(&setup, &options).await?;
        if plan.version == plan.previous_version {
            PendingAct::add_detail("no change");
            return Ok(plan);
        }
        view.require_latest(user, &setup, &options)?;
        let components = self.components_of(&setup, &view).await?;
        let key = self.cluster.keyring.authority_key(&view)?;
        let signed = key.sign(view.next_setup(user, (setup, &options), components, wall_time())?);
        PendingAct::add_detail(format_args!("version {}", plan.version));
        let order = Management::IssueSetup { base: view.setup_rank(), setup: Box::new(signed) };
        self.cluster.writer.manage(user, order).await?;
        Ok(plan)
    }

    async fn plan(&self, setup: &Setup, options: &ApplyOptions) -> Result<(View, SetupPlan)> {
        let (reachable, began) = (self.computer.topologies.get().reachable(), Instant::now());
        while options.prune
            && self.views.get().awaits_status_of(&reachable)
            && began.elapsed() < REPORTS_TIME
        {
            tokio::time::sleep(GLANCE).await;
        }
        for SetupPlugin { name, options, .. } in setup.plugins() {
            postroad_plugin::check_options(name, options)
                .map_err(|cause| error!(InvalidPlugin, "cannot use the plugin {name}: {cause}"))?;
        }
        let view = self.views.get();
        let plan = view.plan_setup(setup, options, &reachable)?;
        Ok((view, plan))
    }

    /// Starts each new plugin once, so that a bad file or setting is refused before it spreads.
    async fn components_of(
        &self,
        setup: &Setup,
        view: &View,
    ) -> Result<BTreeMap<String, Component>> {
        let mut components = BTreeMap::new();
        for plugin in setup.plugins() {
            let SetupPlugin { name, sha256, .. } = plugin;
            let file = view.component_or_loaded(sha256).ok_or_else(|| {
                error!(
                    PluginNotFound,
                    "{} lacks the file of the plugin {name}; upload it first", view.me.name
                )
            })?;
            let has_it = |it: &&postroad_core::setup::Issued| {
                it.groups.iter().any(|group| group.plugins.contains(plugin))
            };
            let known = view.setup().filter(has_it).and_then(|it| it.components.get(sha256));
            let size = file.len() as u64;
            let judges_arrivals = match known {
                Some(known) => known.judges_arrivals,
                None => self
                    .plugins
                    .rehearse(plugin.clone(), file)
                    .await?
                    .iter()
                    .any(|it| it == "arrive"),
            };
            let component = Component { size, judges_arrivals };
            components.entry(sha256.clone()).or_insert(component).judges_arrivals |=
                judges_arrivals;
        }
        Ok(components)
    }

    pub(super) fn fleet_status(&self) -> FleetStatus {
        let reachable = self.computer.topologies.get().reachable();
        let mut last_seen = self.last_seen.lock().clone();
        last_seen.extend(reachable.iter().map(|id| (*id, wall_time())));
        self.views.get().fleet_status(&reachable, &last_seen)
    }

    pub(super) async fn store_setup_plugin(
        &self,
        user: &User,
        call: StoreSetupPlugin,
    ) -> Result<String> {
        let file = Bytes::from(self.plugins.plugins.finish_upload(call.upload, &call.last_base64)?);
        let sha256 = SetupPlugin::digest(&file);
        PendingAct::add_detail(format_args!("sha256={sha256}"));
        self.cluster.writer.manage(user, Management::UploadComponent(file)).await?;
        Ok(sha256)
    }

    pub(super) fn read_setup_plugin(
        &self,
        ReadSetupPlugin { sha256, offset }: ReadSetupPlugin,
    ) -> Result<String> {
        let view = self.views.get();
        let file = view.component_or_loaded(&sha256).ok_or_else(|| {
            error!(
                PluginNotFound,
                "{} has no plugin with SHA-256 {sha256}; ask a holder of the authority",
                view.me.name
            )
        })?;
        let rest =
            usize::try_from(offset).ok().and_then(|offset| file.get(offset..)).unwrap_or_default();
        Ok(BASE64_STANDARD.encode(&rest[..rest.len().min(READ_BYTES)]))
    }
}
