//! `postroad demo`.

use std::{fs, os::unix::net::UnixStream};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Command, assert_says, eventually, postroad, scratch, supervised, wait_until};

#[test]
fn the_demo_tells_its_story_on_one_screen_and_leaves_nothing_behind() {
    let temporary = scratch();
    let demo = postroad("demo")
        .env("TMPDIR", temporary.path())
        .env("POSTROAD_SITE", "not for the demo")
        .run();
    let screen = demo.text();
    assert_says(
        &screen,
        &[
            "sent from shop",
            "received by router",
            "sent from router",
            "received by hq",
            "waiting",
            "a sack of flour",
        ],
    );
    for (text, times) in
        [("shop -> router -> hq", 2), ("Report Message Conflict", 3), (";JOURNAL", 3)]
    {
        assert_eq!(screen.matches(text).count(), times, "{text} in\n{screen}");
    }
    let failover = screen.lines().skip_while(|line| !line.contains("NEW LEADER")).nth(1).unwrap();
    let row = Vec::from_iter(failover.split_whitespace());
    assert!(matches!(row[..], [old, new, "payment", "1", "1"] if old != new), "{screen}");
    assert!(screen.lines().count() <= 40 && demo.stderr.is_empty(), "{screen}{}", demo.stderr);
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn the_computers_of_a_demo_that_is_killed_stop() {
    let temporary = scratch();
    let demo = postroad("demo").env("TMPDIR", temporary.path()).spawn();
    let running = || {
        let demos = fs::read_dir(temporary.path()).unwrap().flatten();
        let files = demos.flat_map(|demo| fs::read_dir(demo.path()).unwrap().flatten());
        files.filter(|data| UnixStream::connect(data.path().join("postroad.sock")).is_ok()).count()
    };
    wait_until("its computers to start", || running() > 1);
    demo.signal(Signal::KILL);
    eventually(running, 0);
}

/// The kept computers are outside the test's process group, so the test must end them.
struct Kept(Vec<Pid>);

impl Drop for Kept {
    fn drop(&mut self) {
        for pid in &self.0 {
            let _ = kill_process(*pid, Signal::KILL);
        }
    }
}

#[test]
fn a_kept_demo_stays_up_and_its_suggested_commands_work() {
    let temporary = scratch();
    let kept = postroad("demo --keep").env("TMPDIR", temporary.path()).json().pop().unwrap();
    let pids = kept["pids"].as_array().unwrap().iter();
    let computers = Kept(pids.filter_map(|pid| Pid::from_raw(pid.as_i64()? as i32)).collect());
    assert_eq!(computers.0.len(), 5, "two computers, and three replicas");
    let run = |line: &serde_json::Value| {
        Command::from(supervised("sh")).args(["-c", line.as_str().unwrap()]).run().text()
    };
    let printed: String = kept["commands"].as_array().unwrap().iter().map(run).collect();
    assert_says(&printed, &["a box of pears", "hq answered"]);
}
