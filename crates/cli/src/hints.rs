//! Shows the hints of an error or a warning as the commands and flags of this program.

use postroad_model::{Error, Hint};

/// The sentence of an error, with its hints.
pub(crate) fn explain(error: &Error) -> String {
    with_hints(error.message(), error.hints())
}

/// A sentence ends with the way out, and this goes on from there: "create it" becomes
/// "create it with `postroad queue create`".
pub(crate) fn with_hints(sentence: &str, hints: &[Hint]) -> String {
    let ways: Vec<String> = hints.iter().filter_map(typed).collect();
    match hints {
        _ if ways.is_empty() => sentence.to_owned(),
        [Hint::SendUnencrypted | Hint::InviteNewMember] => {
            format!("{sentence}, without {}", ways[0])
        }
        _ => format!("{sentence} with {}", ways.join(" or ")),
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
        Hint::InviteReplacement | Hint::InviteNewMember => "--replace".into(),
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

    use super::*;

    #[test]
    fn hints_go_on_from_the_way_out() {
        let user = || "ann".to_owned();
        let two = error!(
            AccessDenied,
            [ResumeUser { user: user() }, RemoveUser { user: user() }],
            "resume or remove her"
        );
        assert_eq!(
            explain(&two),
            "resume or remove her with `postroad user resume ann` or `postroad user remove ann`"
        );
        let negative = error!(EncryptionMismatch, [SendUnencrypted], "send it unencrypted");
        assert_eq!(explain(&negative), "send it unencrypted, without --encrypt");
        assert_eq!(explain(&error!(Other, [Other], "do as it says")), "do as it says");
    }
}
