//! What the snapshot says of one queued pod.

use super::queue::QueuedPod;
use crate::{
    model::{Budget, Pod, Time},
    rules::{
        NodeView, Outcome, Snapshot,
        outcome::{Due, Force},
        surge::{candidate::SurgeCandidate, step},
    },
};

/// A pod that is due or has a surge to undo, by the snapshot.
pub struct QueuedView<'a> {
    pub view: NodeView<'a>,
    pub pod: &'a Pod,
    pub due: Option<Due>,
    pub budgets: Vec<&'a Budget>,
}

impl<'a> QueuedView<'a> {
    pub fn of(snapshot: &'a Snapshot, queued: &QueuedPod, now: Time) -> Option<Self> {
        let view = snapshot.node(&queued.node)?;
        let decision = view.decision(&queued.uid, now)?;
        let (pod, must_undo) = (decision.pod, step::must_undo(&decision));
        let due = match decision.outcome {
            Outcome::Due(due) => Some(due),
            _ if must_undo => None,
            _ => return None,
        };
        Some(Self {
            view,
            pod,
            due,
            budgets: snapshot.budgets_of(pod).collect(),
        })
    }

    pub fn force(&self) -> Option<Force> {
        self.due.as_ref()?.force
    }

    /// Whether its budget would refuse it, as far as that budget's status says.
    pub fn is_likely_refused(&self) -> bool {
        self.pod.ready
            && (self.budgets.len() > 1 || self.budgets.iter().any(|it| it.is_exhausted()))
    }

    /// Whether its budget has counted its eviction.
    pub fn is_counted(&self) -> bool {
        let mut statuses = self.budgets.iter().filter_map(|it| it.status.as_ref());
        statuses.any(|it| it.disrupted_pods.contains(&self.pod.name))
    }

    /// Whether the disruption controller is about to write the budget's status. One disrupted pod
    /// means that it is keeping up. More mean that it is at its rate limit, and isn't worth waiting for.
    pub fn awaits_recount(&self) -> bool {
        let mut statuses = self.budgets.iter().filter_map(|it| it.status.as_ref());
        statuses.any(|it| it.disrupted_pods.len() == 1 && it.disruptions_allowed > 0)
    }

    pub fn needs_deployment(&self, refused: bool) -> bool {
        let wants_surge = || {
            self.candidate(refused)
                .is_some_and(|it| it.needs_deployment())
        };
        self.force().is_none() && (self.pod.detached.is_some() || wants_surge())
    }

    pub fn candidate(&self, refused: bool) -> Option<SurgeCandidate<'_>> {
        Some(SurgeCandidate {
            mode: self.view.settings().surge,
            node: self.view.node(),
            pod: self.pod,
            cause: &self.due.as_ref()?.cause,
            force: self.force(),
            budgets: self.budgets.clone(),
            refused,
        })
    }
}
