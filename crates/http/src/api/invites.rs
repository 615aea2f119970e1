use std::time::Duration;

use postroad_client::{EnrolmentOptions, InviteInfo, InviteOptions, Warning};
use postroad_model::refuse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::OnComputer;
use crate::{
    body::{Created, Done, Json},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

/// They belong to the section of the computers.
pub(super) fn routes(api: &mut Api) {
    api.route("POST /v1/invites", invite, "Make the invite with which one computer joins, or many");
    api.route("GET /v1/invites", list_invites, "List the invites that a holder knows of");
    api.route("DELETE /v1/invites/{invite}", revoke_invite, "Revoke an invite");
}

/// Whom to invite, by `name` or by `names`. Only a holder of the authority can.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Invite {
    /// The name of one computer.
    name: Option<String>,
    /// Lets it pass on the messages of others.
    #[serde(default)]
    router: bool,
    /// Takes the place of the member or unused invite of that name, whose key is revoked at once.
    #[serde(default)]
    replace: bool,
    /// A pattern such as `shop*`, for many computers that each make their own key.
    names: Option<String>,
    /// How many of those may join; 100 by default.
    uses: Option<u32>,
    /// For how long they may; 7 days by default.
    expires_seconds: Option<u64>,
    /// By which a set-up can choose the computer. With none, a replacement keeps those that it had.
    #[serde(default)]
    tags: Vec<String>,
}

/// A new invite.
#[derive(Serialize, JsonSchema)]
struct Invited {
    /// The text of the file for `postroad serve --join`. It is a secret.
    invite: String,
    /// For an invite with `names`, what it is revoked by.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// What to know before handing it out.
    warnings: Vec<Warning>,
}

async fn invite(
    caller: Caller,
    Query(on): Query<OnComputer>,
    Json(whom): Json<Invite>,
) -> Result<Created<Invited>> {
    let client = caller.on(on.computer.as_deref()).await?;
    let (id, made) = match whom {
        Invite { name: Some(name), names: None, uses: None, expires_seconds: None, .. } => {
            let options = InviteOptions::new().router(whom.router).replace(whom.replace);
            (None, client.invite_with_tags(&name, options, &whom.tags).await?)
        }
        Invite { names: Some(names), name: None, router: false, replace: false, .. } => {
            let expires = whom.expires_seconds.map(Duration::from_secs);
            let options = whom.tags.iter().fold(EnrolmentOptions::new(), EnrolmentOptions::tag);
            let options = whom.uses.into_iter().fold(options, EnrolmentOptions::uses);
            let options = expires.into_iter().fold(options, EnrolmentOptions::expires);
            let (info, made) = client.invite_many(&names, options).await?;
            (Some(info.id), made)
        }
        _ => refuse!(
            InvalidArgument,
            "an invite is for one computer or for many; give `name` with any of `router` and `replace`, or `names` with any of `uses` and `expires_seconds`"
        ),
    };
    Ok(Created(Invited { invite: made.text().to_owned(), id, warnings: made.warnings().to_vec() }))
}

/// The invites that a holder of the authority knows of.
#[derive(Serialize, JsonSchema)]
struct Invites {
    /// Those for many computers come first.
    invites: Vec<InviteInfo>,
}

async fn list_invites(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Invites>> {
    Ok(Json(Invites { invites: caller.on(on.computer.as_deref()).await?.invites().await? }))
}

async fn revoke_invite(
    caller: Caller,
    Path(id): Path,
    Query(on): Query<OnComputer>,
) -> Result<Done> {
    caller.on(on.computer.as_deref()).await?.revoke_invite(&id).await?;
    Ok(Done)
}
