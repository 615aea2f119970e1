//! The Windows side of SRMP, written from the specification: a sender, and the server that takes
//! its receipts.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
        mpsc::{self, Receiver},
    },
    thread,
};

use crate::support::PATIENCE;

pub(crate) const GUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
const BOUNDARY: &str = "MSMQ - SOAP boundary, 53287";

/// The fields that are XML go into the envelope as they are.
#[derive(Clone)]
pub(crate) struct Letter {
    pub(crate) to: String,
    pub(crate) number: u32,
    pub(crate) label: String,
    pub(crate) response_queue: String,
    pub(crate) expires_at: &'static str,
    /// Headers between `properties` and `Msmq`.
    pub(crate) headers: String,
    /// The children of `Msmq` before `SourceQmGuid`. Without any, there is no `Msmq`.
    pub(crate) msmq: String,
    pub(crate) attachments: Vec<(&'static str, Vec<u8>)>,
}

impl Letter {
    /// An express message whose label and body are its number.
    pub(crate) fn new(queue: &str, number: u32) -> Self {
        Self {
            to: format!("http://hq.example/msmq/private$/{queue}"),
            number,
            label: number.to_string(),
            response_queue: String::new(),
            expires_at: "20380119T031407",
            headers: String::new(),
            msmq: "<Class>0</Class><Priority>3</Priority><BodyType>0</BodyType>".into(),
            attachments: vec![("body", number.to_string().into())],
        }
    }

    pub(crate) fn services(mut self, children: &str) -> Self {
        self.headers += &format!(r#"<services se:mustUnderstand="1">{children}</services>"#);
        self
    }

    pub(crate) fn in_stream(mut self, stream: u64, position: u64, children: &str) -> Self {
        self.headers += &format!(
            r#"<Stream se:mustUnderstand="1"><streamId>uid:{GUID}\{stream}</streamId><current>{position}</current>{children}</Stream>"#
        );
        self
    }

    pub(crate) fn with(mut self, msmq: &str) -> Self {
        self.msmq += msmq;
        self
    }

    fn envelope(&self) -> String {
        let Self { to, number, label, response_queue, expires_at, headers, msmq, .. } = self;
        let msmq = match msmq.as_str() {
            "" => String::new(),
            _ => format!(
                r#"<Msmq xmlns="msmq.namespace.xml">{msmq}<SourceQmGuid>{GUID}</SourceQmGuid><TTrq>20200105T000000</TTrq></Msmq>"#
            ),
        };
        format!(
            r#"<se:Envelope xmlns:se="http://schemas.xmlsoap.org/soap/envelope/" xmlns="http://schemas.xmlsoap.org/srmp/"><se:Header><path xmlns="http://schemas.xmlsoap.org/rp/" se:mustUnderstand="1"><action>MSMQ:{label}</action><to>{to}</to><id>uuid:{number}@{GUID}</id><rev><via>{response_queue}</via></rev></path><properties se:mustUnderstand="1"><expiresAt>{expires_at}</expiresAt><sentAt>20200101T000000</sentAt></properties>{headers}{msmq}</se:Header><se:Body></se:Body></se:Envelope>"#
        )
    }

    /// No line break comes before a delimiter.
    pub(crate) fn entity(&self) -> Vec<u8> {
        let envelope = self.envelope();
        let mut entity = format!(
            "--{BOUNDARY}\r\nContent-Type: text/xml; charset=UTF-8\r\nContent-Length: {}\r\n\r\n{envelope}",
            envelope.len()
        )
        .into_bytes();
        for (name, content) in &self.attachments {
            let headers = format!(
                "--{BOUNDARY}\r\nContent-Type: application/octet-stream\r\nContent-Length: {}\r\nContent-Id: {name}@{GUID}\r\n\r\n",
                content.len()
            );
            entity.extend([headers.as_bytes(), content].concat());
        }
        [entity, format!("--{BOUNDARY}--\r\n").into_bytes()].concat()
    }
}

/// Returns the status and the body of the answer. `headers` are whole lines.
pub(crate) fn post(to: SocketAddr, headers: &str, entity: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(to).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "POST /msmq/private$/queue HTTP/1.1\r\nHost: hq.example\r\nContent-Type: multipart/related; boundary=\"{BOUNDARY}\"; type=text/xml\r\nContent-Length: {}\r\nSOAPAction: \"MSMQMessage\"\r\nProxy-Accept: NonInteractiveClient\r\n{headers}\r\n",
        entity.len()
    );
    stream.write_all(&[head.as_bytes(), entity].concat()).unwrap();
    let (head, body) = read_message(&stream).expect("an answer");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body)
}

/// The head and the body of a request or an answer.
fn read_message(stream: &TcpStream) -> Option<(String, String)> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).ok().filter(|read| *read > 0)?;
    }
    let lower = head.to_lowercase();
    let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).ok()?;
    Some((head, String::from_utf8(body).unwrap()))
}

/// Takes receipts on a loopback port, until the test binary ends.
pub(crate) struct Inbox {
    pub(crate) address: SocketAddr,
    status: Arc<AtomicU16>,
    requests: Receiver<(u16, String)>,
}

impl Inbox {
    pub(crate) fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, status) = (listener.local_addr().unwrap(), Arc::new(AtomicU16::new(200)));
        let ((sender, requests), shared) = (mpsc::channel(), status.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((head, body)) = read_message(&stream) else { continue };
                let status = shared.load(Ordering::SeqCst);
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} Status\r\nLocation: /elsewhere\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                );
                let _ = sender.send((status, head + &body));
            }
        });
        Self { address, status, requests }
    }

    pub(crate) fn url(&self, queue: &str) -> String {
        format!("http://{}/msmq/private$/{queue}", self.address)
    }

    pub(crate) fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// The next request that was answered with `status` and has `part` in it.
    #[track_caller]
    pub(crate) fn next(&self, status: u16, part: &str) -> String {
        let mut requests = std::iter::from_fn(|| self.requests.recv_timeout(PATIENCE).ok());
        let found = requests.find(|(answer, request)| *answer == status && request.contains(part));
        found.unwrap_or_else(|| panic!("no receipt came with {part}")).1
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requests.try_recv().is_err()
    }
}
