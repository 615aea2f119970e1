//! Processes that take a replica's place without having what it promised.

use std::{fs, thread};

use postroad_protocol::Effort;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{
    switchboard::Line,
    trial::{Trial, copy, last_words},
};
use crate::{
    disk::WatchedDisk,
    support::{Computer, assert_says, peer::Impostor, wait_until},
};

/// Returns the leader, a follower that it needs for its majority, and those that it has frozen.
fn leave_some_behind(trial: &Trial) -> (&Computer, &Computer, Vec<&Computer>) {
    let leader = trial.leader();
    let mut behind = trial.beside(leader);
    let needed = behind.split_off(behind.len() / 2)[0];
    behind.iter().for_each(|it| it.freeze());
    trial.await_progress();
    (leader, needed, behind)
}

/// Starts a replica without an invite. It must end, and say why.
fn assert_refused(replica: &Computer, why: &str) {
    if replica.try_start() {
        replica.await_exit();
    }
    assert_says(&last_words(replica), &[why]);
}

/// Were its vote to count, it and those who lag would elect a leader that lacks commits.
pub(super) fn wipe(trial: &Trial) {
    trial.all().into_iter().for_each(|replica| trial.invite(replica));
    let (leader, wiped, behind) = leave_some_behind(trial);
    leader.freeze();
    wiped.kill();
    fs::remove_dir_all(wiped.data()).unwrap();
    behind.iter().for_each(|it| it.thaw());
    thread::scope(|scope| {
        scope.spawn(|| wiped.try_start());
        thread::sleep(trial.plan.election_timeout * 3);
        leader.thaw();
    });
    trial.mend(wiped);
    trial.all().into_iter().for_each(|replica| trial.add_flags(replica, ""));
}

/// Its files are put back in place, as a snapshot of its disk would, so that they look like no copy.
pub(super) fn roll_back(trial: &Trial) {
    let (_, victim, behind) = leave_some_behind(trial);
    let (data, earlier, mark) = (victim.data(), victim.path("earlier"), "replica/MARK");
    victim.kill();
    copy(&data, &earlier);
    trial.restart(&[victim]);
    // The leader must have heard that it holds more.
    trial.await_progress();
    thread::sleep(trial.plan.election_timeout);
    trial.await_progress();
    victim.kill();
    fs::rename(data.join(mark), victim.path("MARK")).unwrap();
    fs::write(victim.path("MARK"), fs::read(earlier.join(mark)).unwrap()).unwrap();
    copy(&earlier, &data);
    fs::rename(victim.path("MARK"), data.join(mark)).unwrap();
    victim.count_as_synced();
    assert_refused(victim, "knows it to have had more");
    behind.iter().for_each(|it| it.thaw());
    trial.invite(victim);
    trial.mend(victim);
}

/// It was down when it was removed, so it still takes itself for a voter.
pub(super) fn start_removed(trial: &Trial) {
    let victim = trial.pick(&trial.all());
    victim.kill();
    let others = trial.beside(victim);
    wait_until("its removal", || {
        others[0].command(&format!("replica remove {}", victim.name)).output();
        others.iter().all(|other| trial.view(other).len() == others.len())
    });
    trial.await_progress();
    assert_refused(victim, "it was removed from hq");
    trial.invite(victim);
    trial.mend(victim);
}

/// Kills a replica, and returns a machine at its address with a copy of its files.
fn twin_of(victim: &Computer) -> Computer {
    victim.kill();
    let twin = Computer::blank("twin").flags(&format!("--listen {}", victim.quic()));
    copy(&victim.data(), &twin.data());
    twin
}

pub(super) fn start_copy(trial: &Trial) {
    let victim = trial.pick(&trial.all());
    assert_refused(&twin_of(victim), "its files are a copy");
    trial.restart(&[victim]);
}

/// It has the computer's keys, so only the replicas' own handshake can tell.
pub(super) fn start_other_group(trial: &Trial) {
    let victim = trial.follower();
    // To the shop it would be a second computer of the same name.
    trial.network.set_between(victim, &[&trial.shop], Line::Cut);
    let twin = twin_of(victim);
    twin.run("replica recover --yes");
    twin.start();
    twin.run("replica invite other --out other");
    let other = trial.beside(victim)[0];
    wait_until("the other group to be noticed", || {
        let mut errors = trial.view(other).into_iter().filter_map(|row| row.last_error);
        errors.any(|error| error.contains("another group"))
    });
    trial.await_progress();
    drop(twin);
    trial.restart(&[victim]);
}

/// A replica returns in a release that has no version of the protocol in common with this one.
pub(super) fn start_later_release(trial: &Trial) {
    let victim = trial.follower();
    trial.invite(victim);
    trial.add_flags(victim, "");
    victim.kill();
    let other = trial.beside(victim)[0];
    let hello = json!({"oldest": 2, "newest": 3, "content": {"unheard_of": true}}).to_string();
    let answer = Runtime::new().unwrap().block_on(async {
        let (Impostor { keyring, endpoint }, at) =
            (Impostor::new(victim), other.quic().to_string());
        let connection = keyring.tls().dial_replica(&endpoint, &[&at], Effort::FULL).await.unwrap();
        let (mut send, mut receive) = connection.open_bi().await.unwrap();
        let length = (hello.len() as u32).to_le_bytes();
        send.write_all(&[&length, hello.as_bytes()].concat()).await.unwrap();
        receive.read_to_end(1 << 16).await.unwrap()
    });
    assert_says(&String::from_utf8_lossy(&answer), &["unsupported_version", "versions 2 to 3"]);
    trial.restart(&[victim]);
}
