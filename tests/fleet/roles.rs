//! Roles over the whole cluster.

use std::{path::PathBuf, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_client::{Client, ErrorKind, Identity, NO_WAIT, Result, Select};
use postroad_protocol::{
    Greeting, LinkPacket, MAX_FRAME_BYTES, Secret, Signed, TunnelRequest, call::HoldAuthority,
};
use postroad_transport::{read_one, write_one};
use serde_json::{Value, json};

use super::authority::holders;
use crate::{
    http::{Api, fails},
    support::{
        peer::{Impostor, id_of},
        *,
    },
};

/// Someone with a profile of `ann@r`, and no data directory.
struct Laptop(PathBuf);

impl Laptop {
    fn with_role(Chain { a, r, b }: &Chain, role: &str) -> Self {
        let laptop = Self(r.add_user("ann"));
        r.run(&format!("role grant ann {role}"));
        for shop in [a, b] {
            eventually(|| column(&shop.json("role list"), "role").join(" "), role);
        }
        laptop
    }

    fn command(&self, arguments: &str) -> Command {
        postroad(arguments).arg("--profile").arg(&self.0)
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Vec<Value> {
        self.command(arguments).json()
    }

    #[track_caller]
    fn is_denied(&self, commands: &[&str]) {
        commands.iter().for_each(|it| drop(self.command(it).fails(1, "access_denied")));
    }
}

fn lookup_of(message: &Value) -> String {
    message["lookup_id"].to_string().replace('"', "")
}

#[test]
fn a_viewer_sees_all_but_bodies_and_changes_nothing() {
    let chain = Chain::start();
    let Chain { a, r, b } = &chain;
    b.run("queue create orders");
    b.run("queue revoke orders * read");
    b.run("computer revoke * read");
    b.run("topic create news");
    let id = a.send("orders@b secret");
    a.send("missing@b secret --journal negative");
    b.await_messages("orders", 1);
    let ann = Laptop::with_role(&chain, "viewer");

    assert_eq!(ann.json("computer show --all-computers").len(), 3);
    assert_eq!(ann.json("queue show orders@b")[0]["messages"], 1);
    for list in ["outgoing list", "link list", "topic list", "role list", "health"] {
        ann.json(&format!("{list} --computer b"));
    }
    let trace = ann.command("trace --json").args(["--id", &id]).run().text();
    assert!(trace.contains("in_queue") && !trace.contains("secret"), "{trace}");
    ann.is_denied(&[
        "peek orders@b",
        "receive orders@b",
        "peek system:deadletter@a",
        "requeue system:deadletter@a --all",
        "outgoing pause orders@b --computer a",
        "role grant ann admin",
        "authority add a",
    ]);
    let api = Api::new(r, "ann");
    assert_eq!(api.call("GET queues/orders@b")["messages"], 1);
    fails(api.request("GET queues/orders@b/messages"), 403, "access_denied");

    b.run("queue deny orders ann@r read");
    ann.is_denied(&["queue show orders@b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_repairs_any_computer_without_seeing_what_is_in_its_queues() {
    let chain = Chain::start();
    let Chain { a, b, .. } = &chain;
    let (ann, till) = (Laptop::with_role(&chain, "operator"), Laptop(a.add_user("till")));
    b.run("queue create orders");

    ann.json("outgoing pause ordres@b --computer a");
    till.json("send ordres@b redirected");
    ann.json("outgoing redirect ordres@b orders@b --computer a");
    ann.json("outgoing resume ordres@b --computer a");
    assert_has(&b.receive("orders"), json!({ "text": "redirected", "sender": "till@a" }));

    for (queue, flags) in [("late", ""), ("never", "--to late@b")] {
        till.json(&format!("send {queue}@b {queue} --encrypt --journal negative"));
        a.await_messages("system:deadletter", 1);
        assert_eq!(ann.json("peek system:deadletter@a")[0]["text"], queue);
        ann.is_denied(&["receive system:deadletter@a"]);
        b.command("queue create late").output();
        ann.json(&format!("requeue system:deadletter@a --all {flags}"));
        assert_has(&b.receive("late"), json!({ "text": queue, "sender": "till@a" }));
    }

    b.send("orders secret --label private --encrypt --header card=1234");
    let lookup = lookup_of(&b.messages("orders")[0]);
    ann.json(&format!("move orders@b orders:held@b --lookup {lookup}"));
    ann.is_denied(&[
        "peek orders:held@b",
        "receive orders:held@b",
        "requeue orders:held@b --all --to late@b",
        "requeue orders:journal@b --all",
        "queue purge orders@b --yes",
        "queue set orders@b --retry-limit 1",
        "queue grant orders@b ann@r peek",
        "outgoing purge orders@b --yes --computer a",
        "user list --computer b",
        "plugin list --computer b",
        "role grant ann admin",
    ]);

    // The library, unlike the command, would show what a move holds, and can confirm it.
    let client = Client::from_profile(&ann.0, None).await.unwrap();
    let reader = client.open("orders:held@b").await.unwrap();
    let peeked = reader.peek(Select::First, NO_WAIT).await;
    assert_eq!(peeked.unwrap_err().kind(), ErrorKind::AccessDenied);
    let lookup = lookup_of(&b.messages("orders:held")[0]).parse().unwrap();
    let held = reader.hold_to_move(lookup).await.unwrap();
    assert_eq!((held.body().len(), held.label()), (0, ""));
    assert_eq!(held.confirm().await.unwrap_err().kind(), ErrorKind::AccessDenied);
    let held = reader.hold_to_move(lookup).await.unwrap();
    assert_eq!(held.reject().await.unwrap_err().kind(), ErrorKind::AccessDenied);

    assert_eq!(ann.json("requeue orders:held@b --all")[0]["requeued"], 1);
    let again = &b.messages("orders")[0];
    let same = json!({ "text": "secret", "label": "private", "sender": "admin@b", "headers": { "card": "1234" } });
    assert_has(again, same);

    b.run("queue deny orders ann@r peek");
    a.run("computer deny ann@r manage");
    let move_again = format!("move orders@b orders:held@b --lookup {}", lookup_of(again));
    ann.is_denied(&[&move_again, "outgoing pause orders@b --computer a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_ends_on_open_connections_and_with_its_user() {
    let chain = Chain::start();
    let Chain { r, b, .. } = &chain;
    let ann = Laptop::with_role(&chain, "admin");
    assert_eq!(ann.json("queue create orders --all-computers").len(), 3);
    b.run("queue create others");
    a_shops_user_gets_none(&chain, &ann);

    let client = Client::from_profile(&ann.0, None).await.unwrap();
    let reader = client.open("others@b").await.unwrap();
    let waiting =
        tokio::spawn(async move { reader.peek(Select::First, Duration::from_secs(600)).await });
    wait_until("the reader to open", || b.one("queue show others")["readers"] == 1);
    tokio::task::block_in_place(|| Api::new(r, "ann").call("DELETE roles/ann"));
    let ended = tokio::time::timeout(PATIENCE, waiting).await.unwrap().unwrap();
    assert_eq!(ended.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(
        client.on("b").await.unwrap().users().await.unwrap_err().kind(),
        ErrorKind::AccessDenied
    );

    tokio::task::block_in_place(|| {
        let api = Api::new(r, "admin");
        api.call_with("PUT roles/ann", json!({ "role": "admin" }));
        let granted = json!({ "user": "ann@r", "role": "admin", "granted_by": "admin@r" });
        assert_has(&api.call("GET roles")["roles"][0], granted);
    });
    eventually(|| b.json("role list").len(), 1);
    r.run("user remove ann");
    std::fs::remove_file(&ann.0).unwrap();
    Laptop(r.add_user("ann")).is_denied(&["user list", "user list --computer b"]);
    eventually(|| b.json("role list").len(), 0);
}

fn a_shops_user_gets_none(Chain { a, .. }: &Chain, admin: &Laptop) {
    a.add_user("till");
    let refusal = admin.command("role grant till@a viewer").fails(1, "unsupported_operation");
    assert_says(&refusal, &["does not hold the authority"]);
    a.refuses("role grant till admin", "unsupported_operation");
    a.refuses("role grant ann admin --computer r", "access_denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shop_with_its_own_key_gives_no_role_and_is_no_holders_user() {
    let chain = Chain::start();
    let Chain { a, r, b } = &chain;
    Laptop::with_role(&chain, "admin");
    r.add_user("bob");
    let since = r.client().await.users().await.unwrap().pop().unwrap().created_at;
    let handover = HoldAuthority { sealed_key: Secret("AAAA".into()), document: None };
    for (sender, kind) in [(a, ErrorKind::AccessDenied), (r, ErrorKind::InvalidCredentials)] {
        let on_b = sender.client().await.on("b").await.unwrap();
        assert_eq!(on_b.call(handover.clone()).await.unwrap_err().kind(), kind);
    }
    let (a_id, r_id) = (id_of(a), id_of(r));
    a.stop();
    let shop = Impostor::new(a);
    let mut link = shop.link(r).await;

    let grant =
        json!({ "role": "admin", "user_since": since, "term": 0, "by": "admin@r", "at": since });
    let claims = [
        (format!("holder/{a_id}"), json!({ "generations": [0] })),
        (format!("holder/{r_id}"), json!({ "generations": [] })),
        (format!("role/{r_id}/bob"), json!({ "grant": grant })),
    ];
    let certificate = STANDARD.encode(shop.keyring.certificate());
    let authors = ["00000000-0000-0000-0000-000000000000".to_owned(), a_id.to_string()];
    for (author, (kind, content)) in
        authors.iter().flat_map(|it| claims.iter().map(move |claim| (it, claim)))
    {
        let body =
            json!({ "id": author, "version": 9, "certificate": certificate, "content": content });
        let document = json!({ kind: body }).to_string();
        let signature =
            STANDARD.encode(shop.keyring.sign("directory document", document.as_bytes()));
        for part in (Signed { document, signature }).parts() {
            write_one(&mut link.directory.0, &LinkPacket::Document(part)).await.unwrap();
        }
    }
    // What it signs as itself is kept like any member's document. The last shows that all were read.
    let mut witness = Impostor::new(&r.invite("witness", "")).link(r).await;
    while !witness.next_document().await.document.contains(&format!(r#"/bob":{{"id":"{a_id}""#)) {}
    assert_eq!(holders(r), ["r"]);
    assert_eq!(column(&r.json("role list"), "user"), ["ann@r"]);

    for (claimed, known_as) in [("ann@r", None), ("ann", Some("ann@a"))] {
        let (send, receive) = link.connection.open_bi().await.unwrap();
        let mut stream = tokio::io::join(receive, send);
        write_one(&mut stream, &TunnelRequest { target: id_of(b), route: vec![] }).await.unwrap();
        read_one::<Result<Vec<String>>>(&mut stream, MAX_FRAME_BYTES).await.unwrap().unwrap();
        let (config, name) = shop.keyring.tls().tunnel_client(id_of(b));
        let mut stream =
            tokio_rustls::TlsConnector::from(config).connect(name, stream).await.unwrap();
        write_one(&mut stream, &Greeting { user: Some(claimed.into()), ..Greeting::default() })
            .await
            .unwrap();
        let welcome = read_one::<Result<Identity>>(&mut stream, MAX_FRAME_BYTES).await.unwrap();
        assert_eq!(welcome.ok().map(|it| it.user.to_string()).as_deref(), known_as);
    }
}
