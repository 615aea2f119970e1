//! What the server keeps for a user between requests.

pub(crate) mod held;
pub(crate) mod reading;
pub(crate) mod transactions;

use std::sync::Arc;

use postroad_client::Client;

use self::{held::Held, reading::OpenReader, transactions::Transactions};
use crate::{leases::Leases, memory::Budget, problem::Result};

/// One user's connection and leases. No other user can name them.
pub(crate) struct Account {
    pub(crate) client: Client,
    pub(crate) held: Held,
    pub(crate) readers: Leases<OpenReader>,
    pub(crate) transactions: Transactions,
    pub(crate) memory: Arc<Budget>,
}

impl Account {
    pub(crate) fn new(client: Client) -> Self {
        let memory = Arc::new(Budget::new(client.identity().user.clone()));
        Self {
            held: Held::new(memory.clone()),
            readers: Leases::new("reader"),
            transactions: Transactions::new(client.clone(), memory.clone()),
            client,
            memory,
        }
    }

    /// The client for managing `computer`, which is the user's own if none is named.
    pub(crate) async fn on(&self, computer: Option<&str>) -> Result<Client> {
        Ok(self.client.on(computer.unwrap_or(".")).await?)
    }
}
