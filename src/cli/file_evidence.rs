//! Finds in files what a diagnosis or a warning needs beyond nodes, pods and budgets.

use std::collections::BTreeMap;

use crate::{
    manifests::Manifests,
    model::{
        Pod,
        deployment::{Deployment, DeploymentState, ReplicaSet, name_prefix},
    },
    preview::{
        Preview,
        evidence::{Evidence, WorkloadKey},
    },
};

/// The pods in the files are taken to be all that there are.
pub fn gather(manifests: &Manifests, preview: &Preview) -> Evidence {
    let mut evidence = Evidence::default();
    evidence.workloads.count(manifests.pods.values());
    for workload in manifests.workloads.values() {
        evidence.workloads.insert(workload.clone());
    }
    for pod in manifests
        .pods
        .values()
        .filter(|it| !it.ready || it.terminating)
    {
        for budget in preview.snapshot.budgets_of(pod) {
            evidence
                .budget_pods
                .entry(budget.to_string())
                .or_default()
                .push(pod.clone());
        }
    }
    for pod in manifests.pods.values() {
        evidence.neighbours.add(&pod.namespace, [pod]);
    }
    evidence.deployments = deployments_in(manifests);
    evidence.selectors = manifests.selectors.values().cloned().collect();
    evidence
}

fn deployments_in(manifests: &Manifests) -> BTreeMap<WorkloadKey, DeploymentState> {
    let mut pods = BTreeMap::<_, Vec<Pod>>::new();
    for pod in manifests.pods.values() {
        if let Some(replica_set) = pod.replica_set() {
            pods.entry((&pod.namespace, name_prefix(replica_set)))
                .or_default()
                .push(pod.clone());
        }
    }
    let in_use = manifests
        .replica_sets
        .iter()
        .filter(|(_, it)| it.replicas > 0);
    let running = in_use.filter_map(|((namespace, name), replica_set)| {
        let deployment = manifests
            .deployments
            .get(&(namespace.clone(), replica_set.deployment.clone()?))?;
        let state = DeploymentState {
            replica_set: Some(replica_set.clone()),
            deployment: Some(deployment.clone()),
            pods: pods.get(&(namespace, name_prefix(name)))?.clone(),
        };
        Some((
            (namespace.clone(), "ReplicaSet".to_owned(), name.clone()),
            state,
        ))
    });
    // A template is judged as if it had been rolled out.
    let templates = manifests
        .deployments
        .iter()
        .map(|((namespace, name), deployment)| {
            let state = DeploymentState {
                replica_set: Some(ReplicaSet {
                    revision: deployment.revision.clone(),
                    ..ReplicaSet::default()
                }),
                deployment: Some(Deployment {
                    is_observed: true,
                    ..deployment.clone()
                }),
                pods: Vec::new(),
            };
            (
                (namespace.clone(), "Deployment".to_owned(), name.clone()),
                state,
            )
        });
    running.chain(templates).collect()
}
