//! The process that compiles. It reads a file of a known size from its input, and writes the
//! engine's fingerprint and the code to its output.

use std::io::{self, Read, Write};
use std::process::{self, ExitCode};
use std::{env, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::allowance::Allowance;
use crate::engine::{ENGINE, fingerprint};
use crate::limits::COMPONENT_BYTES_MAX;

pub(super) const SUBCOMMAND: &str = "compile-plugin";

// Exit statuses. The words that go with them are on standard error.
pub(super) const INVALID: u8 = 65;
pub(super) const OUT_OF_MEMORY: u8 = 71;
const BROKEN: u8 = 74;

/// Below the computer, but not so far that a busy one never gets its plugin.
const NICENESS: i32 = 5;

/// Compiles, if this process was started for that. Call it first in `main`, and exit with the
/// status that it returns.
pub fn compile_if_asked() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|first| first == SUBCOMMAND)?;
    let size = arguments.next()?.to_str()?.parse().ok().filter(|it| *it <= COMPONENT_BYTES_MAX)?;
    let (status, words) = match compile(size) {
        Ok(Ok(())) => return Some(ExitCode::SUCCESS),
        Ok(Err(error)) if error.is::<wasmtime::OutOfMemory>() => (OUT_OF_MEMORY, String::new()),
        Ok(Err(error)) => (INVALID, error.root_cause().to_string()),
        Err(cause) => (BROKEN, cause.to_string()),
    };
    let _ = io::stderr().write_all(words.as_bytes());
    Some(status.into())
}

/// The inner error is the file's fault, and the outer one is not.
fn compile(size: usize) -> io::Result<wasmtime::Result<()>> {
    confine(Allowance::of(size))?;
    let mut file = vec![0; size];
    io::stdin().read_exact(&mut file)?;
    // The parent keeps the input open for as long as it lives and wants the code.
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(BROKEN.into())
    })?;
    let code = match ENGINE.precompile_component(&file) {
        Ok(code) => code,
        Err(error) => return Ok(Err(error)),
    };
    let mut output = io::stdout().lock();
    output.write_all(fingerprint(&ENGINE).as_ref())?;
    output.write_all(&code)?;
    output.flush().map(Ok)
}

fn confine(allowance: Allowance) -> io::Result<()> {
    lower(Resource::Core, 0)?;
    lower(Resource::Cpu, allowance.cpu_seconds)?;
    // Not the address space, of which the allocator has reserved much already.
    lower(Resource::Data, allowance.memory_bytes)?;
    let _ = rustix::process::nice(NICENESS);
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{DumpableBehavior, set_dumpable_behavior};
        // If the machine runs out of memory, this process goes and not the computer.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        // A core that is piped to a program ignores the limit.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    }
    Ok(())
}

/// Only the soft limit, since the hard one for time sends a SIGKILL, which tells the parent nothing.
fn lower(resource: Resource, most: u64) -> io::Result<()> {
    let limit = getrlimit(resource);
    let current = Some(limit.current.map_or(most, |inherited| inherited.min(most)));
    Ok(setrlimit(resource, Rlimit { current, ..limit })?)
}
