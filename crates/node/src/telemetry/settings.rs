//! Where spans go, and which messages get them.

use std::{fmt, path::PathBuf, time::Duration};

use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::trace::{self as sdk, SamplingDecision, ShouldSample};
use postroad_model::TraceContext;

/// How to export spans over OTLP.
#[derive(Clone)]
#[non_exhaustive]
pub struct Tracing {
    /// Over HTTP, a URL without a path gets `/v1/traces`.
    pub endpoint: String,
    pub protocol: Protocol,
    pub headers: Vec<(String, String)>,
    pub gzip: bool,
    /// The authorities to trust instead of the system's.
    pub certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub sampler: Sampler,
    /// Attributes of the resource, over those that the computer gives itself.
    pub resource: Vec<(String, String)>,
    /// For one attempt at an export.
    pub timeout: Duration,
    /// How long a span waits for others to fill its batch.
    pub batch_delay: Duration,
    pub batch_spans: usize,
    /// How many spans may wait. Further ones are dropped.
    pub queue_spans: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Grpc,
}

impl Tracing {
    pub fn new(endpoint: String) -> Self {
        Self {
            endpoint,
            protocol: Protocol::Http,
            headers: Vec::new(),
            gzip: false,
            certificate: None,
            client_certificate: None,
            client_key: None,
            sampler: Sampler { ratio: 1.0, follows_parent: true },
            resource: Vec::new(),
            timeout: Duration::from_secs(10),
            batch_delay: Duration::from_secs(1),
            batch_spans: 1024,
            queue_spans: 32_768,
        }
    }
}

/// Headers, and even the URL, may hold credentials.
impl fmt::Debug for Tracing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracing").field("protocol", &self.protocol).finish_non_exhaustive()
    }
}

/// Chooses the messages whose spans are recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    /// The fraction of traces that is sampled, from 0 to 1.
    pub ratio: f64,
    /// Whether a sender's `traceparent` decides, where there is one.
    pub follows_parent: bool,
}

impl Sampler {
    /// For a computer without a collector: others on the route may have one.
    pub(crate) const PARENT_ONLY: Self = Self { ratio: 0.0, follows_parent: true };

    pub(crate) fn sample(self, trace_id: u128, parent: Option<TraceContext>) -> bool {
        if let Some(parent) = parent.filter(|_| self.follows_parent) {
            return parent.sampled;
        }
        self.ratio > 0.0 && {
            let by_id = sdk::Sampler::TraceIdRatioBased(self.ratio);
            let verdict =
                by_id.should_sample(None, trace_id.into(), "", &SpanKind::Producer, &[], &[]);
            verdict.decision == SamplingDecision::RecordAndSample
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_decides_unless_a_parent_is_followed() {
        let share = |sampler: Sampler, parent: Option<bool>| {
            let evenly_spread = (0..1000).map(|n| u128::from(u64::MAX / 1000 * n + 5000));
            let parent =
                |trace_id| parent.map(|sampled| TraceContext { trace_id, span_id: 1, sampled });
            evenly_spread.filter(|id| sampler.sample(*id, parent(*id))).count()
        };
        let following = Sampler { ratio: 0.01, follows_parent: true };
        let alone = Sampler { follows_parent: false, ..following };
        let parents = [None, Some(false), Some(true)];
        assert_eq!(parents.map(|parent| share(following, parent)), [10, 0, 1000]);
        assert_eq!(parents.map(|parent| share(alone, parent)), [10, 10, 10]);
        assert_eq!(parents.map(|parent| share(Sampler::PARENT_ONLY, parent)), [0, 0, 1000]);
    }
}
