//! Finds the risks of a plan.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    diagnosis::Obstacle,
    evidence::{WorkloadKey, Workloads, owner_key},
    forecast::Forecast,
    neighbours::Neighbours,
    placement::Placements,
    risk::Risk,
    shadowed_tolerations,
    what_if::Preview,
};
use crate::{
    model::Uid,
    rules::{Outcome, Snapshot, TaintRole, outcome::Blocker},
};

pub struct RiskFinder<'a> {
    snapshot: &'a Snapshot,
    workloads: &'a Workloads,
    neighbours: &'a Neighbours,
    /// How many pods of each workload leave with no budget to space them out.
    unguarded: BTreeMap<WorkloadKey, usize>,
    /// Their UIDs.
    unguarded_pods: BTreeSet<Uid>,
    /// How many pods of each workload leave.
    leaving: BTreeMap<WorkloadKey, usize>,
    pub placements: Cow<'a, Placements>,
}

impl<'a> RiskFinder<'a> {
    pub fn new(preview: &'a Preview, forecasts: &[Forecast]) -> Self {
        let snapshot = &preview.snapshot;
        let joint = preview.beside_other_drains(forecasts);
        let all = match &joint {
            Some(it) => Vec::from_iter(it.others.iter().chain(&it.chosen)),
            None => Vec::from_iter(forecasts),
        };
        let leaving = all.into_iter().map(Forecast::unless_held);
        let leaving = Vec::from_iter(leaving.filter(|it| it.leaves() && !it.is_waited_for()));
        let mut unguarded = leaving.clone();
        unguarded.retain(|it| it.pod.ready && it.waits_for().is_none() && !it.is_replaced_first());
        let count = |forecasts: &[&Forecast]| {
            let mut by_owner = BTreeMap::new();
            for key in forecasts.iter().filter_map(|it| owner_key(it.pod)) {
                *by_owner.entry(key).or_default() += 1;
            }
            by_owner
        };
        Self {
            snapshot,
            workloads: &preview.evidence.workloads,
            neighbours: &preview.evidence.neighbours,
            unguarded: count(&unguarded),
            unguarded_pods: unguarded.iter().map(|it| it.pod.uid.clone()).collect(),
            leaving: count(&leaving),
            placements: preview.placements(forecasts),
        }
    }

    pub fn risks(&self, forecast: &Forecast) -> Vec<Risk> {
        let Forecast { node, pod, .. } = forecast;
        if pod.finished || pod.terminating || pod.mirror {
            return Vec::new();
        }
        let mut risks = shadowed_tolerations::under(pod, &node.taints);
        let Some(cause) = forecast.cause() else {
            return risks;
        };
        if matches!(forecast.outcome, Outcome::Held(_)) {
            risks.push(Risk::Held(cause.taint.key.clone()));
        }
        let forecast = forecast.unless_held();
        if let Some(wait) = forecast
            .own_wait
            .filter(|_| forecast.is_waited_for() && forecast.forced.is_none())
        {
            risks.push(Risk::WaitedFor(wait.to_string()));
            return risks;
        }
        risks.extend(self.budget_risk(forecast).or_else(|| blocked(forecast)));
        risks.extend(self.workload_risk(forecast));
        let workload = pod.workload();
        risks.extend(self.placements.problem(pod).cloned().map(Risk::Unplaced));
        let comes_back = workload.is_some() && self.placements.may_come_back(pod, &node.name);
        let evicted_again = cause.role == TaintRole::Evict;
        let found = [
            (workload.is_none(), Risk::NotRecreated),
            (pod.loses_data(), Risk::EmptyDir),
            (
                cause.role == TaintRole::Drain && pod.hints.safe_to_evict == Some(false),
                Risk::NotSafeToEvict,
            ),
            (comes_back, Risk::ComesBack { evicted_again }),
        ];
        risks.extend(
            found
                .into_iter()
                .filter_map(|(is, risk)| is.then_some(risk)),
        );
        risks
    }

    fn budget_risk(&self, forecast: &Forecast) -> Option<Risk> {
        let blocker = forecast.blocker.as_ref()?;
        let budget = self.snapshot.budgets_of(forecast.pod).next()?;
        if forecast.by_built_in {
            return Some(Risk::BudgetIgnored(budget.to_string()));
        }
        match blocker {
            _ if forecast.forced.is_some() => None,
            // A replacement opens one budget, but changes nothing where two select the pod.
            Blocker::Budgets(names) => Some(Risk::OverlappingBudgets(names.join(", "))),
            _ if forecast.is_replaced_first() => None,
            Blocker::Budget(name) if self.workloads.never_opens(budget, forecast.pod) => {
                Some(Risk::BudgetNeverOpens(name.clone()))
            }
            _ => None,
        }
    }

    /// What the pod's workload suffers when it and its fellows leave.
    fn workload_risk(&self, forecast: &Forecast) -> Option<Risk> {
        let pod = forecast.pod;
        let (key, owner) = (owner_key(pod)?, self.workloads.owner_of(pod));
        if pod.is_daemon() {
            // One that tolerates the taint for a while is started again.
            let is_barred = forecast.cause()?.toleration.is_none();
            return is_barred.then_some(Risk::DaemonRemoved);
        }
        // A template is supposed on each node that could have it, so its copies aren't counted.
        let is_template = owner.is_some_and(|it| it.pod.name == pod.name);
        let count = |of: &BTreeMap<WorkloadKey, usize>| match is_template {
            true => 1,
            false => of.get(&key).copied().unwrap_or(0),
        };
        if let Some(survived) = owner.and_then(|it| it.evictions_survived) {
            return (count(&self.leaving) > survived).then_some(Risk::JobFails);
        }
        let replicas = self.workloads.replicas(pod);
        let (replicas, all_leave) = if self.workloads.lacks_counts(pod) {
            let serving = self.neighbours.serving_with(pod);
            let all_leave = serving.iter().all(|it| self.unguarded_pods.contains(it));
            (replicas, all_leave && !serving.is_empty())
        } else {
            let serving = owner.and_then(|it| it.ready_replicas).unwrap_or(replicas?);
            let leave = 1..=count(&self.unguarded);
            (
                replicas,
                usize::try_from(serving).is_ok_and(|it| leave.contains(&it)),
            )
        };
        match replicas {
            _ if forecast.is_replaced_first() => None,
            Some(1) => Some(Risk::SoleReplica),
            _ => (pod.ready && all_leave).then_some(Risk::AllReplicas),
        }
    }
}

/// A wait that won't end by itself. A critical pod's is only the echo of another's.
fn blocked(forecast: &Forecast) -> Option<Risk> {
    let diagnosis = forecast.diagnosis.as_ref()?;
    let is_told = diagnosis.kind == Obstacle::BudgetNeverOpens || forecast.goes_last;
    // With no fault known, a closed budget is as likely to open as not.
    let has_fault = diagnosis.kind != Obstacle::BudgetClosed;
    let lasts = has_fault && !diagnosis.passing && forecast.forced.is_none();
    (lasts && !is_told).then(|| Risk::Blocked(diagnosis.message.clone()))
}
