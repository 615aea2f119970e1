//! What bounds the memory and time that callers can take.

/// The largest request body: the largest message, as base64 and as text at once.
pub(crate) const BODY_BYTES: usize = 16 * 1024 * 1024;
/// The most memory that the JSON of one request may take once it is parsed.
pub(crate) const PARSED_BYTES: usize = 128 * 1024 * 1024;
/// The most memory that the queue names in one batch of messages may take beside that.
pub(crate) const PARSED_NAME_BYTES: usize = 64 * 1024 * 1024;
/// The most bytes that one user keeps here, in request bodies, leases and transactions.
pub(crate) const USER_BYTES: usize = 256 * 1024 * 1024;
/// The most leases, the most readers and the most open transactions of one user.
pub(crate) const LEASES: usize = 1024;
/// The most messages in one answer.
pub(crate) const READ_MESSAGES: usize = 1000;
/// The most bytes of a message's properties in the headers of an answer.
pub(crate) const PROPERTY_HEADER_BYTES: usize = 32 * 1024;
/// The longest wait for a message, in seconds.
pub(crate) const WAIT_SECONDS: f64 = 300.0;
/// The length of a lease unless the caller chooses, in seconds.
pub(crate) const USUAL_LEASE_SECONDS: f64 = 30.0;
/// The shortest lease, in seconds.
pub(crate) const SHORTEST_LEASE_SECONDS: f64 = 0.1;
/// The longest lease, in seconds.
pub(crate) const LONGEST_LEASE_SECONDS: f64 = 12.0 * 3600.0;
/// How many of a user's latest commits can be asked for again.
pub(crate) const REMEMBERED_COMMITS: usize = 1024;
/// The most message ids in them, beside those of the latest.
pub(crate) const REMEMBERED_IDS: usize = 200_000;
