//! Recognises a node autoscaler, which may add the room that a plan lacks.

use crate::scheduling::{ClusterState, Incoming, Inventory};

const KARPENTER_LABELS: [&str; 2] = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"];

/// The labels by which its manifests and its chart name Cluster Autoscaler's pod.
const APP_LABELS: [&str; 3] = ["app", "k8s-app", "app.kubernetes.io/name"];

/// Whether a new node could take the pod's replacement. It has a new name, and no local volume.
pub fn could_help(inventory: &Inventory, Incoming { pod, info }: Incoming) -> bool {
    let volumes = inventory.volumes_of(info);
    let mut affinities = volumes.filter_map(|(_, it)| it.spec.node_affinity.required.as_ref());
    !(pod.pinned
        || info.needs.node_terms.names_its_nodes(&pod.node)
        || affinities.any(|it| it.names_its_nodes(&pod.node)))
}

/// Its name, if one is in sight.
pub fn find(state: &ClusterState) -> Option<&'static str> {
    let nodes = || state.nodes().iter().map(|it| &it.node);
    let runs = |name: &str| {
        state.residents().any(|(_, pod)| {
            let mut apps = APP_LABELS.iter().filter_map(|key| pod.labels.get(*key));
            apps.any(|app| app.ends_with(name))
        })
    };
    let has_karpenter_node =
        nodes().any(|node| (KARPENTER_LABELS.iter()).any(|key| node.labels.contains_key(*key)));
    let mut taints = nodes().flat_map(|node| &node.taints);
    if has_karpenter_node || runs("karpenter") {
        Some("Karpenter")
    } else if state.inventory.has_autoscaler_status
        || taints.any(|it| it.key.ends_with("ClusterAutoscaler"))
        || runs("cluster-autoscaler")
    {
        Some("Cluster Autoscaler")
    } else {
        None
    }
}
