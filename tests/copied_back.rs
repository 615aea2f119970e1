//! A data directory that goes back in time by other means than `restore` repeats no id.

use std::{collections::HashSet, fs};

use crate::support::{Command, Computer, assert_says, numbered, supervised};

const IS_A_COPY: &str = "files are a copy";

fn shell(computer: &Computer, line: &str) {
    Command::from(supervised("sh")).args(["-ec", line]).current_dir(computer.path("")).run();
}

/// Sends and receives a few messages, whose ids must be new and positive. Returns the last counter.
#[track_caller]
fn use_ids(hq: &Computer, used: &mut HashSet<String>) -> i32 {
    hq.command("send orders --lines").stdin(numbered(0..3)).run();
    let counters = hq.json("receive orders --all").into_iter().map(|message| {
        let [id, lookup] = ["id", "lookup_id"].map(|field| message[field].as_str().unwrap());
        assert!(used.insert(id.into()) && used.insert(lookup.into()), "{message} in {used:?}");
        id.rsplit('\\').next().unwrap().parse().unwrap()
    });
    counters.max().unwrap()
}

fn with_orders() -> (Computer, HashSet<String>) {
    let (hq, mut used) = (Computer::alone(), HashSet::new());
    hq.run("queue create orders");
    use_ids(&hq, &mut used);
    (hq, used)
}

#[test]
fn files_that_are_copied_back_in_any_way_are_noticed() {
    let (hq, mut used) = with_orders();
    hq.stop();
    shell(&hq, "cp -a data copy");
    hq.start();
    let ways = [
        "cp -a copy/. data",
        "rm -r data; cp -a copy data",
        "rm -r data/store; cp -r copy/store data",
        "rm -r data/*; tar -C copy -c . | tar -C data -x",
    ];
    for (earlier, way) in ways.into_iter().enumerate() {
        use_ids(&hq, &mut used);
        hq.kill();
        assert_eq!(hq.log().matches(IS_A_COPY).count(), earlier);
        shell(&hq, way);
        hq.start();
    }
    use_ids(&hq, &mut used);
    assert_says(&hq.log(), &[IS_A_COPY]);
}

#[test]
fn a_file_system_that_is_rolled_back_shows_nothing_and_still_repeats_no_id() {
    let (hq, mut used) = with_orders();
    hq.stop();
    // A snapshot keeps all that a file system knows of a file, as only a link can here.
    shell(&hq, "for n in 1 2 3; do cp -a data $n; ln -f data/store/RUN $n/store; done");
    for snapshot in ["1", "2", "3"] {
        fs::remove_dir_all(hq.data()).unwrap();
        fs::rename(hq.path(snapshot), hq.data()).unwrap();
        hq.start();
        use_ids(&hq, &mut used);
        hq.stop();
    }
    assert!(!hq.log().contains(IS_A_COPY));
}

#[test]
fn restarts_cost_few_ids_and_none_if_nothing_is_sent() {
    let (hq, mut used) = with_orders();
    for _ in 0..3 {
        hq.crash_and_restart();
        hq.stop();
        shell(&hq, "chmod -R go= data; mv data moved; mv moved data");
        hq.start();
    }
    let counter = use_ids(&hq, &mut used);
    assert!(counter < 1 << 18 && !hq.log().contains(IS_A_COPY), "{counter}");
}
