//! `taint-evictor drain`: its order, what it refuses, what it prints, and how it is stopped.

use e2e::{
    Cluster, Fault, Manifest, Output, Process, Signal, Value, budget, deployment, holds_for, json,
    node, pod, secs, wait_until,
};

use crate::{
    drains::{DRAIN, KEY, UNELECTED, clinging, owned_by, with_scheduler},
    holds::fleet,
};

fn replica(name: &str) -> Manifest {
    owned_by("ReplicaSet", pod(name))
}

/// Nodes, each with a pod of its own name that a budget of that name holds.
pub fn blocked(cluster: &Cluster, names: &[&str]) {
    cluster.create(names.iter().map(|name| node(name).label("pool", "old")));
    cluster.create(names.iter().map(|name| replica(name).on(name)));
    cluster.create(names.iter().map(|name| budget(name).min_available(1)));
}

pub fn json_lines(output: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).expect("a line of JSON");
    output.lines().map(parse).collect()
}

#[track_caller]
pub fn wait_printed(process: &Process, text: &str) {
    wait_until(&format!("{text:?} to be printed"), || {
        process.assert_running();
        process.stdout().contains(text)
    });
}

#[test]
fn drain_cordons_every_node_and_then_drains_no_more_at_once_than_it_may() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("--drain-taint=example.com/retire");
    let names = ["a", "b", "c"];
    blocked(&cluster, &names);
    cluster.create([node("other")]);
    let before = cluster.contents("a");
    let tainted = || names.map(|name| cluster.has_taint(name, "example.com/retire"));

    let drain = cluster.spawn_cli("drain -l pool=old --max-parallel 2 --ignore-daemonsets=true");

    wait_printed(
        &drain,
        "node/b: default/b is blocked by the budget default/b",
    );
    assert!(names.iter().all(|name| cluster.is_cordoned(name)));
    holds_for(secs(1), "c waits", || tainted() == [true, true, false]);

    cluster.delete("poddisruptionbudgets/b");
    wait_printed(&drain, "node/c: default/c is blocked");
    assert!(cluster.get("pods/b").is_null());
    cluster.kubectl("delete pdb a c");

    let output = drain.wait();
    let is_warning = |line: &str| line.starts_with("warning: default/") && line.contains("budget");
    assert!(output.stderr.lines().any(is_warning), "{output:?}");
    let printed = output.success();
    let opening = "node/a cordoned\nnode/b cordoned\nnode/c cordoned\n\
                   node/a: draining, with 1 pod to leave\n";
    assert!(printed.starts_with(opening), "{printed}");
    assert!(printed.contains("node/b: default/b is gone\nnode/b drained\n"));
    assert_eq!(printed.matches("default/a is blocked").count(), 1);
    assert!(!printed.contains('\x1b'));
    assert!(cluster.list("pods").is_empty() && !cluster.is_cordoned("other"));

    assert_eq!(cluster.cli("uncordon a").success(), "node/a uncordoned\n");
    cluster.wait_restored("a", &before);
}

#[test]
fn drain_changes_nothing_that_would_lose_a_pod_or_its_data_unless_told_to() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let scratch = |pod: Manifest| pod.pod_spec("volumes", json!([{"name": "tmp", "emptyDir": {}}]));
    cluster.create([
        node("a"),
        node("b"),
        replica("web").on("a"),
        scratch(owned_by("DaemonSet", pod("agent"))).on("a"),
        scratch(pod("tolerant")).tolerate(KEY).on("a"),
        pod("bare").on("b"),
        scratch(replica("cache")).on("b"),
    ]);
    let before = cluster.list("nodes");

    for (flags, bare, cache) in [
        ("", true, true),
        ("--dry-run", true, true),
        ("--force", false, true),
        ("--delete-emptydir-data", true, false),
    ] {
        let error = cluster.cli(&format!("drain a b {flags}")).failure();
        let names = |text: &str| error.contains(text);
        assert_eq!(
            names("(default/bare; allow it with --force)"),
            bare,
            "{error}"
        );
        let data = "(default/cache; allow it with --delete-emptydir-data)";
        assert_eq!(names(data), cache, "{error}");
    }
    let allowed = "drain a b --force --delete-emptydir-data";
    let printed = cluster.cli(&format!("{allowed} --dry-run")).success();
    let (plan, changes) = printed.split_at(printed.find("node/a cordoned").unwrap());
    assert!(plan.contains("5 pods on 2 nodes"), "{plan}");
    assert_eq!(
        changes,
        "node/a cordoned (dry run)\nnode/b cordoned (dry run)\n\
         node/a drained of 1 pod (dry run)\nnode/b drained of 2 pods (dry run)\n"
    );
    assert_eq!(cluster.list("nodes"), before);

    cluster.cli(allowed).success();
    assert_eq!(cluster.list("pods").len(), 2);
    cluster.assert_stay(&["agent", "tolerant"], secs(0));
}

#[test]
fn after_ctrl_c_or_a_timeout_the_node_goes_on_draining_and_the_command_resumes() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    blocked(&cluster, &["a", "b"]);
    let drain = cluster.spawn_cli("drain a b --context e2e --force");
    wait_printed(&drain, "is blocked");

    drain.signal(Signal::INT);

    let output = drain.wait();
    assert_eq!(output.status.code(), Some(130));
    let advice = output.stderr.split_inclusive('\n');
    assert_eq!(
        String::from_iter(advice.skip_while(|it| it.starts_with("warning: "))),
        "node/a goes on draining\nnode/b has yet to start\n\
         To resume: taint-evictor drain a b --context=\"e2e\" --force\n\
         To cancel: taint-evictor uncordon a b --context=\"e2e\"\n"
    );
    cluster.delete("poddisruptionbudgets/a");
    cluster.wait_drained("a");
    assert!(cluster.is_cordoned("b") && !cluster.has_taint("b", KEY));

    let output = cluster.cli("drain a b --timeout 5s");
    let (progress, timeout) = output.stdout.rsplit_once("\ndefault/b: ").unwrap();
    assert!(
        progress.contains("node/b: default/b: the budget default/b"),
        "{progress}"
    );
    assert!(
        timeout.starts_with("the budget default/b") && timeout.contains("fix: "),
        "{timeout}"
    );
    let error = output.failure();
    assert!(error.contains("timed out after 5s") && error.contains("To resume"));

    cluster.delete("poddisruptionbudgets/b");
    let printed = cluster.cli("drain a b").success();
    assert!(printed.ends_with("node/b drained\n"), "{printed}");
    assert!(cluster.list("pods").is_empty());
}

#[test]
fn uncordon_cancels_a_drain_that_is_under_way_or_has_yet_to_start() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    blocked(&cluster, &["a", "b"]);
    let before = cluster.contents("a");
    let drain = cluster.spawn_cli("drain a b");
    wait_printed(&drain, "is blocked");

    cluster.cli("uncordon a").success();

    let error = drain.wait().failure();
    assert!(error.contains("node/a was cancelled"), "{error}");
    cluster.wait_restored("a", &before);

    let drain = cluster.spawn_cli("drain b a");
    wait_printed(&drain, "is blocked");
    cluster.cli("uncordon a").success();
    cluster.kubectl("delete pdb a b");

    let error = drain.wait().failure();
    assert!(error.contains("uncordoned before its turn"), "{error}");
    cluster.assert_stay(&["a"], secs(1));
    cluster.wait_restored("a", &before);
}

#[test]
fn a_pod_that_arrives_before_its_nodes_turn_is_not_lost_and_a_deleted_node_is_done() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    blocked(&cluster, &["a", "b"]);
    let drain = cluster.spawn_cli("drain a b");
    wait_printed(&drain, "is blocked");

    cluster.create([pod("debug").on("b")]);
    cluster.delete("nodes/a");

    let output = drain.wait();
    assert!(output.stdout.ends_with("node/a was deleted\n"));
    let error = output.failure();
    assert!(error.contains("node/b was not drained") && error.contains("default/debug"));
    assert!(!cluster.has_taint("b", KEY));
}

#[test]
fn with_no_controller_drain_warns_and_does_not_trust_an_earlier_drained() {
    let cluster = Cluster::start();
    let controller = cluster.controller(UNELECTED);
    cluster.create([node("a")]);
    cluster.kubectl(&format!("taint node a {DRAIN}"));
    cluster.wait_drained("a");
    controller.terminate();
    cluster.kubectl(&format!("taint node a {KEY}-"));
    cluster.create([replica("web").on("a")]);

    let drain = cluster.spawn_cli("drain a");

    wait_printed(&drain, "node/a: default/web is due");
    assert!(drain.stderr().contains("no controller is running"));
    assert_eq!(cluster.condition("nodes/a", "Drained")["status"], "True");
    holds_for(secs(2), "the command waits", || drain.is_running());

    let _controller = cluster.controller(UNELECTED);
    drain.wait().success();
    assert!(cluster.get("pods/web").is_null());
}

#[test]
fn drain_ends_beside_a_replacement_that_came_back_and_names_it() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    cluster.create([node("a"), clinging("web")]);
    cluster.create([replica("timed").on("a").tolerate_for(KEY, 600)]);

    let drain = cluster.spawn_cli("drain a");
    wait_printed(&drain, "default/timed leaves in ");
    cluster.set_toleration_seconds("timed", 3);

    let output = drain.wait();
    assert!(
        output
            .stderr
            .contains("placed on the node during the drain")
    );
    assert_eq!(
        output.success().matches("default/timed leaves in ").count(),
        1
    );
    assert_eq!(cluster.departures().len(), 2);
}

#[test]
fn draining_every_node_at_once_is_not_held() {
    let (cluster, _) = fleet(6, |pod| owned_by("ReplicaSet", pod));
    let controller = cluster.controller("");

    cluster.cli("drain --all --max-parallel 6").success();

    assert!(cluster.list("pods").is_empty());
    assert!(!controller.stderr().contains("TaintHeld"));
}

#[test]
fn drain_outlasts_an_outage_and_a_write_that_overtakes_its_own() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let proxy = cluster.proxy();
    blocked(&cluster, &["a"]);
    cluster.kubectl("cordon a");
    cluster.wait_cordoned("a");
    let delay = proxy.inject("patch nodes a", Fault::Delay);
    let kubeconfig = proxy.kubeconfig().path.display();
    let drain = cluster.spawn_cli(&format!("drain a --kubeconfig {kubeconfig}"));

    delay.wait_hits(1);
    cluster.kubectl("taint node a theirs:NoSchedule");
    drop(delay);
    wait_printed(&drain, "is blocked");
    assert!(cluster.has_taint("a", "theirs"));

    let outage = proxy.inject("get nodes a", Fault::Status(503));
    outage.wait_hits(3);
    cluster.delete("poddisruptionbudgets/a");
    drop(outage);

    let output = drain.wait();
    assert_eq!(output.stderr.matches("; retrying").count(), 1);
    assert!(output.success().ends_with("node/a drained\n"));
}

#[test]
fn json_has_a_line_for_each_change_and_a_last_one_with_the_result() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    blocked(&cluster, &["a"]);
    cluster.create([node("b"), pod("bare").on("b")]);
    cluster.create([replica("tolerant").tolerate(KEY).on("a")]);
    let result = |output: Output| {
        let last = json_lines(&output.stdout).pop().unwrap();
        (last["result"].clone(), output.status.code())
    };
    for (line, expected) in [
        ("absent", "failed"),
        ("b", "refused"),
        ("a --timeout 1s", "timedOut"),
    ] {
        let output = cluster.cli(&format!("drain -o json {line}"));
        assert_eq!(result(output), (json!(expected), Some(1)));
    }
    let drain = cluster.spawn_cli("drain a -o json");
    wait_printed(&drain, "is blocked");
    cluster.cli("uncordon a").success();
    assert_eq!(result(drain.wait()), (json!("cancelled"), Some(1)));

    let drain = cluster.spawn_cli("drain a -o json");
    wait_printed(&drain, "is blocked");
    cluster.delete("poddisruptionbudgets/a");

    let mut lines = json_lines(&drain.wait().success());
    assert_eq!(lines.pop().unwrap()["result"], "drained");
    lines.retain(|it| it["event"] != "podWaits" && it["event"] != "blocked");
    let changes = lines
        .iter()
        .map(|it| json!([it["event"], it["node"], it["pod"]]));
    let expected = json!([
        ["cordoned", "a", null],
        ["draining", "a", null],
        ["podGone", "a", "default/a"],
        ["podStays", "a", "default/tolerant"],
        ["drained", "a", null],
    ]);
    assert_eq!(Value::from_iter(changes), expected);
}

#[test]
fn drain_makes_a_cordon_that_would_lift_by_itself_the_users_own() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let names = ["timed", "tainted"];
    cluster.create(names.map(node));
    cluster.cli("cordon timed --for 1h").success();
    cluster.kubectl(&format!("taint node tainted {DRAIN}"));
    cluster.wait_cordoned("tainted");

    cluster.cli("drain --all --reason 'new disks'").success();

    for name in names {
        let note = cluster.note(name, "cordon");
        let found = json!([note["owner"], note["reason"], note["until"]]);
        assert_eq!(found, json!(["user", "new disks", null]));
        cluster.wait_cordoned(name);
    }
    cluster.kubectl(&format!("taint nodes --all {KEY}-"));
    holds_for(secs(1), "the cordons stay", || {
        names.iter().all(|name| cluster.is_cordoned(name))
    });
}

#[test]
fn an_empty_node_waits_for_the_taint_to_settle_only_while_a_pod_is_being_scheduled() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("--settle=1h");
    cluster.create([node("a"), node("b")]);

    cluster.cli("drain a").success();

    cluster.create([replica("unbound")]);
    let error = cluster.cli("drain b --timeout 1s").failure();
    assert!(error.contains("timed out"), "{error}");
}

#[test]
fn drain_names_what_is_replaced_first_or_waited_for_or_stays_and_heeds_safe_to_evict() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    let scratch = |pod: Manifest| pod.pod_spec("volumes", json!([{"name": "tmp", "emptyDir": {}}]));
    cluster.create([node("a"), deployment("sole", 1), node("b")]);
    let pods = [
        scratch(replica("safe")).annotate(SAFE, "true"),
        scratch(replica("listed")).annotate(&format!("{SAFE}-local-volumes"), "tmp"),
        replica("unsafe").annotate(SAFE, "false"),
        replica("skipped").label("cluster.x-k8s.io/drain", "skip"),
        replica("busy").annotate("karpenter.sh/do-not-disrupt", "true"),
    ];
    cluster.create(pods.map(|pod| pod.on("a")));

    let drain = cluster.spawn_cli("drain a");

    wait_printed(&drain, "is replaced first");
    wait_printed(&drain, "karpenter.sh/do-not-disrupt");
    cluster.wait_departures(4);
    cluster.delete("pods/busy");
    let output = drain.wait();
    let warns = |pod: &str, words: &str| {
        let mut lines = output.stderr.lines();
        lines.any(|it| it.contains(pod) && it.contains(words))
    };
    assert!(
        warns("default/unsafe", SAFE) && warns("default/skipped", "stays"),
        "{output:?}"
    );
    assert!(!output.success().contains("default/busy is due"));
    assert_eq!(cluster.fewest_ready("sole"), Some(1));
}
