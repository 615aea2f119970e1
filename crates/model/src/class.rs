use std::fmt;

/// What a message is: an application's, a report, an acknowledgment, or a failure and its cause.
///
/// The values are MSMQ's.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Class(pub u16);

macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident $name:literal $value:literal,)*) => {
        impl Class {
            $($(#[$doc])* pub const $class: Self = Self($value);)*

            /// Every class that this version knows.
            pub const ALL: &[Self] = &[$(Self::$class),*];

            /// MSMQ's name for the class, in lower case.
            pub fn name(self) -> &'static str {
                match self.0 {
                    $($value => $name,)*
                    _ => "unknown",
                }
            }
        }
    };
}

classes! {
    /// An application's message.
    NORMAL "normal" 0x0000,
    /// A route report or a conflict report.
    REPORT "report" 0x0001,
    /// The message reached its queue.
    ACK_REACH_QUEUE "ack_reach_queue" 0x0002,
    /// A notice, by which one computer tells another what became of its transactional messages.
    /// It is never seen in a queue.
    ORDER_ACK "order_ack" 0x00FF,
    /// A test message that follows a route and enters no queue.
    PROBE "probe" 0x0100,
    /// The message was received.
    ACK_RECEIVE "ack_receive" 0x4000,
    /// The destination queue does not exist.
    NACK_BAD_DST_Q "nack_bad_dst_q" 0x8000,
    /// Purged from an outgoing queue.
    NACK_PURGED "nack_purged" 0x8001,
    /// A timer ran out before the message reached its queue.
    NACK_REACH_QUEUE_TIMEOUT "nack_reach_queue_timeout" 0x8002,
    /// The destination queue's quota had no room.
    NACK_Q_EXCEED_QUOTA "nack_q_exceed_quota" 0x8003,
    /// The sender lacks the right to send.
    NACK_ACCESS_DENIED "nack_access_denied" 0x8004,
    /// The route has too many hops.
    NACK_HOP_COUNT_EXCEEDED "nack_hop_count_exceeded" 0x8005,
    /// The signature is wrong, or missing where one is required.
    NACK_BAD_SIGNATURE "nack_bad_signature" 0x8006,
    /// The body cannot be decrypted, or its encryption does not suit the queue.
    NACK_BAD_ENCRYPTION "nack_bad_encryption" 0x8007,
    /// A transactional message was sent to a queue that is not.
    NACK_NOT_TRANSACTIONAL_Q "nack_not_transactional_q" 0x8009,
    /// A message that is not transactional was sent to a queue that is.
    NACK_NOT_TRANSACTIONAL_MSG "nack_not_transactional_msg" 0x800A,
    /// A routing plugin rejected the message, or failed on it.
    NACK_PLUGIN_REFUSED "nack_plugin_refused" 0x8100,
    /// The message depends on something that only a newer version knows, such as a property.
    NACK_UNSUPPORTED "nack_unsupported" 0x8101,
    /// The queue was deleted with the message in it.
    NACK_Q_DELETED "nack_q_deleted" 0xC000,
    /// Purged from the destination queue.
    NACK_Q_PURGED "nack_q_purged" 0xC001,
    /// The time to be received ran out in the destination queue.
    NACK_RECEIVE_TIMEOUT "nack_receive_timeout" 0xC002,
    /// The time to be received ran out with no word from the target.
    NACK_RECEIVE_TIMEOUT_AT_SENDER "nack_receive_timeout_at_sender" 0xC003,
    /// The receiver rejected the message.
    NACK_RECEIVE_REJECTED "nack_receive_rejected" 0xC004,
}

impl Class {
    /// Whether the class tells of a failure.
    pub fn is_negative(self) -> bool {
        self.0 & 0x8000 != 0
    }

    /// Whether the class tells of something that happened after arrival.
    pub fn concerns_receipt(self) -> bool {
        self.0 & 0x4000 != 0
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
