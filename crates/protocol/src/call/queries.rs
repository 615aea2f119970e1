//! Calls that the catalog and the directory answer.

use postroad_model::{
    HolderInfo, Permission, PublicQueue, QueueName, RoleInfo, Setup, TopicInfo, UserInfo, Warning,
};
use serde::{Deserialize, Serialize};

use super::declare::calls;

calls! {
    /// A call that only reads the catalog and the directory.
    enum AnyQuery, matched by each_query;

    "ping" Ping {} -> ();
    "locate" Locate { queue: QueueName } -> Located;
    "list_public_queues" ListPublicQueues {} -> Vec<PublicQueue>;
    "list_topics" ListTopics {} -> Vec<TopicInfo>;
    /// Fails if a queue of this computer would refuse the copies that the user subscribes it to.
    "check_subscriber" CheckSubscriber { queue: QueueName, topic_computer: String, transactional: bool } -> Vec<Warning>;
    /// Those of a queue or, without one, of the computer.
    "permissions" Permissions { queue: Option<QueueName> } -> Vec<Permission>;
    "list_holders" ListHolders {} -> Vec<HolderInfo>;
    "list_roles" ListRoles {} -> Vec<RoleInfo>;
    "export_setup" ExportSetup {} -> Setup;
    "list_users" ListUsers {} -> Vec<UserInfo>;
}

/// Where a queue is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Located {
    /// Its computer, unless that is the one that was asked.
    pub computer: Option<String>,
    /// A name that means the same there.
    pub queue: QueueName,
}
