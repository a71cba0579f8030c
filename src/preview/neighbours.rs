//! Which pods serve in each workload, whatever kind of owner it has.

use std::collections::BTreeMap;

use crate::model::{Pod, Uid};

/// All the pods of some namespaces.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    /// By namespace, then workload, the UIDs of the pods that are Ready and not terminating.
    serving: BTreeMap<String, BTreeMap<String, Vec<Uid>>>,
}

impl Neighbours {
    pub fn has(&self, namespace: &str) -> bool {
        self.serving.contains_key(namespace)
    }

    pub fn add<'a>(&mut self, namespace: &str, pods: impl IntoIterator<Item = &'a Pod>) {
        let workloads = self.serving.entry(namespace.to_owned()).or_default();
        for pod in pods.into_iter().filter(|it| it.ready && !it.terminating) {
            if let Some(name) = workload_name(pod) {
                workloads.entry(name).or_default().push(pod.uid.clone());
            }
        }
    }

    /// The UIDs of the pods that serve in this pod's workload.
    pub fn serving_with(&self, pod: &Pod) -> &[Uid] {
        let of_workload = || self.serving.get(&pod.namespace)?.get(&workload_name(pod)?);
        of_workload().map_or(&[], Vec::as_slice)
    }
}

/// Such as `shop/deployment/web`. The ReplicaSets of one Deployment count as one workload.
pub fn workload_name(pod: &Pod) -> Option<String> {
    let owner = pod.owner.as_ref()?;
    let other_kind = || format!("{}/{}", owner.kind.to_lowercase(), owner.name);
    let name = pod.scaled_by().unwrap_or_else(other_kind);
    Some(format!("{}/{name}", pod.namespace))
}
