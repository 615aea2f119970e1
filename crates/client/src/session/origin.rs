//! Where a front door's calls come from. One session carries the requests of all of a user's callers.

use postroad_model::AuditOrigin;
use postroad_protocol::{
    Request,
    call::{Call, RawCall},
};

tokio::task_local! {
    static ORIGIN: AuditOrigin;
}

/// Has the audit trail name `origin` for the calls that `work` makes, and the readers that it opens.
pub fn on_behalf_of<F: Future>(origin: AuditOrigin, work: F) -> impl Future<Output = F::Output> {
    ORIGIN.scope(origin, work)
}

pub(super) fn request(call: &impl Call) -> Request {
    Request::Call(RawCall::on_behalf_of(ORIGIN.try_get().ok().as_ref(), call))
}
