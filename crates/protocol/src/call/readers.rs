//! Calls that open and close readers.

use postroad_model::QueueName;

use super::declare::calls;

/// A reader, numbered by the client within its session.
pub type Handle = u64;

calls! {
    /// A call that the session's later requests depend on, so it is answered before they are read.
    enum ReaderCall, matched by each_reader_call;

    "open" Open {
        handle: Handle,
        queue: QueueName,
        receive: bool,
        exclusive: bool,
        /// Whether one answer may have several messages of one ordered group.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        runs: bool,
    } -> ();
    "close" Close { handle: Handle } -> ();
    "close_cursor" CloseCursor { handle: Handle, cursor: u32 } -> ();
}
