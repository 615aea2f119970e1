//! What a node does for the front doors in its process. Each request goes to the run of the
//! moment, so a front door outlives any run.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use postroad_client::{
    Client,
    front_door::{
        Bearer, Computer, Door, Import, Imported, Later, Monitor, Progress, RelayedRequest, Stream,
    },
};
use postroad_core::{
    audit::Act,
    ledger::{Management, Proposal},
    tokens::{self, KnownToken},
};
use postroad_model::{AuditOrigin, AuditWay, ComputerId, Error, Result, Timestamp, User, Warning};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    Node,
    host::{Host, Purpose},
    identity::signing,
    run,
    telemetry::Page,
};

/// How soon a token ends if the wall clock is set past its expiry.
const EXPIRY_CHECK: Duration = Duration::from_secs(60);

impl Computer for Node {
    fn name(&self) -> &str {
        self.host.name()
    }

    fn id(&self) -> ComputerId {
        self.host.keyring().member().id
    }

    fn authenticate<'a>(
        &'a self,
        token: &'a str,
        address: Option<IpAddr>,
    ) -> Later<'a, Result<Option<Bearer>>> {
        Box::pin(async move {
            let (run, hash) = (self.run()?, signing::hash(token));
            let known = run.views.get().token(&hash, self.host.clock.stamp());
            let Some(KnownToken { user, standing }) = known else { return Ok(None) };
            let (id, mut origin) = (tokens::id(&hash), AuditOrigin::new(AuditWay::Http, address));
            origin.token = Some(id.clone());
            match standing {
                Ok(standing) if standing.is_use_news => {
                    let order = Box::new(Management::UseToken(hash.clone()));
                    run.writer.propose(Proposal::Manage(user.clone(), order));
                }
                Ok(_) => {}
                Err(lapse) => {
                    let error = lapse.error(&user);
                    let act = Act::failed_sign_in(origin, Some(&user), lapse.words(), &error);
                    run.writer.record(act).await.ok();
                    return Err(error);
                }
            }
            Ok(Some(Bearer { user, id, origin, revoked: Box::pin(revoked(self.clone(), hash)) }))
        })
    }

    fn turn_away(&self, origin: AuditOrigin, error: Error) -> Later<'_, Error> {
        Box::pin(async move {
            if let Ok(run) = self.run() {
                run.writer.record(Act::failed_sign_in(origin, None, "", &error)).await.ok();
            }
            error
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

    fn is_follower(&self) -> bool {
        self.host.replication.replica().is_some() && self.run().is_err()
    }

    fn find_leader(
        &self,
        door: Door,
        peer: SocketAddr,
    ) -> Later<'_, Result<Option<Box<dyn Stream>>>> {
        Box::pin(async move {
            let Some(replica) = self.host.replication.replica() else { return Ok(None) };
            let purpose = Purpose::Request { door, peer, through: replica.name().to_owned() };
            Ok(purpose.route(&replica).await?.map(|stream| Box::new(stream) as _))
        })
    }

    fn relayed(&self, door: Door) -> mpsc::UnboundedReceiver<RelayedRequest> {
        self.host.doors.open(door)
    }

    fn until_leading(&self, leads: bool) -> Later<'_, ()> {
        let mut runs = self.runs.current.subscribe();
        Box::pin(async move { drop(runs.wait_for(|run| run.is_some() == leads).await) })
    }
}

/// Waits until the token no longer holds, in this run or a later one.
async fn revoked(node: Node, token_hash: String) {
    let mut runs = node.runs.current.subscribe();
    loop {
        let run =
            runs.borrow_and_update().as_ref().map(|it| (it.changes.of_access(), it.views.clone()));
        let ends = async {
            let (mut access, views) = run?;
            loop {
                let known = views.get().token(&token_hash, node.host.clock.stamp());
                let Some(Ok(standing)) = known.map(|it| it.standing) else { return Some(()) };
                let wait = standing.remaining.map_or(Duration::MAX, |it| it.min(EXPIRY_CHECK));
                timeout(wait, access.changed()).await.unwrap_or(Ok(())).ok()?;
            }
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
            self.host.replication.describe(&page);
            describe_process(&self.host, &page);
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
                // A follower is ready as long as it has a leader to pass requests on to.
                Err(_) => match self.host.replication.replica() {
                    Some(replica) => Vec::from_iter(replica.report().obstacle),
                    None => vec![run::not_running()],
                },
            }
        })
    }

    fn require_reader<'a>(&'a self, token: &'a str) -> Later<'a, Result<()>> {
        Box::pin(self.follower_view.require_reader(&self.host, token))
    }
}

/// The metrics that a follower has too.
fn describe_process(host: &Host, page: &Page) {
    page.gauge("info", "The computer's name and version.", &["computer", "version"])
        .with_label_values(&[host.name(), env!("CARGO_PKG_VERSION")])
        .set(1.0);
    let started = host.status.describe().started_at.since(Timestamp::default()).as_secs();
    let free = host.store.get().and_then(|store| store.free_bytes()).ok();
    let floor = Some(host.settings.disk_floor);
    for (name, help, value) in [
        ("start_time_seconds", "When the process started, in Unix time.", Some(started)),
        ("disk_free_bytes", "Free space on the store's disk.", free),
        ("disk_floor_bytes", "The free space below which new messages are refused.", floor),
    ] {
        if let Some(value) = value {
            page.gauge(name, help, &[]).with_label_values(&[""; 0]).set(value as f64);
        }
    }
}
