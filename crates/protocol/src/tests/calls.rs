use std::collections::BTreeSet;

use bytes::Bytes;
use postroad_model::{ErrorKind, Hint, Warning};
use serde_json::Value;

use crate::{Committed, Frame, MAX_FRAME_BYTES, Packet, Reply, call::*};

fn read(json: &str) -> postroad_model::Result<AnyCall> {
    RawCall(Bytes::from(json.to_owned())).read()
}

/// The file has every call of the released client, as that writes it.
#[test]
fn the_calls_of_the_released_client_keep_their_json() {
    for line in include_str!("released_calls.jsonl").lines() {
        let written = match read(line).unwrap_or_else(|error| panic!("{line}: {error}")) {
            AnyCall::Reader(call) => each_reader_call!(call, |call| RawCall::new(&call)),
            AnyCall::Management(asked) => {
                assert!(!asked.paged, "{line}");
                match asked.call {
                    ManagementCall::Query(call) => each_query!(call, |call| RawCall::new(&call)),
                    ManagementCall::Change(call) => each_change!(call, |call| RawCall::new(&call)),
                    ManagementCall::Task(call) => each_task!(call, |call| RawCall::new(&call)),
                }
            }
        };
        let mut expected: Value = serde_json::from_str(line).unwrap();
        expected["paged"] = true.into();
        if expected.pointer("/options/values/retry_limit").is_some() {
            expected["options"]["values"]["ordered_by"] = Value::Null;
        }
        if expected.pointer("/options/values/transit_quota").is_some() {
            expected["options"]["values"]["audit_retention_seconds"] = (180.0 * 86_400.0).into();
        }
        assert_eq!(serde_json::from_slice::<Value>(&written.0).unwrap(), expected);
    }
}

#[test]
fn no_two_calls_share_a_name() {
    let names = [ReaderCall::NAMES, AnyQuery::NAMES, AnyChange::NAMES, AnyTask::NAMES].concat();
    assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
}

#[test]
fn a_call_that_cannot_be_read_says_why() {
    let unknown = read(r#"{"call":"bind_topic","topic":"t"}"#).unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::UnsupportedOperation);
    assert!(unknown.message().contains("\"bind_topic\"; upgrade"), "{unknown}");
    for (json, says) in [(r#"{"call":"locate"}"#, "queue"), ("{}", "call"), ("{", "EOF")] {
        let error = read(json).unwrap_err();
        assert!(error.kind() == ErrorKind::Protocol && error.message().contains(says), "{error}");
    }
    assert!(read(r#"{"call":"ping","from_a_newer_client":1}"#).is_ok());
}

#[test]
fn an_answer_of_any_size_is_put_together_again() {
    for size in [0, 1, PAGE_BYTES, PAGE_BYTES + 1, 2 * PAGE_BYTES, MAX_FRAME_BYTES + 1] {
        let answer: Bytes = (0..size).map(|at| (at % 251) as u8).collect();
        let mut replies = Reply::answering(Ok(answer.clone()), true);
        let Some(Reply::Answer(end)) = replies.pop() else { panic!("{size} has no end") };
        let mut assembly = Assembly::default();
        for reply in replies {
            let Reply::Page(page) = reply else { panic!("{reply:?} is no page") };
            assert_eq!(page.len(), PAGE_BYTES);
            assembly.add(&page);
        }
        assert!(end.len() <= PAGE_BYTES && assembly.finish(end).unwrap() == answer, "{size}");
    }
}

#[test]
fn a_client_that_takes_no_pages_gets_one_frame_or_an_error() {
    let only_reply = |size| {
        let [reply] = Reply::answering(Ok(vec![0; size].into()), false).try_into().unwrap();
        reply
    };
    let (largest, mut frame) = (MAX_FRAME_BYTES - 14, Vec::new());
    (1, only_reply(largest)).encode(&mut frame);
    assert_eq!(frame.len(), MAX_FRAME_BYTES);
    let Reply::Failed(error) = only_reply(largest + 1) else { panic!("it does not fit") };
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
}

#[test]
fn each_warning_of_a_commit_keeps_its_own_hints() {
    let hinted = Warning::new("second", "words").with_hints([Hint::SetReportQueue]);
    let warnings = vec![Warning::new("first", "words"), hinted];
    let reply = (1, Reply::Committed(Committed { warnings, ..Committed::default() }));
    let mut written = Vec::new();
    reply.encode(&mut written);
    let (header, payload) = written.split_first_chunk().unwrap();
    assert_eq!(Packet::decode(Frame::new(*header, payload.to_vec().into())), Ok(reply));
}
