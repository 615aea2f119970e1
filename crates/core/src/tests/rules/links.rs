//! Which connection is the link, and what a link does with what it does not know.

use std::sync::Arc;

use postroad_model::{ComputerId, Draft, error};
use postroad_protocol::{
    Features, LinkHello, LinkPacket, MAX_FRAME_BYTES, Reason, ReasonCode, Series, Signed, Summary,
    TransferAnswer,
};
use serde_json::json;
use uuid::Uuid;

use super::{
    A, B, Class, HostId, R, SECOND, TICK, World, assert_empty, classes,
    cluster::assert_sends_only_locally, direct, join, only, problems, relayed, via,
};
use crate::{
    Notice,
    cluster::{
        Answers, Directory, Document, Greeting, ListedQueue, Location, MemberRecord, Peer, Removal,
    },
    ledger::Outcome,
    tests::rig::{CONTROL, FORGED},
};

fn inject(world: &mut World, from: HostId, to: HostId, stream: usize, packet: LinkPacket) {
    let link = world.link_between(from, to).unwrap();
    world.send_packet(from, link, stream, packet);
    world.run_until_idle();
}

fn inject_document(world: &mut World, from: HostId, document: String, signature: &str) {
    for part in (Signed { document, signature: signature.into() }).parts() {
        inject(world, from, R, CONTROL, LinkPacket::Document(part));
    }
}

fn later_document(kind: &str, id: ComputerId, version: u64) -> String {
    json!({ kind: { "id": id, "version": version, "tags": ["north"] } }).to_string()
}

fn later_documents(world: &World, host: HostId) -> Vec<String> {
    let all = world.view(host).directory.all_documents();
    let unknown = all.filter(|it| matches!(it.document, Document::Unknown(_)));
    unknown.map(|it| it.signed.document.clone()).collect()
}

fn record_of(world: &World, host: HostId, of: HostId) -> &MemberRecord {
    world.view(host).directory.get(world.hosts[of].peer.id).unwrap()
}

/// A second machine with the disk and the key of `a`, not yet started.
fn copy_of_a(world: &mut World) -> HostId {
    let copy = world.add_stopped(world.hosts[A].peer.clone(), world.hosts[A].location.clone());
    let contents = world.hosts[A].disk.written.clone();
    world.hosts[copy].disk.restore(contents);
    copy
}

#[test]
fn of_two_connections_dialled_at_once_both_ends_keep_that_of_the_lower_id() {
    for lower_is_first in [true, false] {
        let mut world = direct();
        let mut hosts = [A, B];
        hosts.sort_by_key(|host| world.hosts[*host].peer.id);
        let [lower, higher] = hosts;
        let early = (!lower_is_first).then(|| world.connect(higher, lower));
        let kept = world.connect(lower, higher);
        early.unwrap_or_else(|| world.connect(higher, lower));
        world.wait(SECOND);
        assert_eq!([world.link_between(A, B), world.link_between(B, A)], [Some(kept); 2]);
    }
}

#[test]
fn a_second_connection_from_one_dialler_takes_over() {
    let mut world = relayed();
    let again = world.connect(A, R);
    world.run_until_idle();
    assert_eq!([world.link_between(A, R), world.link_between(R, A)], [Some(again); 2]);
}

#[test]
fn another_run_is_refused_as_a_clone_while_the_first_answers_a_ping() {
    let mut world = relayed();
    let (link, copy) = (world.link_between(R, A), copy_of_a(&mut world));
    world.start(copy);
    world.wait(SECOND * 10);
    assert_eq!(world.link_between(R, A), link);
    assert_eq!([problems(&world, R)[0], problems(&world, copy)[0]], ["clone"; 2]);
    assert!(problems(&world, A).is_empty());
}

#[test]
fn the_late_hello_of_a_run_that_has_crashed_raises_no_alarm() {
    let mut world = relayed();
    let (link, crashed) = (world.link_between(R, A), copy_of_a(&mut world));
    world.start(crashed);
    world.run_until_idle();
    assert_eq!(problems(&world, crashed), ["clone"], "its hello was read and refused");
    world.kill(crashed);
    world.wait(SECOND * 10);
    assert_eq!((world.link_between(R, A), problems(&world, R)), (link, vec![]));
}

#[test]
fn a_clone_that_links_to_another_router_learns_from_the_directory_to_stand_aside() {
    let mut world = relayed();
    join(&mut world, "second", true, Location::default());
    let copy = copy_of_a(&mut world);
    (world.hosts[copy].location, world.hosts[copy].stepped) = (via(&["second"]), -1_000_000_000);
    world.start(copy);
    world.wait(SECOND * 30);
    assert_sends_only_locally(&mut world, copy, "another computer is running as a");
    world.send(A, "plain@b", "from the original");
    only(&mut world, B, "plain");
}

#[test]
fn another_run_takes_over_once_the_first_has_left_a_ping_unanswered() {
    let mut world = relayed();
    let copy = copy_of_a(&mut world);
    world.stall(A, R, SECOND * 1000);
    world.start(copy);
    world.wait(SECOND - TICK);
    assert_eq!(world.link_between(R, copy), None);
    world.wait(TICK);
    assert!(world.link_between(R, copy).is_some());
}

#[test]
fn a_replacement_takes_over_at_once_though_the_old_key_answers() {
    let mut world = relayed();
    let peer = Arc::new(Peer { generation: 1, ..(*world.hosts[A].peer).clone() });
    let replacement = world.add_stopped(peer, world.hosts[A].location.clone());
    world.start(replacement);
    world.run_until_idle();
    assert!(world.link_between(R, replacement).is_some());
    assert!(problems(&world, R).is_empty());
}

#[test]
fn a_computer_goes_by_the_code_with_which_it_is_sent_away_and_only_shows_the_words() {
    let told = |code, words: &str| {
        let mut world = relayed();
        let link = world.link_between(R, A).unwrap();
        world.close_link(R, link, Reason::new(code, words));
        world.run_until_idle();
        let is_member = world.try_send(A, "plain@b", "x").is_ok();
        let shown = is_member.then(|| world.outgoing(A, "plain@b").last_error.unwrap());
        (problems(&world, A).join(" "), shown)
    };
    assert_eq!(told(ReasonCode::REMOVED, "in other words"), ("removed".into(), None));
    assert_eq!(told(ReasonCode::CLONE, ""), ("clone".into(), None));
    let words = "two computers are running as a";
    assert_eq!(
        told(ReasonCode(9999), words),
        ("".into(), Some(format!("cannot reach r: {words}")))
    );
}

#[test]
fn a_mismatch_of_versions_shows_on_both_ends_and_is_not_dialled_again_at_once() {
    let mut world = relayed();
    let link = world.link_between(A, R).unwrap();
    world.break_link(link);
    world.run_until_idle();
    let link = world.connect(A, R);
    world.close_link(R, link, error!(UnsupportedVersion, "1 and 2").into());
    world.send(A, "plain@r", "x");
    world.send(R, "plain@a", "x");
    world.wait(SECOND * 2);
    for (host, queue) in [(A, "plain@r"), (R, "plain@a")] {
        assert!(world.outgoing(host, queue).last_error.unwrap().ends_with(": 1 and 2"));
        assert_eq!(world.topology(host).version_problems().len(), 1);
    }
    world.wait(SECOND * 4);
    for host in [A, R] {
        only(&mut world, host, "plain");
        assert_eq!(world.topology(host).version_problems(), []);
    }
}

#[test]
fn unknown_frames_and_documents_that_cannot_be_checked_leave_the_link_up() {
    let mut world = relayed();
    let (link, a) = (world.link_between(A, R), world.hosts[A].peer.id);
    for stream in [0, 3, CONTROL] {
        inject(&mut world, A, R, stream, LinkPacket::Unknown(200));
    }
    for text in [r#"{"later":7}"#, "not JSON", &later_document("member", a, 1)] {
        inject_document(&mut world, A, text.into(), "");
    }
    inject_document(&mut world, A, later_document("tags", a, 1), FORGED);
    world.send(A, "plain@b", "x");
    only(&mut world, B, "plain");
    assert_eq!((world.link_between(A, R), later_documents(&world, R)), (link, vec![]));
}

#[test]
fn a_forged_record_or_a_packet_on_the_wrong_stream_ends_the_link() {
    let mut world = relayed();
    let removal = Document::Removal(Removal { id: world.hosts[B].peer.id, name: "b".into() });
    inject_document(&mut world, A, removal.to_text(), FORGED);
    assert_eq!(world.link_between(R, A), None);
    inject(&mut world, B, R, 0, LinkPacket::Ping);
    assert_eq!(world.link_between(R, B), None);
}

#[test]
fn the_latest_version_of_a_signed_document_of_an_unknown_kind_is_stored_and_passed_on() {
    let mut world = relayed();
    let a = world.hosts[A].peer.id;
    world.cut(R, B);
    for version in [1, 3, 2] {
        inject_document(&mut world, A, later_document("tags", a, version), "");
    }
    world.kill(A);
    world.restart(R);
    world.mend(R, B);
    world.wait(SECOND * 5);
    assert_eq!(later_documents(&world, B), [later_document("tags", a, 3)]);
    assert_eq!(record_of(&world, B, A).name, "a");
}

#[test]
fn a_member_has_few_and_small_documents_of_unknown_kinds_and_none_once_it_is_removed() {
    let mut world = relayed();
    let a = world.hosts[A].peer.id;
    let large = json!({ "large": { "id": a, "version": 1, "text": "x".repeat(256 << 10) } });
    inject_document(&mut world, A, large.to_string(), "");
    let all: Vec<String> = (0..10).map(|it| later_document(&format!("kind{it}"), a, 1)).collect();
    all.iter().for_each(|document| inject_document(&mut world, A, document.clone(), ""));
    assert_eq!(later_documents(&world, B), all[..8]);

    world.publish(R, Document::Removal(Removal { id: a, name: "a".into() }));
    world.run_until_idle();
    inject_document(&mut world, B, all[9].clone(), "");
    world.restart(B);
    assert_eq!([R, B].map(|host| later_documents(&world, host).len()), [0, 0]);
    assert!(!world.hosts[B].disk.written.state.keys().any(|key| key.contains("kind")));
}

#[test]
fn a_record_larger_than_a_frame_spreads() {
    let mut world = relayed();
    world.kill(A);
    let queue = |number| ListedQueue {
        number,
        topic: None,
        name: format!("{number:0>124}"),
        guid: Some(Uuid::from_u128(number.into())),
        label: "𝄞".repeat(124),
        service_type: None,
        transactional: false,
        base_priority: 0,
    };
    let mut record = record_of(&world, R, A).clone();
    (record.version, record.queues) = (record.version + 1, (0..8000).map(queue).collect());
    let document = Document::Member(Box::new(record));
    assert!(document.to_text().len() > MAX_FRAME_BYTES);
    world.publish(R, document);
    world.run_until_idle();
    assert_eq!(record_of(&world, B, A).queues.len(), 8000);
}

#[test]
fn neighbours_and_far_ends_have_the_features_that_both_list() {
    let agreed = |theirs: &[&str]| {
        let features = theirs.iter().copied().collect();
        let [me, peer] = [1, 2].map(|id| ComputerId(Uuid::from_u128(id)));
        let (mut reader, directory) = (Greeting::new(me, 2, peer), Directory::default());
        for packet in [
            LinkPacket::Hello(LinkHello {
                epoch: 1,
                features,
                terms: Default::default(),
                tenure: None,
            }),
            LinkPacket::Unknown(9),
        ] {
            assert!(reader.receive(packet, &directory).unwrap().is_none());
        }
        let last = LinkPacket::Summary(Summary::default());
        reader.receive(last, &directory).unwrap().unwrap().0.features
    };
    assert_eq!(agreed(&["later", Features::TUNNELS]), Features::from_iter([Features::TUNNELS]));
    assert_eq!(agreed(&["later"]), Features::default());

    let mut world = relayed();
    let [a, b] = [A, B].map(|host| world.hosts[host].peer.id);
    assert_eq!(world.view(A).directory.shared_features(a, b), Features::of_this_release());
    world.kill(B);
    let mut record = record_of(&world, R, B).clone();
    (record.version, record.features) = (record.version + 1, Features::from_iter(["later"]));
    world.publish(R, Document::Member(Box::new(record)));
    world.run_until_idle();
    assert_eq!(world.view(A).directory.shared_features(a, b), Features::default());
}

#[test]
fn a_transfer_that_the_next_hop_cannot_read_fails_alone() {
    for (queue, dead_letters) in [("plain", "system:deadletter"), ("paid", "system:deadxact")] {
        for reader in [R, B] {
            let mut world = relayed();
            let links = [A, B].map(|host| world.link_between(R, host));
            world.cannot_read = Some((reader, "2".into()));
            world.stall(A, R, SECOND);
            for label in ["1", "2", "3"] {
                let (to, draft) = (format!("{queue}@b"), Draft::from(label).label(label));
                match queue {
                    "plain" => world.send(A, &to, draft),
                    _ => world.pay(A, &to, draft),
                };
            }
            world.wait(SECOND * 10);
            assert_eq!(world.texts(B, queue), ["1", "3"]);
            assert_eq!(classes(&mut world, A, dead_letters), [Class::NACK_UNSUPPORTED]);
            assert_eq!([A, B].map(|host| world.link_between(R, host)), links);
            assert_eq!([world.total(A).0, world.total(R).0], [1, 0]);
        }
    }
}

#[test]
fn a_deferral_with_an_unknown_code_shows_its_words_and_the_message_is_sent_again() {
    let mut world = relayed();
    world.stall(A, R, SECOND / 2);
    world.send(A, "plain@b", "x");
    let reason = Reason::new(ReasonCode(9999), "not on Sundays");
    let answer = TransferAnswer::Deferred { outgoing: 1, round: 0, reason, watched: None };
    inject(&mut world, R, A, CONTROL, LinkPacket::Answers(vec![answer]));
    assert_eq!(world.outgoing(A, "plain@b").last_error.unwrap(), "not on Sundays");
    assert_empty(&mut world, B, "plain");
    world.wait(SECOND * 2);
    only(&mut world, B, "plain");
    assert_eq!(world.total(A), (0, 0));
}

#[test]
fn answers_to_consecutive_transfers_are_joined() {
    let accepted = |outgoing, numbers| TransferAnswer::Accepted { outgoing, numbers };
    let reason = Reason::new(ReasonCode::DISK_FULL, "full");
    let deferred = TransferAnswer::Deferred { outgoing: 1, round: 0, reason, watched: None };
    let singly = [(1, 1), (1, 2), (1, 4), (2, 5)].map(|(queue, it)| accepted(queue, it..=it));
    let outcomes = singly.into_iter().chain([deferred.clone(), deferred.clone()]);
    let joined = vec![accepted(1, 1..=2), accepted(1, 4..=4), accepted(2, 5..=5), deferred];
    assert_eq!(
        Answers::to(outcomes.map(Some).map(Outcome::Answer).collect()),
        Answers { answers: joined, recheck: false }
    );
}

#[test]
fn a_notice_that_the_queue_is_full_is_read_with_or_without_a_code() {
    let series = Series { epoch: 1, outgoing: 2 };
    let full = |code| Notice::Full {
        series,
        pass: 3,
        watched: None,
        reason: Reason::new(code, "no room"),
    };
    let text = r#"{"full":{"series":{"epoch":1,"outgoing":2},"pass":3,"reason":"no room"}}"#;
    assert_eq!(serde_json::from_str::<Notice>(text).unwrap(), full(ReasonCode::OTHER));
    let written = serde_json::to_string(&full(ReasonCode::QUEUE_FULL)).unwrap();
    assert_eq!(written, text.replace(r#""reason""#, r#""code":34,"reason""#));
}
