//! The fields of a pod that the rules read.

use std::{fmt, sync::Arc};

use internment::ArcIntern;
use serde::Deserialize;

use super::{
    annotation::{Annotation, Stored},
    decode::Timestamp,
    detach_note::{DetachNote, Detached, HASH_LABEL},
    disruption::DisruptionHints,
    pod_message::{PodCondition, PodManager, PodMetadata, PodStatus, WirePod},
    selector::Labels,
    taint::{Taint, Toleration},
    time::Time,
    trouble::{ContainerStatus, Deletion, Trouble},
};

const MIRROR: &str = "kubernetes.io/config.mirror";

/// A pod's UID, which every map that is keyed by it shares.
pub type Uid = Arc<str>;

/// What replicas have in common is interned, so that a thousand of them store it once.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
    /// Empty until the pod is bound.
    pub node: String,
    pub labels: ArcIntern<Labels>,
    pub tolerations: ArcIntern<Vec<Toleration>>,
    /// The controller that would replace it. For a detached pod, the ReplicaSet that it is from.
    pub owner: Option<ArcIntern<Owner>>,
    /// The later of its creation and its scheduling, in the server's whole seconds.
    pub bound: Option<Time>,
    pub created: Option<Time>,
    /// When the built-in taint eviction controller marked it for deletion.
    pub deleted_by_built_in: Option<Time>,
    pub ready: bool,
    pub ready_since: Option<Time>,
    pub pending: bool,
    /// `Succeeded` or `Failed`.
    pub finished: bool,
    pub terminating: bool,
    pub mirror: bool,
    /// In one of the two system-critical priority classes.
    pub critical: bool,
    /// It was created with its `nodeName`, as its replacement would be.
    pub pinned: bool,
    pub host_network: bool,
    pub has_empty_dir: bool,
    /// It mounts a PersistentVolumeClaim that its replacement would share.
    pub has_claim: bool,
    pub hints: DisruptionHints,
    /// Set while it is out of its ReplicaSet.
    pub detached: Option<Box<Detached>>,
    /// Its `terminationGracePeriodSeconds` is 0.
    pub graceless: bool,
    /// It didn't decode, so nothing is known but its name, UID and node.
    pub unreadable: bool,
    /// Only for a pod that is terminating, or should be Ready and isn't.
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

/// A workload: its namespace, and how its pods refer to it.
pub type WorkloadRef = (String, ArcIntern<Owner>);

impl Pod {
    /// Of its tolerations that match the taint, the first decides.
    pub fn toleration_for(&self, taint: &Taint) -> Option<&Toleration> {
        self.tolerations.iter().find(|it| it.matches(taint))
    }

    pub fn workload(&self) -> Option<WorkloadRef> {
        self.owner.clone().map(|it| (self.namespace.clone(), it))
    }

    /// The workload that `kubectl scale` would be given, such as `deployment/web`.
    pub fn scaled_by(&self) -> Option<String> {
        let Owner { kind, name, .. } = &**self.owner.as_ref()?;
        let detached = self.detached.as_ref().map(|it| &it.note.hash);
        let hash = self.labels.get(HASH_LABEL).or(detached);
        let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
        match (kind.as_str(), deployment) {
            ("ReplicaSet", Some(deployment)) => Some(format!("deployment/{deployment}")),
            ("Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController", _) => {
                Some(format!("{}/{name}", kind.to_lowercase()))
            }
            _ => None,
        }
    }

    /// The name of its ReplicaSet, if that looks like a Deployment's. A detached pod keeps it,
    /// whatever else adopts the pod.
    pub fn replica_set(&self) -> Option<&str> {
        let is_hashed = self.detached.is_some() || self.labels.contains_key(HASH_LABEL);
        let owner = self
            .owner
            .as_ref()
            .filter(|it| is_hashed && it.kind == "ReplicaSet");
        let noted = self.detached.as_ref().map(|it| &it.note.replica_set);
        owner.map(|it| &it.name).or(noted).map(String::as_str)
    }

    /// Whether it has `emptyDir` data that its annotations don't give up.
    pub fn loses_data(&self) -> bool {
        self.has_empty_dir && !self.hints.local_data_is_disposable
    }

    pub fn is_daemon(&self) -> bool {
        let owner = self.owner.as_ref();
        owner.is_some_and(|owner| owner.kind == "DaemonSet")
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl From<WirePod> for Pod {
    fn from(wire: WirePod) -> Self {
        let WirePod {
            metadata,
            spec,
            status,
        } = wire;
        let holding = |kind: &str| {
            let mut conditions = status.conditions.iter();
            conditions.find(|each| each.kind == kind && each.is_true())
        };
        let scheduled = holding("PodScheduled").and_then(PodCondition::since);
        let trouble = trouble(&status, &metadata);
        let (owner, detached) = ownership(&metadata);
        let empty_dirs = spec
            .volumes
            .iter()
            .filter(|it| it.source.empty_dir.is_some());
        let hints = DisruptionHints::new(
            &metadata.annotations,
            status.start_time.and_then(Timestamp::time),
            empty_dirs.map(|it| it.name.as_str()),
        );
        // The scheduler's binding owns no field, so whoever owns `nodeName` created the pod.
        let named = metadata
            .managed_fields
            .iter()
            .any(PodManager::owns_node_name);
        let created = metadata.creation_timestamp.and_then(Timestamp::time);
        let is_manifest = metadata.uid.is_empty() && owner.is_none();
        let is_bound = spec.node_name.as_ref().is_some_and(|it| !it.is_empty());
        Self {
            pinned: is_bound && (named || is_manifest),
            host_network: spec.host_network == Some(true),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid.into(),
            node: spec.node_name.unwrap_or_default(),
            labels: metadata.labels.into(),
            tolerations: Vec::from_iter(spec.tolerations.into_iter().map(Toleration::from)).into(),
            owner: owner.map(ArcIntern::new),
            bound: created.max(scheduled),
            created,
            deleted_by_built_in: holding("DisruptionTarget")
                .filter(|target| target.reason == "DeletionByTaintManager")
                .and_then(PodCondition::since),
            ready: holding("Ready").is_some(),
            ready_since: holding("Ready").and_then(PodCondition::since),
            has_claim: spec
                .volumes
                .iter()
                .any(|it| it.source.persistent_volume_claim.is_some()),
            hints,
            detached,
            pending: status.phase == "Pending",
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            terminating: metadata.deletion_timestamp.is_some(),
            mirror: metadata.annotations.contains_key(MIRROR),
            critical: matches!(
                spec.priority_class_name.as_deref(),
                Some("system-cluster-critical" | "system-node-critical")
            ),
            has_empty_dir: spec
                .volumes
                .iter()
                .any(|each| each.source.empty_dir.is_some()),
            graceless: spec.termination_grace_period_seconds == Some(0),
            unreadable: false,
            trouble,
        }
    }
}

fn trouble(status: &PodStatus, metadata: &PodMetadata) -> Option<Box<Trouble>> {
    let condition = |kind: &str| status.conditions.iter().find(|it| it.kind == kind);
    let unmet = |kind| condition(kind).filter(|it| !it.is_true());
    let mut containers = (status.init_container_statuses.iter()).chain(&status.container_statuses);
    let trouble = Trouble {
        unready_since: unmet("Ready").and_then(PodCondition::since),
        node_lost: unmet("Ready").is_some_and(|it| it.reason != "ReadinessGatesNotReady")
            && condition("ContainersReady").is_some_and(|it| it.is_true()),
        unscheduled: unmet("PodScheduled").map(|it| it.message.clone()),
        container: containers.find_map(ContainerStatus::failure),
        deletion: metadata
            .deletion_timestamp
            .and_then(Timestamp::time)
            .map(|grace_ends| Deletion {
                grace_ends,
                grace_seconds: metadata.deletion_grace_period_seconds.unwrap_or(0),
                finalizers: metadata.finalizers.clone(),
            }),
    };
    (trouble != Trouble::default()).then(|| Box::new(trouble))
}

fn ownership(metadata: &PodMetadata) -> (Option<Owner>, Option<Box<Detached>>) {
    let owner = |kind: &str, name: &str| Owner {
        kind: kind.to_owned(),
        name: name.to_owned(),
        controller: true,
    };
    let references = || metadata.owner_references.iter();
    let controller = references()
        .find(|it| it.controller)
        .map(|it| owner(&it.kind, &it.name));
    let text = metadata.annotations.get(DetachNote::KEY);
    let note = match Stored::<DetachNote>::decode(text.map(String::as_str)) {
        Stored::Valid(note) if note.uid.as_ref().is_none_or(|it| *it == metadata.uid) => note,
        _ => return (controller, None),
    };
    let deployment = references()
        .find(|it| !it.controller && it.kind == "Deployment" && it.name == note.deployment);
    let detached = Detached {
        deployment_uid: deployment.map(|it| it.uid.clone()),
        adopted: controller.is_some(),
        note: *note,
    };
    let owner = controller.unwrap_or_else(|| owner("ReplicaSet", &detached.note.replica_set));
    (Some(owner), Some(Box::new(detached)))
}
