//! The fleet's set-up.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use postroad_model::error;
use postroad_protocol::call;

use crate::{
    ApplyOptions, Client, ErrorKind, FleetStatus, HeldMessages, Result, Setup, SetupAction,
    SetupItem, SetupPlan,
};

/// How many computers a dry run asks at once.
const ASKED_AT_ONCE: usize = 32;

/// # The fleet
///
/// These are for a computer that holds the authority.
///
/// ```no_run
/// # use postroad_client::{ApplyOptions, Client, QueueOptions, Setup, SetupGroup, SetupQueue};
/// # async fn example(client: Client) -> postroad_client::Result<()> {
/// let prices = SetupQueue::new("prices", QueueOptions::new());
/// let setup = Setup::new([SetupGroup::new(["shop*".parse()?]).queue(prices)]);
/// let plan = client.plan_setup(&setup, ApplyOptions::new()).await?;
/// plan.changes.iter().for_each(|change| println!("{change}"));
/// client.apply_setup(&setup, ApplyOptions::new().confirmed(&plan)).await?;
/// # Ok(()) }
/// ```
impl Client {
    /// A dry run: says what [`apply_setup`](Self::apply_setup) would change. If that would
    /// overwrite another's version, it has the warning `setup_conflict`.
    /// It asks each reachable computer that would lose a queue whether that holds messages.
    pub async fn plan_setup(&self, setup: &Setup, options: ApplyOptions) -> Result<SetupPlan> {
        let mut plan = self.query(call::PlanSetup { setup: setup.clone(), options }).await?;
        let mut leaving = std::collections::BTreeMap::<String, Vec<String>>::new();
        for change in &plan.changes {
            if (change.action, change.item) == (SetupAction::Remove, SetupItem::Queue) {
                for computer in change.computers.iter().filter(|it| !plan.unasked.contains(it)) {
                    leaving.entry(computer.clone()).or_default().push(change.name.clone());
                }
            }
        }
        let ask = |(computer, queues): (String, Vec<String>)| async move {
            self.held(&computer, queues).await.map_err(|_| computer)
        };
        let mut answers = stream::iter(leaving).map(ask).buffered(ASKED_AT_ONCE);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(held) => plan.held.extend(held),
                Err(computer) => plan.unasked.push(computer),
            }
        }
        Ok(plan)
    }

    async fn held(&self, computer: &str, queues: Vec<String>) -> Result<Vec<HeldMessages>> {
        let (there, mut held) = (self.on(computer).await?, Vec::new());
        for queue in queues {
            let info = match there.query(call::ShowQueue { queue: queue.parse()? }).await {
                Err(cause) if cause.kind() == ErrorKind::QueueNotFound => continue,
                info => info?,
            };
            let in_subqueues: u64 = info.subqueues.iter().map(|it| it.messages).sum();
            let messages = info.messages + info.scheduled + info.journal_messages + in_subqueues;
            if messages > 0 {
                held.push(HeldMessages::new(computer.to_owned(), queue, messages));
            }
        }
        Ok(held)
    }

    /// Makes this the cluster's set-up, and returns once it is on this computer's disk. The others
    /// apply it as it reaches them. Its plugins must have been
    /// [uploaded](Self::upload_setup_plugin). It needs an administrator.
    pub async fn apply_setup(&self, setup: &Setup, options: ApplyOptions) -> Result<SetupPlan> {
        self.call(call::ApplySetup { setup: setup.clone(), options }).await
    }

    /// Stores a WebAssembly component for a set-up to name, and returns its SHA-256. It is dropped
    /// again if no set-up names it within an hour.
    pub async fn upload_setup_plugin(&self, component: &[u8]) -> Result<String> {
        let (upload, last_base64) = self.upload_parts(component).await?;
        self.call(call::StoreSetupPlugin { upload, last_base64 }).await
    }

    /// The bytes of a plugin that [`export_setup`](Self::export_setup) names.
    pub async fn download_setup_plugin(&self, sha256: &str) -> Result<Vec<u8>> {
        let mut component = Vec::new();
        loop {
            let offset = component.len() as u64;
            let part = self.query(call::ReadSetupPlugin { sha256: sha256.into(), offset }).await?;
            if part.is_empty() {
                return Ok(component);
            }
            BASE64_STANDARD.decode_vec(part, &mut component).map_err(|cause| {
                error!(InvalidArgument, "the computer's answer is not base64 ({cause}); try again")
            })?;
        }
    }

    /// The current set-up, based on its version. If none was ever applied, it has one group, with
    /// what this computer has today.
    pub async fn export_setup(&self) -> Result<Setup> {
        self.query(call::ExportSetup {}).await
    }

    /// What each member last reported of the set-up. It asks none of them.
    pub async fn fleet_status(&self) -> Result<FleetStatus> {
        self.query(call::ShowFleet {}).await
    }
}
