//! More than one computer holds the authority.

use std::fs;

use serde_json::json;

use crate::{
    http::{Api, fails},
    support::*,
};

pub(super) fn holders(computer: &Computer) -> Vec<String> {
    column(&computer.json("authority list"), "name").into_iter().map(Into::into).collect()
}

/// The founder `hq`, the router `hq2` that holds the authority too, and `shop` behind both.
pub(super) fn two_holders() -> [Computer; 3] {
    let hq = Computer::alone();
    let hq2 = hq.invite("hq2", "--router").started();
    Computer::await_cluster(&[&hq, &hq2]);
    hq.run("authority add hq2");
    let shop = hq.invite("shop", "").flags("--via hq --via hq2").started();
    Computer::await_cluster(&[&hq, &hq2, &shop]);
    [hq, hq2, shop]
}

/// The authority's key, as the founder's identity spells it.
fn founders_key(founder: &Computer) -> Option<String> {
    let identity = fs::read_to_string(founder.data().join("identity.toml")).unwrap();
    let identity: toml::Table = identity.parse().unwrap();
    identity.get("authority_key").map(|key| key.as_str().unwrap().to_owned())
}

#[test]
fn a_second_holder_runs_the_cluster_once_the_founder_is_lost() {
    let [hq, hq2, shop] = two_holders();
    assert_eq!(holders(&shop), ["hq", "hq2"]);
    assert_says(&shop.refuses("authority add shop", "unsupported_operation"), &["hq2"]);
    let key = founders_key(&hq).unwrap();
    hq.kill();
    hq2.run("backup backup");
    hq2.stop();
    fs::remove_dir_all(hq2.data()).unwrap();
    assert_says(
        &hq2.run("restore backup").text(),
        &["It trusts hq, shop", "hq hold the authority"],
    );
    hq2.start();

    let late = hq2.invite("late", "").flags("--via hq2").started();
    Computer::await_cluster(&[&hq2, &shop, &late]);
    hq2.run("queue create orders --computer late");
    let profile = hq2.add_user("ann");
    hq2.run("role grant ann viewer");
    eventually(|| late.json("role list").len(), 1);
    let texts = [late.path("invite"), profile].map(|path| fs::read_to_string(path).unwrap());
    let audit = hq2.run("audit --json").text();
    assert!(![hq.log(), hq2.log(), audit].iter().chain(&texts).any(|text| text.contains(&key)));

    let new_hq = hq2.invite("hq", "--replace").started();
    assert_eq!(founders_key(&new_hq), None);
    Computer::await_cluster(&[&new_hq, &hq2]);
    assert_eq!(holders(&new_hq), ["hq2"]);
    new_hq.refuses("invite other --out other", "unsupported_operation");
    new_hq.refuses("user list --computer hq2", "access_denied");

    hq2.run("computer remove hq --yes");
    assert_says(&hq2.refuses("authority remove hq2", "unsupported_operation"), &["last"]);
    hq2.refuses("computer remove hq2 --yes", "unsupported_operation");
    hq2.refuses("invite hq2 --replace --out own", "computer_exists");
}

#[test]
fn a_former_holder_deletes_the_key_and_administers_only_itself() {
    let [hq, hq2, shop] = two_holders();
    hq.add_user("ann");
    hq2.run("role grant ann@hq admin");
    hq.run("backup backup");
    hq.run("authority remove hq");
    assert_eq!(holders(&hq), ["hq2"]);
    eventually(|| founders_key(&hq), None);
    eventually(|| holders(&shop), ["hq2"]);
    assert!(shop.json("role list").is_empty());
    hq.refuses("user list --computer shop", "access_denied");
    assert_says(&hq.refuses("invite other --out other", "unsupported_operation"), &["hq2"]);

    hq.stop();
    fs::remove_dir_all(hq.data()).unwrap();
    assert_says(&hq.run("restore backup --credentials keep").text(), &["hq2"]);
    assert!(founders_key(&hq).is_some());
    hq.start();
    eventually(|| founders_key(&hq), None);
    assert_eq!((holders(&hq), holders(&shop)), (vec!["hq2".into()], vec!["hq2".into()]));

    Computer::await_cluster(&[&hq, &hq2]);
    let api = Api::new(&hq2, "admin");
    api.call("PUT authority/hq");
    assert_has(&api.call("GET authority")["holders"][0], json!({ "name": "hq", "founder": true }));
    assert!(hq.json("role list").is_empty());
    hq.run("invite other --out other");
    Api::new(&hq, "admin").call("DELETE authority/hq2");
    wait_until("hq2 to delete the key", || hq2.log().contains("has deleted its key"));
    fails(api.request("PUT authority/shop"), 400, "unsupported_operation");

    shop.stop();
    hq.refuses("authority add shop", "computer_unreachable");
    assert_eq!(holders(&hq), ["hq"]);
}

#[test]
fn changes_on_holders_that_are_apart_are_merged_and_a_name_invited_twice_is_reported() {
    let [hq, hq2, shop] = two_holders();
    shop.stop();
    hq2.add_user("ann");
    hq2.add_user("bob");
    hq.run("role grant ann@hq2 viewer");
    eventually(|| hq2.json("role list").len(), 1);
    hq2.stop();
    hq.run("role revoke ann@hq2");
    let first = hq.invite("twin", "");
    hq.stop();
    hq2.start();
    hq2.run("role grant ann admin");
    hq2.run("role grant bob operator");
    let second = hq2.invite("twin", "").flags("--via hq2");
    let first = first.flags("--via hq");
    Computer::start_all(&[&hq, &first, &second]);
    for holder in [&hq, &hq2] {
        eventually(|| column(&holder.json("role list"), "user").join(" "), "bob@hq2");
        wait_until("the conflict to show", || {
            holder.command("health --json").output().text().contains("name_conflict")
        });
    }
    hq.refuses("send orders@twin x", "ambiguous_name");
    hq.run(&format!("computer remove {} --yes", peer::id_of(&second)));
    first.run("queue create orders");
    hq.send("orders@twin x");
    assert_eq!(first.receive("orders")["text"], "x");
}

#[test]
fn holders_keep_the_authority_and_their_users_roles_with_new_keys() {
    let [hq, hq2, shop] = two_holders();
    let profile = hq2.add_user("ann");
    hq2.run("role grant ann admin");
    for holder in [&hq, &hq2] {
        holder.run("computer rotate-keys");
        holder.restart();
        Computer::await_cluster(&[&hq, &hq2, &shop]);
        holder.run(&format!("invite by-{} --out invite.new", holder.name));
    }
    assert_eq!(holders(&shop), ["hq", "hq2"]);
    postroad("user list --computer shop --profile").arg(profile).run();

    hq2.run("authority remove hq");
    eventually(|| founders_key(&hq), None);
    hq.run("computer rotate-keys");
    assert_eq!((founders_key(&hq), holders(&hq)), (None, vec!["hq2".into()]));
}

#[test]
fn a_holder_with_replicas_keeps_the_authority_through_a_change_of_leader() {
    let hq = Computer::alone();
    let hq2 = hq.invite("hq2", "--router").flags(PATIENT).started();
    let replicas = Replicas::around(hq2, 3, |replica| replica.flags(PATIENT));
    Computer::await_cluster(&[&hq, &replicas.0[0]]);
    hq.run("authority add hq2");
    hq.kill();
    replicas.0[0].run("replica lead hq2-2");
    replicas.0[1].run("computer remove hq --yes");
    assert_eq!(holders(&replicas.0[2]), ["hq2"]);
}
