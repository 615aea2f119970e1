//! A plugin changes a message on its source.

use super::*;

fn mask(call: &mut Call<'_>) {
    call.edit(Edit::Body("****".into()));
}

#[test]
fn an_edit_comes_before_the_seal_and_the_signature() {
    each_way(relayed, |world| {
        on_admit(world, A, |call| {
            assert_eq!(call.subject.draft.body, "4111");
            mask(call);
            call.edit(Edit::Label("masked".into()));
            call.edit(Edit::Priority(6));
            call.edit(Edit::Group(Some("cards".into())));
            call.edit(Edit::ContentType(Some("text/plain".into())));
            call.edit(Edit::Header("pin".into(), None));
            call.edit(Edit::Header("by".into(), Some("mask".into())));
        });
        let draft = Draft::from("4111").header("pin", "1234").encrypt(true).authenticate(true);
        world.send(A, "plain@b", draft);
        let it = only(world, B, "plain");
        assert!(it.is_authenticated() && world.is_sealed_on_disk(B, "plain", &it));
        assert_eq!((&it.body()[..], it.label()), (&b"****"[..], "masked"));
        assert_eq!((it.properties().priority, it.group().as_deref()), (6, Some("cards")));
        assert_eq!(it.content_type().as_deref(), Some("text/plain"));
        assert_eq!(it.headers().get("pin"), None);
        assert_eq!(it.headers().get("by").and_then(|it| it.as_str()), Some("mask"));
    });
}

#[test]
fn the_spans_say_what_plugins_decided() {
    each_way(relayed, |world| {
        on_admit(world, A, |call| {
            if call.label() == "card" {
                mask(call);
                call.redirect("plain@b");
                call.copy("audit@a");
            }
        });
        on_arrive(world, B, |call| call.redirect("audit@b"));
        world.send(A, "plain", labelled("other").trace(true));
        world.send(A, "plain", labelled("card").trace(true));
        let [plain, copy, audit] = ["plain@b", "audit@a", "audit@b"].map(name);
        let on_source = format!("edited by test, redirect to {plain}, copy to {copy}");
        assert_eq!(decisions(world, A), [on_source]);
        assert_eq!(decisions(world, B), [format!("redirect to {audit}")]);
    });
}

#[test]
fn idempotency_goes_by_what_the_application_sent() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            let number = call.count("n");
            call.edit(Edit::Label(number.to_string()));
            mask(call);
        });
        let send_once = |world: &mut World, body| {
            let (sends, idempotency_key) = (vec![send("plain", body)], Some("key".into()));
            world.commit(HQ, Work { sends, idempotency_key, ..world.work(HQ) })
        };
        let (first, again) = (send_once(world, "4111").unwrap(), send_once(world, "4111").unwrap());
        assert!(again.repeated && again.ids == first.ids);
        assert!(send_once(world, "5500").is_err(), "it is another message, masked or not");
        on_admit(world, HQ, |call| call.reject("closed"));
        assert!(send_once(world, "4111").unwrap().repeated);
        assert_eq!((only(world, HQ, "plain").label(), world.counter(HQ, "n")), ("1", 1));
    });
}

#[test]
fn an_edit_is_held_to_the_limits_of_a_send() {
    each_way(alone, |world| {
        world.set_queue(HQ, "plain", QueueOptions::new().quota(1000));
        for (edit, kind) in [
            (Edit::Label("x".repeat(300)), ErrorKind::PluginRefused),
            (Edit::Priority(8), ErrorKind::PluginRefused),
            (Edit::Body(noise(2000).into()), refusal(world.try_send(HQ, "plain", noise(2000)))),
        ] {
            on_admit(world, HQ, move |call| call.edit(edit.clone()));
            assert_eq!(refusal(world.try_send(HQ, "plain", "x")), kind);
        }
        assert_empty(world, HQ, "plain");
    });
}

#[test]
fn an_edit_of_the_priority_cannot_reorder_a_transactional_queue() {
    each_way(relayed, |world| {
        on_admit(world, A, |call| call.edit(Edit::Priority(call.label().parse().unwrap())));
        world.transact(A, ["1", "7"].map(|it| send("paid@b", labelled(it))).into()).unwrap();
        assert_eq!(world.texts(B, "paid"), ["1", "7"]);
    });
}

#[test]
fn each_queue_of_a_list_has_its_own_answer() {
    each_way(relayed, |world| {
        on_admit(world, A, |call| {
            if call.subject.destination == name("plain@b") {
                mask(call);
            }
        });
        let sends = vec![send("plain@r,plain@b", "1"), send("plain@b,plain@r", "2")];
        world.commit(A, Work { sends, ..world.work(A) }).unwrap();
        assert_eq!(world.texts(R, "plain"), ["1", "2"]);
        assert_eq!(world.texts(B, "plain"), ["****", "****"]);
    });
}

#[test]
fn an_import_is_edited_too() {
    each_way(alone, |world| {
        on_admit(world, HQ, mask);
        assert_eq!(import(world, HQ, "plain", "4111".into()), Fate::Stored);
        assert_eq!(world.texts(HQ, "plain"), ["****"]);
    });
}

#[test]
fn what_an_operator_redirects_is_opened_asked_about_again_and_sealed_anew() {
    each_way(relayed, |world| {
        world.pause(A, "plain@r", true);
        world.send(A, "plain@r", Draft::from("4111").encrypt(true).authenticate(true));
        on_admit(world, A, |call| {
            assert!(call.subject.readmitted && call.subject.draft.body == "4111");
            assert_eq!(call.subject.destination, name("plain@b"));
            count(call);
            mask(call);
            call.copy("audit");
        });
        assert_eq!(world.redirect(A, "plain@r", "plain@b", false).redirected, 1);
        let it = only(world, B, "plain");
        assert!(it.is_authenticated() && it.body() == "****");
        assert_eq!((only(world, A, "audit").id(), world.counter(A, "n")), (it.id(), 1));
    });
}
