//! `backup` and `restore`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    disk::rot,
    support::{Computer, assert_has, assert_says, column, numbered, postroad, wait_until},
};

fn lose_disk_and_restore(computer: &Computer) {
    computer.kill();
    fs::remove_dir_all(computer.data()).unwrap();
    computer.run("restore backup");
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
fn mistakes_are_refused_and_leave_nothing_behind() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.send("orders kept");
    hq.run("backup backup");
    assert_says(&hq.refuses("backup backup", "invalid_argument"), &["not empty"]);
    assert_says(&hq.refuses("backup data/inside", "invalid_argument"), &["inside the data"]);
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
    hq.write("backup/backup.json", r#"{"format": 2}"#);
    assert_says(&refusal("backup", "unsupported_version"), &["has format 2", "up to format 1"]);
    assert_eq!(hq.depth("orders"), 1);
}
