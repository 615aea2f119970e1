use std::{fmt, str::FromStr};

use crate::{Error, error, limits::TRACESTATE_BYTES};

/// The members of a `tracestate` that are longer than this are the first to be left out.
const LONG_MEMBER_BYTES: usize = 128;

/// A place in a distributed trace. Its text is a W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceContext {
    /// The trace.
    pub trace_id: u128,
    /// The span that later ones descend from.
    pub span_id: u64,
    /// Whether the trace is being recorded.
    pub sampled: bool,
}

impl TraceContext {
    /// As much of a W3C `tracestate` as a message can carry. As that standard asks, whole members
    /// are left out: long ones first, and then those at the end.
    pub fn fitting_state(state: &str) -> Option<String> {
        let mut members: Vec<_> =
            state.split(',').map(str::trim).filter(|member| !member.is_empty()).collect();
        if state.len() <= TRACESTATE_BYTES {
            return (!members.is_empty()).then(|| state.to_owned());
        }
        let mut bytes: usize = members.iter().map(|member| member.len() + 1).sum();
        for longest_kept in [LONG_MEMBER_BYTES, 0] {
            for at in (0..members.len()).rev() {
                if bytes > TRACESTATE_BYTES + 1 && members[at].len() > longest_kept {
                    bytes -= members.remove(at).len() + 1;
                }
            }
        }
        (!members.is_empty()).then(|| members.join(","))
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, u8::from(self.sampled))
    }
}

impl FromStr for TraceContext {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{text:?} is not a W3C traceparent; write 00-, 32 hex digits, -, 16 hex digits, -01"
            )
        })
    }
}

fn parse(text: &str) -> Option<TraceContext> {
    let mut fields = text.split('-');
    let mut hex = |digits: usize| {
        let field =
            fields.next().filter(|field| field.len() == digits && !field.starts_with('+'))?;
        u128::from_str_radix(field, 16).ok()
    };
    let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // Version 00 of the standard has exactly four fields. Later versions may have more.
    let well_formed = version != 0xFF && (version > 0 || fields.next().is_none());
    (well_formed && trace_id != 0 && span_id != 0).then_some(TraceContext {
        trace_id,
        span_id: span_id as u64,
        sampled: flags & 1 == 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_well_formed_traceparents_parse() {
        let good = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
        assert_eq!(good.parse::<TraceContext>().unwrap().to_string(), good);
        let zero_span = good.replace("b7ad6b7169203331", "0000000000000000");
        for bad in ["", &good[1..], &format!("{good}-00"), &zero_span] {
            assert!(bad.parse::<TraceContext>().is_err(), "{bad}");
        }
    }
}
