//! Reads manifests and dumps into the same types as a cluster's objects. It decides nothing.

mod error;
mod field;
mod files;
mod limits;
mod object;
mod parse;
mod split;
mod validate;
mod validate_labels;
mod validate_placement;
mod visit;

use std::{collections::BTreeMap, path::PathBuf};

pub use self::error::Error;
use self::{
    limits::Limits,
    object::{Object, SurgeFields},
};
use crate::{
    model::{
        Budget, Node, Pod,
        budget::BudgetStatus,
        deployment::{Deployment, ReplicaSet},
        pod_selectors::PodSelectors,
        workload::Workload,
    },
    scheduling::Inventory,
};

/// A namespace and a name.
type Key = (String, String);

/// If two objects have the same name, the later one wins, as with `kubectl apply`.
#[derive(Debug, Default)]
pub struct Manifests {
    pub nodes: BTreeMap<String, Node>,
    pub pods: BTreeMap<Key, Pod>,
    /// Keyed by kind and name, such as `deployment/web`.
    pub workloads: BTreeMap<Key, Workload>,
    pub budgets: BTreeMap<Key, Budget>,
    pub deployments: BTreeMap<Key, Deployment>,
    pub replica_sets: BTreeMap<Key, ReplicaSet>,
    /// Of Services and NetworkPolicies, keyed by the object, such as `Service shop/web`.
    pub selectors: BTreeMap<String, PodSelectors>,
    pub inventory: Inventory,
}

impl Manifests {
    /// A path is a file, a folder, or `-`. `namespace` is for the objects that name none.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, Error> {
        let limits = Limits::default();
        let mut manifests = Self::default();
        for path in paths {
            for file in files::list(path).map_err(|problem| Error::new(path, problem))? {
                let source = files::open(&file).map_err(|problem| Error::new(&file, problem))?;
                parse::read(source, namespace, &limits, |object| manifests.add(object))
                    .map_err(|problem| Error::new(&file, problem))?;
            }
        }
        manifests.fill_budget_statuses();
        Ok(manifests)
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.pods.is_empty() && self.workloads.is_empty()
    }

    /// The workloads that are judged by their pod template. One that was dumped from a cluster is
    /// left out if the files have pods, since its real pods are judged instead.
    pub fn templates(&self) -> impl Iterator<Item = &Workload> {
        let has_pods = |it: &Workload| it.exists && !self.pods.is_empty();
        let workloads = self.workloads.values();
        workloads.filter(move |it| !it.owned && !has_pods(it) && it.replicas != Some(0))
    }

    fn add(&mut self, object: Object) {
        let key = |namespace: &str, name: &str| (namespace.to_owned(), name.to_owned());
        match object {
            Object::Node(both) => {
                let (node, capacity) = *both;
                self.nodes.insert(node.name.clone(), node);
                self.inventory.add_node(capacity);
            }
            Object::Pod(both) => {
                let (pod, info) = *both;
                self.pods.insert(key(&pod.namespace, &pod.name), pod);
                self.inventory.add_pod(info);
            }
            Object::Workload(both, surge) => {
                let (it, template) = *both;
                let name = key(&it.namespace, &it.name);
                match surge.map(|it| *it) {
                    Some(SurgeFields::Deployment(it)) => drop(self.deployments.insert(name, it)),
                    Some(SurgeFields::ReplicaSet(it)) => drop(self.replica_sets.insert(name, it)),
                    None => {}
                }
                self.workloads.insert(key(&it.namespace, &it.pod.name), it);
                self.inventory.add_pod(template.0);
            }
            Object::Budget(it) => drop(self.budgets.insert(key(&it.namespace, &it.name), *it)),
            Object::Selectors(it) => drop(self.selectors.insert(it.object.clone(), it)),
            Object::Claim(claim) => self.inventory.add_claim(*claim),
            Object::Volume(volume) => self.inventory.add_volume(*volume),
            Object::Namespace(namespace) => self.inventory.add_namespace(*namespace),
        }
    }

    /// Gives each budget that has no status one, counted from the pods and workloads in the files.
    fn fill_budget_statuses(&mut self) {
        let mut budgets = std::mem::take(&mut self.budgets);
        let has_no_status = |it: &&mut Budget| {
            it.status
                .as_ref()
                .is_none_or(|it| *it == BudgetStatus::default())
        };
        for budget in budgets.values_mut().filter(has_no_status) {
            let from = (budget.namespace.clone(), String::new());
            let pods = self.pods.range(from..).map(|(_, pod)| (pod, 1));
            let pods = pods.take_while(|(pod, _)| pod.namespace == budget.namespace);
            let templates = self
                .templates()
                .map(|it| (&it.pod, it.replicas.unwrap_or(1)));
            let (mut expected, mut healthy) = (0_i32, 0_i32);
            for (pod, count) in pods.chain(templates).filter(|(pod, _)| budget.selects(pod)) {
                expected = expected.saturating_add(count);
                healthy = healthy.saturating_add(count * i32::from(pod.ready && !pod.terminating));
            }
            budget.assume(expected, healthy);
        }
        self.budgets = budgets;
    }
}
