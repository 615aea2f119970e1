//! In whose name a requeued message goes out.

use serde_json::json;

use crate::support::{Chain, Computer, assert_has, column, postroad};

#[test]
fn a_dead_letter_keeps_its_sender_on_its_source_and_to_its_own_queue_only() {
    let Chain { a, r: _r, b } = Chain::start();
    let till = a.add_user("till");
    for (queue, flags) in [("plain", ""), ("ordered", "--transactional")] {
        let dead_letters = if flags.is_empty() { "system:deadletter" } else { "system:deadxact" };
        b.run(&format!("queue create {queue} {flags}"));
        b.run(&format!("queue create other-{queue} {flags}"));
        b.run(&format!("queue revoke {queue} * send"));
        let send = format!("send {queue}@b sale {flags} --encrypt --authenticate --profile");
        for _ in 0..2 {
            postroad(&send).arg(&till).run();
        }
        let letters = a.await_messages(dead_letters, 2);
        let lookups = column(&letters, "lookup_id");

        a.run(&format!("requeue {dead_letters} --lookup {} --to other-{queue}@b", lookups[1]));
        assert_eq!(b.receive(&format!("other-{queue}"))["sender"], "admin@a");

        // Once in vain, so that the first send is not merely the one before.
        a.run(&format!("requeue {dead_letters} --all"));
        a.await_messages(dead_letters, 1);
        b.run(&format!("queue grant {queue} till@a send"));
        a.run(&format!("requeue {dead_letters} --all"));
        let arrived = b.await_messages(queue, 1).remove(0);
        assert_has(&arrived, json!({ "sender": "till@a", "text": "sale", "authenticated": true }));
        let first = &letters[0];
        assert_has(&arrived, json!({ "first_id": first["id"], "first_sent_at": first["sent_at"] }));
        assert!(first["first_id"].is_null() && arrived["id"] != first["id"]);

        b.run(&format!(
            "move {queue} {queue}:poison --lookup {}",
            arrived["lookup_id"].as_str().unwrap()
        ));
        b.run(&format!("requeue {queue}:poison --all"));
        assert_eq!(b.receive(queue)["sender"], "admin@b", "b is not its source");
    }
}

#[test]
fn a_user_who_may_only_read_cannot_replay_the_messages_of_others() {
    let hq = Computer::alone();
    let [till, clerk] = ["till", "clerk"].map(|name| hq.add_user(name));
    hq.run("queue create payments --journal");
    hq.run("queue grant payments clerk receive receive-journal");
    postroad("send payments 12.50 --profile").arg(&till).run();
    hq.receive("payments");

    postroad("requeue payments:journal --all --profile").arg(&clerk).run();
    assert_eq!(hq.receive("payments")["sender"], "clerk@hq");

    postroad("send payments 7.00 --profile").arg(&till).run();
    hq.run("queue deny payments clerk send");
    postroad("requeue payments --all --profile").arg(&clerk).fails(1, "access_denied");
}
