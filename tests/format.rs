//! Every release must open what the first one wrote.
//!
//! `format/1` is a backup of a crashed computer that holds every kind of state. Its `files` are that
//! computer's data directory, unchanged, and `seen.json` is what it showed before the crash.
//! [`write_fixture`] made it; once released it is never made again. Its keys are for no other use.

mod cluster;
mod migration;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use postroad_client::{NO_WAIT, Select};
use postroad_core::{QueueId, Stage};
use postroad_store::{FORMAT, Finding, Inspection};
use postroad_transport::Profile;
use serde_json::{Value, json};

use crate::srmp_sender::{GUID, Inbox, Letter, post};
use crate::support::{
    Command, Computer, Port, assert_has, assert_says, column, eventually, postroad, repository,
    supervised,
};

/// What is compared. Ages, times left and connections change by themselves, and are left out.
const VIEWS: [&str; 15] = [
    "queue list --system",
    "queue permissions orders",
    "user list",
    "outgoing list",
    "plugin list",
    "export orders",
    "export orders:journal",
    "export orders;retry",
    "export payments",
    "export hq\\notices",
    "export reports",
    "export imports",
    "export system:journal",
    "export system:deadletter",
    "export system:deadxact",
];
const CHANGING: [&str; 8] = [
    "oldest_age_seconds",
    "time_remaining_seconds",
    "state",
    "next_hop",
    "last_error",
    "next_retry_at",
    "calls",
    "faults",
];

fn fixture(format: u32) -> PathBuf {
    repository().join(format!("tests/format/{format}"))
}

fn copy(from: &Path, to: &Path) {
    Command::from(supervised("cp")).arg("-R").args([from, to]).run();
}

/// Gives a computer the data directory of the fixture.
pub(crate) fn give_format_1(computer: &Computer) {
    fs::create_dir_all(computer.data()).unwrap();
    copy(&fixture(1).join("files/."), &computer.data());
}

pub(crate) fn assert_untouched(computer: &Computer) {
    let directories = [computer.data().join("."), fixture(1).join("files")];
    Command::from(supervised("diff")).arg("-r").args(directories).run();
}

fn format_of(data: &Path) -> u32 {
    fs::read_to_string(data.join("store/FORMAT")).unwrap().trim().parse().unwrap()
}

/// That of the manifest, and that of the store.
fn formats_of_backup(backup: &Path) -> [u64; 2] {
    let manifest: Value =
        serde_json::from_slice(&fs::read(backup.join("backup.json")).unwrap()).unwrap();
    [manifest["format"].as_u64().unwrap(), format_of(&backup.join("files")).into()]
}

pub(crate) fn assert_holds_all(hq: &Computer) {
    let seen: Value =
        serde_json::from_slice(&fs::read(fixture(1).join("seen.json")).unwrap()).unwrap();
    for view in VIEWS {
        let (mut now, then) = (hq.json(view), seen[view].as_array().unwrap());
        // The fixture lists each subqueue by itself.
        now.retain(|item| item.get("subqueue").is_none());
        assert!(!then.is_empty() && now.len() == then.len(), "{view}: {now:?}");
        now.iter().zip(then).for_each(|(now, then)| assert_has(now, then.clone()));
    }
    let moved: Vec<_> =
        hq.json("export orders").into_iter().filter(|item| item["subqueue"] == "retry").collect();
    assert_eq!(moved.len(), 1);
    assert_has(&moved[0], seen["export orders;retry"][0].clone());
    assert_has(&hq.one("computer show"), json!({ "name": "hq", "quota": 1 << 30 }));
    let members = hq.json("computer list");
    assert!(members.iter().any(|member| member["name"] == "shop"));
    let till = postroad(&format!("send orders new --server {} --profile", hq.quic()));
    till.arg(fixture(1).join("till.profile")).run();

    // What the history remembers still has its effect.
    hq.receive("imports");
    let receipts = hq.one("queue show srmp-receipts");
    assert_eq!(receipts["subqueues"][0]["messages"], 1, "its sender was owed a receipt");
}

#[test]
fn a_data_directory_of_format_1_opens_with_all_it_held() {
    let hq = Computer::blank("hq");
    give_format_1(&hq);
    assert_eq!(hq.one("check")["sound"], true);
    assert_eq!(hq.one("check --salvage")["sound"], true);
    hq.run("backup unmigrated");
    assert_untouched(&hq);
    assert_eq!(formats_of_backup(&hq.path("unmigrated")), [1, 1]);
    let mut kinds = BTreeSet::new();
    let survey = Inspection::open(&hq.data().join("store")).unwrap().survey(|finding| {
        kinds.insert(match finding {
            Finding::Record(_, key, _) => key.split('/').next().unwrap().to_owned(),
            Finding::Message(key, Some(entry), Some(_)) => match (key.queue, entry.stage) {
                (QueueId::Outgoing(_), Stage::AwaitingReceipt) => "hidden copy".into(),
                (QueueId::Outgoing(_), _) if !entry.sent_from_here => "in transit".into(),
                _ => "message".into(),
            },
            damage => panic!("{damage:?}"),
        });
        Ok(())
    });
    survey.unwrap();
    let expected = "accepted, attachment, clock, computer, counters, directory, follow-ups, \
        hidden copy, in transit, key, lane, message, outgoing, queue, returned, sequence, user";
    assert_eq!(Vec::from_iter(kinds).join(", "), expected);
    hq.start();
    assert_eq!(format_of(&hq.data()), 2);
    assert_holds_all(&hq);
    hq.crash_and_restart();
    assert_says(&hq.log(), &["from format 1 to format 2", "step 1 of", "has been migrated"]);
    assert_eq!(hq.log().matches("step 1 of").count(), 1);
    hq.run("backup backup");
    assert_eq!(formats_of_backup(&hq.path("backup")), [2, 2]);
}

#[test]
fn a_backup_of_format_1_is_restored_with_all_it_held() {
    let hq = Computer::blank("hq");
    hq.command("restore --credentials keep").arg(fixture(1)).run();
    assert_eq!(format_of(&hq.data()), 2);
    assert_holds_all(&hq.started());
}

#[test]
fn a_newer_store_is_refused_by_both_numbers_and_left_alone() {
    let hq = Computer::blank("hq");
    give_format_1(&hq);
    let newer = FORMAT + 1;
    hq.write("data/store/FORMAT", format!("{newer}\n"));
    copy(&hq.data(), &hq.path("before"));
    for command in [hq.serve(), hq.command("check --salvage")] {
        let words = [&*format!("has format {newer}"), &*format!("up to format {FORMAT}")];
        assert_says(&command.fails(1, "unsupported_version"), &words);
    }
    Command::from(supervised("diff")).arg("-r").args([hq.data(), hq.path("before")]).run();
}

#[test]
fn an_srmp_stream_of_format_1_goes_on_and_gets_the_receipt_that_it_was_owed() {
    let (srmp, inbox) = (Port::reserve(), Inbox::open());
    let flags = format!("--srmp {} --srmp-receipts-to win1={}", srmp.address, inbox.address);
    let hq = Computer::blank("hq").flags(&flags);
    give_format_1(&hq);
    hq.start();
    for position in [1, 3, 2] {
        let letter = Letter::new("imports", position).in_stream(1, position.into(), "");
        assert_eq!(post(srmp.address, "", &letter.entity()).0, 200);
    }
    assert_eq!(column(&hq.messages("imports"), "label"), ["1", "2"]);
    let confirmed = |position| format!(r"{GUID}\1</streamId><lastOrdinal>{position}<");
    assert_says(&inbox.next(200, &confirmed(2)), &["POST /msmq/private$/receipts "]);
    hq.receive("imports");
    let id = format!("<id>uuid:1@{GUID}</id></commitmentReceipt>");
    assert_says(&inbox.next(200, "<decision>positive"), &[&confirmed(1), &id]);
}

/// Leaves a stream's position, and a receipt that is owed. One that waited would expire.
fn import_a_stream(hq: &Computer, srmp: &Port) {
    hq.run("queue create imports --transactional");
    hq.run("queue grant imports srmp send");
    let to = "http://win1/msmq/private$/receipts";
    let start = format!("<start><sendReceiptsTo>{to}</sendReceiptsTo></start>");
    let letter = Letter::new("imports", 1).in_stream(1, 1, &start);
    assert_eq!(post(srmp.address, "", &letter.with("<DeadLetter/>").entity()).0, 200);
}

fn reject_the_first(computer: &Computer, queue: &str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let reader = computer.client().await.open(queue).await.unwrap();
        let first = reader.receive(Select::First, NO_WAIT).await.unwrap();
        first.unwrap().reject().await.unwrap();
    });
}

/// For a format that is about to be released, after `make plugins`:
/// `cargo test --workspace --test integration write_fixture -- --ignored`.
#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    let out = fixture(FORMAT);
    assert!(!out.exists(), "format {FORMAT} already has its fixture");
    let (srmp, silent) = (Port::reserve(), Port::reserve());
    let flags = format!("--srmp {} --srmp-receipts-to win1={}", srmp.address, silent.address);
    let hq = Computer::founder("hq").flags(&flags).started();
    // Behind the router, so that whoever opens the fixture has nobody to dial.
    let shop = hq.invite("shop", "").flags("--via hq").started();
    let depot = hq.invite("depot", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop, &depot]);
    depot.stop();
    for command in [
        "queue create orders --journal --label Orders --quota 1MiB --retry-limit 3 --retry-delay 2s",
        "queue create payments --transactional",
        "queue create hq\\notices --require-authentication",
        "queue create reports --report",
        "queue deny orders *@depot send",
        "computer set --report-queue reports --quota 1GiB",
        "user add till --out till.profile",
        "user token till",
        "send orders journaled",
        "receive orders",
        "send orders moved --idempotency-key key",
        "send hq\\notices sealed --encrypt --authenticate",
        "send orders rich --label étiquette --priority 5 --correlation-id order-17 --app-specific 9 \
         --response-queue orders --time-to-be-received 36500d",
    ] {
        hq.run(command);
    }
    let lookup = hq.one("peek orders --last")["lookup_id"].as_str().unwrap().to_owned();
    hq.run(&format!("move orders orders;retry --lookup {lookup}"));
    hq.command("send orders").stdin("stored apart ".repeat(400)).run();
    // So that some of it is in tables, and the rest only in the log.
    hq.restart();

    import_a_stream(&hq, &srmp);
    shop.run("queue create refunds --transactional");
    hq.send("refunds@shop 'comes back' --transactional");
    shop.await_messages("refunds", 1);
    reject_the_first(&shop, "refunds");
    hq.await_messages("system:deadxact", 1);
    shop.send("payments@hq arrived --transactional");
    shop.send("missing@hq refused --transactional");
    shop.send("orders@depot 'in transit'");
    hq.send("refunds@shop 'awaits its receipt' --transactional --journal both");
    hq.send("missing@shop 'dead letter' --trace --journal both");
    hq.send("missing@shop 'dead transaction' --transactional");
    hq.send("orders@nowhere paused");
    hq.run("outgoing pause orders@nowhere");
    for queue in ["payments", "system:journal", "system:deadletter"] {
        hq.await_messages(queue, 1);
    }
    hq.await_messages("system:deadxact", 2);
    shop.await_messages("system:deadxact", 1);
    eventually(|| hq.json("outgoing list").iter().any(|q| q["awaiting_receipt"] == 1), true);
    shop.await_drained();
    shop.stop();
    hq.command("plugin load --set one-in=10")
        .arg(repository().join("plugins/sample-reports/sample-reports.wasm"))
        .run();
    hq.crash_and_restart();
    hq.send("orders 'only in the log'");
    hq.send("orders express --express");

    let steady = |mut item: Value| {
        item.as_object_mut().unwrap().retain(|field, _| !CHANGING.contains(&field.as_str()));
        item
    };
    let seen = VIEWS.map(|view| (view, Value::from_iter(hq.json(view).into_iter().map(steady))));
    hq.kill();
    // RocksDB's notes for people, which name the machine.
    for file in hq.data().join("store").read_dir().unwrap().map(Result::unwrap) {
        if ["LOG", "OPTIONS"]
            .iter()
            .any(|name| file.file_name().to_string_lossy().starts_with(name))
        {
            fs::remove_file(file.path()).unwrap();
        }
    }
    hq.command("backup").arg(&out).run();
    fs::write(out.join("seen.json"), format!("{:#}\n", Value::from_iter(seen))).unwrap();
    let mut profile = Profile::parse(&fs::read(hq.path("till.profile")).unwrap()).unwrap();
    profile.addresses.clear();
    fs::write(out.join("till.profile"), profile.to_text()).unwrap();
}
