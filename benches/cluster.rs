//! Two routers and their shops: `cargo bench --workspace --bench cluster [-- SHOPS]`.
//!
//! Each router is a real `postroad serve`. The shops are whole computers too, each with its store
//! and a connection to each router, but they share this process. So the times include the work of
//! every shop, done on the same processors, and the memory is a router's alone.

use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use postroad_client::{
    ApplyOptions, Client, InviteOptions, QueueOptions, Select, Setup, SetupGroup, SetupQueue,
    SetupState,
};
use postroad_node::{Node, Settings, Start};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SHOPS: usize = 1000;
const STARTING_AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(1800);
const IDLE: Duration = Duration::from_secs(20);
/// Long enough for the routers to publish their last records, and for late answers to be counted.
const CALM: Duration = Duration::from_secs(10);

/// Dropping it kills the process.
struct Router {
    process: Child,
    address: SocketAddr,
}

impl Router {
    /// `origin` says how it founds the cluster, or joins it.
    fn start(data: &Path, origin: &[&str], listen: SocketAddr) -> Outcome<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_postroad"));
        command.args(["serve", "--http=127.0.0.1:0", "--log-level=error"]).args(origin);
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
        (settings.start, settings.via) =
            (Start::Join(invite), vec!["hq".to_owned(), "hq2".to_owned()]);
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
        while shop.client.computers().await?.iter().filter(|it| it.reachable).count()
            < shops.len() + 2
        {
            if began.elapsed() > PATIENCE {
                return Err(format!("{} never learned of all the others", shop.node.name()).into());
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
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

/// The bytes on each shop's links, in both directions, as the routers count them.
async fn traffic(routers: [&Client; 2]) -> Outcome<BTreeMap<String, u64>> {
    let mut bytes = BTreeMap::new();
    for router in routers {
        for link in router.links().await?.into_iter().filter(|link| link.peer.starts_with("shop")) {
            *bytes.entry(link.peer).or_default() += link.bytes_sent + link.bytes_received;
        }
    }
    Ok(bytes)
}

/// Declares these queues for every shop, and waits until each has told the founder that it has them.
async fn apply(what: &str, queues: &[(&str, bool)], routers: [&Client; 2]) -> Outcome {
    let declare = |group: SetupGroup, &(name, transactional): &(&str, bool)| {
        group.queue(SetupQueue::new(name, QueueOptions::new().transactional(transactional)))
    };
    let setup = Setup::new([queues.iter().fold(SetupGroup::new(["shop*".parse()?]), declare)]);
    let (before, began, hq) = (traffic(routers).await?, Instant::now(), routers[0]);
    hq.apply_setup(&setup, ApplyOptions::new()).await?;
    loop {
        let status = hq.fleet_status().await?;
        let is_done = |state, version| (state, version) == (SetupState::Applied, status.version);
        if status.computers.iter().all(|row| is_done(row.state, row.version)) {
            break;
        }
        if began.elapsed() > PATIENCE {
            return Err("some computers never applied the set-up".into());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    report(what, began);
    tokio::time::sleep(CALM).await;
    let after = traffic(routers).await?;
    let cost = |(shop, bytes): (&String, &u64)| bytes - before.get(shop).unwrap_or(&0);
    let most = after.iter().map(cost).max().unwrap_or_default();
    println!("{:<58}{most:>8} B", "  the most that this cost one shop");
    Ok(())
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
    let (root, any_port) = (scratch.path(), SocketAddr::from(([127, 0, 0, 1], 0)));
    let (data, second_data, invite) = (root.join("hq"), root.join("hq2"), root.join("hq2.invite"));
    let first = Router::start(&data, &["--init", "--name=hq"], any_port)?;
    let hq = Client::local(&data).await?;
    fs::write(&invite, hq.invite("hq2", InviteOptions::new().router(true)).await?.text())?;
    let second = Router::start(&second_data, &[&format!("--join={}", invite.display())], any_port)?;
    let hq2 = Client::local(&second_data).await?;
    while hq.status().await?.connected_to.is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let began = Instant::now();
    let joining = stream::iter(0..count).map(|number| Shop::join(&hq, root, number));
    let mut shops: Vec<Shop> = joining.buffered(STARTING_AT_ONCE).try_collect().await?;
    settle(&shops).await?;
    report(&format!("{count} shops are invited, join and all know each other"), began);

    let began = Instant::now();
    shops.push(Shop::join(&hq, root, shops.len()).await?);
    settle(&shops).await?;
    report("one more does", began);
    tokio::time::sleep(CALM).await;

    apply("a first set-up is applied everywhere", &[("inbox", false)], [&hq, &hq2]).await?;
    let more = [("inbox", false), ("prices", true)];
    apply("a change that adds a transactional queue is", &more, [&hq, &hq2]).await?;
    let began = Instant::now();
    pass_round(&shops).await?;
    report("each sends a message to the next", began);

    tokio::time::sleep(CALM).await;
    let busy = first.processor_seconds()?;
    tokio::time::sleep(IDLE).await;
    let share = (first.processor_seconds()? - busy) / IDLE.as_secs_f64();
    println!("{:<58}{:>8.1} %", "the idle founder's use of one processor", share * 100.0);
    for (name, router, client) in [("hq", &first, &hq), ("hq2", &second, &hq2)] {
        let connected = client.status().await?.connected_to.len();
        let memory = format!("the peak memory of {name}, with {connected} connected");
        println!("{memory:<58}{:>8} MiB", router.peak_mebibytes()?);
    }

    let address = first.address;
    drop(first);
    let began = Instant::now();
    let first = Router::start(&data, &[], address)?;
    pass_round(&shops).await?;
    report("hq is killed and started, and each sends again", began);
    let hq = Client::local(&data).await?;
    while hq.status().await?.connected_to.len() <= shops.len() {
        if began.elapsed() > PATIENCE {
            return Err("some shops never connected to hq again".into());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    report("  and all are connected to it again", began);
    println!("{:<58}{:>8} MiB", "  its peak memory since", first.peak_mebibytes()?);

    futures_util::future::join_all(shops.iter().map(|shop| shop.node.stop())).await;
    Ok(())
}
