//! The replicas of the demo's head office, and the loss of their leader.

use futures_util::future::try_join_all;
use postroad_client::{Client, Draft, QueueOptions, ReplicaRole, Result};
use serde_json::json;

use super::{
    cluster::{Computer, until},
    queues::read,
    stage::Stage,
};
use crate::failure::Outcome;

const PAYMENTS: &str = "payments@hq";

/// Has the others join `hq` as its replicas, and waits until they vote.
pub(super) async fn add(hq: &Client, others: &mut [Computer]) -> Result<()> {
    let count = others.len() + 1;
    let join = async |other: &mut Computer| other.join(&hq.invite_replica(other.name).await?).await;
    try_join_all(others.iter_mut().map(join)).await?;
    until("the replicas of hq to vote", async || {
        let replicas = hq.replicas().await?;
        let voters = replicas.iter().filter(|replica| replica.role != ReplicaRole::Learner);
        Ok((voters.count() == count).then_some(()))
    })
    .await
}

/// Kills the leader while a message is on its way. Returns a client of the new leader.
pub(super) async fn fail_over(
    replicas: &mut [Computer],
    shop: &Client,
    hq: &Client,
    stage: Stage,
) -> Outcome<Client> {
    hq.create_queue(PAYMENTS, QueueOptions::new().transactional(true)).await?;
    let old = await_leader(hq, replicas, None).await?;
    let witness = Client::this_replica(&replicas[(old + 1) % replicas.len()].data).await?;

    let mut transaction = shop.transaction();
    transaction.send(PAYMENTS, Draft::new("12.50").label("payment 1"))?;
    transaction.commit().await?;
    replicas[old].kill().await;

    let new = await_leader(&witness, replicas, Some(old)).await?;
    let hq = Client::local(&replicas[new].data).await?;
    // Until then shop may send it again, so it would be too soon to count.
    until("shop to hear that the payment has arrived", async || {
        let outgoing = shop.outgoing().await?;
        Ok(outgoing.iter().all(|queue| queue.unsent + queue.unacknowledged == 0).then_some(()))
    })
    .await?;
    let arrived = read(&hq, PAYMENTS, 1).await?;
    let row = json!({
        "killed": replicas[old].name, "leader": replicas[new].name,
        "label": arrived[0].label(), "copies": arrived.len(),
    });
    let heading = "shop sends a transactional message, and just then the leader of hq is killed. It arrives once.";
    let columns = [
        ("KILLED", "killed"),
        ("NEW LEADER", "leader"),
        ("ARRIVED", "label"),
        ("COPIES", "copies"),
    ];
    stage.table("failover", heading, &[row], &columns)?;
    replicas[old].start().await?;
    Ok(hq)
}

/// The index of the leader, once it is another than `former`.
async fn await_leader(ask: &Client, replicas: &[Computer], former: Option<usize>) -> Result<usize> {
    until("the replicas of hq to elect a leader", async || {
        let leader = ask.replicas().await?.into_iter().find(|it| it.role == ReplicaRole::Leader);
        let index = leader.and_then(|leader| replicas.iter().position(|it| it.name == leader.name));
        Ok(index.filter(|_| index != former))
    })
    .await
}
