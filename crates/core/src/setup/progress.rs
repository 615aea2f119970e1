//! What a computer remembers of applying the set-up, and what it tells the holders.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{ComputerId, SetupPlugin, SetupState, Timestamp, User, Warning};
use postroad_protocol::{Epoch, Rank};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::share::Key;
use crate::View;

pub(crate) const APPLIED: &str = "setup/applied";
pub(crate) const LAST_SEEN: &str = "setup/last-seen";
/// It exists only while there are some.
pub(crate) const PLUGIN_JOBS: &str = "setup/plugin-jobs";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Applied {
    pub(crate) rank: Rank,
    pub(crate) tags: Vec<String>,
    /// What the set-up has made or taken over, and has yet to remove. All else is left alone.
    pub(crate) managed: BTreeSet<Key>,
    pub(crate) failures: Vec<(Key, String)>,
    pub(crate) lost: Option<Lost>,
}

/// A version that a holder had, and that gave way to one whose author did not know of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lost {
    pub(crate) rank: Rank,
    pub(crate) by: User,
}

/// A plugin to load or unload, which takes the running computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginJob {
    pub name: String,
    /// None to unload it.
    pub plugin: Option<SetupPlugin>,
    pub(crate) holds_arrivals: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) rank: Rank,
    pub(crate) state: SetupState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) drift: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) kept: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lost: Option<Lost>,
}

/// A line in a message of notices. The message's signature says whose status it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) setup: Status,
    /// Its number within the run that wrote it, since reports can overtake each other.
    pub(crate) epoch: Epoch,
    pub(crate) number: u64,
}

/// A member's latest report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heard {
    pub(crate) report: Report,
    /// Of the member's key, since a replacement has applied nothing.
    pub(crate) generation: u32,
    pub(crate) at: Timestamp,
}

impl Heard {
    pub(crate) const PREFIX: &str = "setup/status/";

    pub(crate) fn attachment(member: ComputerId) -> String {
        format!("{}{member}", Self::PREFIX)
    }
}

impl View {
    pub(crate) fn read_attachment<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(self.catalog.attachments.get(name)?).ok()
    }

    pub(crate) fn applied(&self) -> Applied {
        self.read_attachment(APPLIED).unwrap_or_default()
    }

    pub fn plugin_jobs(&self) -> Vec<PluginJob> {
        self.read_attachment(PLUGIN_JOBS).unwrap_or_default()
    }

    pub(crate) fn heard_from(&self, member: ComputerId) -> Option<Heard> {
        self.read_attachment(&Heard::attachment(member))
    }

    /// What a member's present key has said of the current version.
    pub(crate) fn current_status(&self, member: ComputerId) -> Option<Status> {
        let (heard, record) = (self.heard_from(member)?, self.directory.get(member)?);
        let is_current =
            heard.report.setup.rank == self.setup_rank() && heard.generation >= record.generation();
        is_current.then_some(heard.report.setup)
    }

    /// The versions that holders have seen give way to the current one, or to one before it.
    pub(crate) fn lost_setups(&self) -> BTreeMap<Rank, User> {
        let Some(setup) = self.setup() else { return BTreeMap::new() };
        let lost = self.holders().filter_map(|it| self.heard_from(it.id)?.report.setup.lost);
        let unsettled = |it: &Lost| it.rank < self.setup_rank() && setup.overrides(it.rank);
        lost.filter(unsettled).map(|it| (it.rank, it.by)).collect()
    }

    pub(crate) fn setup_conflicts(&self) -> Vec<Warning> {
        let Some(setup) = self.setup() else { return Vec::new() };
        let (current, winner) = (self.setup_rank().0, &setup.by);
        let warning = |((version, _), loser): (Rank, User)| {
            let message = format!(
                "version {version} of the set-up by {loser} was lost to version {current} by {winner}, as their computers were apart; apply a set-up that has the changes of both"
            );
            Warning::new("setup_lost", message)
        };
        self.lost_setups().into_iter().map(warning).collect()
    }

    /// What `health` says of the set-up.
    pub fn setup_problems(&self) -> Vec<Warning> {
        let Applied { rank: (version, _), failures, .. } = self.applied();
        let failed = failures.first().map(|(key, why)| {
            // A plugin's words may hold its settings, and anyone may ask for health.
            let why =
                if matches!(key, Key::Plugin(_)) { "the fleet's status says why" } else { why };
            let message = format!("version {version} of the set-up has failed at {key}: {why}");
            Warning::new("setup_failed", message)
        });
        failed.into_iter().chain(self.setup_conflicts()).collect()
    }
}
