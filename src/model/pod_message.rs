//! The fields of a pod that we read, as they are sent.
//!
//! Each type decodes from JSON and from protobuf, which the API server sends several times faster.
//! The tags are those of core/v1's `generated.proto`.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value;

use super::{
    decode::{self, Present, Timestamp, or_default},
    selector::Labels,
    taint::WireToleration,
    time::Time,
    trouble::ContainerStatus,
};

#[derive(Message, Deserialize)]
pub struct WirePod {
    #[prost(message, required, tag = 1)]
    #[serde(default, deserialize_with = "or_default")]
    pub(super) metadata: PodMetadata,
    #[prost(message, required, tag = 2)]
    pub(super) spec: PodSpec,
    #[prost(message, required, tag = 3)]
    #[serde(default, deserialize_with = "or_default")]
    pub(super) status: PodStatus,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodMetadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 5)]
    pub uid: String,
    #[prost(message, optional, tag = 8)]
    pub creation_timestamp: Option<Timestamp>,
    #[prost(message, optional, tag = 9)]
    pub deletion_timestamp: Option<Timestamp>,
    #[prost(uint64, optional, tag = 10)]
    pub deletion_grace_period_seconds: Option<u64>,
    #[prost(btree_map = "string, string", tag = 11)]
    #[serde(deserialize_with = "decode::labels")]
    pub labels: Labels,
    #[prost(btree_map = "string, string", tag = 12)]
    #[serde(deserialize_with = "annotations")]
    pub annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 13)]
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = 14)]
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
    #[prost(message, repeated, tag = 17)]
    #[serde(deserialize_with = "or_default")]
    pub managed_fields: Vec<PodManager>,
}

/// A file may have an unquoted number or boolean there, which is no reason to refuse it.
fn annotations<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let all: BTreeMap<String, Value> = or_default(deserializer)?;
    let text = |value: Value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    Ok(all
        .into_iter()
        .map(|(key, value)| (key, text(value)))
        .collect())
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub(super) struct OwnerReference {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub uid: String,
    #[prost(bool, tag = 6)]
    pub controller: bool,
}

/// An entry of `managedFields`.
#[derive(Message, Deserialize)]
pub(super) struct PodManager {
    #[prost(message, optional, tag = 7)]
    #[serde(rename = "fieldsV1")]
    fields: Option<RawFields>,
}

/// JSON, in protobuf too.
#[derive(Message, Deserialize)]
#[serde(from = "Value")]
struct RawFields {
    #[prost(string, tag = 1)]
    json: String,
}

impl From<Value> for RawFields {
    fn from(fields: Value) -> Self {
        Self {
            json: fields.to_string(),
        }
    }
}

#[derive(Deserialize)]
struct OwnedFields {
    #[serde(rename = "f:spec")]
    spec: OwnedSpecFields,
}

#[derive(Deserialize)]
struct OwnedSpecFields {
    #[serde(rename = "f:nodeName")]
    node_name: Option<IgnoredAny>,
}

impl PodManager {
    pub fn owns_node_name(&self) -> bool {
        // These are half of a pod's bytes, so the few that might are parsed, and no others.
        let fields = self
            .fields
            .as_ref()
            .filter(|it| it.json.contains("f:nodeName"));
        let fields = fields.and_then(|it| serde_json::from_str::<OwnedFields>(&it.json).ok());
        fields.is_some_and(|it| it.spec.node_name.is_some())
    }
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    #[prost(message, repeated, tag = 1)]
    #[serde(deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
    #[prost(int64, optional, tag = 4)]
    pub termination_grace_period_seconds: Option<i64>,
    #[prost(string, optional, tag = 10)]
    pub node_name: Option<String>,
    #[prost(bool, optional, tag = 11)]
    pub host_network: Option<bool>,
    #[prost(message, repeated, tag = 22)]
    #[serde(deserialize_with = "or_default")]
    pub tolerations: Vec<WireToleration>,
    #[prost(string, optional, tag = 24)]
    pub priority_class_name: Option<String>,
}

#[derive(Message, Deserialize)]
pub(super) struct Volume {
    #[prost(string, tag = 1)]
    #[serde(default)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    #[serde(flatten)]
    pub source: VolumeSource,
}

#[derive(Message, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeSource {
    #[prost(message, optional, tag = 2)]
    pub empty_dir: Option<Present>,
    #[prost(message, optional, tag = 10)]
    pub persistent_volume_claim: Option<Present>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    #[prost(string, tag = 1)]
    pub phase: String,
    #[prost(message, repeated, tag = 2)]
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<PodCondition>,
    #[prost(message, optional, tag = 7)]
    pub start_time: Option<Timestamp>,
    #[prost(message, repeated, tag = 8)]
    #[serde(deserialize_with = "or_default")]
    pub container_statuses: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = 10)]
    #[serde(deserialize_with = "or_default")]
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodCondition {
    #[prost(string, tag = 1)]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = 2)]
    status: String,
    #[prost(message, optional, tag = 4)]
    last_transition_time: Option<Timestamp>,
    #[prost(string, tag = 5)]
    pub reason: String,
    #[prost(string, tag = 6)]
    pub message: String,
}

impl PodCondition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn since(&self) -> Option<Time> {
        self.last_transition_time?.time()
    }
}
