//! The metrics of the replicas, as this one sees them. A lone computer has none.

use postroad_model::ReplicaRole;

use super::switch::Replication;
use crate::telemetry::Page;

impl Replication {
    pub(crate) fn describe(&self, page: &Page) {
        let Some(replica) = self.replica() else { return };
        let report = replica.report();
        let role = report.replicas.iter().find(|it| it.here).map(|it| it.role).unwrap_or_default();
        let help = "1 for the role that this replica has.";
        let roles = page.gauge("replica_role", help, &["replica", "role"]);
        for (label, it) in [
            ("leader", ReplicaRole::Leader),
            ("follower", ReplicaRole::Follower),
            ("learner", ReplicaRole::Learner),
        ] {
            roles.with_label_values(&[replica.name(), label]).set((role == it).into());
        }
        let voters = report.replicas.iter().filter(|it| it.role != ReplicaRole::Learner).count();
        let has_leader = report.obstacle.is_none();
        for (name, help, value) in [
            (
                "replica_has_leader",
                "Whether this replica is in touch with a leader.",
                has_leader.into(),
            ),
            ("replica_voters", "How many replicas vote.", voters as u64),
            ("replica_term", "The term of the latest election.", report.term),
            ("replica_log_bytes", "The size of this replica's log.", report.log_bytes),
        ] {
            page.gauge(name, help, &[]).with_label_values(&[""; 0]).set(value as f64);
        }
        page.counter("replica_elections_total", "Leaders that this process has seen elected.", &[])
            .with_label_values(&[""; 0])
            .inc_by(report.leaders_seen as f64);
        let up =
            page.gauge("replica_up", "Whether this replica is in touch with that.", &["replica"]);
        let help = "Commits that the replica has yet to apply.";
        let lags = page.gauge("replica_lag_commits", help, &["replica"]);
        // A name's later row is that of a learner which is about to take its place.
        for other in &report.replicas {
            up.with_label_values(&[&other.name]).set(other.reachable.into());
            other.lag.inspect(|lag| lags.with_label_values(&[&other.name]).set(*lag as f64));
        }
    }
}
