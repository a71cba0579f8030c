//! Prints the changes of a drain or a roll as they happen: as text, or as a line of JSON each.

use std::{fmt::Display, process::ExitCode, time::Duration};

use anyhow::Result;
use chrono::Utc;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    flags::{DrainFlags, StreamFormat},
    stop::Stop,
};
use crate::{
    cli::{
        output::Report,
        terminal::{self, Page},
        tone::Tone,
    },
    cluster::{ApiError, backoff},
    model::time,
};

/// A shell reports a program that a signal ended as this plus the signal's number.
const SIGNALLED: u8 = 128;

/// The `event` of a line of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProgressEvent {
    Cordoned,
    Draining,
    PodWaits,
    PodGone,
    PodStays,
    Blocked,
    Drained,
    Deleted,
    Skipped,
    Waiting,
    CommandStarted,
    CommandOutput,
    Restored,
    Rolled,
    Stopped,
}

#[derive(Clone)]
pub struct Printer {
    format: StreamFormat,
    dry_run: bool,
    screen: MultiProgress,
}

impl Printer {
    pub fn new(flags: &DrainFlags) -> Self {
        let target = match flags.output {
            StreamFormat::Text => ProgressDrawTarget::stdout(),
            StreamFormat::Json => ProgressDrawTarget::hidden(),
        };
        Self {
            format: flags.output,
            dry_run: flags.targets.dry_run,
            screen: MultiProgress::with_draw_target(target),
        }
    }

    /// What became of a node, as kubectl says it: `node/a drained`.
    pub fn outcome(&self, step: ProgressEvent, node: &str, message: impl Display) -> Result<()> {
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        let fields = json!({"event": step, "node": node, "message": message.to_string()});
        self.print(format!("node/{node} {message}{suffix}"), fields)
    }

    /// A line about a node that is in progress.
    pub fn news(&self, step: ProgressEvent, node: &str, message: impl Display) -> Result<()> {
        self.news_with(step, node, message, json!({}))
    }

    /// [`Self::news`], with further `fields` for JSON.
    pub fn news_with(
        &self,
        step: ProgressEvent,
        node: &str,
        message: impl Display,
        mut fields: Value,
    ) -> Result<()> {
        fields["event"] = json!(step);
        fields["node"] = node.into();
        fields["message"] = message.to_string().into();
        self.print(format!("node/{node}: {message}"), fields)
    }

    /// A report for people, which in JSON is the field `name` of an event of that name.
    pub fn report(&self, name: &str, report: &impl Report) -> Result<()> {
        if self.is_json() {
            return self.print_json(json!({"event": name, name: report}));
        }
        let mut page = Page::default();
        report.write(&mut page);
        self.screen.suspend(|| page.print())
    }

    /// A line above a report, in text only.
    pub fn heading(&self, text: impl Display) -> Result<()> {
        let mut page = Page::default();
        if !self.is_json() {
            page.line("");
            page.toned(Tone::Heading, text);
        }
        page.print()
    }

    pub fn warn(&self, message: impl Display) {
        self.screen.suspend(|| terminal::warn(message));
    }

    pub fn is_json(&self) -> bool {
        self.format == StreamFormat::Json
    }

    /// Whether the output is text on a terminal.
    pub fn has_bars(&self) -> bool {
        !self.screen.is_hidden()
    }

    pub fn add_bar(&self) -> Option<ProgressBar> {
        self.has_bars()
            .then(|| self.screen.add(ProgressBar::new(0)))
    }

    pub fn remove_bar(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.screen.remove(bar);
    }

    /// Leaves the last picture of the bars on the screen. Drawing again would be a line off, once
    /// the terminal has echoed a Ctrl-C.
    pub fn freeze(&self) {
        if self.has_bars() {
            self.screen.set_draw_target(ProgressDrawTarget::hidden());
            let _ = terminal::say("");
        }
    }

    /// Repeats `call` while the API server is away, and says so once. A drain outlasts a restart of
    /// the API server, which may be what it is for.
    pub async fn retrying<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let mut pauses = backoff(Duration::from_millis(200), Duration::from_secs(2));
        let mut has_warned = false;
        loop {
            match call().await {
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_transient) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        self.warn(format!("{error:#}; retrying"));
                    }
                    let asked = error.downcast_ref().and_then(ApiError::retry_after);
                    sleep(pauses.next().max(asked).unwrap_or_default()).await;
                }
                answer => return answer,
            }
        }
    }

    /// Prints the last line of JSON, whose `result` is `success` if all went well, and gives the
    /// command's exit status.
    pub fn conclude(&self, ending: Result<()>, success: &str) -> Result<ExitCode> {
        if self.is_json() {
            let error = ending.as_ref().err();
            let mut fields = json!({
                "event": "result",
                "result": error.map_or(success, |it| Stop::result_of(it)),
            });
            if let Some(error) = error {
                fields["message"] = format!("{error:#}").into();
            }
            self.print_json(fields)?;
        }
        let Err(error) = ending else {
            return Ok(ExitCode::SUCCESS);
        };
        match error.downcast_ref() {
            Some(Stop::Interrupted(signal)) => Ok(ExitCode::from(SIGNALLED + signal)),
            _ => Err(error),
        }
    }

    fn print(&self, text: String, fields: Value) -> Result<()> {
        match self.format {
            StreamFormat::Text => self.screen.suspend(|| terminal::say(text)),
            StreamFormat::Json => self.print_json(fields),
        }
    }

    fn print_json(&self, mut fields: Value) -> Result<()> {
        fields["time"] = time::stamp(Utc::now()).into();
        if self.dry_run {
            fields["dryRun"] = true.into();
        }
        let mut page = Page::default();
        page.data(&fields.to_string());
        page.print()
    }
}
