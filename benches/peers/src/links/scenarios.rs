//! What is done to a system and its line, and the rows that come of it.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{sleep, timeout};

use super::{
    cells::{LIMIT, bytes, grouped, seconds, transfer},
    line::{Line, Passes, Shape},
    pair::{End, Pair, Setup},
};
use crate::{
    server::{Server, scratch},
    work,
    workload::Work,
};

/// A trial prints this once its set-up no longer keeps a core busy, and then a cell on each line.
pub const WAITING: &str = "waiting";
const DAY: f64 = 86_400.0;
const LARGE: usize = 3 << 20;

const FAST: Shape = Shape { kbit: 20_000.0, round_trip_ms: 20, buffer_kib: 256 };
const MOBILE: Shape = Shape { kbit: 1000.0, round_trip_ms: 100, buffer_kib: 32 };
const SATELLITE: Shape = Shape { kbit: 64.0, round_trip_ms: 700, buffer_kib: 16 };

/// Each scenario's name and rows. The longest come first, since they start in this order.
pub const SCENARIOS: [(&str, &[&str]); 15] = [
    ("silent", &["Dialling a silent hub, a day", "The backlog moves after its return in"]),
    ("idle", &["An idle link, a month"]),
    ("idle-tcp", &["The same where UDP is blocked"]),
    (
        "flapping",
        &[
            "3 MiB over a line that is up for 10 s at a time",
            "A small message for another queue meanwhile",
        ],
    ),
    ("restarts", &["3 MiB, with each end killed once on the way"]),
    ("last-hop", &["A transactional 256 KiB over a last hop of 64 kbit/s"]),
    ("urgent", &["An urgent message behind 1 MiB, at 64 kbit/s with a buffer of 256 KiB"]),
    ("full", &["The hub is full, a minute", "Once it has room again"]),
    ("slow", &["Connecting and delivering at 4.8 kbit/s"]),
    ("distant", &["Connecting and delivering with a round trip of 10 s"]),
    ("blocked", &["Connecting and delivering where UDP is blocked"]),
    (
        "sizes",
        &[
            "96 kB of XML",
            "Messages of 200 B, each, in bulk",
            "The same, one a second",
            "Delivery after an outage of 12 s",
        ],
    ),
    ("neighbour", &["Another shop restarts, and the hub has 1,000 queues"]),
    ("queues", &["Memory before and after a link comes up with 400 queues of 1 MiB"]),
    ("syncs", &["Messages in 30 s, when the hub's syncs take 2 s"]),
];

/// How long traffic is counted for a figure that is extrapolated. Half as long passes first, for
/// back-offs to settle.
pub fn window() -> Result<Duration> {
    let seconds = std::env::var("LINKS_WINDOW").map_or(Ok(300), |text| text.parse());
    Ok(Duration::from_secs(seconds.context("LINKS_WINDOW must be a number of seconds")?))
}

pub async fn run<P: Pair>(scenario: &str, metered: bool) -> Result<()> {
    let usual = Setup { queues: 1, metered, ..Setup::default() };
    let start = Trial::<P>::start;
    let (two, websocket) = (Setup { queues: 2, ..usual }, Setup { websocket: true, ..usual });
    match scenario {
        "silent" => start(usual).await?.silent().await,
        "idle" => start(usual).await?.idle().await,
        "idle-tcp" => start(websocket).await?.idle_without_udp().await,
        "flapping" => start(two).await?.flapping().await,
        "restarts" => start(usual).await?.restarts().await,
        "last-hop" => start(Setup { routed: true, ..usual }).await?.last_hop().await,
        "urgent" => start(two).await?.urgent().await,
        "full" => start(Setup { room: Some(250_000), ..usual }).await?.full().await,
        "slow" => {
            let shape = Shape { kbit: 4.8, ..SATELLITE };
            start(usual).await?.connect(shape, Passes::Everything).await
        }
        "distant" => {
            let shape = Shape { round_trip_ms: 10_000, ..SATELLITE };
            start(usual).await?.connect(shape, Passes::Everything).await
        }
        "blocked" => start(websocket).await?.connect(MOBILE, Passes::AllButUdp).await,
        "sizes" => start(usual).await?.sizes().await,
        "neighbour" => start(Setup { crowded: true, ..usual }).await?.neighbour().await,
        "queues" => start(Setup { queues: 400, ..usual }).await?.many_queues().await,
        "syncs" => start(usual).await?.slow_syncs().await,
        _ => bail!("there is no scenario {scenario:?}"),
    }
}

struct Trial<P> {
    pair: P,
    line: Line,
    queues: usize,
}

/// The scenarios.
impl<P: Pair> Trial<P> {
    async fn silent(mut self) -> Result<()> {
        self.cut_off().await?;
        self.send_small(0).await?;
        self.begin(MOBILE).await;
        println!("{}", bytes(self.settled_rate(window()?).await * DAY));
        self.line.pass(Passes::Everything);
        println!("{}", seconds(self.arrival(0, 1).await?));
        Ok(())
    }

    async fn idle(self) -> Result<()> {
        self.begin(MOBILE).await;
        let rate = self.settled_rate(window()?).await;
        // A link that has died is cheap too.
        self.prove(0).await?;
        println!("{}", bytes(rate * 30.0 * DAY));
        Ok(())
    }

    async fn idle_without_udp(mut self) -> Result<()> {
        self.cut_off().await?;
        self.line.pass(Passes::AllButUdp);
        self.prove(0).await?;
        self.idle().await
    }

    async fn flapping(self) -> Result<()> {
        self.begin(MOBILE).await;
        let before = self.line.bytes();
        self.pair.send(0, noise(LARGE), false).await?;
        let flap = async {
            // Of several lengths, so that no system's back-off can keep in step with them.
            for outage in [10, 15, 20].into_iter().cycle() {
                pause(10).await;
                self.line.pass(Passes::Nothing);
                pause(outage).await;
                self.line.pass(Passes::Everything);
            }
        };
        let large = async { Ok(transfer(self.arrival(0, 1).await?, self.since(before), LARGE)) };
        let small = async {
            pause(2).await;
            self.send_small(1).await?;
            self.arrival(1, 1).await
        };
        let (large, small) = tokio::select! {
            both = async { tokio::try_join!(large, small) } => both?,
            () = flap => bail!("the outages ended"),
        };
        println!("{large}\n{}", seconds(small));
        Ok(())
    }

    async fn restarts(mut self) -> Result<()> {
        self.begin(MOBILE).await;
        let (before, start) = (self.line.bytes(), Instant::now());
        self.pair.send(0, noise(LARGE), false).await?;
        for (end, share) in [(End::Hub, 0.4), (End::Shop, 0.8)] {
            while self.since(before) < share * LARGE as f64 {
                ensure!(start.elapsed() < LIMIT, "it stalled after {}", bytes(self.since(before)));
                sleep(Duration::from_millis(50)).await;
            }
            *self.pair.server(end) = None;
            self.pair.revive(end).await?;
        }
        let took = self.arrival(0, 1).await?.map(|_| start.elapsed());
        println!("{}", transfer(took, self.since(before), LARGE));
        Ok(())
    }

    async fn last_hop(self) -> Result<()> {
        const SIZE: usize = 256 << 10;
        self.begin(SATELLITE).await;
        let before = self.line.bytes();
        self.pair.send(0, noise(SIZE), false).await?;
        let took = self.arrival(0, 1).await?;
        // Copies would follow it.
        pause(30).await;
        println!("{}", transfer(took, self.since(before), SIZE));
        Ok(())
    }

    async fn urgent(self) -> Result<()> {
        self.begin(Shape { buffer_kib: 256, ..SATELLITE }).await;
        self.pair.send(0, noise(1 << 20), false).await?;
        pause(20).await;
        self.pair.send(1, noise(20), true).await?;
        println!("{}", seconds(self.arrival(1, 1).await?));
        Ok(())
    }

    async fn full(self) -> Result<()> {
        const COUNT: u64 = 6;
        self.begin(MOBILE).await;
        for _ in 0..COUNT {
            self.pair.send(0, noise(100_000), false).await?;
            // One at a time, or a limit that is checked late would let them all in.
            pause(3).await;
        }
        let rate = self.settled_rate(window()? / 3).await;
        ensure!(self.pair.depth(0).await? < COUNT, "the hub took more than its limit");
        println!("{}", bytes(rate * 60.0));
        let (start, mut came) = (Instant::now(), 0);
        while came < COUNT && start.elapsed() < LIMIT {
            came += self.pair.empty(0).await?;
            pause(1).await;
        }
        println!("{came} of {COUNT} came in {}", seconds(Some(start.elapsed())));
        Ok(())
    }

    async fn connect(mut self, shape: Shape, passes: Passes) -> Result<()> {
        self.cut_off().await?;
        self.send_small(0).await?;
        self.begin(shape).await;
        self.line.pass(passes);
        println!("{}", seconds(self.arrival(0, 1).await?));
        Ok(())
    }

    async fn sizes(self) -> Result<()> {
        self.begin(MOBILE).await;
        println!("{}", self.cost_of_each(1, self.pair.send(0, xml(96_000), false)).await?);
        let bulk = Work { size: 200, ..work(5000) };
        println!("{}", self.cost_of_each(bulk.count, self.pair.send_many(0, bulk)).await?);
        let singly = async {
            for _ in 0..20 {
                pause(1).await;
                self.pair.send(0, noise(200), false).await?;
            }
            Ok(())
        };
        println!("{}", self.cost_of_each(20, singly).await?);

        self.line.pass(Passes::Nothing);
        self.send_small(0).await?;
        pause(12).await;
        self.line.pass(Passes::Everything);
        println!("{}", seconds(self.arrival(0, 1).await?));
        Ok(())
    }

    async fn neighbour(mut self) -> Result<()> {
        self.begin(MOBILE).await;
        pause(10).await;
        let before = self.line.bytes();
        self.pair.restart_neighbour().await?;
        pause(10).await;
        println!("{}", bytes(self.since(before)));
        Ok(())
    }

    async fn many_queues(mut self) -> Result<()> {
        self.cut_off().await?;
        for queue in 0..self.queues {
            self.pair.send(queue, noise(1 << 20), false).await?;
        }
        // Else what was freed after taking the messages could hide what the link takes.
        self.cut_off().await?;
        self.begin(FAST).await;
        let (before, crossed, start) = (self.shop_mib()?, self.line.bytes(), Instant::now());
        self.line.pass(Passes::Everything);
        let mut most = before;
        while self.since(crossed) < 50e6 {
            ensure!(start.elapsed() < LIMIT, "only {} crossed", bytes(self.since(crossed)));
            most = most.max(self.shop_mib()?);
            sleep(Duration::from_millis(250)).await;
        }
        println!("{before} MiB, then {most} MiB");
        Ok(())
    }

    /// A preloaded library would not do, since Go makes its system calls itself.
    async fn slow_syncs(mut self) -> Result<()> {
        let (mut strace, directory) = (Command::new("strace"), scratch()?);
        strace
            .args("-f -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=2s".split(' '));
        for (id, _) in self.running(End::Hub)?.processes()? {
            strace.args(["-p", &id.to_string()]);
        }
        let log = directory.path().join("log");
        let _strace = Server::start(&mut strace, &log)?;
        pause(2).await;
        let sending = async {
            tokio::try_join!(
                self.pair.send_many(0, work(80_000)),
                std::future::pending::<Result<()>>()
            )
        };
        timeout(Duration::from_secs(30), sending).await.ok().transpose()?;
        self.line.pass(Passes::Nothing);
        let count = self.pair.depth(0).await?;
        let traced = std::fs::read_to_string(log)?;
        ensure!(traced.contains("DELAYED"), "strace delayed no sync: {traced}");
        println!("{}", grouped(count));
        Ok(())
    }
}

/// The steps that they share.
impl<P: Pair> Trial<P> {
    /// Returns once messages get across.
    async fn start(setup: Setup) -> Result<Self> {
        let line = Line::lay(FAST)?;
        let trial = Self { pair: P::start(&line, setup).await?, line, queues: setup.queues };
        for queue in 0..setup.queues.min(2) {
            trial.prove(queue).await?;
        }
        Ok(trial)
    }

    async fn prove(&self, queue: usize) -> Result<()> {
        self.send_small(queue).await?;
        self.arrival(queue, 1).await?.context("no link")?;
        self.pair.empty(queue).await?;
        // For the confirmation to get back, or a restart would send the message again.
        pause(2).await;
        Ok(())
    }

    /// Leaves the line down, and the shop without a connection.
    async fn cut_off(&mut self) -> Result<()> {
        *self.pair.server(End::Shop) = None;
        // The kernel tells the hub that the shop's TCP connections have ended.
        pause(1).await;
        self.line.pass(Passes::Nothing);
        self.pair.revive(End::Shop).await
    }

    /// Ends the set-up, and lets its last packets pass.
    async fn begin(&self, shape: Shape) {
        println!("{WAITING}");
        pause(3).await;
        self.line.shape(shape);
    }

    async fn send_small(&self, queue: usize) -> Result<()> {
        self.pair.send(queue, noise(20), false).await
    }

    /// How long it takes from now until the queue has that many, if that is within the limit.
    async fn arrival(&self, queue: usize, count: u64) -> Result<Option<Duration>> {
        let start = Instant::now();
        while self.pair.depth(queue).await? < count {
            if start.elapsed() > LIMIT {
                return Ok(None);
            }
            sleep((start.elapsed() / 40).max(Duration::from_millis(100))).await;
        }
        Ok(Some(start.elapsed()))
    }

    async fn cost_of_each(
        &self,
        count: u64,
        send: impl Future<Output = Result<()>>,
    ) -> Result<String> {
        let before = self.line.bytes();
        send.await?;
        self.arrival(0, count).await?.context("they did not all arrive")?;
        // The last acknowledgments.
        pause(2).await;
        let each = self.since(before) / count as f64;
        self.pair.empty(0).await?;
        Ok(bytes(each))
    }

    /// Bytes a second.
    async fn settled_rate(&self, window: Duration) -> f64 {
        sleep(window / 2).await;
        let before = self.line.bytes();
        sleep(window).await;
        self.since(before) / window.as_secs_f64()
    }

    fn since(&self, before: u64) -> f64 {
        (self.line.bytes() - before) as f64
    }

    fn running(&mut self, end: End) -> Result<&Server> {
        self.pair.server(end).as_ref().context("it is not running")
    }

    fn shop_mib(&mut self) -> Result<u64> {
        let processes = self.running(End::Shop)?.processes()?;
        Ok(processes.iter().map(|(_, resident)| resident).sum::<u64>() >> 20)
    }
}

async fn pause(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

fn noise(size: usize) -> Vec<u8> {
    let mut body = vec![0; size];
    fastrand::fill(&mut body);
    body
}

/// A till's sales: the tags repeat, and the values do not.
fn xml(size: usize) -> Vec<u8> {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::from("<sales>\n"));
    while text.len() < size {
        text += &format!(
            "  <sale><article>{:013}</article><quantity>{}</quantity><price currency=\"EUR\">{}.{:02}</price><till>{}</till></sale>\n",
            random.u64(..10_u64.pow(13)),
            random.u8(1..10),
            random.u8(..),
            random.u8(..100),
            random.u8(1..9)
        );
    }
    (text + "</sales>\n").into_bytes()
}
