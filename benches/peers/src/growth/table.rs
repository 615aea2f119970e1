//! Measuring a computer's CPU time for a piece of work, and printing it for two counts.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::postroad::Computer;

/// Work is repeated for at least this long.
const SAMPLE: Duration = Duration::from_secs(1);
/// A computer is at rest once it uses less than a twentieth of a core for this long.
const REST: Duration = Duration::from_millis(200);
const REST_PATIENCE: Duration = Duration::from_secs(5);

/// The rows about one kind of thing.
pub struct Table {
    things: &'static str,
    usual: usize,
    /// The cost of each piece of work at the usual count.
    first: HashMap<&'static str, f64>,
}

impl Table {
    pub fn print_head() {
        println!(
            "{:30}  {:44}  {:>9}  {:>9}  {:>5}",
            "Count", "Microseconds of CPU for", "usual", "tenfold", "ratio"
        );
    }

    pub fn new(usual: usize, things: &'static str) -> Self {
        Self { things, usual, first: HashMap::new() }
    }

    /// The numbers of the things to add for the usual count, and then for ten times it.
    pub fn steps(&self) -> [std::ops::Range<usize>; 2] {
        [0..self.usual, self.usual..10 * self.usual]
    }

    /// Measures work that should cost the same whatever the count.
    pub async fn fixed<T>(
        &mut self,
        computer: &Computer,
        what: &'static str,
        work: impl AsyncFnMut() -> Result<T>,
    ) -> Result<()> {
        self.for_each(computer, what, 1, work).await
    }

    /// Measures work that concerns all `count` things, and divides by that.
    pub async fn for_each<T>(
        &mut self,
        computer: &Computer,
        what: &'static str,
        count: usize,
        mut work: impl AsyncFnMut() -> Result<T>,
    ) -> Result<()> {
        rest(computer).await?;
        let (before, start, mut rounds) = (Threads::of(computer)?, Instant::now(), 0);
        while start.elapsed() < SAMPLE {
            work().await?;
            rounds += 1;
        }
        let cost = before.used_since(computer)?.as_secs_f64() * 1e6 / (rounds * count) as f64;
        if let Some(usual) = self.first.insert(what, cost) {
            let counts = format!("{} and {} {}", self.usual, 10 * self.usual, self.things);
            println!("{counts:30}  {what:44}  {usual:9.1}  {cost:9.1}  {:5.1}", cost / usual);
        }
        Ok(())
    }
}

/// Waits until a computer has finished what it was given, if it ever does.
pub async fn rest(computer: &Computer) -> Result<()> {
    let start = Instant::now();
    loop {
        let before = Threads::of(computer)?;
        tokio::time::sleep(REST).await;
        if before.used_since(computer)? < REST / 20 || start.elapsed() > REST_PATIENCE {
            return Ok(());
        }
    }
}

/// The nanoseconds that each thread has run. The process's own total is only in hundredths of a second.
struct Threads(HashMap<std::ffi::OsString, u64>);

impl Threads {
    fn of(computer: &Computer) -> Result<Self> {
        let process = computer.server.as_ref().context("it is not running")?.0.id();
        let threads = std::fs::read_dir(format!("/proc/{process}/task"))?.flatten();
        let time = |thread: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.file_name(), stat.split(' ').next()?.parse().ok()?))
        };
        Ok(Self(threads.filter_map(time).collect()))
    }

    fn used_since(&self, computer: &Computer) -> Result<Duration> {
        let now = Self::of(computer)?.0;
        let used = now.iter().map(|(id, time)| time - self.0.get(id).unwrap_or(&0));
        Ok(Duration::from_nanos(used.sum()))
    }
}
