//! What tracing costs: `postroad bench` between two computers, with it off, at 1% and at 100%.
//!
//! `cargo bench --bench tracing [-- PROGRAM [MESSAGES [ROUNDS]]]`

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    thread,
    time::Duration,
};

const RATIOS: [Option<&str>; 3] = [None, Some("0.01"), Some("1")];
/// Longer than a span waits for its batch to fill.
const LAST_EXPORT: Duration = Duration::from_millis(1500);

/// Messages a second, spans exported and spans dropped.
type Measured = [f64; 3];

fn main() {
    let mut arguments = env::args().skip(1).filter(|argument| argument != "--bench");
    let program = arguments.next().or(option_env!("CARGO_BIN_EXE_postroad").map(str::to_owned));
    let program = PathBuf::from(program.expect("the first argument is the postroad program"));
    let messages = arguments.next().unwrap_or("300000".into());
    let rounds: usize = arguments.next().map_or(9, |text| text.parse().expect("a count of rounds"));
    let collector = start_collector();

    let mut results: [Vec<Measured>; 3] = Default::default();
    // In rotating order, so that a machine that warms up or tires favours none.
    for turn in (0..rounds).flat_map(|round| (round..round + 3).map(|turn| turn % 3)) {
        let flags = RATIOS[turn]
            .map_or(vec![], |ratio| vec!["--otlp-endpoint", &collector, "--trace-ratio", ratio]);
        results[turn].push(measure(&program, &flags, &messages));
    }
    println!("{messages} messages, median of {rounds} rounds");
    println!("sampled  messages/s  slowest  fastest  of off  spans exported  dropped");
    results.iter_mut().for_each(|runs| runs.sort_by(|a, b| a[0].total_cmp(&b[0])));
    for (ratio, runs) in RATIOS.iter().zip(&results) {
        let [rate, exported, dropped] = runs[rounds / 2];
        let (slowest, fastest) = (runs[0][0], runs[rounds - 1][0]);
        let share = 100.0 * rate / results[0][rounds / 2][0];
        println!(
            "{:7}  {rate:10.0}  {slowest:7.0}  {fastest:7.0}  {share:5.1}%  {exported:14}  {dropped:7}",
            ratio.unwrap_or("off")
        );
    }
}

fn measure(program: &Path, flags: &[&str], messages: &str) -> Measured {
    let root = env::temp_dir().join(format!("postroad-tracing-{}", process::id()));
    fs::create_dir(&root).unwrap();
    let command = |computer: &str, arguments: &str| {
        let mut command = Command::new(fs::canonicalize(program).unwrap());
        command.env_clear().current_dir(&root).args(["--data", computer]);
        command.args(arguments.split(' '));
        command
    };
    let run = |computer, arguments: &str| {
        let output = command(computer, arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let serve = |computer, origin| {
        let arguments = format!("serve {origin} --listen 127.0.0.1:0 --http 127.0.0.1:0");
        Computer::start(command(computer, &arguments).args(flags).args(["--log-level", "error"]))
    };

    let hq = serve("hq", "--init --name hq");
    run("hq", "queue create orders");
    run("hq", "invite shop --out shop.invite");
    let shop = serve("shop", "--join shop.invite --via hq");
    run("shop", "trace orders@hq --wait 1m");
    let report =
        run("shop", &format!("bench orders@hq --receive-data hq --count {messages} --json"));
    let (_, rate) = report.split_once("\"messages_per_second\":").unwrap();
    let rate = rate.split([',', '}']).next().unwrap().parse().unwrap();

    thread::sleep(LAST_EXPORT);
    let sum = |name| hq.metric(name) + shop.metric(name);
    let measured =
        [rate, sum("postroad_spans_exported_total"), sum("postroad_spans_dropped_total")];
    drop((hq, shop));
    fs::remove_dir_all(&root).unwrap();
    measured
}

struct Computer {
    process: Child,
    http: String,
}

impl Computer {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let ready = ready.expect("the computer starts").unwrap();
        let http = ready.split(' ').find_map(|word| word.strip_prefix("http=")).unwrap();
        Self { process, http: http.to_owned() }
    }

    /// The sum of a metric's series.
    fn metric(&self, name: &str) -> f64 {
        let mut stream = TcpStream::connect(&self.http).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        let page = io::read_to_string(stream).unwrap();
        let series = page.lines().filter(|line| line.starts_with(name));
        series.fold(0.0, |sum, line| sum + line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
    }
}

impl Drop for Computer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Starts an HTTP server that takes any request, and returns its URL.
fn start_collector() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || discard_requests(&stream));
        }
    });
    url
}

fn discard_requests(mut stream: &TcpStream) -> io::Result<()> {
    let (mut requests, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        } else if line == "\r\n" {
            io::copy(&mut requests.by_ref().take(length), &mut io::sink())?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
