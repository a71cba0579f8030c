//! What starts, keeps and restarts a taint's clock.

use chrono::TimeDelta;

use super::fixtures::*;
use crate::{
    model::{Node, Taint, annotation::Stored, condition::ConditionStatus},
    rules::{clocks::UpdateSource, outcome::Outcome},
};

/// A pod that tolerates every `NoExecute` taint for 100 s.
fn patient() -> TestCluster {
    TestCluster::with(&[pod("p", &[tolerating("", 100)])])
}

/// Tainted at 0.25, with its record stored.
fn counting_down() -> TestCluster {
    let mut cluster = patient();
    cluster
        .at(0.25)
        .taint(&["k=v:NoExecute"])
        .at(2.0)
        .store()
        .at(50.0);
    cluster
}

fn written_at(second: f64) -> impl FnOnce(&mut Node) {
    move |node| node.taints_written = Some(at(second))
}

#[test]
fn time_added_is_not_trusted() {
    let mut old = taint("k:NoExecute");
    old.time_added = Some(at(-500.0));
    let mut cluster = patient();
    cluster.edit(|node| node.taints = vec![old]);
    assert_eq!(cluster.deadline("p"), Some(at(100.0)));
}

#[test]
fn a_removed_taint_drops_its_clock() {
    let mut cluster = counting_down();
    cluster.taint(&[]).at(51.0).taint(&["k=v:NoExecute"]);
    assert_eq!(cluster.deadline("p"), Some(at(151.0)));
}

#[test]
fn a_changed_value_keeps_the_clock_and_settles_again() {
    let mut cluster = counting_down();
    cluster.at(200.0).taint(&["k=w:NoExecute"]);
    assert_eq!(cluster.deadline("p"), Some(at(100.25)));
    assert!(!cluster.at(200.4).is_due("p"));
    assert!(cluster.at(200.5).is_due("p"));
}

#[test]
fn a_new_node_with_an_old_name_has_new_clocks() {
    let mut cluster = counting_down();
    cluster.edit(|node| node.uid = "another".into());
    assert_eq!(cluster.deadline("p"), Some(at(150.0)));
    let mut cluster = counting_down();
    cluster.restart(|node| node.uid = "another".into());
    assert_eq!(cluster.deadline("p"), Some(at(101.0)));
}

#[test]
fn a_restart_keeps_the_deadline_and_the_record() {
    let mut cluster = counting_down();
    cluster.restart(|_| {});
    assert_eq!(cluster.deadline("p"), Some(at(100.25)));
    assert_eq!(
        cluster.record().as_ref(),
        cluster.view().node().record.valid()
    );
}

#[test]
fn a_write_to_the_taints_during_a_gap_starts_the_clock_at_its_end() {
    assert_eq!(
        counting_down().restart(written_at(20.0)).deadline("p"),
        Some(at(121.0))
    );
    assert_eq!(
        counting_down().restart(written_at(50.0)).deadline("p"),
        Some(at(150.0))
    );
}

#[test]
fn without_a_stamp_of_any_kind_a_gap_starts_the_clock_over() {
    let mut cluster = patient();
    cluster.edit(|node| node.taints = vec![taint("k:NoExecute")]);
    cluster.at(2.0).store().at(50.0).restart(|_| {});
    assert_eq!(cluster.deadline("p"), Some(at(150.0)));
}

#[test]
fn a_taint_that_may_have_been_restored_starts_over_whatever_its_time_added() {
    for (stamp, deadline) in [(-9.0, 121.0), (20.0, 121.0)] {
        let mut cluster = counting_down();
        cluster
            .edit(|node| node.taints[0].time_added = Some(at(-9.0)))
            .store();
        cluster.restart(|node| {
            node.taints_written = Some(at(20.0));
            node.taints[0].time_added = Some(at(stamp));
        });
        assert_eq!(cluster.deadline("p"), Some(at(deadline)));
    }
}

#[test]
fn a_relist_is_a_gap_unless_the_node_is_untouched() {
    let mut cluster = counting_down();
    let mut node = cluster.view().node().clone();
    assert_eq!(
        cluster.see(node.clone(), UpdateSource::List).deadline("p"),
        Some(at(100.25))
    );
    written_at(20.0)(&mut node);
    assert_eq!(
        cluster.see(node, UpdateSource::List).deadline("p"),
        Some(at(121.0))
    );

    let mut cluster = patient();
    cluster.edit(|node| node.taints = vec![taint("k:NoExecute")]);
    let node = cluster.view().node().clone();
    cluster
        .snapshot
        .upsert_node(node, UpdateSource::List, at(50.0));
    assert_eq!(cluster.deadline("p"), Some(at(100.0)));
}

#[test]
fn a_gap_within_the_second_of_a_write_counts_from_the_end_of_that_second() {
    let mut cluster = TestCluster::with(&[
        pod("p", &[tolerating("k", 100), everything()]),
        pod("q", &[tolerating("j", 100), everything()]),
    ]);
    cluster.at(0.25).taint(&["k:NoExecute"]).at(2.0).store();
    cluster
        .at(10.25)
        .taint(&["k:NoExecute", "j:NoExecute"])
        .store();
    cluster.at(50.0).restart(|_| {});
    // The older taint too may have gone and come back under the same stamp.
    assert_eq!(cluster.deadline("p"), Some(at(111.0)));
    assert_eq!(cluster.deadline("q"), Some(at(111.0)));
}

#[test]
fn the_record_is_kept_only_while_something_depends_on_it() {
    let mut cluster = patient();
    cluster.taint(&["k:NoExecute"]).at(0.9);
    assert_eq!(
        (cluster.record(), cluster.next_change()),
        (None, Some(at(1.0)))
    );
    assert!(cluster.at(1.0).record().is_some_and(|record| record.sealed));
    cluster.store().at(700.0);
    assert!(cluster.record().is_some());
    cluster.snapshot.clear_pods("a", cluster.now);
    assert!(cluster.record().is_some(), "unknown pods may depend on it");
    cluster.snapshot.set_pods("a", vec![], cluster.now);
    assert_eq!(cluster.record(), None);

    let mut cluster = counting_down();
    cluster.snapshot.remove_pod("a", "p");
    assert!(cluster.record().is_some(), "it still counts towards a hold");
    assert_eq!(cluster.next_change(), Some(at(600.25)));
    assert_eq!(cluster.at(600.25).record(), None);
    assert_eq!(counting_down().taint(&[]).record(), None);

    let mut pool = TestCluster::with(&[pod("p", &[everything()])]);
    assert_eq!(pool.taint(&["pool:NoExecute"]).at(5.0).record(), None);
    pool.snapshot.clear_pods("a", pool.now);
    assert_eq!(pool.record(), None);
}

#[test]
fn a_record_that_does_not_parse_evicts_nothing_after_a_restart() {
    let mut cluster = counting_down();
    cluster
        .at(500.0)
        .restart(|node| node.record = Stored::Unreadable);
    std::assert_matches!(cluster.outcome("p"), Outcome::Held(_));

    let mut cluster = patient();
    cluster
        .taint(&[UNREACHABLE])
        .at(500.0)
        .restart(|node| node.record = Stored::Unreadable);
    assert!(
        cluster.at(501.0).is_due("p"),
        "a dead node's taint is never held"
    );
}

#[test]
fn the_health_taints_share_a_clock_across_short_gaps_while_the_node_is_unready() {
    for (ready, gap, start) in [
        (ConditionStatus::Unknown, 29.9, 0.0),
        (ConditionStatus::False, 29.9, 0.0),
        (ConditionStatus::Unknown, 30.0, 40.0),
        (ConditionStatus::True, 1.0, 11.0),
    ] {
        let mut cluster = patient();
        cluster
            .edit(|node| node.ready = Some(ready))
            .taint(&[NOT_READY]);
        cluster.at(10.0).taint(&[]).at(10.5).edit(|_| {});
        cluster.at(10.0 + gap).taint(&[UNREACHABLE]);
        assert_eq!(
            cluster.deadline("p"),
            Some(at(start + 100.0)),
            "{ready:?} for {gap}"
        );
    }
}

#[test]
fn swapping_the_health_taints_neither_restarts_nor_unsettles() {
    let mut cluster = patient();
    cluster.taint(&[NOT_READY]).at(100.0).taint(&[UNREACHABLE]);
    assert!(cluster.is_due("p"));
    let mut cluster = patient();
    cluster.taint(&[NOT_READY]).at(50.0).taint(&["k:NoExecute"]);
    assert_eq!(cluster.deadline("p"), Some(at(150.0)));
}

#[test]
fn setting_the_clock_makes_no_wait_shorter_or_longer() {
    for step in [3600.0, -3600.0] {
        let mut cluster = patient();
        cluster.edit(|node| node.ready = Some(ConditionStatus::Unknown));
        cluster.taint(&[NOT_READY, "k:NoExecute"]);
        cluster.at(5.0).put(pod("late", &[tolerating("", 100)]));
        cluster.snapshot.take_woken();
        cluster.snapshot.shift(TimeDelta::seconds(step as i64));
        assert!(cluster.snapshot.take_woken().contains("a"));
        cluster.at(step + 10.0).taint(&[UNREACHABLE, "k:NoExecute"]);
        assert_eq!(cluster.deadline("p"), Some(at(step + 100.0)));
        assert_eq!(cluster.deadline("late"), Some(at(step + 105.0)));
        assert!(cluster.taint(&["k:NoExecute"]).at(step + 100.0).is_due("p"));
        cluster.taint(&[UNREACHABLE]);
        assert_eq!(
            cluster.deadline("p"),
            Some(at(step + 200.0)),
            "the gap was too long"
        );
    }
}

#[test]
fn only_changes_that_matter_wake_a_node() {
    let mut cluster = patient();
    let woken = |cluster: &mut TestCluster| !cluster.snapshot.take_woken().is_empty();
    woken(&mut cluster);
    assert!(!woken(cluster.taint(&["k:NoSchedule"])));
    assert!(woken(cluster.taint(&["k:NoExecute"])));
    assert!(!woken(cluster.put(pod("p", &[tolerating("", 100)]))));
    assert!(woken(cluster.put(pod("p", &[]))));
    cluster.snapshot.remove_pod("a", "p");
    assert!(woken(&mut cluster));
    assert!(woken(cluster.taint(&[])));
    cluster.snapshot.remove_node("a", cluster.now);
    assert!(woken(&mut cluster) && cluster.snapshot.node("a").is_none());
}

#[test]
fn a_record_that_is_not_sealed_vouches_for_no_start_whatever_the_time_added() {
    let added = |text: &str, second: f64| Taint {
        time_added: Some(at(second)),
        ..taint(text)
    };
    let mut cluster = TestCluster::with(&[
        pod("p", &[tolerating("k", 100), everything()]),
        pod("q", &[tolerating("j", 100), everything()]),
    ]);
    for (second, text) in [(0.0, "k:NoExecute"), (10.0, "j:NoExecute")] {
        cluster.at(second - 5.0).store();
        cluster.at(second + 0.25).edit(|node| {
            node.taints.push(added(text, second));
            node.taints_written = Some(at(second));
        });
    }
    cluster.store().at(50.0).restart(|_| {});
    assert_eq!(cluster.deadline("p"), Some(at(111.0)));
    assert_eq!(cluster.deadline("q"), Some(at(111.0)));
}

#[test]
fn a_node_that_is_seen_arriving_starts_its_clocks_whatever_its_record_says() {
    let mut cluster = counting_down();
    let node = cluster.view().node().clone();
    cluster.snapshot.remove_node("a", cluster.now);
    cluster.see(node, UpdateSource::Watch);
    assert_eq!(cluster.view().taints()[0].clock.started, at(50.0));
}

#[test]
fn a_record_is_sealed_a_second_after_we_saw_the_taints_written() {
    let mut cluster = counting_down();
    cluster.at(60.25).taint(&["k=v:NoExecute", "j:NoSchedule"]);
    assert!(!cluster.at(61.2).record().unwrap().sealed);
    assert_eq!(cluster.next_change(), Some(at(61.25)));
    assert!(cluster.at(61.25).record().unwrap().sealed);
    assert_eq!(
        cluster.next_change(),
        cluster.deadline("p"),
        "now is not next"
    );
}

#[test]
fn setting_the_clock_between_two_health_taints_keeps_the_length_of_the_gap() {
    for (step, gap, start) in [(3600.0, 29.0, 0.0), (-3600.0, 30.0, 40.0)] {
        let mut cluster = patient();
        cluster.edit(|node| node.ready = Some(ConditionStatus::Unknown));
        cluster.taint(&[NOT_READY]).at(10.0).taint(&[]);
        cluster.snapshot.shift(TimeDelta::seconds(step as i64));
        cluster.at(step + 10.0 + gap).taint(&[UNREACHABLE]);
        assert_eq!(cluster.deadline("p"), Some(at(step + start + 100.0)));
    }
}

#[test]
fn a_taint_is_new_for_ten_seconds() {
    let mut cluster = patient();
    cluster.taint(&["k:NoExecute"]);
    assert!(cluster.view().has_new_taint(at(9.9)));
    assert!(!cluster.view().has_new_taint(at(10.0)));
}

#[test]
fn a_node_has_a_pod_as_it_was_last_seen() {
    let mut cluster = patient();
    let edited = pod("p", &[]);
    assert_eq!(cluster.put(edited.clone()).view().pod("p"), Some(&edited));
    assert_eq!(cluster.view().pod("other"), None);
}
