//! Which computer is asked about the fleet.

use clap::Args;
use postroad_client::Client;

use crate::{context::Context, failure::Outcome, values};

#[derive(Args)]
#[command(next_help_heading = "Other computers")]
pub(super) struct Holder {
    /// Do it on this holder of the authority
    #[arg(long, value_name = "NAME", value_parser = values::computer_name)]
    computer: Option<String>,
}

impl Holder {
    pub(super) async fn connect(&self, context: &Context) -> Outcome<Client> {
        let client = context.connect().await?;
        Ok(match &self.computer {
            Some(name) => client.on(name).await?,
            None => client,
        })
    }
}
