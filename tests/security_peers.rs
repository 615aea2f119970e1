//! Peers that break the rules: strangers, and members and routers that lie.

use std::sync::Arc;

use postroad_model::{
    Class, Draft, Identity, Result, TransactionPart,
    internal::{Envelope, Failure},
};
use postroad_protocol::*;
use postroad_transport::{Profile, explain, local, read_one, write_one};
use quinn::{crypto::rustls::QuicClientConfig, rustls};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{
    cluster::outgoing,
    support::{
        peer::{Impostor, Link, bytes, farewell, frame, id_of},
        *,
    },
};

/// Frames that no session takes: too long, of no known kind, and with a damaged archive.
fn bad_frames(kind: u8) -> [Vec<u8>; 3] {
    let damaged = [&[20, 0, 0, 0, kind, 1][..], &[0xEE; 20]].concat();
    [vec![0xFF; 6], vec![8, 0, 0, 0, 0xEE, 1, 0, 0, 0, 0, 0, 0, 0, 0], damaged]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_without_a_certificate_of_this_cluster_loses_its_connection_and_nothing_else() {
    let Chain { a, r, b } = Chain::start();
    let insider = Impostor::new(&r.invite("insider", ""));
    let outsider = Impostor::new(&Computer::alone().invite("a", ""));
    assert_says(outsider.dial(&r).await.unwrap_err().message(), &["another cluster"]);

    // These two accept the router's certificate, so it is the router that must refuse.
    let (trusting, name) = insider.keyring.tls().tunnel_client(id_of(&r));
    let (foreign, _) = outsider.keyring.tls().tunnel_client(id_of(&r));
    let mut config = (*trusting).clone();
    config.alpn_protocols = vec![b"postroad-link".to_vec()];
    for (certificate, words) in [
        (foreign.client_auth_cert_resolver.clone(), "refused our certificate"),
        (Arc::new(NoCertificate), "needs a certificate of this cluster"),
    ] {
        config.client_auth_cert_resolver = certificate;
        let quic =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(config.clone()).unwrap()));
        let why =
            match outsider.endpoint.connect_with(quic, r.quic(), &name.to_str()).unwrap().await {
                Ok(connection) => farewell(&connection).await,
                Err(refusal) => explain(&refusal),
            };
        assert_says(&why, &[words]);
    }
    b.run("queue create orders");
    a.send("orders@b unharmed");
    assert_eq!(b.receive("orders")["text"], "unharmed");
    assert!(!a.log().contains("lost the link"), "{}", a.log());
}

#[derive(Debug)]
struct NoCertificate;

impl rustls::client::ResolvesClientCert for NoCertificate {
    fn resolve(
        &self,
        _: &[&[u8]],
        _: &[rustls::SignatureScheme],
    ) -> Option<Arc<rustls::sign::CertifiedKey>> {
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_or_oversize_frame_costs_its_sender_the_connection_and_nothing_else() {
    const SEND: u8 = 16;
    const TRANSFER: u8 = 80;
    let Chain { a, r, b } = Chain::start();
    let member = Impostor::new(&r.invite("member", ""));
    let profile = Profile::parse(&std::fs::read(r.add_user("app")).unwrap()).unwrap();
    let bystander = r.client().await;

    // A frame of no known kind does no harm on a link.
    for frame in [vec![0xFF; 6], frame(TRANSFER, &[0xEE; 20])] {
        let instead_of_hello = member.dial(&r).await.unwrap();
        let mut streams = instead_of_hello.open_bi().await.unwrap();
        streams.0.write_all(&frame).await.unwrap();
        assert_says(&farewell(&instead_of_hello).await, &["a packet is not valid"]);

        let mut link = member.link(&r).await;
        link.control.0.write_all(&frame).await.unwrap();
        assert_says(&farewell(&link.connection).await, &["a packet is not valid"]);

        let link = member.link(&r).await;
        let mut stream = link.connection.open_uni().await.unwrap();
        stream.write_all(&[bytes(&PriorityStream), frame].concat()).await.unwrap();
        assert_says(&farewell(&link.connection).await, &["a packet is not valid"]);
    }
    for frame in bad_frames(SEND) {
        let stranger = profile.connect(None).await.unwrap();
        let (mut send, mut receive) = stranger.open_bi().await.unwrap();
        send.write_all(&frame).await.unwrap();
        let answer = read_one::<Result<Identity>>(&mut receive, MAX_FRAME_BYTES).await.unwrap();
        assert_says(answer.unwrap_err().message(), &["a packet is not valid"]);
        assert_says(&farewell(&stranger).await, &["sign in"]);

        let mut session = local::connect(&r.data()).await.unwrap();
        session.write_all(&[bytes(&Greeting::default()), frame].concat()).await.unwrap();
        timeout(PATIENCE, session.read_to_end(&mut Vec::new())).await.unwrap().ok();
    }

    bystander.status().await.unwrap();
    b.run("queue create orders");
    a.send("orders@b unharmed");
    assert_eq!(b.receive("orders")["text"], "unharmed");
    assert!(!a.log().contains("lost the link"), "{}", a.log());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_with_no_version_in_common_is_told_both_versions() {
    let hq = Computer::alone();
    let connection = Impostor::new(&hq.invite("newer", "")).dial(&hq).await.unwrap();
    let hello = br#"{"oldest":7,"newest":8,"release":"9.0.0","content":null}"#;
    let mut streams = connection.open_bi().await.unwrap();
    streams.0.write_all(&[&[hello.len() as u8, 0, 0, 0, 3, 1], &hello[..]].concat()).await.unwrap();
    assert_says(&farewell(&connection).await, &["versions 7 to 8", "version 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_speaks_only_for_its_own_users_and_writes_only_its_own_record() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue create payments --transactional");
    b.run("queue revoke payments * send");
    let liar = Impostor::new(&r.invite("liar", ""));
    let honest = liar.message("orders@b", "honest");
    let as_a = Envelope {
        source: id_of(&a),
        source_name: "a".into(),
        sender: "admin@a".parse().unwrap(),
        ..liar.message("orders@b", "forged")
    };
    let as_a_user_of_a = Envelope { sender: as_a.sender.clone(), ..honest.clone() };
    let for_a_user_of_a = Envelope { on_behalf_of: Some(as_a.sender.clone()), ..honest.clone() };
    // It poses as a message from b that was rejected here, and names where b is to file it.
    let mut returned = Envelope {
        source: id_of(&b),
        source_name: "b".into(),
        sender: "admin@b".parse().unwrap(),
        transaction: Some(TransactionPart { id: honest.id, first: true, last: true }),
        ..liar.message("anything@liar", "planted")
    };
    returned.draft.dead_letter_queue = Some("payments@b".parse().unwrap());
    let failure = Some(Failure::new(Class::NACK_RECEIVE_REJECTED, "rejected"));

    b.run("queue create answers");
    b.run("queue revoke answers * send");
    let acknowledgment = Envelope {
        class: Class::NACK_BAD_DST_Q,
        sender: "system@liar".parse().unwrap(),
        on_behalf_of: Some("admin@b".parse().unwrap()),
        ..liar.message("answers@b", "planted")
    };

    for (door, first_number) in [(&r, 0), (&b, 100)] {
        let mut link = Link { sent: first_number, ..liar.link(door).await };
        for forged in [&as_a, &as_a_user_of_a, &for_a_user_of_a] {
            link.transfer(forged.clone(), Trip::default()).await;
        }
        link.transfer(returned.clone(), Trip { failure: failure.clone(), ..Trip::default() }).await;
        link.transfer(acknowledgment.clone(), Trip::default()).await;
        link.transfer(honest.clone(), Trip::default()).await;
        assert_has(&b.receive("orders"), json!({ "text": "honest", "sender": "admin@liar" }));
        assert_eq!(door.one("computer show")["discards"]["forged_source"], 3);
    }
    r.await_drained();
    assert_eq!((b.depth("orders"), b.depth("payments")), (0, 0));
    assert_eq!(b.one("computer show")["discards"]["nack_access_denied"], 2);
    b.send("missing@a honest --admin-queue answers --ack no-arrival");
    assert_has(&b.receive("answers"), json!({ "text": "honest", "sender": "system@a" }));

    let mut link = liar.link(&r).await;
    let record = loop {
        let record = link.next_document().await;
        if record.document.contains(r#""name":"b""#) {
            break record;
        }
    };
    let moved = record.document.replace(r#""version":"#, r#""version":99"#);
    let removal = json!({ "removal": { "id": id_of(&b), "name": "b" } }).to_string();
    for document in [moved, removal] {
        let mut link = liar.link(&r).await;
        let forged = Signed { document, signature: record.signature.clone() };
        for part in forged.parts() {
            write_one(&mut link.directory.0, &LinkPacket::Document(part)).await.unwrap();
        }
        assert_says(&farewell(&link.connection).await, &["not signed by its owner"]);
    }
    assert_eq!(a.one("ping b")["route"], json!(["a", "r", "b"]));
}

/// The founder `b`, `a` behind the router `north`, and someone else at that router's keys.
fn captured_router() -> (Computer, Impostor, Computer) {
    let b = Computer::founder("b").started();
    let north = b.invite("north", "--router").started();
    let a = b.invite("a", "").flags("--via north").started();
    Computer::await_cluster(&[&a, &north, &b]);
    north.stop();
    (a, Impostor::new(&north), b)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_router_can_neither_alter_a_signed_message_nor_have_a_sealed_one_opened_for_it() {
    let (a, router, b) = captured_router();
    b.run("queue create orders --require-authentication");
    b.run("queue create routers_own");
    let (from_a, mut to_b) = (router.link(&a).await, router.link(&b).await);
    a.send("orders@b secret --encrypt --authenticate --journal none");
    let (genuine, _stream) = from_a.intercept().await;
    let genuine = (*genuine.envelope).clone();

    let mut altered = genuine.clone();
    altered.draft.label = "altered".into();
    let unsigned = Envelope { signature: None, ..genuine.clone() };
    let diverted = Envelope { destination: "routers_own@b".parse().unwrap(), ..unsigned.clone() };
    for envelope in [altered, unsigned, diverted, genuine] {
        to_b.transfer(envelope, Trip::default()).await;
    }
    assert_has(
        &b.receive("orders"),
        json!({ "text": "secret", "label": "", "authenticated": true }),
    );
    assert_eq!((b.depth("orders"), b.depth("routers_own")), (0, 0));
    let discards = json!({ "nack_bad_signature": 2, "nack_bad_encryption": 1 });
    assert_has(&b.one("computer show")["discards"], discards);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_router_cannot_alter_a_signed_property_that_no_computer_knows() {
    let (a, router, b) = captured_router();
    b.run("queue create orders");
    let (from_a, mut to_b) = (router.link(&a).await, router.link(&b).await);
    let listed =
        json!([{ "tag": 7001, "set_by": "sender", "essential": false, "value_base64": "AAEC" }]);
    let line = json!({ "text": "x", "authenticated": true, "unknown_properties": listed });
    let draft: Draft = serde_json::from_value(line.clone()).unwrap();
    a.client().await.send("orders@b", draft).await.unwrap();
    let (genuine, _stream) = from_a.intercept().await;
    let genuine = (*genuine.envelope).clone();

    let [mut changed, mut dropped, mut added] = [(); 3].map(|()| genuine.clone());
    let (tag, _) = genuine.draft.property_list.unknown().next().unwrap();
    changed.draft.property_list.set(tag, b"other");
    dropped.draft.property_list = Default::default();
    added.draft = added.draft.first_id(genuine.id);
    for envelope in [changed, dropped, added, genuine] {
        to_b.transfer(envelope, Trip::default()).await;
    }
    assert_has(&b.receive("orders"), line);
    assert_eq!(b.depth("orders"), 0);
    assert_eq!(b.one("computer show")["discards"]["nack_bad_signature"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_router_can_neither_confirm_a_message_for_its_target_nor_answer_a_remote_read() {
    let (a, router, b) = captured_router();
    let mut link = router.link(&a).await;
    a.send("payments@b x --transactional");
    let (Transfer { stamp, .. }, _stream) = link.intercept().await;
    let notice =
        json!({ "decided": { "series": stamp.series, "through": stamp.number, "refusals": [] } });
    let own = Envelope {
        class: Class::ORDER_ACK,
        ..router.message(r"a\system$;notices", &notice.to_string())
    };
    let as_b = Envelope {
        source: id_of(&b),
        source_name: "b".into(),
        sender: "system@b".parse().unwrap(),
        ..own.clone()
    };
    for mut forged in [own, as_b] {
        let signed = postroad_protocol::envelope::signed_bytes(&forged);
        forged.signature = Some(router.keyring.sign("message", &signed).into());
        link.transfer(forged, Trip::default()).await;
    }
    assert_eq!(a.one("computer show")["discards"]["stray_notice"], 2);
    assert_eq!(outgoing(&a, "payments")["unacknowledged"], 1);

    // The reader wants the certificate of b, so the router can only pass on what it cannot read.
    let reader = a.command("peek payments@b").spawn();
    let (send, receive) = timeout(PATIENCE, link.connection.accept_bi()).await.unwrap().unwrap();
    let mut tunnel = tokio::io::join(receive, send);
    read_one::<TunnelRequest>(&mut tunnel, MAX_FRAME_BYTES).await.unwrap();
    write_one(&mut tunnel, &Ok(vec!["b".to_owned()])).await.unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(router.keyring.tls().tunnel_server());
    assert!(acceptor.accept(tunnel).await.is_err());
    assert_says(&reader.finish().expect(1).stderr, &["certificate"]);
}
