//! The machine by itself, for the moments between two steps that the rig cannot hold still.

use std::time::Duration;

use postroad_model::{
    ErrorKind, LookupId,
    RightsChange::{Grant, Revoke},
    Select, limits,
};
use postroad_protocol::{Position, Read, ReadMode, Reply, Request, RequestId, call};

use crate::{
    Parting,
    ledger::{Management, Proposal},
    session::{
        Batcher, CREDIT, Delivery, Ending, Entrance, Output, PendingRead, Progress, Resources,
        Session, identify,
    },
    tests::{
        rig::{World, name, send},
        rules::{HQ, alone},
    },
};

const FOUND: (LookupId, u32) = (LookupId(1), 100);

/// A session of a user who may receive from `plain`, and has it open as reader 0.
struct Bob {
    world: World,
    session: Session<()>,
    batcher: Batcher,
    last_id: RequestId,
}

impl Bob {
    fn new() -> Self {
        let mut world = alone();
        let (name, secret_hash) = ("bob".into(), "hash".into());
        world.manage(HQ, Management::AddProfile { name, secret_hash }).unwrap();
        world.change_rights(HQ, "plain", Grant, "bob", "receive");
        let (view, entrance) = (world.view(HQ), Entrance::InProcess("bob@hq".parse().unwrap()));
        let sign_in = identify(view, &Default::default(), entrance, str::to_owned).unwrap();
        let (session, batcher) = Session::new(sign_in, view.clone(), Resources::default());
        let mut bob = Self { world, session, batcher, last_id: 0 };
        bob.begin_open(0);
        bob.session.handle_opened(Ok(()));
        bob
    }

    fn request(&mut self, request: Request) -> Vec<Output<()>> {
        let mut outputs = Vec::new();
        self.last_id += 1;
        self.session.handle_request(self.last_id, request, &mut self.batcher, &mut outputs);
        outputs
    }

    fn begin_open(&mut self, handle: u64) {
        let open = call::Open {
            handle,
            queue: name("plain"),
            receive: true,
            exclusive: false,
            runs: false,
        };
        assert!(matches!(self.request(Request::call(&open))[..], [Output::Open(_)]));
    }

    fn begin_close(&mut self) -> Vec<Output<()>> {
        self.request(Request::call(&call::Close { handle: 0 }))
    }

    fn try_read(&mut self, mode: ReadMode, wait: Duration) -> Output<()> {
        let position = Position::Select(Select::First);
        self.request(Request::Read(Read { handle: 0, position, mode, count: 1, wait })).remove(0)
    }

    fn read(&mut self, mode: ReadMode, wait: Duration) -> PendingRead {
        match self.try_read(mode, wait) {
            Output::Read((), read) => read,
            other => panic!("{other:?}"),
        }
    }

    fn send(&mut self) {
        assert!(self.request(Request::Send { send: send("plain", "x"), key: None }).is_empty());
    }

    fn partings(&mut self, ending: Ending) -> Vec<Parting> {
        let parting = |proposal| match proposal {
            Proposal::CloseReader { parting, .. } => parting,
            other => panic!("{other:?}"),
        };
        self.session.end(ending).1.into_iter().map(parting).collect()
    }
}

#[test]
fn a_message_that_was_found_as_the_right_was_lost_goes_back_unseen() {
    let mut bob = Bob::new();
    let read = bob.read(ReadMode::Receive, Duration::ZERO);
    bob.world.change_rights(HQ, "plain", Revoke, "bob", "receive");
    bob.session.handle_view(bob.world.view(HQ).clone()).unwrap();
    let delivery = bob.session.handle_found(&read, Ok(vec![FOUND]));
    let Delivery::Fail(error, Some(_release)) = delivery else { panic!("{delivery:?}") };
    assert_eq!(error.kind(), ErrorKind::AccessDenied);
}

#[test]
fn what_a_closed_reader_found_is_not_given_to_a_new_one_with_its_handle() {
    let mut bob = Bob::new();
    let read = bob.read(ReadMode::Receive, Duration::ZERO);
    bob.begin_close();
    bob.session.handle_decided(Ok(()));
    bob.begin_open(0);
    bob.session.handle_opened(Ok(()));
    let delivery = bob.session.handle_found(&read, Ok(vec![FOUND]));
    let Delivery::Fail(error, None) = delivery else { panic!("{delivery:?}") };
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}

#[test]
fn a_peek_whose_message_has_left_starts_over_but_a_receive_fails() {
    let mut bob = Bob::new();
    let mut find_gone = |mode| {
        let mut read = bob.read(mode, Duration::MAX);
        bob.session.handle_found(&read, Ok(vec![FOUND]));
        bob.session.handle_loaded(&mut read, &[(FOUND.0, None)])
    };
    assert!(matches!(find_gone(ReadMode::Peek), Ok(Progress::ReadAgain(()))));
    assert_eq!(find_gone(ReadMode::Receive).unwrap_err().kind(), ErrorKind::QueueDeleted);
}

#[test]
fn a_reader_that_is_half_opened_or_half_closed_is_closed_with_its_session() {
    let mut bob = Bob::new();
    bob.begin_open(1);
    let lost = Parting::Lost { beside_others: false };
    assert_eq!(bob.partings(Ending::Lost), [lost, Parting::Closed]);

    let mut bob = Bob::new();
    bob.begin_close();
    assert_eq!(bob.partings(Ending::Lost), [Parting::Closed]);
}

#[test]
fn sends_that_arrive_together_are_one_job_which_no_call_or_closing_overtakes() {
    let mut bob = Bob::new();
    (0..3).for_each(|_| bob.send());
    let outputs = bob.request(Request::call(&call::Ping {}));
    let [Output::Submit(submission), Output::Call(..)] = &outputs[..] else {
        panic!("{outputs:?}")
    };
    assert_eq!(submission.ids, [2, 3, 4]);
    assert!(bob.batcher.flush().is_none());

    bob.send();
    assert!(matches!(bob.begin_close()[..], [Output::Submit(_), Output::Decide(_)]));
}

#[test]
fn a_job_uses_credit_for_each_request_but_never_more_than_there_is() {
    let mut bob = Bob::new();
    for (sends, credit) in [(3, 3), (CREDIT + 1, CREDIT)] {
        (0..sends).for_each(|_| bob.send());
        assert_eq!(Output::<()>::Submit(bob.batcher.flush().unwrap()).credit(), credit);
    }
}

#[test]
fn waiting_reads_use_no_credit_and_have_a_limit_of_their_own() {
    let mut bob = Bob::new();
    assert_eq!(bob.try_read(ReadMode::Receive, Duration::ZERO).credit(), 1);
    let mut first = bob.read(ReadMode::Receive, Duration::MAX);
    for _ in 1..limits::WAITS_PER_CONNECTION {
        assert_eq!(bob.try_read(ReadMode::Receive, Duration::MAX).credit(), 0);
    }
    let one_more = bob.try_read(ReadMode::Receive, Duration::MAX);
    let Output::Reply(_, Reply::Failed(error)) = one_more else { panic!("{one_more:?}") };
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);

    // An answer frees its place, even one that has no messages.
    bob.session.handle_found(&first, Ok(Vec::new()));
    bob.session.handle_loaded(&mut first, &[]).unwrap();
    bob.read(ReadMode::Receive, Duration::MAX);
}
