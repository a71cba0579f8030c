//! What the commands say of pods that are replaced first, and of those that tell a drain what to do.

use e2e::{
    Cluster, Manifest, Options, Sandbox, Value, budget, deployment, json, node, pod, wait_for,
    wait_until, workload,
};

use crate::warnings::kinds;

const DRAIN: &str = "taint-evictor/drain:NoSchedule";

/// The rows of the pods whose names start so.
fn rows<'a>(report: &'a Value, name: &str) -> Vec<&'a Value> {
    let pods = report["pods"].as_array().into_iter().flatten();
    pods.filter(|it| it["name"].as_str().is_some_and(|it| it.starts_with(name)))
        .collect()
}

fn outcomes<'a>(report: &'a Value, name: &str) -> Vec<&'a str> {
    rows(report, name)
        .iter()
        .filter_map(|it| it["outcome"].as_str())
        .collect()
}

fn assert_planned(plan: &Value) {
    for (name, expected, warnings) in [
        ("sole", vec!["replacedFirst"], vec![]),
        ("strict", vec!["replacedFirst"], vec![]),
        ("pair", vec!["leavesNow", "replacedFirst"], vec![]),
        ("recreate", vec!["leavesNow"], vec!["SoleReplica"]),
        (
            "asks",
            vec!["blocked"],
            vec!["BudgetNeverOpens", "SoleReplica"],
        ),
    ] {
        assert_eq!(outcomes(plan, name), expected, "{name}: {plan:#}");
        assert_eq!(kinds(plan, name), warnings, "{name}: {plan:#}");
    }
    for words in [
        "can't be replaced first, since its Deployment has the Recreate",
        "maxUnavailable: 0",
    ] {
        assert!(plan["warnings"].to_string().contains(words), "{plan:#}");
    }
}

#[test]
fn a_surge_is_foretold_and_a_detached_pod_says_what_it_waits_for() {
    let options = Options {
        scheduler: true,
        ..Options::default()
    };
    let cluster = options.start();
    if !cluster.has_policies() {
        return;
    }
    let _controller = cluster.controller("");
    cluster.create([
        node("a"),
        deployment("sole", 1),
        deployment("strict", 1),
        deployment("pair", 2),
        deployment("recreate", 1).set("spec.strategy.type", "Recreate"),
        deployment("asks", 1),
        budget("strict").min_available(1),
        budget("asks").max_unavailable(0),
        node("b"),
    ]);
    assert_planned(&cluster.cli(&format!("plan a {DRAIN} -o json")).json());
    let dump = cluster.kubectl("get nodes,pods,pdb,deployments,replicasets -o json");
    cluster.sandbox().write("dump.json", dump);
    assert_planned(
        &cluster
            .cli(&format!("plan a {DRAIN} -f dump.json -o json"))
            .json(),
    );
    let no_execute = cluster.cli("plan a k:NoExecute -o json").json();
    assert_eq!(outcomes(&no_execute, "sole"), ["leavesNow"]);
    assert_eq!(outcomes(&no_execute, "strict"), ["replacedFirst"]);

    // With no node for the replacements, the pods that were to be replaced first stay.
    cluster.kubectl("cordon b");
    cluster.set_taints("a", &[DRAIN]);
    let status = wait_for("each to wait for its Pending replacement", || {
        let status = cluster.cli("status a -o json").json();
        let waits = |name: &&str| matches!(rows(&status, name)[..], [only] if only["diagnosis"]["kind"] == "ReplacementPending");
        (["sole", "strict", "pair"].iter().all(waits) && rows(&status, "recreate").is_empty())
            .then_some(status)
    });
    let sole = rows(&status, "sole")[0];
    assert_eq!(sole["outcome"], "blocked");
    let page = cluster
        .cli(&format!("explain {}", sole["name"].as_str().unwrap()))
        .success();
    assert!(
        page.contains("it serves until its replacement is available, and default/sole-"),
        "{page}"
    );
    let detached = cluster.cli("plan a -o json").json();
    assert!(
        !detached["warnings"].to_string().contains("NotRecreated"),
        "{detached:#}"
    );

    cluster.kubectl("uncordon b");
    wait_until(
        "only the pod that can't be replaced first to be left",
        || {
            let status = cluster.cli("status a -o json").json();
            rows(&status, "").len() == 1 && outcomes(&status, "asks") == ["blocked"]
        },
    );
}

#[test]
fn a_template_is_replaced_first_as_its_pod_would_be() {
    let outcome = |subject: Manifest| {
        let sandbox = Sandbox::default();
        sandbox.write_list("all.json", [node("a"), node("b"), subject]);
        let plan = sandbox
            .cli(&format!("plan a {DRAIN} -f all.json -o json"))
            .json();
        (
            plan["pods"][0]["outcome"].clone(),
            plan["pods"][0]["noSurge"].is_string(),
        )
    };
    assert_eq!(
        outcome(deployment("web", 1)),
        (json!("replacedFirst"), false)
    );
    assert_eq!(outcome(deployment("web", 2)), (json!("leavesNow"), false));
    let opted_out = deployment("web", 1).annotate("taint-evictor/surge", "false");
    assert_eq!(outcome(opted_out), (json!("leavesNow"), true));
}

#[test]
fn a_replacement_does_not_excuse_two_budgets() {
    let cluster = crate::drains::with_scheduler();
    let second = budget("web").set("metadata.name", "too");
    cluster.create([node("a"), deployment("web", 1), node("b")]);
    cluster.create([budget("web"), second].map(|it| it.max_unavailable(1)));

    let plan = cluster.cli(&format!("plan a {DRAIN} -o json")).json();

    assert_eq!(kinds(&plan, "web"), ["OverlappingBudgets"], "{plan:#}");
}

#[test]
fn what_stays_or_is_waited_for_is_named() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let scratch =
        |name: &str| pod(name).pod_spec("volumes", json!([{"name": "tmp", "emptyDir": {}}]));
    let pods = [
        pod("skipped").label("cluster.x-k8s.io/drain", "skip"),
        pod("batch").label("cluster.x-k8s.io/drain", "wait-completed"),
        pod("precious").annotate("karpenter.sh/do-not-disrupt", "true"),
        pod("unsafe").annotate(safe, "false"),
        scratch("cache").annotate(safe, "true"),
        scratch("listed").annotate(&format!("{safe}-local-volumes"), "other,tmp"),
        scratch("data"),
    ];
    cluster.create(
        [node("a"), node("b")]
            .into_iter()
            .chain(pods.map(|it| it.on("a"))),
    );

    let plan = cluster.cli(&format!("plan a {DRAIN} -o json")).json();
    for (name, outcome, warnings) in [
        ("skipped", "stays", vec![]),
        ("batch", "blocked", vec!["WaitedFor"]),
        ("precious", "blocked", vec!["WaitedFor"]),
        (
            "unsafe",
            "leavesNow",
            vec!["NotRecreated", "NotSafeToEvict"],
        ),
        ("cache", "leavesNow", vec!["NotRecreated"]),
        ("listed", "leavesNow", vec!["NotRecreated"]),
        ("data", "leavesNow", vec!["NotRecreated", "EmptyDir"]),
    ] {
        assert_eq!(outcomes(&plan, name), [outcome], "{name}");
        assert_eq!(kinds(&plan, name), warnings, "{name}");
    }

    cluster.set_taints("a", &[DRAIN]);
    let status = wait_for("the others to leave", || {
        Some(cluster.cli("status -o json").json()).filter(|it| rows(it, "").len() == 3)
    });
    assert_eq!(outcomes(&status, "skipped"), ["stays"]);
    for name in ["batch", "precious"] {
        crate::stuck::mend(&cluster, rows(&status, name)[0]);
        cluster.wait_left(name);
    }
}

#[test]
fn a_replacement_that_comes_first_must_fit_beside_the_old_pod() {
    let warnings = |surge: &str| {
        let apart =
            json!([{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}]);
        let affinity =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
        let owner =
            |kind: &str, name: &str| json!([{"kind": kind, "name": name, "controller": true}]);
        let running = pod("web-1-x")
            .label("app", "web")
            .label("pod-template-hash", "1")
            .on("a");
        let replica_set = workload("ReplicaSet", "web").set("metadata.name", "web-1");
        let sandbox = Sandbox::default();
        sandbox.write_list(
            "all.json",
            [
                node("a").label("zone", "x"),
                node("b").label("zone", "x"),
                deployment("web", 1).set("metadata.uid", "1"),
                replica_set.set("metadata.ownerReferences", owner("Deployment", "web")),
                running
                    .set("metadata.ownerReferences", owner("ReplicaSet", "web-1"))
                    .pod_spec("affinity", affinity)
                    .annotate("taint-evictor/surge", surge),
            ],
        );
        kinds(
            &sandbox
                .cli(&format!("plan a {DRAIN} -f all.json -o json"))
                .json(),
            "web",
        )
    };
    assert_eq!(warnings("true"), ["NoOtherNode"]);
    assert_eq!(warnings("false"), ["SoleReplica"]);
}
