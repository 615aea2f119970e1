//! Starts the process that compiles, watches it, and tells whose fault a failure is.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use postroad_model::text::size;
use rustix::process::{Resource, Signal, getrlimit};

use super::allowance::Allowance;
use super::child::{INVALID, OUT_OF_MEMORY, SUBCOMMAND};
use crate::LoadError;
use crate::engine::{ENGINE, fingerprint};
use crate::log::tidy;

/// How often the deadline and the wish to stop are looked at.
const GLANCE: Duration = Duration::from_millis(50);
const WORDS_BYTES_MAX: u64 = 4096;
const PANICKED: u8 = 101;
/// The address space that the program and its allocator take beside the allowance.
const OVERHEAD_BYTES: u64 = 512 << 20;

/// This very program, about to compile a file of this size.
pub(super) fn command(file_bytes: usize) -> io::Result<Command> {
    // The link leads to the running program even after an upgrade has replaced its file.
    let is_linux = cfg!(target_os = "linux");
    let program = if is_linux { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("postroad").args([SUBCOMMAND, &file_bytes.to_string()]);
    // The limit counts writable memory, so the allocator must make writable only what it uses. By
    // default it would have a gigabyte before the limit is set.
    command.env("MIMALLOC_ARENA_EAGER_COMMIT", "0").env("MIMALLOC_PAGE_COMMIT_ON_DEMAND", "1");
    command.env("RUST_BACKTRACE", "0");
    Ok(command)
}

/// Returns the code. No process is left, however it ends.
pub(super) fn run(
    command: Command,
    file: &[u8],
    allowance: Allowance,
    is_stopping: &dyn Fn() -> bool,
) -> Result<Vec<u8>, LoadError> {
    let deadline = Instant::now() + Duration::from_secs(allowance.wall_seconds);
    let go_on = || match (is_stopping(), Instant::now() < deadline) {
        (true, _) => Err(LoadError::stopping()),
        (_, true) => Ok(()),
        (_, false) => Err(LoadError::NotCompiled(format!(
            "the machine is too busy to finish in {} s",
            allowance.wall_seconds
        ))),
    };
    let mut running = Running::start(command).map_err(cannot_run)?;
    let mut rest = file;
    while !rest.is_empty() {
        go_on()?;
        match running.line.write(rest) {
            Ok(written) => rest = &rest[written..],
            Err(cause) if is_pause(&cause) => {}
            // It has ended, and its status says why.
            Err(_) => break,
        }
    }
    let (mut output, mut part) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        go_on()?;
        match running.line.read(&mut part) {
            Ok(0) => break,
            Ok(read) if (output.len() + read) as u64 > allowance.code_bytes => {
                return Err(LoadError::TooCostly(format!(
                    "{} of code",
                    size(allowance.code_bytes)
                )));
            }
            Ok(read) => output.extend(&part[..read]),
            Err(cause) if is_pause(&cause) => {}
            Err(cause) if cause.kind() == ErrorKind::ConnectionReset => break,
            Err(cause) => return Err(cannot_run(cause)),
        }
    }
    // Its output closes only as it ends.
    let status = running.child.wait().map_err(cannot_run)?;
    if !status.success() {
        return Err(blame(status, &running.words(), allowance));
    }
    let fingerprint = fingerprint(&ENGINE);
    if !output.starts_with(fingerprint.as_ref()) {
        return Err(LoadError::NotCompiled("the compiler is not this program's own".into()));
    }
    output.drain(..fingerprint.as_ref().len());
    Ok(output)
}

/// Sockets and not pipes, since only they have timeouts.
struct Running {
    child: Child,
    /// Its input and its output.
    line: UnixStream,
    errors: UnixStream,
}

impl Running {
    fn start(mut command: Command) -> io::Result<Self> {
        let ((line, theirs), (errors, their_errors)) = (UnixStream::pair()?, UnixStream::pair()?);
        line.set_read_timeout(Some(GLANCE))?;
        line.set_write_timeout(Some(GLANCE))?;
        // They are read only at the end, so more than the buffer takes must not stall the child.
        their_errors.set_nonblocking(true)?;
        errors.set_nonblocking(true)?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let child = command.stderr(OwnedFd::from(their_errors)).spawn()?;
        Ok(Self { child, line, errors })
    }

    fn words(&self) -> String {
        let mut words = Vec::new();
        let _ = (&self.errors).take(WORDS_BYTES_MAX).read_to_end(&mut words);
        String::from_utf8_lossy(&words).trim().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn is_pause(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// Only an end that the child brought on itself counts against the file.
fn blame(status: ExitStatus, words: &str, allowance: Allowance) -> LoadError {
    let exited = |code: u8| status.code() == Some(code.into());
    let got = |signal: Signal| status.signal() == Some(signal.as_raw());
    let crashed = exited(PANICKED) || got(Signal::ABORT);
    let lacked_memory = ["memory allocation of", "out of memory"].map(|it| words.contains(it));
    if exited(INVALID) {
        LoadError::Invalid(tidy(words))
    } else if exited(OUT_OF_MEMORY) || (crashed && lacked_memory.contains(&true)) {
        let bytes = allowance.memory_bytes;
        let needs = [(Resource::Data, bytes), (Resource::As, bytes + OVERHEAD_BYTES)];
        past_limit(format!("{} of memory", size(bytes)), &needs)
    } else if got(Signal::XCPU) {
        let seconds = allowance.cpu_seconds;
        past_limit(format!("{seconds} s of processor time"), &[(Resource::Cpu, seconds)])
    } else if crashed && !words.is_empty() {
        LoadError::Invalid(format!("the compiler failed on it: {}", tidy(words)))
    } else {
        LoadError::NotCompiled(tidy(format!("the compiler ended with {status} {words}").trim_end()))
    }
}

/// The child inherits this process's limits, and one of those may be what it ran into.
fn past_limit(allowed: String, needs: &[(Resource, u64)]) -> LoadError {
    let is_lower = |&(resource, need)| getrlimit(resource).current.is_some_and(|it| it < need);
    if needs.iter().any(is_lower) {
        return LoadError::NotCompiled(format!(
            "it may take {allowed}, so the `ulimit` that Postroad runs under must be raised"
        ));
    }
    LoadError::TooCostly(allowed)
}

pub(super) fn cannot_run(cause: io::Error) -> LoadError {
    LoadError::NotCompiled(format!("cannot run the compiler: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Allowance = Allowance { code_bytes: 1 << 20, ..Allowance::of(0) };

    /// The file is larger than a socket's buffer, and the script does not read it unless it says so.
    fn failure(script: &str, allowance: Allowance, is_stopping: bool) -> LoadError {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, &vec![0; 4 << 20], allowance, &|| is_stopping).unwrap_err()
    }

    #[test]
    fn endless_output_is_cut_off() {
        let error = failure("head -c 4194304 >/dev/null; exec yes", SMALL, false);
        assert!(matches!(&error, LoadError::TooCostly(it) if it == "1.0 MiB of code"), "{error}");
    }

    #[test]
    fn what_the_file_did_not_cause_is_not_blamed_on_it() {
        let hurried = Allowance { wall_seconds: 1, ..SMALL };
        for (script, allowance, is_stopping, words) in [
            ("exec sleep 1000", hurried, false, "too busy"),
            ("exec sleep 1000", SMALL, true, "stopping"),
            ("kill -KILL $$", SMALL, false, "SIGKILL"),
            ("kill -TERM $$", SMALL, false, "SIGTERM"),
            ("echo no library >&2; exit 127", SMALL, false, "no library"),
            ("echo this is the output of some other program", SMALL, false, "not this program's"),
        ] {
            let error = failure(script, allowance, is_stopping);
            assert!(matches!(&error, LoadError::NotCompiled(it) if it.contains(words)), "{error}");
        }
    }

    #[test]
    fn a_panic_of_the_compiler_refuses_the_file() {
        let error = failure("echo panicked at x >&2; exit 101", SMALL, false);
        assert!(matches!(&error, LoadError::Invalid(it) if it.contains("panicked")), "{error}");
    }
}
