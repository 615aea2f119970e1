//! New keys for a running computer.

use std::fs;

use serde_json::{Value, json};

use super::authority::{holders, two_holders};
use crate::{cluster::await_problem, http::Api, support::*};

const SECURE: &str = "--encrypt --authenticate";

fn make_queues(on: &Computer) {
    on.run("queue create notes --require-authentication --require-encryption");
    on.run("queue create prices --transactional --require-authentication --require-encryption");
}

fn send_both(from: &Computer, to: &str, text: &str) {
    from.send(&format!("notes@{to} {text} {SECURE}"));
    from.send(&format!("prices@{to} {text} --transactional {SECURE}"));
}

#[track_caller]
fn assert_both(on: &Computer, texts: &[&str]) {
    for queue in ["notes", "prices"] {
        let messages = on.await_messages(queue, texts.len() as u64);
        assert_eq!(column(&messages, "text"), texts);
        assert!(messages.iter().all(|message| message["authenticated"] == true));
    }
}

fn identity(of: &Computer) -> Vec<u8> {
    fs::read(of.data().join("identity.toml")).unwrap()
}

fn generation(of: &str, on: &Computer) -> Value {
    let members = on.json("computer list");
    members.into_iter().find(|it| it["name"] == of).unwrap()["key_generation"].clone()
}

#[test]
fn what_waits_anywhere_arrives_and_the_old_key_is_revoked() {
    let Chain { a, r, b } = Chain::start();
    [&a, &b].into_iter().for_each(make_queues);
    let profile = a.add_user("till");
    a.run("backup before");
    send_both(&b, "a", "stored");
    assert_both(&a, &["stored"]);
    r.run("outgoing pause notes@a");
    r.run("outgoing pause prices@a");
    send_both(&b, "a", "routed");
    eventually(|| crate::cluster::outgoing(&r, "notes")["unsent"].clone(), 1);
    b.run("outgoing pause notes@a");
    b.run("outgoing pause prices@a");
    send_both(&b, "a", "unsent");
    b.stop();
    send_both(&a, "b", "routed");
    a.send("missing@b returned");
    eventually(|| crate::cluster::outgoing(&r, "missing")["unsent"].clone(), 1);

    assert_eq!(a.one("computer rotate-keys")["key_generation"], 1);
    assert_eq!(r.one("computer rotate-keys --computer a")["key_generation"], 2);
    send_both(&a, "b", "later");
    b.start();
    for on in [&r, &b] {
        on.run("outgoing resume notes@a");
        on.run("outgoing resume prices@a");
    }
    assert_both(&a, &["stored", "routed", "unsent"]);
    assert_both(&b, &["routed", "later"]);
    let returned = a.receive("system:deadletter");
    assert_has(&returned, json!({ "text": "returned", "in_doubt": false }));
    for computer in [&a, &b] {
        computer.await_drained();
        assert_eq!(computer.depth("system:deadletter") + computer.depth("system:deadxact"), 0);
        assert_eq!(computer.one("computer show")["problems"], json!([]));
    }
    postroad("queue list --profile").arg(&profile).run();

    let thief = Computer::blank("a").flags("--via r");
    thief.command("restore --credentials keep").arg(a.path("before")).run();
    thief.start();
    await_problem(&thief, "replaced");
    thief.refuses("computer rotate-keys", "computer_unreachable");
}

#[test]
fn holders_stay_holders_and_a_crash_after_the_commit_still_ends_with_the_new_key() {
    let [hq, hq2, shop] = two_holders();
    for holder in [&hq, &hq2] {
        let rotated = holder.one("computer rotate-keys")["key_generation"].clone();
        eventually(|| generation(&holder.name, &shop), rotated);
    }
    assert_eq!(holders(&shop), ["hq", "hq2"]);
    hq.restart();
    hq.run("invite one --out one");
    hq.stop();

    let before = identity(&shop);
    let rotated = Api::new(&hq2, "admin").call("POST computers/shop/rotate-keys");
    assert_eq!(rotated["key_generation"], 1);
    assert_ne!(identity(&shop), before);
    shop.kill();
    fs::write(shop.data().join("identity.toml"), before).unwrap();
    shop.start();
    Computer::await_cluster(&[&hq2, &shop]);
    assert_eq!(shop.one("computer show")["problems"], json!([]));

    hq2.stop();
    assert_says(&shop.refuses("computer rotate-keys", "computer_unreachable"), &["holder"]);
    assert_eq!(generation("shop", &shop), 1);
}

#[test]
fn a_router_that_is_dialled_while_it_rotates_is_not_turned_away() {
    let Chain { a, r, b } = Chain::start();
    make_queues(&b);
    let texts = ["1", "2", "3", "4", "5", "6"];
    for text in texts {
        send_both(&a, "b", text);
        r.run("computer rotate-keys");
    }
    assert_both(&b, &texts);
    assert_eq!(r.one("computer show")["problems"], json!([]));
}

#[test]
fn a_founder_that_is_restored_from_before_a_rotation_gets_back_in_with_another() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    hq.run("backup before");
    let first = hq.one("computer rotate-keys")["key_generation"].clone();
    eventually(|| generation("hq", &shop), first.clone());
    hq.stop();
    fs::remove_dir_all(hq.data()).unwrap();
    hq.run("restore before");
    hq.start();
    await_problem(&hq, "replaced");
    // Within the minute of the first, a rotation may only draw level with it.
    while hq.one("computer rotate-keys")["key_generation"] == first {}
    hq.run("queue create sales --require-authentication");
    shop.send(&format!("sales@hq back {SECURE}"));
    assert_eq!(hq.receive("sales")["text"], "back");
    hq.run("invite other --out other");
}

#[test]
fn every_replica_takes_the_new_key_even_one_that_was_away() {
    let hq = Replicas::three();
    let leader = hq.leader();
    leader.run("invite --names shop* --out image");
    let flags = format!("--join {} --name shop --via hq", leader.path("image").display());
    let shop = Computer::blank("shop").flags(&flags).started();
    make_queues(leader);
    send_both(&shop, "hq", "before");
    assert_both(leader, &["before"]);
    let [away, present] = hq.beside(leader)[..] else { panic!("there are three") };
    let before = [away, present].map(identity);
    away.stop();

    let rotated = present.one("computer rotate-keys")["key_generation"].clone();
    eventually(|| generation("hq", &shop), rotated);
    away.start();
    wait_until("the followers to take it", || {
        identity(away) != before[0] && identity(present) != before[1]
    });
    hq.await_whole();
    away.run(&format!("replica lead {}", away.name));
    send_both(&shop, "hq", "after");
    assert_both(away, &["before", "after"]);
}
