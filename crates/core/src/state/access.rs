//! Who may do what.

use std::{collections::BTreeSet, sync::LazyLock};

use postroad_model::{
    Hint, Permission, Principal, Result, Right, RightsChange, Role, User, Warning, error,
    internal::Locator, refuse,
};

use super::indexed::{Indexed, Tag, Tagged};
use crate::{LocalQueue, QueueId, View};

/// A list up to this long is quicker to read through than to look up.
const SHORT_LIST: usize = 16;

type Permissions = Indexed<Permission>;

static NO_PERMISSIONS: LazyLock<Permissions> = LazyLock::new(Permissions::default);

/// What a reader does with a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Peek,
    Receive,
}

impl View {
    /// Whether the user administers this computer: its own `admin`, that of a holder of the
    /// authority, or one with the role.
    pub fn is_administrator(&self, user: &User) -> bool {
        self.acts_as(user, Role::Admin)
    }

    /// Whether the user has a role or a higher one. The computer's own `admin` has them all here.
    pub fn acts_as(&self, user: &User, role: Role) -> bool {
        (user.name() == User::ADMIN && *user.computer() == *self.me.name)
            || self.role_of(user) >= Some(role)
    }

    /// Checks that the user may steer this computer's outgoing queues: as an operator, or with the
    /// right to manage it.
    pub fn require_operator(&self, user: &User) -> Result<()> {
        if self.acts_as(user, Role::Operator)
            && !denies(self.permissions(None), user, Right::Manage)
        {
            return Ok(());
        }
        self.require_on_computer(user, Right::Manage)
    }

    /// Whether all who were let in by an earlier view still are, with all the rights that they had.
    /// It may say no though they are.
    pub fn keeps_access_of(&self, earlier: &Self) -> bool {
        self.catalog.access.is(&earlier.catalog.access)
            && self.directory.membership.is(&earlier.directory.membership)
    }

    pub fn require_administrator(&self, user: &User) -> Result<()> {
        if !self.is_administrator(user) {
            let name = &self.me.name;
            refuse!(
                AccessDenied,
                "{user} does not administer {name}; act as admin@{name} or as the founder's admin"
            );
        }
        Ok(())
    }

    /// Checks a right on a queue.
    pub fn require(&self, user: &User, right: Right, queue: &LocalQueue) -> Result<()> {
        self.require_in(self.permissions(Some(queue.id)), user, right, Some(&queue.path))
    }

    /// Checks a right on the computer.
    pub fn require_on_computer(&self, user: &User, right: Right) -> Result<()> {
        self.require_in(self.permissions(None), user, right, None)
    }

    /// Checks the right that a reader of this queue needs.
    pub fn require_access(&self, user: &User, access: Access, queue: &LocalQueue) -> Result<()> {
        let journal = matches!(queue.id, QueueId::Journal(_) | QueueId::ComputerJournal);
        let receive = if journal { Right::ReceiveJournal } else { Right::Receive };
        let permissions = self.permissions(Some(queue.id));
        if access == Access::Receive || self.allows(permissions, user, receive) {
            return self.require(user, receive, queue);
        }
        // An operator could see them anyway, by requeuing them elsewhere.
        if queue.id.has_dead_letters() && self.may_repair(user, queue.id) {
            return Ok(());
        }
        self.require(user, Right::Peek, queue)
    }

    /// Whether the user may move and requeue a queue's messages as an operator, without the right
    /// to receive them. Not a journal's: its copies were delivered, and could be repeated without end.
    pub(crate) fn may_repair(&self, user: &User, queue: QueueId) -> bool {
        (matches!(queue, QueueId::Application(_)) || queue.has_dead_letters())
            && self.role_of(user) == Some(Role::Operator)
            && !denies(self.permissions(Some(queue)), user, Right::Receive)
    }

    /// The list that governs a queue, which for system queues is the computer's.
    pub fn permissions(&self, queue: Option<QueueId>) -> &Permissions {
        match queue {
            Some(QueueId::Application(number) | QueueId::Journal(number)) => {
                self.catalog.queue(number).map_or(&NO_PERMISSIONS, |queue| &queue.permissions)
            }
            _ => &self.catalog.computer.permissions,
        }
    }

    pub(crate) fn require_in(
        &self,
        permissions: &Permissions,
        user: &User,
        right: Right,
        queue: Option<&postroad_model::QueueName>,
    ) -> Result<()> {
        if self.allows(permissions, user, right) {
            return Ok(());
        }
        let object = queue.map_or(&*self.me.name, |queue| queue.as_str());
        // The computer's list governs its own queues.
        let (grant, revoke) = match queue.map(|queue| queue.locator()) {
            None | Some(Locator::System(_)) => (Hint::GrantOnComputer, Hint::RevokeOnComputer),
            Some(_) => (Hint::GrantOnQueue, Hint::RevokeOnQueue),
        };
        let (has, way_out, hint) = match denies(permissions, user, right) {
            true => ("is denied", "lift that", revoke),
            false => ("lacks", "give it", grant),
        };
        let error = error!(
            AccessDenied,
            "{user} {has} the {right} right on {object}; a manager can {way_out}"
        );
        Err(error.with_hints([hint]))
    }

    pub(crate) fn allows(&self, permissions: &Permissions, user: &User, right: Right) -> bool {
        let administers = || self.is_administrator(user);
        // No list can lock the administrators out.
        if matches!(right, Right::Read | Right::Manage) && administers() {
            return true;
        }
        let granted =
            |held: &Right| *held == right || (*held, right) == (Right::Manage, Right::Read);
        let listed = any_about(permissions, user, |entry| {
            // Nothing proves who an SRMP sender is, so no pattern covers that user.
            let by_name = matches!(entry.principal, Principal::User(_));
            (by_name || user.name() != User::SRMP) && entry.allow.iter().any(granted)
        });
        // A holder's admin also sends that computer's ordinary messages. So on other computers it
        // needs the send right like anyone else.
        let implied =
            || administers() && (right != Right::Send || *user.computer() == *self.me.name);
        let sees = || right == Right::Read && self.acts_as(user, Role::Viewer);
        (listed || sees() || implied()) && !denies(permissions, user, right)
    }
}

pub(crate) fn denies(permissions: &Permissions, user: &User, right: Right) -> bool {
    // Receiving shows the message, so denying the right to peek denies receiving too.
    let shows = matches!(right, Right::Receive | Right::ReceiveJournal);
    let denied = |held: &Right| *held == right || (shows && *held == Right::Peek);
    any_about(permissions, user, |entry| entry.deny.iter().any(denied))
}

/// Whether any of the entries that cover a user passes a test.
fn any_about(permissions: &Permissions, user: &User, test: impl Fn(&Permission) -> bool) -> bool {
    let passes = |entry: &Permission| entry.principal.covers(user) && test(entry);
    if permissions.len() <= SHORT_LIST {
        return permissions.iter().any(passes);
    }
    let tags = [user.as_str(), user.computer(), ""].map(Tag::of);
    tags.into_iter().flat_map(|tag| permissions.tagged(tag)).any(passes)
}

impl Tagged for Permission {
    fn tags(&self) -> impl Iterator<Item = Tag> {
        std::iter::once(Tag::of(match &self.principal {
            Principal::User(user) => user.as_str(),
            Principal::UsersOf(computer) => computer,
            _ => "",
        }))
    }
}

pub(crate) fn of_new_queue(creator: &User) -> Permissions {
    vec![
        Permission::allowing(Principal::User(creator.clone()), Right::OF_QUEUE),
        Permission::allowing(Principal::Everyone, &[Right::Read, Right::Send]),
    ]
    .into()
}

pub(crate) fn of_new_computer(name: &str) -> Permissions {
    vec![
        Permission::allowing(Principal::UsersOf(name.to_owned()), &[Right::Create]),
        Permission::allowing(Principal::Everyone, &[Right::Read]),
    ]
    .into()
}

/// Changes a list, and warns where another entry keeps the change from having its plain effect.
pub(crate) fn change(
    permissions: &mut Vec<Permission>,
    change: RightsChange,
    principal: &Principal,
    rights: &[Right],
) -> Vec<Warning> {
    // A request may repeat a right any number of times.
    let rights: BTreeSet<Right> = rights.iter().copied().collect();
    let at =
        permissions.iter().position(|entry| entry.principal == *principal).unwrap_or_else(|| {
            permissions.push(Permission::allowing(principal.clone(), &[]));
            permissions.len() - 1
        });
    let entry = &mut permissions[at];
    for (list, adds) in
        [(&mut entry.allow, RightsChange::Grant), (&mut entry.deny, RightsChange::Deny)]
    {
        list.retain(|right| !rights.contains(right));
        list.extend(rights.iter().filter(|_| change == adds));
        list.sort();
        list.dedup();
    }
    permissions.retain(|entry| !entry.allow.is_empty() || !entry.deny.is_empty());

    let wider = permissions.iter().filter(|entry| match principal {
        Principal::User(user) => entry.principal.covers(user),
        _ => entry.principal == Principal::Everyone,
    });
    let mut warnings = Vec::new();
    for (entry, right) in wider.flat_map(|entry| rights.iter().map(move |right| (entry, right))) {
        let pattern = &entry.principal;
        if change == RightsChange::Revoke && entry.allow.contains(right) {
            let message = format!(
                "{pattern} still allows {right} to {principal}; use deny, or revoke it from {pattern} too"
            );
            warnings.push(Warning::new("still_allowed", message));
        } else if change == RightsChange::Grant && entry.deny.contains(right) {
            let message =
                format!("{right} is still denied to {pattern}, and a denial wins; revoke that too");
            warnings.push(Warning::new("still_denied", message));
        }
    }
    warnings
}
