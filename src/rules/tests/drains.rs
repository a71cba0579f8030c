//! How a drain taint differs from `NoExecute`.

use serde_json::json;

use super::fixtures::*;
use crate::{
    model::{Pod, Toleration},
    preview::drain_check,
    rules::outcome::{Exemption, Outcome, Wait},
};

const KEY: &str = "taint-evictor/drain";

fn critical(name: &str) -> Pod {
    Pod {
        critical: true,
        ..pod(name, &[])
    }
}

#[test]
fn only_a_toleration_that_names_the_key_counts() {
    for (toleration, deadline) in [
        (json!({"operator": "Exists"}), Some(0.0)),
        (json!({"key": KEY}), None),
        (json!({"key": KEY, "value": "other"}), Some(0.0)),
        (json!({"key": KEY, "effect": "NoSchedule"}), None),
        (json!({"key": KEY, "effect": "PreferNoSchedule"}), Some(0.0)),
        (
            json!({"key": KEY, "effect": "NoExecute", "tolerationSeconds": 7}),
            Some(7.0),
        ),
    ] {
        let toleration: Toleration = decode(toleration);
        let mut cluster = TestCluster::with(&[pod("p", std::slice::from_ref(&toleration))]);
        assert_eq!(
            cluster.taint(&[DRAIN]).deadline("p"),
            deadline.map(at),
            "{toleration}"
        );
    }
}

#[test]
fn daemon_set_pods_stay() {
    let pods = [
        owned_by("DaemonSet", pod("d", &[])),
        owned_by("ReplicaSet", pod("r", &[])),
    ];
    let mut cluster = TestCluster::with(&pods);
    cluster.taint(&[DRAIN]).at(1.0);
    assert_eq!(
        Vec::from_iter(cluster.outcome("d").exemptions()),
        [&Exemption::Daemon]
    );
    assert!(cluster.is_due("r"));
}

#[test]
fn critical_pods_go_after_the_other_due_pods_are_gone() {
    let pods = [
        critical("c"),
        critical("d"),
        pod("p", &[]),
        pod("slow", &[tolerating(KEY, 99)]),
    ];
    let mut cluster = TestCluster::with(&pods);
    cluster.taint(&[DRAIN]).at(1.0);
    assert!(cluster.is_due("p"));
    cluster.put(Pod {
        terminating: true,
        ..pod("p", &[])
    });
    std::assert_matches!(cluster.outcome("c"), Outcome::Waits(_, Wait::OtherPods));
    cluster.snapshot.remove_pod("a", "p");
    assert!(cluster.is_due("c") && cluster.is_due("d"));
}

#[test]
fn critical_pods_do_not_wait_under_no_execute_or_past_force_after() {
    let pods = [critical("c"), pod("p", &[])];
    assert!(
        TestCluster::with(&pods)
            .taint(&[DRAIN, "k:NoExecute"])
            .at(1.0)
            .is_due("c")
    );
    let mut cluster = TestCluster::under(forcing("spot", 30), &pods);
    assert!(!cluster.taint(&["spot:NoSchedule"]).at(29.0).is_due("c"));
    assert!(cluster.at(30.0).is_due("c"));
}

#[test]
fn a_pod_that_is_placed_in_spite_of_the_drain_stays() {
    let placed = |second: f64, tolerations: &[Toleration]| Pod {
        bound: Some(at(second)),
        created: Some(at(second)),
        ..pod("p", tolerations)
    };
    let pinned = |second: f64| owned_by("ReplicaSet", placed(second, &[]));
    let all = [everything()];
    for (case, arrival, seen_arriving, stays) in [
        ("scheduled back", placed(1.0, &all), true, true),
        (
            "seen in the taint's own second",
            placed(0.0, &all),
            true,
            false,
        ),
        (
            "scheduled back, and found later",
            placed(1.0, &all),
            false,
            true,
        ),
        (
            "there before, and heard of late",
            placed(-1.0, &all),
            true,
            false,
        ),
        (
            "found with the taint's own second",
            placed(0.0, &all),
            false,
            false,
        ),
        ("pinned by its template", pinned(3.0), true, true),
        ("bound as the taint arrived", pinned(2.0), true, false),
        (
            "pinned, with nothing to replace it",
            placed(3.0, &[]),
            true,
            false,
        ),
    ] {
        let mut cluster = TestCluster::with(&[]);
        cluster.taint(&[DRAIN]).at(5.0);
        if seen_arriving {
            cluster.put(arrival);
        } else {
            cluster.snapshot.set_pods("a", vec![arrival], cluster.now);
        }
        let outcome = cluster.at(6.0).outcome("p");
        assert_eq!(
            outcome.exemptions().eq([&Exemption::CameBack]),
            stays,
            "{case}"
        );
        assert_eq!(cluster.is_due("p"), !stays, "{case}");
    }
}

#[test]
fn a_pod_whose_replacement_can_come_back_outstays_the_taints_own_second() {
    let clinging = owned_by("ReplicaSet", pod("clinging", &[everything()]));
    let mut cluster = TestCluster::with(&[clinging, owned_by("ReplicaSet", pod("p", &[]))]);
    cluster.taint(&[DRAIN]).at(0.9);
    assert!(cluster.is_due("p") && !cluster.is_due("clinging"));
    assert_eq!(cluster.next_change(), Some(at(1.0)));
    assert!(cluster.at(1.0).is_due("clinging"));
}

#[test]
fn a_drain_keeps_its_record_after_its_pods_have_gone() {
    assert!(
        TestCluster::with(&[])
            .taint(&[DRAIN])
            .at(9000.0)
            .record()
            .is_some()
    );
}

#[test]
fn force_after_makes_no_drain_taint_of_a_health_key() {
    let settings = forcing("node.kubernetes.io/not-ready", 30);
    let mut cluster = TestCluster::under(settings, &[pod("p", &[])]);
    cluster.taint(&["node.kubernetes.io/not-ready:NoSchedule"]);
    assert!(!cluster.view().needs_reconcile());
    assert!(cluster.taint(&[NOT_READY]).at(1.0).is_due("p"));
}

#[test]
fn a_drain_is_foreseen_to_move_only_the_pods_that_its_own_taint_would() {
    let moved = |cluster: &TestCluster| {
        let pods = drain_check::drained_pods(cluster.view(), &taint(DRAIN), cluster.now);
        Vec::from_iter(pods.iter().map(|pod| pod.name.clone()))
    };
    let mut cluster = TestCluster::with(&[
        pod("p", &[]),
        pod("tolerant", &[tolerating(KEY, None)]),
        owned_by("DaemonSet", pod("daemon", &[])),
        Pod {
            terminating: true,
            ..pod("leaving", &[])
        },
    ]);
    assert_eq!(moved(cluster.taint(&["k:NoExecute"])), ["p"]);
    cluster.taint(&[DRAIN]).at(5.0).put(Pod {
        bound: Some(at(5.0)),
        ..pod("came-back", &[everything()])
    });
    assert_eq!(moved(cluster.at(9.0)), ["p"]);
    assert_eq!(moved(cluster.taint(&[])), ["came-back", "p"]);
}
