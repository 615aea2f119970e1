//! Runs the programs of `clients/dotnet/Tests` against real computers.

use std::{path::PathBuf, sync::LazyLock};

use crate::{
    http::WEB,
    support::{Command, Computer, Replicas, eventually, repository, supervised},
};

static ARTIFACTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = supervised(repository().join("scripts/dotnet")).arg("build").output().unwrap();
    let printed = String::from_utf8_lossy(&[built.stdout, built.stderr].concat()).into_owned();
    assert!(built.status.success(), "`make test` installs .NET and Mono.\n{printed}");
    repository().join("clients/dotnet/artifacts")
});

fn token(hq: &Computer, user: &str) -> String {
    hq.one(&format!("user token {user}"))["token"].as_str().unwrap().to_owned()
}

fn as_users_of(hq: &Computer, program: Command) -> Command {
    let program = program.env("POSTROAD_URL", hq.url(""));
    program.env("POSTROAD_TOKEN", token(hq, "admin")).env("CLERK_TOKEN", token(hq, "clerk"))
}

/// Runs a program to its end, doing the favours that it asks, and returns the tests it passed.
fn converse(program: Command, oblige: impl Fn(&str)) -> Vec<String> {
    let (mut running, mut passed) = (program.spawn(), Vec::new());
    loop {
        let line = running.line();
        if line == "finished" {
            break;
        } else if let Some(favour) = line.strip_prefix("please ") {
            oblige(favour);
            running.write("done\n");
        } else {
            passed.push(line.strip_prefix("passed ").expect(&line).to_owned());
        }
    }
    running.finish().expect(0);
    passed
}

/// The tests of these suites that pass against a lone computer.
fn passed(program: Command, suites: &str) -> Vec<String> {
    let hq = Computer::alone();
    hq.add_user("clerk");
    converse(as_users_of(&hq, program.args(suites.split(' '))), |favour| match favour {
        "crash" => hq.crash_and_restart(),
        "kill" => hq.kill(),
        "start" => drop(hq.start()),
        _ => panic!("unknown favour: {favour}"),
    })
}

/// The same for the suite `Topics`, which describes these computers.
fn passed_in_a_cluster(program: Command) -> Vec<String> {
    let hq = Computer::alone();
    let [shop, kiosk] = ["shop", "kiosk"].map(|name| hq.invite(name, "").started());
    Computer::await_cluster(&[&hq, &shop, &kiosk]);
    kiosk.stop();
    hq.add_user("clerk");
    shop.run("queue create ledger --transactional");
    shop.run("topic create news");
    shop.run("queue grant news admin@hq read,receive");
    converse(as_users_of(&hq, program.arg("Topics")), |favour| panic!("unknown favour: {favour}"))
}

/// The same for the suite `Replicas`, which names replicas by their addresses.
fn passed_against_replicas(program: Command) -> Vec<String> {
    let replicas = Replicas::three();
    let urls = Vec::from_iter(replicas.0.iter().map(|replica| replica.url(""))).join(",");
    let program = program.arg("Replicas").env("POSTROAD_URL", urls);
    converse(program.env("POSTROAD_TOKEN", token(&replicas.0[0], "admin")), |favour| {
        let (verb, urls) = favour.split_once(' ').unwrap();
        let is_named = |replica: &&Computer| {
            urls.split(' ').any(|url| url.trim_end_matches('/') == replica.url(""))
        };
        let named = Vec::from_iter(replicas.0.iter().filter(is_named));
        match verb {
            "lead" => drop(named[0].run(&format!("replica lead {}", named[0].name))),
            "kill" => named[0].kill(),
            "freeze" => named[0].freeze(),
            "await" => {
                let readiness = || WEB.get(named[0].url("/readyz")).send().unwrap().text().unwrap();
                eventually(readiness, "not ready: no_quorum\n");
            }
            "mend" => {
                let (frozen, dead): (Vec<_>, Vec<_>) =
                    named.into_iter().partition(|replica| replica.is_running());
                frozen.into_iter().for_each(Computer::thaw);
                Computer::start_all(&dead);
                replicas.await_whole();
            }
            _ => panic!("unknown favour: {favour}"),
        }
    })
}

fn modern() -> Command {
    let dotnet = Command::from(supervised(repository().join("scripts/dotnet"))).arg("run");
    dotnet.arg(ARTIFACTS.join("bin/Tests/debug/Tests.dll"))
}

fn mono(program: &str) -> Command {
    Command::from(supervised("mono")).arg(ARTIFACTS.join(program))
}

#[test]
fn the_client_works_on_modern_dotnet() {
    let passed = passed(modern(), "Portable Client Faults");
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

#[test]
fn the_client_has_headers_scheduling_and_groups() {
    for program in [modern(), mono("net472/Tests.exe")] {
        let passed = passed(program, "Headers Scheduled Groups");
        assert!(passed.iter().any(|test| test == "APoolHandlesEachGroupInOrder"), "{passed:?}");
    }
}

#[test]
fn the_client_has_topics() {
    for program in [modern(), mono("net472/Tests.exe")] {
        let passed = passed_in_a_cluster(program);
        assert!(passed.iter().any(|test| test == "ASendOfTheWrongKindWarns"), "{passed:?}");
    }
}

#[test]
fn the_client_rides_out_the_loss_of_a_replica() {
    for program in [modern(), mono("net472/Tests.exe")] {
        let passed = passed_against_replicas(program);
        assert!(passed.iter().any(|test| test == "WithoutAMajorityNothingIsDone"), "{passed:?}");
    }
}
