//! Reading the audit trails of any number of computers as one.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use postroad_protocol::call::{AUDIT_RECORDS_PER_CALL, ReadAudit};

use crate::{AuditRecord, Client, Error, Result};

const COMPUTERS_AT_ONCE: usize = 32;
/// About how many records are in memory, however many computers are read.
const HELD_RECORDS: usize = 16_000;
const SMALLEST_PAGE: usize = 16;

/// Which audit records to read. The default is all of the client's computer, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditOptions {
    since: Option<Duration>,
    newest_first: bool,
    computers: Vec<String>,
    all_computers: bool,
    after: BTreeMap<String, u64>,
    page: Option<usize>,
}

impl AuditOptions {
    /// Options for all records of the client's computer.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out records that are older than this.
    #[must_use]
    pub fn since(self, age: impl Into<Option<Duration>>) -> Self {
        Self { since: age.into(), ..self }
    }

    /// Reads backward in time.
    #[must_use]
    pub fn newest_first(self, newest_first: bool) -> Self {
        Self { newest_first, ..self }
    }

    /// Reads this computer's records. It may be repeated.
    #[must_use]
    pub fn computer(mut self, name: impl Into<String>) -> Self {
        self.computers.push(name.into().to_ascii_lowercase());
        self
    }

    /// Reads those of every member of the cluster.
    #[must_use]
    pub fn all_computers(self, all_computers: bool) -> Self {
        Self { all_computers, ..self }
    }

    /// Goes on after the record with this [`id`](AuditRecord::id) and
    /// [`computer`](AuditRecord::computer). It may be given for each computer.
    #[must_use]
    pub fn after(mut self, computer: impl Into<String>, id: u64) -> Self {
        self.after.insert(computer.into(), id);
        self
    }

    /// Asks each computer for at most this many records at a time, for a reader that wants few.
    #[must_use]
    pub fn page(self, records: usize) -> Self {
        Self { page: Some(records.max(1)), ..self }
    }
}

/// Audit records, merged by time. It fetches them a page at a time.
#[derive(Debug)]
pub struct AuditTrail {
    sources: Vec<Source>,
    unasked: Vec<(String, Error)>,
    newest_first: bool,
    /// Whether the one computer's failure is the reader's.
    is_alone: bool,
}

#[derive(Debug)]
struct Source {
    client: Client,
    page: VecDeque<AuditRecord>,
    /// The call for the next page, if there may be one.
    next: Option<ReadAudit>,
}

impl Source {
    async fn fill(&mut self) -> Result<()> {
        let Some(call) = self.next.clone().filter(|_| self.page.is_empty()) else { return Ok(()) };
        self.page = self.client.query(call.clone()).await?.into();
        let last = self.page.back().filter(|_| self.page.len() == call.limit as usize);
        self.next = last.map(|last| ReadAudit { after: Some(last.id), ..call });
        Ok(())
    }
}

impl Client {
    /// Begins to read the record of administrative acts, for an administrator or a user with a role.
    ///
    /// If one computer is read, its failure is returned. Of several, those that fail are listed in
    /// [`AuditTrail::unasked`]. Cancelling it has no effect.
    ///
    /// ```no_run
    /// # use postroad_client::{AuditOptions, Client};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// let mut trail = client.audit(AuditOptions::new().all_computers(true)).await?;
    /// while let Some(record) = trail.next().await? {
    ///     println!("{} {} {}", record.at, record.action, record.target);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn audit(&self, options: AuditOptions) -> Result<AuditTrail> {
        let AuditOptions { since, newest_first, mut computers, all_computers, after, page } =
            options;
        if all_computers {
            computers = self.computers().await?.into_iter().map(|member| member.name).collect();
        } else if computers.is_empty() {
            computers.push(self.identity().computer.clone());
        }
        computers.sort();
        computers.dedup();
        let (share, is_alone) = (HELD_RECORDS / computers.len().max(1), computers.len() == 1);
        let share = share.clamp(SMALLEST_PAGE, AUDIT_RECORDS_PER_CALL as usize);
        let (limit, after) = (page.unwrap_or(share).min(share) as u32, &after);
        let open = |name: String| async move {
            let opened = async {
                let client = self.on(&name).await?;
                let after = after.get(&client.identity().computer).copied();
                let next = Some(ReadAudit { since, newest_first, after, limit });
                let mut source = Source { client, page: VecDeque::new(), next };
                source.fill().await.map(|()| source)
            };
            let opened = opened.await;
            (name, opened)
        };
        let opened: Vec<_> =
            stream::iter(computers).map(open).buffered(COMPUTERS_AT_ONCE).collect().await;
        let (sources, unasked) = Default::default();
        let mut trail = AuditTrail { sources, unasked, newest_first, is_alone };
        for (name, source) in opened {
            match source {
                Ok(source) => trail.sources.push(source),
                Err(error) => trail.give_up(name, error)?,
            }
        }
        Ok(trail)
    }
}

impl AuditTrail {
    /// The next record, or `None` at the end. Each computer's records keep their order, even if its
    /// clock was set back. Cancelling it loses no record.
    pub async fn next(&mut self) -> Result<Option<AuditRecord>> {
        for index in 0..self.sources.len() {
            if let Err(error) = self.sources[index].fill().await {
                self.give_up(self.sources[index].client.identity().computer.clone(), error)?;
                self.sources[index].next = None;
            }
        }
        let ready = self.sources.iter_mut().filter(|source| !source.page.is_empty());
        let first = match self.newest_first {
            true => ready.max_by_key(|source| source.page[0].at),
            false => ready.min_by_key(|source| source.page[0].at),
        };
        // A computer cannot put records in another's name.
        Ok(first.and_then(|Source { client, page, .. }| {
            let mut record = page.pop_front()?;
            record.computer.clone_from(&client.identity().computer);
            Some(record)
        }))
    }

    /// The computers whose records are missing, or broke off, each with the reason.
    pub fn unasked(&self) -> &[(String, Error)] {
        &self.unasked
    }

    fn give_up(&mut self, computer: String, error: Error) -> Result<()> {
        if self.is_alone {
            return Err(error);
        }
        self.unasked.push((computer, error));
        Ok(())
    }
}
