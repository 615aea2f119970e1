//! `postroad computer reidentify`, which works on the directory of a stopped computer.

use std::path::PathBuf;

use clap::Args;
use postroad_client::Warning;
use postroad_node::Reidentification;

use super::Consent;
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    logging,
    output::count,
};

#[derive(Args)]
pub(super) struct Reidentify {
    /// The new identity, from `postroad invite` on the founder
    #[arg(long, value_name = "FILE")]
    invite: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

impl Reidentify {
    pub(super) fn run(&self, context: &Context, names_others: bool) -> Outcome {
        if names_others || context.profile.is_some() || context.server.is_some() {
            return Err(Failure::usage(
                "reidentify works on the directory of a stopped computer on this machine; name that with --data",
            ));
        }
        let output = context.output;
        let prepared = Reidentification::prepare(&context.data_directory()?, &self.invite)?;
        if prepared.gives_up_authority() {
            let action = "destroy this directory's copy of the cluster's authority, which is right only for a clone of the founder";
            self.consent.obtain(output, action.to_owned())?;
        }
        logging::show_on_terminal(output);
        let done = prepared.carry_out()?;
        if done.in_doubt > 0 {
            let message = format!(
                "set aside {} that may already have been sent as {}; see system:deadletter and system:deadxact, and `postroad requeue --include-in-doubt`",
                count(done.in_doubt, "message"),
                done.former_name
            );
            output.warn(&Warning::new("in_doubt", message), None);
        }
        let sentence = format!(
            "This computer is now {}, with {} to send. Start it without the old --join, --init or --name, and give its users new profiles and tokens.",
            done.name,
            count(done.waiting, "message")
        );
        output.done(&done, sentence)
    }
}
