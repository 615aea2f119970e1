//! Managing who holds the cluster's authority, and who has a role.

use postroad_protocol::call;

use crate::{Client, HolderInfo, Result, Role, RoleInfo};

impl Client {
    /// The computers that hold the authority, as far as this one knows.
    pub async fn holders(&self) -> Result<Vec<HolderInfo>> {
        self.query(call::ListHolders {}).await
    }

    /// Gives the authority's key to a member, which must be reachable. Only a holder can.
    ///
    /// If this fails or is cancelled, it is safe to repeat.
    pub async fn add_holder(&self, computer: &str) -> Result<()> {
        self.call(call::AddHolder { computer: computer.to_owned() }).await
    }

    /// Takes the authority from a computer, which deletes the key when it hears of that. Its users
    /// lose their roles. Only a holder can, and to give up its own it must reach another.
    pub async fn remove_holder(&self, computer: &str) -> Result<()> {
        self.call(call::RemoveHolder { computer: computer.to_owned() }).await
    }

    /// The users who have been given a role, as far as this computer knows.
    pub async fn roles(&self) -> Result<Vec<RoleInfo>> {
        self.query(call::ListRoles {}).await
    }

    /// Gives a role over the whole cluster, in place of any other. The user is `name`, or
    /// `name@computer` for one of another holder, which must be reachable. Only a holder can.
    pub async fn grant_role(&self, user: &str, role: Role) -> Result<()> {
        self.call(call::GrantRole { user: user.to_owned(), role }).await
    }

    /// Takes a user's role away, on open connections too. Only a holder can.
    pub async fn revoke_role(&self, user: &str) -> Result<()> {
        self.call(call::RevokeRole { user: user.to_owned() }).await
    }
}
