//! When a pod is due under `NoExecute` taints, and when it may be deleted.

use serde_json::json;

use super::fixtures::*;
use crate::{
    model::{Pod, condition::ConditionStatus},
    rules::{
        outcome::{Force, Outcome, StayReason, Wait},
        settings::Settings,
    },
};

#[test]
fn an_untolerated_taint_makes_a_pod_due_once_it_has_settled() {
    let mut cluster = TestCluster::with(&[pod("p", &[])]);
    assert_eq!(cluster.outcome("p"), Outcome::Stays(StayReason::Untainted));
    cluster.taint(&["k:NoExecute"]).at(0.499);
    let until = at(0.5);
    assert!(
        matches!(cluster.outcome("p"), Outcome::Waits(_, wait) if wait == Wait::Settling { until })
    );
    assert_eq!(cluster.next_change(), Some(until));
    std::assert_matches!(cluster.at(0.5).outcome("p"), Outcome::Due(due) if due.since == until);
}

#[test]
fn other_effects_evict_nothing_and_need_no_pods() {
    let mut cluster = TestCluster::with(&[pod("p", &[])]);
    cluster
        .taint(&["k:NoSchedule", "k:PreferNoSchedule", "k:Later"])
        .at(60.0);
    assert_eq!(cluster.outcome("p"), Outcome::Stays(StayReason::Untainted));
    assert!(!cluster.view().needs_pods() && !cluster.view().needs_reconcile());
    cluster.taint(&["k:NoExecute"]);
    assert!(cluster.view().needs_pods() && cluster.view().needs_reconcile());
}

#[test]
fn drain_only_leaves_no_execute_alone() {
    let settings = Settings {
        drain_only: true,
        ..Settings::default()
    };
    let mut cluster = TestCluster::under(settings, &[pod("p", &[])]);
    assert!(!cluster.taint(&["k:NoExecute"]).at(60.0).is_due("p"));
    assert!(cluster.taint(&[DRAIN]).at(61.0).is_due("p"));
}

#[test]
fn settling_adds_nothing_to_a_countdown() {
    let mut cluster = TestCluster::with(&[pod("p", &[tolerating("k", 5)])]);
    cluster.taint(&["k:NoExecute"]).at(4.999);
    std::assert_matches!(cluster.outcome("p"), Outcome::CountingDown(_));
    assert_eq!(cluster.next_change(), Some(at(5.0)));
    assert!(cluster.at(5.0).is_due("p"));
}

#[test]
fn the_first_matching_toleration_decides() {
    for (tolerations, deadline) in [
        (vec![tolerating("k", None)], None),
        (vec![tolerating("k", None), tolerating("k", 5)], None),
        (vec![tolerating("k", 9), tolerating("k", 5)], Some(9.0)),
        (
            vec![tolerating("j", None), tolerating("k", 5), everything()],
            Some(5.0),
        ),
        (vec![tolerating("k", 0)], Some(0.0)),
        (vec![tolerating("k", -7)], Some(0.0)),
        (
            vec![tolerating("k", 18_446_744_074)],
            Some(18_446_744_074.0),
        ),
    ] {
        let mut cluster = TestCluster::with(&[pod("p", &tolerations)]);
        cluster.taint(&["k:NoExecute"]);
        assert_eq!(cluster.deadline("p"), deadline.map(at), "{tolerations:?}");
    }
}

#[test]
fn each_taint_has_its_own_clock_and_the_earliest_deadline_applies() {
    let mut cluster =
        TestCluster::with(&[pod("p", &[tolerating("long", 600), tolerating("short", 3)])]);
    cluster.taint(&["long:NoExecute"]);
    cluster
        .at(10.0)
        .taint(&["long:NoExecute", "short:NoExecute"]);
    assert_eq!(cluster.deadline("p"), Some(at(13.0)));
    cluster.at(11.0).taint(&["long:NoExecute"]);
    assert_eq!(cluster.deadline("p"), Some(at(600.0)));
}

#[test]
fn an_edited_toleration_moves_the_deadline_from_the_same_start() {
    let mut cluster = TestCluster::with(&[pod("p", &[tolerating("k", 60)])]);
    cluster.taint(&["k:NoExecute"]);
    cluster.at(10.0).put(pod("p", &[tolerating("k", 20)]));
    assert_eq!(cluster.deadline("p"), Some(at(20.0)));
}

#[test]
fn a_later_pod_counts_from_its_binding() {
    let bound_at = |name: &str, second: f64| Pod {
        bound: Some(at(second)),
        ..pod(name, &[tolerating("k", 10)])
    };
    let mut cluster = TestCluster::with(&[]);
    cluster.taint(&["k:NoExecute"]);
    cluster.at(20.25).put(bound_at("seen", 20.0));
    let listed = [("seen", 20.0), ("found", 25.0), ("just-found", 30.0)];
    let listed = listed.map(|(name, second)| bound_at(name, second));
    cluster.snapshot.set_pods("a", listed.to_vec(), at(30.5));
    assert_eq!(cluster.deadline("seen"), Some(at(30.25)));
    assert_eq!(cluster.deadline("found"), Some(at(36.0)));
    assert_eq!(cluster.deadline("just-found"), Some(at(40.5)));
}

#[test]
fn mirror_finished_unreadable_and_terminating_pods_are_left_alone() {
    let outcome = |edit: fn(&mut Pod)| {
        let mut pod = pod("p", &[]);
        edit(&mut pod);
        TestCluster::with(&[pod])
            .taint(&["k:NoExecute"])
            .at(1.0)
            .outcome("p")
    };
    assert_eq!(
        outcome(|it| it.mirror = true),
        Outcome::Stays(StayReason::Mirror)
    );
    assert_eq!(
        outcome(|it| it.finished = true),
        Outcome::Stays(StayReason::Finished)
    );
    assert_eq!(
        outcome(|it| it.unreadable = true),
        Outcome::Stays(StayReason::Unreadable)
    );
    let leaving = outcome(|it| (it.terminating, it.finished) = (true, true));
    std::assert_matches!(leaving, Outcome::Terminating(_));
    std::assert_matches!(leaving.unless_terminating(), Outcome::Due(_));
    std::assert_matches!(outcome(|it| it.pending = true), Outcome::Due(_));
    std::assert_matches!(
        outcome(|it| *it = owned_by("DaemonSet", it.clone())),
        Outcome::Due(_)
    );
}

#[test]
fn an_unknown_operator_keeps_the_pod_under_the_taints_that_it_names() {
    let odd = decode(json!({"key": "k", "operator": "Near", "value": "1", "tolerationSeconds": 1}));
    let mut cluster = TestCluster::with(&[pod("p", &[odd])]);
    assert_eq!(
        cluster
            .taint(&["k=2:NoExecute"])
            .at(9.0)
            .outcome("p")
            .to_string(),
        "stays: its toleration k Near 1 for 1s has an unknown operator, and may match k=2:NoExecute"
    );
    assert!(cluster.taint(&["j:NoExecute"]).at(10.0).is_due("p"));
}

fn force(cluster: &TestCluster) -> Option<Force> {
    match cluster.outcome("p") {
        Outcome::Due(due) => due.force,
        other => panic!("the pod {other}"),
    }
}

#[test]
fn only_a_dead_node_allows_a_delete() {
    use ConditionStatus::{False, True, Unknown};
    let out = "node.kubernetes.io/out-of-service:NoExecute";
    for (taints, node_ready, pod_ready, dead) in [
        (&[UNREACHABLE][..], Some(Unknown), true, true),
        (&[UNREACHABLE], Some(True), false, false),
        (&[UNREACHABLE], None, false, false),
        (&[NOT_READY], Some(False), false, true),
        (&[NOT_READY], Some(False), true, false),
        (&[out], Some(False), true, true),
        (&[out], Some(True), true, false),
        (&["k:NoExecute"], Some(Unknown), false, false),
        (&["k:NoExecute", UNREACHABLE], Some(Unknown), true, true),
    ] {
        let mut cluster = TestCluster::with(&[Pod {
            ready: pod_ready,
            ..pod("p", &[])
        }]);
        cluster
            .edit(|node| node.ready = node_ready)
            .taint(taints)
            .at(1.0);
        assert_eq!(
            force(&cluster),
            dead.then_some(Force::DeadNode),
            "{taints:?} {node_ready:?}"
        );
    }
}

#[test]
fn a_blocked_pod_on_a_dead_node_may_be_deleted_only_when_that_toleration_ends() {
    let mut cluster = TestCluster::with(&[pod(
        "p",
        &[tolerating("node.kubernetes.io/unreachable", 300)],
    )]);
    cluster.edit(|node| node.ready = Some(ConditionStatus::Unknown));
    cluster.taint(&["k:NoExecute", UNREACHABLE]).at(10.0);
    assert_eq!(
        (force(&cluster), cluster.next_change()),
        (None, Some(at(300.0)))
    );
    assert_eq!(force(cluster.at(300.0)), Some(Force::DeadNode));
}

#[test]
fn force_after_applies_once_the_pod_is_due_and_the_taint_is_that_old() {
    let pods = [pod("p", &[]), pod("patient", &[tolerating("spot", 99)])];
    let mut cluster = TestCluster::under(forcing("spot", 30), &pods);
    cluster.taint(&["spot:NoExecute"]).at(29.0);
    assert_eq!(
        (force(&cluster), cluster.next_change()),
        (None, Some(at(30.0)))
    );
    assert_eq!(force(cluster.at(30.0)), Some(Force::Asked));
    assert!(!cluster.is_due("patient"));
    assert_eq!(force(cluster.taint(&["other:NoExecute"]).at(99.0)), None);
}

#[test]
fn a_verdict_says_which_taint_and_toleration_made_it() {
    let by = |operator: &str| decode(json!({"key": "k", "operator": operator, "value": "5"}));
    let pods = [
        pod("none", &[]),
        pod("timed", &[tolerating("k", 60)]),
        pod("all", &[everything()]),
        pod("equal", &[decode(json!({"key": "k", "value": "7"}))]),
        pod("greater", &[by("Gt")]),
    ];
    let mut cluster = TestCluster::with(&pods);
    let said = |cluster: &TestCluster, pod: &str| cluster.outcome(pod).to_string();
    assert_eq!(
        said(&cluster, "none"),
        "stays: its node has no taint that evicts"
    );
    cluster.taint(&["k=7:NoExecute"]);
    assert_eq!(
        said(&cluster, "none"),
        "waits for the taint to settle: it does not tolerate k=7:NoExecute"
    );
    cluster.at(1.0);
    assert_eq!(
        said(&cluster, "none"),
        "is due: it does not tolerate k=7:NoExecute"
    );
    assert_eq!(
        said(&cluster, "timed"),
        "leaves at 2027-01-15T08:01:00Z: it tolerates k=7:NoExecute only by k:NoExecute for 60s"
    );
    assert_eq!(
        said(&cluster, "equal"),
        "stays: it tolerates k=7:NoExecute by k=7"
    );
    assert_eq!(
        said(&cluster, "greater"),
        "stays: it tolerates k=7:NoExecute by k>5"
    );
    cluster.taint(&["k:NoExecute", "j:NoExecute"]);
    assert_eq!(
        said(&cluster, "all"),
        "stays: it tolerates j:NoExecute by *; it tolerates k:NoExecute by *"
    );
}
