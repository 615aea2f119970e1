//! Runs the `postroad` program and reads what it prints.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{self, Child, ChildStdin, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread::{self, JoinHandle},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{PATIENCE, supervised};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_postroad");

/// `postroad` with these arguments. Spaces separate them, except between single quotes;
/// backslashes are plain characters.
pub(crate) fn postroad(arguments: &str) -> Command {
    Command::from(supervised(PROGRAM)).args(split(arguments))
}

pub(super) fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quoted) = (Vec::new(), None::<String>, false);
    for character in line.chars() {
        match character {
            '\'' => {
                quoted = !quoted;
                word.get_or_insert_default();
            }
            ' ' if !quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// A command that has not started yet. Any [`supervised`] one converts into it.
#[must_use]
pub(crate) struct Command {
    inner: process::Command,
    input: Option<Vec<u8>>,
}

impl From<process::Command> for Command {
    fn from(inner: process::Command) -> Self {
        Self { inner, input: None }
    }
}

impl Command {
    pub(crate) fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(arguments);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub(crate) fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.inner.current_dir(directory);
        self
    }

    /// All of standard input, through a pipe.
    pub(crate) fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// For a test that sets up the streams itself.
    pub(crate) fn into_inner(self) -> process::Command {
        self.inner
    }

    /// Runs the command to its end, whatever its exit status.
    #[track_caller]
    pub(crate) fn output(self) -> Ran {
        self.spawn().finish()
    }

    /// Runs the command, which must succeed.
    #[track_caller]
    pub(crate) fn run(self) -> Ran {
        self.output().expect(0)
    }

    /// Runs the command with `--json`; it must succeed.
    #[track_caller]
    pub(crate) fn json(self) -> Vec<Value> {
        self.arg("--json").run().items()
    }

    /// Runs the command with `--json`. It must end with this status and error; returns the message.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, error: &str) -> String {
        let ran = self.arg("--json").output().expect(status);
        let last = ran.complaints().pop().unwrap_or_default();
        assert_eq!(last["error"], error, "{last}");
        last["message"].as_str().expect("an error has a message").to_owned()
    }

    /// Starts the command. Unless [`stdin`](Self::stdin) was given, its input stays open.
    #[track_caller]
    pub(crate) fn spawn(mut self) -> Running {
        let piped = self.inner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().expect("the program starts");
        let mut stdin = child.stdin.take();
        if let Some((input, mut stdin)) = self.input.and_then(|input| Some((input, stdin.take()?)))
        {
            // A command that fails early does not read it all.
            thread::spawn(move || stdin.write_all(&input));
        }
        let mut stderr = child.stderr.take().expect("it is piped");
        let stderr = thread::spawn(move || {
            let mut text = Vec::new();
            let _ = stderr.read_to_end(&mut text);
            String::from_utf8_lossy(&text).into_owned()
        });
        let lines = lines_of(child.stdout.take().expect("it is piped"));
        let words: Vec<_> = self.inner.get_args().map(OsStr::to_string_lossy).collect();
        Running { description: words.join(" "), child, stdin, lines, stderr: Some(stderr) }
    }
}

/// Each line with its ending.
pub(super) fn lines_of(stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            let _ = sender.send(std::mem::take(&mut line));
        }
    });
    lines
}

/// A command in the background. Dropping it kills it.
pub(crate) struct Running {
    description: String,
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
    stderr: Option<JoinHandle<String>>,
}

impl Running {
    #[track_caller]
    pub(crate) fn write(&mut self, input: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("input is open").write_all(input.as_ref()).unwrap();
    }

    /// Waits for the next line of standard output.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8_lossy(&line).trim_end().to_owned(),
            Err(cause) => self.give_up(&format!("printed no line: {cause}")),
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes the command's input and waits for its end. Lines already taken are not in the result.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        self.stdin = None;
        self.wait()
    }

    /// Waits for the command's end, with its input still open.
    #[track_caller]
    pub(crate) fn wait(mut self) -> Ran {
        let mut stdout = Vec::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => stdout.extend(line),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => self.give_up("did not end"),
            }
        }
        let status = self.child.wait().unwrap().code();
        Ran { description: self.description.clone(), status, stdout, stderr: self.take_stderr() }
    }

    #[track_caller]
    fn give_up(&mut self, problem: &str) -> ! {
        let _ = self.child.kill();
        let stderr = self.take_stderr();
        panic!("`{}` {problem}\n{stderr}", self.description)
    }

    fn take_stderr(&mut self) -> String {
        self.stderr.take().map(|reader| reader.join().unwrap()).unwrap_or_default()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A command that has ended.
pub(crate) struct Ran {
    description: String,
    /// Absent if a signal ended it.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn expect(self, status: i32) -> Self {
        let start: String = self.text().chars().take(2000).collect();
        assert_eq!(
            self.status,
            Some(status),
            "`{}` printed:\n{start}{}",
            self.description,
            self.stderr
        );
        self
    }

    /// Standard output.
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The JSON lines of standard output.
    #[track_caller]
    pub(crate) fn items(&self) -> Vec<Value> {
        json_lines(&self.text())
    }

    /// The JSON lines of standard error: warnings and errors.
    #[track_caller]
    pub(crate) fn complaints(&self) -> Vec<Value> {
        json_lines(&self.stderr)
    }
}

#[track_caller]
fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause}: {line}"));
    text.lines().map(parse).collect()
}
