//! The limits that an application can meet. Passing one is refused at once, by name.

/// The largest message, as measured by [`Draft::size`](crate::Draft::size).
pub const MESSAGE_BYTES: usize = 4 * 1024 * 1024;
/// What the properties of fixed size count toward a message's size.
pub const FIXED_PROPERTY_BYTES: usize = 256;
/// How much of a message's names, reason, signature and `tracestate` is part of
/// [`FIXED_PROPERTY_BYTES`]. The rest counts toward quotas and [`TRANSACTION_BYTES`], but not toward
/// [`MESSAGE_BYTES`].
pub const UNCOUNTED_NAME_BYTES: usize = 128;
/// The most properties that a sender lists beyond the fields of a [`Draft`](crate::Draft), and the
/// most that its computer adds. Their bytes count toward the size of the message.
pub const LISTED_PROPERTIES: usize = 64;
/// The most headers on one message.
pub const HEADERS: usize = 64;
/// The longest name of a header.
pub const HEADER_NAME_BYTES: usize = 128;
/// The size of all headers together: their names and text, 8 bytes for a number, and up to 5 more
/// for each.
pub const HEADERS_BYTES: usize = 16 * 1024;
/// The longest content type.
pub const CONTENT_TYPE_BYTES: usize = 255;
/// The longest correlation id.
pub const CORRELATION_BYTES: usize = 255;
/// The longest name of a group.
pub const GROUP_BYTES: usize = 255;
/// The most queues that subscribe to one topic.
pub const SUBSCRIBERS: usize = 2000;
/// The most headers that one subscriber filters by.
pub const HEADER_FILTERS: usize = 16;
/// The longest pattern.
pub const PATTERN_BYTES: usize = 255;
/// The most topics that a message passes, one feeding the next.
pub const TOPICS_IN_A_ROW: usize = 8;
/// The longest message label, in UTF-16 code units as MSMQ counts them.
pub const LABEL_CHARACTERS: usize = 249;
/// The longest queue name or queue label.
pub const QUEUE_NAME_CHARACTERS: usize = 124;
/// The longest computer name.
pub const COMPUTER_NAME_CHARACTERS: usize = 256;
/// The longest subqueue name.
pub const SUBQUEUE_NAME_CHARACTERS: usize = 32;
/// The longest user name.
pub const USER_NAME_CHARACTERS: usize = 64;
/// The most queues in one comma list.
pub const DESTINATIONS: usize = 64;
/// The most values in the JSON of one message, or of one request that carries no message.
pub const JSON_VALUES: usize = 32 * 1024;
/// The longest idempotency key.
pub const IDEMPOTENCY_KEY_BYTES: usize = 256;
/// The longest W3C `tracestate`.
pub const TRACESTATE_BYTES: usize = 512;
/// The most sends, receives and moves in one transaction.
pub const TRANSACTION_OPERATIONS: usize = 100_000;
/// The most bytes that one transaction sends, counting each queue of a comma list.
pub const TRANSACTION_BYTES: usize = 64 * 1024 * 1024;
/// The most cursors on one reader.
pub const CURSORS_PER_READER: usize = 256;
/// The most connections that one user has to a computer. The users of another computer count as one.
pub const CONNECTIONS_PER_USER: usize = 2048;
/// The most readers on one connection.
pub const READERS_PER_CONNECTION: usize = 1024;
/// The most reads that may wait at once on one reader.
pub const WAITS_PER_READER: usize = 1024;
/// The most reads that may wait at once on one connection.
pub const WAITS_PER_CONNECTION: usize = 16 * 1024;
/// The most messages that one reader holds without confirming them.
pub const LOCKS_PER_READER: usize = 2 * TRANSACTION_OPERATIONS;
/// The most routers that a message may pass on its way.
pub const HOPS: usize = 15;
