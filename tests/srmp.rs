//! Messages from MSMQ computers, and the receipts that go back.

use std::{net::SocketAddr, ops::Deref, thread, time::Duration};

use serde_json::json;

use crate::http::Api;
use crate::srmp_sender::{GUID, Inbox, Letter, post};
use crate::support::{
    Computer, PATIENCE, Port, assert_has, assert_says, column, eventually, wait_until,
};

/// A computer that takes SRMP into `orders` and the transactional `payments`.
struct Gateway {
    computer: Computer,
    port: Port,
    /// The one host that receipts may go to, also under the name `win1`.
    inbox: Inbox,
}

impl Gateway {
    fn start() -> Self {
        let (port, inbox) = (Port::reserve(), Inbox::open());
        let flags =
            format!("--srmp {} --srmp-receipts-to {1},win1={1}", port.address, inbox.address);
        let computer = Computer::founder("hq").flags(&flags).started();
        for (queue, flags) in [("orders", ""), ("payments", "--transactional")] {
            computer.run(&format!("queue create {queue} {flags}"));
            computer.run(&format!("queue grant {queue} srmp send"));
        }
        Self { computer, port, inbox }
    }

    fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Returns the body of the answer.
    #[track_caller]
    fn answers(&self, status: u16, letter: &Letter) -> String {
        let (answer, text) = post(self.address(), "", &letter.entity());
        assert_eq!(answer, status, "{text}");
        text
    }

    /// A message for `payments`, labelled with its stream and position.
    fn payment(&self, stream: u64, position: u64, children: &str) -> Letter {
        let to = self.inbox.url("order_queue$?SenderStream=a&amp;b");
        let start = format!("<start><sendReceiptsTo>{to}</sendReceiptsTo></start>");
        let children = if position == 1 { start + children } else { children.to_owned() };
        Letter::new("payments", (10 * stream + position) as u32)
            .in_stream(stream, position, &children)
    }

    fn labels(&self, queue: &str) -> String {
        column(&self.messages(queue), "label").join(" ")
    }
}

impl Deref for Gateway {
    type Target = Computer;

    fn deref(&self) -> &Computer {
        &self.computer
    }
}

fn confirmed(stream: u64, position: u64) -> String {
    format!(r"<streamId>uid:{GUID}\{stream}</streamId><lastOrdinal>{position}</lastOrdinal>")
}

fn asking_for_receipts(number: u32, to: &str) -> Letter {
    Letter::new("orders", number).services(&format!(
        "<durable/><deliveryReceiptRequest><sendTo>{to}</sendTo></deliveryReceiptRequest>\
         <commitmentReceiptRequest><sendTo>{to}</sendTo><positiveOnly/><negativeOnly/></commitmentReceiptRequest>"
    ))
}

#[test]
fn every_property_arrives_and_survives_a_crash() {
    let hq = Gateway::start();
    let letter = Letter {
        label: "\u{e4}pples &amp; pears ".into(),
        response_queue: "http://WIN1/msmq/private$/replies".into(),
        expires_at: "21000101T000000",
        msmq: "<Class>0</Class><Priority>6</Priority><Journal/><DeadLetter/>\
               <Correlation>b3JkZXIgNwAAAAAAAAAAAAAAAAA=</Correlation><Trace/><App>42</App>\
               <BodyType>4113</BodyType><HashAlgorithm>32772</HashAlgorithm>"
            .into(),
        attachments: vec![("body", b"\0\xff\r\n".into()), ("extension", b"\r\n--".into())],
        ..Letter::new("Orders", 17).services("<durable/>")
    };
    assert_eq!(hq.answers(200, &letter), "");
    hq.crash_and_restart();
    let expected = json!({
        "id": format!(r"{GUID}\17"), "class": "normal", "label": "\u{e4}pples & pears ",
        "priority": 6, "body_base64": "AP8NCg==", "extension_base64": "DQotLQ==", "body_type": 4113,
        "correlation_id": "order 7", "app_specific": 42, "journal": "both", "trace": true,
        "express": false, "transactional": false, "authenticated": false, "sender": "srmp@hq",
        "response_queue": r"win1\private$\replies", "destination": r"hq\private$\orders",
        "sent_at": "2020-01-01T00:00:00.000000Z", "time_to_reach_queue_seconds": 345_600.0,
        "time_to_be_received_seconds": 2_524_608_000.0,
    });
    assert_has(&hq.receive("orders"), expected);
    assert_eq!(hq.depth("system:journal"), 0, "source journaling is done by the sender");
}

#[test]
fn duplicates_are_filtered_across_a_crash_unless_they_have_no_id() {
    let hq = Gateway::start();
    let bare = Letter { msmq: String::new(), attachments: Vec::new(), ..Letter::new("orders", 2) };
    for _ in 0..2 {
        hq.answers(200, &Letter::new("orders", 1));
        hq.answers(200, &bare);
        hq.crash_and_restart();
    }
    assert_eq!(hq.labels("orders"), "1 2 2");
    assert_has(&hq.messages("orders")[1], json!({ "express": true, "priority": 3, "text": "" }));
}

#[test]
fn a_stream_arrives_once_and_in_order_through_a_crash() {
    let hq = Gateway::start();
    hq.answers(200, &hq.payment(5, 2, ""));
    assert_eq!(hq.depth("payments"), 0, "the second waits for the first");
    hq.answers(200, &hq.payment(5, 1, "").with("<Eod><First/></Eod>"));
    hq.crash_and_restart();
    for position in [1, 3, 2, 2] {
        hq.answers(200, &hq.payment(5, position, "").with("<Eod><Last/></Eod>"));
    }
    let receipt = hq.inbox.next(200, &confirmed(5, 2));
    assert_says(
        &receipt,
        &[
            "POST /msmq/private$/order_queue$?SenderStream=a&b HTTP/1.1",
            "Content-Type: text/xml\r\n",
            ": \"MSMQMessage\"\r\n",
            "<action>MSMQ:QM Ordering Ack</action>",
            "order_queue$?SenderStream=a&amp;b</to>",
            "<Class>255</Class>",
        ],
    );
    // The sender has given up on 3, which expired.
    hq.answers(200, &hq.payment(5, 4, "<previous>2</previous>"));
    hq.answers(200, &hq.payment(6, 1, ""));
    hq.answers(200, &hq.payment(5, 1, ""));
    hq.inbox.next(200, &confirmed(6, 1));
    assert_eq!(hq.labels("payments"), "51 52 54 61");

    let payments = hq.messages("payments");
    assert_has(
        &payments[0],
        json!({ "first_in_transaction": true, "priority": 0, "express": false }),
    );
    assert_has(&payments[1], json!({ "last_in_transaction": true }));
    let transactions = column(&payments, "transaction_id");
    assert!(transactions[0] == transactions[1] && transactions[1] != transactions[2]);

    // A receipt that was lost is asked for by repeating the message.
    hq.answers(200, &hq.payment(6, 1, ""));
    hq.inbox.next(200, &confirmed(6, 1));
}

#[test]
fn a_sender_that_keeps_a_copy_hears_how_each_message_ended() {
    let hq = Gateway::start();
    for position in [1, 2] {
        hq.answers(200, &hq.payment(1, position, "").with("<DeadLetter/>"));
    }
    hq.crash_and_restart();
    hq.receive("payments");
    let received = hq.inbox.next(200, "<decision>positive</decision>");
    assert_says(&received, &[&confirmed(1, 1), &format!("<id>uuid:11@{GUID}</id>"), ">16384<"]);
    hq.run("queue purge payments --yes");
    assert_says(
        &hq.inbox.next(200, "<decision>negative</decision>"),
        &[&confirmed(1, 2), ">49153<"],
    );
    assert_eq!(hq.depth("system:deadxact"), 0, "the dead letter is the sender's");
}

#[test]
fn receipts_wait_on_disk_for_a_host_that_is_away() {
    let hq = Gateway::start();
    hq.inbox.answer_with(503);
    hq.answers(200, &asking_for_receipts(7, "http://WIN1/msmq/private$/admin"));
    let expected = json!({ "admin_queue": r"win1\private$\admin", "ack": [] });
    assert_has(&hq.receive("orders"), expected);
    hq.inbox.next(503, "<deliveryReceipt>");
    hq.kill();
    hq.inbox.answer_with(200);
    hq.start();
    let about = [
        "<action>MSMQ:7</action><to>http://WIN1/msmq/private$/admin</to>",
        "<via>http://hq.example/msmq/private$/orders</via>",
        &format!("<id>uuid:7@{GUID}</id>"),
        "<Correlation>W62PD8vZn0ahZXCGdyiVDgcAAAA=</Correlation>",
    ];
    assert_says(&hq.inbox.next(200, "<Class>2</Class>"), &about);
    assert_says(&hq.inbox.next(200, "<Class>16384</Class>"), &about);
    eventually(|| hq.one("queue show srmp-receipts")["subqueues"].clone(), json!([]));
    assert!(hq.json("outgoing list").is_empty(), "no acknowledgment waits for win1");

    hq.inbox.answer_with(400);
    hq.answers(200, &asking_for_receipts(8, &hq.inbox.url("admin")));
    assert_eq!(hq.receive("system:deadletter")["correlation_id"], format!(r"{GUID}\8"));
}

#[test]
fn receipts_go_only_to_listed_hosts() {
    let (hq, stranger) = (Gateway::start(), Inbox::open());
    hq.answers(200, &asking_for_receipts(1, &stranger.url("admin")));
    wait_until("a warning", || hq.log().contains("a receipt is not sent"));
    hq.receive("orders");
    let start = format!("<start><sendReceiptsTo>{}</sendReceiptsTo></start>", stranger.url("q"));
    let refusal = hq.answers(503, &Letter::new("payments", 2).in_stream(1, 1, &start));
    assert_says(&refusal, &[&format!("--srmp-receipts-to {}", stranger.address)]);
    assert_eq!(hq.depth("payments"), 0);

    hq.inbox.answer_with(307);
    hq.answers(200, &asking_for_receipts(3, &hq.inbox.url("admin")));
    for _ in 0..2 {
        assert_says(&hq.inbox.next(307, "POST"), &["POST /msmq/private$/admin "]);
    }
    assert!(stranger.is_empty());
}

#[test]
fn what_may_clear_is_answered_so_that_the_sender_tries_again() {
    let hq = Gateway::start();
    let letter = Letter::new("later", 1);
    assert_says(&hq.answers(503, &letter), &["there is no queue"]);
    hq.run("queue create later --quota 1");
    assert_says(&hq.answers(503, &letter), &["srmp@hq lacks the send right"]);
    hq.run("queue grant later srmp send");
    assert_says(&hq.answers(503, &letter), &["quota"]);
    hq.run("queue set later --quota 1MiB");
    hq.answers(200, &letter);
    assert_eq!((hq.labels("later").as_str(), hq.depth("system:deadletter")), ("1", 0));
}

#[test]
fn what_can_never_enter_its_queue_is_refused_and_kept() {
    let hq = Gateway::start();
    hq.answers(400, &Letter::new("payments", 1));
    let mut crowded = hq.payment(1, 1, "");
    crowded.attachments.push(("picture", b"kept too".into()));
    assert_says(&hq.answers(400, &crowded), &["attachments"]);
    hq.answers(200, &hq.payment(1, 2, ""));
    assert_eq!(hq.labels("payments"), "12", "the refusal used up its position");
    assert_has(&hq.receive("system:deadletter"), json!({ "class": "nack_not_transactional_msg" }));
    assert_says(hq.receive("system:deadxact")["text"].as_str().unwrap(), &["kept too"]);

    let expired = Letter { expires_at: "20200101T000000", ..Letter::new("orders", 2) };
    hq.answers(200, &expired.with("<DeadLetter/>"));
    assert_has(&hq.receive("system:deadletter"), json!({ "class": "nack_receive_timeout" }));
}

#[test]
fn a_message_keeps_its_lifetime_though_its_senders_clock_is_years_behind() {
    let hq = Gateway::start();
    hq.answers(200, &Letter { expires_at: "20200101T010000", ..Letter::new("orders", 1) });
    let left = hq.receive("orders")["time_remaining_seconds"].as_f64().unwrap();
    assert!((3000.0..=3600.0).contains(&left), "{left}");
}

#[test]
fn a_certificate_is_neither_the_body_nor_a_reason_to_refuse() {
    let hq = Gateway::start();
    let part = |name: &'static str| (name, name.as_bytes().to_vec());
    for (number, names) in
        [&["certificate"][..], &["Certificate", "body", "extension"], &["concert"]]
            .into_iter()
            .enumerate()
    {
        let attachments = names.iter().copied().map(part).collect();
        hq.answers(200, &Letter { attachments, ..Letter::new("orders", number as u32) });
    }
    assert_eq!(column(&hq.messages("orders"), "text"), ["", "body", "concert"]);
}

#[test]
fn receipts_have_only_classes_that_a_sender_knows() {
    let hq = Gateway::start();
    let to = hq.inbox.url("admin");
    let mut misplaced = asking_for_receipts(1, &to);
    misplaced.to = misplaced.to.replace("orders", "payments");
    hq.answers(400, &misplaced);
    hq.answers(200, &asking_for_receipts(2, &to));
    let api = Api::new(&hq, "admin");
    let held = api.call("POST queues/orders/receive?lease_seconds=600");
    api.call(&format!("POST leases/{}/reject", held["lease"].as_str().unwrap()));
    // Receipts come in order, so the first message has caused none.
    let receipt = hq.inbox.next(200, "<decision>negative</decision>");
    assert_says(&receipt, &[&format!("<id>uuid:2@{GUID}</id></commit"), "<Class>49153</Class>"]);
}

#[test]
fn a_stream_goes_on_past_a_message_that_cannot_be_understood() {
    let hq = Gateway::start();
    let msmq = "<Class>0</Class><Priority>9</Priority>".into();
    assert_says(&hq.answers(400, &Letter { msmq, ..hq.payment(1, 1, "") }), &["<Priority>"]);
    hq.answers(200, &hq.payment(1, 2, ""));
    hq.inbox.next(200, &confirmed(1, 2));
    assert_eq!((hq.labels("payments").as_str(), hq.depth("system:deadxact")), ("12", 1));
}

#[test]
fn whatever_names_its_queue_is_kept_when_refused_and_uses_up_its_position() {
    let hq = Gateway::start();
    let long = "x".repeat(3000);
    let receipts =
        format!("<deliveryReceiptRequest><sendTo>{long}</sendTo></deliveryReceiptRequest>");
    let sized = |bytes, letter| Letter { attachments: vec![("body", vec![b'x'; bytes])], ..letter };
    let edited = |letter: Letter, from, to| {
        String::from_utf8(letter.entity()).unwrap().replace(from, to).into_bytes()
    };
    type Spoil<'a> = &'a dyn Fn(Letter) -> Vec<u8>;
    // Each with a word of its cause, and whether the dead letter has the message's own body.
    let flaws: [(Spoil<'_>, &str, bool); 8] = [
        (&|it| edited(it, "<sentAt>2020", "<sentAt>soon"), "<sentAt>", true),
        (&|it| Letter { expires_at: "soon", ..it }.entity(), "<expiresAt>", true),
        (&|it| edited(it, "action>", "notion>"), "<action>", true),
        (&|it| Letter { label: long.clone(), ..it }.entity(), "limit is 249", true),
        (&|it| it.services(&receipts).entity(), "sendTo>", true),
        (&|it| edited(it, "53287--", "53288--"), "whole request", false),
        (&|it| sized(4 << 20, it).entity(), "start of the request", false),
        (&|it| sized(5 << 20, it).entity(), "over 4 MiB", false),
    ];
    for (position, (spoil, cause, has_body)) in (1..).zip(flaws) {
        let (payment, order) =
            (hq.payment(1, position, ""), Letter::new("orders", position as u32));
        for (letter, queue) in [(payment, "system:deadxact"), (order, "system:deadletter")] {
            let body = letter.number.to_string();
            let (status, answer) = post(hq.address(), "", &spoil(letter));
            assert_eq!(status, 400, "{answer}");
            assert_says(&answer, &[cause]);
            let dead = hq.receive(queue);
            let text = dead["text"].as_str().unwrap();
            assert!(if has_body { text == body } else { text.starts_with("--MSMQ") }, "{cause}");
        }
    }
    hq.answers(200, &hq.payment(1, 9, ""));
    hq.inbox.next(200, &confirmed(1, 9));
    assert_eq!((hq.labels("payments").as_str(), hq.depth("orders")), ("19", 0));

    hq.run("queue create private");
    hq.answers(503, &Letter { expires_at: "soon", ..Letter::new("private", 1) });
    assert_eq!(hq.depth("system:deadletter"), 0, "its sender has no right to the queue");
}

#[test]
fn a_stream_whose_start_is_unknown_gets_receipts_at_its_senders_usual_address() {
    let hq = Gateway::start();
    hq.answers(200, &hq.payment(1, 3, "<previous>1</previous>"));
    hq.answers(200, &hq.payment(1, 3, "<previous>0</previous>"));
    let receipt = hq.inbox.next(200, &confirmed(1, 3));
    assert_says(&receipt, &["POST /MSMQ/PRIVATE$/order_queue$ "]);
}

#[test]
fn malformed_requests_are_refused_with_their_cause() {
    let hq = Gateway::start();
    let letter = Letter::new("orders", 1);
    for (changed, cause) in [
        (Letter { label: "&unknown;".into(), ..letter.clone() }, "entity"),
        (Letter::new("orders;journal", 1), "<to> cannot be"),
    ] {
        assert_says(&hq.answers(400, &changed), &[cause]);
    }
    let entity = letter.entity();
    assert_eq!(post(hq.address(), "", &entity[..entity.len() - 9]).0, 400);
    assert_eq!(post(hq.address(), "Origin: http://shop.example\r\n", &entity).0, 400);
    assert_eq!(post(hq.http(), "", &entity).0 / 100, 4, "the API's port takes no SRMP");
    assert_eq!(hq.depth("orders"), 0);
}

#[test]
fn a_sender_cannot_take_the_id_of_a_members_message() {
    let hq = Gateway::start();
    let id = hq.send("orders ours");
    let (guid, number) = id.split_once('\\').unwrap();
    let entity =
        String::from_utf8(Letter::new("orders", number.parse().unwrap()).entity()).unwrap();
    assert_eq!(post(hq.address(), "", entity.replace(GUID, guid).as_bytes()).0, 200);
    let messages = hq.messages("orders");
    assert_ne!(messages[0]["id"], messages[1]["id"]);
}

#[test]
fn settings_that_would_do_nothing_are_refused() {
    let hq = Computer::founder("hq");
    let refusal = hq.refuses("serve --check --srmp-receipts-to win1", "invalid_configuration");
    assert_says(&refusal, &["--srmp"]);
    let flags = "serve --check --srmp 127.0.0.1:0 --srmp-key key.pem";
    assert_says(&hq.refuses(flags, "invalid_configuration"), &["--srmp-certificate"]);
}

/// It takes the minute that a stream is given to find its place.
#[test]
fn a_stream_that_has_lost_its_place_goes_on_and_keeps_what_comes_late() {
    let hq = Gateway::start();
    hq.answers(200, &hq.payment(1, 1, ""));
    let has_gone_on = (0..4 * PATIENCE.as_secs()).any(|_| {
        thread::sleep(Duration::from_secs(1));
        [4, 5].iter().for_each(|position| drop(hq.answers(200, &hq.payment(1, *position, ""))));
        hq.depth("payments") > 1
    });
    assert!(has_gone_on);
    assert_says(&hq.log(), &["goes on from message 4", "messages 2 to 3"]);
    hq.inbox.next(200, &confirmed(1, 5));

    hq.crash_and_restart();
    for position in [3, 3, 4, 6] {
        hq.answers(200, &hq.payment(1, position, ""));
    }
    assert_eq!(hq.labels("payments"), "11 14 15 16");
    assert_eq!(hq.labels("system:deadxact"), "13");
}

#[test]
fn a_topic_gives_each_subscriber_one_copy_and_counts_as_the_reader() {
    let hq = Gateway::start();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    let api = Api::new(&hq, "admin");
    for line in ["topics/news", "queues/orders@shop"] {
        api.call(&format!("PUT {line}"));
    }
    for queue in ["orders", "orders@shop"] {
        api.call(&format!("PUT topics/news/subscribers/{queue}"));
    }
    let to = Letter::new("news", 7).to;
    let letter = Letter { to, ..asking_for_receipts(7, "http://WIN1/msmq/private$/admin") };
    hq.answers(503, &letter);
    hq.run("queue grant news srmp send");
    for _ in 0..2 {
        hq.answers(200, &letter);
        hq.crash_and_restart();
    }
    hq.inbox.next(200, "<Class>2</Class>");
    hq.inbox.next(200, "<Class>16384</Class>");
    hq.answers(200, &Letter::new("news", 8).services("<durable/>").with("<Journal/>"));
    for copies in [hq.messages("orders"), shop.await_messages("orders", 2)] {
        assert_eq!(column(&copies, "label"), ["7", "8"]);
        let copy = json!({ "id": format!(r"{GUID}\7"), "topic": r"hq\private$\news" });
        assert_has(&copies[0], copy);
        assert_eq!(copies[0]["sender"], "srmp@hq");
    }
    assert_eq!(column(&hq.await_messages("system:journal", 1), "label"), ["8"]);
}

#[test]
fn a_failed_copy_is_a_dead_letter_here_as_the_sender_has_dropped_its_own() {
    let hq = Gateway::start();
    let api = Api::new(&hq, "admin");
    api.call_with("PUT topics/ledger", json!({ "transactional": true }));
    api.call("PUT topics/ledger/subscribers/payments");
    hq.run("queue grant ledger srmp send");
    for position in [1, 1, 2] {
        let payment = hq.payment(1, position, "").with("<DeadLetter/>");
        hq.answers(200, &Letter { to: Letter::new("ledger", 0).to, ..payment });
    }
    hq.inbox.next(200, "<decision>positive</decision>");
    assert_eq!(hq.labels("payments"), "11 12");
    hq.receive("payments");
    hq.run("queue purge payments --yes");
    assert_eq!(column(&hq.await_messages("system:deadxact", 1), "label"), ["12"]);
}
