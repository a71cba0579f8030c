//! Starts each node of a round when its turn comes, and starts no more after a failure.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, bail};
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};

use super::{node_steps::Round, summary::NodeSummary};
use crate::{
    cli::draining::{
        printer::ProgressEvent,
        stop::{self, Stop},
    },
    model::{Node, roll_note::RollPhase, time},
    rules::roll,
};

/// Returns a summary of each of `nodes`, and the first failure.
pub async fn roll_all(round: &Round<'_>, nodes: &[Node]) -> (Vec<NodeSummary>, Result<()>) {
    let max_parallel = round.drainer.flags.max_parallel.get();
    let mut waiting: VecDeque<&Node> = nodes.iter().collect();
    waiting.retain(|node| roll::phase_in(node, &round.id) != Some(RollPhase::Finished));
    let mut in_progress: Vec<Node> = Vec::new();
    let mut rolls = FuturesUnordered::new();
    let mut summaries = BTreeMap::new();
    let mut ending = Ok(());
    // The next node was refused, but the nodes in progress will give their room back.
    let mut is_deferred = false;
    loop {
        let is_open = ending.is_ok() && !round.has_failed.get() && !is_deferred;
        let next = waiting.front().copied();
        let next = next.filter(|node| is_open && roll::may_start(node, &in_progress, max_parallel));
        let checked = OptionFuture::from(next.map(|node| check(round, node, in_progress.clone())));
        tokio::select! {
            biased;
            Some((summary, result)) = rolls.next() => {
                let summary: NodeSummary = summary;
                in_progress.retain(|it| it.name != summary.name);
                summaries.insert(summary.name.clone(), summary);
                ending = ending.and(result);
                is_deferred = false;
            }
            Some(checked) = checked => match (checked, next) {
                _ if round.has_failed.get() => {}
                (Ok(()), Some(node)) => {
                    waiting.pop_front();
                    in_progress.push(node.clone());
                    rolls.push(round.roll_node(node));
                }
                (Err(error), Some(node)) if Stop::is_refusal(&error) && !in_progress.is_empty() => {
                    is_deferred = true;
                    let message = "waiting for the nodes in progress, since it can't be drained beside them";
                    ending = round.drainer.printer.news(ProgressEvent::Waiting, &node.name, message);
                }
                (checked, _) => ending = checked,
            },
            else => break,
        }
    }
    let summarize = |node: &Node| {
        summaries
            .remove(&node.name)
            .unwrap_or_else(|| NodeSummary::untouched(node, &round.id))
    };
    (nodes.iter().map(summarize).collect(), ending)
}

/// Checks the node as `drain` does, unless its command has succeeded already.
async fn check(round: &Round<'_>, node: &Node, in_progress: Vec<Node>) -> Result<()> {
    if roll::phase_in(node, &round.id) > Some(RollPhase::RunningCommand) {
        return Ok(());
    }
    let others: Vec<String> = in_progress.into_iter().map(|it| it.name).collect();
    let check = async {
        round.drainer.check_turn(&node.name, &others).await?;
        // Waits until it is known whether another node has failed.
        drop(round.failure_in_doubt.write().await);
        Ok(())
    };
    tokio::select! {
        checked = stop::unless(&round.interrupt, check) => checked,
        () = stop::expiry(round.timeout) => {
            let (name, limit) = (&node.name, time::brief(round.timeout));
            bail!(Stop::TimedOut(format!("node/{name} could not be checked within {limit}")))
        }
    }
}
