//! Runs the user's command for one node, and prints its output under that node's name.

use std::{ffi::OsString, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid,
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::{Child, Command},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::cli::draining::{
    poll_pauses,
    printer::{Printer, ProgressEvent},
};

/// How long a command has to end after SIGTERM, before it is killed.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
/// How long output is still read after the command has ended. A process that it left behind, such
/// as ssh's shared connection, can keep the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// A longer line is printed in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// A program that was found, with its arguments.
pub struct UserCommand<'a> {
    program: &'a OsString,
    arguments: &'a [OsString],
}

pub struct RunningCommand {
    child: Child,
    /// The command leads a process group, so that what it starts can be ended with it.
    group: Pid,
    output: JoinSet<()>,
    stop_reading: CancellationToken,
}

impl<'a> UserCommand<'a> {
    /// Looks the program up now, so that a slip in its name doesn't cost a drain.
    pub fn find(words: &'a [OsString]) -> Result<Self> {
        let (program, arguments) = words.split_first().context("no command is given")?;
        ensure!(
            which::which(program).is_ok(),
            "there is no executable {program:?}; it is run with no shell, so give a program and \
             its arguments, or sh -c '…'"
        );
        Ok(Self { program, arguments })
    }

    pub fn start(&self, node: &str, printer: &Printer) -> Result<RunningCommand> {
        let name = self.program.display();
        printer.news(
            ProgressEvent::CommandStarted,
            node,
            format!("running {name}"),
        )?;
        let mut child = Command::new(self.program)
            .args(self.arguments)
            .env("NODE", node)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .with_context(|| format!("can't run {name}"))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = group.with_context(|| format!("{name} has no process ID"))?;
        let mut output = JoinSet::new();
        let stop_reading = CancellationToken::new();
        let relay = |stream| OutputRelay {
            stream,
            node: node.to_owned(),
            printer: printer.clone(),
            stop: stop_reading.clone(),
        };
        if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
            output.spawn(relay("stdout").run(stdout));
            output.spawn(relay("stderr").run(stderr));
        }
        Ok(RunningCommand {
            child,
            group,
            output,
            stop_reading,
        })
    }
}

impl RunningCommand {
    /// Fails unless the command succeeds. [`Self::terminate`] prints the rest of its output.
    pub async fn wait(&mut self) -> Result<()> {
        tokio::select! {
            status = self.child.wait() => {
                let status = status.context("can't wait for the command")?;
                ensure!(status.success(), "the command ended with {status}");
                Ok(())
            }
            () = stopped_for_terminal(self.group) => bail!(
                "the command tried to use the terminal, which it can't; make it ask for no \
                 password or confirmation"
            ),
        }
    }

    /// Prints the output of a command that has ended.
    async fn flush(&mut self) {
        while !self.output.is_empty() {
            if timeout(LAST_OUTPUT, self.output.join_next()).await.is_err() {
                self.stop_reading.cancel();
            }
        }
    }

    /// Ends the command and its process group. What a command that has ended left behind stays.
    pub async fn terminate(&mut self) {
        if self.child.id().is_some() {
            // A stopped process meets SIGTERM only once it goes on.
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = kill_process_group(self.group, signal);
            }
            if timeout(GRACE_PERIOD, self.group_ended()).await.is_err() {
                let _ = kill_process_group(self.group, Signal::KILL);
                let _ = self.child.kill().await;
            }
        }
        self.flush().await;
    }

    async fn group_ended(&mut self) {
        let _ = self.child.wait().await;
        for pause in poll_pauses() {
            if test_kill_process_group(self.group).is_err() {
                return;
            }
            sleep(pause).await;
        }
    }
}

/// Only the foreground process group may read the terminal. Any other is stopped when it tries.
async fn stopped_for_terminal(child: Pid) {
    let signals = [Signal::TTIN, Signal::TTOU].map(Signal::as_raw);
    for pause in poll_pauses() {
        sleep(pause).await;
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let status = waitid(WaitId::Pid(child), options).ok().flatten();
        if (status.and_then(|it| it.stopping_signal())).is_some_and(|it| signals.contains(&it)) {
            return;
        }
    }
}

struct OutputRelay {
    stream: &'static str,
    node: String,
    printer: Printer,
    stop: CancellationToken,
}

impl OutputRelay {
    /// Reads on even if nothing can be printed, so that the command never blocks on its output.
    async fn run(self, pipe: impl AsyncRead + Unpin) {
        let mut pipe = BufReader::new(pipe);
        loop {
            let mut line = Vec::new();
            let mut piece = (&mut pipe).take(MAX_LINE_BYTES);
            let read = piece.read_until(b'\n', &mut line);
            self.stop.run_until_cancelled(read).await;
            if line.is_empty() {
                return;
            }
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            // Colours and tabs would otherwise be printed as escapes.
            let text = console::strip_ansi_codes(&text).replace('\t', "    ");
            let fields = json!({"stream": self.stream});
            let _ =
                (self.printer).news_with(ProgressEvent::CommandOutput, &self.node, text, fields);
        }
    }
}
