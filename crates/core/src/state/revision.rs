use std::sync::Arc;

/// Tells at once whether some part of a value is as it was in an earlier copy. Whoever changes that
/// part puts a new revision beside it.
///
/// All revisions are `==`, so they play no part when the values themselves are compared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Revision(Arc<()>);

impl Revision {
    pub(crate) fn renew(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
