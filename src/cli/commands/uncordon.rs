//! `uncordon`: puts nodes back into service, which cancels a drain.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{
        args::Connection,
        cluster_read::ClusterRead,
        restore::{Restoration, restore},
        targets::Targets,
        terminal,
    },
    cluster::write::NodePatch,
    model::{
        Node,
        cordon_note::{COMMAND_MANAGER, CordonNote, CordonOwner},
        roll_note::RollNote,
    },
    rules::{
        cordon,
        roll::{self, CordonRestore},
    },
};

const EXAMPLES: &str = "\
Examples:
  # Put a node back into service after a drain, or cancel one
  taint-evictor uncordon worker-1

  # See which nodes of a rack that would change
  taint-evictor uncordon -l rack=7 --dry-run";

/// Lift the cordon and the drain taint of nodes
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct UncordonArgs {
    #[command(flatten)]
    targets: Targets,
}

pub async fn run(
    UncordonArgs { targets }: UncordonArgs,
    connection: &Connection,
) -> Result<ExitCode> {
    targets.check()?;
    let api = connection.open(COMMAND_MANAGER).await?;
    let read = ClusterRead::read(&api, &connection.lease_namespace).await?;
    let names = targets.choose(&read.snapshot)?;
    read.installation.warning().inspect(|it| terminal::warn(it));
    let settings = read.snapshot.settings();
    let decide = |node: &Node| Restoration {
        taints: cordon::taints_without_drain(node, settings),
        cordon: CordonRestore::Lift,
    };
    let cancel_roll = |node: &Node| {
        roll::is_unfinished(node).then(|| NodePatch::of(node).annotate::<RollNote>(None))
    };
    let (user, _) = api.whoami().await?;
    for name in &names {
        if let (node, true) = targets.edit(&api, name, cancel_roll).await? {
            targets.report(name, "taken out of its roll")?;
            if let Some(earlier) = roll::cordon_before(&node) {
                terminal::warn(format!(
                    "before the roll, node/{name} was {earlier}; cordon it again if that still holds"
                ));
            }
        }
        let (node, changed) = restore(&api, &targets, settings, name, decide).await?;
        let is_anothers = |it: &&CordonNote| it.owner == CordonOwner::User && it.by != user;
        let outcome = match node.cordon_note().filter(is_anothers) {
            Some(note) => format!("uncordoned; it was cordoned {note}"),
            None if changed => "uncordoned".to_owned(),
            None => "already uncordoned".to_owned(),
        };
        targets.report(name, &outcome)?;
        let left = cordon::taints_without_drain(&node, settings);
        for taint in left.iter().filter(|taint| settings.cordons(taint)) {
            terminal::warn(format!(
                "node/{name} keeps the taint {taint}; remove it with `kubectl taint node {name} {}`",
                taint.removal()
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
