//! Damage is reported and never skipped, and `check --salvage` keeps all that can be read.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{noise, rot, store_files};
use crate::support::{Computer, assert_has, assert_says, column, postroad};

fn holding(count: usize, bytes: usize) -> Computer {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let lines: String = (0..count).map(|number| noise(number, bytes) + "\n").collect();
    hq.command("send orders --lines").stdin(lines).run();
    hq
}

fn find(text: &str) -> impl Fn(&[u8]) -> usize {
    move |bytes| bytes.windows(text.len()).position(|part| part == text.as_bytes()).unwrap()
}

/// The table file of a column family, which names it in its properties.
fn table(computer: &Computer, family: &str) -> PathBuf {
    let named = |file: &PathBuf| {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        text.contains(&format!("name{family}"))
    };
    store_files(computer, "sst").into_iter().rfind(named).unwrap()
}

/// Has `check` find damage without changing anything, and then salvages.
fn salvage(computer: &Computer) -> Value {
    let check = || computer.command("check --json").output().expect(1);
    let found = check();
    assert_eq!(found.items()[0]["sound"], false);
    assert_says(&found.stderr, &["is damaged", "--salvage"]);
    assert_eq!(check().items(), found.items());
    let salvaged = computer.one("check --salvage");
    assert!(PathBuf::from(salvaged["kept"].as_str().unwrap()).join("CURRENT").exists());
    assert_eq!(computer.one("check")["sound"], true);
    computer.start();
    assert_says(&computer.log(), &["has been salvaged"]);
    salvaged
}

/// The numbers of the messages in a queue, each of which must be as it was sent.
fn numbers(computer: &Computer, queue: &str, bytes: usize) -> Vec<usize> {
    let number = |text: &&str| {
        let number = text.split('#').nth(1).unwrap().parse().unwrap();
        assert_eq!(*text, noise(number, bytes));
        number
    };
    column(&computer.messages(queue), "text").iter().map(number).collect()
}

#[test]
fn check_passes_a_sound_store_and_needs_it_stopped() {
    let hq = holding(3, 10);
    hq.refuses("check", "directory_in_use");
    hq.kill();
    assert_eq!(hq.run("check").text(), "The store of hq is sound: 3 messages in 1 queue.\n");
    assert_has(&hq.one("check --salvage"), json!({ "sound": true, "kept": null }));
    postroad("check --data").arg(hq.path("nothing")).fails(1, "invalid_argument");
    assert!(!hq.path("nothing").exists());
}

#[test]
fn damage_inside_the_log_stops_the_start_and_salvage_keeps_what_follows() {
    let hq = holding(0, 0);
    for number in 0..5 {
        hq.command("send orders").stdin(noise(number, 40_000)).run();
    }
    hq.kill();
    rot(&store_files(&hq, "log")[0], |log| find("#1#")(log) + 100);
    assert_says(&hq.serve().fails(1, "storage"), &["had been synced", "check --salvage"]);
    salvage(&hq);
    let kept = numbers(&hq, "orders", 40_000);
    assert!(kept.starts_with(&[0]) && kept.ends_with(&[3, 4]) && !kept.contains(&1), "{kept:?}");
}

#[test]
fn a_lost_file_is_not_taken_for_an_empty_store() {
    let hq = holding(3, 10);
    hq.restart();
    hq.kill();
    let store = hq.data().join("store");
    for file in [store.join("CURRENT"), table(&hq, "entries"), store_files(&hq, "log").remove(0)] {
        fs::rename(&file, hq.path("aside")).unwrap();
        assert_says(&hq.serve().fails(1, "storage"), &["postroad check"]);
        hq.refuses("check", "storage");
        fs::rename(hq.path("aside"), &file).unwrap();
    }
    fs::remove_file(&store_files(&hq, "log")[0]).unwrap();
    assert_eq!(salvage(&hq)["messages"], 3);
}

#[test]
fn the_loss_of_the_newest_of_several_logs_stops_the_start_and_the_backup() {
    let hq = holding(0, 0);
    // Until a full write buffer has begun a second log, and one more message has gone there.
    let mut sent = 0;
    while store_files(&hq, "log").len() < 2 {
        hq.command("send orders").stdin(vec![b'x'; 3 << 20]).run();
        sent += 1;
    }
    hq.send("orders last");
    hq.kill();
    fs::remove_file(store_files(&hq, "log").pop().unwrap()).unwrap();
    assert_says(&hq.serve().fails(1, "storage"), &["had been synced", "check --salvage"]);
    hq.refuses("backup copy", "storage");
    assert!((1..=sent).contains(&salvage(&hq)["messages"].as_u64().unwrap()));
}

#[test]
fn a_log_that_lost_its_last_acknowledged_commit_stops_the_start() {
    let hq = holding(3, 10);
    let log = store_files(&hq, "log").remove(0);
    let before = fs::read(&log).unwrap();
    hq.send("orders last");
    hq.kill();
    fs::write(log, before).unwrap();
    assert_says(&hq.serve().fails(1, "storage"), &["cut short", "check --salvage"]);
    salvage(&hq);
    assert_eq!(numbers(&hq, "orders", 10), [0, 1, 2]);
}

#[test]
fn a_salvage_that_lost_commits_needs_a_choice_for_the_users() {
    for choice in ["keep", "suspend"] {
        let hq = holding(1, 10);
        let thief = hq.add_user("thief");
        let log = store_files(&hq, "log").remove(0);
        let before = fs::read(&log).unwrap();
        hq.run("user remove thief");
        hq.kill();
        fs::write(log, before).unwrap();
        let entries = || hq.data().read_dir().unwrap().count();
        let untouched = entries();
        let refusal = hq.refuses("check --salvage", "not_confirmed");
        assert_says(&refusal, &["thief@hq", "--credentials suspend"]);
        hq.refuses("check", "storage");
        assert_eq!(entries(), untouched);

        let salvaged = hq.one(&format!("check --salvage --credentials {choice}"));
        assert_has(&salvaged, json!({ "users": ["thief@hq"], "credentials": choice }));
        hq.start();
        let send = || postroad("send orders hello --profile").arg(&thief);
        if choice == "suspend" {
            assert_says(&send().fails(1, "invalid_credentials"), &["suspended"]);
            hq.run("user resume thief");
        }
        send().run();
    }
}

#[test]
fn a_lost_store_is_not_taken_for_a_new_one_and_salvage_keeps_the_identity() {
    let hq = holding(3, 10);
    let id = hq.one("computer list")["id"].clone();
    hq.stop();
    fs::remove_dir_all(hq.data().join("store")).unwrap();
    assert_says(&hq.serve().fails(1, "storage"), &["is missing", "check --salvage"]);
    hq.refuses("backup copy", "storage");
    assert_eq!(salvage(&hq)["messages"], 0);
    assert_eq!(hq.one("computer list")["id"], id);
}

#[test]
fn a_rotten_body_is_never_delivered_and_salvage_names_it() {
    let hq = holding(5, 5000);
    let id = hq.messages("orders")[2]["id"].as_str().unwrap().to_owned();
    hq.stop();
    rot(&store_files(&hq, "blob")[0], find("#2#"));
    hq.start();
    assert_ne!(hq.command("peek orders --all").output().status, Some(0));
    assert_eq!(hq.await_exit().code(), Some(1));
    assert_says(&hq.log(), &["cannot read the store", "postroad check"]);
    hq.refuses("backup copy", "storage");
    assert!(!hq.path("copy").exists());

    let salvaged = salvage(&hq);
    assert_has(&salvaged, json!({ "messages": 4, "lost": 1, "strays": 0 }));
    assert!(
        salvaged["problems"].as_array().unwrap().iter().any(|p| p.as_str().unwrap().contains(&id))
    );
    assert_eq!(numbers(&hq, "orders", 5000), [0, 1, 3, 4]);
}

#[test]
fn messages_whose_entries_rot_become_dead_letters() {
    let hq = holding(600, 50);
    hq.stop();
    rot(&table(&hq, "entries"), |table| table.len() / 3);
    hq.start();
    assert_ne!(hq.command("peek orders --all").output().status, Some(0));
    assert_eq!(hq.await_exit().code(), Some(1));
    assert_says(&hq.log(), &["cannot read the store", "check --salvage"]);
    assert_eq!(salvage(&hq)["lost"], 0);
    let (mut all, strays) = (numbers(&hq, "orders", 50), numbers(&hq, "system:deadletter", 50));
    assert!((1..150).contains(&strays.len()), "only one block is damaged: {strays:?}");
    assert_eq!(hq.one("peek system:deadletter")["in_doubt"], true);
    all.extend(strays);
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..600));
}

#[test]
fn indexes_that_rot_are_made_anew() {
    let hq = holding(3, 20_000);
    hq.stop();
    rot(&table(&hq, "indexes"), |_| 20);
    hq.serve().fails(1, "storage");
    assert_has(&salvage(&hq), json!({ "messages": 3, "strays": 0, "lost": 0 }));
    assert_eq!(numbers(&hq, "orders", 20_000), [0, 1, 2]);
}

#[test]
fn messages_outlive_the_record_of_their_queue() {
    let hq = holding(3, 50);
    let old = hq.one("queue show orders")["format_name"].clone();
    hq.stop();
    rot(&table(&hq, "state"), |_| 20);
    hq.serve().fails(1, "storage");
    assert_has(&salvage(&hq), json!({ "queues": 0, "strays": 3, "lost": 0 }));
    assert_ne!(hq.one("queue create orders")["format_name"], old);
    hq.run("requeue system:deadletter --all --include-in-doubt");
    assert_eq!(numbers(&hq, "orders", 50), [0, 1, 2]);
}
