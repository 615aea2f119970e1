//! Turns a request into a message, property by property.

use std::{str::FromStr, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use postroad_client::{
    Acks, Bytes, Class, ComputerId, CorrelationId, Destinations, Draft, Journal, MessageId,
    QueueName, Timestamp,
    front_door::{Import, Sequenced, TransactionEnds},
};
use postroad_model::{
    Error, Result, error,
    limits::{DESTINATIONS, LABEL_CHARACTERS, MESSAGE_BYTES},
    text,
};

use crate::{
    hosts::{Address, Hosts},
    letter::{InStream, Letter},
    multipart::{self, Part},
    xml::{self, Element, MSMQ, NEVER, Parsed, ROUTING, SOAP, SRMP},
};

/// The most that is read of a request: a message, its envelope, and the headers of their parts.
pub(crate) const REQUEST_BYTES: usize = MESSAGE_BYTES + 2 * xml::BYTES;
/// The longest URL, since those of queues and receipts are stored.
const URL_BYTES: usize = 2048;

/// Fails only if the queue cannot be told. Any other mistake is the message's `flaw`, so that it
/// becomes a dead letter and the rest of its stream does not wait for it.
pub(crate) fn read(content_type: &str, entity: &Bytes, hosts: &Hosts) -> Result<Letter> {
    let mut reading = Reading { hosts, warnings: Vec::new(), problem: None };
    let letter = reading.letter(content_type, entity).map_err(|problem| malformed(&problem))?;
    Ok(Letter { warnings: reading.warnings, ..letter })
}

fn malformed(problem: &str) -> Error {
    let problem = text::escape_control(problem);
    error!(InvalidArgument, "the request is not an SRMP message: {problem}; correct the sender")
}

struct Reading<'a> {
    hosts: &'a Hosts,
    warnings: Vec<String>,
    /// The first thing that could not be read.
    problem: Option<String>,
}

impl Reading<'_> {
    fn letter(&mut self, content_type: &str, entity: &Bytes) -> Parsed<Letter> {
        let document = Element::document(multipart::envelope(content_type, entity)?)?;
        let header = document.required_in(SOAP, "Envelope")?.required_in(SOAP, "Header")?;
        let path = header.required_in(ROUTING, "path")?;
        let queue = path.required("to", |url| queue_on(".", queue_url(url)?.1))?;
        let mut letter = Letter::new(queue, path.required("to", url)?);
        self.tolerate(times(&mut letter.base, header));
        let action = self.tolerate(path.required_in(ROUTING, "action"));
        let label = action.and_then(|action| action.text.trim_start().strip_prefix("MSMQ:"));
        letter.base.draft.label = label.unwrap_or_default().to_owned();
        let msmq = header.child_in(MSMQ, "Msmq");
        let response_queue = self.response_queue(path, msmq);
        letter.base.draft.response_queue = self.tolerate(response_queue).flatten();
        if let Some(services) = header.child_in(SRMP, "services") {
            let understood = self.services(&mut letter, services);
            self.tolerate(understood);
        }
        if let Some(msmq) = msmq {
            self.tolerate(msmq_properties(&mut letter.base, path, msmq));
        }
        if let Some(stream) = header.child_in(SRMP, "stream") {
            let msmq = self.tolerate(header.required_in(MSMQ, "Msmq"));
            let understood = self.stream(&mut letter, stream, msmq);
            self.tolerate(understood);
        }
        // A dead letter names only one flaw. One for which its body or label was changed comes
        // first, so that nobody takes them for the originals.
        let label = fit_label(&mut letter.base.draft);
        let content = attach(&mut letter.base.draft, content_type, entity);
        let content = content.map_err(|cause| keep_request(&mut letter.base.draft, entity, &cause));
        letter.base.flaw = content.and(label).err().or(self.problem.as_deref().map(malformed));
        Ok(letter)
    }

    fn tolerate<T>(&mut self, read: Parsed<T>) -> Option<T> {
        read.map_err(|problem| self.problem.get_or_insert(problem)).ok()
    }

    fn response_queue(
        &mut self,
        path: &Element,
        msmq: Option<&Element>,
    ) -> Parsed<Option<Destinations>> {
        let list = msmq.map(|msmq| msmq.optional("ResponseMqf", parsed::<String>)).transpose()?;
        let names = match (list.flatten(), path.optional("rev/via", parsed::<String>)?) {
            // One name too many is enough to have the list refused.
            (Some(list), _) => {
                list.split_whitespace().take(DESTINATIONS + 1).map(str::to_owned).collect()
            }
            (None, Some(one)) => vec![one],
            (None, None) => return Ok(None),
        };
        let queues: Option<Vec<_>> = names.iter().map(|name| foreign_queue(name)).collect();
        let queues = queues.and_then(|queues| Destinations::new(queues).ok());
        if queues.is_none() {
            self.warnings.push(format!(
                "a response queue was left out, as {:.200} has no name in Postroad",
                names.join(",")
            ));
        }
        Ok(queues)
    }

    fn services(&mut self, letter: &mut Letter, services: &Element) -> Parsed<()> {
        letter.base.draft.express = !services.has("durable");
        let delivery = services.optional("deliveryReceiptRequest/sendTo", url)?;
        let commitment = services.optional("commitmentReceiptRequest/sendTo", url)?;
        for (name, outcome) in [("positiveOnly", Acks::RECEIPT), ("negativeOnly", Acks::NO_RECEIPT)]
        {
            if services.has(&format!("commitmentReceiptRequest/{name}")) {
                letter.commitment_outcomes = letter.commitment_outcomes | outcome;
            }
        }
        // The draft asks for no acknowledgments, since receipts take their place.
        let admin_url = delivery.as_deref().or(commitment.as_deref());
        letter.base.draft.admin_queue = admin_url.and_then(foreign_queue);
        letter.delivery_receipt = delivery.and_then(|url| self.receipt_address(&url));
        letter.commitment_receipt = commitment.and_then(|url| self.receipt_address(&url));
        Ok(())
    }

    fn receipt_address(&mut self, url: &str) -> Option<Address> {
        let warn = |problem| self.warnings.push(format!("a receipt is not sent: {problem}"));
        self.hosts.address(url).map_err(warn).ok()
    }

    fn stream(
        &mut self,
        letter: &mut Letter,
        stream: &Element,
        msmq: Option<&Element>,
    ) -> Parsed<()> {
        let (sender, number) = stream.required("streamId", |id| {
            let (sender, number) = id.strip_prefix("uid:")?.split_once('\\')?;
            Some((parsed::<ComputerId>(sender)?, parsed(number)?)).filter(|_| id.len() <= URL_BYTES)
        })?;
        let position =
            stream.required("current", |text| parsed(text).filter(|at: &u64| *at > 0))?;
        let start = self.tolerate(stream.optional("start/sendReceiptsTo", url)).flatten();
        let previous = self.tolerate(stream.optional("previous", parsed)).flatten();
        let receipts_to = start.map(|url| self.hosts.address(&url)).transpose();
        // Without receipts its sender would repeat the whole stream for ever.
        let hindrance = receipts_to.as_ref().err().map(|problem| {
            error!(InvalidConfiguration, "a transactional stream cannot begin: {problem}")
        });
        let has = |name| msmq.is_some_and(|msmq| msmq.has(name));
        let draft = &mut letter.base.draft;
        letter.stream = Some(InStream {
            sequenced: Sequenced {
                producer: format!("{sender}/{}", letter.url.to_lowercase()),
                stream: number,
                position,
                previous: previous.unwrap_or(position - 1),
                transaction: Some(TransactionEnds {
                    first: has("Eod/First"),
                    last: has("Eod/Last"),
                }),
                ..Sequenced::default()
            },
            id: stream.required("streamId", parsed)?,
            receipts_to: receipts_to.unwrap_or_default(),
            hindrance,
            wants_final_receipt: draft.journal.is_negative(),
        });
        (draft.priority, draft.express) = (0, false);
        // After a negative final receipt the sender makes its own dead letter. If there were one
        // here too, an operator might send both again.
        draft.journal = match draft.journal {
            Journal::Negative => Journal::None,
            Journal::Both => Journal::Positive,
            other => other,
        };
        Ok(())
    }
}

fn times(import: &mut Import, header: &Element) -> Parsed<()> {
    let properties = header.required_in(SRMP, "properties")?;
    import.sent_at = properties.optional("sentAt", time)?;
    let expires_at = properties.required("expiresAt", time)?;
    // The two clocks may differ, so nothing tells how long the message has been on its way.
    let counted_from = import.sent_at.unwrap_or_else(|| SystemTime::now().into());
    import.lifetime = timer(Some(counted_from), expires_at);
    import.draft.time_to_be_received = timer(import.sent_at, expires_at);
    Ok(())
}

fn msmq_properties(import: &mut Import, path: &Element, msmq: &Element) -> Parsed<()> {
    // These two classes are only for traffic between computers, and never enter a queue.
    let for_queues = |class: &Class| ![Class::ORDER_ACK, Class::PROBE].contains(class);
    import.class = msmq.required("Class", |text| parsed(text).map(Class).filter(for_queues))?;
    let computer: ComputerId = msmq.required("SourceQmGuid", parsed)?;
    let counter = path.required("id", |id| parsed(id.strip_prefix("uuid:")?.split_once('@')?.0))?;
    let is_blank = computer.0.is_nil() && counter == 1;
    import.id = (!is_blank).then_some(MessageId { computer, counter });

    let draft = &mut import.draft;
    draft.priority = msmq.required("Priority", |text| parsed(text).filter(|level| *level <= 7))?;
    draft.body_type = msmq.optional("BodyType", parsed)?.unwrap_or_default();
    // .NET's AppSpecific is signed.
    let app = |text: &str| parsed(text).or_else(|| parsed(text).map(i32::cast_unsigned));
    draft.app_specific = msmq.optional("App", app)?.unwrap_or_default();
    draft.trace = msmq.has("Trace");
    let correlation = |text: &str| STANDARD.decode(text).ok()?.try_into().ok().map(CorrelationId);
    draft.correlation_id = msmq.optional("Correlation", correlation)?.filter(|id| id.0 != [0; 20]);
    draft.time_to_reach_queue =
        msmq.optional("TTrq", time)?.and_then(|by| timer(import.sent_at, by));
    draft.journal = match (msmq.has("Journal"), msmq.has("DeadLetter")) {
        (false, false) => Journal::Auto,
        (true, false) => Journal::Positive,
        (false, true) => Journal::Negative,
        (true, true) => Journal::Both,
    };
    Ok(())
}

fn fit_label(draft: &mut Draft) -> Result<()> {
    let characters = text::characters(&draft.label);
    if characters <= LABEL_CHARACTERS {
        return Ok(());
    }
    let mut length = 0;
    draft.label.retain(|character| {
        length += character.len_utf16();
        length <= LABEL_CHARACTERS
    });
    Err(error!(
        LabelTooLong,
        "the label has {characters} characters and the limit is {LABEL_CHARACTERS}, so a dead letter has only its start; put the rest in the body or the extension"
    ))
}

/// SRMP leaves the name of a certificate's attachment open. Any name but these may be the body's.
const CERTIFICATE_NAMES: [&str; 4] = ["cert", "certificate", "sendercert", "sendercertificate"];

fn attach(draft: &mut Draft, content_type: &str, entity: &Bytes) -> Result<()> {
    let too_large = || {
        error!(
            MessageTooLarge,
            "the message is over 4 MiB; split it, or send a reference to the data"
        )
    };
    let parts = multipart::parts(content_type, entity).map_err(|problem| {
        if entity.len() < REQUEST_BYTES { malformed(problem) } else { too_large() }
    })?;
    let name = |part: &Part<'_>| part.id.split('@').next().unwrap_or_default().to_ascii_lowercase();
    // Like the signature that it goes with, the sender's certificate is not used.
    let wanted = parts[1..].iter().filter(|part| !CERTIFICATE_NAMES.contains(&&*name(part)));
    let (extensions, bodies): (Vec<_>, Vec<_>) = wanted.partition(|part| name(part) == "extension");
    if extensions.len() > 1 || bodies.len() > 1 {
        return Err(error!(
            UnsupportedOperation,
            "the message has attachments beside a body, an extension and a certificate; send one body"
        ));
    }
    let content = |parts: Vec<&Part<'_>>| parts.first().map(|part| entity.slice_ref(part.content));
    draft.body = content(bodies).unwrap_or_default();
    draft.extension = content(extensions).unwrap_or_default();
    if draft.size() > MESSAGE_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Makes the request itself the body, since a piece of the real body could pass for all of it.
fn keep_request(draft: &mut Draft, entity: &Bytes, cause: &Error) -> Error {
    (draft.body, draft.extension) = (Bytes::new(), Bytes::new());
    draft.body = entity.slice(..entity.len().min(MESSAGE_BYTES - draft.size()));
    let kept = if draft.body.len() < entity.len() { "start of the" } else { "whole" };
    Error::new(cause.kind(), format!("{cause}. A dead letter has the {kept} request as its body"))
}

/// Splits a queue's URL into its host and its path.
fn queue_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once(':')?;
    ["http", "https"].iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
    let (authority, path) = rest.trim_start_matches(['/', '\\']).split_once(['/', '\\'])?;
    let without_port = authority.rsplit_once(':').filter(|(_, port)| parsed::<u16>(port).is_some());
    Some((without_port.map_or(authority, |(host, _)| host), path.split('?').next()?))
}

/// The queue at a path such as `msmq/private$/orders`. The virtual directory may have any name.
fn queue_on(host: &str, path: &str) -> Option<QueueName> {
    let path = percent_decode_str(path).decode_utf8().ok()?;
    let mut segments = path.rsplit(['/', '\\']);
    let (name, before) = (segments.next()?, segments.next()?);
    let private = if before.eq_ignore_ascii_case("private$") { "private$\\" } else { "" };
    sendable(&format!("DIRECT=OS:{host}\\{private}{name}"))
}

/// A queue that the sender named for answers. A URL becomes the direct name of the same queue.
fn foreign_queue(name: &str) -> Option<QueueName> {
    let name = name.strip_prefix("MSMQ:").unwrap_or(name);
    let direct = name.split_once('=').filter(|(word, _)| word.eq_ignore_ascii_case("DIRECT"));
    match queue_url(direct.map_or(name, |(_, rest)| rest)) {
        Some((host, path)) => queue_on(host, path),
        None => sendable(name),
    }
}

fn sendable(name: &str) -> Option<QueueName> {
    parsed(name).filter(|queue: &QueueName| Destinations::new([queue.clone()]).is_ok())
}

fn timer(sent_at: Option<Timestamp>, deadline: Timestamp) -> Option<std::time::Duration> {
    sent_at.filter(|_| deadline != NEVER).map(|sent_at| deadline.since(sent_at))
}

fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn url(text: &str) -> Option<String> {
    (text.len() <= URL_BYTES).then(|| text.to_owned())
}

fn time(text: &str) -> Option<Timestamp> {
    parsed(&format!("{}Z", text.trim_end_matches('Z')))
}
