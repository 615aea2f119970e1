/// What decides how much of its log a replica keeps for those that are behind.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// The operator's limit.
    pub budget_bytes: u64,
    /// The free space above the disk's floor, were the log empty.
    pub spare_bytes: u64,
    /// The size of a snapshot, while one is on its way or its receiver catches up.
    pub snapshot_bytes: Option<u64>,
}

impl Retention {
    /// The most to keep. Who lacks more than that gets a snapshot.
    pub fn limit_bytes(self) -> u64 {
        // The receiver of a large snapshot needs all that was committed during the transfer, or it
        // would need another.
        let wanted = self.budget_bytes.saturating_add(self.snapshot_bytes.unwrap_or(0));
        // The other half is left for messages.
        wanted.min(self.spare_bytes / 2)
    }
}
