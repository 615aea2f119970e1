//! Runs a management command on one computer, on some, or on all.

use clap::Args;
use futures_util::{StreamExt, stream};
use postroad_client::{Client, Warning};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    hints,
    output::{self, Columns, Output},
    values,
};

const COMPUTERS_AT_ONCE: usize = 32;

#[derive(Args)]
#[command(next_help_heading = "Other computers")]
pub(crate) struct Targets {
    /// Do it on this computer; may be repeated
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = values::computer_name)]
    pub(super) computer: Vec<String>,
    /// Do it on every member of the cluster
    #[arg(long, global = true, conflicts_with = "computer")]
    pub(super) all_computers: bool,
}

/// What one computer answered, and how people see it.
pub(crate) struct Answer {
    items: Vec<Value>,
    view: View,
    warnings: Vec<Warning>,
}

enum View {
    Sentence(String),
    Verbatim(String),
    Details,
    Table(&'static Columns, &'static str),
}

impl Answer {
    /// One item for programs, and a sentence for people.
    pub(crate) fn done(item: impl Serialize, sentence: impl Into<String>) -> Self {
        Self::new([item], View::Sentence(sentence.into()))
    }

    /// The same with text that people get unchanged, such as a file's.
    pub(super) fn verbatim(item: impl Serialize, text: &str) -> Self {
        Self::new([item], View::Verbatim(text.to_owned()))
    }

    /// One item with all its fields.
    pub(crate) fn details(item: impl Serialize) -> Self {
        Self::new([item], View::Details)
    }

    /// The rows of a table, and what to say if there are none.
    pub(crate) fn table(
        rows: impl IntoIterator<Item = impl Serialize>,
        columns: &'static Columns,
        empty: &'static str,
    ) -> Self {
        Self::new(rows, View::Table(columns, empty))
    }

    pub(crate) fn with_warnings(mut self, warnings: impl IntoIterator<Item = Warning>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    fn new(items: impl IntoIterator<Item = impl Serialize>, view: View) -> Self {
        let mut items: Vec<_> = items.into_iter().map(output::to_value).collect();
        items.iter_mut().for_each(hints::spell_out);
        Self { items, view, warnings: Vec::new() }
    }

    pub(super) fn print(self, output: Output, computer: Option<&str>) -> Outcome {
        self.warnings.iter().for_each(|warning| output.warn(warning, computer));
        match (self.view, computer) {
            (View::Sentence(sentence), Some(name)) => {
                output.done(&self.items[0], format!("{name}: {sentence}"))
            }
            (View::Sentence(sentence), None) => output.done(&self.items[0], sentence),
            (View::Verbatim(_), _) if output.json => output.show(&self.items[0]),
            (View::Verbatim(text), _) => output::print(&text),
            (View::Details, Some(_)) => output.show(&self.items[0]).and_then(|()| output.say("")),
            (View::Details, None) => output.show(&self.items[0]),
            (View::Table(columns, empty), _) => output.list(&self.items, columns, empty),
        }
    }

    fn attribute_to(&mut self, computer: &str) {
        for fields in self.items.iter_mut().filter_map(Value::as_object_mut) {
            let first = Map::from_iter([("computer".to_owned(), computer.into())]);
            let rest = std::mem::replace(fields, first);
            fields.extend(rest);
        }
    }
}

impl Targets {
    pub(crate) fn are_named(&self) -> bool {
        self.all_computers || !self.computer.is_empty()
    }

    pub(crate) fn are_several(&self) -> bool {
        self.all_computers || self.computer.len() > 1
    }

    /// Does `work` with a client for each chosen computer, and prints the answers in order.
    /// One computer's failure does not stop the others.
    pub(crate) async fn each(
        &self,
        context: &Context,
        work: impl AsyncFn(&Client) -> Outcome<Answer>,
    ) -> Outcome {
        let (client, output) = (context.connect().await?, context.output);
        let mut names = self.computer.clone();
        if self.all_computers {
            names = client.computers().await?.into_iter().map(|member| member.name).collect();
            names.sort();
        } else if names.is_empty() {
            return work(&client).await?.print(output, None);
        }
        let mut seen = std::collections::BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));

        let ask = async |name: &str| work(&client.on(name).await?).await;
        let answers = stream::iter(&names).map(|name| ask(name)).buffered(COMPUTERS_AT_ONCE);
        // Gathered first, so that a closed pipe cannot leave a change half made.
        let answers: Vec<_> = answers.collect().await;
        let failed = answers.iter().any(Result::is_err);
        let printed = print_together(output, names.iter().zip(answers));
        if failed { Err(Failure::quiet(Status::Failed)) } else { printed }
    }
}

fn print_together<'a>(
    output: Output,
    answers: impl Iterator<Item = (&'a String, Outcome<Answer>)>,
) -> Outcome {
    let (mut rows, mut shape) = (Vec::new(), None);
    for (name, answer) in answers {
        let Ok(mut answer) = answer.inspect_err(|failure| output.failure(failure, Some(name)))
        else {
            continue;
        };
        answer.attribute_to(name);
        if let View::Table(columns, empty) = answer.view {
            answer.warnings.iter().for_each(|warning| output.warn(warning, Some(name)));
            rows.append(&mut answer.items);
            shape = Some((columns, empty));
        } else {
            answer.print(output, Some(name))?;
        }
    }
    shape.map_or(Ok(()), |(columns, empty)| {
        output.list(&rows, &[&[("COMPUTER", "computer")], columns].concat(), empty)
    })
}
