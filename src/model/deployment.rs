//! The fields of a Deployment and of a ReplicaSet that surge depends on, and their decoding.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    budget::Amount,
    decode::or_default,
    pod::{Owner, Pod},
    selector::Selector,
};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// One pod's ReplicaSet and Deployment, with the pods of that Deployment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeploymentState {
    /// `None` if it is gone or being deleted, and so for the Deployment.
    pub replica_set: Option<ReplicaSet>,
    pub deployment: Option<Deployment>,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireController")]
pub struct Deployment {
    pub name: String,
    pub uid: String,
    pub terminating: bool,
    pub replicas: usize,
    pub revision: Option<String>,
    /// The deployment controller has seen its latest spec.
    pub is_observed: bool,
    /// In pods. `None` for the `Recreate` strategy.
    pub max_surge: Option<usize>,
    pub min_ready: Duration,
    pub selector: Selector,
    /// Its template lets a pod run on only one node.
    pub is_tied_to_node: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireController")]
pub struct ReplicaSet {
    pub uid: String,
    pub terminating: bool,
    pub replicas: usize,
    pub revision: Option<String>,
    /// The name of the Deployment that controls it.
    pub deployment: Option<String>,
}

/// What the names of one Deployment's ReplicaSets have in common: all but the hash at the end.
pub fn name_prefix(replica_set: &str) -> &str {
    replica_set
        .rsplit_once('-')
        .map_or(replica_set, |(prefix, _)| prefix)
}

#[derive(Deserialize)]
struct WireController {
    metadata: ControllerMetadata,
    spec: ControllerSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: ControllerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerMetadata {
    name: String,
    uid: String,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    annotations: ControllerAnnotations,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
struct ControllerAnnotations {
    #[serde(rename = "deployment.kubernetes.io/revision")]
    revision: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerSpec {
    replicas: Option<usize>,
    min_ready_seconds: Option<u64>,
    selector: Option<Selector>,
    #[serde(deserialize_with = "or_default")]
    strategy: Strategy,
    #[serde(deserialize_with = "or_default")]
    template: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerStatus {
    observed_generation: i64,
}

impl From<WireController> for Deployment {
    fn from(
        WireController {
            metadata,
            spec,
            status,
        }: WireController,
    ) -> Self {
        let replicas = spec.replicas.unwrap_or(1);
        let max_surge = spec.strategy.rolling_update.and_then(|it| it.max_surge);
        let max_surge = max_surge.unwrap_or_else(|| Amount::Percent("25%".to_owned()));
        let max_surge = max_surge.of(i32::try_from(replicas).unwrap_or(i32::MAX));
        let recreates = spec.strategy.r#type.as_deref() == Some("Recreate");
        Self {
            name: metadata.name,
            uid: metadata.uid,
            terminating: metadata.deletion_timestamp.is_some(),
            replicas,
            revision: metadata.annotations.revision,
            is_observed: status.observed_generation >= metadata.generation,
            max_surge: (!recreates).then(|| usize::try_from(max_surge).unwrap_or(0)),
            min_ready: Duration::from_secs(spec.min_ready_seconds.unwrap_or(0)),
            selector: spec.selector.unwrap_or_default(),
            is_tied_to_node: names_one_node(&spec.template["spec"]),
        }
    }
}

impl From<WireController> for ReplicaSet {
    fn from(WireController { metadata, spec, .. }: WireController) -> Self {
        let mut owners = metadata.owner_references.into_iter();
        let deployment = owners.find(|it| it.controller && it.kind == "Deployment");
        Self {
            uid: metadata.uid,
            terminating: metadata.deletion_timestamp.is_some(),
            replicas: spec.replicas.unwrap_or(1),
            revision: metadata.annotations.revision,
            deployment: deployment.map(|it| it.name),
        }
    }
}

/// Whether a pod's spec names its node: by `nodeName`, by its selector, or in its only affinity term.
fn names_one_node(spec: &serde_json::Value) -> bool {
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let only_term = match required["nodeSelectorTerms"].as_array().map(Vec::as_slice) {
        Some([term]) => term,
        _ => &serde_json::Value::Null,
    };
    let lists = ["matchExpressions", "matchFields"].map(|list| only_term[list].as_array());
    let mut requirements = lists.into_iter().flatten().flatten();
    spec["nodeName"]
        .as_str()
        .is_some_and(|name| !name.is_empty())
        || spec["nodeSelector"][HOSTNAME].is_string()
        || requirements.any(|it| {
            (it["key"] == HOSTNAME || it["key"] == "metadata.name")
                && it["operator"] == "In"
                && it["values"]
                    .as_array()
                    .is_some_and(|values| values.len() == 1)
        })
}
