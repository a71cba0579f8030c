//! Runs the filters: on every node for an explanation, or on as few as it takes to place a pod.

use std::{borrow::Cow, collections::HashMap, rc::Rc};

use internment::ArcIntern;

use super::{
    filter::{Filter, Findings, Incoming, passes},
    filters::{
        inter_pod_affinity::InterPodAffinity,
        node_affinity::NodeAffinity,
        node_name::NodeName,
        node_ports::NodePorts,
        node_resources::NodeResourcesFit,
        node_unschedulable::NodeUnschedulable,
        pod_topology_spread::{DomainCache, PodTopologySpread},
        taint_toleration::TaintToleration,
        volume_binding::VolumeBinding,
        volume_restrictions::VolumeRestrictions,
        volume_zone::VolumeZone,
    },
    fit::{Fit, Shortage},
    inventory::Inventory,
    misfit::Misfit,
    pod_index::PodId,
    pod_info::PodInfo,
    state::{ClusterState, NodeId, NodeInfo},
    terms::NodeTerms,
};
use crate::model::{Node, Pod, Toleration};

/// Like kube-scheduler, we compare only some of a large cluster's nodes once one has been found.
const NODES_COMPARED: usize = 32;

type Filters<'a> = Vec<Box<dyn Filter + 'a>>;

/// Pods that agree in these have the same candidates. The last is the node of a pinned pod.
type PoolKey = (
    ArcIntern<NodeTerms>,
    ArcIntern<Vec<Toleration>>,
    Option<String>,
);

pub struct Scheduler<'a> {
    pub state: ClusterState<'a>,
    pools: HashMap<PoolKey, Rc<Pool>>,
    domains: DomainCache,
    /// Where the next search starts, so that pods don't all go to the first nodes.
    cursor: usize,
    lowest_priority: i32,
}

/// The outcome of the filters that don't depend on other pods.
#[derive(Default)]
struct Pool {
    candidates: Vec<NodeId>,
    refused: Shortage,
}

/// The filters as prepared for one pod. They stay valid for its replicas, if told of every move.
pub struct Cycle<'a> {
    incoming: Incoming<'a>,
    pool: Rc<Pool>,
    filters: Filters<'a>,
}

/// Which of the nodes that would take a pod gets it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    /// As kube-scheduler does by default.
    Emptiest,
    Fullest,
}

impl<'a> Scheduler<'a> {
    pub fn new(nodes: impl IntoIterator<Item = Node>, inventory: &'a Inventory) -> Self {
        Self {
            state: ClusterState::new(nodes, inventory),
            pools: HashMap::new(),
            domains: DomainCache::new(),
            cursor: 0,
            lowest_priority: (inventory.pods().map(|it| it.needs.priority).min()).unwrap_or(0),
        }
    }

    /// Replaces the labels, taints and cordon of the node with this name.
    pub fn set_node(&mut self, node: Node) {
        self.state.set_node(node);
        self.pools.clear();
        self.domains.clear();
    }

    /// Makes the next search start at the first node, as that of a new scheduler does.
    pub fn rewind(&mut self) {
        self.cursor = 0;
    }

    /// How many nodes have the right labels and taints for the pod.
    pub fn count_candidates(&mut self, incoming: Incoming) -> usize {
        self.pool(incoming).candidates.len()
    }

    pub fn prepare<'p>(&mut self, incoming: Incoming<'p>) -> Cycle<'p>
    where
        'a: 'p,
    {
        let pool = self.pool(incoming);
        let state: &ClusterState<'p> = &self.state;
        let (info, inventory) = (incoming.info, state.inventory);
        let mut filters: Filters = vec![
            Box::new(NodePorts(&info.needs.host_ports)),
            Box::new(NodeResourcesFit(&info.needs.requests)),
        ];
        // A pod that names its node meets only the kubelet's checks, which end here.
        if !incoming.pod.pinned {
            let domains = &mut self.domains;
            filters.extend::<[Box<dyn Filter>; 5]>([
                Box::new(VolumeRestrictions::new(info, inventory)),
                Box::new(VolumeBinding::new(info, inventory)),
                Box::new(VolumeZone::new(info, inventory)),
                Box::new(PodTopologySpread::new(incoming, state, domains)),
                Box::new(InterPodAffinity::new(info, inventory)),
            ]);
        }
        let mut cycle = Cycle {
            incoming,
            pool,
            filters,
        };
        for id in state.index.maybe_related(info) {
            if let Some(node) = state.node_of(id) {
                cycle.count(state.pod(id), &state.nodes()[node], 1);
            }
        }
        cycle
    }

    /// A node for the pod, other than the one that it leaves.
    pub fn find(&mut self, cycle: &Cycle, from: Option<NodeId>, how: Packing) -> Option<NodeId> {
        let candidates = &cycle.pool.candidates;
        let (before, after) = candidates.split_at(self.cursor % candidates.len().max(1));
        let mut best: Option<(f64, NodeId)> = None;
        for (seen, id) in after.iter().chain(before).enumerate() {
            if seen >= NODES_COMPARED && best.is_some() {
                self.cursor += seen;
                break;
            }
            let node = &self.state.nodes()[*id];
            if Some(*id) != from && cycle.admits(node) {
                let score = match how {
                    Packing::Emptiest => -cycle.fullness_with_pod(node),
                    Packing::Fullest => cycle.fullness_with_pod(node),
                };
                if best.is_none_or(|(highest, _)| score > highest) {
                    best = Some((score, *id));
                }
            }
        }
        best.map(|(_, id)| id)
    }

    /// Whether a node would take the pod, were its pods of lower priority removed.
    pub fn could_preempt(&mut self, cycle: &mut Cycle, from: Option<NodeId>) -> bool {
        let needs = &cycle.incoming.info.needs;
        if !needs.preempts || needs.priority <= self.lowest_priority {
            return false;
        }
        let pool = Rc::clone(&cycle.pool);
        let mut others = pool.candidates.iter().filter(|id| Some(**id) != from);
        others.any(|&node| {
            let mut victims = self.state.nodes()[node].pods.clone();
            victims.retain(|id| self.state.pod(*id).needs.priority < needs.priority);
            victims.iter().for_each(|id| self.assign(cycle, *id, None));
            let is_admitted = cycle.admits(&self.state.nodes()[node]);
            (victims.iter()).for_each(|id| self.assign(cycle, *id, Some(node)));
            is_admitted
        })
    }

    /// Puts a pod on a node, or on none, and keeps the cycle valid.
    pub fn assign(&mut self, cycle: &mut Cycle, id: PodId, to: Option<NodeId>) {
        let from = self.state.assign(id, to);
        for (node, change) in [(from, -1), (to, 1)] {
            if let Some(node) = node {
                cycle.count(self.state.pod(id), &self.state.nodes()[node], change);
            }
        }
    }

    /// Why the nodes refuse the pod. Those that would take it are left out.
    pub fn shortage(&self, cycle: &Cycle) -> Shortage {
        let mut shortage = cycle.pool.refused.clone();
        for id in &cycle.pool.candidates {
            let misfit = first_misfit(&cycle.filters, &self.state.nodes()[*id]);
            misfit.into_iter().for_each(|it| shortage.add(it));
        }
        shortage
    }

    fn pool(&mut self, incoming: Incoming) -> Rc<Pool> {
        let Incoming { pod, info } = incoming;
        let key = (
            info.needs.node_terms.clone(),
            pod.tolerations.clone(),
            pod.pinned.then(|| pod.node.clone()),
        );
        let pool = self.pools.entry(key).or_insert_with(|| {
            let (filters, mut pool) = (node_filters(incoming), Pool::default());
            for (id, node) in self.state.nodes().iter().enumerate() {
                match first_misfit(&filters, node) {
                    Some(misfit) => pool.refused.add(misfit),
                    None => pool.candidates.push(id),
                }
            }
            Rc::new(pool)
        });
        Rc::clone(pool)
    }
}

impl Cycle<'_> {
    /// Takes in that a pod has come to the node (1), or has left it (-1).
    pub fn count(&mut self, pod: &PodInfo, node: &NodeInfo, change: i32) {
        for filter in &mut self.filters {
            filter.count(pod, node, change);
        }
    }

    /// Whether the node has the right labels and taints for the pod.
    pub fn is_candidate(&self, node: NodeId) -> bool {
        self.pool.candidates.binary_search(&node).is_ok()
    }

    /// Every reason, and not only the first.
    pub fn fit(&self, node: &NodeInfo) -> Fit {
        let mut findings = Findings::with_reasons();
        for filter in node_filters(self.incoming).iter().chain(&self.filters) {
            filter.check(node, &mut findings);
        }
        let mut fit = findings.fit.unwrap_or_default();
        // A pod that names another node is never judged by this one.
        if let [Misfit::NodeName(_), ..] = fit.misfits[..] {
            fit.misfits.truncate(1);
        }
        fit
    }

    fn admits(&self, node: &NodeInfo) -> bool {
        self.filters.iter().all(|filter| passes(&**filter, node))
    }

    /// The shares of its CPU and memory that would be taken, plus a little for each pod.
    fn fullness_with_pod(&self, node: &NodeInfo) -> f64 {
        let (wanted, taken) = (&self.incoming.info.needs.requests, &node.requested);
        // Through i64, which the processor converts by itself.
        let share = |part: i128, whole: i128| part as i64 as f64 / whole.max(1) as i64 as f64;
        let shares = node.allocatable.map_or(0.0, |size| {
            share(taken.cpu + wanted.cpu, size.cpu)
                + share(taken.memory + wanted.memory, size.memory)
        });
        shares + share(taken.pods, 10_000)
    }
}

/// The filters that look at a node alone, and not at its pods.
fn node_filters(Incoming { pod, info }: Incoming) -> Filters {
    vec![
        if pod.pinned {
            Box::new(NodeName(&pod.node))
        } else {
            Box::new(NodeUnschedulable::new(pod))
        },
        Box::new(TaintToleration(pod)),
        Box::new(NodeAffinity(&info.needs.node_terms)),
    ]
}

fn first_misfit(filters: &Filters, node: &NodeInfo) -> Option<Misfit> {
    let refusing = filters.iter().find(|filter| !passes(&***filter, node))?;
    let mut findings = Findings::with_reasons();
    refusing.check(node, &mut findings);
    findings.fit?.misfits.into_iter().next()
}

impl Inventory {
    /// A pod that it lacks is judged by its tolerations alone.
    pub fn incoming<'a>(&'a self, pod: &'a Pod) -> Incoming<'a> {
        let info = self.pod(pod).unwrap_or(PodInfo::unknown());
        Incoming { pod, info }
    }

    /// Whether the node has the right labels and taints for the pod, whatever else is on it.
    pub fn could_host(&self, pod: &Pod, node: &Node) -> bool {
        let node = NodeInfo::empty(Cow::Borrowed(node), None);
        let filters = node_filters(self.incoming(pod));
        filters.iter().all(|filter| passes(&**filter, &node))
    }
}
