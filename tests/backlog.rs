//! Queues that are longer than what a computer keeps of them in memory.

use serde_json::Value;

use crate::support::{Computer, numbered, wait_until};

/// Enough that the last are in the store's lists.
const COUNT: usize = 6000;

fn fill(computer: &Computer, queue_and_flags: &str) {
    computer.command(&format!("send {queue_and_flags} --lines")).stdin(numbered(0..COUNT)).run();
}

fn assert_sound(computer: &Computer) {
    computer.stop();
    assert_eq!(computer.one("check")["problems"], Value::Array(Vec::new()));
}

#[test]
fn every_way_to_name_a_message_finds_it_after_a_crash() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let early = hq.send("orders early --correlation-id first");
    fill(&hq, "orders");
    let late = hq.send("orders late --correlation-id second");
    hq.send("orders last");
    hq.crash_and_restart();

    let peek = |select: &[&str]| hq.command("peek orders --count 1").args(select).json().remove(0);
    assert_eq!(hq.depth("orders"), COUNT as u64 + 3);
    assert_eq!(peek(&["--id", &early])["text"], "early");
    assert_eq!(peek(&["--correlation-id", "first"])["text"], "early");
    assert_eq!(peek(&["--correlation-id", "second"])["text"], "late");
    assert_eq!(peek(&["--last"])["text"], "last");
    let lookup = peek(&["--id", &late])["lookup_id"].to_string().replace('"', "");
    assert_eq!(peek(&["--lookup", &lookup])["text"], "late");
    assert_eq!(peek(&["--after", &lookup])["text"], "last");
    assert_eq!(peek(&["--before", &lookup])["text"], (COUNT - 1).to_string());

    let all = hq.run("receive orders --all --lines").text();
    assert!(all == format!("early\n{}late\nlast\n", numbered(0..COUNT)));
    assert_sound(&hq);
}

#[test]
fn a_backlog_is_redirected_in_order_and_then_purged() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    fill(&hq, "orders@mistyped --journal negative");
    hq.restart();
    assert_eq!(hq.one("outgoing redirect orders@mistyped orders")["redirected"], COUNT);
    assert_eq!(hq.one("queue purge orders --yes")["purged"], COUNT);
    assert!(hq.run("receive system:deadletter --all --lines").text() == numbered(0..COUNT));
    assert_sound(&hq);
}

#[test]
fn a_backlog_expires_after_a_start_though_nobody_reads_it() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.send("orders kept");
    fill(&hq, "orders --time-to-be-received 3s");
    hq.crash_and_restart();
    wait_until("all others to expire", || hq.depth("orders") == 1);
    assert_eq!(hq.receive("orders")["text"], "kept");
    assert_sound(&hq);
}

#[test]
fn the_copies_of_a_large_message_take_the_disk_of_one() {
    const SIZE: u64 = 3 << 20;
    let hq = Computer::alone();
    let queues = ["a", "b", "c", "d"];
    queues.iter().for_each(|queue| drop(hq.run(&format!("queue create {queue} --journal"))));
    let mut body = vec![0; SIZE as usize];
    fastrand::Rng::with_seed(1).fill(&mut body);
    hq.command(&format!("send {}", queues.join(","))).stdin(body.clone()).run();
    assert!(hq.run("receive a --raw").stdout == body);
    assert_sound(&hq);

    let files = std::fs::read_dir(hq.data().join("store")).unwrap();
    let stored: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert_eq!(stored / SIZE, 1, "{stored} bytes are stored");
    hq.start();
    for queue in ["a;journal", "b", "c", "d"] {
        assert!(hq.run(&format!("receive {queue} --raw")).stdout == body, "{queue}");
    }
}

#[test]
fn flushes_and_compactions_give_way_to_the_writer() {
    let hq = Computer::alone();
    let niceness = |name: &str| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", hq.pid().as_raw_nonzero()));
        let stats = threads.unwrap().flatten().flat_map(|it| std::fs::read(it.path().join("stat")));
        let mut named = stats.filter_map(|stat| {
            let (_, fields) = str::from_utf8(&stat).ok()?.split_once(&format!("({name}) "))?;
            fields.split(' ').nth(16)?.parse::<i32>().ok()
        });
        named.next().expect(name)
    };
    hq.run("queue create orders");
    let lower = (niceness("writer") + 5).min(19);
    assert_eq!(["rocksdb:high", "rocksdb:low"].map(niceness), [lower; 2]);
}
