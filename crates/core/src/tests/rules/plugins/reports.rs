//! A report policy that keeps state.

use postroad_model::{ComputerOptions, inquiry::ReportOrder};

use super::*;

/// Counts arrivals and departures, and has only every second passage reported.
fn sample(call: &mut Call<'_>) {
    let passage = call.passage.unwrap();
    call.count(passage.next_hop.as_ref().map_or("arrivals", |_| "departures"));
    let report = passage.message_report_queue.clone().filter(|_| call.count("n") % 2 == 0);
    call.verdict.reports = Some(Vec::from_iter(report.map(ReportOrder::Route)));
}

fn traced(world: &mut World) -> Draft {
    world.set_computer(A, ComputerOptions::new().report_queue(name("audit@a")));
    Draft::from("x").trace(true)
}

fn passages(world: &World, host: HostId) -> [usize; 2] {
    ["arrivals", "departures"].map(|key| world.counter(host, key))
}

#[test]
fn each_passage_counts_once_even_if_its_message_is_sent_again() {
    each_way(relayed, |world| {
        for host in [A, R, B] {
            world.load_plugin(host, Plugin::default().reports(sample));
        }
        let draft = traced(world);
        world.stall(B, R, SECOND * 30);
        world.transact(A, vec![send("paid@b", draft.clone()); 6]).unwrap();
        world.restart(A);
        world.wait(SECOND * 120);
        let sends = vec![send("plain@b", draft); 4];
        world.commit(A, Work { sends, ..world.work(A) }).unwrap();
        world.send(A, "plain@b", "untraced");
        world.wait(SECOND);
        assert_eq!([A, R, B].map(|host| passages(world, host)), [[0, 10], [10, 10], [10, 0]]);
        assert_eq!(world.peek_all(A, "audit").len(), 20);
    });
}

#[test]
fn the_arrival_of_a_rejected_message_is_reported_too() {
    each_way(relayed, |world| {
        world.load_plugin(B, Plugin::default().arrive(|call| call.reject("no")).reports(sample));
        let draft = traced(world);
        world.send(A, "plain@b", draft.clone());
        world.pay(A, "paid@b", draft);
        assert_eq!((passages(world, B), world.total(B).0), ([2, 0], 0));
    });
}

#[test]
fn a_final_notice_may_be_the_first_word_of_a_departure() {
    each_way(relayed, |world| {
        let draft = traced(world).journal(Journal::Both);
        world.load_plugin(A, Plugin::default().reports(sample));
        // The source hears nothing until all has been received, and forgets what it has sent.
        world.stall(R, A, SECOND * 30);
        world.transact(A, vec![send("paid@b", draft); 4]).unwrap();
        world.pause(A, "paid@b", true);
        world.kill(A);
        (0..4).for_each(|_| drop(world.receive(B, "paid")));
        world.start(A);
        assert_eq!(passages(world, A), [0, 0]);
        world.wait(SECOND * 120);
        assert_eq!((passages(world, A), world.peek_all(A, "system:journal").len()), ([0, 4], 4));
        let reports = world.peek_all(A, "audit");
        assert_eq!(reports.iter().filter(|it| it.label().contains("sent from a")).count(), 2);
    });
}
