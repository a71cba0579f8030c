//! Reads a draining node again and again, until its pods are gone.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use super::{
    drainer::Drainer, obstacles::Obstacles, printer::ProgressEvent, progress::NodeProgress,
    stop::Stop,
};
use crate::{
    cli::{evidence, targets::get_node},
    cluster::backoff,
    model::{Budget, Pod, Time, Uid, time},
    preview::{Preview, evidence::Evidence},
    rules::conditions::DrainProgress,
};

/// A diagnosis takes further reads, so it is made less often than the node is looked at.
const DIAGNOSIS_PERIOD: Duration = Duration::from_secs(2);

/// The pauses of a wait: short at first, since many waits are.
pub fn poll_pauses() -> impl Iterator<Item = Duration> {
    backoff(Duration::from_millis(25), Duration::from_millis(600))
}

impl Drainer<'_> {
    /// Shows the node's progress until it is drained. The rules judge that, since the node's `Drained`
    /// may be from an earlier drain while no controller runs. `tainted` is when we set the taint.
    pub async fn follow(&self, name: &str, tainted: Option<Time>) -> Result<()> {
        let mut progress = NodeProgress::new(self.printer, name, self.flags.max_parallel.get())?;
        let nodes = [name.to_owned()];
        let mut next_diagnosis = Instant::now();
        let mut evidence = Evidence::default();
        for pause in poll_pauses() {
            let look = async || self.look(name, tainted).await;
            let (mut preview, is_drained) = self.printer.retrying(look).await?;
            let Some(remaining) = remaining(&preview, name) else {
                let cancelled =
                    format!("the drain of node/{name} was cancelled: its taint is gone");
                bail!(Stop::Cancelled(cancelled));
            };
            preview.evidence = evidence;
            let diagnoses = !is_drained && Instant::now() >= next_diagnosis;
            if diagnoses {
                let unseen = evidence::read(&self.api, &mut preview, &nodes).await;
                unseen.into_iter().for_each(|it| self.warn_once(it));
                next_diagnosis = Instant::now() + DIAGNOSIS_PERIOD;
            }
            let mut forecasts = preview.forecasts(&nodes);
            forecasts.retain(|it| remaining.contains(&it.pod.uid));
            progress.show(&forecasts)?;
            if is_drained {
                with_drain(&preview, name, |it| progress.name_staying(&it.staying)).transpose()?;
                break;
            }
            if diagnoses {
                progress.show_diagnoses(&forecasts, preview.now)?;
                let obstacles = Obstacles::of(&forecasts, preview.now);
                self.obstacles
                    .borrow_mut()
                    .insert(name.to_owned(), obstacles);
            }
            evidence = preview.evidence;
            sleep(pause).await;
        }
        drop(progress);
        self.obstacles.borrow_mut().remove(name);
        self.printer
            .outcome(ProgressEvent::Drained, name, "drained")
    }

    /// Prints what was last seen to hold up the node's drain, with the fixes.
    pub fn print_diagnoses(&self, name: &str) {
        let obstacles = self.obstacles.borrow_mut().remove(name);
        if let Some(obstacles) = obstacles.filter(|it| !it.pods.is_empty()) {
            // This comes before an error, which must not be lost to a failure here.
            let _ = self.printer.report("obstacles", &obstacles);
        }
    }

    /// The node with its pods and their budgets, and whether it is drained.
    async fn look(&self, name: &str, tainted: Option<Time>) -> Result<(Preview, bool)> {
        let api = &self.api;
        let (node, pods) = tokio::join!(get_node(api, name), api.pods_on(name, 0));
        let node = node?;
        let with_pods = |pods: Vec<Pod>| {
            Preview::of_node(self.settings.clone(), node.clone(), pods, api.clock().now())
        };
        let is_empty = |preview: &Preview| remaining(preview, name).is_some_and(|it| it.is_empty());
        let mut preview = with_pods(pods?.items);
        if is_empty(&preview) && self.expects_no_pod(tainted).await? {
            // A script goes on to reboot the node, so this must not rest on the server's cache.
            preview = with_pods(api.pods_surely_on(name).await?.items);
            if is_empty(&preview) {
                return Ok((preview, true));
            }
        }
        let pods = preview.snapshot.nodes().flat_map(|view| view.pods());
        let namespaces: BTreeSet<String> = pods.map(|pod| pod.namespace.clone()).collect();
        for namespace in namespaces {
            // Budgets only explain a wait, and the first read has warned if they can't be read.
            let budgets = api.list_cached::<Budget>(Some(&namespace)).await;
            for budget in budgets.unwrap_or_default() {
                preview.snapshot.upsert_budget(budget);
            }
        }
        Ok((preview, false))
    }

    /// Whether the scheduler can no longer bind a pod that it chose the node for before the cordon.
    /// That takes the settling time, unless it has no pod to place.
    async fn expects_no_pod(&self, tainted: Option<Time>) -> Result<bool> {
        let settled = tainted.map(|at| time::after(at, self.settings.settle));
        if settled.is_none_or(|at| at <= self.api.clock().now()) {
            return Ok(true);
        }
        Ok(self.api.pods_on("", 0).await?.items.is_empty())
    }
}

/// The UIDs of the pods that must leave and still exist. `None` if the node has no drain taint.
fn remaining(preview: &Preview, name: &str) -> Option<BTreeSet<Uid>> {
    with_drain(preview, name, |drain| {
        drain
            .remaining
            .iter()
            .map(|it| it.pod.uid.clone())
            .collect()
    })
}

fn with_drain<T>(
    preview: &Preview,
    name: &str,
    read: impl FnOnce(DrainProgress) -> T,
) -> Option<T> {
    let view = preview.snapshot.node(name)?;
    DrainProgress::of(view, &view.decisions(preview.now), preview.now).map(read)
}
