//! `backup` and `restore`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    cluster::await_problem,
    disk::rot,
    http::{Api, fails},
    support::{
        Command, Computer, PROGRAM, assert_has, assert_says, column, eventually, numbered,
        postroad, supervised, wait_until,
    },
};

fn lose_disk_and_restore(computer: &Computer) {
    computer.kill();
    fs::remove_dir_all(computer.data()).unwrap();
    computer.run("restore backup --credentials keep");
    computer.start();
}

fn has_snapshot(computer: &Computer) -> bool {
    let mut files = computer.data().read_dir().unwrap();
    files.any(|file| file.unwrap().file_name().to_string_lossy().starts_with("snapshot"))
}

#[test]
fn a_backup_under_load_holds_whole_transactions_and_the_keys() {
    let hq = Computer::alone();
    hq.run("queue create payments --transactional");
    hq.run("queue create secrets");
    hq.send("secrets sealed --encrypt --authenticate");
    let profile = hq.add_user("till");
    let send = hq.command("send payments --lines --transactional --batch 7");
    let mut sending = send.stdin(numbered(0..70_000)).spawn();
    sending.line();
    let backup = hq.one("backup backup");
    drop(sending);
    wait_until("the snapshot to go", || !has_snapshot(&hq));
    let mode = |name| hq.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("backup/files"), mode("backup/files/identity.toml")], [0o700, 0o600]);

    lose_disk_and_restore(&hq);
    let payments = hq.messages("payments");
    assert!(!payments.is_empty() && payments.len().is_multiple_of(7), "{}", payments.len());
    assert_has(&backup, json!({ "computer": "hq", "queues": 2, "messages": payments.len() + 1 }));
    assert!(column(&payments, "text").join("\n") + "\n" == numbered(0..payments.len()));
    assert_has(&hq.receive("secrets"), json!({ "text": "sealed", "authenticated": true }));
    postroad("send secrets again --profile").arg(profile).run();
    hq.invite("shop", "").started().run("ping hq");
}

#[test]
fn a_restored_computer_says_so_once_and_reuses_no_number() {
    let hq = Computer::alone();
    hq.stop();
    hq.run("backup backup");
    hq.start();
    let mut used: Vec<Value> = Vec::new();
    for life in 0..3 {
        assert_eq!(hq.log().matches("was restored from its backup").count(), life);
        let queue = hq.one("queue create orders");
        hq.send("orders one");
        let message = hq.receive("orders");
        for number in [&queue["format_name"], &message["id"], &message["lookup_id"]] {
            assert!(number.is_string() && !used.contains(number), "{number} in {used:?}");
            used.push(number.clone());
        }
        lose_disk_and_restore(&hq);
    }
    assert_says(&hq.one("computer show")["problems"].to_string(), &["restored"]);
    hq.restart();
    assert_eq!(hq.log().matches("was restored from its backup").count(), 3);
}

#[test]
fn transactions_flow_again_after_either_end_is_restored() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create payments --transactional");
    let pay = |numbers: std::ops::Range<usize>| {
        let send = shop.command("send payments@hq --lines --transactional --batch 1");
        send.stdin(numbered(numbers)).run();
        shop.await_drained();
    };
    pay(0..2);
    for computer in [&hq, &shop] {
        computer.run("backup backup");
    }
    pay(2..4);
    lose_disk_and_restore(&hq);
    pay(4..6);
    lose_disk_and_restore(&shop);
    pay(6..8);
    assert_eq!(column(&hq.await_messages("payments", 6), "text"), ["0", "1", "4", "5", "6", "7"]);
}

#[test]
fn a_backup_with_users_needs_a_choice_and_suspended_ones_wait_to_be_resumed() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let [till, clerk, thief] = ["till", "clerk", "thief"].map(|name| hq.add_user(name));
    let [admin, web] = ["admin", "thief"].map(|name| Api::new(&hq, name));
    hq.run("backup backup");
    hq.run("user remove thief");
    hq.kill();
    fs::remove_dir_all(hq.data()).unwrap();
    let users = ["admin@hq", "clerk@hq", "thief@hq", "till@hq"];
    assert_says(&hq.refuses("restore backup", "not_confirmed"), &[&users.join(", "), "suspend"]);
    assert!(!hq.data().exists());
    let restored = hq.one("restore backup --credentials suspend");
    assert_has(&restored, json!({ "users": users, "credentials": "suspend" }));
    hq.start();
    hq.crash_and_restart();

    let send = |profile| postroad("send orders hello --profile").arg(profile);
    let suspended = || Vec::from_iter(hq.json("user list").iter().map(|u| u["suspended"] == true));
    assert_eq!(suspended(), [true; 4]);
    assert_says(&send(&thief).fails(1, "invalid_credentials"), &["suspended", "user resume thief"]);
    for api in [&admin, &web] {
        fails(api.request("GET identity"), 401, "invalid_credentials");
    }
    assert_says(&hq.refuses("user token thief", "access_denied"), &["suspended"]);

    hq.run("user resume TILL");
    send(&till).run();
    postroad("user resume thief --profile").arg(&till).fails(1, "access_denied");
    hq.refuses("user resume nobody", "user_not_found");
    hq.run("user resume admin");
    admin.call("POST users/clerk/resume");
    send(&clerk).run();
    assert_has(
        &admin.call("GET users")["users"][2],
        json!({ "name": users[2], "suspended": true }),
    );
    assert_has(&hq.one("user resume --all"), json!({ "name": "thief@hq", "suspended": false }));
    web.call("GET identity");
    assert_eq!(admin.call("POST users/resume")["resumed"], json!([]));
    assert_eq!(suspended(), [false; 4]);
}

#[test]
fn a_restored_founder_names_whom_it_trusts_and_learns_from_a_member_who_was_shut_out_since() {
    let hq = Computer::alone();
    let [member, stolen, sold] =
        ["member", "shop", "depot"].map(|name| hq.invite(name, "").flags("--via hq").started());
    Computer::await_cluster(&[&hq, &member, &stolen, &sold]);
    hq.invite("unused", "");
    hq.run("backup backup");
    stolen.stop();
    sold.stop();
    hq.invite("shop", "--replace");
    hq.run("computer remove depot --yes");
    eventually(|| member.json("computer list").iter().any(|it| it["name"] == "depot"), false);
    member.stop();

    let copy = Computer::blank("hq");
    let said = copy.command("restore").arg(hq.path("backup")).run().text();
    assert_says(&said, &["trusts depot, member, shop, unused", "computer remove", "--replace"]);
    lose_disk_and_restore(&hq);
    hq.run("queue create sales");
    for computer in [&stolen, &sold] {
        computer.start();
        computer.send("sales@hq unnoticed");
        hq.receive("sales");
    }
    member.start();
    await_problem(&stolen, "replaced");
    await_problem(&sold, "removed");
}

#[test]
fn a_restored_founder_learns_of_a_replacement_from_the_replacement() {
    let hq = Computer::alone();
    let stolen = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &stolen]);
    hq.run("queue create sales");
    hq.run("backup backup");
    stolen.stop();
    let shop = hq.invite("shop", "--replace").flags("--via hq");
    lose_disk_and_restore(&hq);
    stolen.start();
    stolen.send("sales@hq unnoticed");
    hq.receive("sales");
    shop.start();
    await_problem(&stolen, "replaced");
    shop.send("sales@hq genuine");
    assert_eq!(hq.receive("sales")["text"], "genuine");
}

#[test]
fn a_terminal_is_asked_what_becomes_of_the_users() {
    let hq = Computer::alone();
    hq.add_user("till");
    hq.run("backup backup");
    let new = Computer::blank("hq");
    let restore = |answer: &str| {
        let script = Command::from(supervised("script")).env("PROGRAM", PROGRAM);
        let script = script.args(["-qefc", "$PROGRAM restore backup", "/dev/null"]);
        script.env("POSTROAD_DATA", new.data()).current_dir(hq.path("")).stdin(answer).output()
    };
    assert_says(&restore("yes\n").expect(1).text(), &["till@hq", "nothing was restored"]);
    restore("Suspend\n").expect(0);
    assert_eq!(new.started().json("user list")[1]["suspended"], true);
}

#[test]
fn mistakes_are_refused_and_leave_nothing_behind() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.send("orders kept");
    hq.run("backup backup");
    assert_says(&hq.refuses("backup backup", "invalid_argument"), &["not empty"]);
    std::os::unix::fs::symlink(hq.path("data"), hq.path("shortcut")).unwrap();
    for inside in ["backup data/inside", "backup shortcut/inside", "backup backup/../data/inside"] {
        assert_says(&hq.refuses(inside, "invalid_argument"), &["inside the data"]);
    }
    hq.run("backup data/../beside");
    assert_says(&hq.refuses("restore backup", "invalid_argument"), &["not empty"]);
    postroad("backup elsewhere --profile").arg(hq.add_user("till")).fails(2, "usage");
    let served = postroad("serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --data");
    served.arg(hq.path("backup")).fails(1, "invalid_configuration");

    let new = Computer::blank("new");
    let refusal = |backup: &str, error: &str| {
        let message = new.command("restore").arg(hq.path(backup)).fails(1, error);
        assert!(!new.data().exists());
        message
    };
    assert_says(&refusal("data", "invalid_argument"), &["no finished backup"]);
    let mut files = hq.path("backup/files/store").read_dir().unwrap().map(|f| f.unwrap().path());
    rot(&files.find(|file| file.extension() == Some("sst".as_ref())).unwrap(), |_| 0);
    assert_says(&refusal("backup", "storage"), &[".sst is missing or has changed"]);
    hq.write("backup/backup.json", r#"{"format": 3}"#);
    assert_says(&refusal("backup", "unsupported_version"), &["has format 3", "up to format 2"]);
    assert_eq!(hq.depth("orders"), 1);
}
