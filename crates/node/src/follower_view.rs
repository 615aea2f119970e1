//! Who may read a follower's metrics. They are needed most when there is no leader to ask.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use postroad_core::{Recovery, View, tokens::KnownToken};
use postroad_model::{Result, Right, Timestamp, refuse};
use tokio::sync::Mutex;

use crate::{clock::wall_time, host::Host, identity::signing, tasks::stopping};

/// Anyone can ask, and reading the catalog takes a while.
const KEPT_FOR: Duration = Duration::from_secs(2);

/// The users and rights that a follower's store showed a moment ago.
#[derive(Default)]
pub(crate) struct FollowerView(Mutex<Option<(View, Instant)>>);

impl FollowerView {
    pub(crate) async fn require_reader(&self, host: &Arc<Host>, token: &str) -> Result<()> {
        let view = self.get(host).await?;
        // A follower's steady time is not the leader's, so only the wall clock counts here.
        let stamp = (Timestamp::default(), wall_time());
        let Some(KnownToken { user, standing }) = view.token(&signing::hash(token), stamp) else {
            refuse!(
                InvalidCredentials,
                "the token is not valid on this computer; make a new one with `postroad user token NAME`"
            );
        };
        standing.map_err(|lapse| lapse.error(&user))?;
        view.require_on_computer(&user, Right::Read)
    }

    async fn get(&self, host: &Arc<Host>) -> Result<View> {
        let mut kept = self.0.lock().await;
        if let Some((view, _)) = kept.as_ref().filter(|(_, at)| at.elapsed() < KEPT_FOR) {
            return Ok(view.clone());
        }
        let (store, me) = (host.store.get()?, signing::peer(host.keyring().member()));
        let read = move || Ok(Recovery::<(), (), ()>::new(me, 0, store.state()?)?.view().clone());
        let view: Result<View> = tokio::task::spawn_blocking(read).await.map_err(|_| stopping())?;
        Ok(kept.insert((view?, Instant::now())).0.clone())
    }
}
