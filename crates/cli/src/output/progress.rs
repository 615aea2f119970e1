//! Progress of a long command, shown on a terminal and nowhere else.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::Output;

/// Work that ends sooner than this never draws a bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// Counts messages on standard error, and clears its line when dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    appears_at: Option<Instant>,
}

impl Progress {
    pub(crate) fn new(output: Output, doing: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{prefix} {wide_bar} {human_pos}/{human_len} messages, {eta} left",
            None => "{prefix} {spinner} {human_pos} messages",
        };
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_prefix(doing)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, appears_at: (!output.json).then(|| Instant::now() + PATIENCE) }
    }

    pub(crate) fn advance(&mut self, messages: u64) {
        if self.appears_at.take_if(|moment| *moment <= Instant::now()).is_some() {
            // This target draws nothing unless standard error is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(messages);
    }
}
