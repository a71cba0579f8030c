//! The fields of a PodDisruptionBudget that the rules read, and their decoding.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    condition::Condition,
    decode::or_default,
    pod::{Owner, Pod},
    selector::Selector,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireBudget")]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    pub generation: i64,
    /// The operator's resource that made it, if one did.
    pub owner: Option<Owner>,
    pub spec: BudgetSpec,
    /// Absent in a manifest.
    pub status: Option<BudgetStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetSpec {
    /// An absent selector selects no pod, and an empty one all of the namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Pods(i32),
    Percent(String),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub observed_generation: i64,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    #[serde(deserialize_with = "sync_failure", rename = "conditions")]
    pub sync_failure: Option<String>,
    /// The names of the pods whose evictions it has counted, and that weren't yet seen to terminate.
    #[serde(deserialize_with = "names")]
    pub disrupted_pods: Vec<String>,
}

fn names<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let by_name: BTreeMap<String, IgnoredAny> = or_default(from)?;
    Ok(by_name.into_keys().collect())
}

/// Of the conditions, we keep only the message that says why the pods couldn't be counted.
fn sync_failure<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let conditions: Vec<Condition> = or_default(from)?;
    let failure = conditions.into_iter().find(|it| it.reason == "SyncFailed");
    Ok(failure.map(|it| it.message))
}

impl Amount {
    /// In pods. A percentage is of `total`, and is rounded up.
    pub fn of(&self, total: i32) -> i32 {
        match self {
            Self::Pods(pods) => *pods,
            Self::Percent(text) => {
                let percent = text.trim_end_matches('%').parse().unwrap_or(0);
                total.saturating_mul(percent).saturating_add(99) / 100
            }
        }
    }
}

impl Budget {
    pub fn selects(&self, pod: &Pod) -> bool {
        let selector = self.spec.selector.as_ref();
        self.namespace == pod.namespace && selector.is_some_and(|it| it.matches(&pod.labels))
    }

    /// Fills in the status as Kubernetes would, for a budget that selects these many pods.
    pub fn assume(&mut self, expected: i32, healthy: i32) {
        let desired = match (&self.spec.max_unavailable, &self.spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.of(expected)).max(0),
            (None, Some(fewest)) => fewest.of(expected),
            // With neither, Kubernetes expects no pods and allows no disruption.
            (None, None) => expected,
        };
        self.status = Some(BudgetStatus {
            observed_generation: self.generation,
            disruptions_allowed: healthy.saturating_sub(desired).max(0),
            current_healthy: healthy,
            desired_healthy: desired,
            expected_pods: expected,
            ..BudgetStatus::default()
        });
    }

    /// Whether it would refuse any ready pod, as far as its status says.
    pub fn is_exhausted(&self) -> bool {
        let status = self.status.as_ref();
        status.is_some_and(|status| status.disruptions_allowed <= 0)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Deserialize)]
struct WireBudget {
    metadata: BudgetMetadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: BudgetSpec,
    status: Option<BudgetStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetMetadata {
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<Owner>,
    namespace: String,
    name: String,
    generation: i64,
}

impl From<WireBudget> for Budget {
    fn from(wire: WireBudget) -> Self {
        Self {
            namespace: wire.metadata.namespace,
            name: wire.metadata.name,
            generation: wire.metadata.generation,
            owner: (wire.metadata.owner_references.into_iter()).find(|it| it.controller),
            spec: wire.spec,
            status: wire.status,
        }
    }
}
