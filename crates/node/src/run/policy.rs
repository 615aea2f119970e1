use std::sync::Arc;

use postroad_core::policy::Policy;
use postroad_model::{TraceContext, inquiry::Interests};

use crate::{Sampler, plugins::Plugins};

/// What the ledger is told of the plugins and of tracing.
pub(crate) struct Policies {
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) sampler: Sampler,
}

impl Policy for Policies {
    fn interests(&self) -> Interests {
        self.plugins.interests()
    }

    fn sample(&self, trace_id: u128, parent: Option<TraceContext>) -> bool {
        self.sampler.sample(trace_id, parent)
    }
}
