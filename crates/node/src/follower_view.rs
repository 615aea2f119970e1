//! Who may read a follower's metrics. They are needed most when there is no leader to ask.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use postroad_core::{Recovery, View};
use postroad_model::{Result, Right, User, refuse};
use tokio::sync::Mutex;

use crate::{host::Host, identity::signing, tasks::stopping};

/// Anyone can ask, and reading the catalog takes a while.
const KEPT_FOR: Duration = Duration::from_secs(2);

/// The users and rights that a follower's store showed a moment ago.
#[derive(Default)]
pub(crate) struct FollowerView(Mutex<Option<(View, Instant)>>);

impl FollowerView {
    pub(crate) async fn require_reader(&self, host: &Arc<Host>, token: &str) -> Result<()> {
        let view = self.get(host).await?;
        let Some(record) = view.catalog.user_with_token(&signing::hash(token)) else {
            refuse!(
                InvalidCredentials,
                "the token is not valid on this computer; make a new one with `postroad user token NAME`"
            );
        };
        view.require_on_computer(&User::new(&record.name, host.name())?, Right::Read)
    }

    async fn get(&self, host: &Arc<Host>) -> Result<View> {
        let mut kept = self.0.lock().await;
        if let Some((view, _)) = kept.as_ref().filter(|(_, at)| at.elapsed() < KEPT_FOR) {
            return Ok(view.clone());
        }
        let (store, me) = (host.store.get()?, signing::peer(host.keyring.member()));
        let read = move || Ok(Recovery::<(), (), ()>::new(me, 0, store.state()?)?.view().clone());
        let view: Result<View> = tokio::task::spawn_blocking(read).await.map_err(|_| stopping())?;
        Ok(kept.insert((view?, Instant::now())).0.clone())
    }
}
