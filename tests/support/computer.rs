//! A `postroad serve` process, with its directory and its ports.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::SocketAddr,
    path::PathBuf,
    process::{Child, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use postroad_client::Client;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    Command, PATIENCE, PROGRAM, Port, Ran,
    command::{lines_of, split},
    eventually, postroad, scratch, supervised, wait_for, wait_until,
};

/// The router `r`, which founded the cluster, and `a` and `b`, each via it.
pub(crate) struct Chain {
    pub(crate) a: Computer,
    pub(crate) r: Computer,
    pub(crate) b: Computer,
}

impl Chain {
    /// Returns when each of the three can reach the others.
    pub(crate) fn start() -> Self {
        Self::start_with(|computer| computer)
    }

    /// `prepare` may give each computer flags or variables before it starts.
    pub(crate) fn start_with(prepare: impl Fn(Computer) -> Computer) -> Self {
        let r = prepare(Computer::founder("r")).started();
        let [a, b] = ["a", "b"].map(|name| prepare(r.invite(name, "").flags("--via r")));
        Computer::start_all(&[&a, &b]);
        Computer::await_cluster(&[&a, &r, &b]);
        Self { a, r, b }
    }
}

/// Dropping it kills the process, and prints its log if the test is failing.
pub(crate) struct Computer {
    pub(crate) name: String,
    root: TempDir,
    quic: Port,
    http: Port,
    launch: Mutex<Launch>,
    process: Mutex<Option<Child>>,
}

#[derive(Default)]
struct Launch {
    /// `--init` or `--join`, with what they need.
    origin: Vec<String>,
    flags: Vec<String>,
    wrapper: Vec<String>,
    variables: BTreeMap<String, String>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Making computers. Any topology is a founder, invites and flags:
/// `r.invite("north", "--router").flags("--site north --link r=5").started()`.
impl Computer {
    /// A running cluster of one, named `hq`.
    pub(crate) fn alone() -> Self {
        Self::founder("hq").started()
    }

    /// A computer that founds a cluster when it is started.
    pub(crate) fn founder(name: &str) -> Self {
        let computer = Self::blank(name);
        lock(&computer.launch).origin = split(&format!("--init --name {name}"));
        computer
    }

    /// A computer with a directory and ports, and no flag that says how it begins.
    pub(crate) fn blank(name: &str) -> Self {
        let (quic, http) = (Port::reserve(), Port::reserve());
        let (launch, process) = Default::default();
        Self { name: name.into(), root: scratch(), quic, http, launch, process }
    }

    /// A computer that joins this founder's cluster when it is started. `flags` are `invite`'s.
    #[track_caller]
    pub(crate) fn invite(&self, name: &str, flags: &str) -> Self {
        let computer = Self::blank(name);
        let invite = computer.path("invite").display().to_string();
        self.command(&format!("invite {name} {flags} --out")).arg(&invite).run();
        lock(&computer.launch).origin = vec!["--join".into(), invite];
        computer
    }

    /// A replica that joins this computer when it is started. Its `name` is the replica's.
    #[track_caller]
    pub(crate) fn invite_replica(&self, name: &str) -> Self {
        let replica = Self::blank(name);
        self.invite_in_place_of(&replica);
        replica
    }

    /// Has `replica` join this computer under its name, from its next start on.
    #[track_caller]
    pub(crate) fn invite_in_place_of(&self, replica: &Self) {
        let invite = replica.path("invite").display().to_string();
        self.command(&format!("replica invite {} --force --out", replica.name)).arg(&invite).run();
        lock(&replica.launch).origin = vec!["--join".into(), invite];
    }

    /// Starts it without `--init` or `--join` from now on.
    pub(crate) fn forget_origin(&self) {
        lock(&self.launch).origin.clear();
    }

    /// Adds flags of `serve`. One of `--listen` or `--http` replaces the reserved port.
    pub(crate) fn flags(self, flags: &str) -> Self {
        lock(&self.launch).flags.extend(split(flags));
        self
    }

    /// Replaces the added flags, from the next start on.
    pub(crate) fn set_flags(&self, flags: &str) {
        lock(&self.launch).flags = split(flags);
    }

    /// Starts the computer through a command that then becomes it, such as `nsenter`.
    pub(crate) fn under(self, wrapper: &str) -> Self {
        lock(&self.launch).wrapper = split(wrapper);
        self
    }

    pub(crate) fn env(self, name: &str, value: &str) -> Self {
        self.set_env(name, value);
        self
    }

    /// Sets a variable of `serve`, from the next start on.
    pub(crate) fn set_env(&self, name: &str, value: &str) {
        lock(&self.launch).variables.insert(name.into(), value.into());
    }

    #[track_caller]
    pub(crate) fn started(self) -> Self {
        self.start();
        self
    }

    /// Starts several at once.
    pub(crate) fn start_all(computers: &[&Self]) {
        let starting: Vec<_> = computers.iter().map(|computer| computer.launch()).collect();
        computers
            .iter()
            .zip(starting)
            .for_each(|(computer, lines)| drop(computer.await_ready(&lines)));
    }

    /// Waits until each of the computers knows a live route to every other.
    #[track_caller]
    pub(crate) fn await_cluster(computers: &[&Self]) {
        for computer in computers {
            wait_until(&format!("{} to reach the others", computer.name), || {
                let members = computer.json("computer list");
                let reaches = |name: &str| {
                    members.iter().any(|m| m["name"] == name && m["reachable"] == true)
                };
                computers.iter().all(|other| reaches(&other.name))
            });
        }
    }
}

/// The process.
impl Computer {
    /// The command that [`start`](Self::start) runs.
    pub(crate) fn serve(&self) -> Command {
        let launch = lock(&self.launch);
        let mut words = launch.wrapper.iter().map(String::as_str).chain([PROGRAM]);
        let program = Command::from(supervised(words.next().expect("it ends with the program")));
        let serve = program.args(words).arg("--data").arg(self.data()).arg("serve");
        let mut command =
            serve.current_dir(self.root.path()).args(&launch.origin).args(&launch.flags);
        for (flag, address) in [("--listen", self.quic()), ("--http", self.http())] {
            if !launch.flags.iter().any(|given| given == flag) {
                command = command.args([flag, &address.to_string()]);
            }
        }
        launch.variables.iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    /// Starts the computer and returns its ready line.
    #[track_caller]
    pub(crate) fn start(&self) -> String {
        self.await_ready(&self.launch())
    }

    /// The same for a start that may fail. False once the process has ended without being ready.
    #[track_caller]
    pub(crate) fn try_start(&self) -> bool {
        let is_ready = self.launch().recv_timeout(PATIENCE).is_ok();
        if !is_ready {
            self.await_exit();
        }
        is_ready
    }

    fn launch(&self) -> std::sync::mpsc::Receiver<Vec<u8>> {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut process = lock(&self.process);
        assert!(process.is_none(), "{} is already running", self.name);
        let child = self.serve().into_inner().stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        lines_of(process.insert(child).stdout.take().expect("it is piped"))
    }

    #[track_caller]
    fn await_ready(&self, lines: &std::sync::mpsc::Receiver<Vec<u8>>) -> String {
        match lines.recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8(line).unwrap().trim_end().to_owned(),
            Err(cause) => panic!("{} did not become ready: {cause}", self.name),
        }
    }

    /// Whether it was started and has not exited.
    pub(crate) fn is_running(&self) -> bool {
        lock(&self.process).as_mut().is_some_and(|process| process.try_wait().unwrap().is_none())
    }

    #[track_caller]
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(lock(&self.process).as_ref().expect("the computer is running"))
    }

    #[track_caller]
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process to end, as it does after a signal or a failure.
    #[track_caller]
    pub(crate) fn await_exit(&self) -> ExitStatus {
        let ended = || lock(&self.process).as_mut().expect("it was started").try_wait().unwrap();
        let status = wait_for(&format!("{} to exit", self.name), ended);
        *lock(&self.process) = None;
        status
    }

    /// `kill -9`.
    #[track_caller]
    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
        self.await_exit();
    }

    /// The same for a process that may have ended, or was never started.
    pub(crate) fn ensure_ended(&self) {
        if let Some(mut process) = lock(&self.process).take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// SIGTERM, which must end the process with success.
    #[track_caller]
    pub(crate) fn stop(&self) {
        self.signal(Signal::TERM);
        let status = self.await_exit();
        assert!(status.success(), "{} stopped with {status}", self.name);
    }

    /// `kill -9`, then the same command again.
    #[track_caller]
    pub(crate) fn crash_and_restart(&self) {
        self.kill();
        self.start();
    }

    /// SIGTERM, then the same command again.
    #[track_caller]
    pub(crate) fn restart(&self) {
        self.stop();
        self.start();
    }

    /// SIGSTOP: the computer keeps its sockets and answers nothing.
    #[track_caller]
    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    #[track_caller]
    pub(crate) fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// All that the computer has logged, in every run.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }
}

/// ConnectionLimits.
impl Computer {
    pub(crate) fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// A file beside the data directory. Commands run there, so they can use its bare name.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a file beside the data directory.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub(crate) fn quic(&self) -> SocketAddr {
        self.quic.address
    }

    pub(crate) fn http(&self) -> SocketAddr {
        self.http.address
    }

    /// The URL of a path such as `/healthz`.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.http())
    }
}

/// Using the computer, as its `admin` unless a profile is named. See [`postroad`] for quoting.
impl Computer {
    pub(crate) fn command(&self, arguments: &str) -> Command {
        postroad("--data").arg(self.data()).args(split(arguments)).current_dir(self.root.path())
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).run()
    }

    /// The items that a command prints with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Vec<Value> {
        self.command(arguments).json()
    }

    /// The only item that a command prints with `--json`.
    #[track_caller]
    pub(crate) fn one(&self, arguments: &str) -> Value {
        let mut items = self.json(arguments);
        assert_eq!(items.len(), 1, "`{arguments}` printed {items:?}");
        items.remove(0)
    }

    /// Runs a command that must end with exit status 1 and this error; returns the message.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, error: &str) -> String {
        self.command(arguments).fails(1, error)
    }

    /// Runs `send` with these arguments and returns the id.
    #[track_caller]
    pub(crate) fn send(&self, arguments: &str) -> String {
        self.run(&format!("send {arguments}")).text().trim_end().to_owned()
    }

    /// Waits for a message and receives it.
    #[track_caller]
    pub(crate) fn receive(&self, queue: &str) -> Value {
        self.one(&format!("receive {queue} --wait 50s"))
    }

    /// Peeks at all that a reader could get from a queue now.
    #[track_caller]
    pub(crate) fn messages(&self, queue: &str) -> Vec<Value> {
        let ran = self.command(&format!("peek {queue} --all --json")).output();
        let status = if ran.stdout.is_empty() { 3 } else { 0 };
        ran.expect(status).items()
    }

    /// Waits until a queue holds exactly this many messages, and peeks at them.
    #[track_caller]
    pub(crate) fn await_messages(&self, queue: &str, count: u64) -> Vec<Value> {
        eventually(|| self.depth(queue), count);
        self.messages(queue)
    }

    #[track_caller]
    pub(crate) fn depth(&self, queue: &str) -> u64 {
        self.one(&format!("queue show {queue}"))["messages"].as_u64().expect("a count")
    }

    /// Waits until nothing is unsent or unacknowledged in any outgoing queue.
    #[track_caller]
    pub(crate) fn await_drained(&self) {
        let busy = |queue: &Value| queue["unsent"] != 0 || queue["unacknowledged"] != 0;
        eventually(
            || self.json("outgoing list").into_iter().filter(busy).collect::<Vec<_>>(),
            Vec::<Value>::new(),
        );
    }

    /// Adds a user and returns the path of the profile, for `postroad("... --profile").arg(path)`.
    #[track_caller]
    pub(crate) fn add_user(&self, name: &str) -> PathBuf {
        self.run(&format!("user add {name} --out {name}.profile"));
        self.path(&format!("{name}.profile"))
    }

    pub(crate) async fn client(&self) -> Client {
        Client::local(self.data()).await.unwrap()
    }
}

impl Drop for Computer {
    fn drop(&mut self) {
        self.ensure_ended();
        let log = self.log();
        if thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the log of {} ends:\n{}",
                self.name,
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
        } else {
            assert!(!log.contains("panicked at"), "{} panicked:\n{log}", self.name);
        }
    }
}
