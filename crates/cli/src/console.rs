//! `postroad console`: prints a link that signs in to the web console.

use clap::Args;
use postroad_client::{Client, Result, call};
use serde_json::json;

use crate::{context::Context, failure::Outcome};

#[derive(Args)]
pub(crate) struct Console {
    /// Where your browser reaches the computer, if through a proxy or a tunnel
    #[arg(long, value_parser = web_address)]
    url: Option<String>,
}

impl Console {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let mut url = link(&context.connect().await?).await?;
        if let (Some(base), Some(ticket)) = (self.url, url.find('#')) {
            url.replace_range(..ticket, &base);
        }
        context.output.done(&json!({ "url": url }), &url)
    }
}

/// A link that signs the client's user in, once.
pub(crate) async fn link(client: &Client) -> Result<String> {
    client.call(call::ConsoleLink {}).await
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let is_web = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    if !is_web || text.contains(['#', '?']) {
        return Err("write it like https://ops.example/postroad/");
    }
    Ok(format!("{}/", text.trim_end_matches('/')))
}
