//! Runs the programs of `clients/dotnet/Tests` against real computers.

use std::{path::PathBuf, sync::LazyLock};

use crate::support::{Command, Computer, repository, supervised};

static ARTIFACTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = supervised(repository().join("scripts/dotnet")).arg("build").output().unwrap();
    let printed = String::from_utf8_lossy(&[built.stdout, built.stderr].concat()).into_owned();
    assert!(built.status.success(), "`make test` installs .NET and Mono.\n{printed}");
    repository().join("clients/dotnet/artifacts")
});

/// Runs a program to its end, doing to the computer what it asks, and returns the tests it passed.
fn passed(program: Command, suites: &str) -> Vec<String> {
    let hq = Computer::alone();
    hq.add_user("clerk");
    let token = |user| hq.one(&format!("user token {user}"))["token"].as_str().unwrap().to_owned();
    let program = program.args(suites.split(' ')).env("POSTROAD_URL", hq.url(""));
    let mut running =
        program.env("POSTROAD_TOKEN", token("admin")).env("CLERK_TOKEN", token("clerk")).spawn();
    let mut passed = Vec::new();
    loop {
        match running.line().as_str() {
            "finished" => break,
            "please crash" => hq.crash_and_restart(),
            "please kill" => hq.kill(),
            "please start" => drop(hq.start()),
            line => {
                passed.push(line.strip_prefix("passed ").expect(line).to_owned());
                continue;
            }
        }
        running.write("done\n");
    }
    running.finish().expect(0);
    passed
}

fn mono(program: &str) -> Command {
    Command::from(supervised("mono")).arg(ARTIFACTS.join(program))
}

#[test]
fn the_client_works_on_modern_dotnet() {
    let dotnet = Command::from(supervised(repository().join("scripts/dotnet"))).arg("run");
    let program = dotnet.arg(ARTIFACTS.join("bin/Tests/debug/Tests.dll"));
    let passed = passed(program, "Portable Client Faults");
    assert!(passed.iter().any(|test| test == "TheCurrentActivityIsTheParent"), "{passed:?}");
}

#[test]
fn the_build_for_dotnet_framework_works_on_mono() {
    let passed = passed(mono("net472/Tests.exe"), "Portable Client Faults");
    assert!(passed.iter().any(|test| test == "ObjectsTravelInBinary"), "{passed:?}");
}

#[test]
fn a_program_for_system_messaging_runs_unmodified_on_mono() {
    let launcher = mono("net472/Postroad.Messaging.MonoProvider.exe");
    let passed = passed(launcher.arg(ARTIFACTS.join("Unmodified.exe")), "Portable");
    assert!(passed.iter().any(|test| test == "ObjectsTravelInBinary"), "{passed:?}");
}
