//! The commands of the README and the tutorial work as they stand, and print what those show.

use std::{env, fs, path::Path, sync::LazyLock};

use postroad_plugin::TOOLCHAIN_VARIABLE;

use crate::{
    plugins::{BUILT, SOURCES},
    support::{Command, PROGRAM, Port, Running, assert_says, repository, supervised, wait_until},
};

const DONE: &str = "done with status ";

/// Bash, in an empty directory, with the program on its path.
struct Shell(Running);

impl Shell {
    fn start(directory: &Path) -> Self {
        let programs = Path::new(PROGRAM).parent().unwrap().display();
        let bash = Command::from(supervised("bash"))
            .current_dir(directory)
            .env("PATH", format!("{programs}:{}", env::var("PATH").unwrap()))
            .env("POSTROAD_LISTEN", "127.0.0.1:0")
            .env("POSTROAD_HTTP", "127.0.0.1:0")
            .env("CARGO_TARGET_DIR", SOURCES.join("target"))
            .env(TOOLCHAIN_VARIABLE, env::var_os(TOOLCHAIN_VARIABLE).unwrap_or_default());
        Self(bash.spawn())
    }

    /// Types a line that must succeed. If it starts a computer, waits until that is ready.
    fn run(&mut self, line: &str) -> String {
        self.0.write(format!("{{ {line}\n}} 2>&1 </dev/null; echo {DONE}$?\n"));
        let (mut printed, mut status, mut ready) = (String::new(), None, !line.contains(" serve "));
        while status.is_none() || !ready {
            let next = self.0.line();
            ready |= next.starts_with("ready ");
            match next.strip_prefix(DONE) {
                Some(code) => status = Some(code.trim().to_owned()),
                None => printed += &(next + "\n"),
            }
        }
        assert_eq!(status.unwrap(), "0", "{line}\n{printed}");
        printed
    }
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect()
}

/// Whether all of `shown` was printed, in order. `…` stands for anything, and spacing is free.
fn shows(printed: &str, shown: &str) -> bool {
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let printed = squeezed(printed);
    let mut parts = shown.split(['…', '\n']).map(squeezed);
    parts.try_fold(printed.as_str(), |rest, part| Some(rest.split_once(&part)?.1)).is_some()
}

#[test]
fn the_readme_carries_a_message() {
    let directory = crate::support::scratch();
    let mut shell = Shell::start(directory.path());
    let lines = include_str!("../README.md").lines().filter(|line| line.starts_with("postroad "));
    let printed: String = lines.map(|line| shell.run(line)).collect();
    assert_says(&printed, &["ready shop", "two crates of apples", "http://127.0.0.1:"]);
    shell.run("kill $(jobs -p); wait");
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    // In the directory of the shipped plugins and with their versions, to reuse their build.
    LazyLock::force(&BUILT);
    let directory = tempfile::tempdir_in(SOURCES.join("target")).unwrap();
    let (quic, http) = (Port::reserve(), Port::reserve());
    let page = include_str!("../docs/tutorial.md")
        .replace("127.0.0.1:7801", &quic.address.to_string())
        .replace("127.0.0.1:7802", &http.address.to_string());

    let (mut shell, mut printed, mut last) = (Shell::start(directory.path()), String::new(), "");
    let blocks = blocks(&page);
    for &(language, text) in &blocks {
        if language == "sh" {
            printed.clear();
            for line in text.lines() {
                if line.contains(" ping ") {
                    // A computer that has just joined is ready before it has heard of the others.
                    let attempt = format!("{line} || true");
                    wait_until("an answer to the ping", || {
                        shell.run(&attempt).contains("answered")
                    });
                }
                printed += &shell.run(line);
                if line == "postroad plugin new my-router" {
                    let lock = directory.path().join("my-router/Cargo.lock");
                    fs::copy(SOURCES.join("Cargo.lock"), lock).unwrap();
                }
                last = line;
            }
        } else if last.contains("trace --id") || last.contains("outgoing list") {
            // A person is slower to ask than the message is to travel.
            wait_until(text, || shows(&shell.run(last), text));
        } else {
            assert!(shows(&printed, text), "{text}is not in:\n{printed}");
        }
    }
    assert!(blocks.len() > 20 && last.starts_with("kill"));
}

#[test]
fn the_plugins_of_the_guide_pass_their_tests_and_cases() {
    LazyLock::force(&BUILT);
    let directory = tempfile::tempdir_in(SOURCES.join("target")).unwrap();
    let mut shell = Shell::start(directory.path());
    let blocks = blocks(include_str!("../docs/writing-plugins.md"));
    let written_in = |language| blocks.iter().filter(move |it| it.0 == language).map(|it| it.1);
    let [check, plugin, tests] = Vec::from_iter(written_in("rust"))[..] else { panic!() };
    let [case, cases] = Vec::from_iter(written_in("toml"))[..] else { panic!() };

    shell.run("postroad plugin new guide");
    let path = |file| directory.path().join("guide").join(file);
    fs::copy(SOURCES.join("Cargo.lock"), path("Cargo.lock")).unwrap();
    let read = |file| fs::read_to_string(path(file)).unwrap();
    let opening = "-> Admission {\n";
    let mended = read("src/lib.rs").replacen(opening, &format!("{opening}{check}"), 1);
    let cargo = repository().join("scripts/with-wasm");
    for (source, cases, passed) in [
        (mended, read("cases.toml") + case, "5 cases passed"),
        ([plugin, tests].concat(), cases.into(), "1 case passed"),
    ] {
        fs::write(path("src/lib.rs"), source).unwrap();
        fs::write(path("cases.toml"), cases).unwrap();
        let unit_tests = shell.run(&format!("(cd guide && '{}' cargo test)", cargo.display()));
        assert_says(&unit_tests, &["1 passed"]);
        shell.run("postroad plugin build guide");
        assert_says(&shell.run("postroad plugin test guide/guide.wasm"), &[passed]);
    }
}
