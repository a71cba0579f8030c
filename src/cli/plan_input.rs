//! A cluster or some files, with a change supposed on the chosen nodes.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use futures::future::OptionFuture;

use super::{
    args::Connection,
    cluster_read::{self, ClusterRead},
    evidence,
    preview_input::PreviewInput,
};
use crate::{
    cluster::Api,
    manifests::Manifests,
    model::{Node, Pod},
    preview::{
        Preview,
        other_drains::with_other_drains,
        placement::{Move, needs_node},
        stand_in,
    },
    rules::Snapshot,
    scheduling::Gaps,
};

/// More than anyone can read, and than is worth the memory.
const MOST_STAND_INS: usize = 100_000;

pub struct PlanInput {
    pub input: PreviewInput,
    pub nodes: Vec<String>,
    /// By the node on which templates are tried, the like nodes that it stands for.
    pub like_nodes: BTreeMap<String, Vec<String>>,
}

impl PlanInput {
    /// `change` is made to each chosen node, in memory.
    pub async fn of_cluster(
        api: &Api,
        lease_namespace: &str,
        choose: impl Fn(&Snapshot) -> Result<Vec<String>>,
        change: impl Fn(&mut Node),
    ) -> Result<Self> {
        // By far the longest read, so it starts first.
        let inventory = api.start_inventory();
        let mut read = ClusterRead::read(api, lease_namespace).await?;
        let nodes = choose(&read.snapshot)?;
        let leaving = with_other_drains(&read.snapshot, &nodes);
        read.read_pods(api, &leaving).await?;
        let mut input = PreviewInput::of_cluster(read, api);
        let preview = &mut input.preview;
        nodes
            .iter()
            .for_each(|name| preview.change_node(name, &change));
        cluster_read::read_pods_for_holds(api, &mut preview.snapshot, &nodes).await?;
        preview.now = api.clock().now();
        let movers = Vec::from_iter(movers(preview, &nodes).into_iter().cloned());
        // A plan that moves no pod needs no inventory, and dropping it stops the read.
        let inventory = OptionFuture::from((!movers.is_empty()).then_some(inventory));
        let (unseen, inventory) =
            tokio::join!(evidence::read_for_plan(api, preview, &leaving), inventory);
        preview.inventory = inventory.unwrap_or_default();
        input.unseen.extend(unseen);
        input
            .unseen
            .extend(Gaps::of(&preview.inventory, &movers).unread);
        Ok(Self {
            input,
            nodes,
            like_nodes: BTreeMap::new(),
        })
    }

    /// Templates, and pods that have no node, are supposed to run on each chosen node that could have them.
    pub async fn of_files(
        mut manifests: Manifests,
        connection: &Connection,
        choose: impl Fn(&Snapshot) -> Result<Vec<String>>,
        change: impl Fn(&mut Node),
    ) -> Result<Self> {
        let mut input = PreviewInput::of_files(&mut manifests, connection).await?;
        let nodes = choose(&input.preview.snapshot)?;
        let is_new = |pod: &&Pod| pod.node.is_empty() && !pod.pending && !pod.finished;
        let templates = manifests.templates().map(|workload| &workload.pod);
        let new: Vec<Pod> = manifests
            .pods
            .values()
            .filter(is_new)
            .chain(templates)
            .cloned()
            .collect();
        let could_host = |pod: &Pod, node: &Node| input.preview.inventory.could_host(pod, node);
        let groups = stand_in::group(
            &Vec::from_iter(&new),
            &nodes,
            &input.preview.snapshot,
            could_host,
        );
        let stand_ins = || groups.iter().flat_map(|it| &it.pods);
        ensure!(
            stand_ins().count() <= MOST_STAND_INS,
            "the plan would have {} rows, since few of these nodes are alike; choose fewer nodes or workloads",
            stand_ins().count()
        );
        let hosted: HashSet<&str> = stand_ins().map(|pod| &*pod.uid).collect();
        for pod in new.iter().filter(|pod| !hosted.contains(&*pod.uid)) {
            let note = format!("{pod} is left out: it can't run on these nodes; see `explain`");
            input.assumed.push(note);
        }
        input.populate(manifests.pods.into_values());
        let preview = &mut input.preview;
        nodes
            .iter()
            .for_each(|name| preview.change_node(name, &change));
        groups
            .iter()
            .for_each(|it| it.populate(&mut preview.snapshot, preview.now));
        if !preview.inventory.unread.is_empty() {
            let gaps = Gaps::of(&preview.inventory, movers(preview, &nodes));
            input.unseen.extend(gaps.unread);
        }
        Ok(Self {
            input,
            nodes,
            like_nodes: stand_in::others(groups),
        })
    }
}

/// The pods of these nodes that have a deadline, and would need another node.
fn movers<'a>(preview: &'a Preview, nodes: &[String]) -> Vec<&'a Pod> {
    let moves = Move::of(&preview.forecasts(nodes)).into_iter();
    moves
        .map(|it| it.pod)
        .filter(|pod| needs_node(pod))
        .collect()
}
