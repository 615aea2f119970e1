//! `/metrics`, `/readyz`, `postroad health` and the log.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
};

use serde_json::{Value, json};

use crate::support::{
    Chain, Command, Computer, Replicas, assert_says, column, eventually, numbered, repository,
    supervised, wait_until,
};

/// The status and the body.
fn get(computer: &Computer, path: &str) -> (u16, String) {
    get_with(computer, path, "")
}

fn get_with(computer: &Computer, path: &str, headers: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(computer.http()).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

pub(super) struct Metrics(String);

impl Metrics {
    pub(super) fn of(computer: &Computer) -> Self {
        let (status, text) = get(computer, "/metrics");
        assert_eq!(status, 200, "{text}");
        Self(text)
    }

    /// The value of a series, named without its prefix and with its labels in order.
    #[track_caller]
    pub(super) fn get(&self, series: &str) -> f64 {
        let start = format!("postroad_{series} ");
        let value = self.0.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("{series} is not in:\n{}", self.0)).parse().unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains(&format!("# TYPE postroad_{name} "))
    }

    fn assert_valid_and_documented(&self) {
        promtool(&["check", "metrics"]).stdin(self.0.clone()).run();
        let manual = include_str!("../../docs/observability.md");
        for line in self.0.lines().filter_map(|line| line.strip_prefix("# TYPE postroad_")) {
            assert_says(manual, &[&format!("`{}`", line.split(' ').next().unwrap())]);
        }
    }
}

/// An alert on a metric that does not exist would never fire.
fn alerted_metrics() -> impl Iterator<Item = &'static str> {
    let alerts = include_str!("../../config/prometheus-alerts.yaml");
    let words = alerts.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter_map(|word| word.strip_prefix("postroad_"))
}

/// The one that scripts/setup fetched, or else the one on the path.
fn promtool(arguments: &[&str]) -> Command {
    let fetched = dirs::cache_dir().map(|cache| cache.join("postroad/promtool/usr/bin/promtool"));
    let program = fetched.filter(|path| path.exists()).unwrap_or(PathBuf::from("promtool"));
    Command::from(supervised(program)).args(arguments).current_dir(repository())
}

fn problems(computer: &Computer) -> Vec<String> {
    let health = computer.command("health --json").output().items().remove(0);
    let codes = column(health["problems"].as_array().unwrap(), "warning");
    codes.into_iter().map(str::to_owned).collect()
}

#[test]
fn metrics_cover_every_kind_of_queue_and_promtool_accepts_them() {
    let Chain { a, r, b: _b } = Chain::start();
    a.send("missing@b x");
    a.await_messages("system:deadletter", 1);
    a.run("queue create orders --journal --quota 1MiB");
    a.command("send orders --lines").stdin(numbered(0..5)).run();
    a.run("receive orders -n 2");
    let lookup = a.one("peek orders")["lookup_id"].as_str().unwrap().to_owned();
    a.run(&format!("move orders orders:poison --lookup {lookup}"));
    a.await_drained();
    r.stop();
    eventually(|| Metrics::of(&a).get(r#"link_up{peer="r"}"#), 0.0);
    a.send("orders@b x");
    let waiting = r#"outgoing_state{destination="b\\private$\\orders",state="waiting"}"#;

    let metrics = Metrics::of(&a);
    let orders = r#"{kind="application",queue="a\\private$\\orders"}"#;
    for (series, value) in [
        (&*format!("queue_messages{orders}"), 2),
        (&format!("queue_bytes{orders}"), a.one("queue show orders")["bytes"].as_u64().unwrap()),
        (&format!("queue_quota_bytes{orders}"), 1 << 20),
        (r#"queue_messages{kind="journal",queue="a\\private$\\orders;JOURNAL"}"#, 2),
        (r#"queue_messages{kind="subqueue",queue="a\\private$\\orders;poison"}"#, 1),
        (r#"queue_messages{kind="dead_letter",queue="a\\system$;DEADLETTER"}"#, 1),
        (r#"queue_oldest_age_seconds{kind="journal",queue="a\\system$;JOURNAL"}"#, 0),
        (r#"outgoing_messages{destination="b\\private$\\orders",stage="unsent"}"#, 1),
        (waiting, 1),
        (r#"messages_added_total{kind="application"}"#, 5),
        (r#"messages_removed_total{kind="application"}"#, 2),
        (r#"discards_total{reason="nack_q_purged"}"#, 0),
        ("stored_messages", 7),
        ("disk_floor_bytes", 256 << 20),
    ] {
        assert_eq!(metrics.get(series), value as f64, "{series}");
    }
    for series in [
        &format!("queue_oldest_age_seconds{orders}"),
        r#"outgoing_oldest_age_seconds{destination="b\\private$\\orders"}"#,
        r#"outgoing_bytes{destination="b\\private$\\orders"}"#,
        r#"link_sent_bytes_total{peer="r"}"#,
        r#"link_received_bytes_total{peer="r"}"#,
        "commit_duration_seconds_sum",
        "commit_changes_sum",
        "disk_free_bytes",
    ] {
        assert!(metrics.get(series) > 0.0, "{series}");
    }
    metrics.assert_valid_and_documented();
    for name in alerted_metrics() {
        assert_eq!(metrics.has(name), !name.starts_with("replica_"), "{name}");
    }

    a.run("queue purge orders --yes");
    assert_eq!(Metrics::of(&a).get(r#"discards_total{reason="nack_q_purged"}"#), 2.0);
    a.run("queue delete orders --yes");
    wait_until("the series to go", || !Metrics::of(&a).0.contains(r"a\\private$\\orders"));
}

#[test]
fn the_metrics_of_the_queues_move_with_the_lead_and_the_election_is_counted() {
    let replicas = Replicas::three();
    let first = replicas.leader();
    first.send("orders@away x");
    let witness = replicas.beside(first)[0];
    let before = Metrics::of(witness);
    before.assert_valid_and_documented();
    assert!(before.has("info") && before.has("disk_free_bytes") && !before.has("queue_messages"));

    first.kill();
    let second = replicas.leader();
    wait_until("the new leader to have all that the alerts use", || {
        let metrics = Metrics::of(second);
        alerted_metrics().all(|name| metrics.has(name))
    });
    let down = format!(r#"replica_up{{replica="{}"}}"#, first.name);
    eventually(|| Metrics::of(second).get(&down), 0.0);
    for series in ["replica_term", "replica_elections_total"] {
        wait_until(series, || Metrics::of(witness).get(series) > before.get(series));
    }
    assert_eq!(Metrics::of(second).get("replica_voters"), 3.0);
}

#[test]
fn beyond_loopback_metrics_need_a_token_and_the_right_unless_opened() {
    let hq = Computer::founder("hq");
    let everywhere = format!("--http 0.0.0.0:{} --http-allow-plain", hq.http().port());
    let hq = hq.flags(&everywhere).started();
    hq.add_user("prometheus");
    let token = hq.one("user token prometheus")["token"].as_str().unwrap().to_owned();
    let bearer = format!("Authorization: Bearer {token}\r\n");
    assert_eq!([get(&hq, "/metrics").0, get(&hq, "/readyz").0], [401, 200]);
    assert_says(&get_with(&hq, "/metrics", &bearer).1, &["postroad_disk_free_bytes"]);
    hq.run("computer deny prometheus read");
    assert_eq!(get_with(&hq, "/metrics", &bearer).0, 403);
    hq.set_flags(&format!("{everywhere} --http-open-metrics"));
    hq.restart();
    assert_eq!(get(&hq, "/metrics").0, 200);
}

#[test]
fn the_alerts_fire_when_they_should() {
    promtool(&["check", "config", "config/prometheus.yaml"]).run();
    promtool(&["test", "rules", "tests/observability/alerts.yaml"]).run();
}

#[test]
fn an_outage_is_a_warning_and_leaves_a_computer_ready() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    assert_eq!(a.run("health").text(), "Healthy.\n");
    assert_eq!(column(&r.json("health --all-computers"), "computer"), ["a", "b", "r"]);
    r.stop();
    a.send("orders@b x");
    eventually(|| problems(&a), ["link_down", "messages_waiting"]);
    let ran = a.run("health");
    assert_eq!(ran.text(), "Ready, with 2 warnings.\n");
    assert_says(&ran.stderr, &["no link to r", r"for b\private$\orders: cannot reach r"]);
    assert_eq!(get(&a, "/readyz"), (200, "ok\n".into()));
    r.start();
    eventually(|| problems(&a), [""; 0]);
}

#[test]
fn a_computer_that_refuses_sends_is_not_ready() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run("computer set --dead-letter-quota 1");
    hq.send("orders x --journal negative");
    hq.run("queue purge orders --yes");
    hq.refuses("send orders x", "dead_letters_full");
    assert_eq!(get(&hq, "/readyz"), (503, "not ready: dead_letters_full\n".into()));
    assert_eq!(hq.command("health").output().expect(1).text(), "Not ready.\n");
    hq.run("receive system:deadletter");
    assert_eq!(hq.one("health"), json!({ "computer": "hq", "ready": true, "problems": [] }));

    hq.set_flags("--disk-floor 1000PiB");
    hq.restart();
    assert_eq!(get(&hq, "/readyz"), (503, "not ready: disk_full\n".into()));
    assert_eq!(problems(&hq), ["disk_full"]);
    assert_eq!(get(&hq, "/healthz").0, 200);
}

#[test]
fn the_log_has_no_line_for_a_message_even_one_that_fails() {
    let Chain { a, r, b } = Chain::start_with(|computer| computer.flags("--log-format json"));
    b.run("queue create orders");
    let logs = || [&a, &r, &b].map(Computer::log);
    let before = logs();
    for queue in ["orders@b", "missing@b"] {
        a.command(&format!("send {queue} --lines --trace")).stdin(numbered(0..100)).run();
    }
    b.run("receive orders -n 100 --wait 50s");
    a.await_messages("system:deadletter", 100);
    assert_eq!(logs(), before);

    r.stop();
    wait_until("the outage to be logged", || a.log().contains("lost the link to r"));
    let line = a.log().lines().find(|line| line.contains("lost the link")).unwrap().to_owned();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["level"], "WARN");
}
