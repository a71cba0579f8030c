//! The pods that are due or detached, by UID.
//!
//! Each pod has an eviction task of its own, which takes its entry out when the pod is no longer
//! due. Tasks wait their turn on fair locks, so pods go in the order in which they came due.

use std::{collections::BTreeMap, sync::Arc};

use internment::ArcIntern;
use tokio::sync::Notify;

use super::node_read::NodeReader;
use crate::{
    model::{Node, Pod, Time, Uid, selector::Labels},
    rules::{
        Decision, Outcome,
        outcome::{Blocker, Force},
        surge::step,
    },
};

#[derive(Default)]
pub struct Queue {
    nodes: BTreeMap<String, NodeQueue>,
}

#[derive(Default)]
struct NodeQueue {
    entries: BTreeMap<Uid, Entry>,
    reader: Arc<NodeReader>,
}

struct Entry {
    wake: Arc<Notify>,
    /// `None` once the pod isn't due.
    inputs: Option<AttemptInputs>,
    blocked: Option<Box<(Blocker, Time)>>,
}

/// What can change the outcome of a due pod's next attempt, other than its budget.
#[derive(PartialEq)]
struct AttemptInputs {
    ready: bool,
    labels: ArcIntern<Labels>,
    force: Option<Force>,
    is_due: bool,
    /// For a pod that has our note, whether its ReplicaSet has adopted it again.
    adopted: Option<bool>,
    allows_outage: bool,
    surge: Option<bool>,
}

/// A task's claim on one entry.
pub struct QueuedPod {
    pub node: String,
    pub uid: Uid,
    /// It could be deleted when it was queued.
    pub urgent: bool,
    pub wake: Arc<Notify>,
    pub reader: Arc<NodeReader>,
}

impl Queue {
    /// Takes in all of a node's decisions, and returns the pods that are newly due.
    pub fn sync_node(&mut self, node: &Node, decisions: &[Decision]) -> Vec<QueuedPod> {
        let due = || {
            decisions
                .iter()
                .filter_map(|it| Some((it.pod, inputs(node, it)?)))
        };
        if let Some(queue) = self.nodes.get_mut(&node.name) {
            let mut current: BTreeMap<_, _> = due().map(|(pod, it)| (&pod.uid, it)).collect();
            for (uid, entry) in &mut queue.entries {
                let current = current.remove(uid);
                if current != entry.inputs {
                    entry.inputs = current;
                    entry.wake.notify_one();
                }
            }
        }
        let mut newly_due = Vec::new();
        for (pod, inputs) in due() {
            let queue = self.nodes.entry(node.name.clone()).or_default();
            if !queue.entries.contains_key(&pod.uid) {
                let urgent = inputs.force.is_some();
                let entry = Entry {
                    wake: Arc::default(),
                    inputs: Some(inputs),
                    blocked: None,
                };
                newly_due.push(QueuedPod {
                    node: node.name.clone(),
                    uid: pod.uid.clone(),
                    urgent,
                    wake: entry.wake.clone(),
                    reader: queue.reader.clone(),
                });
                queue.entries.insert(pod.uid.clone(), entry);
            }
        }
        newly_due
    }

    /// Tells the tasks of a node that is gone to end.
    pub fn remove_node(&mut self, name: &str) {
        for entry in self
            .nodes
            .get_mut(name)
            .into_iter()
            .flat_map(|it| it.entries.values_mut())
        {
            entry.inputs = None;
            entry.wake.notify_one();
        }
    }

    /// Returns whether that was the last pod of its node.
    pub fn leave(&mut self, queued: &QueuedPod) -> bool {
        let Some(queue) = self.nodes.get_mut(&queued.node) else {
            return false;
        };
        queue.entries.remove(&queued.uid);
        queue.entries.is_empty() && self.nodes.remove(&queued.node).is_some()
    }

    /// Returns whether that is news.
    pub fn block(&mut self, queued: &QueuedPod, blocker: &Blocker, now: Time) -> bool {
        let queue = self.nodes.get_mut(&queued.node);
        let Some(entry) = queue.and_then(|queue| queue.entries.get_mut(&queued.uid)) else {
            return false;
        };
        let earlier = entry.blocked.take();
        let since = earlier.as_deref().map_or(now, |(_, since)| *since);
        entry.blocked = Some(Box::new((blocker.clone(), since)));
        earlier.is_none_or(|it| it.0 != *blocker)
    }

    pub fn blocker(&self, pod: &Pod) -> Option<Blocker> {
        let entry = self.nodes.get(&pod.node)?.entries.get(&pod.uid)?;
        entry.blocked.as_deref().map(|(blocker, _)| blocker.clone())
    }

    /// For each due pod, since when it has been blocked, if it is.
    pub fn due(&self) -> impl Iterator<Item = Option<Time>> {
        let entries = self.nodes.values().flat_map(|queue| queue.entries.values());
        let due = entries.filter(|entry| entry.inputs.as_ref().is_some_and(|it| it.is_due));
        due.map(|entry| entry.blocked.as_deref().map(|(_, since)| *since))
    }
}

fn inputs(node: &Node, decision: &Decision) -> Option<AttemptInputs> {
    let due = match &decision.outcome {
        Outcome::Due(due) => Some(due),
        _ if step::must_undo(decision) => None,
        _ => return None,
    };
    Some(AttemptInputs {
        ready: decision.pod.ready,
        labels: decision.pod.labels.clone(),
        force: due.and_then(|it| it.force),
        is_due: due.is_some(),
        adopted: decision.pod.detached.as_ref().map(|it| it.adopted),
        allows_outage: due.is_some_and(|it| node.allows_outage(&it.cause.taint)),
        surge: decision.pod.hints.surge,
    })
}
