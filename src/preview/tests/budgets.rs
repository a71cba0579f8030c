//! Which budgets a pod has, and what they allow.

use serde_json::{Value, json};

use crate::{
    model::{Budget, budget::BudgetStatus},
    preview::budget_simulator::BudgetSimulator,
    rules::{
        Snapshot,
        outcome::Blocker,
        tests::fixtures::{decode, pod},
    },
};

fn budget(namespace: &str, name: &str, spec: Value) -> Budget {
    let metadata = json!({"namespace": namespace, "name": name, "generation": 7});
    decode(json!({"metadata": metadata, "spec": spec}))
}

#[test]
fn a_status_is_worked_out_as_kubernetes_does_with_percentages_rounded_up() {
    for (spec, healthy, desired, allowed) in [
        (json!({"minAvailable": 7}), 10, 7, 3),
        (json!({"minAvailable": 7}), 5, 7, 0),
        (json!({"minAvailable": "50%"}), 10, 5, 5),
        (json!({"minAvailable": "51%"}), 10, 6, 4),
        (json!({"maxUnavailable": 2}), 9, 8, 1),
        (json!({"maxUnavailable": 20}), 10, 0, 10),
        (json!({"maxUnavailable": "1%"}), 10, 9, 1),
        (json!({"maxUnavailable": "0%"}), 10, 10, 0),
        (json!({}), 10, 10, 0),
    ] {
        let mut budget = budget("ns", "b", spec);
        assert!(!budget.is_exhausted());
        budget.assume(10, healthy);
        let status = BudgetStatus {
            sync_failure: None,
            disrupted_pods: Vec::new(),
            observed_generation: 7,
            disruptions_allowed: allowed,
            current_healthy: healthy,
            desired_healthy: desired,
            expected_pods: 10,
        };
        assert_eq!(budget.status, Some(status), "{:?}", budget.spec);
        assert_eq!(budget.is_exhausted(), allowed == 0);
    }
}

#[test]
fn overlapping_budgets_block_a_pod_until_one_is_deleted() {
    let mut snapshot = Snapshot::default();
    for (namespace, name) in [("ns", "a"), ("ns", "b"), ("other", "b")] {
        snapshot.upsert_budget(budget(namespace, name, json!({"selector": {}})));
    }
    let pod = pod("p", &[]);
    let both = Blocker::Budgets(vec!["ns/a".into(), "ns/b".into()]);
    assert_eq!(BudgetSimulator::new(&snapshot).evict(&pod), Some(both));
    snapshot.remove_budget("ns", "b");
    assert_eq!(
        BudgetSimulator::new(&snapshot).evict(&pod),
        Some(Blocker::Budget("ns/a".into()))
    );
    snapshot.remove_budget("ns", "a");
    assert_eq!(BudgetSimulator::new(&snapshot).evict(&pod), None);
    assert_eq!(
        Vec::from_iter(snapshot.budgets().map(ToString::to_string)),
        ["other/b"]
    );
}
