//! A disk that fills: a small tmpfs, in a mount namespace that ends with the test.

use std::{fs, io::Write, os::unix::fs::symlink, path::PathBuf};

use postroad_client::{Client, Delivery, Draft, ErrorKind, NO_WAIT, Select};

use super::{noise, shim::WatchedDisk};
use crate::format::{assert_holds_all, assert_untouched, give_format_1};
use crate::support::{
    Command, Computer, Running, assert_says, eventually, supervised, wait_for_async, wait_until,
};

const MIB: u64 = 1 << 20;

struct SmallDisk {
    root: PathBuf,
    _holder: Running,
}

impl SmallDisk {
    /// Puts the computer's data directory on it. None where users may not make namespaces.
    fn under(computer: &Computer, mebibytes: u64) -> Option<Self> {
        let (mount, data) = (computer.path("small"), computer.data());
        fs::create_dir(&mount).unwrap();
        let inside = |script: &str| {
            let script = format!("mount -t tmpfs -o size={mebibytes}m small \"$0\"; {script}");
            let unshare = Command::from(supervised("unshare")).args(["--map-root-user", "--mount"]);
            unshare.args(["sh", "-ec", &script]).arg(&mount)
        };
        let trial = inside("").output();
        if trial.status != Some(0) {
            // Past the harness, which would hide it.
            let note = format!("SKIPPED, for want of a tmpfs: {}", trial.stderr);
            std::io::stderr().write_all(note.as_bytes()).unwrap();
            return None;
        }
        let mut holder = inside("echo $$; exec cat").spawn();
        let root = PathBuf::from(format!("/proc/{}/root{}", holder.line(), mount.display()));
        fs::create_dir(root.join("data")).unwrap();
        symlink(root.join("data"), data).unwrap();
        Some(Self { root, _holder: holder })
    }

    fn used_mebibytes(&self) -> u64 {
        let usage = rustix::fs::statvfs(&self.root).unwrap();
        (usage.f_blocks - usage.f_bfree) * usage.f_frsize / MIB
    }
}

/// Sends until the disk is full, and returns how many were taken.
async fn fill(client: &Client, queue: &str, bytes: usize) -> usize {
    let mut random = fastrand::Rng::with_seed(1);
    let mut source = vec![0; 4 * MIB as usize];
    random.fill(&mut source);
    let (source, batch) = (postroad_client::Bytes::from(source), 2 * MIB as usize / bytes);
    for taken in (0..).step_by(batch) {
        let bodies =
            (0..batch).map(|place| Draft::new(source.slice(place * bytes..(place + 1) * bytes)));
        if let Err(refusal) = client.send_all(queue, bodies, None).await {
            assert_eq!(refusal.kind(), ErrorKind::DiskFull, "{refusal}");
            assert_says(refusal.message(), &["the disk of hq is full", "the floor is 256.0 MiB"]);
            return taken;
        }
    }
    unreachable!()
}

async fn drain(client: &Client, queue: &str) -> usize {
    let (reader, mut received) = (client.open(queue).await.unwrap(), 0);
    loop {
        let held = reader.receive_many(Select::First, 1000, NO_WAIT).await.unwrap();
        if held.is_empty() {
            return received;
        }
        received += held.len();
        Delivery::confirm_all(held).await.unwrap();
    }
}

/// Bodies of this size fill the disk, and receiving them gives its room back.
async fn fills_and_empties(bytes: usize, mebibytes: u64) {
    let hq = Computer::founder("hq");
    let Some(disk) = SmallDisk::under(&hq, mebibytes) else { return };
    hq.start();
    hq.run("queue create orders --journal");
    hq.run("queue create stays");
    let (client, empty) = (hq.client().await, disk.used_mebibytes());
    // It shares a file with the others, and must not keep all that file's space.
    client.send("stays", noise(0, bytes)).await.unwrap();
    let taken = fill(&client, "orders", bytes).await;
    assert!(taken * bytes > 30 * MIB as usize, "{taken}");

    hq.crash_and_restart();
    let client = hq.client().await;
    // Each of these receives writes a journal copy, on the disk that is already full.
    assert_eq!(drain(&client, "orders").await, taken);
    assert_eq!(drain(&client, "orders:journal").await, taken);
    // The store may keep this much, in logs and in waste that it tolerates.
    wait_until("the space to return", || disk.used_mebibytes() < empty + 160);
    let mut again = 0;
    let refilled = async || {
        again += fill(&client, "orders", bytes).await;
        (again >= taken * 3 / 4).then_some(())
    };
    wait_for_async("room for as much again", refilled).await;
    assert_eq!(hq.receive("stays")["text"], noise(0, bytes));
    hq.stop();
    assert_says(&hq.log(), &["the disk is full"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_messages_fill_the_disk_and_receiving_frees_it() {
    // More than the floor is stored, so the journal fits only as space comes back.
    fills_and_empties(256 << 10, 640).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn small_messages_fill_the_disk_and_receiving_frees_it() {
    fills_and_empties(3500, 380).await;
}

#[test]
fn a_disk_that_another_program_fills_loses_nothing() {
    let hq = Computer::founder("hq").flags("--disk-floor 64MiB");
    let Some(disk) = SmallDisk::under(&hq, 128) else { return };
    hq.start();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create orders");
    hq.send("orders first");
    hq.send("orders second");
    let ballast = disk.root.join("ballast");
    fs::write(&ballast, vec![1; ((128 - 16 - disk.used_mebibytes()) * MIB) as usize]).unwrap();
    // With no request to prompt it, since monitoring must learn of it too.
    wait_until("a warning", || hq.log().contains("the disk is full"));
    hq.refuses("send orders refused", "disk_full");
    shop.send("orders@hq waits");
    wait_until("the shop to be told", || {
        shop.one("outgoing list")["last_error"].as_str().is_some_and(|why| why.contains("is full"))
    });
    assert_eq!(hq.receive("orders")["text"], "first");
    fs::remove_file(&ballast).unwrap();
    eventually(|| hq.depth("orders"), 2);

    hq.kill();
    fs::write(&ballast, vec![1; 128 * MIB as usize]).unwrap_err();
    assert_says(&hq.serve().fails(1, "storage"), &["free some space"]);
    fs::remove_file(&ballast).unwrap();
    hq.start();
    assert_eq!([(); 2].map(|()| hq.receive("orders")["text"].clone()), ["second", "waits"]);
}

#[test]
fn a_migration_without_room_changes_nothing_and_begins_once_there_is_some() {
    let hq = Computer::blank("hq").flags("--disk-floor 1MiB");
    let Some(disk) = SmallDisk::under(&hq, 64) else { return };
    give_format_1(&hq);
    let ballast = disk.root.join("ballast");
    fs::write(&ballast, vec![1; 50 * MIB as usize]).unwrap();
    assert_says(&hq.serve().fails(1, "disk_full"), &["MiB of free disk", "nothing was changed"]);
    assert_untouched(&hq);
    fs::remove_file(&ballast).unwrap();
    hq.start();
    assert_eq!(hq.depth("payments"), 1);
}

#[test]
fn a_migration_whose_disk_fills_up_says_so_and_goes_on_once_there_is_room() {
    let hq = Computer::blank("hq").flags("--disk-floor 1MiB").watched();
    let Some(disk) = SmallDisk::under(&hq, 64) else { return };
    give_format_1(&hq);
    hq.hold_syncs();
    let server = hq.serve().spawn();
    wait_until("the migration's first write", || hq.is_waiting_for_sync());
    let ballast = disk.root.join("ballast");
    fs::write(&ballast, vec![1; 64 * MIB as usize]).unwrap_err();
    hq.release_syncs();
    assert_says(&server.wait().expect(1).stderr, &["filled up during its migration"]);
    fs::remove_file(&ballast).unwrap();
    assert_holds_all(&hq.started());
}
