//! A plugin's `.wasm` file.

use std::path::Path;

use postroad_model::{Error, Result};
use postroad_plugin::{Component, LoadError};

use crate::failure::io_error;

pub(crate) fn read_component(path: &Path) -> Result<Vec<u8>> {
    Component::read(path).map_err(|cause| unusable(path, cause))
}

pub(crate) fn unusable(path: &Path, cause: LoadError) -> Error {
    match cause {
        LoadError::Unreadable(cause) => io_error(format!("cannot read {}", path.display()), &cause),
        cause => Error::new(cause.kind(), format!("cannot use {}: {cause}", path.display())),
    }
}

/// A plugin is named after its file unless it is given a name.
pub(crate) fn usual_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
