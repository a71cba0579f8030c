//! What the commands foresee: budgets counted ahead, and the built-in controller's part.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};

use crate::{
    model::{Budget, Pod, annotation::Stored},
    preview::{
        budget_simulator::BudgetSimulator,
        forecast::{Forecast, seconds_until},
    },
    rules::{
        Outcome, Settings, Snapshot,
        outcome::{Force, StayReason},
        tests::fixtures::{DRAIN, TestCluster, at, decode, forcing, pod, tolerating},
    },
};

fn budget(spec: Value, status: Value) -> Budget {
    let metadata = json!({"namespace": pod("any", &[]).namespace, "name": "all", "generation": 1});
    let mut budget: Budget = decode(json!({"metadata": metadata, "spec": spec, "status": status}));
    budget.spec.selector = Some(Default::default());
    budget
}

fn allowing(disruptions: i32) -> Budget {
    budget(
        json!({}),
        json!({"observedGeneration": 1, "disruptionsAllowed": disruptions}),
    )
}

/// The pods' forecasts, by name, at the moment that the taints are set.
fn forecasts(mut cluster: TestCluster, taints: &[&str], built_in: bool) -> Vec<Forecast<'static>> {
    let preview = Box::leak(Box::new(cluster.at(100.0).preview(taints, built_in)));
    preview.forecasts(&["a".into()])
}

fn leaving<'a>(forecast: &'a Forecast<'a>) -> &'a Forecast<'a> {
    assert!(forecast.leaves(), "{forecast:?}");
    forecast
}

#[test]
fn a_budget_is_read_as_the_eviction_api_reads_it() {
    let status = |healthy, desired| json!({"observedGeneration": 1, "currentHealthy": healthy, "desiredHealthy": desired});
    let ready = || Pod {
        ready: true,
        ..pod("p", &[])
    };
    let unready = || Pod {
        ready: false,
        ..ready()
    };
    let always = json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"});
    for (pod, budget, blocked) in [
        (ready(), allowing(1), false),
        (ready(), allowing(0), true),
        (
            ready(),
            budget(json!({}), json!({"disruptionsAllowed": 1})),
            true,
        ),
        (ready(), budget(always.clone(), status(2, 2)), true),
        (unready(), budget(json!({}), status(2, 2)), false),
        (unready(), budget(json!({}), status(1, 2)), true),
        (unready(), budget(json!({}), status(0, 0)), true),
        (unready(), budget(always, status(1, 2)), false),
        (
            Pod {
                pending: true,
                ..unready()
            },
            allowing(0),
            false,
        ),
        (
            Pod {
                finished: true,
                ..unready()
            },
            allowing(0),
            false,
        ),
        (
            Pod {
                terminating: true,
                ..ready()
            },
            allowing(0),
            false,
        ),
    ] {
        let mut snapshot = Snapshot::default();
        snapshot.upsert_budget(budget.clone());
        assert_eq!(
            BudgetSimulator::new(&snapshot).evict(&pod).is_some(),
            blocked,
            "{pod:?} {budget:?}"
        );
    }
}

#[test]
fn the_pod_that_is_due_first_gets_the_allowance() {
    let mut cluster = TestCluster::with(&[pod("later", &[tolerating("k", 30)]), pod("now", &[])]);
    cluster.snapshot.upsert_budget(allowing(1));
    let forecasts = forecasts(cluster, &["k:NoExecute"], false);
    let told = forecasts
        .iter()
        .map(leaving)
        .map(|it| (it.after.as_secs(), it.blocker.is_some()));
    assert_eq!(told.collect::<Vec<_>>(), [(30, true), (0, false)]);
}

#[test]
fn settling_is_told_only_if_it_takes_seconds() {
    for (settle, after) in [(500, 0), (1000, 0), (5000, 5)] {
        let settings = Settings {
            settle: Duration::from_millis(settle),
            ..Settings::default()
        };
        let forecasts = forecasts(
            TestCluster::under(settings, &[pod("p", &[])]),
            &["k:NoExecute"],
            false,
        );
        assert_eq!(leaving(&forecasts[0]).after.as_secs(), after);
    }
}

#[test]
fn a_blocked_pod_is_forced_once_it_is_due_and_the_taint_is_old_enough() {
    let pods = [pod("now", &[]), pod("slow", &[tolerating("spot", 200)])];
    let mut cluster = TestCluster::under(forcing("spot", 90), &pods);
    cluster.snapshot.upsert_budget(allowing(0));
    let forecasts = forecasts(cluster, &["spot:NoExecute"], false);
    let forced: Vec<_> = forecasts.iter().map(|it| leaving(it).forced).collect();
    assert_eq!(
        forced,
        [90, 200].map(|it| Some((Duration::from_secs(it), Force::Asked)))
    );
}

#[test]
fn beside_the_built_in_controller_whichever_comes_first_decides() {
    let drain = "taint-evictor/drain";
    let pods = [
        pod("a-at-once", &[]),
        pod("b-drained-first", &[tolerating("k", 60)]),
        Pod {
            finished: true,
            ..pod("c-finished", &[])
        },
        pod("d-stays", &[tolerating("k", None), tolerating(drain, None)]),
    ];
    let settings = Settings {
        drain_only: true,
        ..Settings::default()
    };
    let taints = ["k:NoExecute", &format!("{drain}:NoSchedule")];
    let forecasts = forecasts(TestCluster::under(settings, &pods), &taints, true);
    let by_built_in: Vec<_> = forecasts[..3]
        .iter()
        .map(|it| leaving(it).by_built_in)
        .collect();
    assert_eq!(by_built_in, [true, false, true]);
    std::assert_matches!(forecasts[3].outcome, Outcome::Stays(StayReason::Exempt(_)));
}

#[test]
fn a_drains_critical_pod_goes_last_and_is_stuck_behind_a_blocked_pod() {
    for (allowed, blocked) in [(9, false), (0, true)] {
        let critical = Pod {
            critical: true,
            ..pod("dns", &[])
        };
        let mut cluster = TestCluster::with(&[critical, pod("web", &[])]);
        cluster.snapshot.upsert_budget(allowing(allowed));
        let forecasts = forecasts(cluster, &[DRAIN], false);
        assert!(leaving(&forecasts[0]).goes_last);
        assert_eq!(matches!(forecasts[0].outcome, Outcome::Blocked(_)), blocked);
        assert!(!leaving(&forecasts[1]).goes_last);
    }
}

#[test]
fn any_time_left_is_a_second() {
    for (left, seconds) in [(-5.0, 0), (0.0, 0), (0.001, 1), (2.0, 2), (2.5, 3)] {
        assert_eq!(seconds_until(at(left), at(0.0)).as_secs(), seconds);
    }
}

#[test]
fn a_pod_is_kept_by_a_toleration_for_each_taint_that_evicts_it() {
    let tolerations = [tolerating("timed", 60), tolerating("fine", None)];
    let mut cluster = TestCluster::under(forcing("fine", 60), &[pod("p", &tolerations)]);
    let mut kept_with = |taints: &[&str]| {
        let preview = cluster.preview(taints, false);
        let forecasts = preview.forecasts(&["a".into()]);
        BTreeSet::from_iter(
            forecasts[0]
                .keep_with(&preview.snapshot)
                .iter()
                .map(ToString::to_string),
        )
    };
    let harmless = ["fine:NoExecute", "fine:NoSchedule", "pool:NoSchedule"];
    assert!(kept_with(&harmless).is_empty());
    let evicting = ["k=v:NoExecute", DRAIN, "timed:NoExecute"];
    assert_eq!(
        kept_with(&[&harmless[..], &evicting].concat()),
        evicting.map(String::from).into()
    );
}

#[test]
fn no_delete_is_foreseen_for_a_pod_that_no_budget_keeps() {
    let cluster = TestCluster::under(forcing("spot", 90), &[pod("p", &[])]);
    let forecasts = forecasts(cluster, &["spot:NoExecute"], false);
    assert_eq!(leaving(&forecasts[0]).forced, None);
}

#[test]
fn the_built_in_controller_knows_no_hold() {
    let held = || {
        let mut cluster = TestCluster::with(&[pod("p", &[])]);
        cluster.taint(&["k:NoExecute"]);
        cluster.restart(|node| node.record = Stored::Unreadable);
        cluster
    };
    std::assert_matches!(
        forecasts(held(), &["k:NoExecute"], false)[0].outcome,
        Outcome::Held(_)
    );
    assert!(leaving(&forecasts(held(), &["k:NoExecute"], true)[0]).by_built_in);
}
