//! SIGTERM, SIGINT and SIGHUP.

use std::time::Duration;

use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal,
};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::failure::{Failure, Outcome};

/// Returns a token that SIGTERM, SIGINT or SIGHUP cancels, so that the command can end in good
/// order. Under `nohup`, SIGHUP stays ignored.
pub(crate) fn stop_request(grace: Duration) -> Outcome<CancellationToken> {
    watch(grace, hangup_would_kill().then(hangups).transpose()?)
}

/// The same for a server, to which SIGHUP means something else.
pub(crate) fn stop_request_without_hangup(grace: Duration) -> Outcome<CancellationToken> {
    watch(grace, None)
}

/// A second signal, or the end of `grace`, ends the process wherever it is blocked.
fn watch(grace: Duration, mut hangups: Option<unix::Signal>) -> Outcome<CancellationToken> {
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let token = CancellationToken::new();
    let requested = token.clone();
    tokio::spawn(async move {
        let mut next = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        // SIGHUP is never the second signal, since the shell and the kernel may each send one.
        tokio::select! {
            () = next() => {}
            Some(()) = async { hangups.as_mut()?.recv().await } => {}
        }
        requested.cancel();
        let _ = tokio::time::timeout(grace, next()).await;
        // Not `exit`, whose handlers would tear RocksDB down under its running threads.
        let _ = kill_process(getpid(), Signal::KILL);
        // The first process of a container cannot kill itself.
        std::process::exit(1);
    });
    Ok(token)
}

/// From now on, SIGHUP arrives here and does not end the process.
pub(crate) fn hangups() -> Outcome<unix::Signal> {
    listen(SignalKind::hangup())
}

/// Asks `/proc`, since `sigaction` has no safe form.
fn hangup_would_kill() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & (1 << (Signal::HUP.as_raw() - 1)) == 0)
}

fn listen(kind: SignalKind) -> Outcome<unix::Signal> {
    signal(kind).map_err(|cause| Failure::io("cannot handle signals", &cause))
}

/// Has the end of the parent process count as SIGTERM, even if it has ended already.
pub(crate) fn stop_with_parent(parent: i32) -> Outcome {
    set_parent_process_death_signal(Some(Signal::TERM))
        .and_then(|()| match Pid::as_raw(getppid()) == parent {
            true => Ok(()),
            false => kill_process(getpid(), Signal::TERM),
        })
        .map_err(|cause| Failure::io("cannot watch the parent process", &cause.into()))
}
