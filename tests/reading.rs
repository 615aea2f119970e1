//! Lookup ids, cursors, waiting and exclusive readers.

use std::collections::BTreeSet;

use postroad_client::{
    ErrorKind, FOREVER, LookupId, Message, NO_WAIT, OpenOptions, Select, limits,
};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Computer, PATIENCE, assert_says, column, eventually, numbered};

/// A computer whose queue `q` holds the numbers from 0, and their lookup ids.
fn filled(count: usize, flags: &str) -> (Computer, Vec<String>) {
    let hq = Computer::alone();
    hq.run(&format!("queue create q {flags}"));
    hq.command(&format!("send q --lines {flags}")).stdin(numbered(0..count)).run();
    let ids = column(&hq.messages("q"), "lookup_id").into_iter().map(str::to_owned).collect();
    (hq, ids)
}

fn text(message: Option<Message>) -> String {
    message.expect("a message").text().unwrap().into_owned()
}

#[test]
fn peek_and_receive_select_first_last_this_next_and_previous() {
    let (hq, ids) = filled(7, "");
    let middle = &ids[3];
    // The last two start from an id that has been received by then.
    let selections = [
        "--first".into(),
        "--last".into(),
        format!("--lookup {middle}"),
        format!("--before {middle}"),
        format!("--after {middle}"),
    ];
    for command in ["peek", "receive"] {
        let read: Vec<Value> =
            selections.iter().map(|which| hq.one(&format!("{command} q {which}"))).collect();
        assert_eq!(column(&read, "text"), ["0", "6", "3", "2", "4"]);
    }
    for which in [
        format!("--lookup {middle}"),
        format!("--before {}", ids[1]),
        format!("--after {}", ids[5]),
    ] {
        assert_says(
            &hq.command(&format!("receive q {which}")).fails(3, "message_not_found"),
            &["lookup id"],
        );
    }
    assert_eq!(column(&hq.json("peek q --last --all"), "text"), ["5", "1"]);
    assert_eq!(column(&hq.json("receive q -n 5"), "text"), ["1", "5"]);
    hq.command("receive q --all").fails(3, "message_not_found");
    hq.command("peek q --wait 20ms").fails(3, "message_not_found");
}

#[tokio::test]
async fn every_selection_can_be_received_in_a_transaction() {
    let (hq, ids) = filled(7, "--transactional");
    let (client, middle) = (hq.client().await, ids[3].parse::<LookupId>().unwrap());
    let reader = client.open("q").await.unwrap();
    for commit in [false, true] {
        let (mut transaction, mut read) = (client.transaction(), Vec::new());
        for select in [
            Select::First,
            Select::Last,
            Select::Lookup(middle),
            Select::Before(middle),
            Select::After(middle),
        ] {
            read.push(text(transaction.receive(&reader, select, NO_WAIT).await.unwrap()));
        }
        assert_eq!(read, ["0", "6", "3", "2", "4"]);
        if commit {
            drop(transaction.commit().await.unwrap())
        } else {
            transaction.abort().await.unwrap()
        }
    }
    assert_eq!(column(&hq.messages("q"), "text"), ["1", "5"]);
}

#[test]
fn lookup_ids_rise_along_every_queue_and_are_never_used_again() {
    let hq = Computer::alone();
    for queue in ["one --journal", "two", "acks"] {
        hq.run(&format!("queue create {queue}"));
    }
    let mut seen = BTreeSet::new();
    for _ in 0..2 {
        for priority in [1, 6, 3] {
            hq.send(&format!("one,two x --priority {priority} --journal negative --admin-queue acks --ack arrival"));
        }
        let mut check = |queue: &'static str, count| {
            let ids: Vec<u64> = column(&hq.await_messages(queue, count), "lookup_id")
                .iter()
                .map(|id| id.parse().unwrap())
                .collect();
            assert!(
                ids.is_sorted() && ids.iter().all(|id| seen.insert((queue, *id))),
                "{queue}: {ids:?} after {seen:?}"
            );
            if queue == "two" {
                hq.run("queue purge two --yes")
            } else {
                hq.run(&format!("receive {queue} --all"))
            };
        };
        for (queue, count) in
            [("one", 3), ("two", 3), ("acks", 6), ("one:journal", 3), ("system:deadletter", 3)]
        {
            check(queue, count);
        }
        hq.crash_and_restart();
    }
}

#[tokio::test]
async fn a_cursor_starts_at_the_front_and_steps_toward_the_end() {
    let (hq, _) = filled(4, "");
    let reader = hq.client().await.open("q").await.unwrap();
    let cursor = reader.cursor().unwrap();
    assert_eq!(cursor.peek_next(NO_WAIT).await.unwrap_err().kind(), ErrorKind::IllegalCursorAction);
    assert_eq!(text(cursor.peek_current(NO_WAIT).await.unwrap()), "0");
    assert_eq!(text(cursor.peek_next(NO_WAIT).await.unwrap()), "1");
    cursor.receive(NO_WAIT).await.unwrap().unwrap().confirm().await.unwrap();

    let under = cursor.peek_current(NO_WAIT).await.unwrap().unwrap();
    assert_eq!(text(reader.peek(Select::Before(under.lookup_id()), NO_WAIT).await.unwrap()), "0");
    assert_eq!(hq.one(&format!("receive q --lookup {}", under.lookup_id()))["text"], "2");
    assert_eq!(
        cursor.peek_current(NO_WAIT).await.unwrap_err().kind(),
        ErrorKind::MessageAlreadyReceived
    );
    assert_eq!(text(cursor.peek_next(NO_WAIT).await.unwrap()), "3");
    assert_eq!(cursor.peek_next(NO_WAIT).await.unwrap(), None);

    let _others: Vec<_> =
        (1..limits::CURSORS_PER_READER).map(|_| reader.cursor().unwrap()).collect();
    assert_says(reader.cursor().unwrap_err().message(), &["256 cursors"]);
}

#[test]
fn a_message_is_found_by_its_id_or_its_correlation_id() {
    let (hq, _) = filled(2, "");
    let question = hq.send("q question").replace('\\', "/");
    let waiting =
        hq.command(&format!("receive q --correlation-id {question} --wait 50s --raw")).spawn();
    for body in ["first --correlation-id 'order 7'", "other", "second --correlation-id 'order 7'"] {
        hq.send(&format!("q {body}"));
    }
    hq.send(&format!("q answer --correlation-id {question}"));
    assert_eq!(waiting.finish().expect(0).text(), "answer");
    for command in ["peek", "receive"] {
        assert_eq!(hq.one(&format!("{command} q --id {question}"))["text"], "question");
        assert_eq!(
            column(&hq.json(&format!("{command} q --correlation-id 'order 7' --all")), "text"),
            ["first", "second"]
        );
    }
    assert_eq!(column(&hq.messages("q"), "text"), ["0", "1", "other"]);
}

#[test]
fn each_message_goes_to_exactly_one_waiting_receiver() {
    let (hq, _) = filled(0, "");
    let receivers = [(); 3].map(|()| hq.command("receive q --follow --lines").spawn());
    eventually(|| hq.one("queue show q")["readers"].clone(), 3);
    hq.command("send q --lines").stdin(numbered(0..3000)).run();
    eventually(|| hq.depth("q"), 0);
    let mut received = Vec::<usize>::new();
    for receiver in receivers {
        receiver.signal(Signal::INT);
        received.extend(
            receiver.finish().expect(0).text().lines().map(|line| line.parse::<usize>().unwrap()),
        );
    }
    received.sort_unstable();
    assert_eq!(received, Vec::from_iter(0..3000));
}

#[test]
fn a_following_peek_shows_each_message_once_and_urgent_ones_too() {
    let (hq, _) = filled(2, "");
    let mut watcher = hq.command("peek q --follow --lines").spawn();
    assert_eq!([watcher.line(), watcher.line()], ["0", "1"]);
    for (body, priority) in [("late", 3), ("urgent", 7), ("idle", 0)] {
        hq.send(&format!("q {body} --priority {priority}"));
        assert_eq!(watcher.line(), body);
    }
    watcher.signal(Signal::STOP);
    for (body, priority) in [("fourth", 0), ("third", 3), ("second", 5), ("first", 7)] {
        hq.send(&format!("q {body} --priority {priority}"));
    }
    watcher.signal(Signal::CONT);
    let meanwhile: BTreeSet<_> = (0..4).map(|_| watcher.line()).collect();
    assert_eq!(meanwhile, ["first", "second", "third", "fourth"].map(String::from).into());
    watcher.signal(Signal::INT);
    assert_eq!(watcher.finish().expect(0).text(), "");
    assert_eq!(hq.json("peek q --all --wait 10ms").len(), 9);
}

#[tokio::test]
async fn an_exclusive_reader_keeps_other_receivers_out_until_it_closes() {
    let (hq, _) = filled(1, "");
    let client = hq.client().await;
    let exclusive = client.open_with("q", OpenOptions::new().exclusive(true)).await.unwrap();
    hq.refuses("receive q", "sharing_violation");
    hq.run("peek q");
    hq.send("q more");
    exclusive.close().await.unwrap();
    assert_eq!(hq.receive("q")["text"], "0");

    let _shared = client.open("q").await.unwrap();
    let refused = client.open_with("q", OpenOptions::new().exclusive(true)).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::SharingViolation);
}

#[tokio::test]
async fn deleting_a_queue_ends_the_waits_on_it() {
    let (hq, _) = filled(0, "");
    let client = hq.client().await;
    let reader = client.open("q").await.unwrap();
    let wait = tokio::time::timeout(PATIENCE, reader.receive(Select::First, FOREVER));
    let (read, deleted) = tokio::join!(wait, client.delete_queue("q"));
    deleted.unwrap();
    assert_eq!(read.unwrap().unwrap_err().kind(), ErrorKind::QueueDeleted);
}
