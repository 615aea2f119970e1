//! Adding and removing replicas, and changing the leader.

use postroad_client::Select;
use serde_json::{Value, json};

use super::{assert_holds, send};
use crate::support::{
    Computer, PATIENT, Replicas, assert_has, assert_says, column, eventually, leader_among,
    wait_until,
};

fn roles(through: &Computer) -> String {
    let row =
        |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["role"].as_str().unwrap());
    through.json("replica list").iter().map(row).collect::<Vec<_>>().join(", ")
}

pub(super) fn warnings(through: &Computer) -> Vec<String> {
    let health = through.one("health");
    column(health["problems"].as_array().unwrap(), "warning").into_iter().map(Into::into).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_computer_gains_and_loses_replicas_and_no_session_notices() {
    let hq = Computer::founder("hq").flags(PATIENT).started();
    hq.run("queue create orders --transactional");
    hq.run("queue create held");
    hq.send("held kept");
    send(&hq, 0..50);
    assert_has(&hq.one("replica list"), json!({"name": "hq", "role": "leader", "here": true}));
    let client = hq.client().await;
    let reader = client.open("held").await.unwrap();
    let held = reader.receive(Select::First, std::time::Duration::ZERO).await.unwrap().unwrap();

    let replicas = Replicas::around(hq, 3, |replica| replica.flags(PATIENT));
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    assert_eq!(roles(third), "hq leader, hq-2 follower, hq-3 follower");
    eventually(|| warnings(second), Vec::<String>::new());
    send(second, 50..60);

    for replica in [second, third] {
        hq.run(&format!("replica remove {}", replica.name));
        assert!(!replica.await_exit().success());
        assert_says(&replica.log(), &["it was removed from hq"]);
    }
    wait_until("hq to do without a log", || !hq.data().join("replica").exists());
    send(hq, 60..70);
    held.confirm().await.unwrap();
    assert_eq!(hq.depth("held"), 0);

    hq.crash_and_restart();
    assert_holds(hq, 70);
    assert_says(&second.serve().output().expect(1).stderr, &["without replicas"]);
    second.forget_origin();
    assert_says(&second.serve().output().expect(1).stderr, &["removed from hq", "serve --join"]);
}

#[test]
fn learners_become_voters_two_at_a_time() {
    let replicas = Replicas::three();
    let hq = &replicas.0[0];
    let fourth = hq.invite_replica("hq-4").flags(PATIENT).started();
    eventually(|| fourth.json("replica list")[3]["lag"].clone(), 0);
    hq.run("queue create orders");
    assert!(roles(hq).ends_with("hq-4 learner"));
    assert_says(&hq.refuses("replica lead hq-4", "unsupported_operation"), &["learner"]);

    let fifth = fourth.invite_replica("hq-5").flags(PATIENT).started();
    wait_until("five voters", || !roles(&fifth).contains("learner"));
    hq.run("replica lead hq-5");
    replicas.0[..2].iter().for_each(Computer::kill);
    fourth.send("orders 'with three of five'");
}

#[test]
fn a_new_leader_has_all_that_was_acknowledged() {
    let replicas = Replicas::three();
    let first = &replicas.0[0];
    first.run("queue create orders --transactional");
    first.run("queue create payments --journal");
    first.run("computer set --quota 1GiB");
    let profile = first.add_user("till");
    let id = first.send("payments 12.50 --idempotency-key p1");
    first.receive("payments");

    let mut sent = 0;
    for end_the_lead in [Computer::kill, Computer::stop] {
        let leader = replicas.leader();
        send(leader, sent..sent + 20);
        sent += 20;
        end_the_lead(leader);
        let next = replicas.leader();
        assert_holds(next, sent);
        assert_eq!(next.send("payments 12.50 --idempotency-key p1"), id);
        assert_eq!((next.depth("payments"), next.depth("payments:journal")), (0, 1));
        assert_eq!(next.one("computer show")["quota"], 1 << 30);
        crate::support::postroad("ping hq --profile").arg(&profile).run();
        leader.start();
        replicas.await_whole();
    }

    let frozen = replicas.leader();
    let others = replicas.beside(frozen);
    frozen.freeze();
    send(leader_among(&others), sent..sent + 20);
    frozen.thaw();
    replicas.await_whole();
    assert_holds(frozen, sent + 20);
}

#[test]
fn the_leader_can_be_chosen_and_removed() {
    let replicas = Replicas::three();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    hq.run("queue create orders --transactional");
    send(hq, 0..5);
    second.run("replica lead HQ-3");
    assert_eq!(replicas.leader().name, "hq-3");
    assert_says(&hq.refuses("replica lead hq-9", "replica_not_found"), &["replica list"]);

    hq.run("replica remove hq-3");
    third.await_exit();
    assert_says(
        &third.serve().output().expect(1).stderr,
        &["not valid any more", "replica invite"],
    );
    assert_eq!(warnings(hq), ["too_few_replicas"]);

    // The machine that the computer began on goes too.
    second.run("replica remove hq");
    hq.await_exit();
    wait_until("hq-2 to do without a log", || !second.data().join("replica").exists());
    second.restart();
    assert_holds(second, 5);
    second.refuses("replica remove hq", "unsupported_operation");
}

#[test]
fn a_removal_that_would_end_the_majority_is_refused() {
    let replicas = Replicas::three();
    let hq = &replicas.0[0];
    replicas.0[2].kill();
    eventually(|| warnings(hq), ["replica_down"]);
    assert_says(&hq.refuses("replica remove hq-2", "unsupported_operation"), &["no majority"]);
    hq.run("replica remove hq-3");
}

#[test]
fn an_invite_runs_one_replica_and_only_an_administrator_gets_one() {
    let hq = Computer::alone();
    hq.refuses("replica invite hq --out own", "invalid_argument");
    let profile = hq.add_user("till");
    for command in ["invite hq-2 --out -", "remove hq", "lead hq"] {
        let command = crate::support::postroad(&format!("replica {command} --profile"));
        command.arg(&profile).fails(1, "access_denied");
    }
    let second = hq.invite_replica("hq-2");
    assert_eq!(warnings(&hq), ["too_few_replicas"]);
    let earlier = second.write("earlier", std::fs::read(second.path("invite")).unwrap());
    hq.invite_in_place_of(&second);
    let stranger = Computer::blank("stranger");
    let refused = stranger.serve().arg("--join").arg(earlier).output().expect(1);
    assert_says(&refused.stderr, &["not valid any more"]);
    assert!(!stranger.data().exists(), "a refusal leaves nothing behind");

    second.start();
    assert!(
        !std::fs::read_to_string(second.data().join("identity.toml"))
            .unwrap()
            .contains("[replica]")
    );
    for number in 3..=7 {
        hq.run(&format!("replica invite hq-{number} --out {number}"));
    }
    hq.refuses("replica invite hq-8 --out 8", "limit_exceeded");
}

#[test]
fn a_replica_that_joins_keeps_the_computers_place_and_other_settings_are_pointed_out() {
    let hq = Computer::founder("hq").flags("--site north").flags(PATIENT).started();
    let replicas = Replicas::around(hq, 3, |replica| replica.flags(PATIENT));
    let [hq, _, third] = &replicas.0[..] else { unreachable!() };
    hq.run("replica lead hq-2");
    assert_eq!(hq.one("computer list")["site"], "north");
    eventually(|| warnings(hq), Vec::<String>::new());

    third.set_flags(&format!("{PATIENT} --metered"));
    third.restart();
    eventually(|| warnings(hq), ["replica_settings"]);
}
