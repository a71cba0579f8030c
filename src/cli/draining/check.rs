//! The check before a drain: what it would lose, and whether the pods that leave fit elsewhere.

use std::slice;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};

use super::{drainer::Drainer, stop::Stop};
use crate::{
    cli::{
        cluster_read::CONCURRENT_READS, plan_input::PlanInput, plan_report::PlanReport,
        targets::get_node,
    },
    model::{Node, Pod, selector::Labels, text},
    preview::{
        Preview,
        drain_check::{self, Objection},
        drain_room::DrainRoom,
        neighbours::Neighbours,
        risk::Risk,
        taint_change::TaintChange,
        warnings::PARTIAL,
    },
};

pub const NOTHING_CHANGED: &str = "no node was changed";

impl Drainer<'_> {
    /// Refuses a drain of all these nodes that the flags don't allow, and warns of its other risks.
    pub async fn check(&self, nodes: &[Node]) -> Result<()> {
        let names: Vec<String> = nodes.iter().map(|it| it.name.clone()).collect();
        self.check_beside(nodes, &names, NOTHING_CHANGED).await
    }

    /// Checks a node when its turn comes, beside the `others` that are out of service.
    pub async fn check_turn(&self, name: &str, others: &[String]) -> Result<()> {
        let names = [others, &[name.to_owned()]].concat();
        let check = async || {
            let mut nodes = Vec::from_iter(self.api.get::<Node>(None, name).await?);
            // Even an empty node matters, if the pods of the others count on its room.
            if nodes.iter().any(|it| !it.unschedulable) {
                for other in others {
                    nodes.extend(self.api.get::<Node>(None, other).await?);
                }
            }
            (self.check_beside(&nodes, &names, &not_drained(name))).await
        };
        self.printer.retrying(check).await
    }

    /// Checks a drain of the nodes that `draining` names, if it moves any pod off `nodes`.
    async fn check_beside(
        &self,
        nodes: &[Node],
        draining: &[String],
        consequence: &str,
    ) -> Result<()> {
        // With no pod to move there is nothing to plan, which keeps an empty node's drain quick.
        if self.leaving_all(nodes).await?.is_empty() {
            return Ok(());
        }
        let plan = self.plan(draining).await?;
        self.warn_of_risks(&plan);
        self.check_plan(&plan, consequence).await
    }

    /// Reads the cluster, and supposes that these nodes are draining. A plan goes on without what
    /// it can't read, but a passing fault must not let an outage through.
    pub async fn plan(&self, names: &[String]) -> Result<PlanInput> {
        let choose = |_: &_| Ok(names.to_vec());
        let change = |node: &mut Node| self.suppose_draining(node);
        let api = self.api.with_own_health();
        let plan = PlanInput::of_cluster(&api, self.lease_namespace, choose, change).await?;
        if let Some(error) =
            (api.health().last_transient()).filter(|_| !self.flags.consent().outage)
        {
            return Err(error).context("the drain can't be checked");
        }
        (plan.input.unseen.iter().cloned()).for_each(|it| self.warn_once(it));
        Ok(plan)
    }

    pub fn print_plan(&self, plan: &PlanInput) -> Result<()> {
        self.printer.report("plan", &self.report(plan))
    }

    /// Refuses what the flags don't allow. Room isn't judged if what placement needs couldn't be read.
    pub async fn check_plan(&self, plan: &PlanInput, consequence: &str) -> Result<()> {
        (self.check_step(plan, consequence, &mut Neighbours::default())).await
    }

    /// [`Self::check_plan`] for one of several plans, which share the `neighbours` that they read.
    pub async fn check_step(
        &self,
        plan: &PlanInput,
        consequence: &str,
        neighbours: &mut Neighbours,
    ) -> Result<()> {
        let preview = &plan.input.preview;
        let mut objections = drain_check::losses(&self.leaving_in(preview, &plan.nodes));
        let is_partial = !plan.input.unseen.is_empty() && !preview.inventory.unread.is_empty();
        if !is_partial && !self.flags.consent().outage {
            let room = DrainRoom::new(preview, &preview.forecasts(&plan.nodes));
            let any = Labels::new();
            let mut unread = room.namespaces_at_risk();
            unread.retain(|it| !neighbours.has(it));
            let list = async |namespace| (namespace, self.api.pods_labelled(namespace, &any).await);
            let mut lists = stream::iter(unread).map(list).buffered(CONCURRENT_READS);
            while let Some((namespace, pods)) = lists.next().await {
                neighbours.add(namespace, &pods?);
            }
            objections.extend(room.objections(neighbours));
        }
        self.refuse(consequence, objections)
    }

    /// The pods that the drain would remove from these nodes.
    pub fn leaving_in(&self, preview: &Preview, names: &[String]) -> Vec<Pod> {
        let views = names.iter().filter_map(|name| preview.snapshot.node(name));
        let pods = views.flat_map(|view| drain_check::drained_pods(view, &self.taint, preview.now));
        pods.cloned().collect()
    }

    /// Refuses to lose a pod or its data on any of these nodes.
    pub async fn check_all_losses(&self, nodes: &[Node]) -> Result<()> {
        let leaving = self.leaving_all(nodes).await?;
        self.refuse(NOTHING_CHANGED, drain_check::losses(&leaving))
    }

    /// The same for a node that is now cordoned. A pod can have arrived just before the cordon, or past it.
    pub async fn check_losses(&self, name: &str) -> Result<Vec<Pod>> {
        let read = async || self.leaving(&get_node(&self.api, name).await?).await;
        let leaving = self.printer.retrying(read).await?;
        self.refuse(&not_drained(name), drain_check::losses(&leaving))?;
        Ok(leaving)
    }

    async fn leaving(&self, node: &Node) -> Result<Vec<Pod>> {
        let pods = self.api.pods_on(&node.name, 0).await?.items;
        let now = self.api.clock().now();
        let preview = Preview::of_node(self.settings.clone(), node.clone(), pods, now);
        Ok(self.leaving_in(&preview, slice::from_ref(&node.name)))
    }

    async fn leaving_all(&self, nodes: &[Node]) -> Result<Vec<Pod>> {
        let lists = stream::iter(nodes).map(|node| self.leaving(node));
        lists.buffered(CONCURRENT_READS).try_concat().await
    }

    fn report(&self, plan: &PlanInput) -> PlanReport {
        PlanReport::new(plan, &[TaintChange::Set(self.taint.clone())])
    }

    /// Leaves out the losses, which are refused unless the user has accepted them, and what [`Self::plan`] has warned of.
    fn warn_of_risks(&self, plan: &PlanInput) {
        let known = [Risk::NotRecreated.kind(), Risk::EmptyDir.kind(), PARTIAL];
        for warning in self.report(plan).warnings {
            if !known.contains(&warning.kind) {
                self.warn_once(format!(
                    "{}: {}",
                    text::few(&warning.pods, 2),
                    warning.message
                ));
            }
        }
    }

    fn refuse(&self, consequence: &str, mut objections: Vec<Objection>) -> Result<()> {
        objections.retain(|it| !self.flags.consent().covers(it));
        if objections.is_empty() {
            return Ok(());
        }
        let harms: Vec<String> = objections.iter().map(ToString::to_string).collect();
        let harms = harms.join(", and ");
        bail!(Stop::Refused(format!(
            "{consequence}, since the drain would {harms}"
        )))
    }
}

fn not_drained(name: &str) -> String {
    format!("node/{name} was not drained")
}
