//! Calls about who holds the cluster's authority, and who has a role.
//!
//! The plans that sign something take a view and a time of their own, since the computer makes one
//! such change at a time, and each must see the one before.

use postroad_model::{
    ComputerId, HolderInfo, Result, Right, Role, RoleInfo, Timestamp, User, UserInfo, refuse,
};
use postroad_protocol::call;

use super::{queries::Query, tasks::Task};
use crate::{
    View,
    state::directory::{Appointment, Document, Grant, MemberRecord, Step, Unsigned, rank},
};

impl Query for call::ListHolders {
    fn answer(self, view: &View, user: &User) -> Result<Vec<HolderInfo>> {
        view.require_on_computer(user, Right::Read)?;
        let describe = |it: &MemberRecord| HolderInfo::new(it.name.clone(), it.id, it.founder);
        let mut holders = Vec::from_iter(view.holders().map(describe));
        holders.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(holders)
    }
}

impl Query for call::ListRoles {
    fn answer(self, view: &View, user: &User) -> Result<Vec<RoleInfo>> {
        view.require_on_computer(user, Right::Read)?;
        Ok(view.roles())
    }
}

impl Task for call::AddHolder {
    /// The computer that is to have the key.
    type Plan = MemberRecord;

    fn plan(self, view: &View, user: &User) -> Result<MemberRecord> {
        view.require_administrator(user)?;
        let member = view.member(&self.computer);
        // Holders that were apart may each have removed the other. They keep the key for this.
        let takes_it_back = member.as_ref().is_ok_and(|it| it.id == view.me.id);
        if !(takes_it_back && view.holders().next().is_none()) {
            view.require_holding()?;
        }
        member.cloned()
    }
}

impl Task for call::HoldAuthority {
    type Plan = Self;

    fn plan(self, view: &View, user: &User) -> Result<Self> {
        if view.role_of(user) != Some(Role::Admin) {
            refuse!(
                AccessDenied,
                "as far as {} knows, {user} does not administer the cluster; use a computer that holds the authority",
                view.me.name
            );
        }
        Ok(self)
    }
}

/// How a computer stops being a holder.
#[derive(Debug, PartialEq, Eq)]
pub enum Dismissal {
    Sign(ComputerId),
    /// It is this one, so one of these must do it. That proves that a holder is left.
    Ask(Vec<String>),
}

impl Task for call::RemoveHolder {
    type Plan = Dismissal;

    fn plan(self, view: &View, user: &User) -> Result<Dismissal> {
        view.require_authority(user)?;
        let MemberRecord { id, name, .. } = view.member(&self.computer)?;
        if !view.holds_authority(*id) {
            refuse!(InvalidArgument, "{name} does not hold the authority; list those that do");
        }
        if *id != view.me.id {
            return Ok(Dismissal::Sign(*id));
        }
        let others = view.other_holders();
        if others.is_empty() {
            refuse!(
                UnsupportedOperation,
                "{name} is the last computer that holds the authority; add another first"
            );
        }
        Ok(Dismissal::Ask(others))
    }
}

impl Task for call::GrantRole {
    type Plan = (User, Role);

    fn plan(self, view: &View, user: &User) -> Result<(User, Role)> {
        view.require_authority(user)?;
        let subject = view.named_user(&self.user)?;
        view.appointable(&subject)?;
        Ok((subject, self.role))
    }
}

impl Task for call::RevokeRole {
    type Plan = User;

    fn plan(self, view: &View, user: &User) -> Result<User> {
        view.require_authority(user)?;
        view.named_user(&self.user)
    }
}

impl View {
    /// What makes a member a holder, unless it is one.
    pub fn start_of_holding(
        &self,
        member: &MemberRecord,
        now: Timestamp,
    ) -> Result<Option<Unsigned>> {
        // The roles that its users had while it was one must stay lapsed.
        let step = if self.is_named_as_holder(member.id) { Step::Revoke } else { Step::Raise };
        let start = || self.holding(member.id, step, vec![member.generation()], now);
        (!self.holds_authority(member.id)).then(start).transpose()
    }

    /// What ends a member's holding of the authority, if it has one.
    pub fn end_of_holding(&self, id: ComputerId, now: Timestamp) -> Result<Option<Unsigned>> {
        let end = || self.holding(id, Step::Revoke, Vec::new(), now);
        self.holds_authority(id).then(end).transpose()
    }

    /// Checks that this computer is a holder once it has learnt the document that came with the key.
    pub fn require_new_holding(&self, document: Option<&Document>) -> Result<()> {
        let is_news = document.is_some_and(|it| self.directory.is_news(it));
        if !is_news && !self.holds_authority(self.me.id) {
            refuse!(
                UnsupportedOperation,
                "the authority has been taken from {}, and the computer that gives it had not heard; if that is no reason to stop, try again",
                self.me.name
            );
        }
        Ok(())
    }

    /// Whether a key that this computer has is to be deleted. The last copies are not.
    pub fn must_give_up_authority(&self) -> bool {
        !self.holds_authority(self.me.id) && self.holders().next().is_some()
    }

    /// What gives a role, unless the user has it. `users` are those of the user's computer.
    pub fn appointment(
        &self,
        (user, role): (&User, Role),
        users: &[UserInfo],
        by: &User,
        now: Timestamp,
    ) -> Result<Option<Unsigned>> {
        let home = self.appointable(user)?;
        let added = users.iter().find(|it| it.name == user.as_str()).and_then(|it| it.created_at);
        let Some(user_since) = added else {
            refuse!(UserNotFound, [AddUser], "there is no user {user}; add one");
        };
        let step = match self.grant(home, user.name()) {
            Some(it) if (it.role, it.user_since) == (role, user_since) => return Ok(None),
            // It also ends the role of an earlier user of the name.
            Some(it) if it.user_since != user_since => Step::Revoke,
            Some(it) if it.role > role => Step::Lower,
            _ => Step::Raise,
        };
        let grant = Grant { role, user_since, term: self.term_of(home), by: by.clone(), at: now };
        self.appoint((home, user.name()), step, Some(grant), now).map(Some)
    }

    /// What takes a user's role away.
    pub fn end_of_role(&self, user: &User, now: Timestamp) -> Result<Unsigned> {
        let has_role = |home: &&MemberRecord| self.grant(home.id, user.name()).is_some();
        match self.holders().filter(|it| it.name == user.computer()).find(has_role) {
            Some(home) => self.appoint((home.id, user.name()), Step::Revoke, None, now),
            None => refuse!(
                UserNotFound,
                "{user} has no role that {} knows of; list those who have one",
                self.me.name
            ),
        }
    }

    /// What ends the roles of this computer's users who have been removed. Only it can know of that.
    pub fn ends_of_lapsed_roles(&self, now: Timestamp) -> Result<Vec<Unsigned>> {
        let lapsed =
            self.grants(self.me.id).filter(|(name, it)| !self.is_for_present_user(name, it));
        lapsed.map(|(name, _)| self.appoint((self.me.id, name), Step::Revoke, None, now)).collect()
    }

    /// The users who have been given a role that still holds, by name.
    pub fn roles(&self) -> Vec<RoleInfo> {
        let mut roles = Vec::new();
        for holder in self.holders() {
            for (name, Grant { role, by, at, .. }) in self.grants(holder.id) {
                let user = User::new(name, &holder.name).ok();
                let user = user.filter(|user| self.role_of(user).is_some());
                roles.extend(user.map(|user| RoleInfo::new(user, *role, by.clone(), *at)));
            }
        }
        roles.sort_by(|one, other| one.user.as_str().cmp(other.user.as_str()));
        roles
    }

    fn grants(&self, home: ComputerId) -> impl Iterator<Item = (&str, &Grant)> {
        let names = self.directory.subjects::<Appointment>(&format!("{home}/"));
        names.filter_map(move |name| Some((name, self.grant(home, name)?)))
    }

    /// Without a computer, the name is that of a user of this one.
    fn named_user(&self, typed: &str) -> Result<User> {
        if typed.contains('@') { typed.trim().parse() } else { self.own_user(typed) }
    }

    /// The computer of a user who may be given a role.
    fn appointable(&self, user: &User) -> Result<ComputerId> {
        let home = self.member(user.computer())?;
        if !self.holds_authority(home.id) {
            refuse!(
                UnsupportedOperation,
                "{user} cannot have a role, since {} does not hold the authority and its admin can act as any of its users; add a user on a computer that holds it",
                home.name
            );
        }
        if user.name() == User::ADMIN {
            refuse!(
                UnsupportedOperation,
                "{user} administers the cluster for as long as its computer holds the authority; name another user"
            );
        }
        Ok(home.id)
    }

    fn appoint(
        &self,
        (home, name): (ComputerId, &str),
        step: Step,
        grant: Option<Grant>,
        now: Timestamp,
    ) -> Result<Unsigned> {
        let subject = format!("{home}/{name}");
        let version = step.after(self.directory.version_about::<Appointment>(&subject), now);
        let rank = rank(version, grant.as_ref().map(|it| it.role), now);
        Unsigned::about(&subject, &Appointment { grant }, rank)
    }
}
