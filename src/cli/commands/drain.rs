//! `drain`: cordons nodes, and sets the drain taint on each in turn. The controller evicts.

use std::{collections::VecDeque, process::ExitCode, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{
    cli::{
        args::{self, Connection},
        draining::{
            Drainer, NOTHING_CHANGED,
            flags::DrainFlags,
            printer::{Printer, ProgressEvent},
            stop::{self, Stop},
        },
        targets::NodeDeleted,
        terminal,
    },
    model::{Node, Time, text, time},
};

const EXAMPLES: &str = "\
Examples:
  # Empty a node without breaking a budget, and put it back afterwards
  taint-evictor drain worker-1 --reason 'kernel update'
  taint-evictor uncordon worker-1

  # Cordon a whole pool, drain two nodes at a time, and wait an hour at most
  taint-evictor drain -l pool=old --max-parallel 2 --timeout 1h

  # See whether the pods would fit elsewhere, and whether anything would be lost
  taint-evictor drain worker-1 --dry-run";

/// Cordon nodes, then drain them in turn and show the progress
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DrainArgs {
    #[command(flatten)]
    flags: DrainFlags,
    /// Stop waiting after this long, which cancels nothing; 0s is never
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = args::duration)]
    timeout: Duration,
}

/// The nodes that aren't drained yet.
struct Unfinished {
    draining: Vec<String>,
    waiting: VecDeque<String>,
}

pub async fn run(args: DrainArgs, connection: &Connection) -> Result<ExitCode> {
    let printer = Printer::new(&args.flags);
    let ending = drain(&args, connection, &printer).await;
    printer.conclude(ending, "drained")
}

async fn drain(args: &DrainArgs, connection: &Connection, printer: &Printer) -> Result<()> {
    let interrupt = stop::catch_interrupt(printer)?;
    let open = Drainer::open(&args.flags, connection, printer);
    let (drainer, nodes) = stop::unless(&interrupt, open).await?;
    if args.flags.targets.dry_run {
        return stop::unless(&interrupt, dry_run(&drainer, &nodes)).await;
    }
    stop::unless(&interrupt, drainer.check(&nodes)).await?;
    let mut unfinished = Unfinished {
        draining: Vec::new(),
        waiting: nodes.into_iter().map(|it| it.name).collect(),
    };
    let ending = tokio::select! {
        ending = unfinished.drain_all(&drainer) => ending,
        stop = interrupt => Err(stop.into()),
        () = stop::expiry(args.timeout) => {
            unfinished.draining.iter().for_each(|name| drainer.print_diagnoses(name));
            Err(Stop::TimedOut(format!("timed out after {}", time::brief(args.timeout))).into())
        }
    };
    unfinished.advise(&args.flags, connection);
    ending
}

async fn dry_run(drainer: &Drainer<'_>, nodes: &[Node]) -> Result<()> {
    let names: Vec<String> = nodes.iter().map(|it| it.name.clone()).collect();
    let plan = drainer.plan(&names).await?;
    drainer.print_plan(&plan)?;
    drainer.check_plan(&plan, NOTHING_CHANGED).await?;
    let leaving = drainer.leaving_in(&plan.input.preview, &names);
    for name in &names {
        drainer.cordon(name).await?;
    }
    for name in &names {
        let pods = leaving.iter().filter(|pod| pod.node == *name).count();
        let outcome = format!("drained of {}", text::count(pods, "pod"));
        drainer
            .printer
            .outcome(ProgressEvent::Drained, name, outcome)?;
    }
    Ok(())
}

impl Unfinished {
    async fn drain_all(&mut self, drainer: &Drainer<'_>) -> Result<()> {
        for name in &self.waiting {
            NodeDeleted::allow(drainer.cordon(name).await)?;
        }
        let mut drains = FuturesUnordered::new();
        let mut is_checked = true;
        loop {
            while self.draining.len() < drainer.flags.max_parallel.get()
                && let Some(name) = self.waiting.front().cloned()
            {
                let started = self.start(drainer, &name, is_checked).await;
                let started = NodeDeleted::allow(started)?;
                self.draining.extend(self.waiting.pop_front());
                drains.push(async move { (drainer.follow(&name, started).await, name) });
            }
            let Some((ending, name)) = drains.next().await else {
                return Ok(());
            };
            let is_cancelled = |it: &anyhow::Error| it.is::<Stop>();
            let ending = NodeDeleted::allow(ending);
            if ending.as_ref().err().is_none_or(is_cancelled) {
                self.draining.retain(|it| *it != name);
            }
            if ending?.is_none() {
                (drainer.printer).outcome(ProgressEvent::Deleted, &name, "was deleted")?;
            }
            // The cluster has had time to change.
            is_checked = false;
        }
    }

    async fn start(&self, drainer: &Drainer<'_>, name: &str, is_checked: bool) -> Result<Time> {
        if !is_checked {
            drainer.check_turn(name, &self.draining).await?;
        }
        let leaving = drainer.check_losses(name).await?;
        drainer.taint(name, &leaving).await
    }

    /// Says where an unfinished drain stands, and what to do about it.
    fn advise(&self, flags: &DrainFlags, connection: &Connection) {
        for name in &self.draining {
            terminal::note(format!("node/{name} goes on draining"));
        }
        for name in &self.waiting {
            terminal::note(format!("node/{name} has yet to start"));
        }
        // The finished nodes are left out, since they may be back in service by then.
        let names = self.draining.iter().chain(&self.waiting);
        let names: Vec<&str> = names.map(String::as_str).collect();
        if !names.is_empty() {
            let nodes = names.join(" ") + &connection.flags();
            let flags = flags.to_resume();
            terminal::note(format!("To resume: taint-evictor drain {nodes}{flags}"));
            terminal::note(format!("To cancel: taint-evictor uncordon {nodes}"));
        }
    }
}
