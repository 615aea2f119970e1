//! Which messages a command reads and how it prints them, and `postroad peek`.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
    time::{Duration, Instant},
};

use clap::Args;
use postroad_client::{
    Correlation, FOREVER, LookupId, Message, MessageId, NO_WAIT, QueueName, Reader, Select,
};
use postroad_model::internal::Part;

use super::{BATCH_MESSAGES, STOP_GRACE};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{self, Output, span},
    signals, values,
};

/// How often a waiting `peek` looks for messages ahead of those it has shown.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(super) struct Reading {
    /// A queue, such as orders, orders@hq, orders:journal or system:deadletter
    queue: QueueName,
    /// Read the messages that are not yet due instead; receiving one cancels it
    #[arg(long)]
    scheduled: bool,
    /// How long to wait for each message [default: not at all]
    #[arg(long, value_name = "D", value_parser = values::duration)]
    wait: Option<Duration>,
    /// Read up to N messages
    #[arg(short = 'n', long, value_name = "N", group = "amount", value_parser = values::count)]
    count: Option<usize>,
    /// Read until there are no more
    #[arg(long, group = "amount")]
    all: bool,
    /// Keep reading as messages come, until interrupted
    #[arg(long, short, group = "amount")]
    follow: bool,
    /// Write only the bodies, byte for byte
    #[arg(long, conflicts_with = "lines")]
    raw: bool,
    /// Write only the bodies, each followed by a newline
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Which message")]
struct Which {
    /// The front of the queue (the default)
    #[arg(long)]
    first: bool,
    /// The end of the queue; further messages are read backward
    #[arg(long)]
    last: bool,
    /// The message with this lookup id
    #[arg(long, value_name = "ID")]
    lookup: Option<LookupId>,
    /// The message after this lookup id
    #[arg(long, value_name = "ID")]
    after: Option<LookupId>,
    /// The message before this lookup id; further messages are read backward
    #[arg(long, value_name = "ID")]
    before: Option<LookupId>,
    /// The message with this id
    #[arg(long, value_name = "ID")]
    id: Option<MessageId>,
    /// Messages with this correlation id
    #[arg(long, value_name = "ID")]
    correlation_id: Option<Correlation>,
}

impl Reading {
    pub(super) fn queue(&self) -> Outcome<QueueName> {
        values::part_of(&self.queue, self.scheduled)
    }

    pub(super) fn select(&self) -> Select {
        let Which { last, lookup, after, before, id, ref correlation_id, .. } = self.which;
        let choices = [
            last.then_some(Select::Last),
            lookup.map(Select::Lookup),
            after.map(Select::After),
            before.map(Select::Before),
            id.map(Select::Id),
            correlation_id.as_ref().map(|given| Select::Correlation(given.id())),
        ];
        choices.into_iter().flatten().next().unwrap_or_default()
    }

    pub(super) fn wanted(&self) -> usize {
        match self.count {
            _ if self.which.lookup.is_some() => 1,
            Some(count) => count,
            None if self.all || self.follow => usize::MAX,
            None => 1,
        }
    }

    /// Whether it reads however many messages there are.
    pub(super) fn is_unlimited(&self) -> bool {
        self.wanted() == usize::MAX
    }

    pub(super) fn wait(&self) -> Duration {
        self.wait.unwrap_or(if self.follow { FOREVER } else { NO_WAIT })
    }

    /// How many to ask for at once. Only a forward walk can take several.
    pub(super) fn batch(&self, select: Select, read: usize) -> usize {
        let most =
            if matches!(select, Select::First | Select::After(_)) { BATCH_MESSAGES } else { 1 };
        most.min(self.wanted() - read)
    }

    pub(super) fn form(&self, output: Output) -> Form {
        match (self.raw, self.lines, output.json) {
            (true, ..) => Form::Raw,
            (_, true, _) => Form::Lines,
            (.., true) => Form::Json,
            _ => Form::People,
        }
    }

    pub(super) fn conclude(&self, reader: &Reader, read: usize) -> Outcome {
        if read > 0 || (self.follow && self.wait.is_none()) {
            return Ok(());
        }
        let which = match (self.select(), &self.which.correlation_id) {
            // What selects a long one is only its hash.
            (_, Some(id)) => format!("with correlation id {id}"),
            (Select::Lookup(id), _) => format!("with lookup id {id}"),
            (Select::After(id), _) => format!("after lookup id {id}"),
            (Select::Before(id), _) => format!("before lookup id {id}"),
            (Select::Id(id), _) => format!("with id {id}"),
            _ => "to read".into(),
        };
        let waited = self.wait.map(|wait| format!(" after waiting {}", span(wait)));
        let (queue, kind) = match self.scheduled {
            true => (reader.queue().with_part(Part::Main), "scheduled message"),
            false => (reader.queue().clone(), "message"),
        };
        Err(Failure::no_message(format!(
            "{queue} has no {kind} {which}{}",
            waited.unwrap_or_default()
        )))
    }
}

#[derive(Args)]
pub(crate) struct Peek {
    #[command(flatten)]
    reading: Reading,
}

impl Peek {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let reading = &self.reading;
        let mut sink = Sink { form: reading.form(context.output), written: 0 };
        let queue = reading.queue()?;
        let reader = context.connect().await?.open_peek(queue).await?;
        let stop = signals::stop_request(STOP_GRACE)?;
        let peek = async {
            if reading.select() == Select::First && reading.wanted() > 1 && reading.wait() > NO_WAIT
            {
                watch(reading, &reader, &mut sink).await
            } else {
                walk(reading, &reader, &mut sink).await
            }
        };
        stop.run_until_cancelled(peek).await.transpose()?;
        reading.conclude(&reader, sink.written)
    }
}

/// Steps from one lookup id to the next.
async fn walk(reading: &Reading, reader: &Reader, sink: &mut Sink) -> Outcome {
    let start = reading.select();
    let matches = |message: &&Message| match start {
        Select::Id(id) => message.id() == id,
        Select::Correlation(id) => message.correlation_id() == Some(id),
        _ => true,
    };
    let mut select = start;
    while sink.written < reading.wanted() {
        let batch =
            reader.peek_many(select, reading.batch(select, sink.written), reading.wait()).await?;
        let Some(last) = batch.last() else { break };
        select = match start {
            Select::Last | Select::Before(_) => Select::Before(last.lookup_id()),
            _ => Select::After(last.lookup_id()),
        };
        batch.iter().filter(matches).try_for_each(|message| sink.write(message))?;
    }
    Ok(())
}

/// Also shows urgent messages that arrive ahead of those already shown. A cursor would not do:
/// it misses the ones that come while it is not waiting.
async fn watch(reading: &Reading, reader: &Reader, sink: &mut Sink) -> Outcome {
    // The last message shown of each band. Within a band, lookup ids only rise.
    let mut shown = BTreeMap::<LookupId, LookupId>::new();
    let mut idle_since = Instant::now();
    while sink.written < reading.wanted() {
        let newest = shown.last_key_value().map_or(LookupId(0), |(_, last)| *last);
        let (mut from, mut ahead_of) = (newest, rank(newest));
        while let Some(last) = reader.peek(Select::Before(ahead_of), NO_WAIT).await? {
            ahead_of = rank(last.lookup_id());
            let seen = shown.get(&ahead_of).copied().unwrap_or(ahead_of);
            if last.lookup_id() > seen {
                from = seen;
            }
        }
        let left = reading.wait().saturating_sub(idle_since.elapsed());
        let select = Select::After(from);
        let mut batch = reader
            .peek_many(select, reading.batch(select, sink.written), left.min(WATCH_INTERVAL))
            .await?;
        batch.retain(|message| Some(&message.lookup_id()) > shown.get(&rank(message.lookup_id())));
        if batch.is_empty() && left.is_zero() {
            break;
        }
        for message in batch {
            sink.write(&message)?;
            shown.insert(rank(message.lookup_id()), message.lookup_id());
            idle_since = Instant::now();
        }
    }
    Ok(())
}

/// Where the messages of the same priority begin. The top byte of a lookup id is its band.
fn rank(id: LookupId) -> LookupId {
    LookupId(id.0 & !(u64::MAX >> 8))
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    People,
    Json,
    Raw,
    Lines,
}

impl Form {
    /// What is printed for a message that follows `before` others.
    pub(super) fn render(self, message: &Message, before: usize) -> Cow<'_, [u8]> {
        match self {
            Self::Json => output::json_line(message).into_bytes().into(),
            Self::Raw => message.body()[..].into(),
            Self::Lines => [message.body().as_ref(), b"\n"].concat().into(),
            Self::People => {
                let gap = if before > 0 { "\n" } else { "" };
                [gap, &output::describe(message)].concat().into_bytes().into()
            }
        }
    }
}

/// Prints and counts what `peek` finds.
struct Sink {
    form: Form,
    written: usize,
}

impl Sink {
    fn write(&mut self, message: &Message) -> Outcome {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.form.render(message, self.written));
        written.and_then(|()| stdout.flush()).map_err(|cause| output::write_failure(&cause))?;
        self.written += 1;
        Ok(())
    }
}
