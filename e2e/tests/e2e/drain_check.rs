//! The check before `drain` and `roll`: a drain that has no room is refused, and a dry run says so too.

use e2e::{Cluster, Fault, Manifest, budget, deployment, holds_for, json, node, pod, secs};

use crate::{
    drain_command::{json_lines, wait_printed},
    drains::{KEY, with_scheduler},
};

pub fn with_cpus(node: Manifest, cpus: &str) -> Manifest {
    node.set("status.allocatable.cpu", cpus)
}

pub fn asking(workload: Manifest, cpus: &str) -> Manifest {
    let app = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": cpus}}});
    workload.pod_spec("containers", json!([app]))
}

/// Two general nodes that run `web`, and one that is reserved for something else.
fn only_pool() -> Cluster {
    let cluster = with_scheduler();
    cluster.create(["a", "b"].map(|name| node(name).label("pool", "general")));
    cluster.create([node("gpu").taint("gpu:NoSchedule"), deployment("web", 2)]);
    cluster
}

#[test]
fn a_drain_of_the_only_pool_is_refused_unless_the_outage_is_allowed() {
    let cluster = only_pool();
    let _controller = cluster.controller("");
    let before = cluster.list("nodes");

    for flags in ["", "--dry-run", "--force --delete-emptydir-data"] {
        let output = cluster.cli(&format!("drain -l pool=general {flags}"));
        assert_eq!(
            output.stdout.contains("2 pods on 2 nodes"),
            flags == "--dry-run"
        );
        let error = output.failure();
        let outage = "no node was changed, since the drain would leave default/deployment/web with no Ready pod";
        assert!(
            error.contains(outage) && error.contains("--allow-outage"),
            "{error}"
        );
    }
    let output = cluster.cli("drain -l pool=general --dry-run -o json");
    let lines = json_lines(&output.stdout);
    assert!(
        lines[0]["plan"]["warnings"]
            .to_string()
            .contains("NoOtherNode")
    );
    assert_eq!(lines[1]["result"], "refused");
    cluster.cli("drain a --dry-run").success();
    assert_eq!(cluster.list("nodes"), before);

    cluster
        .cli("drain -l pool=general --allow-outage")
        .success();
    assert_eq!(cluster.fewest_ready("web"), Some(0));
}

#[test]
fn a_read_that_fails_for_a_moment_lets_no_drain_through_unchecked() {
    let cluster = only_pool();
    let _controller = cluster.controller("");
    let proxy = cluster.proxy();
    let kubeconfig = proxy.kubeconfig().path.display();
    let line = format!("drain a --kubeconfig {kubeconfig}");

    for read in [
        "list poddisruptionbudgets",
        "list persistentvolumes",
        "get replicasets",
    ] {
        let _fault = proxy.inject(read, Fault::Status(503));
        let error = cluster.cli(&line).failure();
        assert!(error.contains("can't be checked"), "{read}: {error}");
        assert!(!cluster.is_cordoned("a"));
    }

    let fault = proxy.inject("get leases", Fault::Status(503));
    let error = cluster.cli(&line).failure();
    assert!(error.contains("settings are unknown"), "{error}");
    drop(fault);

    let _fault = proxy.inject("list persistentvolumes", Fault::Status(503));
    cluster.cli(&format!("{line} --allow-outage")).success();
}

#[test]
fn without_the_permission_to_look_or_with_an_autoscaler_it_warns_and_goes_on() {
    let cluster = only_pool();
    let _controller = cluster.controller("");
    let rules = json!([
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"]},
    ]);
    let operator = cluster.user("operator", rules).path;
    let line = format!("drain a --kubeconfig {}", operator.display());
    let output = cluster.cli(&line);
    assert!(
        output.stderr.contains("grant this permission"),
        "{output:?}"
    );
    output.success();
    cluster.wait_drained("a");
    cluster.cli(&line.replace("drain", "uncordon")).success();
    assert!(cluster.condition("nodes/a", "Drained").is_null());

    cluster.kubectl("label node gpu karpenter.sh/nodepool=gpu");
    let drain = cluster.spawn_cli("drain a b");
    wait_printed(&drain, "node/a: draining");
    assert!(drain.stderr().contains("Karpenter"), "{}", drain.stderr());
}

#[test]
fn a_drain_that_would_stall_on_a_budget_is_refused_and_allow_outage_keeps_the_budget() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    cluster.create([with_cpus(node("a"), "3"), with_cpus(node("b"), "2")]);
    cluster.create([
        asking(deployment("web", 5), "1"),
        budget("web").max_unavailable(2),
    ]);

    let error = cluster.cli("drain a").failure();
    assert!(error.contains("stall on the budget default/web"), "{error}");
    let output = cluster.cli("drain b --dry-run");
    assert!(output.success().contains("warning: "));

    // One node at a time, b goes and comes back, and then a has no more room than before.
    let output = cluster.cli("roll b a --dry-run -- true");
    assert!(output.stdout.contains("2 pods on 1 node"), "{output:?}");
    let error = output.failure();
    assert!(
        error.contains("node/a") && error.contains("stall on the budget"),
        "{error}"
    );

    let drain = cluster.spawn_cli("drain a --allow-outage");
    cluster.wait_departures(2);
    wait_printed(&drain, "is Pending");
    holds_for(secs(1), "the budget is kept", || {
        cluster.departures().len() == 2
    });
}

#[test]
fn the_room_is_checked_again_when_a_nodes_turn_comes() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    cluster.create([node("b"), deployment("web", 1), node("a"), node("spare")]);
    cluster.create([pod("slow").on("a"), budget("slow").min_available(1)]);
    let drain = cluster.spawn_cli("drain a b --force");
    wait_printed(&drain, "is blocked");

    cluster.delete("nodes/spare");
    cluster.delete("poddisruptionbudgets/slow");

    let error = drain.wait().failure();
    assert!(
        error.contains("node/b was not drained") && error.contains("no Ready pod"),
        "{error}"
    );
    assert!(!cluster.has_taint("b", KEY));
}

#[test]
fn a_dry_run_of_a_roll_plans_each_step_where_the_earlier_ones_leave_the_pods() {
    let cluster = with_scheduler();
    cluster.create([node("a"), deployment("web", 3), node("b")]);

    let lines = json_lines(&cluster.cli("roll a b --dry-run -o json -- true").success());

    let plans = lines.iter().filter(|it| it["event"] == "plan");
    let pods = plans.map(|it| {
        json!([
            it["plan"]["nodes"],
            it["plan"]["pods"].as_array().map(Vec::len)
        ])
    });
    assert_eq!(Vec::from_iter(pods), [json!([["a"], 3]), json!([["b"], 3])]);
}
