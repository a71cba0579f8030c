//! The hold on mass taints, and the wait that lets one show itself.

use std::ops::Range;

use super::fixtures::*;
use crate::{
    model::{Pod, Toleration, annotation::Stored, cordon_note::DrainNote},
    rules::{
        clocks::UpdateSource,
        cordon,
        outcome::{Outcome, Wait},
        settings::Settings,
        snapshot::Snapshot,
    },
};

const GPU: &str = "gpu=true:NoExecute";

/// The first node is `a`.
fn name(index: usize) -> String {
    if index == 0 {
        "a".into()
    } else {
        format!("n{index}")
    }
}

/// Nodes that each have a pod `p`.
fn cluster_under(settings: Settings, nodes: usize, tolerations: &[Toleration]) -> TestCluster {
    let mut cluster = TestCluster::under(settings, &[]);
    for node in (0..nodes).map(name) {
        cluster.add_node(&node);
        let bound_pod = Pod {
            node: node.clone(),
            ..pod("p", tolerations)
        };
        cluster
            .snapshot
            .set_pods(&node, vec![bound_pod], cluster.now);
    }
    cluster
}

fn cluster_of(nodes: usize) -> TestCluster {
    cluster_under(Settings::default(), nodes, &[])
}

impl TestCluster {
    fn taint_each(&mut self, nodes: Range<usize>, taints: &[&str]) -> &mut Self {
        for node in nodes.map(name) {
            self.taint_node(&node, taints);
        }
        self
    }

    fn held(&self) -> usize {
        let decisions = self.snapshot.nodes().flat_map(|it| it.decisions(self.now));
        decisions
            .filter(|it| matches!(it.outcome, Outcome::Held(_)))
            .count()
    }

    fn release(&mut self, key: &str) -> &mut Self {
        self.edit(|node| {
            let released = node.record.valid().and_then(|record| record.release(key));
            node.record = Stored::Valid(Box::new(released.unwrap()));
        })
    }
}

#[test]
fn a_key_is_held_on_every_node_or_above_the_share_and_on_at_least_four() {
    for (share, nodes, tainted, held) in [
        (50, 10, 5, 0),
        (50, 10, 6, 6),
        (50, 1, 1, 0),
        (50, 2, 1, 0),
        (50, 2, 2, 2),
        (50, 3, 2, 0),
        (50, 3, 3, 3),
        (100, 3, 3, 0),
        (50, 4, 4, 4),
        (0, 100, 3, 0),
        (0, 100, 4, 4),
        (99, 10, 10, 10),
        (100, 10, 10, 0),
    ] {
        let settings = Settings {
            hold_above: share,
            ..Settings::default()
        };
        let mut cluster = cluster_under(settings, nodes, &[]);
        cluster.taint_each(0..tainted, &[GPU]).at(1.0);
        assert_eq!(cluster.held(), held, "{tainted} of {nodes} at {share}%");
        assert_eq!(cluster.is_due("p"), held == 0);
    }
}

#[test]
fn nothing_is_due_while_a_slow_mass_taint_is_spreading() {
    let mut cluster = cluster_of(200);
    for index in 0..200 {
        cluster
            .at(index as f64 / 10.0)
            .taint_node(&name(index), &[GPU]);
        assert!(!cluster.at((index + 1) as f64 / 10.0).is_due("p"));
    }
    assert_eq!(cluster.held(), 200);
}

#[test]
fn a_run_of_empty_nodes_makes_no_gap_in_the_wait() {
    let mut cluster = cluster_of(30);
    for index in 1..12 {
        cluster.snapshot.remove_pod(&name(index), "p");
    }
    for index in 0..30 {
        assert!(!cluster.at(index as f64 / 10.0).is_due("p"));
        cluster.taint_node(&name(index), &[GPU]);
    }
    assert_eq!(cluster.held(), 19);
}

#[test]
fn the_wait_starts_over_when_an_old_taint_comes_to_count() {
    let mut cluster = cluster_under(Settings::default(), 10, &[everything()]);
    cluster
        .taint_each(0..9, &[GPU])
        .at(50.0)
        .put(pod("new", &[]));
    assert!(!cluster.at(50.4).is_due("new"));
    assert!(cluster.at(50.5).is_due("new"));
}

#[test]
fn a_taint_that_flaps_elsewhere_does_not_stall_a_node() {
    let mut cluster = cluster_of(10);
    cluster.taint(&[GPU]);
    for tenth in 0..6 {
        cluster
            .at(f64::from(tenth) / 10.0)
            .taint_node("n1", &[])
            .taint_node("n1", &[GPU]);
    }
    assert!(cluster.is_due("p"));
}

#[test]
fn a_second_mistake_gets_the_same_wait_as_the_first() {
    let mut cluster = cluster_of(10);
    cluster
        .taint_each(0..10, &[GPU])
        .at(5.0)
        .taint_each(0..9, &[]);
    for index in 0..9 {
        cluster
            .at(10.0 + index as f64 * 0.4)
            .taint_node(&name(index), &[GPU]);
        assert!(!cluster.is_due("p"));
    }
}

#[test]
fn nothing_is_due_while_unlisted_nodes_could_make_a_mass() {
    let mut cluster = cluster_of(10);
    for index in 1..6 {
        cluster.snapshot.clear_pods(&name(index), cluster.now);
    }
    cluster.taint_each(0..6, &[GPU]).at(5.0);
    std::assert_matches!(cluster.outcome("p"), Outcome::Waits(_, Wait::PodLists));
    assert_eq!(cluster.next_change(), Some(at(5.25)));
    cluster.snapshot.set_pods("n1", vec![], cluster.now);
    assert!(
        !cluster.is_due("p"),
        "five of the other nine may still count"
    );
    cluster.snapshot.set_pods("n2", vec![], cluster.now);
    assert!(cluster.is_due("p"));
}

#[test]
fn only_nodes_that_came_to_count_within_ten_minutes_add_up() {
    for (later, held) in [(599.0, 6), (600.0, 0)] {
        let mut cluster = cluster_of(10);
        cluster
            .taint_each(0..3, &[GPU])
            .at(later)
            .taint_each(3..6, &[GPU]);
        assert_eq!(cluster.held(), held);
    }
    let mut cluster = cluster_of(10);
    cluster
        .taint(&[GPU])
        .at(700.0)
        .taint_each(1..7, &[GPU])
        .at(701.0);
    assert_eq!(cluster.held(), 6);
    assert!(cluster.is_due("p"));
}

#[test]
fn a_node_still_counts_after_its_pods_have_gone_but_not_after_it_has() {
    let mut cluster = cluster_of(10);
    cluster
        .taint_each(0..5, &[GPU])
        .snapshot
        .remove_pod("n1", "p");
    assert_eq!(cluster.taint_node("n5", &[GPU]).held(), 5);

    let mut cluster = cluster_of(11);
    cluster
        .taint_each(0..5, &[GPU])
        .snapshot
        .remove_node("n1", at(0.0));
    assert_eq!(cluster.taint_node("n5", &[GPU]).held(), 0);
}

#[test]
fn a_hold_outlasts_time_the_count_and_a_restart() {
    let mut cluster = cluster_of(10);
    cluster
        .taint_each(0..10, &[GPU])
        .store()
        .taint_each(1..10, &[])
        .at(9000.0);
    assert_eq!(cluster.held(), 1);
    assert_eq!(cluster.restart(|_| {}).held(), 1);
    assert_eq!(
        cluster
            .restart(|node| node.taints_written = Some(at(99.0)))
            .held(),
        1
    );
    assert!(
        cluster
            .taint(&["gpu=other:NoExecute"])
            .at(9001.0)
            .is_due("p")
    );
}

#[test]
fn a_restart_weighs_the_recorded_counts_against_all_of_the_nodes() {
    for (nodes, held) in [(100, 0), (7, 4)] {
        let mut before = cluster_of(100);
        before.taint_each(0..4, &[GPU]).at(120.0);
        let mut after = TestCluster::with(&[]);
        after.at(120.0).snapshot = Snapshot::new(Settings::default());
        let views = || (0..nodes).map(|index| before.snapshot.node(&name(index)).unwrap());
        for view in views() {
            let mut node = view.node().clone();
            let record = view.record(&view.decisions(before.now), before.now);
            node.record = record.map_or(Stored::Absent, |it| Stored::Valid(it.into()));
            after.see(node, UpdateSource::List);
        }
        for view in views() {
            let pods = vec![view.pod("p").unwrap().clone()];
            after.snapshot.set_pods(&view.node().name, pods, after.now);
        }
        assert_eq!(after.held(), held, "of {nodes}");
    }
}

#[test]
fn a_release_ends_the_hold_on_that_taint_and_no_later_one() {
    let mut cluster = cluster_of(10);
    cluster.taint_each(0..10, &[GPU]).at(2.0).store();
    assert_eq!(cluster.record().unwrap().release("other"), None);
    assert!(!cluster.at(5.0).release("gpu").is_due("p"));
    assert!(cluster.at(5.5).is_due("p"));
    assert_eq!(cluster.record().unwrap().release("gpu"), None);
    assert_eq!(cluster.taint(&[]).taint(&[GPU]).edit(|_| {}).held(), 10);
}

#[test]
fn a_release_survives_a_restart() {
    let mut cluster = cluster_of(10);
    cluster
        .taint_each(0..10, &[GPU])
        .at(2.0)
        .store()
        .release("gpu");
    assert!(cluster.at(9.0).restart(|_| {}).is_due("p"));
}

#[test]
fn a_standby_takes_up_the_leaders_hold() {
    let mut leader = cluster_of(10);
    leader.taint_each(0..10, &[GPU]).store();
    let mut standby = cluster_of(10);
    standby
        .taint(&[GPU])
        .edit(|node| node.record = leader.view().node().record.clone());
    assert_eq!(standby.held(), 1);
}

#[test]
fn overwriting_a_tolerated_value_everywhere_is_held() {
    let tolerated = decode(serde_json::json!({"key": "gpu", "value": "true"}));
    let mut cluster = cluster_under(Settings::default(), 10, &[tolerated]);
    assert_eq!(cluster.taint_each(0..10, &[GPU]).at(9000.0).held(), 0);
    assert_eq!(
        cluster.taint_each(0..10, &["gpu=ture:NoExecute"]).held(),
        10
    );
}

#[test]
fn pods_that_would_stay_anyway_make_no_node_count() {
    let edits: [fn(&mut Pod); 2] = [|it| it.mirror = true, |it| it.terminating = true];
    for edit in edits {
        let mut cluster = cluster_of(10);
        for node in (1..10).map(name) {
            let mut bystander = Pod {
                node,
                ..pod("p", &[])
            };
            edit(&mut bystander);
            cluster.put(bystander);
        }
        assert!(cluster.taint_each(0..9, &[GPU]).at(1.0).is_due("p"));
    }
}

#[test]
fn failures_forced_keys_and_the_drain_command_are_never_held() {
    let out = "node.kubernetes.io/out-of-service:NoExecute";
    for text in [
        UNREACHABLE,
        NOT_READY,
        out,
        "spot:NoExecute",
        "spot:NoSchedule",
        DRAIN,
    ] {
        let mut cluster = cluster_under(forcing("spot", 60), 10, &[]);
        for node in (0..10).map(name) {
            let note = DrainNote {
                reason: String::new(),
                allow_outage: false,
                key: "taint-evictor/drain".into(),
                by: "admin".into(),
                since: at(0.0),
            };
            cluster.edit_node(&node, |node| node.drain = Stored::Valid(Box::new(note)));
        }
        assert!(
            cluster.taint_each(0..10, &[text]).at(1.0).is_due("p"),
            "{text}"
        );
        assert_eq!(cluster.taint_each(0..10, &[GPU]).held(), 10);
    }
}

#[test]
fn a_held_drain_cordons_nothing_and_other_taints_still_evict() {
    let mut cluster = cluster_of(10);
    cluster.taint_each(0..10, &[DRAIN]).at(5.0);
    assert_eq!(
        (cluster.held(), cordon::change(cluster.view(), cluster.now)),
        (10, None)
    );
    assert!(cluster.taint(&[DRAIN, GPU]).at(6.0).is_due("p"));
}

#[test]
fn setting_the_clock_changes_neither_the_wait_nor_the_count() {
    for step in [3600, -3600] {
        let mut cluster = cluster_of(10);
        cluster.taint(&[GPU]).at(0.25).taint_each(1..5, &[GPU]);
        cluster.snapshot.shift(chrono::TimeDelta::seconds(step));
        assert!(!cluster.at(step as f64 + 0.7).is_due("p"));
        assert!(cluster.at(step as f64 + 0.75).is_due("p"));
        assert_eq!(cluster.taint_node("n5", &[GPU]).held(), 6);
    }
}

#[test]
fn with_the_hold_off_a_node_waits_for_no_other() {
    let settings = Settings {
        hold_above: 100,
        ..Settings::default()
    };
    let mut cluster = cluster_under(settings, 10, &[]);
    cluster.taint(&[GPU]).at(0.4).taint_each(1..10, &[GPU]);
    assert!(cluster.at(0.5).is_due("p"));
}

#[test]
fn a_removed_or_released_taint_no_longer_counts() {
    let mut cluster = cluster_of(10);
    cluster.taint_each(0..10, &[GPU]).at(2.0).store();
    cluster.release("gpu").taint_each(1..10, &[]);
    assert!(
        !cluster.view().spreads.contains_key("gpu"),
        "nothing is kept of it"
    );
    assert_eq!(cluster.taint_each(1..6, &[GPU]).held(), 0);
}

#[test]
fn a_hold_spares_the_nodes_earlier_taints() {
    let mut cluster = cluster_of(10);
    cluster.taint(&["k:NoExecute"]).taint_each(1..10, &[GPU]);
    assert!(cluster.taint(&["k:NoExecute", GPU]).at(1.0).is_due("p"));
    assert_eq!(cluster.held(), 9);
}

#[test]
fn an_unlisted_node_may_come_to_count_again_by_the_keys_other_effect() {
    let old = "taint-evictor/drain:NoExecute";
    let mut cluster = cluster_of(10);
    cluster.taint_each(1..6, &[old]).at(700.0);
    for index in 1..6 {
        cluster.snapshot.clear_pods(&name(index), cluster.now);
    }
    cluster.taint_each(1..6, &[old, DRAIN]).taint(&[DRAIN]);
    std::assert_matches!(
        cluster.at(705.0).outcome("p"),
        Outcome::Waits(_, Wait::PodLists)
    );
}

#[test]
fn nodes_with_nothing_to_lose_do_not_dilute_the_share() {
    for (nodes, with_pods, tainted, held) in
        [(8, 4, 8, 4), (2, 1, 2, 1), (100, 5, 99, 5), (100, 5, 60, 0)]
    {
        let mut cluster = cluster_of(nodes);
        for index in with_pods..nodes {
            cluster.snapshot.remove_pod(&name(index), "p");
        }
        assert_eq!(
            cluster.taint_each(0..tainted, &[GPU]).held(),
            held,
            "{tainted} of {nodes}"
        );
    }
}

#[test]
fn a_loop_that_reaches_the_threshold_within_two_minutes_loses_only_the_first_node() {
    for (nodes, gap) in [(10, 0.6), (10, 1.0), (200, 1.0), (10, 20.0), (3, 59.0)] {
        let mut cluster = cluster_of(nodes);
        for index in 0..nodes {
            cluster.at(index as f64 * gap);
            for earlier in (1..index).map(name) {
                assert!(
                    !matches!(cluster.outcome_on(&earlier, "p"), Outcome::Due(_)),
                    "{earlier} of {nodes}, every {gap}s"
                );
            }
            cluster.taint_node(&name(index), &[GPU]);
        }
        assert_eq!(cluster.held(), nodes);
    }
}

#[test]
fn a_second_node_waits_only_if_that_pace_could_make_a_mass_taint_in_time() {
    for (nodes, gap, due) in [(100, 50.0, 50.5), (10, 1.0, 4.0), (10, 0.2, 0.7)] {
        let mut cluster = cluster_of(nodes);
        cluster.taint_node("n1", &[GPU]).at(gap).taint(&[GPU]);
        assert!(!cluster.at(due - 0.01).is_due("p"));
        assert!(cluster.at(due).is_due("p"));
    }
}

#[test]
fn no_stream_of_taints_postpones_a_pod_for_more_than_two_minutes() {
    let mut cluster = cluster_of(1000);
    for index in 0..=300 {
        cluster
            .at(index as f64 * 0.4)
            .taint_node(&name(index), &[GPU]);
        assert_eq!(cluster.is_due("p"), index == 300);
    }
}

#[test]
fn a_release_that_is_restored_with_its_taint_releases_nothing() {
    let mut cluster = cluster_of(10);
    cluster
        .taint_each(0..10, &[GPU])
        .at(2.0)
        .store()
        .release("gpu");
    let saved = cluster.view().node().clone();
    cluster.taint(&[]).edit(|node| node.record = Stored::Absent);
    assert_eq!(cluster.edit(|node| *node = saved).held(), 10);
}

#[test]
fn without_settling_a_quick_command_waits_for_nothing() {
    let settings = Settings {
        settle: std::time::Duration::ZERO,
        ..Settings::default()
    };
    let mut cluster = cluster_under(settings, 10, &[]);
    assert!(
        cluster
            .taint_node("n1", &[GPU])
            .at(0.01)
            .taint(&[GPU])
            .is_due("p")
    );
}
