//! Why a pod's budgets refuse its eviction.

use super::replacement;
use crate::{
    model::{
        Budget, Pod, Time,
        budget::{Amount, BudgetStatus},
        pod::Owner,
        text,
    },
    preview::{
        diagnosis::{Diagnosis, Obstacle, kubectl},
        evidence::{Evidence, owner_key},
    },
    rules::Snapshot,
};

pub fn diagnose(
    pod: &Pod,
    snapshot: &Snapshot,
    evidence: &Evidence,
    now: Time,
) -> Option<Diagnosis> {
    let budgets: Vec<&Budget> = snapshot.budgets_of(pod).collect();
    let budget = match budgets[..] {
        [] => return None,
        [only] => only,
        _ => return Some(overlapping(&budgets)),
    };
    let status = budget.status.clone().unwrap_or_default();
    if let Some(uncounted) = uncounted(budget, &status) {
        return Some(uncounted);
    }
    let healthy = usize::try_from(status.current_healthy).unwrap_or(0);
    let counts = format!(
        "the budget {budget} has {} and needs {}",
        text::count(healthy, "healthy pod"),
        status.desired_healthy
    );
    if status.disruptions_allowed > 0 {
        let message = format!("{counts}, so its pods leave in turn");
        return Some(Diagnosis::new(Obstacle::BudgetClosed, message).passing(true));
    }
    if !pod.ready {
        return Some(itself_unready(pod, budget, &counts, evidence, now));
    }
    if evidence.workloads.never_opens(budget, pod) {
        return Some(never_opens(pod, budget, &status, &counts, evidence));
    }
    let peers = evidence.budget_pods.get(&budget.to_string());
    let fault = peers.and_then(|it| replacement::diagnose(pod, it, snapshot, evidence, now));
    Some(match fault {
        Some(fault) => fault.behind(&format!("{counts}, because")),
        // Where its pods were read and show no fault, the next is about to be made or counted.
        None => Diagnosis::new(Obstacle::BudgetClosed, counts).passing(peers.is_some()),
    })
}

fn overlapping(budgets: &[&Budget]) -> Diagnosis {
    let names: Vec<String> = budgets.iter().map(ToString::to_string).collect();
    let message = format!(
        "the budgets {} all select it, and Kubernetes evicts no pod that has more than one",
        names.join(", ")
    );
    let (namespace, name) = (&budgets[0].namespace, &budgets[0].name);
    let edit = kubectl(namespace, &format!("edit pdb {name}"));
    let fix = format!("delete all but one, or narrow their selectors, as with {edit}");
    Diagnosis::new(Obstacle::OverlappingBudgets, message).fix(fix)
}

/// A budget whose status Kubernetes hasn't worked out allows nothing.
fn uncounted(budget: &Budget, status: &BudgetStatus) -> Option<Diagnosis> {
    if let Some(failure) = &status.sync_failure {
        let message = format!("Kubernetes can't count the pods of the budget {budget}: {failure}");
        let edit = kubectl(&budget.namespace, &format!("edit pdb {}", budget.name));
        let fix =
            format!("give it a whole number as minAvailable, which needs no count, with {edit}");
        return Some(Diagnosis::new(Obstacle::BudgetError, message).fix(fix));
    }
    (status.observed_generation < budget.generation).then(|| {
        let message = format!("Kubernetes has yet to count the pods of the budget {budget}");
        Diagnosis::new(Obstacle::BudgetClosed, message)
            .fix("if this lasts, check that kube-controller-manager is running")
    })
}

fn itself_unready(
    pod: &Pod,
    budget: &Budget,
    counts: &str,
    evidence: &Evidence,
    now: Time,
) -> Diagnosis {
    let why = replacement::unready(pod, evidence, now);
    let message = format!(
        "{counts}, and keeps even its unready pods until it has enough; this one {}",
        why.message
    );
    let patch = patch(budget, r#""unhealthyPodEvictionPolicy":"AlwaysAllow""#);
    let fix = format!("let unready pods go with {patch}");
    Diagnosis::new(Obstacle::PodUnready, message)
        .since(why.since)
        .fix(fix)
}

fn never_opens(
    pod: &Pod,
    budget: &Budget,
    status: &BudgetStatus,
    counts: &str,
    evidence: &Evidence,
) -> Diagnosis {
    let message = format!("{counts}, so it would allow no eviction even with every replica Ready");
    let loosen = patch(budget, r#""minAvailable":null,"maxUnavailable":1"#);
    let is_fixed = matches!(budget.spec.min_available, Some(Amount::Pods(_)));
    let is_partial = evidence.workloads.selects_a_part(budget, pod);
    let fix = match (&budget.owner, pod.scaled_by(), is_fixed) {
        (Some(Owner { kind, name, .. }), ..) => format!(
            "the budget belongs to the {kind} {name}, so its operator has to let the pod go, as \
             by a switchover"
        ),
        _ if is_partial => "it selects only some of the workload's pods, so give this pod's role \
                            to another, as by a switchover"
            .to_owned(),
        (_, Some(workload), true) if may_run_twice(pod, evidence) => {
            let replicas = status.desired_healthy.saturating_add(1);
            let scale = kubectl(
                &pod.namespace,
                &format!("scale {workload} --replicas={replicas}"),
            );
            format!("add a replica with {scale}, or loosen the budget with {loosen}")
        }
        (_, Some(_), _) => format!("loosen the budget with {loosen}"),
        // Kubernetes can't work out `maxUnavailable` for pods that have no replica count.
        (_, None, _) => {
            let fewer = status.expected_pods.saturating_sub(1).max(0);
            let fields = format!(r#""minAvailable":{fewer},"maxUnavailable":null"#);
            format!("loosen the budget with {}", patch(budget, &fields))
        }
    };
    Diagnosis::new(Obstacle::BudgetNeverOpens, message).fix(fix)
}

/// One more replica of a pod with data can be a second writer, or a second and empty database.
fn may_run_twice(pod: &Pod, evidence: &Evidence) -> bool {
    let state = owner_key(pod).and_then(|it| evidence.deployments.get(&it));
    let deployment = state.and_then(|it| it.deployment.as_ref());
    let is_stateful = (pod.owner.as_ref()).is_some_and(|it| it.kind == "StatefulSet");
    !(is_stateful || pod.has_claim || pod.hints.surge == Some(false))
        && deployment.is_none_or(|it| it.max_surge > Some(0))
}

fn patch(budget: &Budget, fields: &str) -> String {
    let name = &budget.name;
    let arguments = format!(r#"patch pdb {name} --type=merge -p '{{"spec":{{{fields}}}}}'"#);
    kubectl(&budget.namespace, &arguments)
}
