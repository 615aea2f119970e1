//! Compiles a file and checks that it is a plugin.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use postroad_model::PluginKind as Kind;
use wasmtime::component::{HasSelf, InstancePre, Linker};

use crate::LoadError;
use crate::bindings::{VERSION, intake, reporting, routing, wit};
use crate::engine::ENGINE;
use crate::host::Host;
use crate::limits::COMPONENT_BYTES_MAX;
use crate::log::tidy;

const PACKAGE: &str = "postroad:plugin";

/// A compiled component whose imports and exports are those of a plugin. Cheap to clone.
#[derive(Clone)]
pub struct Component {
    pub(crate) linked: Linked,
    pub(crate) code: wasmtime::component::Component,
    sha256: String,
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.sha256)
    }
}

#[derive(Clone)]
pub(crate) struct Linked {
    pub(crate) pre: InstancePre<Host>,
    pub(crate) interfaces: Interfaces,
}

/// Where an instance has its exports.
#[derive(Clone)]
pub(crate) enum Interfaces {
    Router(routing::GuestIndices, Option<intake::GuestIndices>),
    ReportPolicy(reporting::GuestIndices),
}

impl Component {
    /// Reads a file, but no more of it than a plugin may be, and checks how it begins.
    pub fn read(path: &Path) -> Result<Vec<u8>, LoadError> {
        let mut bytes = Vec::new();
        File::open(path)?.take(COMPONENT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
        check_outside(&bytes)?;
        Ok(bytes)
    }

    /// Compiles here and without limits. A file that is not trusted needs a [`crate::Compiler`].
    pub fn compile(bytes: &[u8]) -> Result<Self, LoadError> {
        check_outside(bytes)?;
        let component = wasmtime::component::Component::from_binary(&ENGINE, bytes)
            .map_err(|error| LoadError::Invalid(tidy(&error.root_cause().to_string())))?;
        Self::new(component, Self::digest(bytes))
    }

    pub(crate) fn new(
        component: wasmtime::component::Component,
        sha256: String,
    ) -> Result<Self, LoadError> {
        let kind = check_names(&component)?;
        let linked = link(&component, kind)
            .map_err(|error| LoadError::Mismatch(tidy(&format!("{error:#}"))))?;
        Ok(Self { linked, code: component, sha256 })
    }

    /// The SHA-256 of a file's bytes, as `sha256sum` prints it.
    pub fn digest(bytes: &[u8]) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    pub fn kind(&self) -> Kind {
        match self.linked.interfaces {
            Interfaces::Router(..) => Kind::Router,
            Interfaces::ReportPolicy(_) => Kind::ReportPolicy,
        }
    }
}

pub(crate) fn check_outside(bytes: &[u8]) -> Result<(), LoadError> {
    match bytes {
        _ if bytes.len() > COMPONENT_BYTES_MAX => Err(LoadError::TooLarge),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(LoadError::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(LoadError::NotWasm),
    }
}

/// The linker would refuse these too, but in words that do not say what to do.
fn check_names(component: &wasmtime::component::Component) -> Result<Kind, LoadError> {
    let ty = component.component_type();
    let exports: Vec<&str> = ty.exports(&ENGINE).map(|(name, _)| name).collect();
    let mut kinds = Vec::new();
    for name in &exports {
        match interface(name)? {
            Some("routing") => kinds.push(Kind::Router),
            Some("reporting") => kinds.push(Kind::ReportPolicy),
            _ => {}
        }
    }
    let [kind] = kinds[..] else {
        let exports = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
        return Err(LoadError::WrongWorld(tidy(&exports)));
    };
    for (name, _) in ty.imports(&ENGINE) {
        if interface(name)? != Some("host") {
            return Err(LoadError::UnknownImport(tidy(name)));
        }
    }
    Ok(kind)
}

/// The interface that a name like `postroad:plugin/host@1.0.0` means, if it is one of ours.
fn interface(name: &str) -> Result<Option<&str>, LoadError> {
    let Some(rest) = name.strip_prefix(PACKAGE).and_then(|rest| rest.strip_prefix('/')) else {
        return Ok(None);
    };
    let (interface, version) = rest.split_once('@').unwrap_or((rest, ""));
    if version.split('.').next() != VERSION.split('.').next() {
        return Err(LoadError::WrongVersion(tidy(name)));
    }
    Ok(Some(interface))
}

fn link(component: &wasmtime::component::Component, kind: Kind) -> wasmtime::Result<Linked> {
    let mut linker = Linker::new(&ENGINE);
    wit::add_to_linker::<Host, HasSelf<Host>>(&mut linker, |host| host)?;
    let pre = linker.instantiate_pre(component)?;
    let is_intake = |(name, _)| matches!(interface(name), Ok(Some("intake")));
    let has_intake = component.component_type().exports(&ENGINE).any(is_intake);
    let interfaces = match kind {
        Kind::Router => Interfaces::Router(
            routing::GuestIndices::new(&pre)?,
            has_intake.then(|| intake::GuestIndices::new(&pre)).transpose()?,
        ),
        _ => Interfaces::ReportPolicy(reporting::GuestIndices::new(&pre)?),
    };
    Ok(Linked { pre, interfaces })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_that_of_the_wit_package() {
        assert!(crate::scaffold::WIT.contains(&format!("package {PACKAGE}@{VERSION};")));
    }
}
