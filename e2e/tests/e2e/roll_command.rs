//! `taint-evictor roll`: a whole pool with no outage, what it puts back, and how it stops and resumes.

use std::fs;

use e2e::{
    Cluster, Fault, Options, Process, Signal, Value, budget, deployment, holds_for, json, millis,
    node, secs, wait_for, wait_until, workload,
};

use crate::{
    drain_check::{asking, with_cpus},
    drain_command::{blocked, json_lines, wait_printed},
    drains::{KEY, with_scheduler},
};

const ZONE: &str = "topology.kubernetes.io/zone";

/// A command that logs its node, and then runs for as long as the file `hold-NODE` exists. It fails
/// if the file `fail-NODE` exists.
const SCRIPT: &str = "sh -c 'echo $NODE >> log; \
    while [ -e hold-$NODE ]; do sleep 0.05; done; [ ! -e fail-$NODE ]'";

fn roll(cluster: &Cluster, flags: &str) -> Process {
    cluster.spawn_cli(&format!("roll {flags} -- {SCRIPT}"))
}

/// The nodes for which [`SCRIPT`] has started, in order.
fn log(cluster: &Cluster) -> String {
    let log = fs::read_to_string(cluster.sandbox().folder().join("log"));
    log.unwrap_or_default().trim().replace('\n', " ")
}

#[track_caller]
fn wait_log(cluster: &Cluster, nodes: &str) {
    wait_until(&format!("the command to run for {nodes}"), || {
        log(cluster) == nodes
    });
}

fn remove(cluster: &Cluster, file: &str) {
    fs::remove_file(cluster.sandbox().folder().join(file)).expect("the file");
}

fn set_boot_id(cluster: &Cluster, node: &str, id: &str) {
    let patch = json!({"status": {"nodeInfo": {"bootID": id}}});
    cluster.patch(&format!("nodes/{node}/status"), patch);
}

fn is_drained(cluster: &Cluster, node: &str) -> bool {
    cluster.is_cordoned(node) && cluster.has_taint(node, KEY)
}

/// Eight nodes in two zones, with 59 of their 84 CPUs taken.
fn busy_pool() -> Cluster {
    let cluster = Options {
        scheduler: true,
        ready_after: millis(200),
        ..Options::default()
    }
    .start();
    let member = |n: usize| node(&format!("n{n}")).label(ZONE, ["east", "west"][n % 2]);
    cluster.create((0..8).map(|n| with_cpus(member(n), "10500m").label("pool", "general")));
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor", "labelSelector": {"matchLabels": {"app": "spread"}},
    }]);
    let database = workload("StatefulSet", "db").set("spec.replicas", 3);
    cluster.create([
        asking(deployment("web", 18), "2"),
        asking(deployment("api", 6), "2"),
        asking(deployment("sole", 1), "2"),
        asking(deployment("guarded", 1), "2"),
        asking(deployment("spread", 4), "100m").pod_spec("topologySpreadConstraints", spread),
        asking(database, "2"),
    ]);
    wait_until("the database", || {
        cluster.get("statefulsets/db")["status"]["readyReplicas"] == 3
    });
    cluster.create([
        budget("web").max_unavailable(6),
        budget("guarded").min_available(1),
        budget("db").max_unavailable(1),
    ]);
    cluster
}

/// The most nodes that were in progress at once, and the zones in the order that they were entered.
fn shape(lines: &[Value]) -> (usize, Vec<usize>) {
    let (mut in_progress, mut most, mut zones) = (Vec::<usize>::new(), 0, Vec::new());
    for line in lines {
        let number = || {
            line["node"].as_str().expect("a node")[1..]
                .parse::<usize>()
                .expect("a number")
        };
        if line["event"] == "cordoned" {
            assert!(in_progress.iter().all(|it| it % 2 == number() % 2));
            in_progress.push(number());
            most = most.max(in_progress.len());
            zones.push(number() % 2);
        } else if line["event"] == "rolled" {
            in_progress.retain(|it| *it != number());
        }
    }
    zones.dedup();
    (most, zones)
}

#[test]
fn a_busy_pool_is_rolled_two_nodes_at_a_time_with_no_outage() {
    let cluster = busy_pool();
    let _controller = cluster.controller("");
    let flags = "-l pool=general --max-parallel 2 -o json";
    let before = cluster.list("nodes");
    let plan = json_lines(
        &roll(&cluster, &format!("{flags} --dry-run"))
            .wait()
            .success(),
    );
    assert_eq!(plan.iter().filter(|it| it["event"] == "plan").count(), 4);
    assert_eq!(
        (cluster.list("nodes"), log(&cluster)),
        (before, String::new())
    );

    let count_pods = "kubectl get pods --field-selector spec.nodeName=$NODE -o name | wc -l";
    let output = cluster.cli(&format!("roll {flags} -- sh -c '{count_pods}'"));

    let lines = json_lines(&output.success());
    let printed = lines.iter().filter(|it| it["event"] == "commandOutput");
    assert_eq!(Vec::from_iter(printed.map(|it| &it["message"])), ["0"; 8]);
    assert_eq!(shape(&lines), (2, vec![0, 1]));
    for (app, fewest) in [
        ("web", 12),
        ("api", 1),
        ("sole", 1),
        ("guarded", 1),
        ("spread", 1),
        ("db", 2),
    ] {
        let ready = cluster.fewest_ready(app);
        assert!(ready >= Some(fewest), "{app} fell to {ready:?}");
    }
    let [.., summary, result] = &lines[..] else {
        panic!("too few lines");
    };
    assert_eq!(result["result"], "rolled");
    assert!(summary.to_string().contains("default/statefulset/db"));
    for node in summary["summary"]["nodes"].as_array().unwrap() {
        assert_eq!(node["state"], "rolled");
        assert!(!cluster.is_cordoned(node["name"].as_str().unwrap()));
    }
}

#[test]
fn each_node_gets_back_the_cordon_that_it_had_or_lacked() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let names = ["by-kubectl", "draining", "faulty", "plain", "timed"];
    cluster.create(names.map(node));
    cluster.create([node("revised")]);
    cluster.kubectl("cordon by-kubectl");
    cluster.cli("drain draining").success();
    cluster.cli("cordon faulty --reason 'bad memory'").success();
    cluster
        .cli("cordon timed --reason later --for 1h")
        .success();
    let state = |name: &str| {
        let reason = cluster.note(name, "cordon");
        (
            cluster.is_cordoned(name),
            cluster.has_taint(name, KEY),
            reason,
        )
    };
    let before = names.map(state);
    cluster.sandbox().write("hold-revised", "");

    let rolling = roll(&cluster, "--all --max-parallel 6 --reason patching");
    wait_printed(&rolling, "node/revised: running sh");
    assert_eq!(cluster.note("revised", "cordon")["reason"], "patching");
    cluster
        .cli("cordon revised --reason 'disk errors'")
        .success();
    remove(&cluster, "hold-revised");

    let printed = rolling.wait().success();
    assert!(printed.contains("node/plain uncordoned\n"), "{printed}");
    wait_until("the nodes to be as they were", || {
        names.map(state) == before
    });
    assert!(cluster.is_cordoned("revised") && !cluster.has_taint("revised", KEY));
    assert_eq!(cluster.note("revised", "cordon")["reason"], "disk errors");
}

#[test]
fn a_cordon_that_is_made_during_the_roll_stays_whoever_makes_it() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create(["a", "b"].map(node));
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let colleague = cluster.user("colleague", rules).path;
    cluster.sandbox().write("hold-a", "");
    cluster.sandbox().write("hold-b", "");
    let rolling = roll(&cluster, "a b --max-parallel 2");
    wait_until("both commands to run", || log(&cluster).len() == 3);

    let as_colleague = format!("--kubeconfig {}", colleague.display());
    let line = format!("cordon a --reason 'bad memory' {as_colleague}");
    cluster.cli(&line).success();
    cluster.cli("cordon b").success();
    remove(&cluster, "hold-a");
    remove(&cluster, "hold-b");

    rolling.wait().success();
    assert!(cluster.is_cordoned("a") && cluster.is_cordoned("b"));
    assert_eq!(cluster.note("a", "cordon")["reason"], "bad memory");
}

#[test]
fn a_failing_command_or_a_node_that_stays_away_stops_the_round_and_it_resumes() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create(["a", "b", "c"].map(node));
    cluster.sandbox().write("fail-b", "");

    let error = roll(&cluster, "--all --id one").wait().failure();

    assert!(
        error.contains("node/b: the command ended with exit status: 1"),
        "{error}"
    );
    assert!(
        error.contains("node/b is unfinished: it is drained, and the command has not succeeded")
    );
    assert!(!cluster.is_cordoned("a") && is_drained(&cluster, "b") && !cluster.is_cordoned("c"));
    remove(&cluster, "fail-b");
    let printed = roll(&cluster, "--all --id one").wait().success();
    assert!(printed.contains("rolled earlier"), "{printed}");
    assert_eq!(log(&cluster), "a b b c");

    let error = roll(&cluster, "a --reboot").wait().failure();
    assert!(error.contains("reports no boot ID"), "{error}");
    set_boot_id(&cluster, "a", "first");
    let rebooting = "a --id two --reboot";
    let output = roll(&cluster, &format!("{rebooting} --timeout 5s -o json")).wait();
    assert_eq!(
        json_lines(&output.stdout).last().unwrap()["result"],
        "timedOut"
    );
    let error = output.failure();
    assert!(
        error.contains("waiting for it to reboot") && error.contains("has not come back"),
        "{error}"
    );

    cluster.set_ready("nodes/a", "False");
    set_boot_id(&cluster, "a", "second");
    let resumed = roll(&cluster, rebooting);
    wait_printed(&resumed, "node/a: waiting for it to be Ready");
    assert!(is_drained(&cluster, "a"));
    cluster.set_ready("nodes/a", "True");
    resumed.wait().success();
    assert_eq!(log(&cluster), "a b b c a");
    assert!(!cluster.is_cordoned("a"));
}

#[test]
fn after_ctrl_c_or_a_kill_the_round_resumes_and_no_other_roll_takes_its_node() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create(["a", "b"].map(node));
    cluster.cli("cordon a --reason 'bad memory'").success();
    cluster.sandbox().write("hold-a", "");
    let first = roll(&cluster, "--all --id one");
    wait_log(&cluster, "a");

    let error = roll(&cluster, "--all --id other").wait().failure();
    assert!(error.contains("node/a belongs to the roll one"), "{error}");
    let error = roll(&cluster, "--all --id one").wait().failure();
    assert!(
        error.contains("node/a is being rolled by another process"),
        "{error}"
    );

    first.signal(Signal::INT);
    let output = first.wait();
    assert_eq!(output.status.code(), Some(130));
    assert!(output.stderr.contains("node/a is unfinished") && output.stderr.contains("--id=one"));
    assert!(is_drained(&cluster, "a") && !cluster.is_cordoned("b"));

    let second = roll(&cluster, "--all --id one");
    wait_log(&cluster, "a a");
    assert!(!second.kill().stdout.contains("still runs"));
    assert_eq!(cluster.note("a", "roll")["phase"], "runningCommand");

    remove(&cluster, "hold-a");
    roll(&cluster, "--all --id one").wait().success();
    assert_eq!(log(&cluster), "a a a b");
    assert_eq!(cluster.note("a", "cordon")["reason"], "bad memory");
    assert!(cluster.is_cordoned("a") && !cluster.has_taint("a", KEY));
}

#[test]
fn a_deleted_node_is_no_error_and_uncordon_cancels() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create(["a", "b", "c"].map(node));
    for file in ["hold-a", "fail-a", "hold-c"] {
        cluster.sandbox().write(file, "");
    }
    let rolling = roll(&cluster, "--all");
    wait_log(&cluster, "a");

    cluster.kubectl("delete node a b");
    remove(&cluster, "hold-a");

    wait_log(&cluster, "a c");
    remove(&cluster, "hold-c");
    let printed = rolling.wait().success();
    assert!(
        printed.contains("node/a was deleted\nnode/b was deleted\n"),
        "{printed}"
    );

    cluster.sandbox().write("hold-c", "");
    cluster.cli("cordon c --reason 'bad memory'").success();
    let rolling = roll(&cluster, "c --id again");
    wait_log(&cluster, "a c c");
    let output = cluster.cli("uncordon c");
    assert!(
        output.stderr.contains(": bad memory; cordon it again"),
        "{output:?}"
    );
    output.success();
    remove(&cluster, "hold-c");
    let error = rolling.wait().failure();
    assert!(
        error.contains("the roll of node/c was cancelled"),
        "{error}"
    );
    assert!(cluster.note("c", "roll").is_null() && !cluster.is_cordoned("c"));
}

#[test]
fn the_next_node_waits_until_the_workloads_that_moved_are_available_and_there_is_room() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    let names = ["a", "b"];
    cluster.create(names.map(|name| with_cpus(node(name), "4")));
    cluster.create([asking(deployment("web", 2), "2")]);
    cluster.silence("b");
    cluster.sandbox().write("hold-b", "");

    // Both nodes at once would leave nowhere to run, so b goes after a.
    let rolling = roll(&cluster, "a b --max-parallel 2");

    wait_printed(&rolling, "node/b: waiting for the nodes in progress");
    wait_printed(
        &rolling,
        "node/a: waiting for default/deployment/web, with 1 of 2 available",
    );
    holds_for(secs(1), "b waits", || !cluster.is_cordoned("b"));
    cluster.revive("b");
    wait_log(&cluster, "a b");
    remove(&cluster, "hold-b");
    rolling.wait().success();
    assert!(cluster.fewest_ready("web") >= Some(1));
}

#[test]
fn the_command_is_checked_beforehand_and_run_as_given() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("a"), node("b"), e2e::pod("bare").on("b")]);
    for (line, cause) in [
        ("roll a", "<COMMAND>"),
        ("roll a -- ./absent.sh", "no executable \"./absent.sh\""),
        ("roll a -- 'echo hello'", "run with no shell"),
        ("roll a --id '' -- true", "letters, digits"),
        ("roll -l '' -- true", "--selector"),
        ("roll -l pool=none -- true", "no node matches"),
        ("roll a --max-parallel 0 -- true", "from 1 up"),
        ("roll a b -- true", "default/bare; allow it with --force"),
    ] {
        let error = cluster.cli(line).failure();
        assert!(error.contains(cause), "{line}: {error}");
    }
    assert!(cluster.note("a", "roll").is_null());

    let printed = cluster.cli("roll a -- echo '$NODE; *' --force").success();
    assert!(printed.contains("node/a: $NODE; * --force\n"), "{printed}");
    cluster.sandbox().write("hold", "");
    let lingering =
        "roll a -- sh -c 'printf \"caf\\351\" >&2; while [ -e hold ]; do sleep 0.05; done &'";
    assert!(
        cluster
            .cli(lingering)
            .success()
            .contains("node/a: caf\u{fffd}\n")
    );
}

#[test]
fn rounds_that_start_in_the_same_second_have_their_own_ids() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    let names = ["a", "b", "c"];
    cluster.create(names.map(node));

    for rolling in names.map(|name| roll(&cluster, name)) {
        rolling.wait().success();
    }

    let [a, b, c] = names.map(|name| cluster.note(name, "roll")["id"].clone());
    assert!(a != b && b != c && a != c, "{a}, {b} and {c}");
}

#[test]
fn what_the_command_started_is_ended_with_it() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("a")]);
    let child = "trap 'echo ended >> log; exit' TERM; echo started >> log; \
        while [ -e child.sh ]; do sleep 0.05; done";
    cluster.sandbox().write("child.sh", child);
    let rolling = cluster.spawn_cli("roll a -- sh -c 'sh child.sh; echo went on >> log'");
    wait_log(&cluster, "started");

    assert_eq!(rolling.terminate().status.code(), Some(143));

    assert_eq!(log(&cluster), "started ended");
}

#[test]
fn a_command_that_wants_the_terminal_fails_and_no_node_starts_while_it_ends() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create(["a", "b", "c"].map(node));
    // The signal is the one with which a terminal stops a reader that is in the background.
    let script = "hold() { while [ -e hold-$NODE ]; do sleep 0.05; done; }
        [ $NODE = a ] || { hold; exit; }
        trap 'echo ending >> log; hold; exit' TERM
        kill -TTIN $$";
    cluster.sandbox().write("patch.sh", script);
    for file in ["hold-a", "hold-b"] {
        cluster.sandbox().write(file, "");
    }
    let proxy = cluster.proxy();
    let delay = proxy.inject("patch nodes a", Fault::Delay);
    let kubeconfig = proxy.kubeconfig().path.display();
    let line = format!("roll --all --max-parallel 2 --kubeconfig {kubeconfig} -- sh patch.sh");
    let rolling = cluster.spawn_cli(&line);
    wait_printed(&rolling, "node/b: running sh");
    drop(delay);
    wait_log(&cluster, "ending");

    remove(&cluster, "hold-b");
    wait_until("b", || rolling.stdout().contains("node/b rolled"));
    holds_for(secs(1), "c waits", || cluster.note("c", "roll").is_null());
    remove(&cluster, "hold-a");

    let error = rolling.wait().failure();
    assert!(error.contains("tried to use the terminal"), "{error}");
    assert!(cluster.note("c", "roll").is_null());
}

#[test]
fn a_node_that_is_registered_again_during_its_drain_counts_as_deleted() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    blocked(&cluster, &["a"]);
    let rolling = roll(&cluster, "a");
    wait_printed(&rolling, "is blocked");

    rolling.pause();
    cluster.delete("nodes/a");
    cluster.create([node("a")]);
    rolling.resume();

    let printed = rolling.wait().success();
    assert!(printed.contains("node/a was deleted\n"), "{printed}");
    assert!(log(&cluster).is_empty() && !cluster.is_cordoned("a"));
}

#[test]
fn a_node_is_named_as_unfinished_whenever_it_has_the_annotation() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("a")]);
    let proxy = cluster.proxy();
    let kubeconfig = proxy.kubeconfig().path.display();
    let flags = format!("a --id one --kubeconfig {kubeconfig}");

    // The node is taken, and the signal comes before the answer.
    let delay = proxy.inject("patch nodes a", Fault::Delay);
    let rolling = roll(&cluster, &flags);
    delay.wait_hits(1);
    rolling.pause();
    drop(delay);
    wait_until("the claim", || !cluster.note("a", "roll").is_null());
    rolling.signal(Signal::INT);
    rolling.resume();
    let error = rolling.wait().failure();
    assert!(error.contains("node/a is unfinished"), "{error}");

    // A later run can't take it.
    let _refusal = proxy.inject("patch nodes a", Fault::Status(403));
    let error = roll(&cluster, &flags).wait().failure();
    assert!(error.contains("node/a is unfinished"), "{error}");
}

#[test]
fn a_roll_and_a_drain_outlast_the_api_server_between_their_steps() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("a")]);
    let proxy = cluster.proxy();
    let kubeconfig = proxy.kubeconfig().path.display();
    cluster.sandbox().write("hold-a", "");
    let rolling = roll(&cluster, &format!("a --kubeconfig {kubeconfig}"));
    wait_log(&cluster, "a");

    let outage = proxy.inject("patch nodes a", Fault::Status(503));
    remove(&cluster, "hold-a");
    outage.wait_hits(3);
    drop(outage);
    rolling.wait().success();
    assert!(log(&cluster) == "a" && !cluster.is_cordoned("a"));

    let outage = proxy.inject("patch nodes a", Fault::Status(503));
    let draining = cluster.spawn_cli(&format!("drain a --kubeconfig {kubeconfig}"));
    outage.wait_hits(3);
    drop(outage);
    draining.wait().success();
    assert!(is_drained(&cluster, "a"));
}

#[test]
fn a_dry_run_plans_each_step_after_the_earlier_ones_and_splits_a_group_that_lacks_room() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    cluster.create([with_cpus(node("a"), "4"), asking(deployment("web", 2), "2")]);
    cluster.create([with_cpus(node("b"), "4")]);
    let steps = |output: &str| {
        let plans = json_lines(output)
            .into_iter()
            .filter(|it| it["event"] == "plan");
        let step = |it: Value| {
            (
                it["plan"]["nodes"].clone(),
                it["plan"]["pods"].as_array().unwrap().len(),
            )
        };
        Vec::from_iter(plans.map(step))
    };
    let flags = "--all --max-parallel 2 --dry-run -o json";

    let printed = roll(&cluster, flags).wait().success();
    assert_eq!(steps(&printed), [(json!(["a"]), 2), (json!(["b"]), 2)]);

    cluster.patch(
        "nodes/b/status",
        json!({"status": {"allocatable": {"cpu": "1"}}}),
    );
    let output = wait_for("the smaller node to be seen", || {
        Some(roll(&cluster, flags).wait()).filter(|it| !it.status.success())
    });
    assert_eq!(steps(&output.stdout), [(json!(["a"]), 2)]);
    let error = output.failure();
    assert!(error.contains("the roll would stop at node/a"), "{error}");
}

#[test]
fn an_empty_node_waits_while_the_pods_of_another_need_its_room() {
    let cluster = with_scheduler();
    cluster.create([node("a"), deployment("web", 2), node("b")]);

    let rolling = roll(&cluster, "a b --max-parallel 2");

    wait_printed(&rolling, "node/b: waiting for the nodes in progress");
    assert!(!cluster.is_cordoned("b"));
    let _controller = cluster.controller("");
    rolling.wait().success();
    assert_eq!(log(&cluster), "a b");
    assert!(cluster.fewest_ready("web") >= Some(1));
}

#[test]
fn a_round_that_stops_before_or_after_the_command_runs_it_once() {
    let cluster = with_scheduler();
    cluster.create([node("a"), deployment("web", 1), node("b")]);
    cluster.silence("b");
    let flags = "a --id one --allow-outage";
    let stop_at = |line: &str| {
        let rolling = roll(&cluster, flags);
        wait_printed(&rolling, line);
        rolling.terminate().failure()
    };

    let error = stop_at("node/a: draining");
    assert!(error.contains("its drain has not finished"), "{error}");
    assert_eq!(log(&cluster), "");

    let _controller = cluster.controller("");
    for _ in 0..2 {
        let error = stop_at("waiting for default/deployment/web, with 0 of 1");
        assert!(error.contains("it is back, but its workloads"), "{error}");
    }

    cluster.revive("b");
    roll(&cluster, flags).wait().success();
    assert!(log(&cluster) == "a" && !cluster.is_cordoned("a"));
}

#[test]
fn a_node_that_was_put_back_by_hand_is_checked_again_when_the_round_resumes() {
    let cluster = with_scheduler();
    let _controller = cluster.controller("");
    cluster.create([node("a")]);
    cluster.sandbox().write("fail-a", "");
    roll(&cluster, "a --id one").wait().failure();
    cluster.kubectl(&format!("taint node a {KEY}-"));
    cluster.kubectl("uncordon a");
    cluster.create([workload("StatefulSet", "db")]);
    wait_until("the pod to be Ready", || {
        cluster.condition("pods/db-0", "Ready")["status"] == "True"
    });

    let error = roll(&cluster, "a --id one").wait().failure();

    assert!(error.contains("no Ready pod"), "{error}");
    assert!(cluster.left("db-0").is_none());
}

#[test]
fn a_check_that_keeps_failing_ends_at_the_timeout() {
    let cluster = Cluster::start();
    let _controller = cluster.controller("");
    cluster.create([node("a")]);
    let proxy = cluster.proxy();
    let _fault = proxy.inject("get nodes a", Fault::Status(503));
    let kubeconfig = proxy.kubeconfig().path.display();

    let rolling = roll(
        &cluster,
        &format!("a --timeout 1s --kubeconfig {kubeconfig}"),
    );

    let error = rolling.wait().failure();
    assert!(error.contains("could not be checked within 1s"), "{error}");
}
