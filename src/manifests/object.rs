//! One object of a file: checked as the API server would check it, then decoded as the cluster's are.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{field::Field, validate};
use crate::{
    model::{
        Budget, Node, Pod,
        deployment::{Deployment, ReplicaSet},
        pod_selectors::{NetworkPolicy, PodSelectors, Service},
        text,
        workload::{self, Workload},
    },
    scheduling::{ClaimInfo, NamespaceInfo, NodeCapacity, PodInfo, TemplateInfo, VolumeInfo},
};

/// The API groups of the kinds that we read. A custom resource may be called `Node` or `Job` too.
const GROUPS: [&str; 6] = [
    "",
    "apps",
    "batch",
    "policy",
    "networking.k8s.io",
    "extensions",
];

/// Where a pod, a workload and a CronJob have their volumes.
const VOLUMES: [&str; 3] = [
    "/spec/volumes",
    "/spec/template/spec/volumes",
    "/spec/jobTemplate/spec/template/spec/volumes",
];

/// What surge reads of a workload of these two kinds.
#[derive(Clone, Debug)]
pub enum SurgeFields {
    Deployment(Deployment),
    ReplicaSet(ReplicaSet),
}

pub enum Object {
    Node(Box<(Node, NodeCapacity)>),
    Pod(Box<(Pod, PodInfo)>),
    Budget(Box<Budget>),
    Workload(Box<(Workload, TemplateInfo)>, Option<Box<SurgeFields>>),
    Selectors(PodSelectors),
    Claim(Box<ClaimInfo>),
    Volume(Box<VolumeInfo>),
    Namespace(Box<NamespaceInfo>),
}

/// `None` for a kind that we have no use for. `ordinal` is its place in the file.
pub fn decode(
    mut fields: Map<String, Value>,
    ordinal: u64,
    namespace: &str,
) -> Result<Option<Object>, String> {
    fields.retain(|_, value| !value.is_null());
    let mut object = Value::Object(fields);
    let kind = kind_of(&object).map_err(|problem| format!("object {ordinal}: {problem}"));
    let Some(kind) = kind? else {
        return Ok(None);
    };
    let metadata = &mut object["metadata"];
    let name = ["name", "generateName"].map(|field| metadata.get(field)?.as_str());
    let name = name.into_iter().flatten().find(|name| !name.is_empty());
    let nameless = || format!("object {ordinal}: give the {kind} a metadata.name, as text");
    let name = name.ok_or_else(nameless)?.to_owned();
    metadata["name"] = name.as_str().into();
    if metadata["namespace"].is_null() || metadata["namespace"] == "" {
        metadata["namespace"] = namespace.into();
    }
    default_volume_sources(&mut object);
    let decoded = convert(kind, &object).map(Some);
    decoded.map_err(|problem| format!("{kind} {name}: {problem}"))
}

/// The API server makes an `emptyDir` of a volume with no source, such as `emptyDir:` with no `{}`.
fn default_volume_sources(object: &mut Value) {
    for path in VOLUMES {
        let volumes = object.pointer_mut(path).and_then(Value::as_array_mut);
        for volume in volumes
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            if volume.keys().all(|key| key == "name") {
                volume.insert("emptyDir".to_owned(), Map::new().into());
            }
        }
    }
}

/// A misspelt kind is refused, since skipping it would silently leave its pods out.
fn kind_of(object: &Value) -> Result<Option<&'static str>, String> {
    let kind = object["kind"].as_str().filter(|it| !it.is_empty());
    let kind = kind.ok_or("it has no kind; add one, or leave the file out")?;
    if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(format!(
            "the kind {kind:?} has more than letters and digits"
        ));
    }
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let group = version.split_once('/').map_or("", |(group, _)| group);
    let workloads = workload::KINDS.map(|kind| kind.name);
    let kinds = [
        "Node",
        "Pod",
        "PodDisruptionBudget",
        "PersistentVolumeClaim",
        "PersistentVolume",
        "Namespace",
        "Service",
        "NetworkPolicy",
    ]
    .into_iter()
    .chain(workloads);
    match text::nearest(kind, kinds).filter(|_| GROUPS.contains(&group)) {
        Some(known) if known != kind => Err(format!("the kind {kind} is written {known}")),
        known => Ok(known),
    }
}

fn convert(kind: &str, object: &Value) -> Result<Object, String> {
    let root = Field::root(object);
    Ok(match kind {
        "Node" => {
            validate::node(&root)?;
            Object::Node(Box::new((typed(object)?, typed(object)?)))
        }
        "PodDisruptionBudget" => {
            validate::budget(&root)?;
            Object::Budget(typed(object)?)
        }
        "Pod" => {
            validate::pod(&root)?;
            let mut pod: Pod = typed(object)?;
            if pod.uid.is_empty() {
                pod.uid = pod.to_string().into();
                pod.admit();
            }
            // A manifest is judged as the running pod that it would become.
            pod.ready |= object["status"]["conditions"].is_null() && !pod.pending && !pod.finished;
            Object::Pod(Box::new((pod, typed(object)?)))
        }
        "Service" => {
            validate::service(&root)?;
            Object::Selectors(typed::<Service>(object)?.into())
        }
        "NetworkPolicy" => Object::Selectors(typed::<NetworkPolicy>(object)?.into()),
        "PersistentVolumeClaim" => {
            validate::claim(&root)?;
            Object::Claim(typed(object)?)
        }
        "PersistentVolume" => {
            validate::volume(&root)?;
            Object::Volume(typed(object)?)
        }
        "Namespace" => Object::Namespace(typed(object)?),
        _ => {
            validate::workload(&root, kind)?;
            let surge = match kind {
                "Deployment" => Some(SurgeFields::Deployment(typed(object)?)),
                "ReplicaSet" => Some(SurgeFields::ReplicaSet(typed(object)?)),
                _ => None,
            };
            Object::Workload(
                Box::new((typed(object)?, typed(object)?)),
                surge.map(Box::new),
            )
        }
    })
}

fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(object).map_err(|error| error.to_string())
}
