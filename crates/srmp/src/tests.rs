use postroad_client::{
    Bytes,
    front_door::{Progress, When},
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::{
    hosts::Hosts,
    message,
    multipart::{Part, parts},
    receipt::{Note, Receipt},
    xml::Element,
};

const CONTENT_TYPE: &str =
    r#"multipart/related; boundary="MSMQ - SOAP boundary, 7"; type=text/xml"#;
const DELIMITER: &[u8] = b"--MSMQ - SOAP boundary, 7";
const ENVELOPE: &str = r#"<se:Envelope xmlns:se="http://schemas.xmlsoap.org/soap/envelope/" xmlns="http://schemas.xmlsoap.org/srmp/" xmlns:rp="http://schemas.xmlsoap.org/rp/"><se:Header><rp:path><rp:action>MSMQ:a</rp:action><rp:to>http://hq/msmq/private$/q</rp:to><rp:id>uuid:2@0f8fad5b-d9cb-469f-a165-70867728950e</rp:id></rp:path><properties><expiresAt>20380119T031407</expiresAt></properties><Stream><streamId>uid:0f8fad5b-d9cb-469f-a165-70867728950e\7</streamId><current>2</current></Stream><Msmq xmlns="msmq.namespace.xml"><Class>0</Class><Priority>3</Priority><SourceQmGuid>0f8fad5b-d9cb-469f-a165-70867728950e</SourceQmGuid></Msmq></se:Header><se:Body/></se:Envelope>"#;

/// Frames parts as MSMQ does, or with the line break that standard MIME puts before a delimiter.
fn entity(contents: &[Vec<u8>], line_break: bool) -> Vec<u8> {
    let mut entity = Vec::new();
    for content in contents {
        let headers = format!("\r\nContent-Length: {}\r\nContent-Id: p\r\n\r\n", content.len());
        let end: &[u8] = if line_break { b"\r\n" } else { b"" };
        entity.extend([DELIMITER, headers.as_bytes(), content, end].concat());
    }
    [&entity[..], DELIMITER, b"--\r\n"].concat()
}

/// Bytes that are rich in what a careless reader would cut at.
fn content() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        Just(b"\r\n".to_vec()),
        Just(b"--".to_vec()),
        Just(DELIMITER.to_vec()),
        vec(any::<u8>(), 0..8)
    ];
    vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1801), ..Default::default() })]

    #[test]
    fn parts_come_back_byte_for_byte(contents in vec(content(), 1..5), line_break: bool) {
        let entity = entity(&contents, line_break);
        let expected: Vec<_> = contents.iter().map(|content| Part { id: "p", content }).collect();
        prop_assert_eq!(parts(CONTENT_TYPE, &entity), Ok(expected));
    }

    #[test]
    fn an_entity_that_is_cut_short_is_refused(contents in vec(content(), 1..4), at: prop::sample::Index) {
        let entity = entity(&contents, false);
        let cut = at.index(entity.len() - "\r\n".len());
        prop_assert!(parts(CONTENT_TYPE, &entity[..cut]).is_err());
    }

    #[test]
    fn a_damaged_request_is_refused_or_keeps_its_body(
        edits in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut envelope = ENVELOPE.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut envelope) = byte);
        let request = Bytes::from(entity(&[envelope, b"body\r\n".to_vec()], false));
        match message::read(CONTENT_TYPE, &request, &Hosts::default()) {
            Ok(incoming) => prop_assert_eq!(&incoming.base.draft.body[..], b"body\r\n"),
            Err(error) => prop_assert!(error.message().starts_with("the request is not an SRMP")),
        }
    }
}

#[test]
fn parts_without_lengths_end_as_in_standard_mime() {
    let entity =
        b"preamble\r\n--b\r\n\r\n<a/>\r\n--b\r\nContent-ID: <body@1>\r\n\r\nx\r\n\r\n--b--";
    let expected =
        vec![Part { id: "", content: b"<a/>" }, Part { id: "body@1", content: b"x\r\n" }];
    assert_eq!(parts("Multipart/Related;Boundary=b", entity), Ok(expected));
}

#[test]
fn envelopes_have_no_dtd_no_entities_and_limits() {
    for (document, problem) in [
        (r#"<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>"#.to_owned(), "has a DTD"),
        ("<a>&e;</a>".to_owned(), "entity of its own"),
        ("<a>".repeat(33), "levels deep"),
        (format!("<a>{}</a>", "<b/>".repeat(4096)), "4096 elements"),
        (format!("<a>{}</a>", " ".repeat(256 << 10)), "over 256 KiB"),
        ("<a><b></b>".to_owned(), "cut short"),
    ] {
        let refusal = Element::document(document.as_bytes()).unwrap_err();
        assert!(refusal.contains(problem), "{refusal}");
    }
    let document = Element::document(b"<a>&lt;&#233;<![CDATA[&]]></a>").unwrap();
    assert_eq!(document.find("a").unwrap().text, "<\u{e9}&");
}

#[test]
fn queues_are_found_in_every_spelling_of_their_url() {
    let queue_of = |url: &str| {
        let request = Bytes::from(ENVELOPE.replace("http://hq/msmq/private$/q", url));
        let incoming = message::read("text/xml", &request, &Hosts::default());
        incoming.ok().map(|incoming| incoming.base.queue.to_string())
    };
    for (url, queue) in [
        (r"HTTPS://HQ:8443/MSMQ\PRIVATE$\Orders", Some(r".\private$\Orders")),
        ("http://[::1]/shop/msmq/private%24/new%20orders?x=1", Some(r".\private$\new orders")),
        ("http://hq/msmq/orders", Some(r".\orders")),
        ("http://hq/msmq/private$/orders;journal", None),
        ("http://hq/msmq/deadletter$", None),
        ("http://hq/orders", None),
        ("MSMQ:MULTICAST=234.1.1.1:8001", None),
    ] {
        assert_eq!(queue_of(url).as_deref(), queue, "{url}");
    }
}

#[test]
fn receipts_go_only_to_listed_hosts_and_ports() {
    let listed = ["Win1", "win2:8080", "win3:80", "win4=nat.example:81"];
    let hosts = Hosts(listed.map(|host| host.parse().unwrap()).into());
    for (url, target) in [
        (r"http://WIN1/msmq\private$\a?b=c", Some("http://win1/msmq/private$/a?b=c")),
        ("https://win1:443/a", Some("https://win1/a")),
        ("http://win1:8080/a", None),
        ("http://win2:8080/a", Some("http://win2:8080/a")),
        ("http://win2/a", None),
        ("http://win3/a", Some("http://win3/a")),
        ("https://win3/a", None),
        ("http://win4/a", Some("http://nat.example:81/a")),
        ("http://win1@other.example/a", None),
        ("http://user@win1/a", None),
        ("http://win1.example/a", None),
        ("ftp://win1/a", None),
    ] {
        assert_eq!(hosts.target(url).ok().as_ref().map(reqwest::Url::as_str), target, "{url}");
    }
    for mistake in ["", "*", "http://win1", "win1/msmq", "win1:port", "win1="] {
        assert!(mistake.parse::<crate::ReceiptHost>().is_err(), "{mistake}");
    }
}

#[test]
fn stored_receipts_and_notes_keep_their_fields() {
    let to = r#"{"url":"http://win1/msmq/private$/order_queue$","subqueue":"win1"}"#;
    let rest = r#""url":"http://hq/msmq/private$/orders","stream":["uid:s",3]"#;
    // One that was queued before the store was migrated has a field more, which is passed over.
    let id = r#""id":"01020304-0000-0000-0000-000000000506\\17""#;
    let receipt: Receipt = serde_json::from_str(&format!(r#"{{"to":{to},{id},{rest}}}"#)).unwrap();
    let follow_up = receipt.follow_up(When::Received, "");
    assert_eq!(follow_up.text, format!(r#"{{"to":{to},{rest}}}"#));
    assert_eq!(follow_up.queue.as_str(), r".\private$\srmp-receipts;win1");
    let note = format!(r#"{{"stream_id":"uid:s","receipts_to":{to}}}"#);
    assert_eq!(Note::of(&Progress { note: note.clone(), ..Progress::default() }).text(), note);
}
