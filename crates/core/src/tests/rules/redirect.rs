//! A redirected message is admitted to its new queue like any other.

use postroad_model::{Draft, Journal};

use super::{A, B, Call, Class, R, Refusal, World, assert_empty, classes, on_admit, only, relayed};

fn reject(call: &mut Call<'_>) {
    call.reject("b is closed");
}

fn be_down(call: &mut Call<'_>) {
    call.refuse(Refusal::Stopped("it did not start".into()));
}

/// Mends a mistyped computer, after a plugin with this answer has been loaded.
fn redirected(draft: Draft, answer: fn(&mut Call<'_>)) -> World {
    let mut world = relayed();
    world.send(A, "plain@typo", draft);
    on_admit(&mut world, A, answer);
    assert_eq!(world.redirect(A, "plain@typo", "plain@b", false).redirected, 1);
    assert_empty(&mut world, B, "plain");
    world
}

#[test]
fn a_redirect_does_not_get_past_a_plugin_that_rejects() {
    let mut world = redirected("x".into(), reject);
    assert_eq!(classes(&mut world, A, "system:deadletter"), [Class::NACK_PLUGIN_REFUSED]);
}

#[test]
fn a_plugin_may_redirect_it_again_and_it_is_signed_for_that_queue() {
    let draft = Draft::from("x").authenticate(true);
    let mut world = redirected(draft, |call| call.redirect("plain@r"));
    assert!(only(&mut world, R, "plain").placement.authenticated);
}

#[test]
fn a_redirect_while_a_plugin_is_down_keeps_the_message_whatever_its_journal_setting() {
    let draft = Draft::from("x").journal(Journal::None);
    let mut world = redirected(draft, be_down);
    assert_eq!(world.texts(A, "system:deadletter"), ["x"]);
}

#[test]
fn a_redirect_that_fails_leaves_in_doubt_what_may_have_left() {
    for answer in [reject, be_down] {
        let mut world = relayed();
        world.cut(R, B);
        world.pay(A, "paid@b", "left");
        world.pause(A, "paid@b", true);
        world.pay(A, "paid@b", "stayed");
        world.restart(A);
        on_admit(&mut world, A, answer);
        assert_eq!(world.redirect(A, "paid@b", "paid", true).redirected, 2);
        let letters = world.peek_all(A, "system:deadxact").into_iter();
        let doubts: Vec<_> = letters.map(|it| it.placement.failure.unwrap().in_doubt).collect();
        assert_eq!(doubts, [true, false]);
    }
}
