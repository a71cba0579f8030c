//! The cluster as it would be, and the questions that the commands ask of it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    autoscaler, leftovers,
    packing::{self, NewPod},
    unplaced::{Certainty, Unplaced},
};
use crate::{
    model::{Node, Pod, Time, Uid, taint::UNSCHEDULABLE, time},
    preview::forecast::Forecast,
    rules::{
        NodeView, Snapshot,
        cordon::{self, CordonChange},
    },
    scheduling::{Fit, Gaps, Incoming, Inventory, NodeId, Packing, PodId, PodInfo, Scheduler, fit},
};

/// A template's replicas beyond this many are not placed.
const MOST_REPLICAS: usize = 1000;

pub struct Placer<'a> {
    scheduler: Scheduler<'a>,
    /// The replacements that `place` has made since the last `commit`.
    replaced: BTreeMap<PodId, Pod>,
    /// The pods that it has moved since then, each with the node that it was on.
    moved: Vec<(PodId, Option<NodeId>)>,
    /// They take room until `place` is called.
    terminating: Vec<PodId>,
}

/// A pod that leaves its node.
#[derive(Clone, Copy)]
pub struct Move<'a> {
    pub pod: &'a Pod,
    /// It stays until its replacement runs.
    pub surged: bool,
}

impl<'a> Move<'a> {
    /// Of the pods that leave, or would once their taint is released.
    pub fn of(forecasts: &[Forecast<'a>]) -> Vec<Self> {
        let leaving = forecasts
            .iter()
            .map(Forecast::unless_held)
            .filter(|it| it.leaves() && !it.is_waited_for());
        Vec::from_iter(leaving.map(|it| Self {
            pod: it.pod,
            surged: it.is_replaced_first(),
        }))
    }
}

/// What becomes of the replacements of some pods.
#[derive(Clone, Debug, Default)]
pub struct Placements {
    /// By namespace and name.
    problems: BTreeMap<(String, String), Unplaced>,
    not_checked: BTreeSet<&'static str>,
    /// By node, the UIDs of the pods whose replacements that node could take.
    returning: BTreeMap<String, BTreeSet<Uid>>,
}

impl Placements {
    /// `None` if it fits, or needs no other node.
    pub fn problem(&self, pod: &Pod) -> Option<&Unplaced> {
        (self.problems).get(&(pod.namespace.clone(), pod.name.clone()))
    }

    /// Whether the node that the pod leaves has the right labels and taints for its replacement.
    pub fn may_come_back(&self, pod: &Pod, node: &str) -> bool {
        (self.returning.get(node)).is_some_and(|uids| uids.contains(&pod.uid))
    }

    pub fn notes(&self) -> Vec<String> {
        let all = Vec::from_iter(self.not_checked.iter().copied()).join(", ");
        let note = (!all.is_empty()).then(|| format!("Not checked for the replacements: {all}."));
        note.into_iter().collect()
    }
}

impl<'a> Placer<'a> {
    /// Each node is cordoned or not as it will be once the controller has acted on the snapshot.
    pub fn new(snapshot: &Snapshot, inventory: &'a Inventory, now: Time) -> Self {
        let nodes = snapshot.nodes().map(|view| once_settled(view, now));
        Self::of_nodes(nodes, inventory)
    }

    pub fn of_nodes(nodes: impl IntoIterator<Item = Node>, inventory: &'a Inventory) -> Self {
        let scheduler = Scheduler::new(nodes, inventory);
        let terminating = scheduler
            .state
            .residents()
            .filter(|(_, pod)| pod.terminating);
        Self {
            terminating: terminating.map(|(id, _)| id).collect(),
            scheduler,
            replaced: BTreeMap::new(),
            moved: Vec::new(),
        }
    }

    /// Whether the node has the right labels and taints for the pod's replacement.
    fn could_host(&self, pod: &Pod, node: &str) -> bool {
        let state = &self.scheduler.state;
        let node = state.node_id(node).map(|id| &state.nodes()[id].node);
        node.is_some_and(|node| state.inventory.could_host(pod, node))
    }

    /// How each node suits the pod if it were new, on the cluster without itself and without `gone`.
    pub fn node_groups(&mut self, pod: &Pod, gone: &[Pod]) -> Vec<(Fit, Vec<String>)> {
        let state = &mut self.scheduler.state;
        let incoming = state.inventory.incoming(pod);
        let ids = gone.iter().chain([pod]).filter_map(|it| state.pod_id(it));
        let ids: Vec<PodId> = ids.collect();
        let before: Vec<_> = ids.iter().map(|id| state.assign(*id, None)).collect();
        let cycle = self.scheduler.prepare(incoming);
        let nodes = self.scheduler.state.nodes().iter();
        let groups = fit::group(nodes.map(|it| (&*it.node, cycle.fit(it))).collect());
        for (id, node) in ids.into_iter().zip(before).rev() {
            self.scheduler.state.assign(id, node);
        }
        groups
    }

    /// Why no node takes a pod that is on none. `None` if one would, as far as we can tell.
    pub fn why_pending(&mut self, pod: &Pod) -> Option<String> {
        let info = self.scheduler.state.inventory.pod(pod)?;
        let cycle = self.scheduler.prepare(Incoming { pod, info });
        let node = self.scheduler.find(&cycle, None, Packing::Emptiest);
        (node.is_none()).then(|| self.scheduler.shortage(&cycle).to_string())
    }

    /// [`Self::place`] for the pods of these forecasts, which also finds those that may come back.
    pub fn place_leaving(&mut self, forecasts: &[Forecast]) -> Placements {
        let mut placements = self.place(&Move::of(forecasts));
        let leaving = forecasts.iter().filter(|it| it.cause().is_some());
        for it in leaving.filter(|it| self.could_host(it.pod, &it.node.name)) {
            let of_node = placements.returning.entry(it.node.name.clone());
            of_node.or_default().insert(it.pod.uid.clone());
        }
        placements
    }

    /// As [`Self::place_leaving`], once the pods that were leaving already have taken their room.
    pub fn place_after(&mut self, earlier: &[Move], forecasts: &[Forecast]) -> Placements {
        let theirs = self.place(earlier);
        self.commit();
        let mut placements = self.place_leaving(forecasts);
        placements.problems.extend(theirs.problems);
        placements
    }

    /// Takes every pod that leaves. The cluster is left as the moves leave it.
    pub fn place(&mut self, moves: &[Move]) -> Placements {
        let state = &mut self.scheduler.state;
        let moving = moves.iter().map(|it| it.pod).filter(|pod| needs_node(pod));
        let mut gaps = Gaps::of(state.inventory, moving);
        for id in self.terminating.drain(..) {
            state.assign(id, None);
        }
        let (recreated, bare) = self.take_out(moves, &mut gaps);
        let scheduler = &mut self.scheduler;
        // Nothing recreates a bare pod, so it takes no room. Its user may, so it is judged.
        let mut by_class = HashMap::new();
        let mut problems = Vec::from_iter(bare.iter().map(|pod| {
            let alone = || leftovers::refusal(scheduler, pod, Certainty::Nowhere);
            (by_class.entry((pod.class, pod.from)).or_insert_with(alone)).clone()
        }));
        let trials = packing::try_orders(scheduler, &recreated);
        problems.extend(leftovers::settle(scheduler, &recreated, &trials));
        let has_problem = problems.iter().any(Option::is_some);
        let autoscaler = has_problem.then(|| autoscaler::find(&scheduler.state));
        let mut placements = Placements {
            problems: BTreeMap::new(),
            not_checked: gaps.not_checked,
            returning: BTreeMap::new(),
        };
        for (replacement, problem) in bare.iter().chain(&recreated).zip(problems) {
            let Some(mut problem) = problem else { continue };
            let pod = replacement.incoming.pod;
            let could_help =
                autoscaler::could_help(scheduler.state.inventory, replacement.incoming);
            problem.autoscaler = autoscaler.flatten().filter(|_| could_help);
            // Of a template's replicas, the worst off speaks for all.
            let key = (pod.namespace.clone(), pod.name.clone());
            let known = placements.problems.entry(key).or_insert(problem.clone());
            *known = problem.min(known.clone());
        }
        let made = recreated.iter().filter(|it| !it.incoming.pod.pinned);
        (self.replaced).extend(made.map(|it| (it.id, it.incoming.pod.clone())));
        placements
    }

    /// Takes the pods off their nodes, but for those that are surged. Returns the replacements that
    /// a controller would make, and those of the bare pods.
    fn take_out<'m>(
        &mut self,
        moves: &[Move<'m>],
        gaps: &mut Gaps,
    ) -> (Vec<NewPod<'m>>, Vec<NewPod<'m>>)
    where
        'a: 'm,
    {
        let (mut recreated, mut bare) = (Vec::new(), Vec::new());
        let (mut classes, mut seen) = (HashMap::new(), HashSet::new());
        for &Move { pod, surged } in moves {
            let state = &mut self.scheduler.state;
            // A template may stand in for a pod on each of several nodes.
            if !seen.insert((&pod.namespace, &pod.name)) {
                continue;
            }
            let known = state.pod_id(pod);
            let id = known.unwrap_or_else(|| state.add_pods(&[PodInfo::unknown()]).start);
            self.moved.push((id, state.node_of(id)));
            if !surged {
                state.assign(id, None);
            }
            if !needs_node(pod) {
                continue;
            }
            let info = state.pod(id);
            let pinned_to = pod.pinned.then_some(&pod.node);
            let likeness = (&info.namespace, &info.labels, &info.needs);
            let next = classes.len();
            let class = classes.entry((likeness, &pod.tolerations, pinned_to, surged));
            let replacement = NewPod {
                incoming: Incoming { pod, info },
                id,
                from: state.node_id(&pod.node),
                surged,
                class: *class.or_insert(next),
            };
            match pod.owner {
                Some(_) => recreated.push(replacement),
                None => bare.push(replacement),
            }
            let copies = self.add_replicas(id, gaps);
            self.moved.extend(copies.clone().map(|id| (id, None)));
            recreated.extend(copies.map(|id| NewPod { id, ..replacement }));
        }
        (recreated, bare)
    }

    /// For a template, adds the replicas besides the first that aren't running yet.
    fn add_replicas(&mut self, id: PodId, gaps: &mut Gaps) -> std::ops::Range<PodId> {
        let state = &mut self.scheduler.state;
        let template = state.pod(id);
        let Some(replicas) = template.replicas else {
            return 0..0;
        };
        let is_running = |id: &&PodId| {
            let pod = state.pod(**id);
            let mut labels = template.labels.iter();
            state.node_of(**id).is_some()
                && pod.namespace == template.namespace
                && labels.all(|(key, value)| pod.labels.get(key) == Some(value))
        };
        let alike = state.index.maybe_labelled_like(template).iter();
        let missing = replicas.saturating_sub(alike.filter(is_running).count());
        if missing > MOST_REPLICAS {
            (gaps.not_checked).insert("a template's replicas beyond the first 1,000");
        }
        state.add_pods(&vec![template; missing.clamp(1, MOST_REPLICAS) - 1])
    }

    /// Puts the pods back where they were at the last `commit`.
    pub fn undo(&mut self) {
        for (id, node) in self.moved.drain(..).rev() {
            self.scheduler.state.assign(id, node);
        }
        self.commit();
    }

    /// Makes the moves final, and returns the replacements that have a node. What follows is
    /// answered as a new placer would answer it on the cluster as it now is.
    pub fn commit(&mut self) -> Vec<Pod> {
        self.moved.clear();
        self.scheduler.rewind();
        let state = &self.scheduler.state;
        let replaced = std::mem::take(&mut self.replaced).into_iter();
        let arrived = replaced.filter_map(|(id, pod)| {
            let node = state.nodes()[state.node_of(id)?].node.name.clone();
            Some(Pod { node, ..pod })
        });
        arrived.collect()
    }

    /// Puts a pod that has left back on its node.
    pub fn put_back(&mut self, pod: &Pod) {
        let state = &mut self.scheduler.state;
        if let Some(id) = state.pod_id(pod) {
            state.assign(id, state.node_id(&pod.node));
        }
    }

    /// Takes in a change to a node of the snapshot that this placer was made from.
    pub fn follow(&mut self, view: NodeView, now: Time) {
        self.set_node(once_settled(view, now));
    }

    /// Replaces a node's labels, taints and cordon, and retries the replacements that are Pending.
    pub fn set_node(&mut self, node: Node) {
        self.scheduler.set_node(node);
        for (id, pod) in &self.replaced {
            if self.scheduler.state.node_of(*id).is_none() {
                let info = self.scheduler.state.pod(*id);
                let cycle = self.scheduler.prepare(Incoming { pod, info });
                let node = self.scheduler.find(&cycle, None, Packing::Emptiest);
                self.scheduler.state.assign(*id, node);
            }
        }
    }
}

/// The node as it will be once the controller has acted on it.
fn once_settled(view: NodeView, now: Time) -> Node {
    let mut node = view.node().clone();
    match cordon::change(view, time::after(now, view.settings().settle)) {
        Some(CordonChange::Cordon(_)) => node.unschedulable = true,
        Some(CordonChange::Uncordon) => {
            node.unschedulable = false;
            node.taints.retain(|it| it.key != UNSCHEDULABLE);
        }
        _ => {}
    }
    node
}

/// A DaemonSet has its own pod on every other node, and a bare pod's `nodeName` is its user's. A
/// detached pod has its replacement already.
pub fn needs_node(pod: &Pod) -> bool {
    !(pod.is_daemon() || pod.mirror || pod.finished || pod.terminating)
        && pod.detached.is_none()
        && (pod.owner.is_some() || !pod.pinned)
}
