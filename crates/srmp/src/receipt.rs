//! Writes receipts, each an envelope of its own.

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_client::{Class, ComputerId, Message, MessageId, Timestamp};
use postroad_core::ledger::srmp::{Receipt, StreamRecord};
use quick_xml::escape::partial_escape;

use crate::{
    message::NEVER,
    xml::{MSMQ, ROUTING, SOAP, SRMP},
};

const STREAM_LABEL: &str = "QM Ordering Ack";

struct Envelope<'a> {
    id: MessageId,
    label: &'a str,
    to: &'a str,
    /// The URL of the queue that the receipt comes from.
    queue: &'a str,
    sent_at: Timestamp,
    class: Class,
    /// The receipt's own headers.
    headers: String,
    /// The message that it tells of, if it is about one.
    about: Option<MessageId>,
}

/// Confirms all that a stream has brought so far.
pub(crate) fn of_stream(from: ComputerId, to: &str, queue: &str, lane: &StreamRecord) -> String {
    Envelope {
        // Should it repeat a recent one, the sender drops the receipt and asks again.
        id: MessageId { computer: from, counter: rand::random() },
        label: STREAM_LABEL,
        to,
        queue,
        sent_at: std::time::SystemTime::now().into(),
        class: Class::ORDER_ACK,
        headers: stream_header(&lane.stream_id, lane.position),
        about: None,
    }
    .write()
}

/// Tells what became of one message. `queued` is the message that holds `receipt`.
pub(crate) fn of_message(queued: &Message, receipt: &Receipt) -> String {
    let (class, at, id) = (known_class(queued.class()), time(queued.sent_at()), uuid(receipt.id));
    let outcome = if class == Class::ACK_REACH_QUEUE {
        format!("<deliveryReceipt><receivedAt>{at}</receivedAt><id>{id}</id></deliveryReceipt>")
    } else {
        let decision = if class.is_negative() { "negative" } else { "positive" };
        format!(
            "<commitmentReceipt><decidedAt>{at}</decidedAt><decision>{decision}</decision><id>{id}</id></commitmentReceipt>"
        )
    };
    let stream = receipt.stream.as_ref().map(|(id, position)| stream_header(id, *position));
    Envelope {
        id: queued.id(),
        label: if stream.is_some() { STREAM_LABEL } else { queued.label() },
        to: &receipt.to.url,
        queue: &receipt.url,
        sent_at: queued.sent_at(),
        class,
        headers: stream.unwrap_or_default() + &outcome,
        about: Some(receipt.id),
    }
    .write()
}

/// A sender ignores a receipt of a class that it does not know, and would keep its copy for ever.
/// To all of them, any other way to leave a queue unreceived is a purge.
fn known_class(class: Class) -> Class {
    match class {
        Class::ACK_REACH_QUEUE
        | Class::ACK_RECEIVE
        | Class::NACK_Q_DELETED
        | Class::NACK_RECEIVE_TIMEOUT => class,
        _ => Class::NACK_Q_PURGED,
    }
}

impl Envelope<'_> {
    fn write(self) -> String {
        let [label, to, queue] = [self.label, self.to, self.queue].map(text);
        let (id, sent_at, never) = (uuid(self.id), time(self.sent_at), time(NEVER));
        let (class, source, headers) = (self.class.0, self.id.computer, self.headers);
        let correlation = (self.about)
            .map(|id| format!("<Correlation>{}</Correlation>", STANDARD.encode(id.to_bytes())))
            .unwrap_or_default();
        format!(
            "<se:Envelope xmlns:se=\"{SOAP}\" xmlns=\"{SRMP}\"><se:Header>\
             <path xmlns=\"{ROUTING}\" se:mustUnderstand=\"1\"><action>MSMQ:{label}</action>\
             <to>{to}</to><rev><via>{queue}</via></rev><id>{id}</id></path>\
             <properties se:mustUnderstand=\"1\"><expiresAt>{never}</expiresAt>\
             <sentAt>{sent_at}</sentAt></properties>{headers}\
             <Msmq xmlns=\"{MSMQ}\"><Class>{class}</Class><Priority>0</Priority>{correlation}\
             <BodyType>0</BodyType><SourceQmGuid>{source}</SourceQmGuid><TTrq>{never}</TTrq></Msmq>\
             </se:Header><se:Body></se:Body></se:Envelope>"
        )
    }
}

fn stream_header(id: &str, position: u64) -> String {
    format!(
        "<streamReceipt><streamId>{}</streamId><lastOrdinal>{position}</lastOrdinal></streamReceipt>",
        text(id)
    )
}

fn text(raw: &str) -> String {
    let is_foreign_to_xml = |c: char| c < ' ' && !"\t\r\n".contains(c);
    partial_escape(raw.replace(is_foreign_to_xml, " ")).into_owned()
}

fn uuid(id: MessageId) -> String {
    format!("uuid:{}@{}", id.counter, id.computer)
}

fn time(at: Timestamp) -> String {
    at.to_string().chars().take_while(|c| *c != '.').filter(|c| !"-:".contains(*c)).collect()
}
