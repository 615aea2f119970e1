//! What running a case gives.

use crate::Log;

/// What came of one case.
#[derive(Debug, Default)]
pub struct Outcome {
    pub steps: Vec<Step>,
    /// Each expectation that was not met, as a sentence.
    pub failures: Vec<String>,
}

/// One call to the plugin.
#[derive(Debug, Default)]
pub struct Step {
    /// Which step of its case made the call, from 1, if the case has several.
    pub number: Option<usize>,
    /// `configure`, `admit`, `route`, `arrive` or `reports`.
    pub call: &'static str,
    /// In the words that a case would use to expect it.
    pub decision: String,
    /// A line for each edit, copy, write and metric.
    pub effects: Vec<String>,
    pub fuel: u64,
    pub log: Log,
}
