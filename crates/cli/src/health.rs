//! `postroad health`.

use std::cell::Cell;

use clap::Args;

use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    manage::{Answer, Targets},
    output::count,
};

#[derive(Args)]
#[command(
    after_help = "The exit status is 0 if the computer takes messages, even while a link is down, and 1 if not."
)]
pub(crate) struct Health {
    #[command(flatten)]
    targets: Targets,
}

impl Health {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let all_ready = Cell::new(true);
        let ask = async |client: &postroad_client::Client| {
            let health = client.health().await?;
            all_ready.set(all_ready.get() && health.ready);
            let sentence = match (health.ready, health.problems.len() as u64) {
                (true, 0) => "Healthy.".into(),
                (true, problems) => format!("Ready, with {}.", count(problems, "warning")),
                (false, _) => "Not ready.".into(),
            };
            // In JSON the problems are part of the item.
            let warnings = health.problems.iter().filter(|_| !context.output.json).cloned();
            Ok(Answer::done(&health, sentence).with_warnings(warnings))
        };
        self.targets.each(context, ask).await?;
        if all_ready.get() { Ok(()) } else { Err(Failure::quiet(Status::Failed)) }
    }
}
