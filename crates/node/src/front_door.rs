//! What a node does for the front doors in its process. Each request goes to the run of the
//! moment, so a front door outlives any run.

use postroad_client::{
    Client,
    front_door::{Bearer, Computer, Import, Imported, Later, Monitor, Progress},
};
use postroad_model::{Result, User, Warning};

use crate::{Node, identity::signing, run, telemetry::Page};

impl Computer for Node {
    fn name(&self) -> &str {
        self.host.name()
    }

    fn authenticate<'a>(&'a self, token: &'a str) -> Later<'a, Result<Option<Bearer>>> {
        Box::pin(async move {
            let (view, hash) = (self.run()?.views.get(), signing::hash(token));
            let Some(record) = view.catalog.user_with_token(&hash) else { return Ok(None) };
            let user = User::new(&record.name, self.name())?;
            Ok(Some(Bearer { user, revoked: Box::pin(revoked(self.clone(), hash)) }))
        })
    }

    fn client<'a>(&'a self, user: &'a User) -> Later<'a, Result<Client>> {
        Box::pin(self.host.client(user.clone()))
    }

    fn import<'a>(&'a self, user: &'a User, import: Import) -> Later<'a, Result<Imported>> {
        Box::pin(async move { self.run()?.importer.import(user.clone(), import).await })
    }

    fn progress<'a>(&'a self, user: &'a User, producer: &'a str) -> Later<'a, Result<Progress>> {
        Box::pin(async move { self.run()?.importer.progress(user, producer).await })
    }
}

/// Waits until a run, this one or a later, has no user with the token.
async fn revoked(node: Node, token_hash: String) {
    let mut runs = node.run.subscribe();
    loop {
        let run =
            runs.borrow_and_update().as_ref().map(|it| (it.changes.of_access(), it.views.clone()));
        let ends = async {
            let (mut access, views) = run?;
            let is_gone = |_: &()| views.get().catalog.user_with_token(&token_hash).is_none();
            access.wait_for(is_gone).await.ok().map(drop)
        };
        tokio::select! {
            Some(()) = ends => return,
            _ = runs.changed() => {}
        }
    }
}

impl Monitor for Node {
    fn metrics(&self) -> Later<'_, String> {
        Box::pin(async {
            let page = Page::default();
            self.host.telemetry.describe(&page);
            if let Ok(run) = self.run() {
                run.metrics.describe(&page).await;
            }
            page.into_text()
        })
    }

    fn obstacles(&self) -> Later<'_, Vec<Warning>> {
        Box::pin(async {
            match self.run() {
                Ok(run) => run.health.obstacles().await,
                Err(_) => vec![run::not_running()],
            }
        })
    }
}
