//! The limits on compiling a plugin, and the address space that running one takes.

use std::{fs, net::Ipv4Addr, path::Path};

use postroad_model::{PluginOptions, User};
use postroad_node::{Node, Settings};
use postroad_plugin::Compiler;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use super::{file, load_faulty};
use crate::support::{Computer, PROGRAM, Running, assert_says, scratch, wait_for, wait_until};

const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

fn leb128(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 127 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn section(id: u8, content: &[u8]) -> Vec<u8> {
    [&[id], &leb128(content.len())[..], content].concat()
}

fn repeated(item: &[u8], count: usize) -> Vec<u8> {
    [leb128(count), item.repeat(count)].concat()
}

/// A component with a module of `count` functions.
fn with_functions(body: &[u8], count: usize) -> Vec<u8> {
    let module = [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, &repeated(b"\x60\0\0", 1)),
        section(3, &repeated(b"\0", count)),
        section(10, &repeated(&[&leb128(body.len()), body].concat(), count)),
    ];
    [COMPONENT, &section(1, &module.concat())].concat()
}

/// Five nested components, each of which instantiates the next 40 times, in under 700 bytes.
fn greedy() -> Vec<u8> {
    let instances = repeated(b"\0\0\0", 40);
    let innermost = [with_functions(b"\0\x0b", 1), section(2, &instances)].concat();
    let wrap = |inner: Vec<u8>| [COMPONENT, &section(4, &inner), &section(5, &instances)].concat();
    (0..4).fold(innermost, |inner, _| wrap(inner))
}

/// Functions with 50,000 locals each, which take long and little memory.
fn slow() -> Vec<u8> {
    with_functions(&[&[1], &leb128(50_000)[..], b"\x7e\x0b"].concat(), 20_000)
}

/// The fields after the name, so the state is first. None once the process has ended.
fn stat(process: Pid) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').map(String::from).collect();
    (fields[0] != "Z").then_some(fields)
}

/// Begins a load that will not end soon, and waits until its compiler is at work.
fn begin_slow_load(computer: &Computer) -> (Running, Pid) {
    computer.write("slow.wasm", slow());
    let load = computer.command("plugin load slow.wasm --json").spawn();
    let parent = computer.pid().to_string();
    // It has its second thread once it has set its limits and read the file.
    let is_compiler = |it: &Pid| stat(*it).is_some_and(|it| it[1] == parent && it[17] == "2");
    let compiler = wait_for("the compiler to start", || {
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)).find(is_compiler)
    });
    (load, compiler)
}

fn refusal(load: Running, error: &str) -> String {
    let complaint = load.wait().expect(1).complaints().remove(0);
    assert_eq!(complaint["error"], error, "{complaint}");
    complaint["message"].as_str().unwrap().into()
}

#[test]
fn a_small_file_that_takes_much_memory_is_refused_wherever_it_is_compiled() {
    let words = ["compiling it takes more than the 96.0 MiB of memory"];
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.write("greedy.wasm", greedy());
    assert_says(&hq.refuses("plugin load greedy.wasm", "invalid_plugin"), &words);
    assert_says(&hq.refuses("plugin test greedy.wasm", "invalid_plugin"), &words);
    hq.send("orders unharmed");
    assert!(hq.json("plugin list").is_empty());

    hq.stop();
    hq.write("postroad.toml", "[[plugin]]\nfile = 'greedy.wasm'");
    for flags in ["--config postroad.toml", "--config postroad.toml --check"] {
        hq.set_flags(flags);
        assert_says(&hq.serve().output().stderr, &words);
    }
}

#[test]
fn a_lower_limit_of_the_computers_own_is_not_blamed_on_the_file() {
    let hq = Computer::founder("hq").under("prlimit --cpu=9:").started();
    let (load, compiler) = begin_slow_load(&hq);
    kill_process(compiler, Signal::XCPU).unwrap();
    assert_says(&refusal(load, "busy"), &["`ulimit`"]);
}

#[test]
fn a_file_that_takes_too_long_is_refused_and_the_computer_serves_meanwhile() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let (load, compiler) = begin_slow_load(&hq);
    hq.send("orders meanwhile");
    let niceness = |process| stat(process).unwrap()[16].parse::<i32>().unwrap();
    assert!(niceness(compiler) > niceness(hq.pid()).min(18));

    // The real limit would make the test slow.
    let limit = prlimit(Some(compiler), Resource::Cpu, Rlimit { current: Some(1), maximum: None });
    let seconds = limit.unwrap().current.expect("the compiler has a limit");
    assert_says(&refusal(load, "invalid_plugin"), &[&format!("{seconds} s of processor time")]);
    assert_eq!(stat(compiler), None);
}

#[test]
fn a_compiler_that_is_killed_does_not_count_against_the_file() {
    let hq = Computer::alone();
    let (load, compiler) = begin_slow_load(&hq);
    kill_process(compiler, Signal::KILL).unwrap();
    assert_says(&refusal(load, "busy"), &["SIGKILL", "try again"]);
    load_faulty(&hq, "");
}

#[test]
fn the_compiler_ends_with_its_computer() {
    for end in [Computer::stop, Computer::kill] {
        let hq = Computer::alone();
        let (load, compiler) = begin_slow_load(&hq);
        end(&hq);
        wait_until("the compiler to end", || stat(compiler).is_none());
        assert_ne!(load.wait().status, Some(0));
    }
}

#[test]
fn a_computer_compiles_after_an_upgrade_has_replaced_its_program() {
    let directory = tempfile::tempdir_in(Path::new(PROGRAM).parent().unwrap()).unwrap();
    let installed = directory.path().join("postroad");
    fs::hard_link(PROGRAM, &installed).unwrap();
    let hq = Computer::founder("hq").env("INSTALLED", installed.to_str().unwrap());
    let hq = hq.under(r#"sh -c 'exec "$INSTALLED" "$@"'"#).started();
    fs::remove_file(&installed).unwrap();
    fs::write(&installed, "another version").unwrap();
    load_faulty(&hq, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_computer_compiles_in_its_own_process() {
    let (root, plugin) = (scratch(), fs::read(file("faulty-reports")).unwrap());
    let mut settings = Settings::new(root.path().join("hq"));
    (settings.name, settings.listen) = (Some("hq".into()), (Ipv4Addr::LOCALHOST, 0).into());
    settings.compiler = Compiler::InProcess;
    let node = Node::start(settings).await.unwrap();
    let admin = node.client(&User::new(User::ADMIN, "hq").unwrap()).await.unwrap();
    admin.load_plugin("audit", &plugin, PluginOptions::new()).await.unwrap();
    node.stop().await;
}

#[test]
fn eight_instances_fit_in_3_gib_of_address_space() {
    // Each thread takes address space too, and their number follows the machine's cores.
    let hq = Computer::founder("hq").env("TOKIO_WORKER_THREADS", "2").env("MALLOC_ARENA_MAX", "16");
    let hq = hq.under(&format!("prlimit --as={}", 3u64 << 30)).started();
    hq.run("queue create orders");
    for number in 0..8 {
        load_faulty(&hq, &format!("--name guard-{number}"));
    }
    hq.send("orders 'past all eight'");
    let hog = "send orders x --label 'admit hog'";
    assert_says(&hq.refuses(hog, "plugin_refused"), &["more than its 64.0 MiB of memory"]);

    // A memory that outgrows its reservation moves.
    load_faulty(&hq, "--name guard-0 --memory 100MiB");
    assert_says(&hq.refuses(hog, "plugin_refused"), &["more than its 100.0 MiB of memory"]);
}
