//! What the commands say beside operators, rollouts, autoscalers and other people's drains.

use e2e::{Cluster, Manifest, Value, budget, deployment, json, node, pod, wait_until, workload};

use crate::{
    drain_check::{asking, with_cpus},
    drains::{DRAIN, with_scheduler},
    warnings::kinds,
};

fn plan(cluster: &Cluster, node: &str) -> Value {
    cluster.cli(&format!("plan {node} {DRAIN} -o json")).json()
}

fn wait_ready(cluster: &Cluster, stateful_set: &str) {
    wait_until(&format!("{stateful_set} to be Ready"), || {
        let set = cluster.get(&format!("statefulsets/{stateful_set}"));
        set["status"]["readyReplicas"] == set["spec"]["replicas"]
    });
}

fn of_operator(object: Manifest, name: &str) -> Manifest {
    let owner = json!({
        "apiVersion": "example.com/v1", "kind": "Database", "name": name, "uid": name,
        "controller": true,
    });
    object.set("metadata.ownerReferences", json!([owner]))
}

fn fix_for(plan: &Value, name: &str) -> String {
    let mut pods = plan["pods"].as_array().expect("pods").iter();
    let pod = pods.find(|it| it["name"] == name).expect(name);
    pod["diagnosis"]["fix"].as_str().expect("a fix").to_owned()
}

/// No controller runs, so the first drain stays under way.
#[test]
fn the_pods_of_another_drain_take_room_and_stop_serving() {
    let cluster = with_scheduler();
    cluster.create([
        with_cpus(node("a"), "4"),
        asking(workload("StatefulSet", "first"), "3"),
    ]);
    wait_ready(&cluster, "first");
    cluster.create([
        with_cpus(node("b"), "4"),
        asking(workload("StatefulSet", "second"), "3"),
    ]);
    wait_ready(&cluster, "second");
    let pair = ["a", "b"].map(|it| of_operator(pod(&format!("pair-{it}")).on(it), "pair"));
    cluster.create(pair);
    cluster.create([with_cpus(node("spare"), "4")]);
    let alone = plan(&cluster, "b");
    assert_eq!(kinds(&alone, "second"), ["SoleReplica"]);
    assert!(!kinds(&alone, "pair").contains(&"AllReplicas".to_owned()));
    cluster.cli("drain b --dry-run").success();

    cluster.set_taints("a", &[DRAIN]);

    let beside = plan(&cluster, "b");
    assert!(
        kinds(&beside, "second").contains(&"NoOtherNode".to_owned()),
        "{beside:#}"
    );
    assert!(
        kinds(&beside, "pair").contains(&"AllReplicas".to_owned()),
        "{beside:#}"
    );
    assert!(kinds(&beside, "first").is_empty());
    let error = cluster.cli("drain b --dry-run").failure();
    assert!(
        error.contains("statefulset/second with no Ready pod"),
        "{error}"
    );
}

#[test]
fn an_outage_is_foretold_in_a_rollout_that_is_stuck() {
    let cluster = with_scheduler();
    cluster.create([node("a"), deployment("web", 4)]);
    let nowhere = json!({"spec": {"nodeSelector": {"no": "node"}}});
    cluster.patch("deployments/web", json!({"spec": {"template": nowhere}}));
    wait_until("the rollout to be stuck", || {
        let status = cluster.get("deployments/web")["status"].take();
        status["replicas"] == 5 && status["readyReplicas"] == 3
    });
    cluster.create([node("b")]);

    let plan = cluster.cli("plan a k:NoExecute -o json").json();

    assert_eq!(kinds(&plan, "web"), ["AllReplicas"], "{plan:#}");
}

#[test]
fn a_budget_that_guards_data_is_named_and_no_harmful_fix_is_offered() {
    let cluster = with_scheduler();
    let pair = workload("StatefulSet", "pair").set("spec.replicas", 2);
    let managed = of_operator(pod("managed").on("a").label("app", "managed"), "pg");
    cluster.create([node("a"), pair, workload("StatefulSet", "sole"), managed]);
    wait_ready(&cluster, "pair");
    wait_ready(&cluster, "sole");
    cluster.kubectl("label pod pair-0 role=primary");
    let primary = budget("pair").set("spec.selector.matchLabels.role", "primary");
    let budgets = [
        primary,
        budget("sole"),
        of_operator(budget("managed"), "pg"),
    ];
    cluster.create(budgets.map(|it| it.min_available(1)));
    cluster.create([node("b")]);

    let plan = plan(&cluster, "a");

    for (name, advice) in [
        ("pair-0", "give this pod's role to another"),
        ("sole-0", "loosen the budget"),
        ("managed", "belongs to the Database pg"),
    ] {
        assert!(
            kinds(&plan, name).contains(&"BudgetNeverOpens".to_owned()),
            "{plan:#}"
        );
        let fix = fix_for(&plan, name);
        assert!(fix.contains(advice) && !fix.contains("scale"), "{fix}");
    }
}

#[test]
fn no_autoscaler_helps_a_pod_that_names_its_node() {
    let cluster = with_scheduler();
    let label = "topology.example.com/node";
    let tied = workload("StatefulSet", "db").pod_spec("nodeSelector", json!({label: "a"}));
    let scaled = node("b").label("karpenter.sh/nodepool", "general");
    cluster.create([node("a").label(label, "a"), scaled, tied]);
    wait_ready(&cluster, "db");

    let error = cluster.cli("drain a --dry-run").failure();

    assert!(
        error.contains("statefulset/db with no Ready pod"),
        "{error}"
    );
}

#[test]
fn explain_never_advises_to_tolerate_a_failing_node() {
    let cluster = Cluster::start();
    let full = node("full").taint("node.kubernetes.io/disk-pressure:NoSchedule");
    cluster.create([
        node("a"),
        full,
        node("gpu").taint("gpu:NoSchedule"),
        pod("web").on("a"),
    ]);
    cluster.submit([deployment("api", 0)]);

    let page = cluster.cli("explain deployment/api").success();

    assert!(page.contains("To let it run on gpu"), "{page}");
    assert!(!page.contains("To let it run on full"), "{page}");
}
