//! Plugins, while the leader changes.

use crate::{
    plugins::{
        load_scripted,
        state::{NUMBERING, assert_numbered, send_until},
        wasm,
    },
    support::{Computer, Replicas, column, wait_until},
};

/// A new leader may still be compiling a plugin that was only just loaded.
fn await_serving(through: &Computer) {
    wait_until("the new leader to serve", || {
        !through.command("queue list").output().stdout.is_empty()
    });
}

#[test]
fn a_new_leader_has_the_plugins_that_were_loaded_and_none_that_was_unloaded() {
    let plugin = wasm("by-content");
    let replicas = Replicas::three();
    let first = replicas.leader();
    first.run("queue create orders");
    first.run("queue create urgent");
    let rule = "--set rush.label=urgent --set rush.redirect=urgent@hq";
    replicas.beside(first)[0].run(&format!("plugin load {plugin} {rule}"));

    first.kill();
    let second = replicas.leader();
    await_serving(second);
    second.send("orders redirected --label urgent");
    assert_eq!(column(&second.messages("urgent"), "text"), ["redirected"]);

    second.run("plugin unload by-content");
    first.start();
    replicas.await_whole();
    second.run(&format!("replica lead {}", first.name));
    first.send("orders 'left alone' --label urgent");
    assert_eq!(column(&first.messages("orders"), "text"), ["left alone"]);
}

#[test]
fn a_counter_is_exact_through_a_change_of_leader() {
    let replicas = Replicas::three();
    let first = replicas.leader();
    first.run("queue create orders");
    load_scripted(first, NUMBERING);
    let confirmed = send_until(first, || first.kill());

    let second = replicas.leader();
    await_serving(second);
    second.send("orders after");
    assert_numbered(second, &confirmed);
}
