//! `roll`: drains each node of a pool, runs a command for it, and puts it back into service.

mod claim;
mod command;
mod dry_run;
mod node_steps;
mod queue;
mod summary;
mod workloads;

use std::{cell::Cell, ffi::OsString, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;

use self::{
    command::UserCommand,
    node_steps::Round,
    summary::{NodeRollState, RollSummary},
};
use crate::{
    cli::{
        args::{self, Connection, Switch},
        draining::{
            Drainer,
            flags::DrainFlags,
            poll_pauses,
            printer::{Printer, ProgressEvent},
            stop::{self, Stop},
        },
        targets::{NodeDeleted, get_node},
        terminal,
    },
    model::{Node, Time, names},
    rules::roll::{self, RollStanding},
};

const EXAMPLES: &str = "\
Examples:
  # Patch a pool, two nodes at a time. The script finds its node in $NODE
  taint-evictor roll -l pool=general --max-parallel 2 --reboot -- ./patch-and-reboot.sh

  # Name the round, so that the same command resumes it
  taint-evictor roll --all --id 2027-01 -- sh -c 'ssh $NODE sudo systemctl restart kubelet'

  # See whether the pods would fit at every step
  taint-evictor roll -l pool=general --max-parallel 2 --dry-run -- true";

/// Drain each node, run a command for it, and put it back into service
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RollArgs {
    #[command(flatten)]
    flags: DrainFlags,
    /// The round's name. Nodes that this round has finished are skipped [default: a new one]
    #[arg(long, value_name = "NAME", value_parser = round_id)]
    id: Option<String>,
    /// After the command, also wait for the node's boot ID to change
    #[arg(long, switch = false)]
    reboot: bool,
    /// Fail if one node takes longer than this, from its cordon to its workloads; 0s is never
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = args::duration)]
    timeout: Duration,
    /// The program to run for each node, and its arguments. It gets the node's name in $NODE
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: RollArgs, connection: &Connection) -> Result<ExitCode> {
    let printer = Printer::new(&args.flags);
    let ending = roll(&args, connection, &printer).await;
    printer.conclude(ending, "rolled")
}

async fn roll(args: &RollArgs, connection: &Connection, printer: &Printer) -> Result<()> {
    let command = UserCommand::find(&args.command)?;
    let interrupt = stop::catch_interrupt(printer)?;
    let open = Drainer::open(&args.flags, connection, printer);
    let (mut drainer, mut nodes) = stop::unless(&interrupt, open).await?;
    let id = (args.id.clone()).unwrap_or_else(|| new_id(drainer.api.clock().now()));
    if drainer.cordon.reason.is_empty() {
        drainer.cordon.reason = format!("roll {id}");
    }
    roll::sort(&mut nodes);
    stop::unless(&interrupt, check_round(args, &drainer, &nodes, &id)).await?;
    if args.flags.targets.dry_run {
        return Ok(());
    }
    let host = gethostname::gethostname();
    let round = Round {
        drainer: &drainer,
        identity: format!("{}_{:08x}", host.display(), fastrand::u32(..)),
        id: id.clone(),
        command,
        reboot: args.reboot,
        timeout: args.timeout,
        interrupt,
        has_failed: Cell::new(false),
        failure_in_doubt: Default::default(),
    };
    if args.id.is_none() {
        terminal::note(format!("This round has the --id {id}"));
    }
    let (nodes, ending) = queue::roll_all(&round, &nodes).await;
    let summary = RollSummary { id, nodes };
    let printed = printer.report("summary", &summary);
    if ending.is_err() {
        advise(&summary, connection);
    }
    ending.and(printed)
}

/// Refuses what can be known to fail before any node is changed. A dry run also plans every step.
async fn check_round(
    args: &RollArgs,
    drainer: &Drainer<'_>,
    nodes: &[Node],
    id: &str,
) -> Result<()> {
    let now = drainer.api.clock().now();
    let mut left = nodes.to_vec();
    left.retain(|node| roll::standing(node, id, now) != RollStanding::Finished);
    for node in &left {
        ensure!(
            !args.reboot || !node.boot_id.is_empty(),
            "node/{} reports no boot ID, so --reboot would wait for ever",
            node.name
        );
        NodeDeleted::allow(check_available(drainer, node, id).await)?;
    }
    if args.flags.targets.dry_run {
        return dry_run::plan_every_step(drainer, &left).await;
    }
    drainer.check_all_losses(&left).await
}

/// Refuses a node that another roll has. A recent claim of this same round may be that of a killed
/// process, so this waits to see whether it is renewed.
async fn check_available(drainer: &Drainer<'_>, node: &Node, id: &str) -> Result<()> {
    let mut node = node.clone();
    let mut first_seen = None;
    for pause in poll_pauses() {
        match roll::standing(&node, id, drainer.api.clock().now()) {
            RollStanding::Unavailable(why) => bail!(Stop::Refused(why)),
            RollStanding::Claimed(holder) if first_seen.is_none() => {
                let message = format!("waiting to see whether {} still runs", holder.identity);
                drainer
                    .printer
                    .news(ProgressEvent::Waiting, &node.name, message)?;
                first_seen = Some(holder.clone());
            }
            RollStanding::Claimed(holder) if first_seen.as_ref() != Some(holder) => {
                bail!(claim::claimed(&node, holder))
            }
            RollStanding::Claimed(_) => {}
            _ => break,
        }
        sleep(pause).await;
        node = get_node(&drainer.api, &node.name).await?;
    }
    Ok(())
}

/// Says where an unfinished round stands, and what to do about it.
fn advise(summary: &RollSummary, connection: &Connection) {
    let mut unfinished = Vec::new();
    for node in &summary.nodes {
        if let (NodeRollState::Unfinished, Some(phase)) = (node.state, node.phase) {
            let name = node.name.as_str();
            terminal::note(format!("node/{name} is unfinished: {}", phase.state()));
            unfinished.push(name);
        }
    }
    let id = &summary.id;
    terminal::note(format!("To resume: run the same command with --id={id}"));
    if !unfinished.is_empty() {
        let nodes = unfinished.join(" ") + &connection.flags();
        terminal::note(format!("To cancel: taint-evictor uncordon {nodes}"));
    }
}

/// Two rounds can start within a second, and the later must not skip what the earlier finished.
fn new_id(now: Time) -> String {
    format!(
        "{}-{:06x}",
        now.format("%Y%m%d-%H%M%S"),
        fastrand::u32(..1 << 24)
    )
}

fn round_id(text: &str) -> Result<String, String> {
    let is_valid = !text.is_empty() && names::is_valid_value(text);
    let fix = "write up to 63 letters, digits, dashes, dots and underscores, such as 2027-01";
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| fix.to_owned())
}
