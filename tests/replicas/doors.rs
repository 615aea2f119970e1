//! HTTP and monitoring, through whichever replica is reached.

use serde_json::json;

use crate::{
    http::{Api, WEB},
    support::{Computer, PATIENT, Replicas, assert_has, assert_says, eventually},
};

fn get(replica: &Computer, path: &str) -> (u16, String) {
    let response = WEB.get(replica.url(path)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[test]
fn leases_and_transactions_work_through_any_replica() {
    let replicas = Replicas::three();
    let api = Api::new(&replicas.0[0], "admin");
    let [one, two, three] = [0, 1, 2].map(|number| api.through(&replicas.0[number]));
    two.call_with("PUT queues/orders", json!({"transactional": true}));
    let begun = two.call_with("POST transactions", json!({}));
    let transaction = begun["transaction"].as_str().unwrap();
    let large = "x".repeat(3 << 20);
    three.call_with(
        &format!("POST transactions/{transaction}/send/orders"),
        json!({"messages": [{"text": large}]}),
    );
    one.call(&format!("POST transactions/{transaction}/commit"));

    let received = three.call("POST queues/orders/receive?wait_seconds=30&lease_seconds=600");
    assert_eq!(received["messages"][0]["text"], large);
    two.call(&format!("POST leases/{}/confirm", received["lease"].as_str().unwrap()));
    assert_eq!(replicas.0[0].depth("orders"), 0);

    assert_has(&two.call("GET replicas")["replicas"][1], json!({"name": "hq-2", "here": true}));
    two.call("POST replicas/hq-3/lead");
    assert_eq!(replicas.leader().name, "hq-3");
}

#[test]
fn each_replica_has_its_own_metrics_even_without_a_majority() {
    let replicas = Replicas::three();
    let [hq, second, third] = &replicas.0[..] else { unreachable!() };
    let api = Api::new(hq, "admin");
    assert_says(
        &get(second, "/metrics").1,
        &[
            r#"postroad_replica_role{replica="hq-2",role="follower"} 1"#,
            r#"postroad_replica_up{replica="hq-3"} 1"#,
            "postroad_replica_has_leader 1",
        ],
    );
    assert_eq!(get(second, "/readyz").0, 200);

    // Beyond loopback they need a token.
    third
        .set_flags(&format!("{PATIENT} --http 0.0.0.0:{} --http-allow-plain", third.http().port()));
    third.restart();
    replicas.await_whole();
    [hq, second].into_iter().for_each(Computer::kill);
    eventually(|| get(third, "/readyz"), (503, "not ready: no_quorum\n".to_owned()));
    let with = |token: &str| WEB.get(third.url("/metrics")).bearer_auth(token).send().unwrap();
    assert_eq!([get(third, "/metrics").0, with("wrong").status().as_u16()], [401, 401]);
    assert_says(&with(&api.token).text().unwrap(), &["postroad_replica_has_leader 0"]);

    let refused = api.through(third).request("GET queues").send().unwrap();
    assert_eq!(refused.status(), 503);
    assert_has(&refused.json().unwrap(), json!({"error": "no_quorum"}));
}
