//! Shows the hints of an error or a warning as the commands and flags of this program.

use postroad_model::{Error, Hint};
use serde::Deserialize;
use serde_json::Value;

/// The sentence of an error, with its hints.
pub(crate) fn explain(error: &Error) -> String {
    with_hints(error.message(), error.hints())
}

/// A sentence ends with its way out, after a semicolon. Most hints go on from there: "create it"
/// becomes "create it with `postroad queue create`". The others take its place.
pub(crate) fn with_hints(sentence: &str, hints: &[Hint]) -> String {
    use Hint::*;
    let ways: Vec<String> = hints.iter().filter_map(typed).collect();
    let before = |mark| sentence.rsplit_once(mark).map_or(sentence, |(before, _)| before);
    let cause = before("; ");
    match (hints, &ways[..]) {
        (_, []) => sentence.to_owned(),
        ([SendTransactional], [flag]) => format!("{sentence} ({flag})"),
        ([SendAuthenticated | SendEncrypted], [flag]) => format!("{cause}; send with {flag}"),
        ([SendUnencrypted], [flag]) => format!("{cause}; send without {flag}"),
        ([InviteNewMember], [flag]) => format!("{cause}; leave out {flag}"),
        ([UseProfile], [flag]) => format!("{}, or use {flag}", before(", or ")),
        ([ResumeOutgoing], [resume]) => format!("{}, until {resume}", before(", until ")),
        ([ResumeUser { .. }], [resume]) => format!("{cause}; ask its admin to run {resume}"),
        ([Ping { .. }], [ping]) => format!("{cause}; try again when {ping} answers"),
        ([SubscribeQueue], [subscribe]) => {
            format!("{cause}; subscribe a queue to it with {subscribe}, and use that")
        }
        ([DeleteTopic], [delete]) => format!("{cause}; delete it with {delete}"),
        ([ShowTopic], [show]) => format!("{cause}; {show} lists its subscribers"),
        ([ListUsers], [list]) => format!("{sentence}, as {list} shows"),
        ([ListOutgoing], [list]) => format!("{cause}; {list} shows them all"),
        ([ListComputers], [list]) => format!("{cause}; {list} shows the members"),
        ([ListComputers, RedirectOutgoing], [list, redirect]) => {
            format!("{cause}; {list} shows the members, and {redirect} mends a wrong name")
        }
        ([Peek, Requeue], [peek, requeue]) => {
            format!("{cause}; {peek} says why, and {requeue} sends them again")
        }
        ([ReceiveAll, SetQueue], [receive, set]) => {
            format!("{cause}; empty it with {receive}, or set retention with {set}")
        }
        ([ResumeUser { .. }, RemoveUser { .. }], [resume, remove]) => {
            format!("{cause}; accept the old credentials with {resume}, or end them with {remove}")
        }
        ([UseProfile, InviteComputer], [flag, invite]) => {
            format!("{cause}; give it to {flag}, and make an invite with {invite}")
        }
        _ => format!("{sentence} with {}", ways.join(" or ")),
    }
}

/// Moves the `hints` of an answer, and of each object in it, into the sentence beside them.
pub(crate) fn spell_out(item: &mut Value) {
    match item {
        Value::Array(items) => items.iter_mut().for_each(spell_out),
        Value::Object(fields) => {
            let hints = fields.get("hints").and_then(|hints| Vec::deserialize(hints).ok());
            if let Some(hints) = hints {
                fields.shift_remove("hints");
                for name in ["message", "last_error", "problem", "reason"] {
                    if let Some(Value::String(sentence)) = fields.get_mut(name) {
                        *sentence = with_hints(sentence, &hints);
                    }
                }
            }
            fields.values_mut().for_each(spell_out);
        }
        _ => {}
    }
}

/// The command or the flag that a hint is about.
fn typed(hint: &Hint) -> Option<String> {
    let command = |words: &str| format!("`postroad {words}`");
    Some(match hint {
        Hint::SendTransactional => "--transactional".into(),
        Hint::SendAuthenticated => "--authenticate".into(),
        Hint::SendEncrypted | Hint::SendUnencrypted => "--encrypt".into(),
        Hint::Peek => command("peek"),
        Hint::ReceiveAll => command("receive --all"),
        Hint::Requeue => command("requeue"),

        Hint::CreateQueue => command("queue create"),
        Hint::SetQueue => command("queue set"),
        Hint::GrantOnQueue => command("queue grant"),
        Hint::RevokeOnQueue => command("queue revoke"),
        Hint::CreateTopic => command("topic create"),
        Hint::ShowTopic => command("topic show"),
        Hint::SubscribeQueue => command("topic subscribe"),
        Hint::DeleteTopic => command("topic delete"),
        Hint::ListOutgoing => command("outgoing list"),
        Hint::ResumeOutgoing => command("outgoing resume"),
        Hint::RedirectOutgoing => command("outgoing redirect"),

        Hint::ListComputers => command("computer list"),
        Hint::AskAnotherComputer => "--computer".into(),
        Hint::Ping { computer } => command(&format!("ping {computer}")),
        Hint::SetComputerQuota => command("computer set --quota"),
        Hint::SetReportQueue => command("computer set --report-queue"),
        Hint::GrantOnComputer => command("computer grant"),
        Hint::RevokeOnComputer => command("computer revoke"),
        Hint::InviteComputer => command("invite"),
        Hint::InviteReplacement | Hint::InviteNewMember => "--replace".into(),
        Hint::ListReplicas => command("replica list"),
        Hint::ListPlugins => command("plugin list"),

        Hint::AddUser => command("user add"),
        Hint::ListUsers => command("user list"),
        Hint::ResumeUser { user } => command(&format!("user resume {user}")),
        Hint::RemoveUser { user } => command(&format!("user remove {user}")),

        Hint::ChooseDataDirectory => "--data".into(),
        Hint::UseProfile => "--profile".into(),
        Hint::ChooseServer => "--server".into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use postroad_model::error;
    use serde_json::json;

    use super::*;

    #[test]
    fn hints_go_on_from_the_way_out_or_take_its_place() {
        let ping = Hint::Ping { computer: "hq".into() };
        for (hints, shown) in [
            (vec![], "a; b; do it"),
            (vec![Hint::Other], "a; b; do it"),
            (vec![Hint::CreateQueue], "a; b; do it with `postroad queue create`"),
            (vec![Hint::Other, Hint::ChooseServer], "a; b; do it with --server"),
            (vec![Hint::SendUnencrypted], "a; b; send without --encrypt"),
            (vec![ping], "a; b; try again when `postroad ping hq` answers"),
        ] {
            assert_eq!(explain(&error!(Other, "a; b; do it").with_hints(hints)), shown);
        }
    }

    #[test]
    fn the_hints_in_an_answer_join_their_sentence() {
        let problem = json!({ "message": "create it", "hints": [{ "action": "create_queue" }] });
        let settings = json!({ "hints": "a plugin's own", "reason": "none" });
        let mut item = json!({ "problems": [problem], "settings": settings });
        spell_out(&mut item);
        let problem = json!({ "message": "create it with `postroad queue create`" });
        assert_eq!(item, json!({ "problems": [problem], "settings": settings }));
    }
}
