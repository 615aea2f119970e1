//! `init`, new volumes, and files that root makes for another user.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

use serde_json::json;

use crate::support::{Computer, assert_has, assert_says, postroad};

const NOBODY: u32 = 65534;

#[test]
fn init_founds_once_and_a_service_that_loses_its_volume_founds_nothing() {
    let hq = Computer::blank("hq").flags("--config postroad.toml --no-init");
    hq.write("postroad.toml", "name = 'hq'\ninit = true\n");
    let refuses_to_start = || {
        assert_says(&hq.serve().fails(1, "invalid_configuration"), &["volume", "postroad init"]);
        assert!(!hq.data().exists());
    };
    refuses_to_start();
    let founded = hq.one("init --config postroad.toml");
    assert_has(&founded, json!({ "name": "hq", "data": hq.data() }));
    assert_eq!(hq.one("check")["sound"], true);
    hq.start();
    assert_has(&hq.one("computer list"), json!({ "name": "hq", "id": founded["id"] }));
    hq.invite("shop", "").flags("--no-init").started().run("ping hq");
    assert_says(&hq.refuses("init", "invalid_configuration"), &["already holds the computer hq"]);
    hq.stop();
    fs::remove_dir_all(hq.data()).unwrap();
    refuses_to_start();
}

#[test]
fn init_refuses_what_is_not_meant_to_be_founded() {
    let new = Computer::blank("new");
    assert_says(&new.refuses("init --join invite", "invalid_configuration"), &["join is set"]);
    postroad("init --profile till.profile").fails(2, "usage");
    assert!(!new.data().exists());
    fs::create_dir(new.data()).unwrap();
    new.write("data/notes", "");
    assert_says(&new.refuses("init --name new", "invalid_configuration"), &["it has notes"]);
}

fn new_volume(path: &Path) {
    for directory in [".snapshot/hourly.0", "lost+found", "@eaDir", "$Recycle.Bin"] {
        fs::create_dir_all(path.join(directory)).unwrap();
    }
    for file in [".DS_Store", ".gitkeep", "Thumbs.db"] {
        fs::write(path.join(file), "").unwrap();
    }
}

#[test]
fn a_volumes_own_entries_leave_it_empty_for_every_command() {
    let [hq, other, copy] = [Computer::founder("hq"), Computer::blank("a"), Computer::blank("hq")];
    let volumes = [hq.data(), hq.path("backup"), other.data(), copy.data()];
    volumes.iter().for_each(|volume| new_volume(volume));
    other.run("init --name a");
    hq.start();
    hq.run("queue create orders");
    hq.send("orders kept");
    hq.run("backup backup");
    copy.command("restore").arg(hq.path("backup")).run();
    copy.start();
    assert_eq!(copy.receive("orders")["text"], "kept");
    assert!(volumes.iter().all(|volume| volume.join(".snapshot/hourly.0").exists()));
}

/// The modes of all in a directory that root owns.
fn roots(directory: &Path) -> Vec<u32> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let of_entry = |path: std::path::PathBuf| {
        let found = path.symlink_metadata().unwrap();
        let within = if found.is_dir() { roots(&path) } else { Vec::new() };
        within.into_iter().chain((found.uid() == 0).then_some(found.mode()))
    };
    entries.flat_map(of_entry).collect()
}

#[test]
fn root_leaves_files_that_the_directorys_owner_can_open() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can give files away");
    }
    let strict = r#"sh -c 'umask 077; exec "$@"' sh"#;
    let [hq, other] = [Computer::founder("hq").under(strict), Computer::blank("other")];
    for data in [hq.data(), other.data()] {
        fs::create_dir_all(data.join(".snapshot")).unwrap();
        chown(data, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let only_the_snapshot = |computer: &Computer| {
        let snapshot = computer.data().join(".snapshot").metadata().unwrap();
        assert_eq!(roots(&computer.data()), [snapshot.mode()]);
    };
    other.run("init --name other");
    only_the_snapshot(&other);
    hq.start();
    only_the_snapshot(&hq);

    // Enough for a new log, which a crash leaves root's.
    hq.run("queue create orders");
    for _ in 0..8 {
        hq.command("send orders").stdin(vec![b'x'; 3 << 20]).run();
    }
    hq.kill();
    let made = roots(&hq.data().join("store"));
    assert!(!made.is_empty() && made.iter().all(|mode| mode & 0o004 != 0), "{made:?}");
    assert_eq!(hq.data().metadata().unwrap().mode() & 0o777, 0o700);
    hq.start();
    hq.stop();
    only_the_snapshot(&hq);
}
