//! `postroad export` and `postroad import`.

use std::{
    io::{self, IsTerminal, Seek, SeekFrom},
    path::PathBuf,
};

use clap::Args;
use postroad_client::{
    Client, Destinations, Draft, Error, ErrorKind, NO_WAIT, QueueName, Result, Select, Sent,
    Warning,
};
use postroad_model::{ImportLine, error, refuse};
use serde_json::{Value, json};

use super::{
    BATCH_MESSAGES,
    pipeline::{Grouping, Pipeline, Receipts},
};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    input::{Input, Line, Lines},
    output::{self, Progress, count},
};

/// The longest exported line: the largest body in base64, and again as escaped text.
const LINE_BYTES: usize = 32 * 1024 * 1024;

#[derive(Args)]
pub(crate) struct Export {
    /// A queue, journal, subqueue or dead-letter queue
    queue: QueueName,
}

impl Export {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let client = context.connect().await?;
        let reader = client.open_peek(&self.queue).await?;
        let info = client.queue(&self.queue).await.ok();
        let total = info.as_ref().map(|info| info.messages);
        let mut progress = (!io::stdout().is_terminal())
            .then(|| Progress::new(context.output, "Exporting", total));
        // What arrives behind this is left out, so that a busy queue does not keep it going for ever.
        let end = reader.peek(Select::Last, NO_WAIT).await?.map(|last| last.lookup_id());
        let mut select = Select::First;
        loop {
            let mut batch = reader.peek_many(select, BATCH_MESSAGES, NO_WAIT).await?;
            batch.retain(|message| Some(message.lookup_id()) <= end);
            let Some(last) = batch.last() else { break };
            select = Select::After(last.lookup_id());
            output::print(&batch.iter().map(output::json_line).collect::<String>())?;
            progress.iter_mut().for_each(|progress| progress.advance(batch.len() as u64));
        }
        drop(progress);
        let Some(info) = info else { return Ok(()) };
        let left_out = |messages, place: String| {
            let message = format!("the export leaves out {} {place}", count(messages, "message"));
            context.output.warn(&Warning::new("not_exported", message), None);
        };
        if info.locked_messages > 0 {
            left_out(info.locked_messages, "that readers held".into());
        }
        for part in &info.subqueues {
            left_out(
                part.messages,
                format!("in the subqueue {}; export that by itself", part.name),
            );
        }
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct Import {
    /// Where the messages go
    queue: Destinations,
    /// One JSON object a line, as `export` writes [default: standard input]
    file: Option<PathBuf>,
    /// Send in transactions; needed only if the queue's computer cannot be asked whether it takes them
    #[arg(long)]
    transactional: bool,
    /// Make the import safe to repeat for a week: lines sent before are not sent again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

impl Import {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (client, output) = (context.connect().await?, context.output);
        let mut input = Input::open(self.file.as_deref())?;
        let total = check_file(&mut input)?;
        let mut lines = Lines::new(input.file, &input.name, LINE_BYTES).in_background();
        let ahead = lines.recv().await;
        let transactional = self.transactional
            || takes_transactions(&client, &self.queue, ahead.as_deref()).await?;
        let grouping = if transactional { Grouping::AsRead } else { Grouping::None };
        let to = self.queue.clone();
        let pipeline = Pipeline { client, to, grouping, key: self.idempotency_key, output };
        let mut tally =
            Tally { progress: Progress::new(output, "Importing", total), imported: 0, repeated: 0 };
        pipeline.run(ahead, lines, |line| parse(&line), &mut tally).await?;

        let Tally { progress, imported, repeated } = tally;
        drop(progress);
        let before =
            if repeated > 0 { format!("; {repeated} had been sent before") } else { String::new() };
        let sentence =
            format!("Imported {} to {}{before}.", count(imported, "message"), self.queue);
        output.done(&json!({ "imported": imported, "repeated": repeated }), sentence)
    }
}

/// Reads a file through once, so that a bad line stops the import before it has begun, and counts
/// its messages. A pipe cannot be read twice.
fn check_file(input: &mut Input) -> Outcome<Option<u64>> {
    let is_file = input.file.metadata().is_ok_and(|found| found.is_file());
    let Some(start) = input.file.stream_position().ok().filter(|_| is_file) else {
        return Ok(None);
    };
    let mut messages = 0;
    for Line { number, text } in Lines::new(&input.file, &input.name, LINE_BYTES).flatten() {
        let draft = text.and_then(|text| parse(&text));
        let located = |error: Error| {
            Error::new(error.kind(), format!("line {number}: {error}. Nothing was sent."))
        };
        messages += u64::from(draft.map_err(located)?.is_some());
    }
    let rewound = input.file.seek(SeekFrom::Start(start));
    rewound.map_err(|cause| Failure::io(format!("cannot read {} again", input.name), &cause))?;
    Ok(Some(messages))
}

/// Asks the queue. If it cannot say, the first message tells what kind of queue it came from.
async fn takes_transactions(
    client: &Client,
    to: &Destinations,
    first: Option<&[Line]>,
) -> Result<bool> {
    match client.queue(&to.queues()[0]).await {
        Ok(queue) => Ok(queue.properties.transactional),
        Err(error) if error.kind() == ErrorKind::QueueNotFound => Err(error),
        Err(_) => {
            let mut lines = first.into_iter().flatten().filter_map(|line| line.text.as_ref().ok());
            let message = lines.find_map(|text| serde_json::from_str::<Value>(text).ok());
            Ok(message.is_some_and(|message| message["transactional"] == true))
        }
    }
}

/// A blank line is no message.
fn parse(line: &str) -> Result<Option<Draft>> {
    // Old Windows tools end a file with Ctrl-Z.
    let text = line.trim_end_matches('\x1a').trim_end();
    if text.trim_start().is_empty() {
        return Ok(None);
    }
    if !(text.trim_start().starts_with('{') && text.ends_with('}')) {
        refuse!(
            InvalidArgument,
            "this is not a whole JSON object; write one message a line, as `postroad export` and `jq -c` do"
        );
    }
    let ImportLine { draft, subqueue } = serde_json::from_str(text).map_err(|cause| {
        let words = cause.to_string();
        let words = words.rsplit_once(" at line ").map_or(words.as_str(), |(words, _)| words);
        if cause.is_data() {
            return error!(InvalidArgument, "{words}");
        }
        let cure = postroad_model::text::unseen_mistake(text)
            .unwrap_or("write one JSON object a line, like {\"text\": \"two crates\"}");
        error!(InvalidArgument, "this is not JSON: {words}, at column {}; {cure}", cause.column())
    })?;
    if subqueue.is_some() {
        refuse!(InvalidArgument, "a subqueue cannot be sent to; remove the field subqueue");
    }
    draft.check().map(|()| Some(draft))
}

struct Tally {
    progress: Progress,
    imported: u64,
    repeated: u64,
}

impl Receipts for Tally {
    fn add(&mut self, _line: u64, sent: &Sent) {
        *(if sent.repeated { &mut self.repeated } else { &mut self.imported }) += 1;
        self.progress.advance(1);
    }
}
