//! The fields of a node that we read, and their decoding.

use serde::Deserialize;

use super::{
    annotation::Stored,
    clock_record::ClockRecord,
    condition::{Condition, ConditionStatus, NODE_CONDITIONS},
    cordon_note::{COMMAND_MANAGER, CONTROLLER_MANAGER, CordonNote, CordonOwner, DrainNote},
    decode::{self, or_default},
    managed_fields::ManagedFieldsEntry,
    roll_note::RollNote,
    selector::Labels,
    taint::{Effect, Taint},
    time::Time,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// When the list of taints was last written, in whole seconds. No taint is younger.
    pub taints_written: Option<Time>,
    pub unschedulable: bool,
    /// The field manager that set `spec.unschedulable`, such as `kubectl`.
    pub cordoned_with: Option<String>,
    /// The status of the `Ready` condition, if there is one.
    pub ready: Option<ConditionStatus>,
    /// Only the conditions that we wrote.
    pub conditions: Vec<Condition>,
    pub record: Stored<ClockRecord>,
    pub cordon: Stored<CordonNote>,
    pub drain: Stored<DrainNote>,
    pub roll: Stored<RollNote>,
    /// It changes when the node reboots.
    pub boot_id: String,
}

impl Node {
    pub fn is_unready(&self) -> bool {
        matches!(
            self.ready,
            Some(ConditionStatus::False | ConditionStatus::Unknown)
        )
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|each| each.kind == kind)
    }

    /// Whether the node has an annotation or a condition of ours.
    pub fn has_our_state(&self) -> bool {
        let unannotated =
            self.record.is_absent() && self.cordon.is_absent() && self.drain.is_absent();
        !unannotated || !self.conditions.is_empty()
    }

    /// Whether it is cordoned, and we set the field. A note can outlive its cordon while the
    /// controller is down, and the next cordon may be anyone's.
    pub fn has_our_cordon(&self) -> bool {
        let manager = self.cordoned_with.as_deref();
        self.unschedulable
            && manager.is_none_or(|it| [CONTROLLER_MANAGER, COMMAND_MANAGER].contains(&it))
    }

    /// The note of its present cordon, if that is one of ours.
    pub fn cordon_note(&self) -> Option<&CordonNote> {
        let note = self.cordon.valid().filter(|_| self.has_our_cordon());
        note.filter(|note| note.owner != CordonOwner::Other)
    }

    /// Whether `drain --allow-outage` set this taint.
    pub fn allows_outage(&self, taint: &Taint) -> bool {
        let note = self.drain.valid().filter(|note| note.key == taint.key);
        taint.effect == Effect::NoSchedule && note.is_some_and(|note| note.allow_outage)
    }

    pub fn is_cordoned_by(&self, user: &str) -> bool {
        self.cordon_note().is_some_and(|note| note.is_by(user))
    }

    /// Who asked for its drain with this taint, and why, as a clause to end an event's message with.
    pub fn drain_request(&self, taint: &Taint) -> Option<String> {
        let note = self.drain.valid().filter(|it| it.key == taint.key)?;
        let reason = self
            .cordon
            .valid()
            .map(|it| &it.reason)
            .filter(|it| !it.is_empty());
        let reason = reason.map(|it| format!(": {it}")).unwrap_or_default();
        Some(format!(
            "; {} asked for the drain of {}{reason}",
            note.by, self.name
        ))
    }

    /// The keys of our annotations that don't parse.
    pub fn unreadable_annotations(&self) -> Vec<&'static str> {
        let keys = [
            self.record.unreadable(),
            self.cordon.unreadable(),
            self.drain.unreadable(),
        ];
        keys.into_iter().flatten().collect()
    }
}

#[derive(Deserialize)]
struct WireNode {
    metadata: NodeMetadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: NodeSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeMetadata {
    name: String,
    uid: String,
    resource_version: String,
    #[serde(deserialize_with = "decode::labels")]
    labels: Labels,
    #[serde(deserialize_with = "or_default")]
    annotations: NodeAnnotations,
    #[serde(deserialize_with = "or_default")]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Default, Deserialize)]
struct NodeAnnotations {
    #[serde(rename = "taint-evictor/clocks")]
    record: Option<String>,
    #[serde(rename = "taint-evictor/cordon")]
    cordon: Option<String>,
    #[serde(rename = "taint-evictor/drain")]
    drain: Option<String>,
    #[serde(rename = "taint-evictor/roll")]
    roll: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
    #[serde(deserialize_with = "or_default")]
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
struct NodeStatus {
    #[serde(default, deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(default, rename = "nodeInfo", deserialize_with = "or_default")]
    info: NodeSystemInfo,
}

#[derive(Default, Deserialize)]
struct NodeSystemInfo {
    #[serde(default, rename = "bootID", deserialize_with = "or_default")]
    boot_id: String,
}

impl From<WireNode> for Node {
    fn from(wire: WireNode) -> Self {
        let WireNode {
            metadata,
            spec,
            status,
        } = wire;
        let managed = || metadata.managed_fields.iter();
        let mut conditions = status.conditions;
        let ready = conditions.iter().find(|each| each.kind == "Ready");
        let ready = ready.map(|ready| ready.status);
        // Whoever last wrote a condition owns its message, since no two tools write the same one.
        let is_ours = |kind: &str| {
            let owners = || managed().filter_map(|entry| Some((entry, entry.condition(kind)?)));
            owners().next().is_none()
                || owners().any(|(entry, fields)| {
                    entry.manager == CONTROLLER_MANAGER && fields.message.is_some()
                })
        };
        conditions
            .retain(|each| NODE_CONDITIONS.contains(&each.kind.as_str()) && is_ours(&each.kind));
        conditions.shrink_to_fit();
        Self {
            taints_written: managed()
                .filter(|entry| entry.spec().taints.is_some())
                .filter_map(|entry| entry.time)
                .max(),
            cordoned_with: managed()
                .find(|entry| entry.spec().unschedulable.is_some())
                .map(|entry| entry.manager.clone()),
            record: Stored::decode(metadata.annotations.record.as_deref()),
            cordon: Stored::decode(metadata.annotations.cordon.as_deref()),
            drain: Stored::decode(metadata.annotations.drain.as_deref()),
            roll: Stored::decode(metadata.annotations.roll.as_deref()),
            boot_id: status.info.boot_id,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels,
            taints: spec.taints,
            unschedulable: spec.unschedulable,
            ready,
            conditions,
        }
    }
}
