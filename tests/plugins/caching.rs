//! The cache of compiled plugins.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use postroad_plugin::Component;

use super::{file, load_faulty, wasm};
use crate::support::{Computer, Replicas, assert_says, eventually, wait_until};

fn directory(computer: &Computer) -> PathBuf {
    computer.data().join("plugin-cache")
}

fn entry(computer: &Computer, plugin: &str) -> PathBuf {
    let sha256 = Component::digest(&fs::read(file(plugin)).unwrap());
    directory(computer).join(format!("{sha256}.code"))
}

fn entries(computer: &Computer) -> Vec<PathBuf> {
    fs::read_dir(directory(computer)).into_iter().flatten().map(|it| it.unwrap().path()).collect()
}

/// Of stored plugins, in all its runs.
fn compilations(computer: &Computer) -> usize {
    computer.log().matches("compiling the plugin").count()
}

fn load_guard(computer: &Computer) {
    computer.run("queue create orders");
    load_faulty(computer, "--name guard --set 'otherwise=admit reject closed'");
}

#[track_caller]
fn assert_guarded(computer: &Computer) {
    assert_says(&computer.refuses("send orders x", "plugin_refused"), &["message: closed"]);
}

#[test]
fn a_file_is_compiled_once_and_its_code_goes_with_the_last_plugin_that_uses_it() {
    let hq = Computer::alone();
    hq.refuses(&format!("plugin load {} --set x=1", wasm("faulty-router")), "invalid_plugin");
    load_guard(&hq);
    load_faulty(&hq, "--name second");
    fs::write(directory(&hq).join("unfinished-123"), "left by a crash").unwrap();
    hq.crash_and_restart();
    assert_guarded(&hq);
    assert_eq!(compilations(&hq), 1);
    let mode = |path| fs::metadata(path).unwrap().mode() & 0o777;
    assert_eq!((mode(directory(&hq)), mode(entry(&hq, "faulty-router"))), (0o700, 0o600));

    hq.run("plugin unload second");
    assert_eq!(entries(&hq), [entry(&hq, "faulty-router")]);
    hq.run(&format!("plugin load {} --name guard", wasm("faulty-reports")));
    assert_eq!(entries(&hq), [entry(&hq, "faulty-reports")]);
    hq.run("plugin unload guard");
    assert_eq!(entries(&hq).len(), 0);
}

#[test]
fn an_entry_that_is_not_genuine_is_compiled_again() {
    let [hq, stranger] = [(); 2].map(|()| Computer::alone());
    load_guard(&hq);
    load_guard(&stranger);
    hq.run(&format!("plugin load {}", wasm("faulty-reports")));
    let path = entry(&hq, "faulty-router");
    let genuine = fs::read(&path).unwrap();
    let mut damaged = genuine.clone();
    damaged[genuine.len() / 2] ^= 1;
    let forgeries = [
        ("cut short", genuine[..genuine.len() - 32].to_vec()),
        ("damaged", damaged),
        ("another computer's", fs::read(entry(&stranger, "faulty-router")).unwrap()),
        ("another plugin's", fs::read(entry(&hq, "faulty-reports")).unwrap()),
    ];
    for (what, forgery) in forgeries {
        let before = compilations(&hq);
        fs::write(&path, forgery).unwrap();
        hq.restart();
        assert_guarded(&hq);
        assert_eq!(compilations(&hq), before + 1, "{what}");
        assert!(fs::read(&path).unwrap() == genuine, "{what}");
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let hq = Computer::alone();
    fs::write(directory(&hq), "in the way").unwrap();
    load_guard(&hq);
    hq.restart();
    assert_guarded(&hq);
    assert_says(&hq.log(), &["cannot write to plugin-cache"]);
}

#[test]
fn a_plugin_of_the_configuration_file_is_cached_too() {
    let hq = Computer::founder("hq").flags("--config postroad.toml");
    let settings = "settings = { otherwise = 'admit reject closed' }";
    hq.write("postroad.toml", format!("[[plugin]]\nfile = {}\n{settings}", wasm("faulty-router")));
    hq.serve().arg("--check").run();
    assert!(!hq.data().exists());
    hq.start();
    hq.run("queue create orders");
    assert_eq!(entries(&hq), [entry(&hq, "faulty-router")]);
    assert!(has_had_a_child(&hq));
    hq.restart();
    assert_guarded(&hq);
    assert!(!has_had_a_child(&hq));

    hq.write("postroad.toml", "");
    hq.restart();
    assert_eq!(entries(&hq).len(), 0);
}

/// The log begins only after these plugins are compiled, so this goes by the children's page faults.
fn has_had_a_child(computer: &Computer) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", computer.pid())).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(8) != Some("0")
}

#[test]
fn a_backup_leaves_the_cache_out_and_a_restore_does_not_mind_one() {
    let hq = Computer::alone();
    load_guard(&hq);
    hq.run("backup backup");
    assert!(hq.path("backup/files/store").exists());
    assert!(!hq.path("backup/files/plugin-cache").exists());
    hq.stop();
    hq.run("check");

    fs::rename(hq.data(), hq.path("old")).unwrap();
    fs::create_dir(hq.data()).unwrap();
    fs::rename(hq.path("old/plugin-cache"), directory(&hq)).unwrap();
    hq.run("restore backup --credentials keep");
    hq.start();
    assert_guarded(&hq);
}

#[test]
fn every_replica_has_the_code_before_it_leads() {
    let replicas = Replicas::three();
    let first = replicas.leader();
    load_guard(first);
    for replica in &replicas.0 {
        wait_until("the code to be cached", || entry(replica, "faulty-router").exists());
    }
    first.kill();
    let second = replicas.leader();
    wait_until("it to serve", || second.command("queue list").output().status == Some(0));
    assert_guarded(second);
    first.start();
    replicas.await_whole();
    second.run(&format!("replica lead {}", first.name));
    assert_guarded(first);
    assert_eq!(replicas.0.iter().map(compilations).collect::<Vec<_>>(), [1, 1, 1]);

    first.run("plugin unload guard");
    for replica in &replicas.0 {
        eventually(|| entries(replica).len(), 0);
    }
}
