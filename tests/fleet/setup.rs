//! The set-up on running computers, through the Rust client.

use std::fs;

use postroad_client::{
    ApplyOptions, ErrorKind, FleetComputer, PluginOptions, QueueOptions, Right, Setup, SetupGroup,
    SetupPlan, SetupPlugin, SetupQueue, SetupState, SetupTopic,
};
use serde_json::json;

use crate::{plugins::BUILT, support::*};

fn group(computers: &str) -> SetupGroup {
    SetupGroup::new([computers.parse().unwrap()])
}

fn queue(name: &str) -> SetupQueue {
    SetupQueue::new(name, QueueOptions::new())
}

async fn apply<const N: usize>(holder: &Computer, groups: [SetupGroup; N]) -> SetupPlan {
    holder.client().await.apply_setup(&Setup::new(groups), ApplyOptions::new()).await.unwrap()
}

async fn row(holder: &Computer, name: &str) -> FleetComputer {
    let rows = holder.client().await.fleet_status().await.unwrap().computers;
    rows.into_iter().find(|row| row.computer == name).unwrap()
}

async fn await_row(
    holder: &Computer,
    name: &str,
    holds: impl Fn(&FleetComputer) -> bool,
) -> FleetComputer {
    wait_for_async(&format!("the status of {name}"), async || {
        Some(row(holder, name).await).filter(&holds)
    })
    .await
}

async fn await_applied(holder: &Computer, name: &str, version: u64) -> FleetComputer {
    await_row(holder, name, |row| (row.state, row.version) == (SetupState::Applied, version)).await
}

/// In both directions, on all of a computer's links.
fn traffic(computer: &Computer) -> u64 {
    let links = computer.json("link list");
    links
        .iter()
        .flat_map(|link| ["bytes_sent", "bytes_received"].map(|it| link[it].as_u64().unwrap()))
        .sum()
}

/// `hq`, the router `north`, and `shop` behind that, which has the tag `north`.
fn line() -> [Computer; 3] {
    let hq = Computer::alone();
    let north = hq.invite("north", "--router").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &north]);
    let shop = hq.invite("shop", "--tag north").flags("--via north").started();
    Computer::await_cluster(&[&hq, &north, &shop]);
    [hq, north, shop]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shop_is_set_up_before_it_takes_messages_however_it_comes_back() {
    let [hq, north, shop] = line();
    shop.stop();
    north.stop();
    let transactional = QueueOptions::new().transactional(true);
    let prices = SetupQueue::new("prices", transactional.clone()).subscribe("prices@hq");
    let shops = group("tag:north").user("till").queue(prices.grant("till", &[Right::Receive]));
    let office = group("hq").topic(SetupTopic::new("prices", transactional));
    apply(&hq, [office.clone(), shops.clone().queue(queue("notes"))]).await;
    hq.send("prices cheaper --transactional");
    hq.send("notes@shop hello");
    let away = await_row(&hq, "shop", |row| !row.reachable).await;
    assert_eq!((away.state, away.version), (SetupState::Pending, 0));

    shop.start();
    north.start();
    await_applied(&hq, "shop", 1).await;
    assert_eq!(
        [shop.receive("prices"), shop.receive("notes")].map(|it| it["text"].clone()),
        ["cheaper", "hello"]
    );
    shop.run("user token till");
    let acts = shop.json("audit");
    let applied = acts.iter().find(|act| act["action"] == "setup_apply").unwrap();
    assert_has(applied, json!({ "user": "admin@hq", "computer": "shop" }));
    assert!(column(&hq.json("audit"), "action").contains(&"apply"));

    shop.run("queue set notes --quota 1MiB");
    let drifted = await_row(&hq, "shop", |row| !row.drift.is_empty()).await;
    assert_says(&drifted.drift[0], &["queue notes", "quota"]);
    let stock = SetupQueue::new("stock", QueueOptions::new().transactional(true));
    hq.await_drained();
    let before = traffic(&shop);
    apply(&hq, [office, shops.queue(queue("notes")).queue(stock)]).await;
    assert_eq!(await_applied(&hq, "shop", 2).await.drift, [""; 0]);
    let cost = traffic(&shop) - before;
    println!("the change cost the shop {cost} bytes");
    assert!(cost < 4096, "{cost}");

    shop.kill();
    let second = hq.invite("shop", "--replace").flags("--via north");
    assert_eq!(row(&hq, "shop").await.state, SetupState::Pending);
    hq.send("prices dearer --transactional");
    second.start();
    assert_eq!(second.receive("prices")["text"], "dearer");
    await_applied(&hq, "shop", 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prune_deletes_only_the_messages_that_its_plan_showed() {
    let Chain { a, r, b } = Chain::start();
    let journaled = SetupQueue::new("old", QueueOptions::new().journal(true));
    apply(&r, [group("*").queue(journaled)]).await;
    for shop in [&a, &b] {
        await_applied(&r, &shop.name, 1).await;
        shop.send("old kept");
    }
    a.receive("old");
    b.stop();
    await_row(&r, "b", |row| !row.reachable && row.last_seen_at.is_some()).await;

    let (client, nothing, prune) =
        (r.client().await, Setup::default(), ApplyOptions::new().prune(true));
    let plan = client.plan_setup(&nothing, prune.clone()).await.unwrap();
    let held = Vec::from_iter(plan.held.iter().map(|it| (&*it.computer, &*it.queue, it.messages)));
    assert_eq!((held, &plan.unasked[..]), (vec![("a", "old", 1)], &["b".to_owned()][..]));
    client.apply_setup(&nothing, prune.confirmed(&plan)).await.unwrap();
    await_applied(&r, "a", 2).await;
    a.refuses("queue show old", "queue_not_found");
    b.start();
    assert_eq!(await_applied(&r, "b", 2).await.kept, ["old"]);
    assert_eq!(b.depth("old"), 1);

    let refused = a.client().await.apply_setup(&nothing, ApplyOptions::new().reapply(true)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::UnsupportedOperation);
    let from_a_shop = a.client().await.on("r").await.unwrap();
    let refused = from_a_shop.apply_setup(&nothing, ApplyOptions::new().reapply(true)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(from_a_shop.fleet_status().await.unwrap_err().kind(), ErrorKind::AccessDenied);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_crosses_each_link_once_and_judges_the_first_arrival() {
    let file = fs::read(BUILT.iter().find(|it| it.ends_with("audit-copy.wasm")).unwrap()).unwrap();
    let size = file.len() as u64;
    let [hq, north, shop] = line();
    let client = hq.client().await;
    let copying = |options: PluginOptions| {
        let plugin =
            SetupPlugin::new("copy", SetupPlugin::digest(&file), options.set("on", "arrival"));
        group("shop")
            .queue(queue("orders"))
            .queue(queue("first"))
            .queue(queue("second"))
            .plugin(plugin)
    };
    let to = |name: &str| copying(PluginOptions::new().set("queue", name));
    let plan = client.plan_setup(&Setup::new([to("first")]), ApplyOptions::new()).await.unwrap();
    assert_eq!(plan.missing_plugins, [client.upload_setup_plugin(&file).await.unwrap()]);
    let no_queue = Setup::new([copying(PluginOptions::new())]);
    let refused = client.apply_setup(&no_queue, ApplyOptions::new()).await.unwrap_err();
    assert_says(refused.message(), &["plugin copy", "queue"]);

    let before = [&hq, &shop].map(traffic);
    for (version, name) in [(1, "first"), (2, "second")] {
        apply(&hq, [to(name)]).await;
        hq.send(&format!("orders@shop {name}"));
        assert_eq!(shop.receive(name)["text"], name);
        await_applied(&hq, "shop", version).await;
    }
    for (computer, before) in [&hq, &shop].into_iter().zip(before) {
        let cost = traffic(computer) - before;
        assert!((size..2 * size).contains(&cost), "{cost} bytes for a file of {size}");
    }
    assert_eq!(north.json("plugin list").len(), 0);
    shop.run("plugin unload copy");
    assert_eq!(
        await_row(&hq, "shop", |row| !row.drift.is_empty()).await.drift,
        ["plugin copy was removed"]
    );
    client
        .apply_setup(&client.export_setup().await.unwrap(), ApplyOptions::new().reapply(true))
        .await
        .unwrap();
    await_applied(&hq, "shop", 3).await;
    assert_eq!(column(&shop.json("plugin list"), "name"), ["copy"]);

    let (on_north, sha256) = (north.client().await, SetupPlugin::digest(&file));
    assert!(on_north.download_setup_plugin(&sha256).await.unwrap() == file);
    apply(&hq, []).await;
    await_applied(&hq, "shop", 4).await;
    assert_eq!(shop.json("plugin list").len(), 0);
    assert_eq!(
        on_north.download_setup_plugin(&sha256).await.unwrap_err().kind(),
        ErrorKind::PluginNotFound
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_holder_catches_up_and_hears_the_statuses_again() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    apply(&hq, [group("*").queue(queue("first"))]).await;
    hq.run("backup backup");
    apply(&hq, [group("*").queue(queue("second"))]).await;
    await_applied(&hq, "shop", 2).await;
    hq.stop();
    fs::remove_dir_all(hq.data()).unwrap();
    hq.run("restore backup");
    hq.start();
    await_applied(&hq, "shop", 2).await;
    for computer in [&hq, &shop] {
        computer.send("second there");
        computer.refuses("queue show first", "queue_not_found");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_leader_knows_what_the_set_up_manages() {
    let replicas = Replicas::three();
    let first = replicas.leader();
    apply(first, [group("hq").queue(queue("old"))]).await;
    first.kill();
    let second = replicas.leader();
    await_applied(second, "hq", 1).await;
    apply(second, [group("hq").queue(queue("new"))]).await;
    second.send("new there");
    second.refuses("queue show old", "queue_not_found");
}
