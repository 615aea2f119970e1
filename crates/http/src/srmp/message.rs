//! Turns a request into a message, property by property.

use std::str::FromStr;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use postroad_client::{
    Acks, Bytes, Class, ComputerId, CorrelationId, Destinations, Draft, Journal, MessageId,
    QueueName, Timestamp,
};
use postroad_core::ledger::srmp::{Address, Import, Step};
use postroad_model::{Error, Result, error, text};

use super::{
    hosts::Hosts,
    multipart::{self, Part},
    xml::{Element, MSMQ, Parsed, ROUTING, SOAP, SRMP},
};

/// The longest URL, since those of queues and receipts are stored.
const URL_BYTES: usize = 2048;
/// The last second of a signed 32-bit clock, which MSMQ writes for "never".
pub(super) const NEVER: Timestamp = Timestamp::from_micros(i32::MAX as u64 * 1_000_000);

/// A request that has been understood.
#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) import: Import,
    /// What the operator should know.
    pub(super) warnings: Vec<String>,
}

pub(super) fn read(content_type: &str, entity: &Bytes, hosts: &Hosts) -> Result<Incoming> {
    let mut reading = Reading { hosts, warnings: Vec::new() };
    let import = reading.import(content_type, entity).map_err(|problem| malformed(&problem))?;
    Ok(Incoming { import, warnings: reading.warnings })
}

fn malformed(problem: &str) -> Error {
    let problem = text::harmless(problem);
    error!(InvalidArgument, "the request is not an SRMP message: {problem}; correct the sender")
}

struct Reading<'a> {
    hosts: &'a Hosts,
    warnings: Vec<String>,
}

impl Reading<'_> {
    fn import(&mut self, content_type: &str, entity: &Bytes) -> Parsed<Import> {
        let parts = multipart::parts(content_type, entity)?;
        let document = Element::document(parts[0].content)?;
        let header = document.required_in(SOAP, "Envelope")?.required_in(SOAP, "Header")?;
        let path = header.required_in(ROUTING, "path")?;
        let properties = header.required_in(SRMP, "properties")?;
        let url = path.required("to", url)?;
        let queue = path.required("to", |url| queue_on(".", queue_url(url)?.1))?;
        let expires_at = properties.required("expiresAt", time)?;
        let mut import = Import {
            queue,
            url,
            draft: Draft::default().express(true),
            id: None,
            class: Class::NORMAL,
            sent_at: properties.optional("sentAt", time)?,
            receive_by: if expires_at == NEVER { Timestamp::NEVER } else { expires_at },
            step: None,
            delivery_receipt: None,
            commitment_receipt: None,
            commitment_outcomes: Acks::NONE,
            flaw: None,
            hindrance: None,
        };
        import.draft.time_to_be_received = timer(import.sent_at, expires_at);
        let label = path.required_in(ROUTING, "action")?.text.trim_start().strip_prefix("MSMQ:");
        import.draft.label = label.unwrap_or_default().to_owned();
        import.draft.response_queue = self.response_queue(path, header.child_in(MSMQ, "Msmq"))?;
        attach(&mut import, entity, &parts[1..]);
        if let Some(services) = header.child_in(SRMP, "services") {
            self.services(&mut import, services)?;
        }
        let msmq = header.child_in(MSMQ, "Msmq");
        let understood = msmq.map_or(Ok(()), |msmq| msmq_properties(&mut import, path, msmq));
        let Some(stream) = header.child_in(SRMP, "stream") else {
            return understood.map(|()| import);
        };
        self.stream(&mut import, stream, header.required_in(MSMQ, "Msmq")?)?;
        // It must still use up its position, or the rest of its stream would wait for it.
        if let Err(problem) = understood {
            import.flaw = Some(malformed(&problem));
        }
        Ok(import)
    }

    fn response_queue(
        &mut self,
        path: &Element,
        msmq: Option<&Element>,
    ) -> Parsed<Option<Destinations>> {
        let list = msmq.map(|msmq| msmq.optional("ResponseMqf", parsed::<String>)).transpose()?;
        let names = match (list.flatten(), path.optional("rev/via", parsed::<String>)?) {
            (Some(list), _) => list.split_whitespace().map(str::to_owned).collect(),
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

    fn services(&mut self, import: &mut Import, services: &Element) -> Parsed<()> {
        import.draft.express = !services.has("durable");
        let delivery = services.optional("deliveryReceiptRequest/sendTo", url)?;
        let commitment = services.optional("commitmentReceiptRequest/sendTo", url)?;
        for (name, outcome) in [("positiveOnly", Acks::RECEIPT), ("negativeOnly", Acks::NO_RECEIPT)]
        {
            if services.has(&format!("commitmentReceiptRequest/{name}")) {
                import.commitment_outcomes = import.commitment_outcomes | outcome;
            }
        }
        // The draft asks for no acknowledgments, since receipts take their place.
        let admin_url = delivery.as_deref().or(commitment.as_deref());
        import.draft.admin_queue = admin_url.and_then(foreign_queue);
        import.delivery_receipt = delivery.and_then(|url| self.receipt_address(&url));
        import.commitment_receipt = commitment.and_then(|url| self.receipt_address(&url));
        Ok(())
    }

    fn receipt_address(&mut self, url: &str) -> Option<Address> {
        let warn = |problem| self.warnings.push(format!("a receipt is not sent: {problem}"));
        self.hosts.address(url).map_err(warn).ok()
    }

    fn stream(&mut self, import: &mut Import, stream: &Element, msmq: &Element) -> Parsed<()> {
        let (sender, number) = stream.required("streamId", |id| {
            let (sender, number) = id.strip_prefix("uid:")?.split_once('\\')?;
            Some((parsed::<ComputerId>(sender)?, parsed(number)?)).filter(|_| id.len() <= URL_BYTES)
        })?;
        let position =
            stream.required("current", |text| parsed(text).filter(|at: &u64| *at > 0))?;
        let start = stream.optional("start/sendReceiptsTo", url)?;
        let receipts_to = start.map(|url| self.hosts.address(&url)).transpose();
        // Without receipts its sender would repeat the whole stream for ever.
        import.hindrance = receipts_to.as_ref().err().map(|problem| {
            error!(InvalidConfiguration, "a transactional stream cannot begin: {problem}")
        });
        let draft = &mut import.draft;
        import.step = Some(Step {
            lane: format!("{sender}/{}", import.url.to_lowercase()),
            stream: number,
            stream_id: stream.required("streamId", parsed)?,
            position,
            previous: stream.optional("previous", parsed)?.unwrap_or(position - 1),
            receipts_to: receipts_to.unwrap_or_default(),
            usual_receipts_to: None,
            first_in_transaction: msmq.has("Eod/First"),
            last_in_transaction: msmq.has("Eod/Last"),
            awaits_outcome: draft.journal.is_negative(),
        });
        (draft.priority, draft.express) = (0, false);
        // The sender makes the dead letter. With a second one here, it might be sent again twice.
        draft.journal = match draft.journal {
            Journal::Negative => Journal::None,
            Journal::Both => Journal::Positive,
            other => other,
        };
        Ok(())
    }
}

fn msmq_properties(import: &mut Import, path: &Element, msmq: &Element) -> Parsed<()> {
    // Computers use these two between themselves, and they never enter a queue.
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

fn attach(import: &mut Import, entity: &Bytes, attachments: &[Part<'_>]) {
    let name = |part: &Part<'_>| part.id.split('@').next().unwrap_or_default().to_ascii_lowercase();
    // Like the signature that it goes with, the sender's certificate is not used.
    let wanted = attachments.iter().filter(|part| !name(part).contains("cert"));
    let (extensions, bodies): (Vec<_>, Vec<_>) = wanted.partition(|part| name(part) == "extension");
    if extensions.len() > 1 || bodies.len() > 1 {
        import.draft.body = entity.clone();
        import.flaw = Some(error!(
            UnsupportedOperation,
            "the message has attachments beside a body, an extension and a certificate, so the whole request is kept as a dead letter; send one body"
        ));
        return;
    }
    let content = |parts: Vec<&Part<'_>>| parts.first().map(|part| entity.slice_ref(part.content));
    import.draft.body = content(bodies).unwrap_or_default();
    import.draft.extension = content(extensions).unwrap_or_default();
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
