//! Computers that are wiped, put back from an older copy, or cloned.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    cluster::{
        assert_sends_only_locally, await_explanation, await_numbers, await_problem, outgoing,
        send_numbers,
    },
    support::*,
};

/// Replaces `to` with a copy of the data directory of a stopped computer.
pub(crate) fn copy(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    assert!(supervised("cp").arg("-a").args([from, to]).status().unwrap().success());
}

/// A chain whose `b` has the queues `orders` and `payments`.
fn chain() -> Chain {
    let chain = Chain::start();
    chain.b.run("queue create orders");
    chain.b.run("queue create payments --transactional");
    chain
}

fn send_both(from: &Computer, numbers: std::ops::Range<usize>) {
    send_numbers(from, "orders@b", numbers.clone());
    send_numbers(from, "payments@b --transactional", numbers);
}

fn await_both(b: &Computer, numbers: std::ops::Range<usize>) {
    await_numbers(b, "orders", numbers.clone());
    await_numbers(b, "payments", numbers);
}

fn clone_of(original: &Computer) -> Computer {
    let clone = Computer::blank("clone").flags("--via r");
    original.stop();
    copy(&original.data(), &clone.data());
    clone
}

#[test]
fn what_a_wiped_or_restored_source_sends_next_is_not_taken_for_a_duplicate() {
    let Chain { a, r, b } = chain();
    a.stop();
    copy(&a.data(), &a.path("older"));
    a.start();
    let first_queue = a.one("queue create first")["format_name"].clone();
    send_both(&a, 0..5);
    await_both(&b, 0..5);

    a.stop();
    copy(&a.path("older"), &a.data());
    a.start();
    send_both(&a, 5..10);
    await_both(&b, 0..10);

    a.stop();
    fs::remove_dir_all(a.data()).unwrap();
    a.start();
    send_both(&a, 10..15);
    await_both(&b, 0..15);
    assert_says(&await_problem(&a, "rolled_back"), &["later state of a"]);

    a.stop();
    r.refuses("invite a --out refused", "computer_exists");
    let replacement = r.invite("a", "--replace").flags("--via r").started();
    send_both(&replacement, 15..20);
    await_both(&b, 0..20);
    assert_ne!(replacement.one("queue create second")["format_name"], first_queue);
    assert_eq!(r.json("computer list").len(), 3);
}

#[test]
fn a_computer_that_joins_again_with_its_old_invite_does_not_repeat_its_ids() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").started();
    hq.stop();
    let first = shop.send("orders@hq first");
    shop.stop();
    fs::remove_dir_all(shop.data()).unwrap();
    shop.start();
    assert_ne!(shop.send("orders@hq second"), first);
}

#[test]
fn a_target_restored_in_mid_stream_resumes_unaided_and_reports_the_gap() {
    let Chain { a, r: _r, b } = chain();
    let send = |numbers| {
        send_numbers(&a, "payments@b --transactional", numbers);
    };
    send(0..5);
    a.await_drained();
    b.stop();
    copy(&b.data(), &b.path("older"));
    b.start();
    send(5..10);
    a.await_drained();

    b.stop();
    send(10..15);
    copy(&b.path("older"), &b.data());
    b.start();
    a.await_drained();
    let expected = ["0", "1", "2", "3", "4", "10", "11", "12", "13", "14"];
    assert_eq!(column(&b.messages("payments"), "text"), expected);
    assert_says(&await_problem(&b, "gap"), &["from a", "payments"]);
}

#[test]
fn a_clone_is_reported_keeps_its_messages_and_sends_them_once_it_has_its_own_identity() {
    let Chain { a, r, b } = chain();
    a.run(r"queue create .\inbox");
    a.run(r"queue deny .\inbox till send");
    a.send(r".\inbox kept --encrypt");
    let clone = clone_of(&a);
    // It takes sends until it hears that it is a clone.
    r.stop();
    clone.start();
    send_both(&clone, 3..5);
    let id = clone.send("orders@b 5 --encrypt --authenticate --response-queue .\\inbox");
    send_numbers(&clone, "payments@b --transactional", 5..6);
    clone.stop();
    Computer::start_all(&[&r, &a]);
    Computer::await_cluster(&[&a, &r, &b]);
    clone.start();
    for witness in [&r, &clone] {
        assert_says(&await_problem(witness, "clone"), &["running as a", "reidentify"]);
    }
    send_both(&a, 0..3);
    await_both(&b, 0..3);
    assert_sends_only_locally(&clone, "two computers are running as a");
    await_explanation(&clone, "payments", "two computers are running as a");
    assert_says(&clone.command("health --json").output().expect(1).text(), &["shut_out"]);
    a.run("health");

    let reidentify = || clone.command("computer reidentify --invite c.invite");
    r.command("invite c --out").arg(clone.path("c.invite")).run();
    reidentify().fails(1, "directory_in_use");
    clone.stop();
    let done = reidentify().json().remove(0);
    assert_has(&done, json!({ "name": "c", "former_name": "a", "waiting": 6, "in_doubt": 0 }));
    assert_eq!(reidentify().json()[0]["waiting"], 0);

    clone.start();
    await_both(&b, 0..6);
    let expected = json!({
        "id": id, "source_computer": "c", "sender": "admin@c", "response_queue": r"c\inbox",
        "encrypted": true, "authenticated": true,
    });
    assert_has(&b.one("peek orders --last"), expected);
    assert_eq!(clone.receive(r".\inbox")["text"], "kept");
    assert_says(&clone.run(r"queue permissions .\inbox").text(), &["till@c"]);
    let guid = |on: &Computer| on.one(r"queue show .\inbox")["format_name"].clone();
    assert_ne!(guid(&clone), guid(&a));
    b.send(r"c\inbox reply");
    assert_eq!(clone.receive(r".\inbox")["text"], "reply");
    assert_eq!(a.depth(r".\inbox"), 1);
}

#[test]
fn what_waited_when_the_directory_was_copied_is_not_sent_twice() {
    let Chain { a, r, b } = chain();
    a.run("outgoing pause payments@b");
    send_numbers(&a, "payments@b --transactional", 0..3);
    let clone = clone_of(&a);
    a.start();
    a.run("outgoing resume payments@b");
    await_numbers(&b, "payments", 0..3);
    r.stop();
    clone.start();
    send_numbers(&clone, "payments@b --transactional", 3..5);
    clone.stop();
    r.start();

    r.command("invite c --out").arg(clone.path("c.invite")).run();
    let done = clone.one("computer reidentify --invite c.invite");
    assert_has(&done, json!({ "waiting": 2, "in_doubt": 3 }));
    clone.start();
    clone.run("outgoing resume payments@b");
    clone.await_drained();
    await_numbers(&b, "payments", 0..5);
    let letters = clone.messages("system:deadxact");
    assert_eq!(column(&letters, "text"), ["0", "1", "2"]);
    assert!(letters.iter().all(|letter| letter["in_doubt"] == true));
}

#[test]
fn a_removed_computer_returns_under_its_name_with_its_messages() {
    let Chain { a, r, b } = chain();
    a.add_user("till");
    r.stop();
    send_both(&a, 0..3);
    a.stop();
    r.start();
    r.run("computer remove a --yes");
    a.start();
    assert_says(&await_problem(&a, "removed"), &["reidentify"]);
    a.stop();
    r.command("invite a --force --out").arg(a.path("invite")).run();
    a.run("computer reidentify --invite invite");
    a.start();
    send_both(&a, 3..4);
    await_both(&b, 0..4);
    assert_eq!(outgoing(&a, "orders")["last_error"], json!(null));
    a.run("user add till --out till.profile --force");
}

#[test]
fn an_identity_that_would_lose_something_is_refused() {
    let (hq, other) = (Computer::alone(), Computer::alone());
    let north = hq.invite("north", "--router").started();
    Computer::await_cluster(&[&hq, &north]);
    for (founder, invite) in [
        (&other, "foreign --router"),
        (&hq, "member"),
        (&hq, "north --replace"),
        (&hq, "router --router"),
    ] {
        let file = north.path(invite.split(' ').next().unwrap());
        founder.command(&format!("invite {invite} --out")).arg(file).run();
    }
    north.stop();
    hq.stop();
    let identity = fs::read(north.data().join("identity.toml")).unwrap();
    for (invite, words) in
        [("foreign", "another cluster"), ("member", "--router"), ("north", "without --replace")]
    {
        let command = format!("computer reidentify --invite {invite}");
        assert_says(&north.refuses(&command, "invalid_configuration"), &[words]);
    }
    assert_eq!(fs::read(north.data().join("identity.toml")).unwrap(), identity);

    let on_the_founder = hq.command("computer reidentify --invite").arg(north.path("router"));
    assert_says(&on_the_founder.fails(1, "not_confirmed"), &["authority"]);
    let empty = Computer::blank("empty");
    empty.command("computer reidentify --invite x").fails(1, "invalid_configuration");
    assert!(!empty.data().exists());
}

#[test]
fn of_two_clones_that_never_meet_at_one_router_one_stands_aside() {
    let Chain { a, r, b } = chain();
    let north = r.invite("north", "--router").started();
    Computer::await_cluster(&[&a, &north]);
    let clone = clone_of(&a);
    clone.set_flags("--via north");
    a.start();
    Computer::await_cluster(&[&a, &r, &b]);
    clone.start();
    assert_says(&await_problem(&clone, "clone"), &["running as a"]);
    eventually(|| clone.one("computer show")["connected_to"].clone(), json!([]));

    assert_sends_only_locally(&clone, "running as a");
    send_both(&a, 0..3);
    await_both(&b, 0..3);
    clone.restart();
    assert_sends_only_locally(&clone, "running as a");
}
