use postroad_model::{ComputerOptions, Draft, inquiry::ReportOrder};

use super::{A, B, Class, QueueOptions, R, SECOND, World, assert_empty, only, relayed, text};
use crate::{
    SpanKind,
    tests::rig::{HostId, Plugin, name},
};

/// Each of these computers gets the report queue named beside it.
fn reporting(report_queues: &[(HostId, &str)]) -> World {
    let mut world = relayed();
    [A, R, B].into_iter().for_each(|host| world.create(host, "reports", QueueOptions::new()));
    for (host, queue) in report_queues {
        world.set_computer(*host, ComputerOptions::new().report_queue(name(queue)));
    }
    world
}

fn traced() -> Draft {
    Draft::from("x").trace(true)
}

fn counts(world: &mut World) -> [usize; 3] {
    [A, R, B].map(|host| world.peek_all(host, "reports").len())
}

fn labels_and_texts(world: &mut World, host: HostId) -> Vec<(String, String)> {
    let reports = world.peek_all(host, "reports");
    let mut all: Vec<_> = reports.iter().map(|it| (it.label().to_owned(), text(it))).collect();
    all.sort();
    all
}

#[test]
fn each_step_is_reported_in_msmqs_words_and_other_report_queues_get_conflicts() {
    let mut world = reporting(&[(A, "reports"), (R, "reports"), (B, "reports")]);
    let id = world.send(A, "plain@b", traced()).ids[0];
    let start = format!("{}:{:08X}", id.computer.to_string()[..4].to_uppercase(), id.counter);
    let label = |step| format!("{start}:{step} at 02:05:12 PM Tue,Jan 15 30");
    let arrival = format!(
        "<MESSAGE ID>{:08X}</MESSAGE ID>\r\n<TARGET QUEUE>DIRECT=OS:b\\private$\\plain</TARGET QUEUE>\r\n",
        id.counter
    );
    let departure =
        |to, hop| format!("{arrival}<NEXT HOP>{to}</NEXT HOP>\r\n<HOP COUNT>{hop}</HOP COUNT>\r\n");
    let expected = [
        (label("00 sent from a to r"), departure("r", "00")),
        (label("01 received by r"), arrival.clone()),
        (label("01 sent from r to b"), departure("b", "01")),
        (label("02 received by b"), arrival.clone()),
    ];
    assert_eq!(labels_and_texts(&mut world, A), expected);

    let conflict = |rest| {
        let original = "<ORIGINAL QUEUE>DIRECT=OS:a\\private$\\reports</ORIGINAL QUEUE>\r\n";
        ("Report Message Conflict".to_owned(), format!("{original}{arrival}{rest}"))
    };
    let on_the_router = [conflict(""), conflict("<NEXT HOP>b</NEXT HOP>\r\n")];
    assert_eq!(labels_and_texts(&mut world, R), on_the_router);
    assert_eq!(labels_and_texts(&mut world, B), [conflict("")]);
    let report = only(&mut world, B, "reports");
    assert_eq!((report.class(), report.correlation_id()), (Class::REPORT, Some(id.into())));
    assert_eq!(report.sender().as_str(), "system@b");
}

#[test]
fn the_same_report_queue_or_none_makes_no_conflict() {
    for mut world in [
        reporting(&[(A, "reports")]),
        reporting(&[(A, "reports"), (R, "reports@a"), (B, "REPORTS@A")]),
    ] {
        world.pay(A, "paid@b", traced());
        assert_eq!(counts(&mut world), [4, 0, 0]);
    }
}

#[test]
fn nothing_is_reported_of_an_untraced_a_local_or_a_listed_message() {
    let mut world = reporting(&[(A, "reports"), (B, "reports")]);
    world.send(A, "plain@b", "untraced");
    world.send(A, "plain", traced());
    world.send(A, "plain@b,plain@r", traced());
    assert_eq!(counts(&mut world), [0, 0, 0]);
}

#[test]
fn a_source_without_a_report_queue_warns_and_delivers() {
    let mut world = reporting(&[(B, "reports")]);
    assert_eq!(world.send(A, "plain@b", traced()).warnings[0].code, "no_report_queue");
    only(&mut world, B, "plain");
    assert_eq!(counts(&mut world), [0, 0, 0]);
}

#[test]
fn resending_a_transactional_message_reports_nothing_again() {
    let mut world = reporting(&[(A, "reports")]);
    world.stall(B, R, SECOND * 30);
    world.pay(A, "paid@b", traced());
    world.restart(A);
    let before = world.seen.transfers;
    world.wait(SECOND * 20);
    assert!(world.seen.transfers > before + 2);
    world.wait(SECOND * 60);
    assert_eq!(counts(&mut world), [4, 0, 0]);
    only(&mut world, B, "paid");
}

#[test]
fn a_report_policy_is_obeyed_unless_its_answer_is_unusable() {
    for (queue, expected) in [("reports", [2, 2, 0]), ("system:journal", [4, 0, 0])] {
        let mut world = reporting(&[(A, "reports")]);
        let orders = vec![ReportOrder::Route(name(queue))];
        world.load_plugin(
            R,
            Plugin::default().reports(move |call| call.verdict.reports = Some(orders.clone())),
        );
        world.send(A, "plain@b", traced());
        assert_eq!(counts(&mut world), expected);
        assert_empty(&mut world, R, "system:journal");
    }
}

#[test]
fn each_span_is_the_child_of_the_one_before_even_across_a_restart() {
    let mut world = relayed();
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".parse().unwrap();
    world.cut(R, B);
    world.send(A, "plain@b", Draft::from("x").traceparent(parent));
    world.restart(R);
    world.mend(R, B);
    world.wait(SECOND * 5);
    let received = world.receive(B, "plain");
    let spans: Vec<_> = [A, R, B].into_iter().flat_map(|host| &world.hosts[host].spans).collect();
    let mut before = parent;
    for span in &spans {
        assert_eq!((span.context.trace_id, span.parent), (before.trace_id, Some(before.span_id)));
        before = span.context;
    }
    assert_eq!((spans.len(), &spans[5].kind), (6, &SpanKind::Receive));
    assert_eq!(received.trace_context(), Some(before));
}
