//! Sends each management call to what answers it. The rules are in `core`.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::{
    View,
    audit::Caller,
    calls::{self, Task},
    cluster::LastSeen,
};
use postroad_model::Result;
use postroad_protocol::{
    Reply,
    call::{self, AnyChange, AnyTask, Asked, ManagementCall},
};

use super::{
    audit_calls::AuditCalls, certificate_calls::CertificateCalls, cluster_calls::ClusterCalls,
    computer_calls::ComputerCalls, plugin_calls::PluginCalls, queue_calls::QueueCalls,
    trace_calls::TraceCalls, user_calls::UserCalls,
};
use crate::{
    maintenance::Snapshot,
    replication::Replication,
    run::handles::{Latest, Writer},
};

pub(crate) struct Calls {
    pub(crate) audit: AuditCalls,
    pub(crate) queues: QueueCalls,
    pub(crate) computer: ComputerCalls,
    pub(crate) cluster: ClusterCalls,
    pub(crate) certificates: CertificateCalls,
    pub(crate) users: UserCalls,
    pub(crate) trace: TraceCalls,
    pub(crate) plugins: PluginCalls,
    pub(crate) replication: Arc<Replication>,
    pub(crate) views: Latest<View>,
    pub(crate) last_seen: Mutex<LastSeen>,
}

impl Calls {
    /// The replies to a call, in order. `writer` and `snapshot` are those of the caller's session.
    pub(super) async fn answer(
        &self,
        (caller, writer): (&Caller, &Writer),
        Asked { call, paged }: Asked,
        snapshot: &Mutex<Option<Snapshot>>,
    ) -> Vec<Reply> {
        let answer = match call {
            ManagementCall::Query(query) => calls::answer(query, &self.views.get(), &caller.user),
            ManagementCall::Change(change) => self.change(caller, writer, change).await,
            ManagementCall::Task(task) => self.task(caller, task, snapshot).await,
        };
        Reply::answering(answer, paged)
    }

    /// The ledger decides a change. A few also concern what is kept only in memory.
    async fn change(&self, caller: &Caller, writer: &Writer, change: AnyChange) -> Result<Bytes> {
        let answer = writer.call(caller, change.clone()).await?;
        match change {
            AnyChange::SetQueue(call::SetQueue { queue, .. }) => {
                // The ledger's answer lacks the figures that only the queue's actor knows.
                let describe = |plan| async { Ok(self.queues.describe(plan).await) };
                return self.run(caller, call::ShowQueue { queue }, describe).await;
            }
            AnyChange::RemoveUser(call::RemoveUser { name })
            | AnyChange::RevokeTokens(call::RevokeTokens { name }) => self.users.shut_out(&name),
            _ => {}
        }
        Ok(answer)
    }

    async fn task(
        &self,
        caller: &Caller,
        task: AnyTask,
        snapshot: &Mutex<Option<Snapshot>>,
    ) -> Result<Bytes> {
        let Self { queues, computer, cluster, users, trace, plugins, replication, .. } = self;
        let user = &caller.user;
        macro_rules! perform {
            ($($call:ident($plan:pat) => $work:expr,)*) => {
                match task {
                    $(AnyTask::$call(call) => {
                        self.run(caller, call, |$plan| async move { $work }).await
                    })*
                }
            };
        }
        perform! {
            ShowQueue(plan) => Ok(queues.describe(plan).await),
            ListQueues(plans) => Ok(queues.list(plans).await),
            PurgeQueue(queue) => queues.purge(queue).await,
            ShowTopic(plan) => Ok(queues.describe_topic(plan, &computer.topologies.get()).await),
            ListOutgoing(_) => Ok(queues.list_outgoing().await),
            PurgeOutgoing(numbers) => queues.purge_outgoing(numbers).await,
            Redirect(plan) => queues.redirect(plan).await,

            ListComputers(_) => Ok(computer.list()),
            ListLinks(_) => Ok(computer.list_links()),
            Status(_) => Ok(computer.status()),
            ShowHealth(_) => Ok(computer.health.health().await),
            Snapshot(_) => computer.take_snapshot(snapshot).await,
            RemoveComputer(call) => cluster.remove_computer(user, &call.name).await,
            Invite(call) => cluster.invite(user, &call).await,
            InviteMany(call) => cluster.invite_many(user, &call).await,
            ListInvites(_) => Ok(cluster.list_invites()),
            RevokeInvite(call) => cluster.revoke_invite(user, &call.id).await,
            Enrol(call) => cluster.enrol(&call.application).await,
            CertifyKey(call) => cluster.certify_key(&call.change).await,
            RotateKeys(call) => self.certificates.rotate_keys((cluster, &self.audit), caller, call.generation).await,

            AddHolder(member) => cluster.add_holder(member).await,
            HoldAuthority(call) => cluster.hold_authority(user, call).await,
            RemoveHolder(dismissal) => cluster.remove_holder(dismissal).await,
            GrantRole(grant) => cluster.grant_role(user, grant).await,
            RevokeRole(subject) => cluster.revoke_role(subject).await,

            PlanSetup(call) => self.plan_setup(user, call).await,
            ApplySetup(call) => self.apply_setup(user, call).await,
            ShowFleet(()) => Ok(self.fleet_status()),
            StoreSetupPlugin(call) => self.store_setup_plugin(user, call).await,
            ReadSetupPlugin(call) => self.read_setup_plugin(call),

            ListReplicas(_) => Ok(replication.list()),
            InviteReplica(call) => replication.invite(&cluster.keyring, &call.name).await,
            RemoveReplica(call) => replication.remove(&call.name).await,
            LeadReplica(call) => replication.lead(&call.name).await,

            DryRunProbe(call) => trace.dry_run(user, call).await,
            Find(search) => trace.find(search).await,

            AddUser(added) => users.add(user, &added).await,
            NewToken(holder) => Ok(users.issue_token(user, &holder, None).await?.token),
            IssueToken((holder, expires)) => users.issue_token(user, &holder, expires).await,
            ListTokens(call) => users.list_tokens(user, &call.name).await,
            ReadAudit(reading) => self.audit.read(reading).await,
            ConsoleLink(()) => users.console_link(user),

            UploadPlugin(call) => plugins.upload(call),
            LoadPlugin(call) => plugins.load(user, call).await,
            ListPlugins(_) => Ok(plugins.list()),
            UnloadPlugin(call) => plugins.unload(user, call.name).await,
            ListPluginStates(_) => Ok(calls::listed_plugin_states(&plugins.state().await?)),
            ShowPluginState(call) => plugins.show_state(&call).await,
        }
    }

    /// Has `core` check the call and plan the work, and then performs that plan.
    async fn run<T: Task, Work: Future<Output = Result<T::Answer>>>(
        &self,
        caller: &Caller,
        task: T,
        perform: impl FnOnce(T::Plan) -> Work,
    ) -> Result<Bytes> {
        let deed = task.deed();
        let allowed =
            task.plan(&self.views.get(), &caller.user).map(|plan| Box::pin(perform(plan)));
        self.audit.perform(caller, deed, allowed).await.map(T::encode_answer)
    }
}
