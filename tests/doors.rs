//! Front doors in one process with a computer whose run ends, and is followed by another.

use std::{net::Ipv4Addr, path::Path, sync::Arc};

use futures_util::FutureExt;
use postroad_client::{Client, QueueOptions, Right, User, front_door::Computer};
use postroad_node::{LocalLog, Node, Settings};
use tokio::{net::TcpListener, runtime::Runtime, time::timeout};

use crate::{
    http::{WEB, fails, succeeds},
    srmp_sender::{Letter, post},
    support::{PATIENCE, scratch, wait_until},
};

async fn started(directory: &Path) -> Arc<Node> {
    let mut settings = Settings::new(directory.join("hq"));
    (settings.name, settings.listen) = (Some("hq".into()), (Ipv4Addr::LOCALHOST, 0).into());
    Arc::new(Node::start(settings).await.unwrap())
}

async fn admin(node: &Node) -> Client {
    node.client(&User::new(User::ADMIN, "hq").unwrap()).await.unwrap()
}

async fn listener() -> TcpListener {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap()
}

#[test]
fn http_and_srmp_say_try_again_between_two_runs_and_then_go_on() {
    let (runtime, directory) = (Runtime::new().unwrap(), scratch());
    let (node, token, http, srmp) = runtime.block_on(async {
        let node = started(directory.path()).await;
        let admin = admin(&node).await;
        admin.create_queue("paid", QueueOptions::new().transactional(true)).await.unwrap();
        admin.grant("paid", User::SRMP, &[Right::Send]).await.unwrap();
        let (for_http, for_srmp) = (listener().await, listener().await);
        let (http, srmp) = (for_http.local_addr().unwrap(), for_srmp.local_addr().unwrap());
        let web = postroad_http::Server::new(http, Default::default()).unwrap();
        tokio::spawn(web.start(for_http, http, node.clone(), node.clone()).1);
        let gateway = postroad_srmp::Server::new(Default::default()).unwrap();
        tokio::spawn(gateway.start(for_srmp, node.clone()).await.unwrap());
        (node, admin.new_token(User::ADMIN).await.unwrap(), http, srmp)
    });
    let get = |path: &str| WEB.get(format!("http://{http}/{path}")).bearer_auth(&token);
    let status = |path: &str| get(path).send().unwrap().status().as_u16();
    let pay = |position: u32| {
        post(srmp, "", &Letter::new("paid", position).in_stream(7, position.into(), "").entity()).0
    };
    assert_eq!((pay(1), status("v1/queues/paid")), (200, 200));

    runtime.block_on(node.drop_run());
    fails(get("v1/queues/paid"), 503, "service_unavailable");
    assert_eq!(["healthz", "readyz", "metrics"].map(status), [200, 503, 200]);
    assert_eq!(pay(2), 503);

    runtime.block_on(node.start_run(LocalLog::start)).unwrap();
    assert_eq!([1, 3, 2].map(pay), [200; 3]);
    wait_until("the API to reach the new run", || status("v1/queues/paid") == 200);
    assert_eq!(succeeds(get("v1/queues/paid"))["messages"], 2);
    runtime.block_on(node.stop());
}

#[tokio::test]
async fn a_token_shown_to_one_run_holds_until_a_later_one_revokes_it() {
    let directory = scratch();
    let node = started(directory.path()).await;
    let token = admin(&node).await.new_token(User::ADMIN).await.unwrap();
    let mut revoked = node.authenticate(&token, None).await.unwrap().unwrap().revoked;
    assert_eq!((&mut revoked).now_or_never(), None);
    node.drop_run().await;
    assert_eq!((&mut revoked).now_or_never(), None);
    node.start_run(LocalLog::start).await.unwrap();
    assert_eq!((&mut revoked).now_or_never(), None);

    admin(&node).await.revoke_tokens(User::ADMIN).await.unwrap();
    timeout(PATIENCE, revoked).await.unwrap();
    let refusal = node.authenticate(&token, None).await.err().unwrap();
    assert!(refusal.message().contains("revoked"), "{refusal}");
    node.stop().await;
}
