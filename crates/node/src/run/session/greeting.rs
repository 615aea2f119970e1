//! Reads a client's greeting, and welcomes it here or relays it to another computer.

use std::{sync::Arc, time::Duration};

use postroad_core::{
    View,
    session::{Entrance, SignIn, identify},
};
use postroad_model::{ComputerId, Identity, Result};
use postroad_protocol::{Greeting, MAX_GREETING_BYTES};
use postroad_transport::{read_one, write_one};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use super::{
    applicant::Applicants,
    budgets::{UserBudget, UserBudgets},
    conversation::Conversations,
};
use crate::{
    identity::signing,
    replication::Replication,
    run::{handles::Latest, tunnel::Tunnels},
};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// For a greeting that may come over a slow line. A connection's first has a shorter limit as well,
/// since its client is still a stranger.
const REMOTE_GREETING_TIMEOUT: Duration = Duration::from_secs(60);

/// Where every session of a run begins.
pub(crate) struct Sessions {
    pub(crate) views: Latest<View>,
    pub(crate) replication: Arc<Replication>,
    pub(crate) budgets: UserBudgets,
    pub(crate) tunnels: Arc<Tunnels>,
    pub(crate) conversations: Conversations,
    pub(crate) applicants: Applicants,
}

/// A client that has proved who it is, and waits for its welcome.
pub(crate) struct SignedIn<S> {
    stream: S,
    sign_in: SignIn,
    budget: Arc<UserBudget>,
    /// Whether it is a front door, with many callers.
    is_shared: bool,
}

pub(crate) async fn serve(
    sessions: Arc<Sessions>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    entrance: Entrance,
) {
    if let Some(client) = sign_in(&sessions, stream, entrance).await {
        client.run(sessions).await;
    }
}

/// Reads the greeting. A client that is refused is told why.
pub(crate) async fn sign_in<S: AsyncRead + AsyncWrite + Unpin>(
    sessions: &Sessions,
    mut stream: S,
    entrance: Entrance,
) -> Option<SignedIn<S>> {
    let greeting = read_one::<Greeting>(&mut stream, MAX_GREETING_BYTES);
    let is_remote = matches!(entrance, Entrance::Network(_) | Entrance::Tunnel(_));
    let is_shared = matches!(entrance, Entrance::InProcess(_));
    let limit = if is_remote { REMOTE_GREETING_TIMEOUT } else { GREETING_TIMEOUT };
    let mut refusal = None;
    let admitted = timeout(limit, greeting).await.ok()?.and_then(|greeting| {
        let view = sessions.views.get();
        let sign_in = identify(&view, &greeting, entrance.clone(), signing::hash)
            .inspect_err(|error| refusal = entrance.refusal(&view, &greeting, error))?;
        Ok((sessions.budgets.join(sign_in.account(), &view.me.name)?, sign_in))
    });
    if let Some(act) = refusal {
        sessions.conversations.writer.record(act).await.ok();
    }
    match admitted {
        Ok((budget, sign_in)) => Some(SignedIn { stream, sign_in, budget, is_shared }),
        Err(error) => {
            answer(&mut stream, Err(error)).await;
            None
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> SignedIn<S> {
    pub(crate) async fn run(self, sessions: Arc<Sessions>) {
        let Self { mut stream, sign_in, budget, is_shared } = self;
        if let Some(target) = &sign_in.relay_to {
            let mut access = sessions.conversations.changes.of_access();
            let is_gone = |_: &()| !sign_in.credential.holds(&sessions.views.get());
            let revoked = async { drop(access.wait_for(is_gone).await) };
            return tokio::select! {
                biased;
                () = revoked => {}
                () = relay(&sessions.tunnels, stream, &sign_in, target) => {}
            };
        }
        let me = sessions.views.get().me;
        let name = me.name.to_string();
        let mut identity = Identity::new(sign_in.user.clone(), name.clone(), me.id, vec![name]);
        identity.replicas = sessions.replication.replica().map(|replica| replica.route_here());
        if answer(&mut stream, Ok(identity)).await {
            sessions.conversations.run(stream, sign_in, &budget, is_shared).await;
        }
    }
}

async fn relay(
    tunnels: &Tunnels,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    sign_in: &SignIn,
    (target, name): &(ComputerId, String),
) {
    match tunnels.open((&sign_in.user, &sign_in.origin), *target, name).await {
        Ok((tunnel, identity)) => {
            if answer(&mut stream, Ok(identity)).await {
                tunnels.splice(stream, tunnel).await;
            }
        }
        Err(error) => {
            answer(&mut stream, Err(error)).await;
        }
    }
}

/// Answers the greeting, and says whether the answer went out.
async fn answer(stream: &mut (impl AsyncWrite + Unpin), answer: Result<Identity>) -> bool {
    matches!(timeout(GREETING_TIMEOUT, write_one(stream, &answer)).await, Ok(Ok(())))
}
