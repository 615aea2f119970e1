//! The flags that `serve` and `init` share.

use clap::{ArgMatches, Args, FromArgMatches};

use super::settings::Settings;

/// The flags of [`Settings`], unparsed, so that what was typed can be told from a default.
pub(super) struct Flags(pub(super) ArgMatches);

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(<Settings as clap::CommandFactory>::command().get_arguments())
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}
