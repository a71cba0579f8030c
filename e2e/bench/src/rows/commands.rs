//! How long each command takes, from its start to its exit.

use std::time::Instant;

use e2e::{Cluster, binary, json, program};

use crate::bench::Bench;
use crate::evictor::TAINT;
use crate::large_cluster::{LargeCluster, describe};
use crate::results::{Figure, Goal, Row, Unit, thousands};
use crate::template::{ObjectId, Template};

const SMALL: usize = 10;
const LARGE: usize = 1000;
/// The key of a taint that is held, so that `status` has something to show and `release` to end.
const HELD: &str = "mistake";

struct Timed {
    label: &'static str,
    /// It begins with `kubectl` if it is a peer's.
    line: String,
    /// What the command must print, to show that it did the work.
    prints: String,
}

const PLAN: &str = "plan";
const EXPLAIN: &str = "explain";
const DESCRIBE: &str = "kubectl describe node";
const DRAIN: &str = "drain, an empty node";
const KUBECTL_DRAIN: &str = "kubectl drain, an empty node";

pub fn run(bench: &Bench) -> Row {
    let mut large_cluster = LargeCluster::start();
    let nodes = bench.shrunk(LARGE).max(SMALL);
    let small = time_all(&mut large_cluster, SMALL, bench.rounds);
    let mut figures = time_all(&mut large_cluster, nodes, bench.rounds);

    let mut goals = Vec::new();
    for label in [PLAN, EXPLAIN] {
        let ours = find(&figures, label);
        let goal = format!("{label} in under 1 s");
        goals.push(Goal::at_most(&goal, 1.0, Unit::Seconds, ours.median()));
        goals.push(Goal {
            goal: format!("{label} at least as fast as {DESCRIBE}"),
            ..Goal::faster(1.0, ours, find(&figures, DESCRIBE))
        });
    }
    for (figures, nodes) in [(&small, SMALL), (&figures, nodes)] {
        let of = format!("the time of {KUBECTL_DRAIN}, on {} nodes", thousands(nodes));
        let [ours, kubectl] = [DRAIN, KUBECTL_DRAIN].map(|label| find(figures, label));
        goals.push(Goal::within(2.0, &of, ours, kubectl));
    }
    let on_small = format!("on {SMALL} nodes");
    figures.extend(small.into_iter().map(|figure| figure.of(&on_small)));
    let work = format!("Commands on {}", describe(nodes));
    Row::new(work, figures, goals)
}

fn find<'a>(figures: &'a [Figure], label: &str) -> &'a Figure {
    figures.iter().find(|it| it.label == label).expect(label)
}

fn time_all(large_cluster: &mut LargeCluster, nodes: usize, rounds: usize) -> Vec<Figure> {
    large_cluster.grow_to(nodes);
    let testbed = &large_cluster.testbed;
    let cluster = &testbed.cluster;
    // Four nodes are the fewest that can be held, and their pods outlast the benchmark.
    let (held, empty) = (
        testbed.name_nodes(4, 1),
        testbed.add_nodes(&testbed.node, 1, 0),
    );
    let patient = Template::pod(cluster, |pod| pod.tolerate_for(HELD, 3600));
    testbed.put(&patient, &held.pods);
    testbed.put(&testbed.node, &held.nodes);
    let controller = cluster.controller("--hold-above=0%");

    let empty_node = empty.nodes[0].node_name();
    let labels = Vec::from_iter(commands(&empty_node, 0).iter().map(|it| it.label));
    let mut samples = vec![Vec::new(); labels.len()];
    // The first round fills kubectl's discovery cache, and isn't counted.
    for round in 0..=rounds {
        for node in &held.nodes {
            cluster.set_taints(&node.node_name(), &[&format!("{HELD}={round}:NoExecute")]);
        }
        controller.wait_metric("nodes_held", 4.0);
        for (command, samples) in commands(&empty_node, round).iter().zip(&mut samples) {
            let seconds = command.time(cluster);
            samples.extend((round > 0).then_some(seconds));
        }
        controller.wait_metric("nodes_held", 0.0);
    }
    controller.terminate().success();
    testbed.remove(&held);
    testbed.remove(&empty);
    let figures = labels.into_iter().zip(samples);
    let figures = figures.map(|(label, times)| Figure::detail(label, Unit::Seconds, times));
    figures.collect()
}

/// No kubelet runs, so it is an empty node that is really drained or rolled.
fn commands(empty: &str, round: usize) -> Vec<Timed> {
    let first = ObjectId::default();
    let (node, pod) = (&first.node_name(), &first.pod_name());
    let ten = Vec::from_iter((0..SMALL).map(|it| ObjectId::of_node(it).node_name())).join(" ");
    let boot_id = json!({"status": {"nodeInfo": {"bootID": round.to_string()}}});
    let kubectl = program("kubectl").display().to_string();
    let reboot = format!("'{kubectl}' patch node {empty} --subresource=status -p '{boot_id}'");
    #[rustfmt::skip]
    let table: [(_, _, &str); _] = [
        (PLAN,                      format!("plan {node} {TAINT}"),                  pod),
        (EXPLAIN,                   format!("explain {pod}"),                        node),
        (DESCRIBE,                  format!("kubectl describe node {node}"),         pod),
        ("plan --all",              format!("plan --all {TAINT}"),                   "held"),
        ("status",                  "status".to_owned(),                             HELD),
        ("release",                 format!("release {HELD}"),                       "released"),
        ("doctor",                  "doctor".to_owned(),                             "lead"),
        ("drain --dry-run",         format!("drain {node} --dry-run"),               "dry run"),
        ("roll --dry-run",          format!("roll {node} --dry-run -- true"),        "30 pods"),
        ("roll --dry-run, 10 nodes", format!("roll {ten} --max-parallel=2 --dry-run -- true"), "60 pods"),
        ("roll --all --dry-run",     "roll --all --dry-run --force -- true".to_owned(), "Step 10"),
        ("cordon",                  format!("cordon {empty}"),                       "cordoned"),
        ("uncordon",                format!("uncordon {empty}"),                     "uncordoned"),
        (DRAIN,                     format!("drain {empty}"),                        "drained"),
        ("uncordon, after a drain", format!("uncordon {empty}"),                     "uncordoned"),
        (KUBECTL_DRAIN,             format!("kubectl drain {empty}"),                "drained"),
        ("kubectl uncordon",        format!("kubectl uncordon {empty}"),             "uncordoned"),
        ("roll, an empty node",     format!("roll {empty} --id=a{round} -- true"),   "rolled"),
        ("roll --reboot",           format!("roll {empty} --id=b{round} --reboot -- {reboot}"), "rolled"),
        ("drain --allow-outage",    format!("drain {empty} --allow-outage -o json"), "drained"),
        ("uncordon --all",          "uncordon --all".to_owned(),                     "uncordoned"),
        ("completion",              "completion bash".to_owned(),                    "explain"),
    ];
    let timed = table.map(|(label, line, prints)| Timed {
        label,
        line,
        prints: prints.to_owned(),
    });
    timed.into()
}

impl Timed {
    fn time(&self, cluster: &Cluster) -> f64 {
        let mut command = match self.line.strip_prefix("kubectl ") {
            Some(line) => cluster.command(program("kubectl"), line),
            None => cluster.command(binary(), &self.line),
        };
        let start = Instant::now();
        let output = command.output().expect("run a command");
        let seconds = start.elapsed().as_secs_f64();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(
            output.status.success() && stdout.contains(&self.prints),
            "`{}` should succeed and print {:?}:\n{stdout}{stderr}",
            self.line,
            self.prints
        );
        seconds
    }
}
