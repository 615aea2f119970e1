//! The session in which a follower answers by itself, for its data directory.

use std::time::Duration;

use bytes::Bytes;
use postroad_core::audit::Deed;
use postroad_model::{Error, Identity, Result, User, error, refuse};
use postroad_protocol::{
    Greeting, MAX_GREETING_BYTES, Reply, Request, RequestId,
    call::{self, AnyCall, AnyTask, Call, ManagementCall},
};
use postroad_replica::{Replica, Site};
use postroad_transport::{read_one, write_one};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use super::purpose::{Purpose, Way};
use crate::{
    maintenance::{Snapshot, left_acts},
    tasks::stopping,
};

/// A backup must be possible without a leader.
const LEADER_PATIENCE: Duration = Duration::from_secs(3);

/// For a client whose greeting has been read.
pub(super) async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    replica: &Replica,
    site: &Site,
) {
    let (me, mut snapshot) = (site.tls.member(), None);
    let serving = async {
        let admin = User::new(User::ADMIN, &me.name)?;
        let identity = Identity::new(admin, me.name.clone(), me.id, vec![me.name.clone()]);
        write_one(&mut stream, &Ok::<_, Error>(identity)).await?;
        loop {
            let (id, request): (RequestId, Request) =
                read_one(&mut stream, MAX_GREETING_BYTES).await?;
            let answer = match task(request) {
                Some(AnyTask::ListReplicas(_)) => {
                    Ok(call::ListReplicas::encode_answer(replica.report().replicas))
                }
                Some(AnyTask::Snapshot(_)) => take_snapshot(replica, site, &mut snapshot).await,
                _ => Err(error!(
                    UnsupportedOperation,
                    "only the leader can do this; connect as usual"
                )),
            };
            for reply in Reply::answering(answer, false) {
                write_one(&mut stream, &(id, reply)).await?;
            }
        }
    };
    let Err::<std::convert::Infallible, Error>(error) = serving.await;
    tracing::debug!("a session with this follower ended: {error}");
}

fn task(request: Request) -> Option<AnyTask> {
    let Request::Call(raw) = request else { return None };
    match raw.read().ok()? {
        AnyCall::Management(asked) => match asked.call {
            ManagementCall::Task(task) => Some(task),
            _ => None,
        },
        _ => None,
    }
}

/// Keeps a snapshot until the session ends, or takes another.
async fn take_snapshot(
    replica: &Replica,
    site: &Site,
    kept: &mut Option<Snapshot>,
) -> Result<Bytes> {
    if !replica.catch_up().await {
        refuse!(
            Busy,
            [ListReplicas],
            "no backup was made, as this replica is behind the others; wait, or use one without lag"
        );
    }
    let store = site.store.get()?;
    if !matches!(timeout(LEADER_PATIENCE, note_backup(replica)).await, Ok(Some(()))) {
        let deed = Deed::new("backup", "").detail(format_args!("of replica {}", replica.name()));
        let act = left_acts::offline(&site.tls.member().name, deed)?;
        store.path().parent().inspect(|data| left_acts::leave(data, &act));
    }
    let taken = tokio::task::spawn_blocking(move || Snapshot::take(&store)).await;
    let snapshot = kept.insert(taken.map_err(|_| stopping())??);
    Ok(call::Snapshot::encode_answer(snapshot.name.clone()))
}

/// Has the leader write the audit record.
async fn note_backup(replica: &Replica) -> Option<()> {
    let mut leader = Purpose::Session(Way::DataDirectory).route(replica).await.ok()??;
    write_one(&mut leader, &Greeting::default()).await.ok()?;
    read_one::<Result<Identity>>(&mut leader, MAX_GREETING_BYTES).await.ok()?.ok()?;
    let note = call::NoteBackup { replica: replica.name().to_owned() };
    write_one(&mut leader, &(0, Request::call(&note))).await.ok()?;
    let (_, reply): (RequestId, Reply) = read_one(&mut leader, MAX_GREETING_BYTES).await.ok()?;
    matches!(reply, Reply::Answer(_)).then_some(())
}
