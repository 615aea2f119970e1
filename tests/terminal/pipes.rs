//! What `receive` confirms when its output is a pipe or a socket.

use std::{
    io::{self, Read},
    net::{TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Computer, assert_has, assert_says, column, eventually, numbered};

/// A reading end and a writing end.
type Ends = (OwnedFd, OwnedFd);

fn pipe() -> Ends {
    let (read, write) = io::pipe().unwrap();
    (read.into(), write.into())
}

fn unix_socket() -> Ends {
    let (read, write) = UnixStream::pair().unwrap();
    (read.into(), write.into())
}

fn tcp_socket() -> Ends {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let write = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (listener.accept().unwrap().0.into(), write.into())
}

const KINDS: [fn() -> Ends; 3] = [pipe, unix_socket, tcp_socket];

/// `receive`, and the other end of its output.
struct Receiver {
    process: Child,
    end: std::fs::File,
}

impl Receiver {
    fn start(hq: &Computer, flags: &str, (read, write): Ends) -> Self {
        let mut command = hq.command(&format!("receive q {flags}")).into_inner();
        let process = command.stdout(write).stderr(Stdio::piped()).spawn().unwrap();
        Self { process, end: read.into() }
    }

    /// Follows the queue, whether or not these tests were themselves started under `nohup`.
    fn with_hangups(hq: &Computer, action: &str) -> Self {
        let (inner, (read, write)) =
            (hq.command("receive q --follow --lines").into_inner(), pipe());
        let mut command = Command::new("env");
        command
            .arg(format!("--{action}-signal=HUP"))
            .arg(inner.get_program())
            .args(inner.get_args());
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let process = command.stdout(write).stderr(Stdio::piped()).spawn().unwrap();
        Self { process, end: read.into() }
    }

    fn hang_up(&self) {
        kill_process(Pid::from_child(&self.process), Signal::HUP).unwrap();
    }

    fn read(&mut self, expected: &str) {
        let mut bytes = vec![0; expected.len()];
        self.end.read_exact(&mut bytes).unwrap();
        assert_eq!(String::from_utf8_lossy(&bytes), expected);
    }

    fn await_output(&self) {
        eventually(|| rustix::io::ioctl_fionread(&self.end).unwrap() > 0, true);
    }

    /// Closes this end, and returns the exit status and standard error.
    fn leave(self) -> (Option<i32>, String) {
        drop(self.end);
        let ended = self.process.wait_with_output().unwrap();
        (ended.status.code(), String::from_utf8_lossy(&ended.stderr).into_owned())
    }
}

/// One attempt would make a message poison.
fn with_messages(count: usize) -> Computer {
    let hq = Computer::alone();
    hq.run("queue create q --retry-limit 0");
    hq.command("send q --lines").stdin(numbered(0..count)).run();
    hq
}

#[test]
fn what_is_unread_when_the_reader_leaves_stays_in_the_queue_and_counts_no_attempt() {
    let hq = with_messages(200);
    for (round, ends) in KINDS.into_iter().enumerate() {
        let mut receiver = Receiver::start(&hq, "--all --lines", ends());
        receiver.read(&numbered(3 * round..3 * round + 3));
        receiver.await_output();
        assert_eq!(receiver.leave(), (Some(0), String::new()));

        // A message that was only begun is unread too.
        let mut receiver = Receiver::start(&hq, "--all --json", ends());
        receiver.read("{");
        let (status, complaint) = receiver.leave();
        assert_eq!(status, Some(1));
        assert_says(&complaint, &["every message stays"]);

        let left = hq.messages("q");
        let expected = numbered(3 * round + 3..200);
        assert_eq!(column(&left, "text"), expected.lines().collect::<Vec<_>>());
        assert!(left.iter().all(|message| message["abort_count"] == 0));
    }
}

#[test]
fn a_reader_that_fills_a_buffer_of_its_own_takes_one_message_with_it() {
    let hq = with_messages(1000);
    for (round, ends) in KINDS.into_iter().enumerate() {
        let mut receiver = Receiver::start(&hq, "--all --lines", ends());
        receiver.await_output();
        eventually(|| hq.one("queue show q")["locked_messages"] != 0, true);
        assert_eq!(receiver.end.read(&mut [0; 8192]).unwrap(), 2);
        receiver.await_output();
        receiver.leave();
        assert_eq!(hq.depth("q"), 999 - round as u64);
    }
}

#[test]
fn a_reader_that_keeps_up_gets_everything_once() {
    let hq = with_messages(0);
    let lines = numbered(0..2500) + &"x".repeat(1 << 20) + "\n\n";
    for ends in KINDS {
        hq.command("send q --lines").stdin(lines.clone()).run();
        let mut receiver = Receiver::start(&hq, "--all --lines", ends());
        assert!(io::read_to_string(&mut receiver.end).unwrap() == lines);
        assert_eq!(receiver.leave(), (Some(0), String::new()));
        assert_eq!(hq.depth("q"), 0);
    }
}

#[test]
fn following_confirms_as_the_reader_reads_and_ends_when_it_leaves() {
    let hq = with_messages(2);
    let mut receiver = Receiver::start(&hq, "--follow --lines", pipe());
    for (line, left) in [("0\n", 1), ("1\n", 0)] {
        receiver.read(line);
        eventually(|| hq.depth("q"), left);
    }
    assert_eq!(receiver.leave(), (Some(0), String::new()));
}

#[test]
fn a_signal_gives_back_what_a_stalled_reader_has_not_read() {
    let hq = with_messages(1);
    hq.command("send q").stdin("larger than a pipe ".repeat(20_000)).run();
    let mut receiver = Receiver::start(&hq, "--follow --lines", pipe());
    receiver.read("0\nlarger");
    kill_process(Pid::from_child(&receiver.process), Signal::TERM).unwrap();
    assert!(receiver.process.wait().unwrap().success());
    assert_has(&hq.one("queue show q"), json!({ "messages": 1, "locked_messages": 0 }));
    assert_eq!(hq.one("peek q")["abort_count"], 0);
}

#[test]
fn hangups_count_no_attempt_against_what_was_not_read() {
    let hq = with_messages(3);
    let mut receiver = Receiver::with_hangups(&hq, "default");
    receiver.read("0\n1");
    receiver.hang_up();
    eventually(|| hq.depth("q"), 2);
    receiver.hang_up();
    assert!(receiver.process.wait().unwrap().success());
    let left = hq.messages("q");
    assert_eq!(left.len(), 2);
    left.iter().for_each(|message| assert_has(message, json!({ "abort_count": 0 })));
}

#[test]
fn a_hangup_stays_ignored_under_nohup() {
    let hq = with_messages(1);
    let mut receiver = Receiver::with_hangups(&hq, "ignore");
    receiver.read("0\n");
    receiver.hang_up();
    hq.send("q later");
    receiver.read("later\n");
    assert_eq!(receiver.leave(), (Some(0), String::new()));
}
