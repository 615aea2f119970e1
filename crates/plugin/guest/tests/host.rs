use std::time::Duration;

use postroad_guest::testing::{Copied, Host, Sample, SampleHop, queue, redirect};
use postroad_guest::{
    Admission, Choice, Departure, Level, Link, Message, Questions, Router, Timestamp, log, metrics,
    state,
};

const MINUTE: Duration = Duration::from_secs(60);

/// Does what a message's label says.
#[derive(serde::Deserialize)]
struct Obedient {
    #[serde(default)]
    only_route: bool,
}

impl Router for Obedient {
    fn wanted(&self) -> Questions {
        if self.only_route { Questions::ROUTE } else { Questions::all() }
    }

    fn admit(&self, message: &mut Message, now: Timestamp) -> Admission {
        if message.label() == "edit" {
            message.set_body(message.body().to_ascii_uppercase());
            message.set_label("edited");
            message.set_header("till", 3);
            message.remove_header("secret");
            message.set_priority(7);
            log(Level::Info, format!("{} {:?}", message.label(), str::from_utf8(message.body())));
        }
        self.arrive(message, now)
    }

    fn arrive(&self, message: &Message, _: Timestamp) -> Admission {
        match message.label().split_once(' ').unwrap_or_default() {
            ("copy", queues) => queues.split(' ').for_each(|to| message.copy_without_timers(to)),
            ("redirect", to) => return Admission::Redirect(to.into()),
            ("add", key) => {
                metrics::count("adds", 1);
                match state::add(key, 1, Some(MINUTE)) {
                    Ok(sum) => metrics::gauge("sum", sum as f64),
                    Err(error) => return Admission::Reject(error.name().into()),
                }
            }
            _ => {}
        }
        Admission::Default
    }

    fn route(&self, message: &Message, departure: &Departure, now: Timestamp) -> Choice {
        self.arrive(message, now);
        departure
            .link("sat")
            .and_then(|link| link.round_trip)
            .map_or(Choice::Default, Choice::Delay)
    }
}

fn host() -> Host<Obedient> {
    Host::router(&[]).unwrap()
}

fn told(label: &str) -> Sample {
    Sample::new().label(label)
}

#[test]
fn the_plugin_and_the_test_both_see_edits() {
    let outcome = host().admit(told("edit").body("milk").header("secret", true));
    assert_eq!(outcome.log, [(Level::Info, r#"edited Ok("MILK")"#.into())]);
    assert_eq!((&outcome.message.body[..], outcome.message.priority), (&b"MILK"[..], 7));
    assert_eq!(Vec::from_iter(outcome.message.headers), [("till".into(), 3.into())]);
    assert_eq!(host().admit(told("edit").transactional(true)).message.priority, 0);
}

#[test]
fn copies_that_a_computer_would_skip_are_skipped() {
    let copies = host().arrive(told("copy orders@hq far@hq near NEAR").copy_of("a@hq")).copies;
    assert_eq!(copies, [Copied { queue: queue("near"), keeps_timers: false }]);
}

#[test]
fn state_expires_by_the_clock_of_the_test_and_has_a_quota() {
    let mut host = host();
    host.admit(told("add n"));
    host.advance(MINUTE - Duration::from_millis(1));
    host.arrive(told("add n"));
    assert_eq!((host.state("n"), host.gauge("sum")), (Some(&b"2"[..]), Some(2.0)));
    host.set_state_quota(100);
    assert_eq!(host.admit(told("add m")).answer, Admission::Reject("full".into()));
    host.advance(Duration::from_millis(1));
    assert_eq!(host.state("n"), None);
    host.set_state("m", "text", None);
    assert_eq!(host.admit(told("add m")).answer, Admission::Reject("not-a-counter".into()));
    assert_eq!(host.counter("adds"), 4);
}

#[test]
fn a_question_that_is_not_wanted_is_not_asked() {
    assert_eq!(host().admit(told("redirect a")).answer, redirect("a"));
    let mut host = Host::<Obedient>::router(&[("only-route", "true")]).unwrap();
    assert_eq!(host.admit(told("redirect a")).answer, Admission::Default);
}

#[test]
fn an_earlier_redirect_stands() {
    let redirected = told("redirect a").original_destination("b@hq");
    assert_eq!(host().admit(redirected).answer, Admission::Default);
}

#[test]
fn a_link_has_no_round_trip_while_it_is_down() {
    let hop = SampleHop::new("sat").link(Link { round_trip: Some(MINUTE), ..Link::default() });
    assert_eq!(host().route(told(""), &[hop.clone().up(false)]).answer, Choice::Default);
    assert_eq!(host().route(told(""), &[hop]).answer, Choice::Delay(MINUTE));
}

#[test]
fn what_would_be_a_fault_panics() {
    let faults: [(fn(), &str); 6] = [
        (|| drop(host().route(told("add n"), &[])), "may not write the state"),
        (|| drop(host().route(told("copy a"), &[])), "may not copy"),
        (|| drop(host().admit(told("copy 1 2 3 4 5 6 7 8 9"))), "more than 8 copies"),
        (|| drop(host().arrive(told("copy a").encrypted(true))), "cannot be copied"),
        (|| drop(host().arrive(told("redirect a").encrypted(true))), "cannot be redirected"),
        (|| drop(host().arrive(told("redirect a@hq"))), "not a queue of this computer"),
    ];
    for (fault, words) in faults {
        let panic = std::panic::catch_unwind(fault).unwrap_err();
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref().copied()).unwrap();
        assert!(text.contains(words), "{text}");
    }
}
