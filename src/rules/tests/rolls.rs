//! The order of a roll, who may take a node, and how long it waits for a workload.

use serde_json::json;

use super::fixtures::{at, decode};
use crate::{
    model::{Node, annotation::Annotation, roll_note::RollNote},
    rules::roll::{self, Availability, RollStanding},
};

// Clusters hold this. A later release has to read it as it stands, so never edit it.
const CLAIMED: &str = r#"{"version":1,"id":"one","phase":"runningCommand","holder":{"identity":"host_1","renewed":"2027-01-15T08:00:00Z"},"cordon":{"owner":"user","by":"admin","reason":"roll one","since":"2027-01-15T08:00:00Z"},"earlierCordon":{"owner":"controller","by":"k:NoSchedule","since":"2027-01-15T07:00:00Z"},"wasDraining":true,"bootId":"b","moved":[{"namespace":"ns","kind":"Deployment","name":"web","available":2}]}"#;
const FINISHED: &str = r#"{"version":1,"id":"one","phase":"finished"}"#;

fn node(name: &str, zone: &str, note: Option<&str>) -> Node {
    decode(json!({"metadata": {
        "name": name,
        "labels": {"topology.kubernetes.io/zone": zone},
        "annotations": {RollNote::KEY: note},
    }}))
}

#[test]
fn a_note_of_version_1_is_read_whole() {
    for text in [CLAIMED, FINISHED] {
        assert_eq!(
            node("a", "", Some(text)).roll.valid().unwrap().encode(),
            text
        );
    }
}

#[test]
fn a_node_can_be_taken_unless_another_round_or_a_live_process_has_it() {
    for (note, id, seconds, expected) in [
        (None, "one", 0.0, "not started"),
        (Some(FINISHED), "one", 0.0, "finished"),
        (Some(FINISHED), "two", 0.0, "not started"),
        (Some(CLAIMED), "one", 14.9, "claimed"),
        (Some(CLAIMED), "one", 15.0, "resumable"),
        (Some(CLAIMED), "two", 9999.0, "unavailable"),
        (Some("oops"), "one", 0.0, "unavailable"),
    ] {
        let found = match roll::standing(&node("a", "", note), id, at(seconds)) {
            RollStanding::NotStarted => "not started",
            RollStanding::Finished => "finished",
            RollStanding::Claimed(_) => "claimed",
            RollStanding::Resumable(_) => "resumable",
            RollStanding::Unavailable(_) => "unavailable",
        };
        assert_eq!(found, expected, "{note:?} for {id} at {seconds}");
    }
}

#[test]
fn an_unfinished_node_goes_first_then_its_zone_and_zones_never_overlap() {
    let mut nodes = [
        node("a", "north", None),
        node("b", "west", None),
        node("c", "east", None),
        node("d", "west", Some(CLAIMED)),
        node("e", "north", None),
    ];

    roll::sort(&mut nodes);

    assert_eq!(
        nodes.each_ref().map(|it| &*it.name),
        ["d", "b", "c", "a", "e"]
    );
    assert!(roll::may_start(&nodes[1], &nodes[..1], 2));
    assert!(!roll::may_start(&nodes[1], &nodes[..1], 1));
    assert!(!roll::may_start(&nodes[2], &nodes[..2], 9));
}

#[test]
fn of_the_unfinished_nodes_the_furthest_goes_first() {
    let draining = r#"{"version":1,"id":"one","phase":"draining"}"#;
    let mut nodes = [
        node("a", "west", Some(draining)),
        node("b", "west", Some(CLAIMED)),
    ];

    roll::sort(&mut nodes);

    assert_eq!(nodes.each_ref().map(|it| &*it.name), ["b", "a"]);
}

#[test]
fn a_roll_waits_for_no_pod_that_was_missing_before_or_is_no_longer_wanted() {
    let target = |wanted, before| {
        Availability {
            available: 0,
            wanted,
        }
        .target(before)
    };
    assert_eq!([target(3, 3), target(3, 2), target(1, 3)], [3, 2, 1]);
}
