use postroad_core::policy::Policy;

/// The decisions that this computer's operator has replaced.
#[derive(Default)]
pub(crate) struct Policies {}

impl Policy for Policies {}
