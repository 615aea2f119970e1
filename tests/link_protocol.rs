//! Links with other releases: an older one is refused, and a newer one's additions are passed over.

use base64::{Engine, prelude::BASE64_STANDARD};
use postroad_model::{Class, ComputerId, internal::Envelope};
use postroad_protocol::{LinkPacket, PriorityStream, Signed, Trip};
use postroad_transport::write_one;
use quinn::{Connection, ConnectionError};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    cluster::{await_explanation, await_problem},
    support::{
        peer::{Impostor, Link, bytes, frame, id_of},
        *,
    },
};

/// What release 0.1.0 says first on a link.
const OLD_HELLO: &[u8] = b"\x4a\0\0\0\x03\x01\
    {\"oldest\":1,\"newest\":1,\"release\":\"0.1.0\",\"content\":{\"epoch\":7,\"known\":[]}}";

/// Checks that `hq` shows these words everywhere, and that its message waits for the upgrade.
fn assert_waits_for_upgrade(hq: &Computer, words: &str) {
    assert_says(&await_problem(hq, "unsupported_version"), &["north", words]);
    assert_says(&hq.run("health").stderr, &[words]);
    assert_says(&hq.log(), &[words]);
    assert_eq!(await_explanation(hq, "orders", words)["unsent"], 1);
}

fn assert_arrives_after_upgrade(hq: &Computer, router: &Computer) {
    router.start();
    assert_eq!(router.receive("orders")["text"], "waits");
    eventually(|| hq.one("computer show")["problems"].clone(), json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_computer_that_dials_is_told_both_versions_and_messages_wait() {
    let hq = Computer::alone();
    let shop = hq.invite("north", "").flags("--via hq").started();
    shop.run("queue create orders");
    Computer::await_cluster(&[&hq, &shop]);
    shop.stop();
    hq.send("orders@north waits");

    let old = Impostor::new(&shop);
    let connection = old.dial(&hq).await.unwrap();
    let mut control = connection.open_bi().await.unwrap();
    control.0.write_all(OLD_HELLO).await.unwrap();
    let closed = timeout(PATIENCE, connection.closed()).await.unwrap();
    let ConnectionError::ApplicationClosed(close) = closed else { panic!("{closed}") };
    // It shows the words whatever the code, but would take 1 to mean that it is a clone.
    assert_eq!(u64::from(close.error_code), 0);
    let words = String::from_utf8(close.reason.into()).unwrap();
    assert_says(&words, &["0.1.0 speaks link protocol version 1", "speaks version 2"]);

    assert_waits_for_upgrade(&hq, &words);
    assert_arrives_after_upgrade(&hq, &shop);
}

/// Does what release 0.1.0 does with a hello: reads its versions, and names them as it closes.
async fn refuse_as_old(connection: Connection) -> Option<()> {
    let (_send, mut receive) = connection.accept_bi().await.ok()?;
    let mut header = [0; 6];
    receive.read_exact(&mut header).await.ok()?;
    let mut hello = vec![0; u32::from_le_bytes(*header.first_chunk()?) as usize];
    receive.read_exact(&mut hello).await.ok()?;
    let hello: Value = serde_json::from_slice(&hello).ok().filter(|_| header[4] == 3)?;
    let (release, version) = (hello["release"].as_str()?, hello["oldest"].as_u64()?);
    let words = format!(
        "Postroad {release} speaks protocol version {version} and Postroad 0.1.0 speaks version 1; upgrade the older one"
    );
    connection.close(0u8.into(), words.as_bytes());
    Some(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_computer_that_is_dialled_can_name_both_versions_and_messages_wait() {
    let hq = Computer::alone();
    let router = hq.invite("north", "--router").started();
    router.run("queue create orders");
    Computer::await_cluster(&[&hq, &router]);
    router.stop();
    hq.send("orders@north waits");

    let old = Impostor::at(&router, router.quic()).endpoint;
    let listener = old.clone();
    let refusing = tokio::spawn(async move {
        while let Some(incoming) = listener.accept().await {
            if let Ok(connection) = incoming.await {
                refuse_as_old(connection).await;
            }
        }
    });
    assert_waits_for_upgrade(&hq, "protocol version 2 and Postroad 0.1.0 speaks version 1");
    old.close(0u8.into(), b"");
    refusing.await.unwrap();
    old.wait_idle().await;
    drop(old);
    wait_until("the port to be free", || std::net::UdpSocket::bind(router.quic()).is_ok());
    assert_arrives_after_upgrade(&hq, &router);
}

#[tokio::test(flavor = "multi_thread")]
async fn unknown_frames_streams_and_notices_are_passed_over() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let member = hq.invite("newer", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &member]);
    member.stop();
    let newer = Impostor::new(&member);
    let mut link = newer.link(&hq).await;
    let unknown = frame(200, b"from a newer release");

    link.control.0.write_all(&unknown).await.unwrap();
    let mut among_transfers = link.connection.open_uni().await.unwrap();
    among_transfers.write_all(&[bytes(&PriorityStream), unknown.clone()].concat()).await.unwrap();
    // More than may be open at once, so each must really be given up.
    for _ in 0..40 {
        let mut one_way = timeout(PATIENCE, link.connection.open_uni()).await.unwrap().unwrap();
        let (mut two_way, _) = link.connection.open_bi().await.unwrap();
        for stream in [&mut one_way, &mut two_way] {
            stream.write_all(&unknown).await.unwrap();
            assert!(timeout(PATIENCE, stream.stopped()).await.unwrap().unwrap().is_some());
        }
    }
    let later = r#"{"later":{"anything":1}}"#;
    let mut notice =
        Envelope { class: Class::ORDER_ACK, ..newer.message(r"hq\system$;notices", later) };
    let signed = postroad_protocol::envelope::signed_bytes(&notice);
    notice.signature = Some(newer.keyring.sign("message", &signed).into());
    link.transfer(notice, Trip::default()).await;

    link.transfer(newer.message("orders@hq", "on the same link"), Trip::default()).await;
    assert_eq!(hq.receive("orders")["text"], "on the same link");
    assert_eq!(hq.one("computer show")["discards"], json!({ "unknown_notice": 1 }));
    assert_eq!(link.connection.close_reason(), None);
}

/// The documents of a later kind that a link is sent, up to the one with this text in it.
async fn later_documents(link: &mut Link, last: &str) -> Vec<Signed> {
    let mut documents = Vec::new();
    loop {
        let signed = link.next_document().await;
        let is_last = signed.document.contains(last);
        documents.extend(signed.document.contains(r#""tags""#).then_some(signed));
        if is_last {
            return documents;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_document_of_an_unknown_kind_is_stored_and_passed_on_if_its_author_signed_it() {
    let hq = Computer::alone();
    let [author, reader] = ["author", "reader"].map(|name| Impostor::new(&hq.invite(name, "")));
    let document = |kind: &str, id, signer: &Impostor| {
        let certificate = BASE64_STANDARD.encode(author.keyring.certificate());
        let fields = json!({ "id": id, "version": 1, "certificate": certificate, "tags": [kind] });
        let document = json!({ kind: fields }).to_string();
        let signature = signer.keyring.sign("directory document", document.as_bytes());
        Signed { document, signature: BASE64_STANDARD.encode(signature) }
    };
    let own = author.keyring.member().id;
    let genuine = document("genuine", own, &author);
    let documents = [
        document("another_key", own, &reader),
        document("another_member", id_of(&hq), &author),
        document("as_authority", ComputerId(Default::default()), &author),
        genuine.clone(),
    ];
    let (mut from_author, mut to_reader) = (author.link(&hq).await, reader.link(&hq).await);
    for part in documents.iter().flat_map(Signed::parts) {
        write_one(&mut from_author.directory.0, &LinkPacket::Document(part)).await.unwrap();
    }
    assert_eq!(later_documents(&mut to_reader, "genuine").await, std::slice::from_ref(&genuine));
    assert_eq!(from_author.connection.close_reason(), None);

    hq.stop();
    hq.run("check");
    hq.start();
    assert_eq!(later_documents(&mut reader.link(&hq).await, "genuine").await, [genuine]);
}
