//! The web console, in a real browser.

use serde_json::json;

use crate::{
    browser::Browser,
    http::{Api, WEB, fails, succeeds},
    support::{Chain, Computer, Replicas, assert_says, column, eventually},
};

fn link(computer: &Computer) -> String {
    computer.one("console")["url"].as_str().unwrap().to_owned()
}

fn signed_in(computer: &Computer) -> Browser {
    let mut browser = Browser::start();
    browser.open(&link(computer));
    browser.sees("main", &["Computers online"]);
    browser
}

#[test]
fn a_link_signs_in_once_and_its_session_can_be_ended() {
    let hq = Computer::alone();
    let sign_in = |link: &str| {
        WEB.post(hq.url("/console/sign-in")).bearer_auth(link.split_once("#ticket=").unwrap().1)
    };
    let identity = |token: &str| WEB.get(hq.url("/v1/identity")).bearer_auth(token);
    let token = |link: &str| succeeds(sign_in(link))["token"].as_str().unwrap().to_owned();

    let first = link(&hq);
    fails(identity(first.split_once('=').unwrap().1), 401, "invalid_credentials");
    let session = token(&first);
    assert_says(&fails(sign_in(&first), 401, "invalid_credentials"), &["postroad console"]);
    assert_eq!(succeeds(identity(&session))["user"], "admin@hq");
    succeeds(WEB.post(hq.url("/console/sign-out")).bearer_auth(&session));
    fails(identity(&session), 401, "invalid_credentials");

    let profile = hq.add_user("night");
    let night = || {
        let made = crate::support::postroad("console --profile").arg(&profile).json();
        made[0]["url"].as_str().unwrap().to_owned()
    };
    let (session, unused) = (token(&night()), night());
    assert_eq!(succeeds(identity(&session))["user"], "night@hq");
    hq.run("user revoke-tokens night");
    fails(identity(&session), 401, "invalid_credentials");
    fails(sign_in(&unused), 401, "invalid_credentials");
}

#[test]
fn many_queues_are_shown_a_page_at_a_time_and_many_destinations_are_counted() {
    let hq = Computer::alone();
    let api = Api::new(&hq, "admin");
    (0..203).for_each(|number| drop(api.call(&format!("PUT queues/q{number:03}"))));
    for part in 0..11 {
        let list: Vec<String> = (0..50).map(|number| format!("q{number}@shop{part}")).collect();
        api.call_with(&format!("POST queues/{}/messages", list.join(",")), json!({ "text": "x" }));
    }
    let mut browser = signed_in(&hq);
    browser.press("hq");
    assert!(!browser.sees("main", &["q199", "And 50 more", "Dead letters"]).contains("q200"));
    browser.press("Next");
    assert!(!browser.sees("main", &["q200", "q202"]).contains("q199"));
    browser.press("First");
    browser.sees("main", &["q000"]);
}

#[test]
fn a_queue_is_created_browsed_and_purged_by_keyboard() {
    let hq = Computer::alone();
    let mut browser = signed_in(&hq);
    browser.press("hq");
    browser.press("New queue");
    browser.fill("Name", "orders");
    browser.press("Create");
    browser.sees("#notice", &["Created"]);
    let lines: String = (1..=60).map(|number| format!("order {number:02}\n")).collect();
    hq.command("send orders --lines").stdin(lines).run();
    browser.sees("main table", &["60"]);
    assert!(!browser.sees("main", &["Links"]).contains("Replicas"));
    browser.screenshot("computer");

    browser.press("orders");
    assert!(!browser.sees("table", &["order 01", "order 15"]).contains("order 16"));
    browser.press("Next");
    browser.sees("table", &["order 16", "order 30"]);
    browser.press("Last");
    browser.sees("table", &["order 46", "order 60"]);
    browser.press("Previous");
    browser.sees("table", &["order 31", "order 45"]);
    browser.press("order 32");
    browser.sees("aside", &["order 32", "admin@hq"]);
    browser.press("Hex");
    browser.sees("aside pre", &["6f 72 64 65 72 20 33 32", "order 32"]);
    browser.screenshot("queue");
    browser.press("Move");
    browser.sees("dialog", &["Subqueue"]);
    browser.press("Move");
    browser.sees("main", &["Subqueue poison"]);
    assert_eq!(column(&hq.messages("orders:poison"), "text"), ["order 32"]);

    browser.press("Purge");
    browser.sees("dialog", &["59 messages"]);
    browser.screenshot("purge");
    browser.key("Enter", "\r", 13);
    eventually(|| browser.evaluate("document.querySelectorAll('dialog').length"), 0);
    assert_eq!(hq.depth("orders"), 59);
    browser.press("Purge");
    browser.sees("dialog", &["59 messages"]);
    browser.press("Purge");
    browser.sees("#notice", &["Purged"]);
    assert_eq!(hq.depth("orders"), 0);

    let (label, body) = ("<img src=x>\u{202E}exe", "<script>alert(1)</script>\u{1b}[2J");
    browser.press("First");
    browser.press("Send a test message");
    browser.fill("Label", label);
    browser.fill("Body", body);
    browser.press("Send");
    browser.sees("aside", &[r"<img src=x>\u{202e}exe", r"<script>alert(1)</script>\u{1b}[2J"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main script').length"), 0);
    crate::support::assert_has(&hq.one("peek orders"), json!({ "label": label, "text": body }));

    browser.press("Sign out");
    browser.sees("main", &["Sign in", "postroad console"]);
    browser.screenshot("sign-in");
}

#[test]
fn a_stuck_shop_stands_out_and_its_messages_are_rescued() {
    let Chain { a, r, b } = Chain::start();
    b.stop();
    a.send("orders@b 'for b'");
    a.send("orders@nowhere mistyped");
    let mut browser = signed_in(&r);
    browser.sees(".tile.bad", &["b", "offline"]);
    browser.sees("section", &[r"Waiting for nowhere\private$\orders", r"b\private$\orders"]);
    browser.screenshot("cluster");

    browser.open(&r.url("/#/computer/r"));
    browser.sees("tr[data-key=a]", &["up", "UDP", "KiB"]);
    browser.sees("tr[data-key=b]", &["down", "was stopped", "KiB"]);
    browser.screenshot("links");

    browser.open(&r.url("/#/computer/a"));
    let state = |destination: &str| {
        let mut outgoing = a.json("outgoing list").into_iter();
        outgoing.find(|queue| queue["destination"] == destination).unwrap()["state"].clone()
    };
    browser.sees("main", &[r"nowhere\private$\orders"]);
    browser.press("Pause");
    eventually(|| state(r"nowhere\private$\orders"), "paused");
    browser.press("Resume");
    eventually(|| state(r"nowhere\private$\orders"), "waiting");
    browser.press("Dark");
    browser.screenshot("outgoing");
    browser.press("Redirect");
    browser.fill("New destination", "orders@r");
    browser.press("Redirect");
    a.await_messages("system:deadletter", 1);

    browser.press("Dead letters");
    browser.sees("aside", &["mistyped", "nack_bad_dst_q"]);
    browser.screenshot("dead-letters");
    r.run("queue create orders");
    browser.press("Requeue all");
    browser.sees("dialog", &["1 message"]);
    browser.press("Requeue");
    assert_eq!(r.receive("orders")["text"], "mistyped");
}

#[test]
fn a_message_is_found_by_its_id_and_its_path_is_drawn() {
    let Chain { a, r, b } = Chain::start();
    a.run("queue create reports --report");
    a.run("computer set --report-queue reports");
    b.run("queue create orders");
    let id = a.send("orders@b apples --trace --journal positive");
    a.await_messages("reports", 4);

    let mut browser = signed_in(&r);
    browser.key("/", "/", 191);
    browser.call("Input.insertText", json!({ "text": id }));
    browser.key("Enter", "\r", 13);
    let path = browser.sees(".chain", &["Sent", "Left for r", "Left for b", "Now in orders"]);
    let stops: Vec<_> = path.lines().filter(|line| line.len() == 1).collect();
    assert_eq!(stops, ["a", "r", "b"]);
    browser.sees("section", &["Computer journal"]);
    browser.screenshot("path");
    browser.press("orders");
    browser.sees("aside", &["apples", &id]);
    browser.press("Route");
    browser.sees("main", &["A message would arrive", "Would store it"]);
    browser.screenshot("route");

    browser.open(&r.url("/#/message/nonsense"));
    browser.sees("main", &["is not a message id"]);
}

#[test]
fn among_two_hundred_shops_the_offline_one_comes_first() {
    let hq = Computer::alone();
    let mut browser = signed_in(&hq);
    // The real answer about one computer is the pattern for an answer about many.
    browser.evaluate(
        r#"{
            const ask = fetch;
            fetch = async (...request) => {
                const { surveys: [hq] } = await (await ask(...request)).json();
                const shops = Array.from({ length: 200 }, (_, n) => ({ ...hq, computer: {
                    ...hq.computer, name: `shop${n + 1}`, router: false, via: ["hq"], reachable: n !== 136,
                } }));
                hq.computer.connected_to = shops.flatMap(({ computer }) => computer.reachable ? computer.name : []);
                return Response.json({ surveys: [hq, ...shops] });
            };
        }"#,
    );
    browser.sees("main", &["200 of 201"]);
    browser.sees(".group .tile", &["shop137", "offline"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('.tile.small').length"), 199);
    assert_eq!(
        browser.evaluate("document.querySelector('.map text').textContent"),
        "199 of 200 up"
    );
    browser.screenshot("crowd");
}

/// A link that was made through one replica, for the console of another.
fn link_through(maker: &Computer, replica: &Computer) -> String {
    maker.one(&format!("console --url {}", replica.url("/")))["url"].as_str().unwrap().to_owned()
}

#[test]
fn a_sign_in_through_one_replica_works_through_the_others() {
    let replicas = Replicas::three();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    let link = link(third);
    let ticket = link.split_once("#ticket=").unwrap().1;
    let answer = succeeds(WEB.post(second.url("/console/sign-in")).bearer_auth(ticket));
    let token = answer["token"].as_str().unwrap();
    let identity = |replica: &Computer| WEB.get(replica.url("/v1/identity")).bearer_auth(token);
    for replica in [hq, second, third] {
        assert_eq!(succeeds(identity(replica))["user"], "admin@hq");
    }
    succeeds(WEB.post(third.url("/console/sign-out")).bearer_auth(token));
    fails(identity(second), 401, "invalid_credentials");
}

#[test]
fn replicas_are_shown_through_a_change_of_leader_and_the_loss_of_the_majority() {
    let replicas = Replicas::three();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    let token = Api::new(hq, "admin").token;
    let leader_and_term = || {
        let leader = third.json("replica list").into_iter().find(|row| row["role"] == "leader");
        leader.map(|row| (row["name"].as_str().unwrap().to_owned(), row["term"].as_u64().unwrap()))
    };
    let mut browser = Browser::start();
    browser.open(&link_through(hq, third));
    browser.press("hq");
    let (_, first_term) = leader_and_term().unwrap();
    browser.sees("tr[data-key=hq]", &["leader", &format!("elected in term {first_term}")]);
    browser.sees("tr[data-key=hq-3]", &["follower", "this page", "reachable"]);
    assert!(!browser.sees("tr[data-key=hq-2]", &["follower"]).contains("this page"));

    hq.kill();
    browser.sees("main", &["Your session has ended", "another replica takes the lead"]);
    browser.screenshot("leader-changed");
    browser.fill("Or use a token", &token);
    browser.press("Sign in");
    browser.sees("tr[data-key=hq]", &["follower", "unreachable"]);
    let (leader, term) = leader_and_term().unwrap();
    assert!(term > first_term);
    browser.sees(&format!("tr[data-key={leader}]"), &[&format!("elected in term {term}")]);
    browser.screenshot("replicas");
    browser.press("Cluster");
    browser.sees(".tile.warn", &["hq", "1 replica down"]);
    browser.sees("section", &["Replica hq is down"]);
    browser.screenshot("replica-down");

    second.kill();
    browser.sees("#trouble", &["out of date", "no majority"]);
    browser.call("Page.reload", json!({}));
    browser.sees("main", &["Waiting for the computer", "no majority"]);
    browser.screenshot("no-quorum");
    hq.start();
    browser.sees("main", &["Computers online"]);
}

#[test]
fn a_topic_is_created_subscribed_to_and_shows_who_is_behind() {
    let Chain { a: _a, r, b } = Chain::start();
    r.run("queue create all");
    b.run("queue create prices");
    let mut browser = signed_in(&r);
    browser.open(&r.url("/#/computer/r"));
    browser.press("New topic");
    browser.fill("Name", "news");
    browser.press("Create");
    browser.press("news");
    browser.sees("main", &["DL=", "None yet"]);

    browser.press("Subscribe a queue");
    browser.fill("Queue", "all");
    browser.fill("Headers must fit", "region");
    browser.press("Subscribe");
    browser.sees("dialog", &["has no ="]);
    browser.screenshot("subscribe");
    browser.fill("Headers must fit", "<b>region</b>=<img src=x>*");
    browser.press("Subscribe");
    browser.sees("tbody", &[r"r\private$\all", "<b>region</b> is <img src=x>*", "up to date"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);

    b.stop();
    browser.press("Subscribe a queue");
    browser.fill("Queue", "prices@b");
    browser.fill("Discard copies", "0.001");
    browser.press("Subscribe");
    browser.sees("#notice", &["could not be checked"]);
    for _ in 0..3 {
        r.send(&format!("news {}", "x".repeat(600)));
    }
    browser.sees("tbody tr", &[r"b\private$\prices", "Everything", "behind", "1.0 KiB"]);
    browser.sees(".figures", &["Behind\n1", "Copies discarded\n2"]);
    browser.screenshot("topic");

    browser.press("Unsubscribe");
    browser.sees("dialog", &[r"r\private$\all"]);
    browser.press("Unsubscribe");
    browser.sees(".figures", &["Subscribers\n1"]);
    browser.open(&r.url("/#/computer/r"));
    browser.sees("main", &["Topics", "news"]);
    browser.screenshot("topics");
    // A link to a destination does not know that it is a topic.
    browser.open(&r.url("/#/queue/news"));
    browser.sees("h1", &["news", "topic"]);
    browser.press("Delete");
    browser.sees("dialog", &["1 subscription"]);
    browser.press("Delete");
    browser.sees("#notice", &["Deleted"]);
    assert_eq!(Api::new(&r, "admin").call("GET topics")["topics"], json!([]));
}

#[test]
fn the_path_of_a_published_message_branches_for_each_copy() {
    let Chain { a, r, b } = Chain::start();
    let api = Api::new(&r, "admin");
    for line in ["topics/news", "queues/all", "queues/prices@b"] {
        api.call(&format!("PUT {line}"));
    }
    for queue in ["all", "prices@b"] {
        api.call(&format!("PUT topics/news/subscribers/{queue}"));
    }
    let id = a.send("news@r apples --trace");
    b.await_messages("prices", 1);
    r.await_drained();

    let mut browser = signed_in(&r);
    browser.open(&r.url(&format!("/#/message/{}", id.replace('\\', "%5C"))));
    let copy = browser.sees(".branch", &[r"Copy for b\private$\prices", "Left for b", "Now in"]);
    assert!(copy.find("Copied").unwrap() < copy.find("Left for b").unwrap(), "{copy}");
    let stops = "[...document.querySelectorAll('.chain')].map((it) =>
        [...it.querySelectorAll('h2')].map((name) => name.innerText).join())";
    assert_eq!(browser.evaluate(stops), json!(["a,r", "r,b", "r"]));
    browser.screenshot("branches");
    browser.press("prices");
    browser.sees("aside", &["apples", "Publisher", "admin@a"]);
    browser.press(r"r\private$\news");
    browser.sees("main", &["Subscribers"]);
}

#[test]
fn a_message_is_sent_with_its_properties_and_waits_until_it_is_delivered_or_cancelled() {
    let hq = Computer::alone();
    let api = Api::new(&hq, "admin");
    let mut browser = signed_in(&hq);
    browser.press("hq");
    browser.press("New queue");
    browser.fill("Name", "orders");
    browser.press("Order among readers");
    browser.key("ArrowDown", "", 40);
    browser.press("Create");
    browser.press("orders");
    browser.sees("h1", &["ordered by group"]);

    let (kind, group) = ("text/html", "<img src=x>\u{202E}");
    browser.press("Send a test message");
    browser.fill("Body", "<b>apples</b>");
    browser.press("More properties");
    browser.fill("Headers", "<b>shop</b>=a=b\n__proto__=x");
    browser.fill("Content type", kind);
    browser.fill("Group", group);
    browser.fill("Correlation id", "0f8fad5b-d9cb-469f-a165-70867728950e");
    browser.evaluate("document.querySelector('[name=deliver_at]').value = '2100-01-01T06:00'");
    browser.screenshot("send");
    browser.press("Send");
    browser.sees("#notice", &["due at 2100-01-01 06:00:00"]);
    let headers = json!({ "<b>shop</b>": "a=b", "__proto__": "x" });
    crate::support::assert_has(
        &api.call("GET queues/orders/scheduled")["messages"][0],
        json!({ "headers": headers, "content_type": kind, "group": group }),
    );
    for text in ["pears", "plums", "figs"] {
        let headers = json!({ "till": i64::MAX, "open": false, "note": "" });
        let message = json!({ "text": text, "headers": headers, "deliver_after_seconds": 86_400 });
        api.call_with("POST queues/orders/messages", message);
    }
    browser.sees(".figures", &["Messages\n0", "Scheduled\n4"]);

    browser.press("4");
    browser.sees("table", &["Due", "2100-01-01 06:00:00", r"<img src=x>\u{202e}"]);
    browser.sees("aside", &["<b>shop</b>", "a=b", "__proto__", "text/html", "-70867728950e"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    browser.press("pears");
    browser.sees("aside .headers", &["9223372036854775807 number", "false boolean", "empty"]);
    browser.screenshot("scheduled");
    browser.press("Deliver now");
    browser.sees("dialog", &["before its time"]);
    browser.press("Deliver");
    browser.sees(".figures", &["Messages\n3"]);
    browser.press("plums");
    browser.sees("aside pre", &["plums"]);
    browser.press("Cancel it");
    browser.press("Discard");
    browser.sees(".figures", &["Messages\n2"]);
    assert_eq!(api.texts("GET queues/orders/scheduled?count=9"), ["<b>apples</b>", "figs"]);
    browser.press("Cancel all");
    browser.press("Discard");
    browser.sees("#notice", &["Cancelled 2 messages"]);
    assert_eq!(column(&hq.messages("orders"), "text"), ["pears"]);
}
