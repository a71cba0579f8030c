//! A pod whose owner hasn't accepted two at once never runs twice.

use e2e::{Cluster, Manifest, Value, budget, json, wait_until, workload};
use http::Method;

use super::app::{App, HASH, budget_for_every_replica, old_node_name, sole_replica};
use super::{NO_HOLD, run_cases, start};
use crate::drains::UNELECTED;
use crate::webhooks::{UNREACHABLE, lose};

const SURGE: &str = "taint-evictor/surge";

#[test]
fn an_excluded_pod_is_never_detached_unless_its_annotation_asks_for_it() {
    let Some(cluster) = start() else { return };
    let _controller = cluster.controller(&format!("{NO_HOLD} --force-after=spot=0s"));

    run_cases(
        &cluster,
        &[
            ("recreate", |it| {
                let web = sole_replica().set("spec.strategy.type", "Recreate");
                is_only_evicted(it, web.annotate(SURGE, "true"));
            }),
            ("no-max-surge", |it| {
                let strategy = json!({"maxSurge": 0, "maxUnavailable": 1});
                let web = sole_replica().set("spec.strategy.rollingUpdate", strategy);
                is_only_evicted(it, web);
            }),
            ("stateful-set", |it| {
                is_only_evicted(it, workload("StatefulSet", "web"));
            }),
            ("replica-set", |it| {
                is_only_evicted(it, workload("ReplicaSet", "web").label(HASH, "mine"));
            }),
            ("opted-out", |it| {
                is_only_evicted(it, sole_replica().annotate(SURGE, "false"));
            }),
            ("tied", |it| {
                let selector = json!({"kubernetes.io/hostname": old_node_name(it)});
                is_only_evicted(it, sole_replica().pod_spec("nodeSelector", selector));
            }),
            ("claim", |it| is_only_evicted(it, with_a_claim(it))),
            ("claim-opted-in", |it| {
                is_replaced_first(it, with_a_claim(it).annotate(SURGE, "true"), None);
            }),
            ("ask-first", a_budget_that_says_ask_first),
            ("ask-first-opted-in", |it| {
                let web = sole_replica().annotate(SURGE, "true");
                is_replaced_first(it, web, Some(budget("web").max_unavailable(0)));
            }),
            ("service", a_service_that_selects_by_the_hash),
            ("network-policy", a_network_policy_that_selects_by_the_hash),
            ("hash-budget", a_budget_that_selects_by_the_hash),
            ("rollout", a_rollout_that_is_under_way),
            ("no-execute", a_no_execute_taint_and_no_budget),
            ("dead", a_dead_node),
            ("forced", a_taint_past_force_after),
        ],
    );
}

/// Such as one that was given its permissions by hand, for 0.1.
#[test]
fn an_account_that_may_not_read_deployments_drains_no_pod_that_may_be_the_last() {
    let Some(cluster) = start() else { return };
    let account = cluster.user(
        "by-hand",
        json!([{
            "apiGroups": ["", "policy", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"],
        }]),
    );
    let controller = cluster.controller_as(&account, &format!("{NO_HOLD} {UNELECTED}"));
    let app = App::deploy(&cluster, sole_replica(), None);

    app.drain();

    wait_until("the node's condition to name the permission", || {
        let drained = cluster.condition(&format!("nodes/{}", app.old_node), "Drained");
        drained["message"].to_string().contains("replicasets")
    });
    app.assert_first_pod_stays();

    controller.kill();
    let _controller =
        cluster.controller_as(&account, &format!("{NO_HOLD} {UNELECTED} --surge=off"));
    assert_left_with_no_surge(&app);
}

#[track_caller]
fn assert_left_with_no_surge(app: &App) {
    app.cluster.wait_left(&app.first_pod);
    app.assert_always(0, 1);
    assert_eq!(app.most_detached(), 0);
}

#[track_caller]
fn assert_blocked_with_no_surge(app: &App) {
    let path = format!("pods/{}", app.first_pod);
    app.cluster.wait_event(&path, "EvictionBlocked");
    app.assert_first_pod_stays();
    assert_eq!(app.most_detached(), 0);
}

fn is_only_evicted(cluster: &Cluster, workload: Manifest) {
    let app = App::deploy(cluster, workload, None);
    app.drain();
    assert_left_with_no_surge(&app);
}

fn is_replaced_first(cluster: &Cluster, workload: Manifest, budget: Option<Manifest>) {
    let app = App::deploy(cluster, workload, budget);
    app.drain();
    app.wait_moved(1);
    app.assert_always(1, 2);
}

fn post(cluster: &Cluster, path: &str, manifest: Manifest) {
    let answer = cluster.request(Method::POST, path, Some(manifest.0));
    answer.expect(path);
}

/// A sole replica whose claim is bound to a volume that every node can mount.
fn with_a_claim(cluster: &Cluster) -> Manifest {
    let (name, size) = (cluster.namespace(), json!({"storage": "1Gi"}));
    let modes = ["ReadWriteOnce"];
    let volume = json!({"accessModes": modes, "capacity": size, "hostPath": {"path": "/data"}});
    let volume = Manifest::new("v1", "PersistentVolume", name).set("spec", volume);
    post(cluster, "/api/v1/persistentvolumes", volume);
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    let claim = Manifest::new("v1", "PersistentVolumeClaim", "data").set("spec", claim);
    cluster.submit([claim.annotate("pv.kubernetes.io/bind-completed", "yes")]);
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    sole_replica().pod_spec("volumes", volumes)
}

fn a_budget_that_says_ask_first(cluster: &Cluster) {
    let budget = budget("web").max_unavailable(0);
    let app = App::deploy(cluster, sole_replica(), Some(budget));
    app.drain();
    assert_blocked_with_no_surge(&app);
}

/// Deploys a sole replica, and returns its pod's labels, which `kubectl expose pod` would select.
fn deploy_and_read_labels(cluster: &Cluster) -> (App, Value) {
    let app = App::deploy(cluster, sole_replica(), None);
    let labels = cluster.get(&format!("pods/{}", app.first_pod))["metadata"]["labels"].take();
    (app, labels)
}

fn a_service_that_selects_by_the_hash(cluster: &Cluster) {
    let (app, labels) = deploy_and_read_labels(cluster);
    let spec = json!({"selector": labels, "ports": [{"port": 80}]});
    cluster.submit([Manifest::new("v1", "Service", "web").set("spec", spec)]);
    app.drain();
    assert_left_with_no_surge(&app);
}

fn a_network_policy_that_selects_by_the_hash(cluster: &Cluster) {
    let (app, labels) = deploy_and_read_labels(cluster);
    let (group, namespace) = ("networking.k8s.io/v1", cluster.namespace());
    let policy = Manifest::new(group, "NetworkPolicy", "web");
    let path = format!("/apis/{group}/namespaces/{namespace}/networkpolicies");
    let policy = policy.set("spec.podSelector.matchLabels", labels);
    post(cluster, &path, policy);
    app.drain();
    assert_left_with_no_surge(&app);
}

fn a_budget_that_selects_by_the_hash(cluster: &Cluster) {
    let (app, labels) = deploy_and_read_labels(cluster);
    cluster.create([budget_for_every_replica().set("spec.selector.matchLabels", labels)]);
    app.drain();
    assert_blocked_with_no_surge(&app);
}

fn a_rollout_that_is_under_way(cluster: &Cluster) {
    let app = App::deploy(cluster, sole_replica(), None);
    cluster.silence(&app.old_node);
    cluster.silence(&app.new_node);
    let cordon = json!({"spec": {"unschedulable": true}});
    cluster.patch(&format!("nodes/{}", app.old_node), cordon);
    cluster.wait_cordoned(&app.old_node);
    app.roll_out();
    wait_until("the rollout's pod", || cluster.list("pods").len() == 2);

    app.drain();

    assert_blocked_with_no_surge(&app);
    cluster.revive(&app.old_node);
    app.let_replacements_start();
    app.wait_moved(1);
    app.assert_always(1, 2);
    assert_eq!(app.most_detached(), 0);
}

fn a_no_execute_taint_and_no_budget(cluster: &Cluster) {
    let app = App::deploy(cluster, sole_replica(), None);
    cluster.set_taints(&app.old_node, &["app=test:NoExecute"]);
    assert_left_with_no_surge(&app);
}

fn a_dead_node(cluster: &Cluster) {
    let web = sole_replica().tolerate_for(UNREACHABLE, 0);
    let app = App::deploy(cluster, web, Some(budget_for_every_replica()));
    lose(cluster, &app.old_node);
    cluster.wait_left(&app.first_pod);
    assert_eq!(app.most_detached(), 0);
}

fn a_taint_past_force_after(cluster: &Cluster) {
    let app = App::deploy(cluster, sole_replica(), Some(budget_for_every_replica()));
    cluster.set_taints(&app.old_node, &["spot:NoSchedule"]);
    assert_left_with_no_surge(&app);
}
