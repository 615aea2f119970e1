//! Computers whose wall clocks are wrong, or are set while they run or are stopped.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

use postroad_client::Timestamp;
use postroad_core::{Change, Table};
use postroad_store::Store;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    http::Api,
    plugins::wasm,
    support::{Command, Computer, column, eventually, scratch, supervised, wait_until},
};

const HOUR: i64 = 60 * 60;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;

pub(crate) static LIBRARY: LazyLock<TempDir> = LazyLock::new(|| {
    let directory = scratch();
    let compile = Command::from(supervised("cc")).current_dir(&directory);
    let flags = "-Wall -Wextra -Werror -shared -fPIC -o shim.so -x c -";
    compile.args(flags.split(' ')).stdin(include_str!("clock/shim.c")).run();
    directory
});

/// A computer's machine, as `clock/shim.c` shows it.
impl Computer {
    pub(crate) fn with_clock(self, ahead: i64) -> Self {
        let (library, control) = (LIBRARY.path().join("shim.so"), self.path("clock"));
        fs::create_dir(&control).unwrap();
        self.boot(ahead);
        self.env("LD_PRELOAD", library.to_str().unwrap())
            .env("CLOCK_CONTROL", control.to_str().unwrap())
    }

    /// Puts the wall clock this many seconds ahead of the true time.
    pub(crate) fn set_clock(&self, ahead: i64) {
        symlink(ahead.to_string(), self.path("clock/next")).unwrap();
        fs::rename(self.path("clock/next"), self.path("clock/ahead")).unwrap();
    }

    fn boot(&self, ahead: i64) {
        self.write("clock/boot_id", format!("{:?}", Instant::now()));
        fs::remove_file(self.path("clock/synchronized")).ok();
        self.set_clock(ahead);
    }

    /// Has a time service vouch for a wall clock that is this far ahead.
    fn synchronize(&self, ahead: i64) {
        self.set_clock(ahead);
        let now = SystemTime::now() + Duration::from_secs(ahead as u64);
        File::create(self.path("clock/synchronized")).unwrap().set_modified(now).unwrap();
    }
}

/// Stops a computer, and removes its clock, which format 1 did not have.
fn forget_clock(computer: &Computer) {
    computer.stop();
    let store = Store::open(&computer.data().join("store")).unwrap();
    let changes = vec![Change::DeleteRecords(Table::History, "clock/".into().."clock0".into())];
    store.write(&changes, true).unwrap();
}

/// Has the next start migrate the store, whose records need nothing else.
fn mark_as_format_1(computer: &Computer) {
    let path = computer.data().join("store/FORMAT");
    let made = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, "1\n").unwrap();
    File::open(path).unwrap().set_modified(made).unwrap();
}

/// How many whole hours a shown time is ahead of the true time.
#[track_caller]
fn hours_ahead(item: &Value, field: &str) -> i64 {
    let shown: Timestamp = item[field].as_str().unwrap().parse().unwrap();
    let ahead = shown.as_micros() as f64 - Timestamp::from(SystemTime::now()).as_micros() as f64;
    (ahead / 1e6 / HOUR as f64).round() as i64
}

/// What each message of a queue has left, in whole hours.
fn hours_left(computer: &Computer, queue: &str) -> Vec<i64> {
    let left = |message: &Value| message["time_remaining_seconds"].as_f64().unwrap();
    computer.messages(queue).iter().map(|it| (left(it) / HOUR as f64).round() as i64).collect()
}

#[test]
fn setting_the_clock_expires_no_message_and_forgets_no_key_or_journal_copy() {
    let hq = Computer::founder("hq").with_clock(-3 * DAY).started();
    hq.run("queue create orders --journal");
    hq.run("queue set 'orders;journal' --retain-age 1h");
    hq.send("orders received");
    hq.receive("orders");
    let send = |ahead| {
        hq.send(&format!("orders x --time-to-be-received 2h --idempotency-key ahead{ahead}"))
    };
    let errors = [0, YEAR, -YEAR];
    let ids = errors.map(|ahead| {
        hq.set_clock(ahead);
        send(ahead)
    });
    let check = || {
        assert_eq!(errors.map(send), ids);
        assert_eq!(hours_left(&hq, "orders"), [2; 3]);
        assert_eq!(hq.depth("'orders;journal'"), 1);
        assert!(hq.one("queue show orders")["oldest_age_seconds"].as_f64().unwrap() < 600.0);
        for (message, ahead) in hq.messages("orders").iter().zip(errors) {
            assert_eq!(hours_ahead(message, "sent_at"), ahead / HOUR);
            assert_eq!(message["arrived_at"], message["sent_at"]);
        }
    };
    check();

    hq.stop();
    hq.set_clock(2 * YEAR);
    hq.start();
    check();
    for ahead in [-20 * YEAR, 0, 3 * DAY] {
        hq.kill();
        hq.boot(ahead);
        hq.start();
        check();
    }
}

#[test]
fn setting_the_clock_back_stretches_no_wait_delay_lease_or_lifetime() {
    let hq = Computer::founder("hq").with_clock(0).started();
    let api = Api::new(&hq, "admin");
    for queue in ["empty", "delayed --retry-delay 2s", "leased", "brief"] {
        hq.run(&format!("queue create {queue}"));
    }
    hq.send("delayed x");
    hq.send("leased x");
    let reader = hq.command("receive empty --wait 3s").spawn();
    wait_until("the read to wait", || hq.one("queue show empty")["readers"] == 1);
    let lease = api.call("POST queues/delayed/receive");
    api.call(&format!("POST leases/{}/abort", lease["lease"].as_str().unwrap()));
    api.call("POST queues/leased/receive?lease_seconds=2");
    hq.send("brief x --time-to-be-received 2s");
    hq.set_clock(-DAY);

    reader.wait().expect(3);
    hq.receive("delayed");
    hq.receive("leased");
    hq.await_messages("brief", 0);
}

#[test]
fn the_time_that_a_computer_is_stopped_counts_where_it_is_certain() {
    let hq = Computer::founder("hq").with_clock(0);
    hq.write("clock/uptime", "100.00 0.00\n");
    hq.start();
    hq.run("queue create orders");
    hq.send("orders x --time-to-be-received 100h");

    // The machine keeps running, for ten hours.
    hq.kill();
    hq.write("clock/uptime", "36100.00 0.00\n");
    hq.start();
    assert_eq!(hours_left(&hq, "orders"), [90]);

    // It sleeps for five.
    hq.write("clock/uptime", "54100.00 0.00\n");
    hq.set_clock(5 * HOUR);
    eventually(|| hours_left(&hq, "orders"), [85]);

    // It is off, and nothing vouched for its clock before.
    hq.stop();
    hq.boot(0);
    hq.synchronize(DAY);
    hq.start();
    assert_eq!(hours_left(&hq, "orders"), [85]);

    // It is off for a day, by a clock that is checked on both sides.
    hq.kill();
    hq.boot(0);
    hq.synchronize(2 * DAY);
    hq.start();
    assert_eq!(hours_left(&hq, "orders"), [61]);
    assert_eq!(hours_ahead(&hq.messages("orders")[0], "arrived_at"), 0);
}

#[test]
fn timers_keep_their_length_between_computers_whose_clocks_differ_by_days() {
    let hq = Computer::founder("hq").with_clock(0).started();
    let shop = hq.invite("shop", "").with_clock(-3 * DAY).started();
    hq.set_clock(5 * DAY);
    hq.run("queue create orders");
    assert_eq!(hours_ahead(&hq.one("queue show orders"), "created_at"), 5 * 24);
    Computer::await_cluster(&[&hq, &shop]);
    hq.stop();
    let id = shop.send("orders@hq x --time-to-reach-queue 1h --time-to-be-received 2h");
    shop.set_clock(0);
    eventually(
        || {
            let waiting = shop.one("outgoing list");
            waiting["next_retry_at"].is_string().then(|| hours_ahead(&waiting, "next_retry_at"))
        },
        Some(0),
    );
    hq.start();

    let message = &hq.await_messages("orders", 1)[0];
    assert_eq!(message["id"], id);
    assert_eq!(hours_left(&hq, "orders"), [2]);
    assert_eq!(hours_ahead(message, "sent_at"), -3 * 24);
    assert_eq!(hours_ahead(message, "arrived_at"), 5 * 24);
}

#[test]
fn a_plugin_that_waits_for_a_time_is_asked_again_when_the_clock_is_set() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").with_clock(-3 * DAY).started();
    hq.run("queue create orders");
    shop.run(&format!("plugin load {}", wasm("faulty-router")));
    Computer::await_cluster(&[&hq, &shop]);
    let now = Timestamp::from(SystemTime::now()).as_micros() / 1000;
    shop.send(&format!("orders@hq early --label 'route until {now}'"));
    shop.send("orders@hq other");
    assert_eq!(column(&hq.await_messages("orders", 1), "text"), ["other"]);
    shop.set_clock(0);
    hq.await_messages("orders", 2);
}

#[test]
fn a_store_without_a_clock_keeps_its_timers_and_keys_whatever_the_wall_clock_says() {
    // The shim leaves file times true, so a store that ran behind has those of a later copy.
    for (before, after) in [(0, -400 * DAY), (0, YEAR), (-YEAR, 0), (-YEAR, -2 * YEAR)] {
        let hq = Computer::founder("hq").with_clock(before).started();
        hq.run("queue create orders");
        hq.run("queue create delayed --retry-delay 2s");
        let send = || hq.send("orders x --time-to-be-received 2h --idempotency-key once");
        let id = send();
        hq.send("delayed x");
        let api = Api::new(&hq, "admin");
        let lease = api.call("POST queues/delayed/receive");
        api.call(&format!("POST leases/{}/abort", lease["lease"].as_str().unwrap()));
        forget_clock(&hq);
        mark_as_format_1(&hq);
        hq.set_clock(after);
        hq.start();
        assert_eq!((send(), hours_left(&hq, "orders")), (id, vec![2]), "{before} to {after}");
        assert_eq!(hours_ahead(&hq.messages("orders")[0], "arrived_at"), before / HOUR);
        hq.receive("delayed");
    }
}

#[test]
fn a_copied_store_without_a_clock_or_a_message_keeps_its_keys() {
    let hq = Computer::founder("hq").with_clock(-YEAR).started();
    hq.run("queue create orders");
    let id = hq.send("orders x --idempotency-key once");
    hq.receive("orders");
    forget_clock(&hq);
    mark_as_format_1(&hq);
    hq.set_clock(0);
    hq.start();
    assert_eq!((hq.send("orders x --idempotency-key once"), hq.depth("orders")), (id, 0));
}

#[test]
fn a_store_whose_clock_is_damaged_keeps_its_timers_and_keys_once_salvaged() {
    let hq = Computer::founder("hq").with_clock(-YEAR).started();
    hq.run("queue create orders");
    let send = || hq.send("orders x --time-to-be-received 2h --idempotency-key once");
    let id = send();
    hq.stop();
    let damage = Change::PutRecord(Table::History, "clock/mark".into(), "{".into());
    Store::open(&hq.data().join("store")).unwrap().write(&[damage], true).unwrap();
    hq.run("check --salvage");
    hq.set_clock(0);
    hq.start();
    assert_eq!((send(), hours_left(&hq, "orders")), (id, vec![2]));
}
