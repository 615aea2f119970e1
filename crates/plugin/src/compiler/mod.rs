//! Compiles a file within limits. The compiler has none of its own, so it gets a process.

mod allowance;
mod child;
mod parent;

pub(crate) use self::allowance::Allowance;
pub use self::child::compile_if_asked;
use crate::component::check_outside;
use crate::log::tidy;
use crate::{Component, LoadError, machine_code};

/// Where files are compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compiler {
    /// In a child of this program, whose `main` must begin with [`compile_if_asked`].
    #[default]
    Child,
    /// Without limits, for a program that embeds a computer and trusts its plugins.
    InProcess,
}

impl Compiler {
    /// Blocks for as long as compiling takes. A child is ended once `is_stopping` says so.
    pub fn compile(
        self,
        file: &[u8],
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<Component, LoadError> {
        if self == Self::InProcess {
            return Component::compile(file);
        }
        check_outside(file)?;
        let command = parent::command(file.len()).map_err(parent::cannot_run)?;
        let code = parent::run(command, file, Allowance::of(file.len()), is_stopping)?;
        let code = machine_code::load_trusted(&code)
            .map_err(|error| LoadError::NotCompiled(tidy(&format!("{error:#}"))))?;
        Component::new(code, Component::digest(file))
    }
}
