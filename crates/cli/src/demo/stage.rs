//! What the demo prints.

use std::path::Path;

use postroad_client::{Client, Message, NO_WAIT, Select};
use serde_json::{Value, json};

use super::{
    cluster::{Computer, until},
    queues::{ORDERS, REPORTS, place_on_route},
};
use crate::{
    failure::Outcome,
    output::{self, Columns, Output, shell_word},
};

/// Prints the steps. In JSON, each row is an object whose `step` says what it is.
#[derive(Clone, Copy)]
pub(super) struct Stage(pub(super) Output);

impl Stage {
    pub(super) fn table(
        self,
        step: &str,
        heading: &str,
        rows: &[Value],
        columns: &Columns,
    ) -> Outcome {
        if self.0.json {
            let mut rows = rows.to_vec();
            rows.iter_mut().for_each(|row| row["step"] = step.into());
            return self.0.list(&rows, columns, "");
        }
        let table: String =
            output::table(rows, columns).lines().map(|line| format!("  {line}\n")).collect();
        output::print(&format!("{heading}\n{table}\n"))
    }

    /// Shows a received message, with the route that its reports tell of.
    pub(super) async fn arrival(
        self,
        heading: &str,
        source: &Client,
        message: &Message,
    ) -> Outcome {
        let reader = source.open_peek(REPORTS).await?;
        let mut reports = until("the route reports", async || {
            let mut reports = reader.peek_many(Select::First, 100, NO_WAIT).await?;
            reports.retain(|report| report.correlation_id() == Some(message.id().into()));
            Ok((reports.len() >= 2 * usize::from(message.hops())).then_some(reports))
        })
        .await?;
        reports.sort_by_key(place_on_route);
        let mut route: Vec<_> = reports.iter().map(Message::source_computer).collect();
        route.dedup();
        let row = json!({ "id": message.id(), "label": message.label(), "text": message.text(), "route": route.join(" -> ") });
        self.table(
            "received",
            heading,
            &[row],
            &[("RECEIVED", "label"), ("BODY", "text"), ("ROUTE", "route")],
        )
    }

    pub(super) fn hand_over(
        self,
        computers: &mut [Computer],
        directory: &Path,
        console: &str,
    ) -> Outcome {
        let pids: Vec<_> = computers.iter_mut().filter_map(Computer::leave_running).collect();
        let program = std::env::args_os().next().unwrap_or_default();
        let (program, root) =
            (shell_word(&program.to_string_lossy()), shell_word(&directory.to_string_lossy()));
        let commands = [
            format!("{program} --data {root}/shop send {ORDERS} 'a box of pears' --trace"),
            format!("{program} --data {root}/hq receive orders --wait 5s"),
            format!("{program} --data {root}/shop peek {REPORTS} --last"),
            format!("{program} --data {root}/router queue list --system --all-computers"),
            format!("{program} --data {root}/shop ping hq"),
        ];
        let stop =
            format!("kill {}", pids.iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
        let kept = json!({ "step": "kept", "directory": directory.to_string_lossy(), "pids": pids, "commands": commands, "console": console });
        self.0.done(&kept, "The computers are still running. Try:")?;
        commands.iter().try_for_each(|command| self.0.say(format!("  {command}")))?;
        self.0.say("Open the console with this link, which works once:")?;
        self.0.say(format!("  {console}"))?;
        self.0.say("When you are done:")?;
        self.0.say(format!("  {stop} && rm -r {root}"))
    }
}
