//! Granting, denying and revoking, on a queue or on a computer.

use clap::Args;
use postroad_client::{Client, Permission, QueueName, Right};
use postroad_model::RightsChange::{self, Deny, Grant, Revoke};
use serde_json::json;

use super::Answer;
use crate::failure::Outcome;

#[derive(Args)]
pub(super) struct Rights {
    /// A user (alice, alice@shop1), the users of a computer ('*@shop1') or everyone ('*')
    principal: String,
    /// read, peek, receive, send, receive-journal, manage or, on a computer, create
    #[arg(required = true, value_name = "RIGHT", value_delimiter = ',')]
    rights: Vec<Right>,
}

impl Rights {
    /// Without a queue, changes the computer's own list.
    pub(super) async fn change(
        &self,
        client: &Client,
        queue: Option<&QueueName>,
        change: RightsChange,
    ) -> Outcome<Answer> {
        let (who, rights) = (self.principal.trim(), &self.rights);
        let warnings = match (queue, change) {
            (Some(queue), Grant) => client.grant(queue, who, rights).await,
            (Some(queue), Deny) => client.deny(queue, who, rights).await,
            (Some(queue), Revoke) => client.revoke(queue, who, rights).await,
            (None, Grant) => client.grant_on_computer(who, rights).await,
            (None, Deny) => client.deny_on_computer(who, rights).await,
            (None, Revoke) => client.revoke_on_computer(who, rights).await,
        }?;
        let names = rights.iter().map(Right::to_string).collect::<Vec<_>>().join(", ");
        let place = queue.map_or(client.identity().computer.as_str(), QueueName::as_str);
        let sentence = match change {
            Grant => format!("Granted {names} on {place} to {who}."),
            Deny => format!("Denied {names} on {place} to {who}."),
            Revoke => format!("Revoked {names} on {place} from {who}."),
        };
        let item = json!({ "path": queue, "change": change, "principal": who, "rights": rights });
        Ok(Answer::done(item, sentence).with_warnings(warnings))
    }
}

pub(super) fn table(permissions: Vec<Permission>) -> Answer {
    let columns = &[("PRINCIPAL", "principal"), ("ALLOW", "allow"), ("DENY", "deny")];
    Answer::table(permissions, columns, "Only administrators have rights here.")
}
