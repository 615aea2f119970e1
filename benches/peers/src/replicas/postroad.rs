//! A computer on three replicas, with the default settings.

use std::{net::UdpSocket, path::PathBuf};

use anyhow::{Context, Result, ensure};
use postroad_client::{Client, ReplicaInfo, ReplicaRole};

use super::{
    caller::Caller,
    group::{Group, MEMBERS},
};
use crate::{
    postroad::Computer,
    server::{Server, program},
    workload::{Figures, Work},
};

pub const QUEUE: &str = "bench";
const NAMES: [&str; MEMBERS] = ["hq", "hq-2", "hq-3"];

pub struct Replicas(pub Vec<Computer>);

impl Replicas {
    pub async fn start() -> Result<Self> {
        // A replica comes back at the address that the others and the profile know.
        let listen =
            || UdpSocket::bind("127.0.0.1:0")?.local_addr().map(|free| format!("--listen {free}"));
        let mut members = vec![Computer::found(NAMES[0], &listen()?).await?];
        for name in &NAMES[1..] {
            members.push(members[0].invite_replica(name, &listen()?).await?);
        }
        let mut replicas = Self(members);
        let leader = replicas.mend().await?;
        let (leader, profile) = (&replicas.0[leader], replicas.profile());
        leader.run(&format!("queue create {QUEUE}")).await?;
        leader.run(&format!("user add till --out {}", profile.display())).await?;
        Ok(replicas)
    }

    /// The highest value that a replica has for a metric.
    pub fn highest(&self, metric: &str) -> Result<f64> {
        self.0.iter().try_fold(0.0, |highest, it| Ok(it.metric(metric)?.max(highest)))
    }

    fn profile(&self) -> PathBuf {
        self.0[0].data().with_file_name("profile")
    }
}

/// A replica's own row of `replica list`. Fails unless it sees three voters, and has no lag.
pub async fn voter(replica: &Computer) -> Result<ReplicaInfo> {
    let client = Client::this_replica(replica.data()).await?;
    let rows = client.replicas().await?;
    client.close().await;
    let votes = |row: &ReplicaInfo| row.role != ReplicaRole::Learner && row.reachable;
    ensure!(rows.len() == MEMBERS && rows.iter().all(votes), "not all vote: {rows:?}");
    rows.into_iter().find(|row| row.here && row.lag == Some(0)).context("a replica is behind")
}

impl Group for Replicas {
    type Caller = Client;

    async fn version(&self) -> Result<String> {
        let said = std::process::Command::new(program("POSTROAD")?).arg("--version").output()?;
        Ok(String::from_utf8(said.stdout)?.trim().trim_start_matches("postroad ").to_owned())
    }

    async fn leader(&self) -> Result<usize> {
        let mut leader = None;
        for (member, replica) in self.0.iter().enumerate() {
            if voter(replica).await?.role == ReplicaRole::Leader {
                leader = Some(member);
            }
        }
        leader.context("no replica leads")
    }

    async fn bench(&self, leader: usize, work: Work) -> Result<Figures> {
        self.0[leader].bench(QUEUE, &self.0[leader], work).await
    }

    async fn fill(&mut self, work: Work) -> Result<()> {
        let leader = self.mend().await?;
        let leader = &self.0[leader];
        leader.bench(&format!("{QUEUE} --only send"), leader, work).await.map(drop)
    }

    async fn depth(&self, leader: usize) -> Result<u64> {
        let shown = self.0[leader].run(&format!("queue show {QUEUE}")).await?;
        shown["messages"].as_u64().context("no count of messages")
    }

    /// The client finds the leader by itself.
    async fn caller(&self, _leader: usize) -> Result<Client> {
        Ok(Client::from_profile(self.profile(), None).await?)
    }

    fn server(&mut self, member: usize) -> &mut Option<Server> {
        &mut self.0[member].server
    }

    async fn revive(&mut self, member: usize) -> Result<()> {
        self.0[member].restart().await
    }

    async fn hand_over(&self, leader: usize) -> Result<()> {
        let next = NAMES[(leader + 1) % MEMBERS];
        self.0[leader].run(&format!("replica lead {next}")).await.map(drop)
    }
}

impl Caller for Client {
    async fn send(&mut self, key: &str, body: &[u8]) -> Result<()> {
        self.send_once(key, QUEUE, body.to_vec()).await?;
        Ok(())
    }
}
