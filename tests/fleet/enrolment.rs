//! One invite for many computers, each of which makes its own key.

use std::{fs, path::Path, thread};

use rustix::process::Signal;
use serde_json::json;

use super::authority::two_holders;
use crate::{
    http::{Api, fails, text},
    support::*,
};

/// A computer with the invite in its disk image.
fn imaged(invite: &Path, name: &str, flags: &str) -> Computer {
    Computer::blank(name).flags(&format!("--join {} --name {name} {flags}", invite.display()))
}

#[track_caller]
fn assert_refused(invite: &Path, name: &str, error: &str, words: &str) {
    let computer = imaged(invite, name, "");
    assert_says(&computer.serve().fails(1, error), &[words]);
    assert!(!computer.data().join("identity.toml").exists());
}

fn await_log(computer: &Computer, words: &str) {
    wait_until(words, || computer.log().contains(words));
}

#[test]
fn shops_enrol_until_the_invite_is_used_up_and_others_are_told_why_not() {
    let hq = Computer::alone();
    let made = hq.one("invite --names shop* --uses 3 --tag North --tag till --out image");
    let image = hq.path("image");
    hq.invite("shop9", "--tag south");
    let shop1 = imaged(&image, "shop1", "--via hq");
    shop1.serve().arg("--check").run();
    shop1.start();
    hq.run("queue create sales --require-authentication");
    shop1.send("sales@hq first --encrypt --authenticate");
    assert_eq!(hq.receive("sales")["text"], "first");
    assert_has(
        &hq.one("computer show shop1"),
        json!({ "tags": ["north", "till"], "router": false }),
    );
    assert!(!shop1.data().join("applicant.toml").exists());

    assert_refused(&image, "shop1", "computer_exists", "already in use by a member");
    assert_refused(&image, "shop9", "computer_exists", "was invited");
    assert_refused(&image, "depot", "invalid_name", "pattern shop*");
    let rivals = ["shop2", "shop2", "shop3", "shop4"].map(|name| imaged(&image, name, ""));
    let started = thread::scope(|scope| {
        rivals.each_ref().map(|it| scope.spawn(|| it.try_start())).map(|it| it.join().unwrap())
    });
    assert!(started.iter().filter(|it| **it).count() == 2 && started[..2] != [true, true]);
    assert_refused(&image, "shop5", "invalid_credentials", "used up");
    shop1.crash_and_restart();

    let invites = hq.json("invite list");
    assert_has(&invites[0], json!({ "id": made["id"], "state": "used", "used": 3, "uses": 3 }));
    assert_has(&invites[1], json!({ "names": "shop9", "state": "open", "tags": ["south"] }));
    let audit = hq.json("audit");
    // Equal refusals share a record.
    let enrolments = |outcome| -> u64 {
        let fitting = audit.iter().filter(|it| it["action"] == "enrol" && it["outcome"] == outcome);
        fitting.map(|it| it["count"].as_u64().unwrap()).sum()
    };
    assert_eq!((enrolments("done"), enrolments("refused")), (3, 5));
}

#[test]
fn an_invite_that_is_expired_revoked_damaged_or_foreign_is_refused() {
    let hq = Computer::alone();
    hq.run("invite --names * --expires 1s --out brief");
    let api = Api::new(&hq, "admin");
    let made = api.call_with("POST invites", json!({ "names": "shop*" }));
    let image = hq.write("image", text(&made["invite"]).replace('\n', "\r\n"));
    let shop = imaged(&image, "shop1", "").started();
    api.call(&format!("DELETE invites/{}", text(&made["id"])));
    assert_refused(&image, "shop2", "invalid_credentials", "revoked");
    shop.restart();
    eventually(|| api.call("GET invites")["invites"][0]["state"].clone(), "expired");
    assert_refused(&hq.path("brief"), "shop2", "invalid_credentials", "expired");

    let widened = hq.write("widened", text(&made["invite"]).replace("\"shop*\"", "\"*\""));
    assert_refused(&widened, "depot", "invalid_credentials", "damaged");
    let both = json!({ "names": "shop*", "router": true });
    fails(api.request("POST invites").json(&both), 400, "invalid_argument");
    hq.command("invite --names * --router --out x").fails(2, "usage");
    hq.refuses("invite revoke nothing", "invalid_argument");
    let foreign = Computer::alone();
    foreign.stop();
    foreign.forget_origin();
    let joining = foreign.serve().arg("--join").arg(&image);
    assert_says(&joining.fails(1, "invalid_configuration"), &["another cluster"]);

    let named = hq.invite("list", "");
    hq.run("invite revoke list");
    named.start();
    crate::cluster::await_problem(&named, "removed");
}

#[test]
fn a_shop_behind_a_router_waits_for_a_holder_and_keeps_its_key_meanwhile() {
    let [hq, hq2, _shop] = two_holders();
    let websocket = Port::reserve();
    let url = websocket.address;
    let north =
        hq.invite("north", "--router").flags(&format!("--websocket {url} --advertise ws://{url}"));
    north.start();
    Computer::await_cluster(&[&hq, &hq2, &north]);
    hq.run("invite --names till* --uses 1 --out image");
    eventually(|| hq2.json("invite list")[0]["names"].clone(), "till*");
    // The link has carried the invite by the time that it has carried a later document.
    hq.run("queue create later");
    hq.run("computer set --report-queue later");
    wait_until("north to hear", || north.run("computer list --json").text().contains("later"));
    [&hq, &hq2].iter().for_each(|holder| holder.stop());

    let till = imaged(&hq.path("image"), "till1", "--via north");
    let key = thread::scope(|scope| {
        let waiting = scope.spawn(|| till.try_start());
        await_log(&till, "north got no answer from a holder");
        till.signal(Signal::TERM);
        assert!(!waiting.join().unwrap());
        fs::read(till.data().join("applicant.toml")).unwrap()
    });
    // Only through the router can the shop reach the holder's new port.
    hq2.set_flags("--listen 127.0.0.1:0");
    hq2.start();
    till.start();
    let id = till.one("computer show")["id"].clone();

    // As if the answer had been lost.
    till.stop();
    fs::remove_dir_all(till.data()).unwrap();
    fs::create_dir(till.data()).unwrap();
    fs::write(till.data().join("applicant.toml"), key).unwrap();
    till.start();
    assert_eq!(till.one("computer show")["id"], id);
    assert_eq!(hq2.json("invite list")[0]["used"], 1);
    Computer::await_cluster(&[&hq2, &till]);
}
