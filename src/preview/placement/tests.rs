//! Replacements take room from each other, and a plan says how sure it is.

use serde_json::{Value, json};

use super::{Certainty, Move, Placer, Unplaced};
use crate::{
    model::Pod,
    rules::tests::fixtures::decode,
    scheduling::{TemplateInfo, tests::fixtures::*},
};

/// The cordoned node `a1`, and nodes with these CPUs in the zones `b`, `c` and so on.
fn draining(cpus: &[&str]) -> Objects {
    let mut objects = Objects::default();
    objects.node("a1", "64").unschedulable = true;
    for (zone, cpu) in ('b'..).zip(cpus) {
        objects.node(&format!("{zone}1"), cpu);
    }
    objects
}

fn moves(pods: &[Pod], surged: bool) -> Vec<Move<'_>> {
    pods.iter().map(|pod| Move { pod, surged }).collect()
}

fn problems(objects: &Objects, pods: &[Pod], surged: bool) -> Vec<Option<Unplaced>> {
    let mut placer = Placer::of_nodes(objects.nodes.clone(), &objects.inventory);
    let placements = placer.place(&moves(pods, surged));
    Vec::from_iter(pods.iter().map(|pod| placements.problem(pod).cloned()))
}

fn certainties(objects: &Objects, pods: &[Pod], surged: bool) -> Vec<Option<Certainty>> {
    let problems = problems(objects, pods, surged).into_iter();
    problems.map(|it| Some(it?.certainty)).collect()
}

fn sized(objects: &mut Objects, cpus: &[&str]) -> Vec<Pod> {
    let numbered = cpus.iter().enumerate();
    Vec::from_iter(numbered.map(|(n, it)| objects.pod(&format!("p-{n}"), "a1", cpu(it))))
}

#[test]
fn each_replacement_takes_room_from_the_next() {
    let mut objects = draining(&["4", "4"]);
    let pods = sized(&mut objects, &["3", "3", "3", "16"]);
    let mut said = Vec::from_iter(problems(&objects, &pods, false).into_iter().flatten());
    said.retain(Unplaced::is_sure);
    assert_eq!(
        Vec::from_iter(said.iter().map(ToString::to_string)),
        [
            "once the other pods are placed, no other node would take it: needs 3 cpu, with at \
             most 1 free (2 nodes); cordoned (1 node)",
            "no other node would take it: needs 16 cpu, with at most 4 allocatable (2 nodes); \
             cordoned (1 node)",
        ]
    );
    assert_eq!(certainties(&objects, &pods[..2], false), [None; 2]);
}

#[test]
fn pods_that_fit_only_in_some_orders_are_a_close_call() {
    let mut objects = draining(&["4", "4"]);
    let pods = sized(&mut objects, &["1", "1", "4"]);
    let close = Some(Certainty::CloseCall);
    assert_eq!(certainties(&objects, &pods, false), [None, None, close]);
}

#[test]
fn replicas_with_affinity_to_each_other_fit_only_if_they_leave_together() {
    let mut objects = draining(&["4"]);
    let together = || affinity("podAffinity", "db", "host");
    let pods = ["db-0", "db-1"].map(|name| objects.pod(name, "a1", together()));
    let found = certainties(&objects, &pods, false);
    assert!(found.contains(&Some(Certainty::CloseCall)), "{found:?}");
}

#[test]
fn a_pod_follows_the_one_that_it_has_affinity_to() {
    let mut objects = draining(&["4"]);
    let pods = [
        objects.pod("web", "a1", affinity("podAffinity", "db", "host")),
        objects.pod("db", "a1", cpu("1")),
    ];
    assert_eq!(certainties(&objects, &pods, false), [None; 2]);
    let nowhere = Some(Certainty::Nowhere);
    assert_eq!(certainties(&objects, &pods[..1], false), [nowhere]);
}

#[test]
fn a_drained_zone_still_counts_in_a_spread() {
    let mut objects = draining(&["4", "4"]);
    let pods =
        ["a1", "b1", "c1"].map(|it| objects.pod(&format!("web-{it}"), it, spread("web", "zone")));
    let nowhere = Some(Certainty::Nowhere);
    assert_eq!(certainties(&objects, &pods[..1], false), [nowhere]);

    // While a second replica waits there, the zone isn't empty yet.
    let both = [
        pods[0].clone(),
        objects.pod("web-2", "a1", spread("web", "zone")),
    ];
    let expected = [Some(Certainty::CloseCall), Some(Certainty::NoRoom)];
    assert_eq!(certainties(&objects, &both, false), expected);
}

#[test]
fn a_surged_pod_is_in_its_own_replacements_way() {
    let mut objects = draining(&[]);
    objects.node("a2", "4");
    let pods = [objects.pod("web", "a1", affinity("podAntiAffinity", "web", "zone"))];
    assert_eq!(certainties(&objects, &pods, false), [None]);
    let problem = problems(&objects, &pods, true).remove(0).unwrap();
    let words = "its replacement while it still runs: pod anti-affinity";
    assert!(problem.to_string().contains(words), "{problem}");

    // Once detached, it no longer has the hash.
    let mut spec = affinity("podAntiAffinity", "web", "zone");
    let terms = &mut spec["affinity"]["podAntiAffinity"];
    terms["requiredDuringSchedulingIgnoredDuringExecution"][0]["matchLabelKeys"] =
        json!(["pod-template-hash"]);
    let pods = [objects.pod("web", "a1", spec)];
    let problem = problems(&objects, &pods, true).remove(0).unwrap();
    assert!(problem.to_string().contains("another pod's"), "{problem}");
}

#[test]
fn whatever_could_make_room_after_all_is_named() {
    let said = |field: &str, value: Value, node_label: &str| {
        let mut objects = draining(&["4"]);
        objects.nodes[1]
            .labels
            .insert(node_label.into(), "x".into());
        objects.pod("batch", "b1", cpu("3"));
        let mut spec = cpu("2");
        spec[field] = value;
        let pods = [objects.pod("web", "a1", spec)];
        let problem = problems(&objects, &pods, false).remove(0).unwrap();
        let text = problem.to_string();
        let hope = text.split_once("(1 node); cordoned (1 node)").unwrap().1;
        assert_eq!(problem.is_sure(), hope.is_empty());
        hope.to_owned()
    };
    assert_eq!(said("priority", json!(0), "k"), "");
    assert_eq!(
        said("priority", json!(1), "k"),
        "; it may preempt pods of lower priority"
    );
    assert_eq!(
        said("priority", json!(0), "karpenter.sh/nodepool"),
        "; Karpenter may add a node"
    );
    assert_eq!(
        said("schedulerName", json!("own"), "k"),
        "; its own scheduler may decide otherwise"
    );
}

#[test]
fn every_replica_of_a_template_needs_room() {
    for (replicas, certainty) in [(4, None), (5, Some(Certainty::NoRoom))] {
        let mut objects = draining(&["4"]);
        let mut pod = objects.pod("web", "a1", cpu("1"));
        let TemplateInfo(template) = decode(json!({
            "kind": "Deployment",
            "metadata": {"namespace": "ns", "name": "web"},
            "spec": {"replicas": replicas, "template": {"spec": cpu("1")}},
        }));
        pod.name.clone_from(&template.name);
        objects.inventory.add_pod(template);
        assert_eq!(certainties(&objects, &[pod], false), [certainty]);
    }
}

fn nodes_of(pods: &[Pod]) -> Vec<&str> {
    let mut nodes = Vec::from_iter(pods.iter().map(|it| &*it.node));
    nodes.sort_unstable();
    nodes
}

#[test]
fn a_later_step_sees_the_cluster_as_the_earlier_ones_leave_it() {
    let mut objects = draining(&["4"]);
    let pods = sized(&mut objects, &["3", "3"]);
    let mut placer = Placer::of_nodes(objects.nodes.clone(), &objects.inventory);
    placer.place(&moves(&pods, false));

    // The replacement that was left over takes the node that comes back.
    let mut nodes = objects.nodes.clone();
    (nodes[0].unschedulable, nodes[1].unschedulable) = (false, true);
    nodes.into_iter().for_each(|node| placer.set_node(node));
    let mut arrived = placer.commit();
    assert_eq!(nodes_of(&arrived), ["a1", "b1"]);

    arrived.retain(|it| it.node == "b1");
    assert_eq!(
        placer.place(&moves(&arrived, false)).problem(&arrived[0]),
        None
    );
    assert_eq!(nodes_of(&placer.commit()), ["a1"]);
}

#[test]
fn only_the_moves_that_are_committed_take_room() {
    let mut objects = draining(&["4"]);
    let pods = sized(&mut objects, &["3", "3", "3"]);
    let mut placer = Placer::of_nodes(objects.nodes.clone(), &objects.inventory);
    let fits = |placer: &mut Placer, n: usize| {
        let placements = placer.place(&moves(&pods[n..=n], false));
        placements.problem(&pods[n]).is_none()
    };

    assert!(fits(&mut placer, 0));
    placer.undo();
    assert!(fits(&mut placer, 1));
    assert_eq!(nodes_of(&placer.commit()), ["b1"]);
    placer.undo();
    assert!(!fits(&mut placer, 2));
}
