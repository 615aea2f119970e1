//! Invites that take the place of a member, or of an earlier invite.

use serde_json::json;

use crate::{
    cluster::{assert_sends_only_locally, await_explanation, await_problem, outgoing},
    support::*,
};

#[test]
fn a_name_is_invited_once_and_a_replacement_revokes_the_unused_invite() {
    let hq = Computer::alone();
    let racing = ["one", "two", "three"]
        .map(|file| hq.command(&format!("invite depot --out {file}")).spawn());
    assert_eq!(racing.map(|it| it.finish().status).iter().filter(|it| **it == Some(0)).count(), 1);

    let mislaid = hq.invite("north", "--router");
    hq.send("orders@north waited");
    hq.crash_and_restart();
    assert_says(&hq.refuses("invite NORTH --out again", "computer_exists"), &["--replace"]);
    let north = hq.invite("north", "--replace");
    mislaid.start();
    await_problem(&mislaid, "replaced");
    assert_sends_only_locally(&mislaid, "its key is revoked");

    north.start();
    north.run("queue create orders");
    assert_eq!(north.receive("orders")["text"], "waited");
    assert_eq!(hq.one("computer show north")["router"], true);
}

#[test]
fn a_stolen_computer_is_cut_off_at_once_and_its_replacement_gets_what_waited() {
    let hq = Computer::alone();
    let north = hq.invite("north", "--router").started();
    Computer::await_cluster(&[&hq, &north]);
    let stolen = hq.invite("shop", "").flags("--via north").started();
    Computer::await_cluster(&[&hq, &stolen]);
    let make_queues = |on: &Computer| {
        on.run("queue create notes");
        on.run("queue create prices --transactional");
    };
    make_queues(&stolen);
    hq.run("queue create sales");
    hq.run("queue grant sales *@shop receive");
    hq.send("sales first");
    hq.run("outgoing pause prices@shop");
    hq.send("prices@shop sealed --transactional --encrypt --authenticate");
    let reader = stolen.command("receive sales@hq --count 2 --wait 50s").spawn();
    eventually(|| hq.depth("sales"), 0);

    let shop = hq.invite("shop", "--replace").flags("--via north");
    await_problem(&stolen, "replaced");
    reader.finish().expect(1);
    assert_sends_only_locally(&stolen, "its key is revoked");
    hq.run("outgoing resume prices@shop");
    hq.send("notes@shop plain");
    north.crash_and_restart();

    shop.start();
    await_explanation(&north, "notes", "shop was replaced");
    await_explanation(&hq, "prices", "shop was replaced");
    make_queues(&shop);
    assert_eq!(shop.receive("notes")["text"], "plain");
    assert_has(&shop.receive("prices"), json!({ "text": "sealed", "authenticated": true }));
    assert_eq!((stolen.depth("notes"), stolen.depth("prices")), (0, 0));
    assert_eq!((hq.depth("system:deadletter"), hq.depth("system:deadxact")), (0, 0));
    assert_eq!(shop.one("computer show")["problems"], json!([]));
}

#[test]
fn a_replacement_takes_over_at_a_router_that_has_not_heard_of_it() {
    let hq = Computer::alone();
    let north = hq.invite("north", "--router").started();
    Computer::await_cluster(&[&hq, &north]);
    let stolen = hq.invite("shop", "").flags("--via north").started();
    Computer::await_cluster(&[&hq, &stolen]);
    north.stop();
    let shop = hq.invite("shop", "--replace").flags("--via north");
    hq.stop();
    north.start();
    Computer::await_cluster(&[&north, &stolen]);
    shop.start();
    await_problem(&stolen, "replaced");
    north.run("queue create sales");
    shop.send("sales@north genuine");
    assert_eq!(north.receive("sales")["text"], "genuine");
}

#[test]
fn a_computer_that_still_has_its_directory_takes_the_new_key_and_keeps_everything() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").started();
    Computer::await_cluster(&[&hq, &shop]);
    hq.run("queue create sales --require-authentication");
    shop.run("queue create notes");
    hq.send("notes@shop kept --encrypt");
    shop.await_messages("notes", 1);
    shop.run("outgoing pause sales@hq");
    shop.send("sales@hq waited --encrypt --authenticate");
    hq.command("invite shop --replace --out").arg(shop.path("invite")).run();
    await_problem(&shop, "replaced");
    // The founder dials the old machine for this, and must not take its own answer to heart.
    hq.send("notes@shop later");
    wait_until("hq to dial shop", || {
        // Shop refuses first if it got to read the new record before its link was closed.
        let why = outgoing(&hq, "notes")["last_error"].to_string();
        why.contains("turned away") || why.contains("shut out")
    });
    hq.send("notes@shop last");

    shop.restart();
    shop.run("outgoing resume sales@hq");
    shop.send("sales@hq new --authenticate");
    assert_eq!(column(&hq.await_messages("sales", 2), "text"), ["waited", "new"]);
    assert_eq!(column(&shop.await_messages("notes", 3), "text"), ["kept", "later", "last"]);
}
