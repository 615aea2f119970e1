//! The web console: its files, and the few routes that only it uses. None of this is public.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::ConnectInfo,
    http::{HeaderMap, header},
    routing::{get, post},
};
use futures_util::future::join_all;
use postroad_client::{
    AuditOrigin, AuditWay, Client, ComputerInfo, OutgoingInfo, OutgoingState, ReplicaInfo, Warning,
    front_door::Computer,
};
use postroad_model::error;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    body::{Done, Json},
    extract::Caller,
    headers::bearer,
    problem::Result,
    sessions::Sessions,
};

/// How long the map waits for a computer before it is drawn without its answer.
const SURVEY_PATIENCE: Duration = Duration::from_secs(3);
/// How long the question stays open in all, so that a session over a slow link is there for the
/// next refresh.
const SURVEY_LIMIT: Duration = Duration::from_secs(30);

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/console/", $name), $kind, include_str!(concat!("../console/", $name))),)*)*]
    };
}

/// The path, the media type and the content of each.
const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "console.css";
    "text/javascript; charset=utf-8": "actions.js" "api.js" "audit.js" "cluster.js" "computer.js" "dom.js"
        "fleet.js" "format.js" "health.js" "main.js" "message.js" "parts.js" "path.js" "queue.js" "topic.js";
};
const PAGE: (&str, &str, &str) =
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html"));

pub(crate) fn is_file(path: &str) -> bool {
    FILES.iter().chain([&PAGE]).any(|file| file.0 == path)
}

/// The page, which says nothing about the computer, and the way in.
pub(crate) fn open_routes(sessions: Arc<Sessions>, computer: Arc<dyn Computer>) -> Router {
    let sign_in =
        async move |peer: ConnectInfo<SocketAddr>, headers: HeaderMap| -> Result<Json<Value>> {
            let Some(token) = sessions.sign_in(bearer(&headers).unwrap_or_default()) else {
                let error = error!(
                    InvalidCredentials,
                    "this link has been used or has run out; run `postroad console` for a new one"
                );
                let origin = AuditOrigin::new(AuditWay::Console, Some(peer.ip()));
                return Err(computer.turn_away(origin, error).await.into());
            };
            Ok(Json(json!({ "token": token })))
        };
    let routes = Router::new().route("/console/sign-in", post(sign_in));
    FILES.iter().chain([&PAGE]).fold(routes, |routes, &(path, kind, content)| {
        routes.route(path, get(([(header::CONTENT_TYPE, kind)], content)))
    })
}

/// The routes that need a token.
pub(crate) fn routes(sessions: Arc<Sessions>) -> Router {
    let sign_out = async move |headers: HeaderMap| {
        sessions.sign_out(bearer(&headers).unwrap_or_default());
        Done
    };
    Router::new().route("/console/survey", get(survey)).route("/console/sign-out", post(sign_out))
}

#[derive(Serialize)]
struct Survey {
    computer: ComputerInfo,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Default, Serialize)]
struct Answer {
    /// Why a computer that seems reachable has told nothing.
    unanswered: Option<String>,
    problems: Vec<Warning>,
    dead_letters: u64,
    /// Only those that hold something or are paused.
    outgoing: Vec<OutgoingInfo>,
    replicas_down: Vec<ReplicaInfo>,
}

/// Asks every computer at once, which a browser's few connections could not.
async fn survey(caller: Caller) -> Result<Json<Value>> {
    let ask = |computer: ComputerInfo| {
        let (client, name) = (caller.client.clone(), computer.name.clone());
        async move {
            if !computer.reachable {
                return Survey { computer, answer: Answer::default() };
            }
            let asking = tokio::spawn(timeout(SURVEY_LIMIT, ask(client, name)));
            let unanswered = |why| Answer { unanswered: Some(why), ..Answer::default() };
            let answer = match timeout(SURVEY_PATIENCE, asking).await {
                Ok(Ok(Ok(answer))) => answer.unwrap_or_else(|error| unanswered(error.to_string())),
                _ => unanswered(format!("it took over {} s", SURVEY_PATIENCE.as_secs())),
            };
            Survey { computer, answer }
        }
    };
    let surveys = join_all(caller.client.computers().await?.into_iter().map(ask)).await;
    Ok(Json(json!({ "surveys": surveys })))
}

async fn ask(client: Client, computer: String) -> postroad_client::Result<Answer> {
    let client = client.on(&computer).await?;
    let (status, mut outgoing, plain, transactional, mut replicas_down) = tokio::try_join!(
        client.status(),
        client.outgoing(),
        client.queue("system:deadletter"),
        client.queue("system:deadxact"),
        // A computer of an older version cannot list replicas, and has none.
        async { Ok(client.replicas().await.unwrap_or_default()) },
    )?;
    replicas_down.retain(|replica| !replica.reachable);
    outgoing.retain(|queue| {
        queue.unsent + queue.unacknowledged > 0 || queue.state == OutgoingState::Paused
    });
    let dead_letters = plain.messages + transactional.messages;
    Ok(Answer {
        unanswered: None,
        problems: status.problems,
        dead_letters,
        outgoing,
        replicas_down,
    })
}
