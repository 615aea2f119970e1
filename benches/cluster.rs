//! One router and its shops: `cargo bench --workspace --bench cluster [-- SHOPS]`.
//!
//! The router is a real `postroad serve`. The shops are whole computers too, each with its store
//! and its own connection, but they share this process. So the times include the work of every
//! shop, done on the same processors, and the memory is the router's alone.

use std::{
    error::Error,
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use postroad_client::{Client, InviteOptions, QueueOptions, Select};
use postroad_node::{Node, Settings, Start};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SHOPS: usize = 200;
const STARTING_AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(600);
const IDLE: Duration = Duration::from_secs(10);

/// Dropping it kills the process.
struct Router {
    process: Child,
    address: SocketAddr,
}

impl Router {
    fn start(data: &Path, listen: SocketAddr) -> Outcome<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_postroad"));
        command.args(["serve", "--init", "--name=hq", "--http=127.0.0.1:0", "--log-level=error"]);
        command.arg(format!("--listen={listen}")).arg("--data").arg(data).stdout(Stdio::piped());
        let mut router = Self { process: command.spawn()?, address: listen };
        let mut ready = String::new();
        BufReader::new(router.process.stdout.take().ok_or("no output")?).read_line(&mut ready)?;
        let address = ready.split_whitespace().find_map(|word| word.strip_prefix("quic="));
        router.address = address.ok_or("the router did not start")?.parse()?;
        Ok(router)
    }

    fn peak_mebibytes(&self) -> Outcome<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
    }

    fn processor_seconds(&self) -> Outcome<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let user_and_system = stat.split_whitespace().skip(13).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

struct Shop {
    node: Node,
    client: Client,
}

impl Shop {
    async fn join(hq: &Client, root: &Path, number: usize) -> Outcome<Self> {
        let name = format!("shop{number}");
        let invite = root.join(format!("{name}.invite"));
        fs::write(&invite, hq.invite(&name, InviteOptions::new()).await?.text())?;
        let mut settings = Settings::new(root.join(&name));
        (settings.start, settings.via) = (Start::Join(invite), vec!["hq".to_owned()]);
        settings.listen.set_port(0);
        let node = Node::start(settings).await?;
        let client = node.client(&format!("admin@{name}").parse()?).await?;
        Ok(Self { node, client })
    }
}

/// Waits until each shop knows every other, and that the way to it is up.
async fn settle(shops: &[Shop]) -> Outcome {
    let began = Instant::now();
    for shop in shops {
        while shop.client.computers().await?.iter().filter(|it| it.reachable).count() <= shops.len()
        {
            if began.elapsed() > PATIENCE {
                return Err(format!("{} never learned of all the others", shop.node.name()).into());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(())
}

/// Each shop sends to the next, and checks what it gets from the one before.
async fn pass_round(shops: &[Shop]) -> Outcome {
    let turns = shops.iter().enumerate().map(async |(number, Shop { node, client })| -> Outcome {
        let next = shops[(number + 1) % shops.len()].node.name();
        client.send(format!("inbox@{next}"), next).await?;
        let inbox = client.open("inbox").await?;
        let delivery =
            inbox.receive(Select::First, PATIENCE).await?.ok_or("a message is missing")?;
        if delivery.message().body() != node.name() {
            return Err("a message went astray".into());
        }
        Ok(delivery.confirm().await?)
    });
    try_join_all(turns).await.map(drop)
}

fn report(what: &str, since: Instant) {
    println!("{what:<58}{:>8.2} s", since.elapsed().as_secs_f64());
}

#[tokio::main]
async fn main() -> Outcome {
    let count = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(SHOPS);
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let scratch = tempfile::tempdir()?;
    let (root, data) = (scratch.path(), scratch.path().join("hq"));
    let router = Router::start(&data, ([127, 0, 0, 1], 0).into())?;
    let hq = Client::local(&data).await?;

    let began = Instant::now();
    let joining = stream::iter(0..count).map(|number| Shop::join(&hq, root, number));
    let mut shops: Vec<Shop> = joining.buffered(STARTING_AT_ONCE).try_collect().await?;
    settle(&shops).await?;
    report(&format!("{count} shops are invited, join and all know each other"), began);

    for _ in 0..3 {
        let began = Instant::now();
        shops.push(Shop::join(&hq, root, shops.len()).await?);
        settle(&shops).await?;
        report("one more does", began);
    }
    for shop in &shops {
        shop.client.create_queue("inbox", QueueOptions::new()).await?;
    }
    let began = Instant::now();
    pass_round(&shops).await?;
    report("each sends a message to the next", began);

    let busy = router.processor_seconds()?;
    tokio::time::sleep(IDLE).await;
    let share = (router.processor_seconds()? - busy) / IDLE.as_secs_f64();
    println!("{:<58}{:>8.1} %", "the idle router's use of one processor", share * 100.0);
    let connected = hq.status().await?.connected_to.len();
    let memory = format!("the router's peak memory, with {connected} connected");
    println!("{memory:<58}{:>8} MiB", router.peak_mebibytes()?);

    let address = router.address;
    drop(router);
    let began = Instant::now();
    let _router = Router::start(&data, address)?;
    pass_round(&shops).await?;
    report("the router is killed and started, and each sends again", began);

    futures_util::future::join_all(shops.iter().map(|shop| shop.node.stop())).await;
    Ok(())
}
