//! What a preview knows of a cluster beyond the controller's snapshot.

use std::collections::BTreeMap;

use super::neighbours::Neighbours;
use crate::model::{
    Budget, Pod, Uid,
    deployment::DeploymentState,
    pod_selectors::PodSelectors,
    recorded_event::RecordedEvent,
    workload::{Workload, WorkloadKind},
};

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// The owners of the pods that leave.
    pub workloads: Workloads,
    /// For the pods whose owners don't say how many serve.
    pub neighbours: Neighbours,
    /// The pods of each closed budget, by `namespace/name`. Absent if they weren't read.
    pub budget_pods: BTreeMap<String, Vec<Pod>>,
    /// By the owner of each pod that may be replaced first.
    pub deployments: BTreeMap<WorkloadKey, DeploymentState>,
    /// The Services and NetworkPolicies that may select such a pod.
    pub selectors: Vec<PodSelectors>,
    /// By pod UID, the controller's warnings about the pods that are overdue.
    pub events: BTreeMap<String, Vec<RecordedEvent>>,
    /// By UID, why a Pending pod fits on no node.
    pub misfits: BTreeMap<Uid, String>,
}

/// A workload's namespace, kind and name.
pub type WorkloadKey = (String, String, String);

#[derive(Clone, Debug, Default)]
pub struct Workloads {
    known: BTreeMap<WorkloadKey, Workload>,
    /// Where files have a workload's pods and not the workload, those pods are taken to be all.
    counted: BTreeMap<WorkloadKey, i32>,
}

pub fn owner_key(pod: &Pod) -> Option<WorkloadKey> {
    let owner = pod.owner.as_ref()?;
    Some((
        pod.namespace.clone(),
        owner.kind.clone(),
        owner.name.clone(),
    ))
}

impl Workloads {
    pub fn insert(&mut self, workload: Workload) {
        let (namespace, name) = (workload.namespace.clone(), workload.name.clone());
        self.known
            .insert((namespace, workload.kind.name.to_owned(), name), workload);
    }

    /// Takes `pods` to be all that there are.
    pub fn count<'a>(&mut self, pods: impl Iterator<Item = &'a Pod>) {
        let running = pods.filter(|pod| !pod.finished && !pod.terminating);
        for key in running.filter_map(owner_key) {
            if WorkloadKind::named(&key.1).is_some_and(|kind| kind.replicated) {
                *self.counted.entry(key).or_default() += 1;
            }
        }
    }

    pub fn owner_of(&self, pod: &Pod) -> Option<&Workload> {
        self.known.get(&owner_key(pod)?)
    }

    /// How many replicas the pod's workload wants. `None` if that is unknown, or it has none.
    pub fn replicas(&self, pod: &Pod) -> Option<i32> {
        let key = owner_key(pod)?;
        match self.known.get(&key) {
            Some(workload) => workload.replicas,
            None => self.counted.get(&key).copied(),
        }
    }

    /// Whether only its fellow pods can tell how many of them serve: its owner is an operator's
    /// resource, or one of the ReplicaSets of a rollout.
    pub fn lacks_counts(&self, pod: &Pod) -> bool {
        match self.owner_of(pod) {
            Some(owner) => {
                owner.exists && owner.deployment.is_some() && owner.ready_replicas.is_none()
            }
            None => (pod.owner.as_ref()).is_some_and(|it| WorkloadKind::named(&it.kind).is_none()),
        }
    }

    /// Whether the budget selects only some of the workload's pods, such as a database's primary.
    pub fn selects_a_part(&self, budget: &Budget, pod: &Pod) -> bool {
        self.owner_of(pod)
            .is_some_and(|it| !budget.selects(&it.pod))
    }

    /// Whether the budget would refuse this pod's eviction even with every replica Ready. A
    /// detached pod is one more than those.
    pub fn never_opens(&self, budget: &Budget, pod: &Pod) -> bool {
        if pod.detached.is_some() {
            return false;
        }
        // Under a whole `minAvailable`, Kubernetes expects only the pods that exist.
        let replicas = self
            .replicas(pod)
            .filter(|_| !self.selects_a_part(budget, pod));
        let replicas = replicas.unwrap_or(0);
        budget.status.as_ref().is_some_and(|status| {
            status.observed_generation >= budget.generation
                && status.sync_failure.is_none()
                && status.desired_healthy >= status.expected_pods.max(replicas)
        })
    }
}
