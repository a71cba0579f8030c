//! Shows one node's drain: a live bar on a terminal, and a line for each piece of news elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::printer::{Printer, ProgressEvent};
use crate::{
    model::{Time, Uid, text, time},
    preview::Forecast,
    rules::{Decision, Outcome, outcome::Wait},
};

const BAR: &str = "{prefix:.bold} [{bar:24}] {pos}/{len} pods gone, {elapsed}{msg}";

pub struct NodeProgress<'a> {
    printer: &'a Printer,
    node: &'a str,
    bar: Option<ProgressBar>,
    /// How many bars may share the terminal.
    bars: usize,
    /// By UID, each pod that had to leave at the last look.
    remaining: BTreeMap<Uid, String>,
    /// Each thing is said once: a countdown ticks, and a budget opens and closes for every pod.
    said: BTreeSet<String>,
    /// The lines of the last diagnosis, which come first under the bar.
    causes: Vec<String>,
}

impl<'a> NodeProgress<'a> {
    pub fn new(printer: &'a Printer, node: &'a str, bars: usize) -> Result<Self> {
        let style = ProgressStyle::with_template(BAR)?.progress_chars("=> ");
        let bar = printer.add_bar();
        Ok(Self {
            bar: bar.map(|it| it.with_style(style).with_prefix(format!("node/{node}"))),
            printer,
            node,
            bars,
            remaining: BTreeMap::new(),
            said: BTreeSet::new(),
            causes: Vec::new(),
        })
    }

    /// `pods` are those that have yet to leave.
    pub fn show(&mut self, pods: &[Forecast]) -> Result<()> {
        let names = pods
            .iter()
            .map(|it| (it.pod.uid.clone(), it.pod.to_string()));
        let mut gone = std::mem::replace(&mut self.remaining, names.collect());
        gone.retain(|uid, _| pods.iter().all(|it| it.pod.uid != *uid));
        if let Some(bar) = &self.bar {
            let gone = bar.position() + gone.len() as u64;
            let rows = usize::from(console::Term::stdout().size().0) / self.bars;
            let lines = self.causes.iter().cloned().chain(pods.iter().map(state));
            bar.set_length(gone + pods.len() as u64);
            bar.set_position(gone);
            bar.set_message(fit(lines.collect(), rows.saturating_sub(3)));
            return Ok(());
        }
        for pod in gone.into_values() {
            self.say_of(&pod, ProgressEvent::PodGone, format!("{pod} is gone"))?;
        }
        for forecast in pods {
            let news = state(forecast);
            let topic = match forecast.outcome {
                Outcome::CountingDown(_) => &*forecast.pod.uid,
                _ => &news,
            };
            if self.said.insert(topic.to_owned()) {
                self.say_of(&forecast.pod.to_string(), ProgressEvent::PodWaits, news)?;
            }
        }
        Ok(())
    }

    /// Shows each cause once, however many pods it holds up. In a pipe, a wait that should end by
    /// itself is no news.
    pub fn show_diagnoses(&mut self, pods: &[Forecast], now: Time) -> Result<()> {
        self.causes.clear();
        let mut shown = BTreeSet::new();
        for Forecast { pod, diagnosis, .. } in pods {
            let Some(diagnosis) = diagnosis.as_ref().filter(|it| shown.insert(&it.message)) else {
                continue;
            };
            let mut line = format!("{pod}: {}", diagnosis.summary(now));
            line.extend(diagnosis.fix.iter().map(|fix| format!("; fix: {fix}")));
            if self.bar.is_some() {
                self.causes.push(line);
            } else if !diagnosis.passing && self.said.insert(diagnosis.message.clone()) {
                let fields = json!({"pod": pod.to_string(), "diagnosis": diagnosis});
                (self.printer).news_with(ProgressEvent::Blocked, self.node, line, fields)?;
            }
        }
        Ok(())
    }

    /// Names the pods that stay on the drained node.
    pub fn name_staying(&self, pods: &[&Decision]) -> Result<()> {
        for Decision { pod, outcome } in pods {
            let message = format!("{pod} {outcome}");
            if self.printer.is_json() {
                self.say_of(&pod.to_string(), ProgressEvent::PodStays, message)?;
            } else {
                self.printer.warn(message);
            }
        }
        Ok(())
    }

    fn say_of(&self, pod: &str, step: ProgressEvent, message: String) -> Result<()> {
        (self.printer).news_with(step, self.node, message, json!({"pod": pod}))
    }
}

impl Drop for NodeProgress<'_> {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            self.printer.remove_bar(bar);
        }
    }
}

/// What a pod is waiting for.
fn state(forecast: &Forecast) -> String {
    let Forecast {
        pod,
        outcome,
        after,
        ..
    } = forecast;
    match (outcome, &forecast.blocker) {
        _ if forecast.goes_last => format!("{pod} waits {}", Wait::OtherPods),
        (Outcome::CountingDown(_), _) => format!("{pod} leaves in {}", time::brief(*after)),
        _ if forecast.is_waited_for() => format!("{pod} is waited for"),
        _ if forecast.is_replaced_first() => format!("{pod} is replaced first"),
        (_, Some(blocker)) => format!("{pod} is {blocker}"),
        _ if forecast.leaves() => format!("{pod} is due"),
        _ => format!("{pod} {outcome}"),
    }
}

/// The lines under a bar, as many as there is room for.
fn fit(mut lines: Vec<String>, room: usize) -> String {
    if lines.len() > room + 1 {
        let more = lines.split_off(room).len();
        lines.push(format!("and {more} more"));
    }
    let lines = lines
        .iter()
        .map(|it| format!("\n  {}", text::printable(it)));
    lines.collect()
}
