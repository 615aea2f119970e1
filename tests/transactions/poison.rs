//! What counts as a failed attempt at a message, on each way of reading.

use postroad_client::{Client, NO_WAIT, Select};
use serde_json::{Value, json};

use crate::{
    http::{Api, fails},
    support::{Chain, Computer, PATIENCE, column, eventually, wait_until},
};

fn with_jobs(computer: &Computer, limit: u32, lines: &str) {
    computer.run(&format!("queue create jobs --transactional --retry-limit {limit}"));
    computer.command("send jobs --lines --transactional").stdin(lines).run();
}

fn texts(computer: &Computer, queue: &str) -> String {
    let peeked = computer.command(&format!("peek {queue} --all --json")).output().items();
    column(&peeked, "text").join(" ")
}

fn counts(computer: &Computer) -> Vec<u64> {
    let peeked = computer.command("peek jobs --all --json").output().items();
    peeked.iter().map(|message| message["abort_count"].as_u64().unwrap()).collect()
}

#[test]
fn a_lease_that_keeps_running_out_sets_aside_the_killer_and_not_its_batch() {
    for limit in [0, 1] {
        let hq = Computer::alone();
        with_jobs(&hq, limit, "a\nkiller\nb\n");
        let api = Api::new(&hq, "admin");
        let receive = |seconds: f64| {
            api.call(&format!("POST queues/jobs/receive?count=9&lease_seconds={seconds}"))
        };
        let given = |held: &Value| column(held["messages"].as_array().unwrap(), "text").join(" ");
        assert_eq!(given(&receive(0.1)), "a killer b");
        eventually(|| counts(&hq), [1, 1, 1]);

        let a = receive(600.0);
        assert_eq!(given(&a), "a");
        api.call(&format!("POST leases/{}/confirm", a["lease"].as_str().unwrap()));
        assert_eq!(given(&receive(0.1)), "killer");
        eventually(|| texts(&hq, "jobs:poison"), "killer");
        assert_eq!(given(&receive(600.0)), "b");
    }
}

#[test]
fn an_http_transaction_counts_if_it_runs_out_or_its_commit_is_refused() {
    let hq = Computer::alone();
    with_jobs(&hq, 0, "a\nb\n");
    let api = Api::new(&hq, "admin");
    let begin = |seconds: f64| {
        let begun = api.call_with("POST transactions", json!({ "lease_seconds": seconds }));
        let id = begun["transaction"].as_str().unwrap().to_owned();
        let receive = api.request(&format!("POST queues/jobs/receive?count=9&transaction={id}"));
        receive.send().unwrap().status().is_success().then_some(id)
    };
    // On a busy machine so short a lease may run out before its first use.
    wait_until("a transaction to hold the messages", || begin(0.5).is_some());
    eventually(|| counts(&hq), [1, 1]);

    let id = begin(600.0).unwrap();
    api.call_with(&format!("POST transactions/{id}/send/missing"), json!({ "messages": [{}] }));
    fails(api.request(&format!("POST transactions/{id}/commit")), 404, "queue_not_found");
    assert_eq!([texts(&hq, "jobs:poison"), texts(&hq, "jobs")], ["a", "b"]);
}

#[test]
fn a_command_that_is_killed_counts_here_and_on_another_computer() {
    let Chain { a, r: _r, b } = Chain::start();
    // Far more than a pipe holds, so the command cannot finish writing it.
    with_jobs(&b, 1, &format!("{}\n", "x".repeat(2 << 20)));
    b.run("queue grant jobs admin@a receive");
    for (reader, expected) in [(&b, &[1][..]), (&a, &[])] {
        let (unread, pipe) = std::io::pipe().unwrap();
        let mut command = reader.command("receive jobs@b --raw").into_inner();
        let mut child = command.stdout(pipe).spawn().unwrap();
        wait_until("its first bytes", || rustix::io::ioctl_fionread(&unread).unwrap() > 0);
        child.kill().unwrap();
        child.wait().unwrap();
        eventually(
            || (counts(&b), b.depth("jobs:poison")),
            (expected.to_vec(), 1 - expected.len() as u64),
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_panics_loses_only_the_killer() {
    async fn consume(client: Client) -> Vec<String> {
        let (mut jobs, mut done) = (client.open("jobs").await.unwrap().subscribe(2), Vec::new());
        while done.last().is_none_or(|last| last != "last") {
            let job = jobs.next(PATIENCE).await.unwrap().unwrap();
            assert_ne!(job.text().unwrap(), "killer");
            done.push(job.text().unwrap().into_owned());
            jobs.confirm(job).unwrap();
        }
        jobs.flush().await.unwrap();
        done
    }
    let hq = Computer::alone();
    with_jobs(&hq, 0, "killer\na\nb\nlast\n");
    let client = hq.client().await;
    assert!(tokio::spawn(consume(client.clone())).await.is_err());
    eventually(|| counts(&hq), [0, 0, 0]);
    assert_eq!(consume(client).await, ["a", "b", "last"]);
    assert_eq!(texts(&hq, "jobs:poison"), "killer");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_panic_over_a_batch_every_reader_still_gets_all_of_it_in_order() {
    let hq = Computer::alone();
    with_jobs(&hq, 0, "a\nb\nc\nd\ne\nf\n");
    let reader = hq.client().await.open("jobs").await.unwrap();
    let batch = reader.receive_many(Select::First, 9, NO_WAIT).await.unwrap();
    let work = move || batch.iter().for_each(|job| assert_ne!(job.text().unwrap(), "c"));
    assert!(std::thread::spawn(work).join().is_err());
    eventually(|| counts(&hq), [1; 6]);

    let mut jobs = reader.subscribe(9);
    for expected in ["a", "b", "c"] {
        let job = jobs.next(NO_WAIT).await.unwrap().unwrap();
        assert_eq!(job.text().unwrap(), expected);
        jobs.confirm(job).unwrap();
    }
    jobs.flush().await.unwrap();
    assert_eq!(hq.run("receive jobs --all --lines").text(), "d\ne\nf\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_a_close_a_refused_requeue_and_a_restart_count_nothing() {
    let hq = Computer::alone();
    with_jobs(&hq, 0, "x\n");
    let hold = async |client: &Client| {
        let reader = client.open("jobs").await.unwrap();
        reader.receive(Select::First, PATIENCE).await.unwrap().unwrap()
    };
    let client = hq.client().await;
    hold(&client).await.release().await.unwrap();
    let _held_through_the_close = hold(&client).await;
    client.close().await;
    drop(hold(&hq.client().await).await);
    eventually(|| counts(&hq), [0]);
    hq.refuses("requeue jobs --all --to missing", "queue_not_found");

    for restart in [Computer::restart, Computer::crash_and_restart] {
        let client = hq.client().await;
        let (reader, mut transaction) = (client.open("jobs").await.unwrap(), client.transaction());
        transaction.receive(&reader, Select::First, NO_WAIT).await.unwrap().unwrap();
        restart(&hq);
    }
    assert_eq!(counts(&hq), [0]);
}
