use std::{
    net::Ipv4Addr,
    sync::{Arc, mpsc},
    time::Duration,
};

use postroad_client::front_door::{Computer, Console, Progress};
use postroad_core::pipeline::Pace;
use postroad_model::User;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::{LocalLog, Node, Settings};

const PATIENCE: Duration = Duration::from_secs(60);

async fn started() -> (Node, TempDir) {
    let data = tempfile::tempdir().unwrap();
    let settings = Settings {
        name: Some("hq".into()),
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        ..Settings::new(data.path().join("hq"))
    };
    (Node::start(settings).await.unwrap(), data)
}

async fn assert_fails_with(node: Node, words: &str) {
    let error = timeout(PATIENCE, node.failed()).await.unwrap();
    assert!(error.message().contains(words), "{error}");
    node.stop().await;
}

#[tokio::test]
async fn the_end_of_the_computer_actor_stops_the_computer() {
    let (node, _data) = started().await;
    node.run().unwrap().health.mailboxes.computer().kill();
    assert_fails_with(node, "computer actor").await;
}

#[tokio::test]
async fn a_panic_on_the_writer_thread_stops_the_computer() {
    let (node, _data) = started().await;
    node.run().unwrap().health.writer.submit(Vec::new(), Pace::Prompt, |_| panic!("planted"));
    assert_fails_with(node, "the writer met a broken invariant").await;
}

struct Panicking;

impl Actor for Panicking {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<()>, (): (), (): &mut ()) -> Result<(), ActorProcessingErr> {
        panic!("planted")
    }
}

#[tokio::test]
async fn a_panic_in_a_supervised_actor_stops_the_computer() {
    let (node, _data) = started().await;
    let supervisor = node.run().unwrap().health.mailboxes.computer().get_cell();
    let (actor, _) = Actor::spawn_linked(None, Panicking, (), supervisor).await.unwrap();
    actor.send_message(()).unwrap();
    assert_fails_with(node, "a queue met a broken invariant (planted)").await;
}

/// Every part of a run holds one of the host's fields, or one of the run's tables.
#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_run_holds_nothing() {
    let (node, _data) = started().await;
    let client = node.client(&User::new(User::ADMIN, "hq").unwrap()).await.unwrap();
    for queue in ["first", "second"] {
        client.create_queue(queue, Default::default()).await.unwrap();
        client.send(queue, "a message").await.unwrap();
        let run = node.run().unwrap();
        let (mailboxes, links, plugins) = (
            Arc::downgrade(&run.metrics.mailboxes),
            Arc::downgrade(&run.metrics.links),
            Arc::downgrade(&run.metrics.asker),
        );
        drop(run);
        node.drop_run().await;
        let host = &node.host;
        let others = || {
            [
                Arc::strong_count(&host.keyring()) - 2,
                Arc::strong_count(&host.store.get().unwrap()) - 2,
                Arc::strong_count(&host.clock) - 1,
                Arc::strong_count(&host.status) - 1,
                Arc::strong_count(&host.telemetry) - 1,
                mailboxes.strong_count(),
                links.strong_count(),
                plugins.strong_count(),
            ]
        };
        let released = async {
            while others() != [0; 8] {
                sleep(Duration::from_millis(5)).await;
            }
        };
        assert!(timeout(PATIENCE, released).await.is_ok(), "{:?}", others());
        node.start_run(LocalLog::start).await.unwrap();
        // The client may not have seen yet that its session has ended.
        client.status().await.ok();
    }
    node.stop().await;
}

#[tokio::test]
async fn a_position_is_told_only_once_all_earlier_commits_are_safe() {
    let ((node, _data), (release, held)) = (started().await, mpsc::channel::<()>());
    let writer = node.run().unwrap().health.writer.clone();
    writer.submit(Vec::new(), Pace::Prompt, move |_| held.recv().unwrap());
    let user = User::new(User::SRMP, "hq").unwrap();
    let early = timeout(Duration::from_millis(200), node.progress(&user, "till")).await;
    release.send(()).unwrap();
    assert!(early.is_err());
    assert_eq!(node.progress(&user, "till").await, Ok(Progress::default()));
    node.stop().await;
}

struct SignOuts(mpsc::Sender<()>);

impl Console for SignOuts {
    fn link(&self, _: &User) -> String {
        String::new()
    }

    fn sign_out_everywhere(&self, _: &str) {}

    fn sign_out_everyone(&self) {
        self.0.send(()).unwrap();
    }
}

#[tokio::test]
async fn no_console_session_lasts_into_the_next_run() {
    let ((node, _data), (told, sign_outs)) = (started().await, mpsc::channel());
    node.offer_console(Arc::new(SignOuts(told)));
    node.start_run(LocalLog::start).await.unwrap();
    assert_eq!(sign_outs.try_iter().count(), 1);
    node.stop().await;
}
