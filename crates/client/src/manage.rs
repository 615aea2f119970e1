//! Managing queues, outgoing queues, computers and users.

use postroad_model::RightsChange;
use postroad_protocol::call;

use crate::{
    Client, ComputerInfo, ComputerOptions, ComputerStatus, LinkInfo, OutgoingInfo, Permission,
    PublicQueue, QueueInfo, QueueName, QueueOptions, Redirected, Result, Right, ToQueueName,
    UserInfo, Warning,
};

/// # Queues
///
/// A cancelled call is done in full or not at all.
impl Client {
    /// Creates a queue.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, QueueOptions};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// client.create_queue("orders", QueueOptions::new().transactional(true).journal(true)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_queue(
        &self,
        queue: impl ToQueueName,
        options: QueueOptions,
    ) -> Result<QueueInfo> {
        self.call_on_queue(queue, |queue| call::CreateQueue { queue, options }).await
    }

    /// Changes the properties that `options` names, and leaves the others.
    pub async fn set_queue(
        &self,
        queue: impl ToQueueName,
        options: QueueOptions,
    ) -> Result<QueueInfo> {
        self.call_on_queue(queue, |queue| call::SetQueue { queue, options }).await
    }

    /// Describes a queue of any kind.
    pub async fn queue(&self, queue: impl ToQueueName) -> Result<QueueInfo> {
        self.query_on_queue(queue, |queue| call::ShowQueue { queue }).await
    }

    /// The computer's queues that the user may see, with its system queues if `system` is set.
    pub async fn queues(&self, system: bool) -> Result<Vec<QueueInfo>> {
        self.queues_after(system, None, usize::MAX).await
    }

    /// Up to `count` of those [queues](Self::queues), beginning after the path `after`.
    pub async fn queues_after(
        &self,
        system: bool,
        mut after: Option<QueueName>,
        count: usize,
    ) -> Result<Vec<QueueInfo>> {
        let mut queues = Vec::new();
        while queues.len() < count {
            let page = self.query(call::ListQueues { system, after }).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.path.clone());
            queues.extend(page);
        }
        queues.truncate(count);
        Ok(queues)
    }

    /// The public queues of the whole cluster, from the computer's copy of the directory.
    pub async fn public_queues(&self) -> Result<Vec<PublicQueue>> {
        self.query(call::ListPublicQueues {}).await
    }

    /// Discards the messages of an application queue, and says how many there were.
    pub async fn purge_queue(&self, queue: impl ToQueueName) -> Result<u64> {
        self.call_on_queue(queue, |queue| call::PurgeQueue { queue }).await
    }

    /// Deletes a queue with its messages, subqueues and journal.
    pub async fn delete_queue(&self, queue: impl ToQueueName) -> Result<()> {
        self.call_on_queue(queue, |queue| call::DeleteQueue { queue }).await
    }
}

macro_rules! rights_changes {
    ($($change:ident: $(#[$doc:meta])* $on_queue:ident, $on_computer:ident;)*) => {$(
        $(#[$doc])*
        pub async fn $on_queue(
            &self,
            queue: impl ToQueueName,
            principal: &str,
            rights: &[Right],
        ) -> Result<Vec<Warning>> {
            let call = |queue| change_rights(Some(queue), RightsChange::$change, principal, rights);
            self.call_on_queue(queue, call).await
        }

        #[doc = concat!("Like [`", stringify!($on_queue), "`](Self::", stringify!($on_queue), "), for the computer's own list.")]
        pub async fn $on_computer(&self, principal: &str, rights: &[Right]) -> Result<Vec<Warning>> {
            self.call(change_rights(None, RightsChange::$change, principal, rights)).await
        }
    )*};
}

/// # Rights
///
/// A principal is `name@computer`, `*@computer`, `*`, or the bare name of a user of the computer
/// concerned. A cancelled call is done in full or not at all.
impl Client {
    /// Who may do what with a queue.
    pub async fn permissions(&self, queue: impl ToQueueName) -> Result<Vec<Permission>> {
        self.query_on_queue(queue, |queue| call::Permissions { queue: Some(queue) }).await
    }

    /// Who may create queues on the computer, manage it, and read its journal and dead letters.
    pub async fn computer_permissions(&self) -> Result<Vec<Permission>> {
        self.query(call::Permissions { queue: None }).await
    }

    rights_changes! {
        Grant:
        /// Allows rights on a queue.
        grant, grant_on_computer;
        Deny:
        /// Denies rights on a queue, whatever else allows them.
        deny, deny_on_computer;
        Revoke:
        /// Takes back a grant or a denial on a queue, and warns if a pattern still allows a right.
        revoke, revoke_on_computer;
    }
}

fn change_rights(
    queue: Option<crate::QueueName>,
    change: RightsChange,
    principal: &str,
    rights: &[Right],
) -> call::ChangeRights {
    call::ChangeRights { queue, change, principal: principal.to_owned(), rights: rights.to_vec() }
}

/// # Outgoing queues
///
/// Each is named by its destination. A cancelled call is done in full or not at all.
impl Client {
    /// What waits on the computer for queues elsewhere, and why.
    pub async fn outgoing(&self) -> Result<Vec<OutgoingInfo>> {
        self.query(call::ListOutgoing {}).await
    }

    /// Keeps messages for a destination on the computer. Sends still succeed.
    pub async fn pause_outgoing(&self, destination: impl ToQueueName) -> Result<()> {
        let destination = destination.to_queue_name()?;
        self.call(call::PauseOutgoing { destination, paused: true }).await
    }

    /// Lets a paused outgoing queue move again.
    pub async fn resume_outgoing(&self, destination: impl ToQueueName) -> Result<()> {
        let destination = destination.to_queue_name()?;
        self.call(call::PauseOutgoing { destination, paused: false }).await
    }

    /// Discards what waits for a destination, and says how many messages that was.
    pub async fn purge_outgoing(&self, destination: impl ToQueueName) -> Result<u64> {
        let destination = destination.to_queue_name()?;
        self.call(call::PurgeOutgoing { destination }).await
    }

    /// Gives what waits for `destination` a new one. Messages that may already have left are
    /// included only with `include_in_doubt`, at the risk of their arriving in both queues.
    pub async fn redirect(
        &self,
        destination: impl ToQueueName,
        to: impl ToQueueName,
        include_in_doubt: bool,
    ) -> Result<Redirected> {
        let (destination, to) = (destination.to_queue_name()?, to.to_queue_name()?);
        self.call(call::Redirect { destination, to, include_in_doubt }).await
    }
}

/// # Computers and users
///
/// A cancelled call is done in full or not at all.
impl Client {
    /// The members of the cluster, from the computer's copy of the directory.
    pub async fn computers(&self) -> Result<Vec<ComputerInfo>> {
        self.query(call::ListComputers {}).await
    }

    /// The computer's neighbours, whether its link to each is up, and the bytes that have crossed.
    pub async fn links(&self) -> Result<Vec<LinkInfo>> {
        self.query(call::ListLinks {}).await
    }

    /// What the computer says of its own state.
    pub async fn status(&self) -> Result<ComputerStatus> {
        self.query(call::Status {}).await
    }

    /// Changes the properties of the computer that `options` names, and leaves the others.
    pub async fn set_computer(&self, options: ComputerOptions) -> Result<()> {
        self.call(call::SetComputer { options }).await
    }

    /// Shuts a member out of the cluster for good. Only a holder of the authority can.
    pub async fn remove_computer(&self, name: &str) -> Result<()> {
        self.call(call::RemoveComputer { name: name.to_owned() }).await
    }

    /// Makes the invite with which a new computer joins. Only a holder of the authority can.
    pub async fn invite(&self, name: &str, options: InviteOptions) -> Result<Credentials> {
        self.invite_with_tags(name, options, &[]).await
    }

    /// The same, and gives the computer tags. With none, a replacement keeps those that it had.
    pub async fn invite_with_tags(
        &self,
        name: &str,
        options: InviteOptions,
        tags: &[String],
    ) -> Result<Credentials> {
        let (InviteOptions { router, replace }, tags) = (options, tags.to_vec());
        let invite = call::Invite { name: name.to_owned(), router, replace, tags };
        self.call(invite).await.map(Credentials)
    }

    /// Adds a user, and makes the profile for [`from_profile`](Self::from_profile).
    pub async fn add_user(&self, name: &str) -> Result<Credentials> {
        self.call(call::AddUser { name: name.to_owned() }).await.map(Credentials)
    }

    /// The users made on the computer.
    pub async fn users(&self) -> Result<Vec<UserInfo>> {
        self.query(call::ListUsers {}).await
    }

    /// Removes a user, whose profile, tokens and open connections stop working.
    pub async fn remove_user(&self, name: &str) -> Result<()> {
        self.call(call::RemoveUser { name: name.to_owned() }).await
    }

    /// Lets a user whom a restore or a salvage suspended in again, with the same profile and
    /// tokens.
    pub async fn resume_user(&self, name: &str) -> Result<()> {
        self.call(call::ResumeUser { name: name.to_owned() }).await
    }

    /// Resumes every suspended user, and returns their names.
    pub async fn resume_all_users(&self) -> Result<Vec<String>> {
        let mut resumed = Vec::new();
        for user in self.users().await?.into_iter().filter(|user| user.suspended) {
            self.resume_user(&user.name).await?;
            resumed.push(user.name);
        }
        Ok(resumed)
    }
}

/// What kind of invite to make. The default is for a new computer that does not route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InviteOptions {
    router: bool,
    replace: bool,
}

impl InviteOptions {
    /// Options for a new computer that does not route.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the computer pass on the messages of others.
    #[must_use]
    pub fn router(self, router: bool) -> Self {
        Self { router, ..self }
    }

    /// Takes the place of the member or unused invite of that name, whose key is revoked at once.
    #[must_use]
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }
}

/// An invite or a profile. `Debug` does not show its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials(pub(crate) call::Credentials);

impl Credentials {
    /// The text of the file. It is a secret: save it so that only its owner can read it.
    pub fn text(&self) -> &str {
        &self.0.text.0
    }

    /// What to know before handing it out, such as that its addresses are all loopback.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }
}
