//! `cordon`, `uncordon` and `release`, and the bad input of all the commands that change nodes.

use std::time::Instant;

use e2e::{Cluster, binary, holds_for, json, node, program, secs, wait_until};

use crate::{
    drains::{DRAIN, KEY, UNELECTED},
    holds::fleet,
};

#[test]
fn a_cordon_says_who_and_why_and_is_lifted_when_its_time_is_up() {
    let cluster = Cluster::start();
    cluster.create([node("a").label("rack", "7"), node("b")]);
    let before = cluster.contents("a");
    let start = Instant::now();

    let lasting = cluster.cli("cordon b --reason 'disk errors'");
    let timed = cluster.cli("cordon -l rack=7 --for 3s");

    assert_eq!(lasting.stderr, "");
    assert_eq!(lasting.success(), "node/b cordoned\n");
    assert!(timed.stderr.contains("no controller is running"));
    assert!(timed.success().starts_with("node/a cordoned until 20"));
    let user = cluster.kubectl("auth whoami -o jsonpath={.status.userInfo.username}");
    assert_eq!(
        cluster.cli("cordon b").success(),
        format!("node/b already cordoned by {user}: disk errors\n")
    );

    let _controller = cluster.controller("");
    cluster.wait_restored("a", &before);
    assert!(start.elapsed() >= secs(3));
    assert!(cluster.wait_event("nodes/a", "Uncordoned").contains("time"));
    assert!(cluster.is_cordoned("b"));

    let lines = "node/a already uncordoned\nnode/b uncordoned\n";
    assert_eq!(cluster.cli("uncordon a node/b").success(), lines);
    assert!(!cluster.is_cordoned("b") && cluster.note("b", "cordon").is_null());
}

#[test]
fn a_timed_cordon_never_ends_someone_elses() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let names = ["by-kubectl", "by-colleague", "garbled", "mine"];
    cluster.create(names.map(node));
    let colleague = cluster.controller_account().path.display();
    cluster.kubectl("cordon by-kubectl");
    let theirs = format!("cordon by-colleague garbled --kubeconfig {colleague}");
    cluster.cli(&theirs).success();
    cluster.kubectl("annotate node garbled --overwrite taint-evictor/cordon=oops");
    cluster.cli("cordon mine --reason first").success();

    let output = cluster.cli("cordon --all --for 1s");

    assert_eq!(output.stderr.matches("someone else's cordon").count(), 3);
    assert_eq!(output.success().matches("already cordoned").count(), 3);
    wait_until("my own to be lifted", || !cluster.is_cordoned("mine"));
    holds_for(secs(1), "the others stay", || {
        names[..3].iter().all(|name| cluster.is_cordoned(name))
    });
}

#[test]
fn uncordon_lifts_the_drain_taint_alone_and_is_not_fought() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("--force-after=spot=1h");
    cluster.create([node("a")]);
    let taints = format!("{DRAIN} spot:NoSchedule theirs=1:NoSchedule");
    cluster.kubectl(&format!("taint node a {taints}"));
    cluster.wait_cordoned("a");

    let rehearsal = cluster.cli("uncordon a --dry-run").success();
    assert_eq!(rehearsal, "node/a uncordoned (dry run)\n");
    assert!(cluster.is_cordoned("a") && cluster.has_taint("a", KEY));
    let output = cluster.cli("uncordon a");

    assert!(
        output
            .stderr
            .contains("`kubectl taint node a spot:NoSchedule-`")
    );
    output.success();
    holds_for(secs(2), "a is uncordoned", || !cluster.is_cordoned("a"));
    let kept = [KEY, "spot", "theirs"].map(|key| cluster.has_taint("a", key));
    assert_eq!(kept, [false, true, true]);
}

#[test]
fn uncordon_says_whose_cordon_it_lifts_and_removes_drained_first() {
    let cluster = Cluster::start();
    let controller = cluster.controller(UNELECTED);
    cluster.create([node("a")]);
    let colleague = cluster.controller_account().path.display();
    let theirs = format!("cordon a --reason 'bad memory' --kubeconfig {colleague}");
    cluster.cli(&theirs).success();
    cluster.cli("drain a").success();
    cluster.wait_drained("a");
    controller.terminate();
    let fields = r#"{.spec.unschedulable}/{.status.conditions[?(@.type=="Drained")].status}{"\n"}"#;
    let line = format!("get node a --watch -o 'jsonpath={fields}'");
    let versions = (cluster.sandbox()).spawn(&mut cluster.command(program("kubectl"), &line));
    wait_until("the watch", || versions.stdout().contains("true/True"));

    let printed = cluster.cli("uncordon a").success();

    let by = "node/a uncordoned; it was cordoned by system:serviceaccount:";
    assert!(
        printed.starts_with(by) && printed.ends_with(": bad memory\n"),
        "{printed}"
    );
    wait_until("the uncordon", || versions.stdout().ends_with("\n/\n"));
    assert!(versions.stdout().lines().all(|it| it != "/True"));
}

#[test]
fn release_lets_a_held_taint_proceed_on_the_nodes_given_or_on_all() {
    let (cluster, _) = fleet(6, |pod| pod);
    cluster.kubectl("taint nodes --all gpu=true:NoExecute");
    let controller = cluster.controller(UNELECTED);
    wait_until("the hold to be recorded", || {
        (0..6).all(|n| cluster.note(&format!("n{n}"), "clocks")["taints"][0]["hold"] == "held")
    });

    let error = cluster.cli("release gpus").failure();
    assert!(error.contains("the held keys are: gpu"), "{error}");
    let rehearsal = cluster.cli("release gpu --dry-run").success();
    assert_eq!(rehearsal.matches(" released (dry run)\n").count(), 6);

    assert_eq!(
        cluster.cli("release gpu n0").success(),
        "node/n0 released\n"
    );
    assert!(cluster.wait_left("n0").was_evicted());
    cluster.wait_event("nodes/n0", "TaintReleased");
    cluster.assert_stay(&["n1", "n2", "n3", "n4", "n5"], secs(1));

    controller.terminate();
    let output = cluster.cli("release gpu");
    assert!(output.stderr.contains("no controller is running"));
    assert_eq!(output.success().matches(" released\n").count(), 5);
    let controller = cluster.controller(UNELECTED);
    cluster.wait_departures(6);
    assert_eq!(controller.metric("nodes_held"), 0.0);
}

#[test]
fn bad_input_gets_a_clear_error_before_any_node_is_changed() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("worker-1"), node("worker-2")]);
    cluster.kubectl("cordon worker-2");
    cluster.wait_cordoned("worker-2");
    let before = cluster.list("nodes");
    let refused = |line: &str, cause: &str| {
        let output = cluster.cli(line);
        assert_eq!(output.stdout, "", "{line}");
        let error = output.failure();
        assert_eq!(error.lines().count(), 1, "{line}: {error}");
        assert!(error.contains(cause), "{line}: {error}");
    };

    for command in ["cordon", "uncordon", "drain", "release gpu"] {
        let line = |rest: &str| format!("{command} {rest}");
        refused(&line("worker-1 worker-2 absent"), "no node \"absent\"");
        refused(&line("-l pool=none"), "no node matches");
        refused(&line("-l ''"), "write key=value");
        refused(&line("worker-1 -l pool=old"), "not both");
    }
    refused("drain", "no node is named");
    refused("cordon worker-1 --for 2", "with a unit");
    refused("cordon worker-1 --for 0s", "leave --for out");
    refused("drain worker-1 --timeout soon", "with a unit");
    refused("drain worker-1 --max-parallel 0", "from 1 up");
    refused("release gpu=true:NoExecute", "only the taint's key");
    refused("release gpu", "gpu is not held");
    let reads = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]}]);
    let reader = cluster.user("reader", reads).path;
    let as_reader = format!("cordon worker-1 --kubeconfig {}", reader.display());
    refused(&as_reader, "grant this permission");
    assert_eq!(
        cluster.cli("cordon worker-1 --dry-run").success(),
        "node/worker-1 cordoned (dry run)\n"
    );

    assert_eq!(cluster.list("nodes"), before);
}

#[test]
fn a_reason_is_only_ever_text() {
    let cluster = Cluster::start();
    cluster.create([node("a")]);
    let reason = "\x1b[2J\nnode/b drained\u{202e} \",\"until\":\"2000-01-01T00:00:00Z\" $(id) né";
    let mut cordon = cluster.command(binary(), "cordon a --reason");

    cluster.sandbox().spawn(cordon.arg(reason)).wait().success();

    let note = cluster.note("a", "cordon");
    assert_eq!(note["reason"], reason);
    assert!(note["until"].is_null());
    let printed = cluster.cli("cordon a").success();
    assert_eq!(printed.lines().count(), 1, "{printed}");
    assert!(!printed.contains(['\x1b', '\u{202e}']) && printed.ends_with("$(id) né\n"));
}
