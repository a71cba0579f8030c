//! The kinds of object that make pods, and the pod that each would make.

use internment::ArcIntern;
use serde::Deserialize;

use super::{
    condition::Condition,
    decode::or_default,
    job::{FailurePolicy, JobLimits},
    pod::{Owner, Pod},
    selector::Selector,
    taint::{self, Effect, Operator, Taint, Toleration},
};

/// What the API server's admission gives a pod under the two health taints.
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkloadKind {
    pub name: &'static str,
    pub group: &'static str,
    pub plural: &'static str,
    short: &'static str,
    /// Whether it has `spec.replicas`.
    pub replicated: bool,
}

#[rustfmt::skip]
pub const KINDS: [WorkloadKind; 7] = [
    WorkloadKind { name: "Deployment", group: "apps", plural: "deployments", short: "deploy", replicated: true },
    WorkloadKind { name: "StatefulSet", group: "apps", plural: "statefulsets", short: "sts", replicated: true },
    WorkloadKind { name: "DaemonSet", group: "apps", plural: "daemonsets", short: "ds", replicated: false },
    WorkloadKind { name: "ReplicaSet", group: "apps", plural: "replicasets", short: "rs", replicated: true },
    WorkloadKind { name: "ReplicationController", group: "", plural: "replicationcontrollers", short: "rc", replicated: true },
    WorkloadKind { name: "Job", group: "batch", plural: "jobs", short: "job", replicated: false },
    WorkloadKind { name: "CronJob", group: "batch", plural: "cronjobs", short: "cj", replicated: false },
];

impl WorkloadKind {
    /// Takes what kubectl takes: `Deployment`, `deployments`, `deploy` or `deployment.apps`.
    pub fn named(word: &str) -> Option<Self> {
        let word = word.split('.').next()?;
        KINDS.into_iter().find(|kind| {
            let mut names = [kind.name, kind.plural, kind.short].into_iter();
            names.any(|name| name.eq_ignore_ascii_case(word))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WireWorkload")]
pub struct Workload {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
    /// It has a UID, so it is from a cluster and not only a manifest.
    pub exists: bool,
    /// Another workload makes it, as a Deployment does a ReplicaSet.
    pub owned: bool,
    /// The name of the Deployment that makes it, if one does.
    pub deployment: Option<String>,
    pub available_replicas: i32,
    /// `None` for a kind that has none.
    pub replicas: Option<i32>,
    /// How many of its pods are Ready. `None` for a manifest, or a ReplicaSet in a rollout.
    pub ready_replicas: Option<i32>,
    /// Why it can't create a pod, if it says so.
    pub create_failure: Option<Condition>,
    /// For a Job, how many more of its pods can be evicted before it fails. `None` for any number.
    pub evictions_survived: Option<usize>,
    /// `None` if it doesn't own pods directly.
    pub selector: Option<Selector>,
    /// A pod from its template, named such as `deployment/web`.
    pub pod: Pod,
}

impl Pod {
    /// Adds the tolerations that Kubernetes gives a new pod.
    pub fn admit(&mut self) {
        let mut tolerations = self.tolerations.to_vec();
        let health = [taint::NOT_READY, taint::UNREACHABLE];
        let health = health.map(|key| Toleration::of(&Taint::new(key, "", Effect::NoExecute)));
        if self.is_daemon() {
            let keys = [
                "disk-pressure",
                "memory-pressure",
                "pid-pressure",
                "unschedulable",
            ];
            let network = self.host_network.then_some("network-unavailable");
            let conditions = keys.into_iter().chain(network).map(|name| {
                let key = format!("node.kubernetes.io/{name}");
                Toleration::of(&Taint::new(&key, "", Effect::NoSchedule))
            });
            for given in health.clone().into_iter().chain(conditions) {
                let is_same = |it: &&mut Toleration| {
                    (&it.key, it.effect, &it.operator)
                        == (&given.key, given.effect, &Operator::Exists)
                };
                match tolerations.iter_mut().find(is_same) {
                    Some(own) => *own = given,
                    None => tolerations.push(given),
                }
            }
        }
        for given in health {
            let names_it = |it: &Toleration| {
                (it.key.is_empty() || it.key == given.key)
                    && it.effect.is_none_or(|effect| effect == Effect::NoExecute)
            };
            if !tolerations.iter().any(names_it) {
                let seconds = Some(DEFAULT_TOLERATION_SECONDS);
                tolerations.push(Toleration { seconds, ..given });
            }
        }
        self.tolerations = tolerations.into();
    }
}

#[derive(Deserialize)]
struct WireWorkload {
    kind: String,
    metadata: WorkloadMetadata,
    spec: WorkloadSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    replicas: Option<i32>,
    ready_replicas: i32,
    failed: i32,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    available_replicas: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadMetadata {
    namespace: String,
    name: String,
    uid: String,
    #[serde(deserialize_with = "or_default")]
    annotations: WorkloadAnnotations,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
struct WorkloadAnnotations {
    /// In a rollout a ReplicaSet has only a part of its Deployment's replicas.
    #[serde(rename = "deployment.kubernetes.io/desired-replicas")]
    desired: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<i32>,
    selector: Option<Selector>,
    template: Option<Pod>,
    job_template: Option<JobTemplate>,
    backoff_limit: Option<i32>,
    backoff_limit_per_index: Option<i32>,
    pod_failure_policy: Option<FailurePolicy>,
}

#[derive(Deserialize)]
struct JobTemplate {
    spec: Box<WorkloadSpec>,
}

impl TryFrom<WireWorkload> for Workload {
    type Error = &'static str;

    fn try_from(wire: WireWorkload) -> Result<Self, Self::Error> {
        let WireWorkload {
            metadata,
            spec,
            status,
            ..
        } = wire;
        let kind = WorkloadKind::named(&wire.kind).ok_or("it is no workload")?;
        let job = spec.job_template.as_ref().map_or(&spec, |job| &job.spec);
        let limits = JobLimits {
            backoff_limit: job.backoff_limit,
            backoff_limit_per_index: job.backoff_limit_per_index,
            pod_failure_policy: job.pod_failure_policy.clone(),
        };
        let of_job = spec.job_template.and_then(|job| job.spec.template);
        let direct = of_job.is_none();
        let mut pod = (spec.template.or(of_job)).ok_or("it has no pod template")?;
        pod.namespace.clone_from(&metadata.namespace);
        pod.name = format!("{}/{}", kind.name.to_lowercase(), metadata.name);
        pod.uid = pod.to_string().into();
        pod.ready = true;
        pod.owner = Some(ArcIntern::new(Owner {
            kind: kind.name.to_owned(),
            name: metadata.name.clone(),
            controller: true,
        }));
        pod.admit();
        // A ReplicationController's selector has another form, and defaults to this.
        let selector = spec.selector.filter(|it| *it != Selector::default());
        let selector = selector.unwrap_or_else(|| Selector {
            match_labels: (*pod.labels).clone(),
            ..Selector::default()
        });
        let desired = metadata.annotations.desired.and_then(|it| it.parse().ok());
        let is_whole =
            status.replicas.is_some() && desired.is_none_or(|it| Some(it) == spec.replicas);
        let mut conditions = status.conditions.into_iter();
        Ok(Self {
            kind,
            ready_replicas: (is_whole && !metadata.uid.is_empty()).then_some(status.ready_replicas),
            create_failure: conditions.find(|it| it.kind == "ReplicaFailure"),
            evictions_survived: (limits.evictions_survived(status.failed))
                .filter(|_| kind.group == "batch"),
            namespace: metadata.namespace,
            name: metadata.name,
            exists: !metadata.uid.is_empty(),
            deployment: (metadata.owner_references.iter())
                .find(|it| it.controller && it.kind == "Deployment")
                .map(|it| it.name.clone()),
            available_replicas: status.available_replicas,
            owned: metadata.owner_references.iter().any(|it| it.controller),
            replicas: (kind.replicated).then(|| desired.or(spec.replicas).unwrap_or(1)),
            selector: Some(selector).filter(|it| direct && *it != Selector::default()),
            pod,
        })
    }
}
