//! Places replacements one after another, in several orders: the scheduler's own can't be known.

use std::cmp::Reverse;

use crate::{
    model::detach_note::HASH_LABEL,
    scheduling::{Cycle, Incoming, NodeId, Packing, PodId, PodInfo, Scheduler},
};

/// Random orders are tried until this many pods have been placed in them, up to `MOST_SHUFFLES`.
const SHUFFLED_PODS: usize = 4000;
const MOST_SHUFFLES: usize = 40;

#[derive(Clone, Copy)]
pub struct NewPod<'a> {
    pub incoming: Incoming<'a>,
    pub id: PodId,
    /// The node that the old pod leaves.
    pub from: Option<NodeId>,
    pub surged: bool,
    /// Replacements of one class are alike to every filter.
    pub class: usize,
}

/// The node of each replacement.
pub type Assignment = Vec<Option<NodeId>>;

/// What the orders came to.
pub struct Trials {
    /// The first of those that left the fewest over.
    pub best: Assignment,
    /// For each replacement, whether any order left it over.
    pub ever_left_over: Vec<bool>,
}

impl NewPod<'_> {
    /// Runs `ask` as the scheduler would meet the replacement. A surged pod is then still on its
    /// node, without the label that ties it to its ReplicaSet.
    pub fn while_pending<T>(
        &self,
        scheduler: &mut Scheduler,
        cycle: &mut Cycle,
        ask: impl FnOnce(&mut Scheduler, &mut Cycle) -> T,
    ) -> T {
        let Some(node) = scheduler.state.node_of(self.id) else {
            return ask(scheduler, cycle);
        };
        let attached = self.incoming.info;
        let mut labels = (*attached.labels).clone();
        labels.remove(HASH_LABEL);
        let detached = PodInfo {
            labels: labels.into(),
            ..attached.clone()
        };
        let relabel = |scheduler: &Scheduler, cycle: &mut Cycle, change: i32| {
            let node = &scheduler.state.nodes()[node];
            cycle.count(attached, node, -change);
            cycle.count(&detached, node, change);
        };
        relabel(scheduler, cycle, 1);
        let answer = ask(scheduler, cycle);
        relabel(scheduler, cycle, -1);
        answer
    }
}

/// Leaves the cluster state as it was.
pub fn try_orders(scheduler: &mut Scheduler, replacements: &[NewPod]) -> Trials {
    // A pod is hard to place if few nodes are candidates for it, or if it is large.
    let hardness: Vec<_> = (replacements.iter())
        .map(|it| {
            let requests = &it.incoming.info.needs.requests;
            let candidates = scheduler.count_candidates(it.incoming);
            (Reverse(candidates), requests.cpu, requests.memory, it.class)
        })
        .collect();
    let mut easiest_first = Vec::from_iter(0..replacements.len());
    easiest_first.sort_by_key(|it| hardness[*it]);
    let hardest_first = Vec::from_iter(easiest_first.iter().rev().copied());
    let mut random = fastrand::Rng::with_seed(0);
    let shuffles = (SHUFFLED_PODS / replacements.len().max(1)).min(MOST_SHUFFLES);
    let shuffled = (0..shuffles).map(|_| {
        let mut order = easiest_first.clone();
        random.shuffle(&mut order);
        order
    });

    let best = try_order(scheduler, replacements, &hardest_first, Packing::Emptiest);
    let mut trials = Trials {
        ever_left_over: best.iter().map(Option::is_none).collect(),
        best,
    };
    for order in shuffled.chain([easiest_first.clone()]) {
        let assignment = try_order(scheduler, replacements, &order, Packing::Emptiest);
        trials.add(assignment);
    }
    // Before we say that there is no room, we pack tighter than the scheduler does by default.
    let mut order = hardest_first;
    for _ in 0..2 {
        if trials.best.contains(&None) {
            let assignment = try_order(scheduler, replacements, &order, Packing::Fullest);
            order.sort_by_key(|it| assignment[*it].is_some());
            trials.add(assignment);
        }
    }
    let has_affinity = |it: &NewPod| !it.incoming.info.needs.affinity.is_empty();
    if trials.best.contains(&None) || replacements.iter().any(has_affinity) {
        trials.add(try_one_at_a_time(scheduler, replacements, &easiest_first));
    }
    trials
}

impl Trials {
    fn add(&mut self, assignment: Assignment) {
        for (ever, node) in self.ever_left_over.iter_mut().zip(&assignment) {
            *ever |= node.is_none();
        }
        if assignment.iter().flatten().count() > self.best.iter().flatten().count() {
            self.best = assignment;
        }
    }
}

/// Under a budget, the replicas that wait still count. In a spread that can let the first ones fit,
/// and an affinity can tie them to the node that they leave.
fn try_one_at_a_time(
    scheduler: &mut Scheduler,
    replacements: &[NewPod],
    order: &[usize],
) -> Assignment {
    let waiting = replacements.iter().filter(|it| {
        let info = it.incoming.info;
        let counts_others = !info.needs.spread.is_empty() || !info.needs.affinity.is_empty();
        !it.surged && counts_others && !info.node.is_empty()
    });
    for pod in waiting.clone() {
        scheduler.state.assign(pod.id, pod.from);
    }
    let assignment = try_order(scheduler, replacements, order, Packing::Emptiest);
    for pod in waiting {
        scheduler.state.assign(pod.id, None);
    }
    assignment
}

fn try_order(
    scheduler: &mut Scheduler,
    replacements: &[NewPod],
    order: &[usize],
    packing: Packing,
) -> Assignment {
    let before = replacements.iter().map(|it| scheduler.state.node_of(it.id));
    let before: Assignment = before.collect();
    let mut assignment = vec![None; replacements.len()];
    let mut queue = order.to_vec();
    // The scheduler tries a pod again when another is placed, which can satisfy an affinity.
    loop {
        for alike in queue.chunk_by(|a, b| replacements[*a].class == replacements[*b].class) {
            let mut cycle = scheduler.prepare(replacements[alike[0]].incoming);
            let mut is_full = false;
            for &index in alike {
                let pod = &replacements[index];
                if !pod.surged && scheduler.state.node_of(pod.id).is_some() {
                    scheduler.assign(&mut cycle, pod.id, None);
                }
                if is_full {
                    continue;
                }
                let node = pod.while_pending(scheduler, &mut cycle, |scheduler, cycle| {
                    scheduler.find(cycle, pod.from, packing)
                });
                assignment[index] = node;
                if node.is_some() {
                    scheduler.assign(&mut cycle, pod.id, node);
                }
                // Its like would be refused for the same reasons.
                let is_special = pod.surged || pod.from.is_some_and(|it| cycle.is_candidate(it));
                is_full = node.is_none() && !is_special;
            }
        }
        let tried = queue.len();
        queue.retain(|it| assignment[*it].is_none());
        if queue.is_empty() || queue.len() == tried {
            break;
        }
    }
    for (pod, node) in replacements.iter().zip(before) {
        scheduler.state.assign(pod.id, node);
    }
    assignment
}
