//! Which computers hold the cluster's authority, and which users have a role.

use postroad_model::{ComputerId, Hint, Result, Role, Timestamp, User, Warning, refuse};

use super::directory::{
    Appointment, Grant, Holding, MemberRecord, Step, Unsigned, rank, revocations,
};
use crate::View;

impl View {
    /// The attachment in which a holder keeps the authority's key, sealed to its own.
    pub const AUTHORITY_KEY: &str = "authority/key";

    /// The members that hold the authority, in the order of their GUIDs.
    pub fn holders(&self) -> impl Iterator<Item = &MemberRecord> {
        self.directory.possible_holders().filter(|member| self.holds_authority(member.id))
    }

    /// The founder does until the authority says otherwise. A removed or replaced computer does not.
    pub fn holds_authority(&self, id: ComputerId) -> bool {
        self.directory.get(id).is_some_and(|member| {
            match self.directory.decree_about::<Holding>(&id.to_string()) {
                Some(holding) => holding.generations.contains(&member.generation()),
                None => member.founder,
            }
        })
    }

    /// Whether the authority's last word is that it holds it, though perhaps with an earlier key.
    pub(crate) fn is_named_as_holder(&self, id: ComputerId) -> bool {
        let holding = self.directory.decree_about::<Holding>(&id.to_string());
        holding.is_some_and(|it| !it.generations.is_empty())
    }

    /// The names of the holders other than this computer.
    pub fn other_holders(&self) -> Vec<String> {
        self.holders().filter(|it| it.id != self.me.id).map(|it| it.name.clone()).collect()
    }

    /// The names that several members have, as when two holders have each invited one.
    pub fn contested_names(&self) -> impl Iterator<Item = Warning> {
        self.directory.contested_names().map(|name| {
            let message = format!(
                "more than one member is called {name}, so nothing can be sent to that name; remove the stray one by its GUID"
            );
            Warning::new("name_conflict", message).with_hints([Hint::ListComputers])
        })
    }

    /// Checks that the user is an administrator, and that this computer holds the authority.
    pub fn require_authority(&self, user: &User) -> Result<()> {
        self.require_administrator(user)?;
        self.require_holding()
    }

    /// Checks that this computer holds the authority.
    pub fn require_holding(&self) -> Result<()> {
        if self.holds_authority(self.me.id) {
            return Ok(());
        }
        let holders: Vec<&MemberRecord> = self.holders().collect();
        let way_out = match holders[..] {
            [] => "no member that it knows does".to_owned(),
            [only] if only.founder => format!("run this on the founder, {}", only.name),
            _ => {
                let names: Vec<&str> = holders.iter().map(|it| it.name.as_str()).collect();
                format!("run this on {}", names.join(" or "))
            }
        };
        let me = &self.me.name;
        refuse!(UnsupportedOperation, "{me} does not hold the cluster's authority; {way_out}")
    }

    /// What to sign and publish before a member's key is rotated, so that a holder stays one.
    /// Without it, a key of another generation counts as a replacement.
    pub fn holding_for_new_key(
        &self,
        id: ComputerId,
        generation: u32,
        now: Timestamp,
    ) -> Result<Option<Unsigned>> {
        let holder = self.directory.get(id).filter(|_| self.holds_authority(id));
        let both = holder.map(|holder| vec![holder.generation(), generation]);
        both.map(|generations| self.holding(id, Step::Raise, generations, now)).transpose()
    }

    /// The next version of the document that says whether a computer is a holder.
    pub(crate) fn holding(
        &self,
        id: ComputerId,
        step: Step,
        generations: Vec<u32>,
        now: Timestamp,
    ) -> Result<Unsigned> {
        let subject = id.to_string();
        let version = step.after(self.directory.version_about::<Holding>(&subject), now);
        let role = (!generations.is_empty()).then_some(Role::Admin);
        Unsigned::about(&subject, &Holding { generations }, rank(version, role, now))
    }

    /// The user's role in the whole cluster. The `admin` of a holder is an administrator.
    pub fn role_of(&self, user: &User) -> Option<Role> {
        let home = self.home_of(user).filter(|home| self.holds_authority(*home))?;
        if user.name() == User::ADMIN {
            return Some(Role::Admin);
        }
        let grant = self.grant(home, user.name())?;
        (home != self.me.id || self.is_for_present_user(user.name(), grant)).then_some(grant.role)
    }

    /// Rights go by name, so a name that two members claim has none of the authority's.
    pub(crate) fn home_of(&self, user: &User) -> Option<ComputerId> {
        if *user.computer() == *self.me.name {
            return Some(self.me.id);
        }
        let mut claimants = self.directory.named(user.computer());
        claimants.next().filter(|_| claimants.next().is_none()).map(|member| member.id)
    }

    /// What a user of a holder was given since that computer last became one.
    pub(crate) fn grant(&self, home: ComputerId, name: &str) -> Option<&Grant> {
        let appointment = self.directory.decree_about::<Appointment>(&format!("{home}/{name}"))?;
        appointment.grant.as_ref().filter(|grant| grant.term == self.term_of(home))
    }

    /// It rises each time that a computer loses the authority.
    pub(crate) fn term_of(&self, id: ComputerId) -> u64 {
        revocations(self.directory.version_about::<Holding>(&id.to_string()))
    }

    /// Whether a grant is for the user of this computer who has the name now.
    pub(crate) fn is_for_present_user(&self, name: &str, grant: &Grant) -> bool {
        self.catalog.users.get(name).is_some_and(|it| it.created_at == Some(grant.user_since))
    }
}
