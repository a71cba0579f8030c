//! Everything that placement reads besides the model's nodes, from a cluster or from files.

use std::collections::BTreeMap;

use super::{
    objects::{ClaimInfo, NamespaceInfo, NodeCapacity, VolumeInfo},
    pod_info::PodInfo,
    resources::Resources,
    terms::PodTerm,
};
use crate::model::{Pod, selector::Labels};

/// The API server gives every namespace this label.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    allocatable: BTreeMap<String, Resources>,
    /// By namespace, then name.
    pods: BTreeMap<String, BTreeMap<String, PodInfo>>,
    claims: BTreeMap<String, BTreeMap<String, ClaimInfo>>,
    volumes: BTreeMap<String, VolumeInfo>,
    namespaces: BTreeMap<String, Labels>,
    /// Why each of these couldn't be read.
    pub unread: BTreeMap<InventoryPart, String>,
    /// A node states no resources, so none are checked on it.
    pub(super) has_unsized_node: bool,
    /// It is from a cluster alone, so a claim that it lacks doesn't exist.
    pub is_live: bool,
    /// Cluster Autoscaler's status ConfigMap exists. A managed one shows in no other way.
    pub has_autoscaler_status: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InventoryPart {
    Nodes,
    Pods,
    Claims,
    Volumes,
    Namespaces,
}

impl Inventory {
    pub fn add_node(&mut self, node: NodeCapacity) {
        self.has_unsized_node |= node.allocatable.is_none();
        match node.allocatable {
            Some(resources) => self.allocatable.insert(node.name, resources),
            None => self.allocatable.remove(&node.name),
        };
    }

    pub fn add_pod(&mut self, pod: PodInfo) {
        let namespace = self.pods.entry(pod.namespace.clone()).or_default();
        namespace.insert(pod.name.clone(), pod);
    }

    pub fn add_claim(&mut self, claim: ClaimInfo) {
        let namespace = self.claims.entry(claim.metadata.namespace.clone());
        (namespace.or_default()).insert(claim.metadata.name.clone(), claim);
    }

    pub fn add_volume(&mut self, volume: VolumeInfo) {
        self.volumes.insert(volume.metadata.name.clone(), volume);
    }

    pub fn add_namespace(&mut self, namespace: NamespaceInfo) {
        let (name, mut labels) = (namespace.metadata.name, namespace.metadata.labels);
        labels.insert(NAMESPACE_NAME.to_owned(), name.clone());
        self.namespaces.insert(name, labels);
    }

    /// Lays the objects of files over the cluster's, as `kubectl apply` would.
    pub fn apply(&mut self, files: Self) {
        self.is_live = false;
        let pods = files.pods.into_values().flat_map(BTreeMap::into_values);
        pods.for_each(|pod| self.add_pod(pod));
        for claim in files.claims.into_values().flat_map(BTreeMap::into_values) {
            // A manifest doesn't say which volume its claim has since been bound to.
            let known = self.claim(&claim.metadata.namespace, &claim.metadata.name);
            if known.is_none() || !claim.spec.volume_name.is_empty() {
                self.add_claim(claim);
            }
        }
        self.volumes.extend(files.volumes);
        self.namespaces.extend(files.namespaces);
    }

    pub fn allocatable(&self, node: &str) -> Option<&Resources> {
        self.allocatable.get(node)
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodInfo> {
        self.pods.values().flat_map(BTreeMap::values)
    }

    pub fn pod(&self, pod: &Pod) -> Option<&PodInfo> {
        self.pods.get(&pod.namespace)?.get(&pod.name)
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<&ClaimInfo> {
        self.claims.get(namespace)?.get(name)
    }

    pub fn volume_of(&self, claim: &ClaimInfo) -> Option<&VolumeInfo> {
        self.volumes.get(&claim.spec.volume_name)
    }

    /// The volumes that a pod's claims are bound to, each with its claim's name.
    pub fn volumes_of<'a>(
        &'a self,
        pod: &'a PodInfo,
    ) -> impl Iterator<Item = (&'a str, &'a VolumeInfo)> {
        pod.needs.claims.iter().filter_map(|name| {
            let claim = self.claim(&pod.namespace, name)?;
            Some((name.as_str(), self.volume_of(claim)?))
        })
    }

    pub fn has_namespaces(&self) -> bool {
        !self.namespaces.is_empty()
    }

    pub fn selects(&self, term: &PodTerm, pod: &PodInfo) -> bool {
        let by_labels = || {
            let Some(selector) = &term.namespace_selector else {
                return false;
            };
            match self.namespaces.get(&pod.namespace) {
                Some(labels) => selector.matches(labels),
                None => selector.matches(&[(NAMESPACE_NAME.into(), pod.namespace.clone())].into()),
            }
        };
        (term.namespaces.contains(&pod.namespace) || by_labels())
            && (term.selector.as_ref()).is_some_and(|it| it.matches(&pod.labels))
    }
}
