//! `postroad send`.

use std::{
    ffi::OsString, fmt::Write, io::IsTerminal, os::unix::ffi::OsStringExt, path::PathBuf,
    sync::Once,
};

use clap::Args;
use postroad_client::{Client, Destinations, Draft, Result, Sent, Warning, limits};
use postroad_model::refuse;
use serde_json::json;

use super::{
    bulk::{Addressed, BulkSend, Grouping, Observer},
    draft::DraftFlags,
};
use crate::{
    context::Context,
    failure::{Outcome, Status},
    input::{Input, Lines},
    output::{self, Output, Progress},
    values,
};

#[derive(Args)]
pub(crate) struct Send {
    /// A queue or a topic, such as orders or orders@hq, or several with commas between them
    dest: Destinations,
    /// The body; without it or --file, standard input is read
    #[arg(conflicts_with_all = ["file", "lines"], allow_negative_numbers = true)]
    text: Option<OsString>,
    /// Read the body, or the lines, from this file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Send each line as a message, and print each id as soon as it is safe
    #[arg(long)]
    lines: bool,
    /// Send everything in one transaction, to a transactional queue
    #[arg(long)]
    transactional: bool,
    /// Commit after every N messages instead
    #[arg(long, value_name = "N", requires = "transactional", value_parser = values::count)]
    batch: Option<usize>,
    /// Make the command safe to repeat for a week: what was sent before is not sent again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    properties: DraftFlags,
}

impl Send {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (draft, output) = (self.properties.draft(context.output)?, context.output);
        // Before reading, so that nobody types a body for a computer that is not running.
        let client = context.connect().await?;
        let (to, key) = (self.dest, self.idempotency_key);
        let draft = match self.text {
            Some(text) => draft.body(text.into_vec()),
            None => {
                let input = Input::open(self.file.as_deref())?;
                if input.file.is_terminal() {
                    let what = if self.lines { "a message a line" } else { "the body" };
                    output.hint(format!("Type {what}, and end with Ctrl-D."));
                }
                if self.lines {
                    let batch = self.batch.unwrap_or(usize::MAX);
                    let grouping =
                        if self.transactional { Grouping::Every(batch) } else { Grouping::None };
                    let mut ids = Ids::new(output, &input);
                    let lines =
                        Lines::new(input.file, &input.name, limits::MESSAGE_BYTES).in_background();
                    let blank = Once::new();
                    let parse = |line: String| {
                        if line.is_empty() {
                            let message = "each blank line is sent as an empty message";
                            blank.call_once(|| {
                                output.warn(&Warning::new("blank_line", message), None)
                            });
                        }
                        Ok(Some(Addressed { to: to.clone(), draft: draft.clone().body(line) }))
                    };
                    return BulkSend { client, grouping, key, output }
                        .run(None, lines, parse, &mut ids)
                        .await;
                }
                with_body(draft, input)?
            }
        };
        let sent = send_one(&client, &to, draft, self.transactional, key).await?;
        sent.warnings.iter().for_each(|warning| output.warn(warning, None));
        if sent.repeated && !output.json {
            output.warn(
                &Warning::new(
                    "repeated",
                    "the key was used before, so nothing was sent; this is the first id",
                ),
                None,
            );
        }
        output.done(&json!({ "id": sent.id, "repeated": sent.repeated }), sent.id)
    }
}

fn with_body(draft: Draft, input: Input) -> Result<Draft> {
    let (properties, limit) = (draft.size() as u64, limits::MESSAGE_BYTES);
    match input.read_up_to(limit)? {
        (body, size) if size == Some(body.len() as u64) => Ok(draft.body(body)),
        (_, size) => {
            let size = size.map_or("endless".into(), |size| format!("{} bytes", size + properties));
            refuse!(
                MessageTooLarge,
                "the message is {size} and the limit is {limit} bytes (4 MiB); split it, or send a reference to the data"
            )
        }
    }
}

async fn send_one(
    client: &Client,
    to: &Destinations,
    draft: Draft,
    transactional: bool,
    key: Option<String>,
) -> Result<Sent> {
    if !transactional {
        return match key {
            Some(key) => client.send_once(key, to, draft).await,
            None => client.send(to, draft).await,
        };
    }
    let mut transaction = client.transaction();
    transaction.send(to, draft)?;
    let sent = match key {
        Some(key) => transaction.commit_once(key).await?.sent,
        None => transaction.commit().await?,
    };
    match sent.into_iter().next() {
        Some(sent) => Ok(sent),
        None => refuse!(
            InvalidArgument,
            "the idempotency key was used for a commit that sent nothing; use another"
        ),
    }
}

/// Prints the id of each line that is safe.
struct Ids {
    output: Output,
    unprinted: String,
    /// Only where the ids themselves do not show progress.
    progress: Option<Progress>,
}

impl Ids {
    fn new(output: Output, input: &Input) -> Self {
        let unseen = !std::io::stdout().is_terminal() && !input.file.is_terminal();
        let progress = unseen.then(|| Progress::new(output, "Sending", None));
        Self { output, unprinted: String::new(), progress }
    }
}

impl Observer for Ids {
    fn add(&mut self, line: u64, sent: &Sent) {
        if self.output.json {
            let item = json!({ "id": sent.id, "repeated": sent.repeated, "line": line });
            self.unprinted += &output::json_line(&item);
        } else {
            let _ = writeln!(self.unprinted, "{}", sent.id);
        }
        if let Some(progress) = &mut self.progress {
            progress.advance(1);
        }
    }

    fn flush(&mut self) -> Outcome {
        match output::print(&std::mem::take(&mut self.unprinted)) {
            // That nobody wants more ids does not mean that the other lines are unwanted.
            Err(closed) if closed.status == Status::Done => Ok(()),
            printed => printed,
        }
    }
}
