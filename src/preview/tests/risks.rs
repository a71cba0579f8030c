//! The warnings that come with a plan.

use serde_json::{Value, json};

use crate::{
    model::{Budget, Pod, Toleration, annotation::Stored},
    preview::{evidence::Workloads, risk::Risk, risk_finder::RiskFinder, shadowed_tolerations},
    rules::{
        Settings,
        cordon::{self, CordonChange},
        tests::fixtures::*,
    },
};

const EVICT: &str = "k:NoExecute";

fn replica(tolerations: &[Toleration]) -> Pod {
    owned_by("ReplicaSet", pod("p", tolerations))
}

/// The pod on node `a`, beside an empty node `b`.
fn pair(settings: Settings, pod: Pod) -> TestCluster {
    let mut cluster = TestCluster::under(settings, &[pod]);
    cluster.add_node("b");
    cluster
}

impl TestCluster {
    /// The risks to the first pod of node `a`, if that is given these taints.
    fn risks(&mut self, taints: &[&str], built_in: bool) -> Vec<Risk> {
        let preview = self.preview(taints, built_in);
        let forecasts = preview.forecasts(&["a".into()]);
        RiskFinder::new(&preview, &forecasts).risks(&forecasts[0])
    }
}

fn risks_of(pod: Pod, taints: &[&str]) -> Vec<Risk> {
    pair(Settings::default(), pod).risks(taints, false)
}

fn kinds(risks: Vec<Risk>) -> Vec<&'static str> {
    risks.iter().map(Risk::kind).collect()
}

fn shadowed(first: &str, later: &str) -> Risk {
    Risk::Shadowed {
        first: first.into(),
        later: later.into(),
    }
}

#[test]
fn a_pod_that_leaves_is_warned_of_for_what_is_lost_with_it() {
    let edited = |mut pod: Pod, edit: fn(&mut Pod)| {
        edit(&mut pod);
        pod
    };
    let bare = || pod("p", &[]);
    for (leaver, risks) in [
        (replica(&[]), vec![]),
        (bare(), vec![Risk::NotRecreated]),
        (
            edited(bare(), |it| it.pinned = true),
            vec![Risk::NotRecreated],
        ),
        (
            edited(replica(&[]), |it| it.has_empty_dir = true),
            vec![Risk::EmptyDir],
        ),
        (pod("p", &[everything()]), vec![]),
    ] {
        assert_eq!(risks_of(leaver.clone(), &[EVICT]), risks, "{leaver:?}");
    }
}

#[test]
fn a_pod_that_is_left_alone_has_no_risks() {
    let edits: [fn(&mut Pod); 3] = [
        |it| it.finished = true,
        |it| it.terminating = true,
        |it| it.mirror = true,
    ];
    for edit in edits {
        let mut pod = pod("p", &[tolerating("k", 5), tolerating("k", 9)]);
        edit(&mut pod);
        assert_eq!(risks_of(pod, &[EVICT]), []);
    }
}

#[test]
fn the_only_replica_is_an_outage() {
    let mut cluster = pair(Settings::default(), replica(&[]));
    let mut preview = cluster.preview(&[EVICT], false);
    preview.evidence.workloads.count([replica(&[])].iter());
    let forecasts = preview.forecasts(&["a".into()]);
    let finder = RiskFinder::new(&preview, &forecasts);
    assert_eq!(finder.risks(&forecasts[0]), [Risk::SoleReplica]);
}

#[test]
fn a_workload_that_the_files_lack_has_as_many_replicas_as_are_running() {
    let of = |kind: &str| owned_by(kind, pod("p", &[]));
    let (mut finished, mut terminating) = (of("StatefulSet"), of("StatefulSet"));
    (finished.finished, terminating.terminating) = (true, true);
    let pods = [
        of("ReplicaSet"),
        of("ReplicaSet"),
        of("StatefulSet"),
        finished.clone(),
        finished,
        terminating.clone(),
        terminating,
        of("Job"),
        of("Custom"),
        pod("bare", &[]),
    ];
    let mut workloads = Workloads::default();
    workloads.count(pods.iter());
    let replicas =
        ["ReplicaSet", "StatefulSet", "Job", "Custom"].map(|it| workloads.replicas(&of(it)));
    assert_eq!(replicas, [Some(2), Some(1), None, None]);
}

#[test]
fn a_replacement_that_tolerates_the_taint_can_come_back() {
    let back = |evicted_again| [Risk::ComesBack { evicted_again }];
    let timed = [tolerating("k", 30)];
    assert_eq!(risks_of(replica(&timed), &[EVICT]), back(true));
    assert_eq!(risks_of(replica(&[everything()]), &[DRAIN]), back(false));
    assert_eq!(risks_of(pod("p", &timed), &[EVICT]), [Risk::NotRecreated]);
}

#[test]
fn a_pod_needs_another_node_unless_it_is_a_daemon_sets() {
    let alone = |pod: Pod| kinds(TestCluster::with(&[pod]).risks(&[EVICT], false));
    assert_eq!(alone(replica(&[])), ["NoOtherNode"]);
    assert!(alone(replica(&[tolerating("k", 30)])).contains(&"NoOtherNode"));
    assert_eq!(alone(pod("p", &[])), ["NoOtherNode", "NotRecreated"]);
    assert_eq!(
        alone(owned_by("DaemonSet", pod("p", &[]))),
        ["DaemonRemoved"]
    );
    let pinned = Pod {
        pinned: true,
        ..replica(&[])
    };
    assert_eq!(kinds(risks_of(pinned, &[EVICT])), ["NoOtherNode"]);
}

#[test]
fn other_nodes_count_as_they_will_be_once_their_cordons_have_followed_their_taints() {
    let settings = Settings {
        cordon_taints: vec!["soon".into()],
        ..Settings::default()
    };
    let mut cluster = pair(settings, replica(&[]));
    cluster.taint_node("b", &["soon:PreferNoSchedule"]);
    assert_eq!(kinds(cluster.risks(&[EVICT], false)), ["NoOtherNode"]);

    let change = cordon::change(cluster.snapshot.node("b").unwrap(), at(1.0));
    let Some(CordonChange::Cordon(note)) = change else {
        panic!("{change:?}");
    };
    let follows = "node.kubernetes.io/unschedulable:NoSchedule";
    cluster.at(1.0).edit_node("b", |node| {
        (node.unschedulable, node.cordon) = (true, Stored::Valid(note.into()));
    });
    assert_eq!(
        cluster.taint_node("b", &[follows]).risks(&[EVICT], false),
        []
    );
    cluster.taint_node("b", &[follows, "pool:NoSchedule"]);
    assert_eq!(kinds(cluster.risks(&[EVICT], false)), ["NoOtherNode"]);
}

#[test]
fn a_held_taint_is_a_risk() {
    let mut cluster = TestCluster::with(&[replica(&[])]);
    cluster
        .taint(&[EVICT])
        .restart(|node| node.record = Stored::Unreadable);
    cluster.add_node("b");
    assert_eq!(cluster.risks(&[EVICT], false), [Risk::Held("k".into())]);
}

#[test]
fn a_budget_is_a_risk_if_it_will_be_ignored_or_waiting_cannot_open_it() {
    let budget = |name: &str, status: Value| -> Budget {
        decode(json!({
            "metadata": {"namespace": "ns", "name": name, "generation": 2},
            "spec": {"selector": {}},
            "status": status,
        }))
    };
    let needing = |name: &str, desired: i32, observed: i32| {
        let status =
            json!({"observedGeneration": observed, "desiredHealthy": desired, "expectedPods": 3});
        budget(name, status)
    };
    let all = || needing("web", 3, 2);
    let open = budget(
        "web",
        json!({"observedGeneration": 2, "disruptionsAllowed": 1}),
    );
    let (never, ignored) = (Risk::BudgetNeverOpens, Risk::BudgetIgnored);
    for (budgets, text, built_in, risk) in [
        (vec![all()], EVICT, false, Some(never("ns/web".into()))),
        (vec![all()], EVICT, true, Some(ignored("ns/web".into()))),
        (vec![open], EVICT, true, None),
        (vec![all()], "spot:NoExecute", false, None),
        (vec![needing("web", 2, 2)], EVICT, false, None),
        (vec![needing("web", 3, 1)], EVICT, false, None),
        (
            vec![all(), needing("too", 3, 2)],
            EVICT,
            false,
            Some(Risk::OverlappingBudgets("ns/too, ns/web".into())),
        ),
    ] {
        let mut cluster = pair(forcing("spot", 60), replica(&[]));
        for budget in &budgets {
            cluster.snapshot.upsert_budget(budget.clone());
        }
        assert_eq!(
            cluster.risks(&[text], built_in),
            Vec::from_iter(risk),
            "{text} {budgets:?}"
        );
    }
}

#[test]
fn a_toleration_with_another_time_behind_the_first_match_never_applies() {
    let risks = |tolerations: &[Toleration], text| risks_of(replica(tolerations), &[text]);
    let (timed, for_ever) = (tolerating("k", 5), tolerating("k", None));
    assert_eq!(
        risks(&[for_ever.clone(), timed.clone()], EVICT),
        [shadowed("k:NoExecute", "k:NoExecute for 5s")]
    );
    assert_eq!(
        risks(&[timed, everything()], EVICT)[0],
        shadowed("k:NoExecute for 5s", "*")
    );
    assert_eq!(risks(&[for_ever, everything()], EVICT), []);
}

#[test]
fn without_a_taint_a_toleration_is_shadowed_only_by_one_that_matches_all_that_it_does() {
    let equal = || decode::<Toleration>(json!({"key": "k", "value": "v"}));
    let unscheduled = decode(json!({"key": "k", "operator": "Exists", "effect": "NoSchedule"}));
    let found = |tolerations: &[Toleration], taints: &[&str]| {
        let taints = Vec::from_iter(taints.iter().map(|text| taint(text)));
        Vec::from_iter(shadowed_tolerations::under_any(
            &pod("p", tolerations),
            &taints,
        ))
    };
    let timed = || tolerating("k", 5);
    assert_eq!(
        found(&[everything(), timed()], &[]),
        [shadowed("*", "k:NoExecute for 5s")]
    );
    assert_eq!(
        found(&[timed(), equal()], &[]),
        [shadowed("k:NoExecute for 5s", "k=v")]
    );
    assert_eq!(found(&[timed(), everything()], &[]), []);
    assert_eq!(found(&[timed(), unscheduled], &[]), []);
    assert_eq!(found(&[equal(), timed()], &[]), []);
    assert_eq!(
        found(&[equal(), timed()], &["k=v:NoExecute"]),
        [shadowed("k=v", "k:NoExecute for 5s")]
    );
}

#[test]
fn a_risk_has_a_name_for_programs_and_words_for_people() {
    let back = |evicted_again| Risk::ComesBack { evicted_again };
    for (risk, kind, words) in [
        (
            Risk::Held("k".into()),
            "Held",
            "until `taint-evictor release k`",
        ),
        (
            Risk::BudgetIgnored("ns/b".into()),
            "BudgetIgnored",
            "in spite of the budget ns/b",
        ),
        (
            Risk::BudgetNeverOpens("ns/b".into()),
            "BudgetNeverOpens",
            "ns/b needs all of its pods",
        ),
        (
            Risk::NotRecreated,
            "NotRecreated",
            "nothing will recreate it",
        ),
        (Risk::EmptyDir, "EmptyDir", "emptyDir data will be lost"),
        (Risk::SoleReplica, "SoleReplica", "the only replica"),
        (back(true), "ComesBack", "and be evicted again"),
        (back(false), "ComesBack", "and would stay there"),
        (
            shadowed("a", "b"),
            "ShadowedToleration",
            "b never applies where a matches",
        ),
    ] {
        assert_eq!(risk.kind(), kind);
        assert!(risk.to_string().contains(words), "{risk}");
    }
}
