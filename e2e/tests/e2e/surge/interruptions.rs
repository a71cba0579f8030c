//! Whatever happens while a pod is detached, the pod that serves is never given up for one that
//! doesn't, and the Deployment ends with exactly the pods that it wants.

use std::time::Instant;

use e2e::{Cluster, Manifest, deployment, json, node, pod, secs, wait_until};

use super::app::{App, HASH, budget_for_every_replica, sole_replica};
use super::{NO_HOLD, run_cases, start};
use crate::drains::UNELECTED;
use crate::webhooks::{UNREACHABLE, lose};

#[test]
fn a_change_to_the_node_or_the_deployment_halfway_leaves_no_pod_detached() {
    let Some(cluster) = start() else { return };
    let _others = cluster.spawn_controllers(
        "--controllers=garbage-collector-controller,horizontal-pod-autoscaler-controller
         --horizontal-pod-autoscaler-sync-period=1s",
    );
    let _controller = cluster.controller(&format!("{NO_HOLD} --force-after=spot=6s"));

    run_cases(
        &cluster,
        &[
            ("untainted", the_taint_is_removed),
            ("never-ready", the_replacement_never_becomes_ready),
            ("outage-allowed", an_outage_is_allowed),
            ("forced", force_after_passes),
            ("scaled-down", the_deployment_is_scaled_down),
            ("scaled-to-zero", the_deployment_is_scaled_to_zero),
            ("autoscaled", an_autoscaler_adds_a_replica),
            ("rolled", the_deployment_is_rolled),
            ("rolled-unready", a_rollout_may_drop_an_unready_pod),
            ("deleted", the_deployment_is_deleted),
            ("dead", the_node_dies),
            ("copied", the_pod_is_copied),
            ("adopted", another_controller_adopts_the_pod),
        ],
    );
}

fn detach_sole_replica(cluster: &Cluster) -> App {
    App::deploy_and_detach(cluster, sole_replica(), None)
}

#[track_caller]
fn assert_reattached(app: &App) {
    let path = format!("pods/{}", app.first_pod);
    app.cluster.wait_event(&path, "Reattached");
    // The ReplicaSet drops the pod that isn't Ready. Only a kubelet that runs would remove it.
    app.cluster.wait_departures(1);
    app.let_replacements_start();
    app.wait_settled(1, &app.old_node);
    assert!(app.cluster.get(&path)["metadata"]["labels"][HASH].is_string());
    app.assert_always(1, 2);
}

#[track_caller]
fn assert_moves_once_replacements_start(app: &App, replicas: usize) {
    app.assert_first_pod_stays();
    app.let_replacements_start();
    app.wait_moved(replicas);
    app.assert_always(1, replicas + 1);
}

fn the_taint_is_removed(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);
    app.untaint();
    assert_reattached(&app);
}

fn the_replacement_never_becomes_ready(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    let path = format!("pods/{}", app.first_pod);
    let event = cluster.wait_event(&path, "EvictionBlocked");
    assert!(event.contains("replacement"), "{event}");
    wait_until("the node's condition to say what the pod waits for", || {
        let drained = cluster.condition(&format!("nodes/{}", app.old_node), "Drained");
        drained["message"].to_string().contains("replacement")
    });
    cluster.assert_stay(&[&app.first_pod], secs(8));
    app.assert_always(1, 2);
}

fn an_outage_is_allowed(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    let line = format!("drain {} --allow-outage --timeout=100s", app.old_node);
    cluster.cli(&line).success();

    assert!(cluster.wait_left(&app.first_pod).was_evicted());
    app.let_replacements_start();
    app.wait_moved(1);
}

fn force_after_passes(cluster: &Cluster) {
    let app = App::deploy(cluster, sole_replica(), Some(budget_for_every_replica()));
    cluster.silence(&app.new_node);
    let start = Instant::now();

    cluster.set_taints(&app.old_node, &["spot:NoSchedule"]);

    let left = cluster.wait_left(&app.first_pod);
    left.assert_not_before(start, secs(6));
    app.let_replacements_start();
    app.wait_moved(1);
    app.assert_always(0, 2);
}

fn the_deployment_is_scaled_down(cluster: &Cluster) {
    let budget = Some(budget_for_every_replica());
    let app = App::deploy_and_detach(cluster, deployment("web", 3), budget);

    app.scale(2);

    cluster.wait_departures(1);
    app.let_replacements_start();
    app.wait_moved(2);
    app.assert_always(2, 4);
}

fn the_deployment_is_scaled_to_zero(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    app.scale(0);

    cluster.wait_left(&app.first_pod);
    app.let_replacements_start();
    app.wait_moved(0);
}

fn an_autoscaler_adds_a_replica(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    cluster.kubectl("autoscale deployment web --min=2 --max=2");

    wait_until("a second replacement", || cluster.list("pods").len() == 3);
    assert_moves_once_replacements_start(&app, 2);
}

fn the_deployment_is_rolled(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    app.roll_out();

    cluster.wait_event(&format!("pods/{}", app.first_pod), "Reattached");
    app.assert_first_pod_stays();
    app.let_replacements_start();
    app.wait_moved(1);
    // The rollout's own pod comes on top, until the ReplicaSet has dropped our replacement.
    app.assert_always(1, 3);
    assert_eq!(
        cluster.list("pods")[0]["metadata"]["labels"]["version"],
        "2"
    );
}

/// The rollout scales the old ReplicaSet to zero at once, so it would delete a pod that it adopted.
fn a_rollout_may_drop_an_unready_pod(cluster: &Cluster) {
    let strategy = json!({"maxSurge": 1, "maxUnavailable": 1});
    let web = sole_replica().set("spec.strategy.rollingUpdate", strategy);
    let app = App::deploy_and_detach(cluster, web, None);

    app.roll_out();

    cluster.wait_departures(1);
    app.let_replacements_start();
    app.wait_moved(1);
    // The Deployment itself accepts a rollout with no Ready pod.
    app.assert_always(0, 3);
}

fn the_deployment_is_deleted(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);

    cluster.delete("deployments/web");

    cluster.wait_left(&app.first_pod);
    app.let_replacements_start();
    app.wait_moved(0);
}

fn the_node_dies(cluster: &Cluster) {
    let web = sole_replica().tolerate_for(UNREACHABLE, 0);
    let app = App::deploy_and_detach(cluster, web, Some(budget_for_every_replica()));
    cluster.wait_cordoned(&app.old_node);

    lose(cluster, &app.old_node);

    cluster.wait_left(&app.first_pod);
    app.let_replacements_start();
    app.wait_moved(1);
    app.assert_always(0, 2);
}

/// As `kubectl debug --copy-to` does it: with the annotations, and without the labels.
fn the_pod_is_copied(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);
    let original = cluster.get(&format!("pods/{}", app.first_pod));
    let annotations = original["metadata"]["annotations"].clone();
    let copy = pod("copy").set("metadata.annotations", annotations);
    let copy = copy.tolerate_for("debug", 3);
    let key = format!("{}-debug", cluster.namespace());
    cluster.create([node(&key), copy.on(&key)]);

    cluster.set_taints(&key, &["debug:NoExecute"]);

    assert!(cluster.wait_left("copy").was_evicted());
    app.assert_first_pod_stays();
}

fn another_controller_adopts_the_pod(cluster: &Cluster) {
    let app = detach_sole_replica(cluster);
    let path = format!("pods/{}", app.first_pod);
    cluster.wait_event(&path, "EvictionBlocked");
    cluster.create([Manifest::new("v1", "ConfigMap", "other")]);
    let uid = cluster.get("configmaps/other")["metadata"]["uid"].take();
    let owner = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": uid, "controller": true,
    });

    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    cluster.patch(&path, patch);

    assert!(cluster.wait_left(&app.first_pod).was_evicted());
}

#[test]
fn a_new_leader_finishes_or_undoes_what_a_killed_one_began() {
    let Some(cluster) = start() else { return };
    let flags = format!("{NO_HOLD} {UNELECTED}");
    let detach = |name| detach_sole_replica(&cluster.in_namespace(name));
    let first = cluster.controller(&flags);
    let [finished, untainted, surge_off] = ["finished", "untainted", "surge-off"].map(detach);
    let no_history = sole_replica().set("spec.revisionHistoryLimit", 0);
    let rolled = App::deploy_and_detach(&cluster.in_namespace("rolled"), no_history, None);
    first.kill();

    untainted.untaint();
    rolled.untaint();
    roll_until_the_old_replica_set_is_gone(&rolled);
    let second = cluster.controller(&flags);

    assert_reattached(&untainted);
    assert_moves_once_replacements_start(&finished, 1);
    rolled.wait_moved(1);
    rolled.assert_always(1, 3);
    second.wait_metric("pods_detached", 1.0);

    second.kill();
    surge_off.untaint();
    let third = cluster.controller(&format!("{flags} --surge=off"));
    assert_reattached(&surge_off);
    third.wait_metric("pods_detached", 0.0);
}

/// The old node is still cordoned, so the rollout's pod goes to the new one.
fn roll_until_the_old_replica_set_is_gone(app: &App) {
    let sets = || app.cluster.list("replicasets");
    let old = sets()[0]["metadata"]["uid"].clone();
    app.roll_out();
    app.let_replacements_start();
    wait_until("the old ReplicaSet to be deleted", || {
        sets().iter().all(|it| it["metadata"]["uid"] != old)
    });
}
