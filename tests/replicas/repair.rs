//! Replicas that are behind, wiped, damaged or copied, and a majority that is gone.

use std::{fs, path::Path, process};

use serde_json::json;

use super::{assert_holds, members::warnings, send};
use crate::support::{
    Computer, PATIENT, Replicas, assert_has, assert_says, eventually, leader_among, wait_for,
    wait_until,
};

fn with_orders() -> Replicas {
    let replicas = Replicas::three();
    replicas.0[0].run("queue create orders --transactional");
    send(&replicas.0[0], 0..20);
    replicas.await_whole();
    replicas
}

fn copy(from: &Path, to: &Path) {
    assert!(process::Command::new("cp").arg("-aT").args([from, to]).status().unwrap().success());
}

/// Puts back a copy as a snapshot of the disk would, so that `MARK` keeps its creation time.
fn roll_back(replica: &Computer, copied: &Path) {
    let (mark, kept) = ("replica/MARK", replica.path("MARK"));
    fs::rename(replica.data().join(mark), &kept).unwrap();
    fs::write(&kept, fs::read(copied.join(mark)).unwrap()).unwrap();
    fs::remove_dir_all(replica.data()).unwrap();
    copy(copied, &replica.data());
    fs::rename(kept, replica.data().join(mark)).unwrap();
}

fn log_bytes(replica: &Computer) -> u64 {
    let files = fs::read_dir(replica.data().join("replica")).unwrap().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

#[test]
fn a_wiped_or_damaged_replica_is_replaced_by_starting_it_with_its_invite() {
    let replicas = with_orders();
    let [hq, second, _] = &replicas.0[..] else { unreachable!() };
    let (data, invite) = (second.data(), second.path("invite"));
    let cut_the_log = || {
        let files = fs::read_dir(data.join("replica")).unwrap().map(|file| file.unwrap().path());
        let last =
            files.filter(|it| it.extension().is_some_and(|it| it == "entries")).max().unwrap();
        fs::File::options().write(true).open(last).unwrap().set_len(10).unwrap();
    };
    let harms: [(&dyn Fn(), &str); 4] = [
        (&cut_the_log, "its log is damaged"),
        (&|| fs::remove_dir_all(data.join("replica")).unwrap(), "its log is missing"),
        (&|| fs::remove_dir_all(data.join("store")).unwrap(), "its store is missing"),
        (&|| fs::remove_dir_all(&data).unwrap(), "holds no computer"),
    ];
    second.forget_origin();
    for (round, (harm, words)) in (1..).zip(harms) {
        send(hq, 20 * round..20 * (round + 1));
        replicas.await_whole();
        second.kill();
        harm();
        assert_says(&second.serve().arg("--no-init").output().expect(1).stderr, &[words, "--join"]);
        second.set_flags(&format!("{PATIENT} --join {}", invite.display()));
        second.start();
        second.set_flags(PATIENT);
        replicas.await_whole();
    }
    hq.run("replica lead hq-2");
    assert_holds(second, 100);
    wait_until("the earlier files to go", || !data.join("replica/former").exists());
}

#[test]
fn a_copy_or_an_earlier_state_of_a_replica_never_takes_part() {
    let replicas = with_orders();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    let twin = Computer::blank("twin");
    second.stop();
    copy(&second.data(), &twin.data());
    second.start();
    assert_says(&twin.serve().output().expect(1).stderr, &["its files are a copy"]);

    // So the commits need the acknowledgment that the rollback then undoes.
    replicas.await_whole();
    third.freeze();
    send(hq, 20..40);
    third.thaw();
    replicas.await_whole();
    second.kill();
    roll_back(second, &twin.data());
    second.start();
    assert_says(&second.log(), &["knows it to have had more", "joins again"]);
    replicas.await_whole();
}

#[test]
fn the_log_stays_bounded_and_who_lacks_more_gets_a_snapshot() {
    let replicas = Replicas::start(3, |replica| replica.flags(PATIENT).flags("--replica-log 1MiB"));
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    hq.run("queue create orders");
    third.kill();
    let lines = format!("{}\n", "x".repeat(20_000)).repeat(300);
    hq.command("send orders --lines").stdin(lines).run();
    for replica in [hq, second] {
        wait_until("the log to shrink", || log_bytes(replica) < 3 << 20);
    }
    let copies = || third.log().matches("getting a copy of the store").count();
    let before = copies();
    third.start();
    replicas.await_whole();
    assert!(copies() > before);
    hq.run("replica lead hq-3");
    assert_eq!(third.depth("orders"), 300);
}

#[test]
fn a_followers_backup_is_current_and_restores_a_lone_computer() {
    let replicas = with_orders();
    send(&replicas.0[0], 20..30);
    let backup = replicas.0[1].path("backup");
    assert_has(&replicas.0[1].one("backup backup"), json!({"computer": "hq", "messages": 30}));
    let restored = Computer::blank("hq");
    restored.command("restore").arg(backup).run();
    restored.start();
    assert_eq!(restored.json("replica list").len(), 1);
    assert_holds(&restored, 30);
}

#[test]
fn without_a_majority_nothing_is_done_until_one_replica_is_recovered() {
    let replicas = with_orders();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    second.refuses("replica recover --yes", "directory_in_use");
    third.kill();
    send(hq, 20..30);
    hq.kill();
    let refusal = second.refuses("send orders late --transactional", "no_quorum");
    assert_says(&refusal, &["hq-2 cannot reach", "hq-3", "replica list"]);
    assert_has(&second.json("replica list")[0], json!({"name": "hq", "reachable": false}));

    second.kill();
    second.command("replica recover").fails(1, "not_confirmed");
    assert_has(
        &second.one("replica recover --yes"),
        json!({"messages": 30, "log_was_whole": true}),
    );
    second.start();
    assert_holds(second, 30);
    assert_eq!(warnings(second), ["restored"]);

    // The others come back only by a new invite, and then as learners.
    second.invite_in_place_of(third);
    let fourth = second.invite_replica("hq-4").flags(PATIENT).started();
    third.start();
    eventually(
        || fourth.json("replica list").iter().filter(|it| it["role"] == "follower").count(),
        2,
    );
    assert_holds(third, 30);
}

fn term(through: &Computer) -> u64 {
    wait_for("a term", || through.json("replica list").iter().find_map(|it| it["term"].as_u64()))
}

/// Passes the lead back and forth, until it is held in this term or a later one.
fn reach_term(pair: [&Computer; 2], wanted: u64) {
    wait_until("a later term", || {
        let leader = leader_among(&pair);
        let is_reached = term(leader) >= wanted;
        if !is_reached {
            let next = pair[usize::from(leader.name == pair[0].name)];
            leader.command(&format!("replica lead {}", next.name)).output();
        }
        is_reached
    });
}

#[test]
fn a_replica_whose_commits_the_leader_lacks_stops_and_keeps_them() {
    return_after_a_rollback(40, 0);
}

#[test]
fn it_stops_too_if_the_leader_has_other_commits_of_the_same_term_in_their_place() {
    return_after_a_rollback(2, 20);
}

/// Only hq keeps the `lost` commits of one term. The other two use that term again, for `made`.
fn return_after_a_rollback(lost: usize, made: usize) {
    let replicas = with_orders();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    hq.run("replica lead hq");
    third.kill();
    second.kill();
    copy(&second.data(), &second.path("earlier"));
    // The restart makes for a term that the other two will not remember.
    hq.kill();
    Computer::start_all(&[hq, second]);
    wait_until("a majority", || hq.command("replica lead hq").output().status == Some(0));
    (20..20 + lost).for_each(|number| send(hq, number..number + 1));
    let lost_term = term(hq);
    [hq, second].into_iter().for_each(Computer::kill);
    roll_back(second, &second.path("earlier"));
    Computer::start_all(&[second, third]);
    reach_term([second, third], lost_term);
    let leader = replicas.leader();
    (20..20 + made).for_each(|number| send(leader, number..number + 1));
    // With the later term, hq would lead again, and the other two would be the ones to stop.
    reach_term([second, third], lost_term + 1);
    assert_holds(replicas.leader(), 20 + made);

    // It may hear from the leader before it is ready, or after.
    assert_says(&hq.serve().output().expect(1).stderr, &["commits that the leader lacks"]);
    let backup = hq.run("backup backup --json");
    assert_has(&backup.items()[0], json!({"messages": 20 + lost}));
    assert_says(&backup.stderr, &["backup_may_lag"]);
}

#[test]
fn a_replica_that_was_away_follows_a_leader_two_replacements_later() {
    let replicas = Replicas::start(5, |replica| replica.flags(PATIENT));
    let away = &replicas.0[4];
    away.kill();
    for replaced in &replicas.0[1..3] {
        replaced.kill();
        fs::remove_dir_all(replaced.data()).unwrap();
        replaced.start();
        let lead = format!("replica lead {}", replaced.name);
        wait_until("it to lead", || replicas.0[0].command(&lead).output().status == Some(0));
    }
    away.start();
    replicas.await_whole();
    away.run("queue create orders");
}
