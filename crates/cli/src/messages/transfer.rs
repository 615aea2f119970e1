//! `postroad export` and `postroad import`.

use std::{
    io::{self, IsTerminal, Seek, SeekFrom},
    path::PathBuf,
    str::FromStr,
};

use clap::Args;
use postroad_client::{Client, Destinations, Error, ErrorKind, Message, QueueName, Result, Sent};
use postroad_model::{ImportLine, bounded, error, internal::Part, refuse};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::bulk::{Addressed, BulkSend, Grouping, Observer};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    hints::explain,
    input::{Input, Line, Lines},
    output::{self, Progress, count},
    values,
};

/// The longest exported line: the largest body in base64, and again as escaped text.
pub(crate) const LINE_BYTES: usize = 32 * 1024 * 1024;

#[derive(Args)]
pub(crate) struct Export {
    /// A queue with its subqueues, or one subqueue, journal or dead-letter queue
    queue: QueueName,
    /// Write only the messages that are not yet due
    #[arg(long)]
    scheduled: bool,
}

#[derive(Serialize)]
struct ExportLine<'a> {
    #[serde(flatten)]
    message: &'a Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    subqueue: Option<&'a str>,
}

impl Export {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let queue = values::part_of(&self.queue, self.scheduled)?;
        let client = context.connect().await?;
        let mut export = client.open_peek(&queue).await?.export().await?;
        let total = client.queue(&queue).await.ok().map(|info| {
            let in_subqueues = info.subqueues.iter().map(|part| part.messages).sum::<u64>();
            info.messages + in_subqueues + if self.scheduled { 0 } else { info.scheduled }
        });
        let mut progress = (!io::stdout().is_terminal())
            .then(|| Progress::new(context.output, "Exporting", total));
        // A subqueue by itself is exported as a queue of its own.
        let has_subqueues = *queue.part() == Part::Main;
        let line = |message: &Message| {
            let subqueue = message.subqueue().filter(|_| has_subqueues);
            output::json_line(&ExportLine { message, subqueue })
        };
        while let batch @ [_, ..] = &export.next_batch().await?[..] {
            output::print(&batch.iter().map(line).collect::<String>())?;
            progress.iter_mut().for_each(|progress| progress.advance(batch.len() as u64));
        }
        // The queue may be purged next. Only a file can be synced.
        match rustix::fs::fdatasync(io::stdout()) {
            Ok(()) | Err(rustix::io::Errno::INVAL | rustix::io::Errno::ROFS) => Ok(()),
            Err(cause) => Err(output::write_failure(&cause.into())),
        }
    }
}

/// Where an import goes: as a send would, or to one subqueue.
#[derive(Clone)]
struct Target(Destinations);

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let subqueue = |refusal| text.parse().and_then(Destinations::subqueue).or(Err(refusal));
        text.parse().or_else(subqueue).map(Self)
    }
}

impl Target {
    /// Where a line goes that names this subqueue, or none.
    fn of(&self, subqueue: Option<&str>) -> Result<Destinations> {
        match (subqueue, self.0.queues()) {
            (None, _) => Ok(self.0.clone()),
            (Some(name), [queue]) => {
                Destinations::subqueue(queue.with_part(queue.subqueue(name.trim())?.part().clone()))
            }
            (Some(_), _) => refuse!(
                UnsupportedOperation,
                "a message for a subqueue goes to one queue at a time; import to each by itself"
            ),
        }
    }
}

#[derive(Args)]
pub(crate) struct Import {
    /// Where the messages go; those that name a subqueue go in that subqueue of it
    queue: Target,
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
        let Target(to) = &self.queue;
        let checked = check_file(&mut input, &self.queue)?;
        if let Some(subqueue) = checked.as_ref().and_then(|file| file.subqueue.as_ref()) {
            // Opening it takes the route and the right that filling it does.
            client.open(subqueue).await.map_err(|error| {
                Error::new(
                    error.kind(),
                    format!("cannot fill {subqueue}: {}. Nothing was sent.", explain(&error)),
                )
            })?;
        }
        let total = checked.map(|file| file.messages);
        let mut lines = Lines::new(input.file, &input.name, LINE_BYTES).in_background();
        let ahead = lines.recv().await;
        let transactional =
            self.transactional || takes_transactions(&client, to, ahead.as_deref()).await?;
        let grouping = if transactional { Grouping::AsRead } else { Grouping::None };
        let bulk = BulkSend { client, grouping, key: self.idempotency_key, output };
        let mut tally =
            Tally { progress: Progress::new(output, "Importing", total), imported: 0, repeated: 0 };
        bulk.run(ahead, lines, |line| parse(&line, &self.queue), &mut tally).await?;

        let Tally { progress, imported, repeated } = tally;
        drop(progress);
        let before =
            if repeated > 0 { format!("; {repeated} had been sent before") } else { String::new() };
        let sentence = format!("Imported {} to {to}{before}.", count(imported, "message"));
        output.done(&json!({ "imported": imported, "repeated": repeated }), sentence)
    }
}

#[derive(Default)]
struct Checked {
    messages: u64,
    /// One of the subqueues that they go in.
    subqueue: Option<QueueName>,
}

/// Reads a file through once, so that a bad line stops the import before it has begun. A pipe
/// cannot be read twice.
fn check_file(input: &mut Input, target: &Target) -> Outcome<Option<Checked>> {
    let is_file = input.file.metadata().is_ok_and(|found| found.is_file());
    let Some(start) = input.file.stream_position().ok().filter(|_| is_file) else {
        return Ok(None);
    };
    let mut checked = Checked::default();
    for Line { number, text } in Lines::new(&input.file, &input.name, LINE_BYTES).flatten() {
        let message = text.and_then(|text| parse(&text, target));
        let located = |error: Error| {
            Error::new(error.kind(), format!("line {number}: {error}. Nothing was sent."))
        };
        if let Some(Addressed { to, .. }) = message.map_err(located)? {
            checked.messages += 1;
            if *to.queues()[0].part() != Part::Main {
                checked.subqueue = Some(to.queues()[0].clone());
            }
        }
    }
    let rewound = input.file.seek(SeekFrom::Start(start));
    rewound.map_err(|cause| Failure::io(format!("cannot read {} again", input.name), &cause))?;
    Ok(Some(checked))
}

/// Asks the queue. If it cannot say, the first message tells what kind of queue it came from.
async fn takes_transactions(
    client: &Client,
    to: &Destinations,
    first: Option<&[Line]>,
) -> Result<bool> {
    match client.queue(to.queues()[0].with_part(Part::Main)).await {
        Ok(queue) => Ok(queue.properties.transactional),
        Err(error) if error.kind() == ErrorKind::QueueNotFound => Err(error),
        Err(_) => {
            let mut lines = first.into_iter().flatten().filter_map(|line| line.text.as_ref().ok());
            let message = lines.find_map(|text| {
                bounded::check_json(text.as_bytes(), "the message").ok()?;
                serde_json::from_str::<Value>(text).ok()
            });
            Ok(message.is_some_and(|message| message["transactional"] == true))
        }
    }
}

fn parse(line: &str, target: &Target) -> Result<Option<Addressed>> {
    let Some(ImportLine { draft, subqueue }) = exported(line)? else { return Ok(None) };
    draft.check()?;
    Ok(Some(Addressed { to: target.of(subqueue.as_deref())?, draft }))
}

/// Reads a line of an export. A blank line is no message.
pub(crate) fn exported<T: DeserializeOwned>(line: &str) -> Result<Option<T>> {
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
    bounded::check_json(text.as_bytes(), "the message")?;
    serde_json::from_str(text).map(Some).map_err(|cause| {
        let words = cause.to_string();
        let words = words.rsplit_once(" at line ").map_or(words.as_str(), |(words, _)| words);
        if cause.is_data() {
            return error!(InvalidArgument, "{words}");
        }
        let cure = postroad_model::text::unseen_mistake(text)
            .unwrap_or("write one JSON object a line, like {\"text\": \"two crates\"}");
        error!(InvalidArgument, "this is not JSON: {words}, at column {}; {cure}", cause.column())
    })
}

struct Tally {
    progress: Progress,
    imported: u64,
    repeated: u64,
}

impl Observer for Tally {
    fn add(&mut self, _line: u64, sent: &Sent) {
        *(if sent.repeated { &mut self.repeated } else { &mut self.imported }) += 1;
        self.progress.advance(1);
    }
}
