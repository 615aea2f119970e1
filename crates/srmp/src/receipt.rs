//! SRMP receipts: how they wait, and the SOAP envelope that each is posted in.

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_client::{
    Class, ComputerId, Message, MessageId, QueueName, Timestamp,
    front_door::{FollowUp, Progress, When},
};
use quick_xml::escape::partial_escape;
use serde::{Deserialize, Serialize};

use crate::{
    hosts::Address,
    xml::{MSMQ, NEVER, ROUTING, SOAP, SRMP},
};

const STREAM_LABEL: &str = "QM Ordering Ack";
/// How long a receipt waits for its host: as long as MSMQ lets any message travel.
const LIFETIME_SECONDS: u32 = 4 * 24 * 60 * 60;

/// Where receipts wait to be posted.
pub(crate) const QUEUE: &str = r".\private$\srmp-receipts";

/// A receipt about one message. It is stored, as the body of a message in the [`QUEUE`], whose
/// class is the outcome to tell and whose correlation id says which message it is about.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) to: Address,
    /// The URL that the message was sent to.
    pub(crate) url: String,
    /// For a final receipt, which tells how a transactional message left its queue: the id of the
    /// message's stream and its position there.
    pub(crate) stream: Option<(String, u64)>,
}

impl Receipt {
    pub(crate) fn follow_up(&self, when: When, label: &str) -> FollowUp {
        let queue = QUEUE.parse().and_then(|queue: QueueName| queue.subqueue(&self.to.subqueue));
        FollowUp {
            when,
            queue: queue.expect("the subqueue of a listed host has a valid name"),
            label: label.to_owned(),
            text: json(self),
            lifetime_seconds: LIFETIME_SECONDS,
        }
    }
}

/// What is stored with a sender's sequence, for the receipts of its stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Note {
    /// As the sender spelt it.
    pub(crate) stream_id: String,
    pub(crate) receipts_to: Option<Address>,
}

impl Note {
    /// A sequence that has not begun has an empty one.
    pub(crate) fn of(progress: &Progress) -> Self {
        serde_json::from_str(&progress.note).unwrap_or_default()
    }

    pub(crate) fn text(&self) -> String {
        json(self)
    }
}

/// Confirms all that a stream has brought so far. It is not stored: a sender that misses one
/// repeats its messages, and gets another.
#[derive(Clone)]
pub(crate) struct StreamReceipt {
    /// The URL that the stream is sent to.
    url: String,
    pub(crate) stream: u64,
    pub(crate) position: u64,
    pub(crate) note: Note,
}

impl StreamReceipt {
    /// There is none unless `stream` is its sender's current one, and has brought something.
    pub(crate) fn new(url: String, stream: u64, progress: &Progress) -> Option<Self> {
        let position = progress.reached_in(stream);
        (position > 0).then(|| Self { url, stream, position, note: Note::of(progress) })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it holds only text and numbers")
}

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

pub(crate) fn of_stream(from: ComputerId, to: &str, receipt: &StreamReceipt) -> String {
    Envelope {
        // If the number happens to be a recent one, the sender drops the receipt as a duplicate,
        // repeats its messages, and gets another.
        id: MessageId { computer: from, counter: rand::random() },
        label: STREAM_LABEL,
        to,
        queue: &receipt.url,
        sent_at: std::time::SystemTime::now().into(),
        class: Class::ORDER_ACK,
        headers: stream_header(&receipt.note.stream_id, receipt.position),
        about: None,
    }
    .write()
}

/// Tells what became of the message `about`. `queued` is the message that holds `receipt`.
pub(crate) fn of_message(queued: &Message, about: MessageId, receipt: &Receipt) -> String {
    let (class, at, id) = (known_class(queued.class()), time(queued.sent_at()), uuid(about));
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
        about: Some(about),
    }
    .write()
}

/// A sender ignores a receipt of a class that it does not know, and would keep its copy for ever.
/// So any other way of leaving a queue unreceived is told as a purge.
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
