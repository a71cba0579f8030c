//! The calls that change pods and nodes, and report events.

use kube::{
    Resource,
    api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions},
    core::{Request, request},
};
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    action::Action,
    api::{Api, Built},
    error::ApiError,
    read::{ObjectHead, SlimObject, revision},
};
use crate::{
    model::{
        Node, Pod, Taint, Time,
        annotation::Annotation,
        condition::{Condition, NODE_CONDITIONS},
        time,
    },
    rules::{outcome::Blocker, removal::Answer},
};

/// What the server's answer to a call about `pod` means. A 404 or a 409 can come from a webhook or
/// from the pod's budget, so neither proves that the pod is gone.
pub(super) fn answer(pod: &Pod, result: Result<IgnoredAny, ApiError>) -> Answer {
    let Err(error) = result else {
        return Answer::Accepted;
    };
    if let Some(name) = error.refusing_budget() {
        return Answer::Refused(Blocker::Budget(format!("{}/{name}", pod.namespace)));
    }
    let message = error.status().map_or("", |status| &status.message);
    match error.code() {
        Some(404 | 409) => Answer::Ineffective(error.to_string()),
        Some(429) => Answer::Throttled {
            cause: error.to_string(),
            retry_after: error.retry_after().unwrap_or_default(),
        },
        Some(500) if message.contains("more than one PodDisruptionBudget") => {
            Answer::Refused(Blocker::Budgets(Vec::new()))
        }
        Some(403) if error.has_cause("NamespaceTerminating") => Answer::NamespaceTerminating,
        _ => Answer::Failed(error.to_string()),
    }
}

/// A change to a node that applies only to the version that it was made from.
#[derive(Debug)]
pub struct NodePatch {
    name: String,
    body: Value,
}

impl NodePatch {
    pub fn of(node: &Node) -> Self {
        Self {
            name: node.name.clone(),
            body: json!({ "metadata": { "resourceVersion": node.resource_version } }),
        }
    }

    /// Sets one of our annotations, or removes it.
    pub fn annotate<T: Annotation>(mut self, value: Option<&T>) -> Self {
        self.body["metadata"]["annotations"][T::KEY] = json!(value.map(T::encode));
        self
    }

    pub fn unschedulable(mut self, cordoned: bool) -> Self {
        self.body["spec"]["unschedulable"] = json!(cordoned.then_some(true));
        self
    }

    /// Replaces the whole list. Only for a taint that a user asks for, never for bookkeeping.
    pub fn taints(mut self, taints: &[Taint]) -> Self {
        self.body["spec"]["taints"] = json!((!taints.is_empty()).then_some(taints));
        self
    }
}

/// An event about a pod or a node.
#[derive(Clone, Debug)]
pub struct Event {
    pub about: InvolvedObject,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub at: Time,
}

#[derive(Clone, Debug)]
pub struct InvolvedObject {
    /// `None` for a node.
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

impl Api {
    /// The pod's own grace period applies.
    pub async fn evict(&self, pod: &Pod) -> Answer {
        let params = EvictParams {
            delete_options: Some(only_this(pod)),
            ..EvictParams::default()
        };
        let request = Pod::request(Some(&pod.namespace)).evict(&pod.name, &params);
        answer(pod, self.call(Action::EVICT, request).await)
    }

    /// Never with a grace period of 0, which would free the pod's name while an unreachable node
    /// may still be running it.
    pub async fn delete(&self, pod: &Pod) -> Answer {
        let mut params = only_this(pod);
        params.grace_period_seconds = pod.graceless.then_some(1);
        let request = Pod::request(Some(&pod.namespace)).delete(&pod.name, &params);
        answer(pod, self.call(Action::DELETE_POD, request).await)
    }

    /// Tells the pod's owner that a delete is a disruption, as an eviction would have.
    pub async fn mark_disrupted(&self, pod: &Pod, message: &str) -> Result<(), ApiError> {
        let patch = Patch::Strategic(json!({
            "metadata": { "uid": pod.uid },
            "status": { "conditions": [{
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "DeletionByTaintEvictor",
                "message": message,
                "lastTransitionTime": time::stamp(self.clock().now()),
            }] },
        }));
        let pods = Pod::request(Some(&pod.namespace));
        let request = pods.patch_subresource("status", &pod.name, &self.as_us(), &patch);
        let _: IgnoredAny = self.call(Action::PATCH_POD_STATUS, request).await?;
        Ok(())
    }

    /// Fails with 409 if the node has changed. Returns its new revision.
    pub async fn patch_node(&self, patch: NodePatch) -> Result<u64, ApiError> {
        let body = Patch::Merge(patch.body);
        let request = Node::request(None).patch(&patch.name, &self.as_us(), &body);
        self.revise(Action::PATCH_NODE, request).await
    }

    /// Makes `wanted` all of our conditions on the node, as [`Self::patch_node`] would.
    pub async fn set_conditions(&self, node: &Node, wanted: &[Condition]) -> Result<u64, ApiError> {
        let now = self.clock().now();
        let entry = |kind: &str| match wanted.iter().find(|it| it.kind == kind) {
            Some(condition) => {
                let mut entry = json!(condition);
                entry["lastHeartbeatTime"] = json!(time::stamp(now));
                Some(entry)
            }
            None => (node.condition(kind)).map(|_| json!({ "type": kind, "$patch": "delete" })),
        };
        let NodePatch { name, mut body } = NodePatch::of(node);
        body["status"]["conditions"] = NODE_CONDITIONS.into_iter().filter_map(entry).collect();
        let body = Patch::Strategic(body);
        let request = Node::request(None).patch_subresource("status", &name, &self.as_us(), &body);
        self.revise(Action::PATCH_NODE_STATUS, request).await
    }

    pub async fn report(&self, event: &Event, instance: &str) -> Result<(), ApiError> {
        let InvolvedObject {
            namespace,
            name,
            uid,
        } = &event.about;
        let body = json!({
            // kubectl sorts the events of one second by name.
            "metadata": { "name": format!("{uid}.{:x}", event.at.timestamp_nanos_opt().unwrap_or(0)) },
            "involvedObject": {
                "apiVersion": "v1",
                "kind": if namespace.is_some() { "Pod" } else { "Node" },
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "count": 1,
            "firstTimestamp": time::stamp(event.at),
            "lastTimestamp": time::stamp(event.at),
            "source": { "component": self.manager },
            "reportingComponent": self.manager,
            "reportingInstance": instance,
        });
        let namespace = namespace.as_deref().unwrap_or("default");
        let events = Request::new(format!("/api/v1/namespaces/{namespace}/events"));
        let request = events.create(&PostParams::default(), body.to_string().into_bytes());
        let _: IgnoredAny = self.call(Action::CREATE_EVENT, request).await?;
        Ok(())
    }

    async fn revise(&self, action: Action, request: Built) -> Result<u64, ApiError> {
        let head: ObjectHead = self.call(action, request).await?;
        Ok(revision(&head.metadata.resource_version))
    }

    pub(super) fn as_us(&self) -> PatchParams {
        PatchParams::apply(self.manager)
    }
}

fn only_this(pod: &Pod) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(pod.uid.to_string()),
        resource_version: None,
    })
}

/// The request that creates `object`.
pub fn create<K: Resource<DynamicType = ()> + Serialize>(object: &K, params: &PostParams) -> Built {
    let body = serde_json::to_vec(object).map_err(request::Error::SerializeBody)?;
    let namespace = object.meta().namespace.as_deref();
    Request::new(K::url_path(&(), namespace)).create(params, body)
}
