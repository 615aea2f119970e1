//! Whether the cost of a piece of work grows with the number of things that a computer has.
//!
//! Each count is tried as usual, and at ten times that. A ratio near 1 is the aim.

mod api;
mod table;

use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::{Value, json};

use self::{
    api::{Api, text},
    table::{Table, rest},
};
use crate::postroad::Computer;

const COUNTS: &str = "queues public destinations names computers users tokens rights readers leases transactions subqueues keys";
const MESSAGE: &str = r#"{"text": "x"}"#;

/// `GROWTH` may name some of the counts.
pub async fn table() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    Table::print_head();
    for count in std::env::var("GROWTH").unwrap_or(COUNTS.into()).split_whitespace() {
        let hub = &Computer::found("hub", "").await?;
        let mut api = Api::of(hub, "admin").await?;
        api.call("PUT /v1/queues/q", "{}").await?;
        match count {
            "queues" => queues(hub, api).await?,
            "public" => public_queues(hub, api).await?,
            "destinations" => destinations(hub, api).await?,
            "names" => names(hub, api).await?,
            "computers" => computers(hub, api).await?,
            "users" => users(hub).await?,
            "tokens" => tokens(hub, api).await?,
            "rights" => rights(hub, api).await?,
            "readers" => readers(hub, api).await?,
            "leases" => leases(hub, api).await?,
            "transactions" => transactions(hub, api).await?,
            "subqueues" => subqueues(hub, api).await?,
            "keys" => keys(hub, api).await?,
            _ => bail!("there is no count {count:?}; use some of: {COUNTS}"),
        }
    }
    Ok(())
}

async fn queues(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(3_500, "queues");
    for step in table.steps() {
        let all = step.end;
        api.for_each(step, async |api, n| api.call(&format!("PUT /v1/queues/q{n}"), "{}").await)
            .await?;
        let create = async || create_and_delete(&mut api, "new").await;
        table.fixed(hub, "creating and deleting a queue", create).await?;
        table.fixed(hub, "a send", async || send(&mut api, "q").await).await?;
        let health = async || api.call("GET /v1/computers/hub/health", "").await;
        table.fixed(hub, "health", health).await?;
        table
            .for_each(hub, "queue list, for each", all, async || hub.run("queue list").await)
            .await?;
        let scrape = async || api.fetch("GET /metrics", "").await;
        table.for_each(hub, "/metrics, for each", all, scrape).await?;
    }
    Ok(())
}

async fn public_queues(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(950, "public queues");
    let last = api.call("PUT /v1/queues/.%5Cwanted", r#"{"label": "wanted"}"#).await?;
    let guid = text(&last["format_name"])?;
    for step in table.steps() {
        let create = async |api: &mut Api, n| {
            let label = json!({ "label": format!("number {n}") }).to_string();
            api.call(&format!("PUT /v1/queues/.%5Cq{n}"), &label).await
        };
        api.for_each(step, create).await?;
        table.fixed(hub, "a send by GUID", async || send(&mut api, &guid).await).await?;
        table.fixed(hub, "a send by label", async || send(&mut api, "Label:wanted").await).await?;
        let create = async || create_and_delete(&mut api, ".%5Cnew").await;
        table.fixed(hub, "creating and deleting one", create).await?;
    }
    Ok(())
}

/// All lead to one member, which is stopped.
async fn destinations(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(2_000, "destinations");
    let gone = hub.invite("gone", "").await?;
    gone.server.iter().for_each(|server| server.signal(Signal::TERM));
    let mut other = hub.invite("other", "").await?;
    for step in table.steps() {
        let all = step.end;
        api.for_each(step, async |api, n| send(api, &format!("q{n}@gone")).await).await?;
        table.fixed(hub, "a send", async || send(&mut api, "q0@gone").await).await?;
        let steer = async || {
            api.call("POST /v1/outgoing/q1@gone/pause", "").await?;
            api.call("POST /v1/outgoing/q1@gone/resume", "").await
        };
        table.fixed(hub, "pausing and resuming one", steer).await?;
        let restart = async || {
            other.restart().await?;
            rest(hub).await
        };
        table.fixed(hub, "a restart of another member", restart).await?;
        let wait = async || {
            tokio::time::sleep(Duration::from_secs(6)).await;
            Ok(())
        };
        table.fixed(hub, "6 s of failed dials", wait).await?;
        let list = async || hub.run("outgoing list").await;
        table.for_each(hub, "outgoing list, for each", all, list).await?;
        let health = async || api.call("GET /v1/computers/hub/health", "").await;
        table.for_each(hub, "health, for each", all, health).await?;
    }
    Ok(())
}

async fn names(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(6, "names in a list");
    for step in table.steps() {
        let all = step.end;
        api.for_each(step, async |api, n| api.call(&format!("PUT /v1/queues/q{n}"), "{}").await)
            .await?;
        let list = (0..all).map(|n| format!("q{n}")).collect::<Vec<_>>().join(",");
        table.for_each(hub, "a send, for each", all, async || send(&mut api, &list).await).await?;
    }
    Ok(())
}

async fn computers(hub: &Computer, mut api: Api) -> Result<()> {
    let (mut table, mut members) = (Table::new(10, "computers"), Vec::new());
    for step in table.steps() {
        let all = step.end;
        for n in step {
            members.push(hub.invite(&format!("shop{n}"), "--via hub").await?);
        }
        let unknown = async || send(&mut api, "q@nobody").await;
        table.fixed(hub, "a send to an unknown one", unknown).await?;
        let list = async || api.fetch("GET /v1/computers", "").await;
        table.for_each(hub, "computer list, for each", all, list).await?;
        let restart = async || {
            members[0].restart().await?;
            rest(hub).await
        };
        table.for_each(hub, "news of a restart, for each that is told", all, restart).await?;
    }
    Ok(())
}

/// Each has a token and a connection.
async fn users(hub: &Computer) -> Result<()> {
    let (mut table, mut signed_in) = (Table::new(100, "users"), Vec::new());
    let mut admin = Api::of(hub, "admin").await?;
    for step in table.steps() {
        for n in step {
            let mut api = new_user(hub, &format!("u{n:04}")).await?;
            api.call("GET /v1/identity", "").await?;
            signed_in.push(api);
        }
        let last = signed_in.len() - 1;
        let ask = async || signed_in[last].call("GET /v1/identity", "").await;
        table.fixed(hub, "a request of the last", ask).await?;
        let create = async || create_and_delete(&mut admin, "new").await;
        table.fixed(hub, "creating and deleting a queue", create).await?;
    }
    Ok(())
}

async fn tokens(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(90, "tokens of a user");
    for step in table.steps() {
        for _ in step {
            api = Api::of(hub, "admin").await?;
        }
        table.fixed(hub, "a request", async || api.call("GET /v1/identity", "").await).await?;
    }
    Ok(())
}

async fn rights(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(99, "rights on a queue");
    let batch = json!({ "messages": vec![json!({ "text": "x" }); 100] }).to_string();
    for step in table.steps() {
        let grant = async |api: &mut Api, n| {
            let change =
                json!({ "change": "grant", "principal": format!("u{n}"), "rights": ["send"] });
            api.call("POST /v1/queues/q/permissions", &change.to_string()).await
        };
        api.for_each(step, grant).await?;
        let send = async || api.fetch("POST /v1/queues/q/messages/batch", &batch).await;
        table.fixed(hub, "100 sends", send).await?;
    }
    Ok(())
}

/// Each waits for a reply of its own, as five users.
async fn readers(hub: &Computer, mut api: Api) -> Result<()> {
    let (mut table, mut users) = (Table::new(400, "waiting readers"), Vec::new());
    for name in ["a", "b", "c", "d", "e"] {
        users.push(new_user(hub, name).await?);
        hub.run(&format!("queue grant q {name} receive")).await?;
    }
    for step in table.steps() {
        let wait = async || -> Result<Vec<Api>> {
            let mut waiting = Vec::new();
            for (n, user) in (0..step.end).zip(users.iter().cycle()) {
                let receive =
                    format!("POST /v1/queues/q/receive?wait_seconds=120&correlation_id=c{n}");
                waiting.push_mut(user.twin().await?).begin(&receive, "").await?;
            }
            rest(hub).await.map(|()| waiting)
        };
        let come_and_go = async || {
            drop(wait().await?);
            rest(hub).await
        };
        table.for_each(hub, "coming and going, for each", step.end, come_and_go).await?;
        let _waiting = wait().await?;
        table.fixed(hub, "a send that none wants", async || send(&mut api, "q").await).await?;
        let create = async || create_and_delete(&mut api, "new").await;
        table.fixed(hub, "creating and deleting a queue", create).await?;
    }
    Ok(())
}

async fn leases(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(100, "leases");
    for step in table.steps() {
        let hold = async |api: &mut Api, _| {
            send(api, "q").await?;
            api.call("POST /v1/queues/q/receive?lease_seconds=600", "").await
        };
        api.for_each(step, hold).await?;
        let work = async || send_and_receive(&mut api).await;
        table.fixed(hub, "a send, a receive and its confirmation", work).await?;
    }
    Ok(())
}

async fn transactions(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(100, "open transactions");
    api.call("PUT /v1/queues/paid", r#"{"transactional": true}"#).await?;
    let begin = async |api: &mut Api| -> Result<String> {
        let begun = api.call("POST /v1/transactions", r#"{"lease_seconds": 600}"#).await?;
        let route = format!("POST /v1/transactions/{}", text(&begun["transaction"])?);
        api.call(&format!("{route}/send/paid"), r#"{"messages": [{"text": "x"}]}"#).await?;
        Ok(route)
    };
    for step in table.steps() {
        api.for_each(step, async |api, _| begin(api).await.map(Value::from)).await?;
        let commit = async || {
            let route = begin(&mut api).await?;
            api.call(&format!("{route}/commit"), "").await
        };
        table.fixed(hub, "one more, with its commit", commit).await?;
    }
    Ok(())
}

async fn subqueues(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(500, "subqueues");
    for step in table.steps() {
        let all = step.end;
        for n in step {
            send(&mut api, "q").await?;
            let first = api.call("GET /v1/queues/q/messages", "").await?;
            let to =
                json!({ "lookup_id": first["messages"][0]["lookup_id"], "to": format!("q;s{n}") });
            api.call("POST /v1/queues/q/move", &to.to_string()).await?;
        }
        let work = async || send_and_receive(&mut api).await;
        table.fixed(hub, "a send, a receive and its confirmation", work).await?;
        let scrape = async || api.fetch("GET /metrics", "").await;
        table.for_each(hub, "/metrics, for each", all, scrape).await?;
    }
    Ok(())
}

async fn keys(hub: &Computer, mut api: Api) -> Result<()> {
    let mut table = Table::new(10_000, "keys");
    let send_once = async |api: &mut Api| {
        let key = fastrand::u128(..);
        api.call(&format!("POST /v1/queues/q/messages\nIdempotency-Key: {key}"), MESSAGE).await
    };
    for step in table.steps() {
        api.for_each(step, async |api, _| send_once(api).await).await?;
        table
            .fixed(hub, "a send with a new idempotency key", async || send_once(&mut api).await)
            .await?;
    }
    Ok(())
}

async fn send(api: &mut Api, queue: &str) -> Result<Value> {
    api.call(&format!("POST /v1/queues/{queue}/messages"), MESSAGE).await
}

async fn send_and_receive(api: &mut Api) -> Result<Value> {
    send(api, "q").await?;
    let held = api.call("POST /v1/queues/q/receive", "").await?;
    api.call(&format!("POST /v1/leases/{}/confirm", text(&held["lease"])?), "").await
}

async fn create_and_delete(api: &mut Api, queue: &str) -> Result<Value> {
    api.call(&format!("PUT /v1/queues/{queue}"), "{}").await?;
    api.call(&format!("DELETE /v1/queues/{queue}"), "").await
}

async fn new_user(hub: &Computer, name: &str) -> Result<Api> {
    let profile = hub.data().with_file_name(format!("{name}.profile"));
    hub.run(&format!("user add {name} --out {}", profile.display())).await?;
    Api::of(hub, name).await
}
