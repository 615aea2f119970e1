//! The flags that set the properties of a queue or a computer. Each has a `--no-` form.

use std::{str::FromStr, time::Duration};

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use postroad_client::{ComputerOptions, OrderedBy, Privacy, QueueName, QueueOptions, Uuid};

use crate::values::{duration, size};

/// A switch is given a `bool` and a value an `Option`, which its `--no-` form makes `None`.
macro_rules! property_flags {
    ($flags:ident for $options:ident {
        switches { $(#[doc = $switch_doc:literal] $switch:ident / $no_switch:ident => $turn:expr,)* }
        values { $(
            #[doc = $doc:literal] $(#[$extra:meta])*
            $value:ident / $no_value:ident $placeholder:literal: $kind:ty = $parse:expr => $set:expr,
        )* }
    }) => {
        #[derive(Args)]
        pub(super) struct $flags {
            $(
                #[doc = $switch_doc]
                #[arg(long)]
                $switch: bool,
                #[arg(long, hide = true, conflicts_with = stringify!($switch))]
                $no_switch: bool,
            )*
            $(
                #[doc = $doc]
                #[arg(long, value_name = $placeholder, value_parser = $parse)]
                $(#[$extra])*
                $value: Option<$kind>,
                #[arg(long, hide = true, conflicts_with = stringify!($value))]
                $no_value: bool,
            )*
        }

        impl $flags {
            pub(super) fn options(&self) -> $options {
                let mut options = $options::new();
                $(if self.$switch || self.$no_switch {
                    options = apply(options, self.$switch, $turn);
                })*
                $(if self.$value.is_some() || self.$no_value {
                    options = apply(options, Clone::clone(&self.$value), $set);
                })*
                options
            }
        }
    };
}

/// Tells the closures below the types of their arguments.
fn apply<O, V>(options: O, value: V, set: impl FnOnce(O, V) -> O) -> O {
    set(options, value)
}

fn ordered_by() -> impl TypedValueParser<Value = OrderedBy> {
    PossibleValuesParser::new(["group", "source"]).map(|word| {
        if word.eq_ignore_ascii_case("group") { OrderedBy::Group } else { OrderedBy::Source }
    })
}

pub(super) const NO_FORMS: &str =
    "Each property has a --no- form that turns it off or removes it, such as --no-quota.";

property_flags! {
    QueueFlags for QueueOptions {
        switches {
            /// Take only messages sent in transactions: exactly once and in order. Cannot be changed later
            transactional / no_transactional => QueueOptions::transactional,
            /// Keep a copy of each received message in QUEUE:journal
            journal / no_journal => QueueOptions::journal,
            /// Give the queue the label and type of a report queue
            report / no_report => |queue, on| if on { queue.report() } else { queue.label("").service_type(None) },
            /// Take only encrypted messages
            require_encryption / no_require_encryption => |queue, on| queue.privacy(if on { Privacy::Encrypted } else { Privacy::Either }),
            /// Take only signed messages
            require_authentication / no_require_authentication => QueueOptions::require_authentication,
        }
        values {
            /// Describe the queue, in at most 124 characters
            label / no_label "TEXT": String = String::from_str => |queue, label| queue.label(label.unwrap_or_default()),
            /// A GUID that names the kind of service behind the queue
            service_type / no_service_type "GUID": Uuid = Uuid::from_str => QueueOptions::service_type,
            /// Refuse messages when the queue and its subqueues hold this much
            quota / no_quota "SIZE": u64 = size => QueueOptions::quota,
            /// Skip journal copies when the journal holds this much
            journal_quota / no_journal_quota "SIZE": u64 = size => QueueOptions::journal_quota,
            /// Rank traffic to this public queue against other traffic on the way
            #[arg(allow_negative_numbers = true)]
            base_priority / no_base_priority "N": i16 = i16::from_str => |queue, rank| queue.base_priority(rank.unwrap_or(0)),
            /// Move a message to QUEUE:poison when this many retries have failed too
            retry_limit / no_retry_limit "N": u32 = u32::from_str => QueueOptions::retry_limit,
            /// Keep an aborted message from readers for this long
            retry_delay / no_retry_delay "D": Duration = duration => QueueOptions::retry_delay,
            /// Give readers the messages of one group, or of one source computer, one at a time and in order
            #[arg(ignore_case = true)]
            ordered_by / no_ordered_by "KEY": OrderedBy = ordered_by() => QueueOptions::ordered_by,
            /// Drop journal copies, or dead letters, at this age
            retain_age / no_retain_age "D": Duration = duration => QueueOptions::retain_age,
            /// Drop the oldest journal copies, or dead letters, past this size
            retain_size / no_retain_size "SIZE": u64 = size => QueueOptions::retain_size,
        }
    }
}

property_flags! {
    ComputerFlags for ComputerOptions {
        switches {
            /// On a router, journal the forwarded messages that ask for it (the default)
            journal_forwarded / no_journal_forwarded => ComputerOptions::journal_forwarded,
        }
        values {
            /// Where the route reports of this computer's traced messages go
            report_queue / no_report_queue "QUEUE": QueueName = QueueName::from_str => ComputerOptions::report_queue,
            /// The most that all the computer's queues may hold together
            quota / no_quota "SIZE": u64 = size => ComputerOptions::quota,
            /// The most that system:journal may hold
            journal_quota / no_journal_quota "SIZE": u64 = size => ComputerOptions::journal_quota,
            /// Refuse local sends when the dead letters take up this much
            dead_letter_quota / no_dead_letter_quota "SIZE": u64 = size => ComputerOptions::dead_letter_quota,
            /// The most that a router holds for any one other computer
            transit_quota / no_transit_quota "SIZE": u64 = size => ComputerOptions::transit_quota,
            /// Keep audit records for this long, which is at least 30d; without it, for ever
            audit_retention / no_audit_retention "D": Duration = duration => ComputerOptions::audit_retention,
        }
    }
}
