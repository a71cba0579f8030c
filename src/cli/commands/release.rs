//! `release`: ends the hold on a mass taint.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};

use crate::{
    cli::{
        args::{self, Connection},
        cluster_read::ClusterRead,
        targets::Targets,
        terminal,
    },
    cluster::write::NodePatch,
    model::{Node, clock_record::ClockRecord, cordon_note::COMMAND_MANAGER},
    rules::Snapshot,
};

const EXAMPLES: &str = "\
Examples:
  # The taint was meant: let it evict on every node where it is held
  taint-evictor release gpu

  # Let it evict in one zone, and keep holding it in the others
  taint-evictor release gpu -l topology.kubernetes.io/zone=a

  # The taint was a mistake: remove it instead
  kubectl taint nodes --all gpu:NoExecute-";

/// Let a held taint evict, on the nodes given or on all
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReleaseArgs {
    /// The key of the held taint
    #[arg(value_parser = args::taint_key)]
    key: String,
    #[command(flatten)]
    targets: Targets,
}

pub async fn run(
    ReleaseArgs { key, targets }: ReleaseArgs,
    connection: &Connection,
) -> Result<ExitCode> {
    let api = connection.open(COMMAND_MANAGER).await?;
    let read = ClusterRead::read(&api, &connection.lease_namespace).await?;
    let mut waiting = if targets.names.is_empty() && !targets.selection.is_given() {
        let nodes = read.snapshot.nodes().map(|view| view.node());
        let tainted = nodes.filter(|node| node.taints.iter().any(|it| it.key == key));
        tainted.map(|node| node.name.clone()).collect()
    } else {
        targets.choose(&read.snapshot)?
    };
    let installation = &read.installation;
    if installation.leader_status().is_none() {
        terminal::warn(format!("{installation}; only a controller evicts"));
    }
    let decide = |node: &Node| Some(NodePatch::of(node).annotate(Some(&released(node, &key)?)));
    let chosen = waiting.len();
    // The controller may still be recording the hold, node by node.
    loop {
        let round = std::mem::take(&mut waiting);
        let tried = round.len();
        for name in round {
            match targets.edit(&api, &name, decide).await? {
                (_, true) => targets.report(&name, "released")?,
                (_, false) => waiting.push(name),
            }
        }
        if waiting.len() == tried {
            break;
        }
    }
    if waiting.len() == chosen {
        bail!(nothing_held(&key, &read.snapshot));
    }
    for name in &waiting {
        targets.report(name, "not held")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn released(node: &Node, key: &str) -> Option<ClockRecord> {
    node.record.valid()?.release(key)
}

fn nothing_held(key: &str, snapshot: &Snapshot) -> String {
    let held = snapshot.nodes().flat_map(|view| {
        let keys = view.node().taints.iter().map(|taint| taint.key.as_str());
        keys.filter(move |key| released(view.node(), key).is_some())
    });
    let held: BTreeSet<&str> = held.collect();
    if held.contains(key) {
        format!("{key} is held on none of these nodes; see `taint-evictor status`")
    } else if held.is_empty() {
        format!("{key} is not held, and no other taint is")
    } else {
        let held = Vec::from_iter(held).join(", ");
        format!("{key} is not held; the held keys are: {held}")
    }
}
