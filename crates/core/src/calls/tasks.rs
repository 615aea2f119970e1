//! Calls that need the computer's actors, keys or files.

use std::time::Duration;

use postroad_model::{
    ComputerInfo, OutgoingInfo, QueueInfo, QueueName, Result, Right, Role, User, internal::Locator,
    refuse,
};
use postroad_protocol::call::{self, Call};

use super::find::Search;
use crate::{
    LocalQueue, View,
    audit::{Audited, Reading},
    cluster::Topology,
};

/// Each listed queue is asked for its figures, so one call does not list them all.
const QUEUES_PER_CALL: usize = 500;

/// The rule of a call that the running computer carries out.
pub trait Task: Call + Audited {
    /// What is left to do once the call is allowed.
    type Plan;

    /// Checks that the user may make the call.
    fn plan(self, view: &View, user: &User) -> Result<Self::Plan>;
}

/// Gives calls a rule that is one check. Their plan is the call itself.
macro_rules! allowed_if {
    ($(|$view:ident, $user:ident| $check:expr => $($call:ident),+;)*) => {$($(
        impl Task for call::$call {
            type Plan = Self;

            fn plan(self, $view: &View, $user: &User) -> Result<Self> {
                $check.map(|()| self)
            }
        }
    )+)*};
}

allowed_if! {
    |view, user| view.require_authority(user) => PlanSetup, ApplySetup, StoreSetupPlugin;
    |view, user| view.require_administrator(user) => ReadSetupPlugin;
    |view, user| view.require_on_computer(user, Right::Read)
        => Status, ShowHealth, ListComputers, ListLinks, ListReplicas, ListOutgoing, DryRunProbe;
    // Listing plugins is restricted too, since their settings may say more than every user should
    // know.
    |view, user| view.require_administrator(user)
        => Snapshot, UploadPlugin, LoadPlugin, ListPlugins, UnloadPlugin;
    |view, user| view.require_administrator(user) => ListPluginStates, ShowPluginState;
    |view, user| view.require_administrator(user) => InviteReplica, RemoveReplica, LeadReplica;
    // Each depends on the invites before it, so `cluster` checks the rest, one call at a time.
    |view, user| view.require_administrator(user) => Invite, RemoveComputer;
    |view, user| view.require_administrator(user) => InviteMany, RevokeInvite, RotateKeys;
    |view, user| view.require_authority(user) => ListInvites;
    // Their signatures decide, and not who brings them.
    |view, _user| view.require_holding() => Enrol, CertifyKey;
}

/// A queue to describe.
#[derive(Debug)]
pub struct QueuePlan {
    pub queue: LocalQueue,
    /// All but the figures that only its actor knows.
    pub info: QueueInfo,
}

impl QueuePlan {
    fn new(view: &View, queue: LocalQueue) -> Self {
        Self { info: view.describe(&queue), queue }
    }
}

impl Task for call::ShowQueue {
    type Plan = QueuePlan;

    fn plan(self, view: &View, user: &User) -> Result<QueuePlan> {
        let queue = view.local(&self.queue)?;
        view.require(user, Right::Read, &queue)?;
        Ok(QueuePlan::new(view, queue))
    }
}

/// A queue that the user may not read is left out. The computer's own queues come last.
impl Task for call::ListQueues {
    type Plan = Vec<QueuePlan>;

    fn plan(self, view: &View, user: &User) -> Result<Vec<QueuePlan>> {
        let queues = view.local_queues_after(self.after.as_ref(), self.system);
        let readable =
            |queue: &LocalQueue| view.allows(view.permissions(Some(queue.id)), user, Right::Read);
        let page = queues.filter(readable).take(QUEUES_PER_CALL);
        Ok(page.map(|queue| QueuePlan::new(view, queue)).collect())
    }
}

impl Task for call::PurgeQueue {
    type Plan = LocalQueue;

    fn plan(self, view: &View, user: &User) -> Result<LocalQueue> {
        view.purgeable(user, &self.queue)
    }
}

impl Task for call::PurgeOutgoing {
    /// The numbers of the outgoing queues.
    type Plan = Vec<u32>;

    fn plan(self, view: &View, user: &User) -> Result<Vec<u32>> {
        view.require_on_computer(user, Right::Manage)?;
        view.require_outgoing(&self.destination)
    }
}

/// Outgoing queues whose messages get another destination.
#[derive(Debug)]
pub struct RedirectPlan {
    pub outgoing: Vec<u32>,
    pub to: QueueName,
    pub include_in_doubt: bool,
}

impl Task for call::Redirect {
    type Plan = RedirectPlan;

    fn plan(self, view: &View, user: &User) -> Result<RedirectPlan> {
        view.require_operator(user)?;
        Ok(RedirectPlan {
            outgoing: view.require_outgoing(&self.destination)?,
            to: view.redirect_target(&self.to)?,
            include_in_doubt: self.include_in_doubt,
        })
    }
}

/// Anyone may ask. The search judges each record that is found.
impl Task for call::Find {
    type Plan = Search;

    fn plan(self, view: &View, user: &User) -> Result<Search> {
        Ok(Search::new(view.clone(), user.clone(), self))
    }
}

/// The ledger checks the rest, when it stores the hash of the profile's secret.
impl Task for call::AddUser {
    /// The user to make a profile for.
    type Plan = User;

    fn plan(self, view: &View, _: &User) -> Result<User> {
        view.own_user(&self.name)
    }
}

/// The ledger checks the rest, when it stores the token's hash.
impl Task for call::NewToken {
    /// The user to make a token for.
    type Plan = User;

    fn plan(self, view: &View, _: &User) -> Result<User> {
        view.own_user(&self.name)
    }
}

impl Task for call::IssueToken {
    type Plan = (User, Option<Duration>);

    fn plan(self, view: &View, _: &User) -> Result<Self::Plan> {
        Ok((view.own_user(&self.name)?, self.expires))
    }
}

impl Task for call::ListTokens {
    type Plan = Self;

    fn plan(self, view: &View, user: &User) -> Result<Self> {
        view.user_record(user, &self.name).map(|_| self)
    }
}

/// Records hold nothing of a message, so a viewer may read them.
impl Task for call::ReadAudit {
    type Plan = Reading;

    fn plan(self, view: &View, user: &User) -> Result<Reading> {
        if !view.acts_as(user, Role::Viewer) {
            refuse!(
                AccessDenied,
                "{user} may not read the audit trail of {}; act as an administrator, or get a role",
                view.me.name
            );
        }
        Reading::new(&self, &view.catalog.computer.properties)
    }
}

impl Task for call::ConsoleLink {
    type Plan = ();

    fn plan(self, view: &View, user: &User) -> Result<()> {
        // Only a user's own computer learns of their removal, and can then end their sign-in.
        if !user.computer().eq_ignore_ascii_case(&view.me.name) {
            refuse!(AccessDenied, "{user} signs in on {}; use its console", user.computer());
        }
        Ok(())
    }
}

/// The answer to [`call::ListOutgoing`], from what every outgoing queue says of itself.
pub fn listed_outgoing(mut all: Vec<OutgoingInfo>) -> Vec<OutgoingInfo> {
    // The queues of notices and returned messages are of interest only while they hold some.
    all.retain(|info| info.bytes > 0 || !is_system(&info.destination));
    all.sort_by_cached_key(|info| info.destination.key());
    all
}

/// The answer to [`call::ListComputers`].
pub fn listed_computers(topology: &Topology) -> Vec<ComputerInfo> {
    let (View { me, catalog, .. }, mut members) = (&topology.view, topology.members());
    // The computer's own directory record may lag behind its catalog.
    for member in members.iter_mut().filter(|member| member.id == me.id) {
        member.report_queue.clone_from(&catalog.computer.properties.report_queue);
    }
    members
}

fn is_system(name: &QueueName) -> bool {
    matches!(name.locator(), Locator::System(_))
}
