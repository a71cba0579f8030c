//! What surge does next about one pod. Wherever the answer is `None`, the pod is evicted.

use std::fmt;

use super::{
    candidate::{SurgeCandidate, SurgeExclusion, SurgeReason},
    replicas::OtherReplicas,
};
use crate::{
    model::{
        Pod,
        deployment::DeploymentState,
        detach_note::{Detached, HASH_LABEL},
        pod_selectors::PodSelectors,
    },
    rules::outcome::{Blocker, Decision, Outcome, Wait},
};

#[derive(Clone, Debug, PartialEq)]
pub enum SurgeStep {
    /// Removes the hash label, and writes the note.
    Detach(SurgeReason),
    /// Puts the label back. The note stays until the ReplicaSet has adopted the pod.
    Reattach(ReattachReason),
    /// Removes the note, and the reference to the Deployment.
    ClearNote,
    Wait(Blocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReattachReason {
    NotDue,
    Rollout,
    ScaledToZero,
    /// Its Deployment no longer allows two pods at once.
    NoSurge,
    /// Its Deployment was deleted with `--cascade=orphan`.
    Orphaned,
}

/// Whether the pod has our note although it doesn't have to leave. A taint that is only settling
/// again will soon make it due, or be held.
pub fn must_undo(Decision { pod, outcome }: &Decision) -> bool {
    let is_leaving = matches!(
        outcome,
        Outcome::Due(_)
            | Outcome::Terminating(_)
            | Outcome::Waits(_, Wait::Settling { .. } | Wait::PodLists)
    );
    pod.detached.is_some() && !is_leaving
}

/// Whether the pod has to wait while its Deployment can't be read. Any other is left to its budget.
pub fn needs_state(pod: &Pod, due: Option<&SurgeCandidate>) -> bool {
    pod.detached.is_some() || due.is_some_and(SurgeCandidate::avoids_outage)
}

/// For a due pod that is in its ReplicaSet.
pub fn while_attached(
    candidate: &SurgeCandidate,
    state: &DeploymentState,
    selectors: &[PodSelectors],
    others: &OtherReplicas,
) -> Option<SurgeStep> {
    let reason = candidate.reason(others.ready == 0)?;
    let max_surge = state.deployment.as_ref().and_then(|it| it.max_surge);
    let blocker = match candidate.exclusion(state, selectors) {
        None if Some(others.detached) < max_surge => return Some(SurgeStep::Detach(reason)),
        None => Blocker::MaxSurge,
        Some(SurgeExclusion::Rollout) => Blocker::Rollout,
        Some(_) => return None,
    };
    // Any other pod is left to its budget.
    (reason == SurgeReason::LastReadyPod).then_some(SurgeStep::Wait(blocker))
}

/// For a pod that has our note. `due` is `None` if the pod is no longer due.
pub fn while_detached(
    pod: &Pod,
    detached: &Detached,
    due: Option<&SurgeCandidate>,
    state: &DeploymentState,
    others: &OtherReplicas,
) -> Option<SurgeStep> {
    if detached.adopted {
        return Some(SurgeStep::ClearNote);
    }
    let has_label = pod.labels.contains_key(HASH_LABEL);
    let wait = || SurgeStep::Wait(Blocker::Replacement(others.replacement.clone()));
    let Some(deployment) = &state.deployment else {
        return match (&detached.deployment_uid, has_label) {
            // The garbage collector either deletes the pod or orphans it.
            (Some(_), _) => due.is_none().then(wait),
            (None, false) => Some(SurgeStep::Reattach(ReattachReason::Orphaned)),
            (None, true) => Some(SurgeStep::ClearNote),
        };
    };
    let may_leave = due.is_some_and(|it| {
        let is_replaced = others.available >= detached.note.available.min(deployment.replicas);
        let serves = pod.ready && !it.node.is_unready();
        is_replaced || !serves || it.node.allows_outage(&it.cause.taint)
    });
    let Some(replica_set) = &state.replica_set else {
        let is_surplus = others.available_attached >= deployment.replicas;
        return (!may_leave && !is_surplus).then(wait);
    };
    if has_label {
        return Some(SurgeStep::Wait(Blocker::Adoption));
    }
    let reason = if deployment.replicas == 0 {
        ReattachReason::ScaledToZero
    } else if deployment.max_surge.is_none_or(|most| most == 0) {
        ReattachReason::NoSurge
    } else if replica_set.replicas == 0 && others.available == 0 && pod.ready {
        // Its ReplicaSet would delete the only pod that serves.
        return (!may_leave).then(wait);
    } else if replica_set.revision != deployment.revision {
        ReattachReason::Rollout
    } else if due.is_none() {
        ReattachReason::NotDue
    } else {
        return (!may_leave).then(wait);
    };
    Some(SurgeStep::Reattach(reason))
}

impl fmt::Display for ReattachReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotDue => "it no longer has to leave",
            Self::Rollout => "its Deployment is in a rollout",
            Self::ScaledToZero => "its Deployment was scaled to zero",
            Self::NoSurge => "its Deployment no longer allows a surge",
            Self::Orphaned => "its Deployment was deleted without its pods",
        })
    }
}
