use std::collections::BTreeMap;

use postroad_client::{AuditOptions, AuditRecord, Unasked};
use postroad_model::{error, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    body::Json,
    extract::{self, Caller, Query},
    openapi::Api,
    problem::Result,
};

const USUAL_RECORDS: usize = 100;
const MOST_RECORDS: usize = 1000;
const LONGEST_SINCE_SECONDS: f64 = 1e10;

pub(super) fn routes(api: &mut Api) {
    api.section("Audit", "Administrative acts, for administrators and users with a role.");
    api.route("GET /v1/audit", read_audit, "Read a page of them, newest first");
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// The computer to ask, if not the one that serves this API.
    computer: Option<String>,
    /// Asks every member, and merges the records by time.
    #[serde(default)]
    all_computers: bool,
    /// Leaves out records that are older than this.
    #[schemars(range(min = 0, max = LONGEST_SINCE_SECONDS))]
    since_seconds: Option<f64>,
    /// The most records to return; 100 unless set.
    #[schemars(range(min = 1, max = MOST_RECORDS))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

/// Some audit records.
#[derive(Serialize, JsonSchema)]
struct AuditPage {
    /// Newest first.
    records: Vec<AuditRecord>,
    /// Give it as `after` for the older ones; absent at the end.
    next: Option<String>,
    /// The computers whose records are missing.
    unasked: Vec<Unasked>,
}

async fn read_audit(caller: Caller, Query(wanted): Query<Wanted>) -> Result<Json<AuditPage>> {
    let Wanted { computer, all_computers, since_seconds, limit, after } = wanted;
    let limit = limit.unwrap_or(USUAL_RECORDS);
    if !(1..=MOST_RECORDS).contains(&limit) {
        refuse!(InvalidArgument, "limit cannot be {limit}; use from 1 to {MOST_RECORDS}");
    }
    if all_computers && computer.is_some() {
        refuse!(InvalidArgument, "computer and all_computers contradict each other; give one");
    }
    let since = since_seconds
        .map(|seconds| extract::duration("since_seconds", seconds, 0.0, LONGEST_SINCE_SECONDS));
    let mut places = read_places(after.as_deref().unwrap_or_default())?;
    let options = AuditOptions::new().newest_first(true).page(limit + 1).since(since.transpose()?);
    let options = computer.into_iter().fold(options, AuditOptions::computer);
    let options = places.iter().fold(options, |options, (name, id)| options.after(name, *id));
    let mut trail = caller.client.audit(options.all_computers(all_computers)).await?;

    let mut records = Vec::new();
    while records.len() < limit
        && let Some(record) = trail.next().await?
    {
        places.insert(record.computer.clone(), record.id);
        records.push(record);
    }
    let places = Vec::from_iter(places.iter().map(|(name, id)| format!("{name}~{id:x}")));
    let next = trail.next().await?.map(|_| places.join("~"));
    let unasked = trail.unasked().iter().map(|(computer, error)| {
        let mut unasked = Unasked::default();
        (unasked.computer, unasked.reason) = (computer.clone(), error.to_string());
        unasked
    });
    Ok(Json(AuditPage { records, next, unasked: unasked.collect() }))
}

/// The last record that each computer has given so far.
fn read_places(text: &str) -> Result<BTreeMap<String, u64>> {
    let parts = Vec::from_iter(text.split_terminator('~'));
    let place = |pair: &[&str]| Some((pair[0].into(), u64::from_str_radix(pair.get(1)?, 16).ok()?));
    let places = parts.chunks(2).map(place).collect::<Option<_>>();
    Ok(places.ok_or_else(|| error!(InvalidArgument, "after is not valid; give a page's next"))?)
}
