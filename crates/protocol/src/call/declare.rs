//! What a call is, and the macro that declares one.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

/// A request that travels as JSON, with the type of its answer.
pub trait Call: Serialize + DeserializeOwned {
    /// Its name on the wire, which never changes.
    const NAME: &'static str;
    type Answer: Serialize + DeserializeOwned;

    /// The JSON of an answer to this call.
    fn encode_answer(answer: Self::Answer) -> Bytes {
        serde_json::to_vec(&answer).expect("answers have only text as map keys").into()
    }
}

/// Declares a group of calls. A line gives a call's name on the wire, its struct and its answer.
///
/// The group gets an enum of its calls, and a macro that matches on that enum and compiles one
/// expression for each struct. `core` uses it to reach each call's rule, so a call without one does
/// not compile.
macro_rules! calls {
    (
        $(#[$group_doc:meta])*
        enum $group:ident, matched by $each:ident;
        $(
            $(#[$doc:meta])*
            $name:literal $call:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty),* $(,)? }
                -> $answer:ty;
        )*
    ) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            pub struct $call { $($(#[$field_doc])* pub $field: $kind),* }

            impl $crate::call::declare::Call for $call {
                const NAME: &'static str = $name;
                type Answer = $answer;
            }

            impl From<$call> for $group {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }
        )*

        $(#[$group_doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $group {
            $($call($call),)*
        }

        impl $group {
            /// Reads the call of this name, if the group has one.
            pub(crate) fn read(name: &str, json: &[u8]) -> postroad_model::Result<Option<Self>> {
                Ok(Some(match name {
                    $($name => Self::$call($crate::frame::json(json)?),)*
                    _ => return Ok(None),
                }))
            }

            #[cfg(test)]
            pub(crate) const NAMES: &[&str] = &[$($name),*];
        }

        /// Evaluates an expression with whichever call the enum holds.
        #[macro_export]
        macro_rules! $each {
            ($any:expr, |$bound:ident| $body:expr) => {
                match $any {
                    $($crate::call::$group::$call($bound) => $body,)*
                }
            };
        }
    };
}

pub(super) use calls;
