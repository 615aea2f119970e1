//! Messages from MSMQ computers, through a follower and across a change of leader.

use crate::{
    srmp_sender::{GUID, Inbox, Letter, post},
    support::{PATIENT, Port, Replicas, assert_says, column, eventually},
};

#[test]
fn a_new_leader_knows_what_has_arrived_and_posts_the_receipts_that_were_owed() {
    let inbox = Inbox::open();
    let ports = ["hq", "hq-2", "hq-3"].map(|name| (name, Port::reserve()));
    let address = |name: &str| ports.iter().find(|port| port.0 == name).unwrap().1.address;
    let replicas = Replicas::start(3, |replica| {
        let srmp = address(&replica.name);
        replica.flags(&format!("{PATIENT} --srmp {srmp} --srmp-receipts-to {}", inbox.address))
    });
    let post_to_follower = |letters: &[&Letter]| {
        let follower = replicas.beside(replicas.leader())[0];
        for letter in letters {
            // Like MSMQ, it tries again while a follower has yet to hear of the new leader.
            eventually(
                || post(address(&follower.name), "", &letter.entity()),
                (200, String::new()),
            );
        }
    };
    let first = replicas.leader();
    for (queue, flags) in [("orders", ""), ("payments", "--transactional")] {
        first.run(&format!("queue create {queue} {flags}"));
        first.run(&format!("queue grant {queue} srmp send"));
    }
    let to = format!("<sendTo>{}</sendTo>", inbox.url("admin"));
    let order = Letter::new("orders", 7)
        .services(&format!("<durable/><deliveryReceiptRequest>{to}</deliveryReceiptRequest>"));
    let start = format!("<start><sendReceiptsTo>{}</sendReceiptsTo></start>", inbox.url("order"));
    let payment = Letter::new("payments", 1).in_stream(5, 1, &start);

    inbox.answer_with(503);
    post_to_follower(&[&order, &payment]);
    inbox.next(503, "<deliveryReceipt>");
    first.kill();
    inbox.answer_with(200);
    assert_says(&inbox.next(200, "<deliveryReceipt>"), &[&format!("<id>uuid:7@{GUID}</id>")]);

    post_to_follower(&[&order, &payment, &Letter::new("payments", 2).in_stream(5, 2, "")]);
    inbox.next(200, "<lastOrdinal>2</lastOrdinal>");
    let second = replicas.leader();
    assert_eq!(column(&second.messages("payments"), "label"), ["1", "2"]);
    assert_eq!(column(&second.messages("orders"), "label"), ["7"]);
}
