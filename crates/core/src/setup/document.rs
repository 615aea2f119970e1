//! The set-up as the authority signs it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use postroad_model::{
    ComputerId, ComputerProperties, QueueName, SetupGroup, Timestamp, User,
    internal::{Host, Locator},
};
use postroad_protocol::Rank;
use serde::{Deserialize, Serialize};

use super::{kinds::Kinds, share::on_computer};
use crate::{
    View,
    state::directory::{Decree, MemberRecord, SETUP_KIND},
};

/// One version of the set-up. Its document has the number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issued {
    pub groups: Vec<SetupGroup>,
    /// The files of its plugins, by their SHA-256.
    pub components: BTreeMap<String, Component>,
    /// For each queue, the computers that are to delete it with its messages.
    pub prune: BTreeMap<String, BTreeSet<String>>,
    /// The latest versions that its author knew of, oldest first.
    pub ancestry: Vec<Rank>,
    pub by: User,
    pub at: Timestamp,
    /// The holder that signed it, which has every component.
    pub origin: ComputerId,
    /// Worked out at the first send that needs it.
    #[serde(skip)]
    pub(super) kinds: OnceLock<Kinds>,
}

impl Decree for Issued {
    const KIND: &str = SETUP_KIND;
}

/// What a computer must know of a plugin's file before it has the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Component {
    pub size: u64,
    pub judges_arrivals: bool,
}

impl Issued {
    /// Whether its author cannot have known of a version that it outranks.
    pub(crate) fn overrides(&self, other: Rank) -> bool {
        let is_recent = self.ancestry.first().is_none_or(|oldest| oldest.0 <= other.0);
        is_recent && !self.ancestry.contains(&other)
    }
}

impl View {
    /// None also if only a later release can read it.
    pub fn setup(&self) -> Option<&Issued> {
        self.directory.decree()
    }

    /// Zeros if there is none.
    pub fn setup_rank(&self) -> Rank {
        self.directory.decree_rank::<Issued>().unwrap_or_default()
    }

    /// Whether a member's queue is transactional, by the directory or the set-up. `None` if neither
    /// can tell. The answer may be out of date.
    pub(crate) fn is_transactional_on(
        &self,
        member: &MemberRecord,
        queue: &QueueName,
    ) -> Option<bool> {
        if let Some(listed) = member.queue(queue.locator()) {
            return Some(listed.transactional);
        }
        let Some(Issued { groups, kinds, .. }) = self.setup() else {
            return member.has_run().then_some(false);
        };
        let mut given = kinds.get_or_init(|| Kinds::of(groups)).given_for(queue);
        let declared = given.find(|(group, _)| groups[*group].fits(&member.name, &member.tags));
        // A number may be that of any queue of the set-up.
        let would_be_known =
            member.has_run() && !matches!(queue.locator(), Locator::PrivateNumber(..));
        declared.map(|(_, transactional)| transactional).or(would_be_known.then_some(false))
    }

    /// The report queue that the set-up gives a member. Its record leaves that one out, or one
    /// change would make every member send its record to every other.
    pub(crate) fn declared_report_queue(&self, name: &str, tags: &[String]) -> Option<QueueName> {
        let mut properties = ComputerProperties::default();
        for group in self.setup()?.groups.iter().filter(|group| group.fits(name, tags)) {
            group.settings.apply_to(&mut properties).ok()?;
        }
        let queue = properties.report_queue?;
        let is_own = queue.locator().host() == Some(Host::Local);
        Some(if is_own { on_computer(&queue, name) } else { self.absolute(&queue) })
    }
}
