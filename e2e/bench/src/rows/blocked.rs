//! What pods that stay blocked cost the API server, and whether a free pod waits behind them.

use std::thread::sleep;
use std::time::Instant;

use e2e::secs;

use crate::audit_log::AuditLog;
use crate::bench::{Bench, logged};
use crate::evictor::TAINT;
use crate::results::{Figure, Goal, Row, Unit, thousands};
use crate::template::{ObjectId, Template};
use crate::testbed::Testbed;

const NODES: usize = 30;
const PODS_EACH: usize = 100;
/// The pods under one budget.
const HEALTHY: usize = 10;
/// The pause after which each of this many budgets is asked again.
const WATCHED_SECONDS: usize = 150;
/// For the events of the first attempts, which trail them.
const EVENT_SECONDS: usize = 10;

pub fn run(bench: &Bench) -> Row {
    let nodes = bench.shrunk(NODES);
    let testbed = Testbed::start().with_room_to_taint(nodes + bench.rounds);
    let cluster = &testbed.cluster;
    let mut group = testbed.name_nodes(nodes, PODS_EACH);
    for (index, pod) in group.pods.iter_mut().enumerate() {
        pod.app = index / HEALTHY;
    }
    let apps: Vec<ObjectId> = group.pods.iter().step_by(HEALTHY).copied().collect();
    // Each app has lost one replica already, which is all that its budget allows.
    let closed = Template::budget(cluster, HEALTHY as u32 + 1, HEALTHY as u32);
    testbed.put(&closed, &apps);
    testbed.put(&testbed.pod, &group.pods);
    testbed.put(&testbed.node, &group.nodes);
    let controller = cluster.controller("");
    for node in &group.nodes {
        cluster.set_taints(&node.node_name(), &[TAINT]);
    }
    controller.wait_metric("pods_blocked", group.pods.len() as f64);
    sleep(secs(bench.shrunk(EVENT_SECONDS) as u64));

    let mut audit_log = AuditLog::open(cluster);
    let (start, cpu_before) = (Instant::now(), testbed.server_cpu_seconds());
    sleep(secs(bench.shrunk(WATCHED_SECONDS) as u64));
    let cpu = testbed.server_cpu_seconds() - cpu_before;
    let period = start.elapsed().as_secs_f64();
    let writes = audit_log.writes().iter();
    let retries = writes.filter(|it| it.resource == "pods/eviction").count();
    let free_pods = (0..bench.rounds).map(|_| logged("a free pod", evict_a_free_pod(&testbed)));
    let free_pod = Figure::detail("a free pod", Unit::Seconds, free_pods.collect());
    assert_eq!(controller.metric("pods_blocked"), group.pods.len() as f64);

    let load = cpu / period;
    let goals = [
        Goal::at_most("under 10% of the server's core", 0.1, Unit::Cores, load),
        Goal::at_most(
            "a free pod within 1 s",
            1.0,
            Unit::Seconds,
            free_pod.median(),
        ),
    ];
    let each_minute = retries as f64 * 60.0 / period;
    let figures = [
        Figure::detail("the API server's CPU", Unit::Cores, vec![load]),
        Figure::detail("retries a minute", Unit::Count, vec![each_minute]),
        free_pod,
    ];
    let pods = thousands(group.pods.len());
    let work = format!("{pods} pods blocked by {} budgets", apps.len());
    Row::new(work, figures, goals)
}

/// Its taint has a key of its own, so that it isn't taken for the spread of an earlier one.
fn evict_a_free_pod(testbed: &Testbed) -> f64 {
    let node = testbed.add_nodes(&testbed.node, 1, 1).nodes[0].node_name();
    let mut audit_log = AuditLog::open(&testbed.cluster);
    let taint = format!("{node}:NoExecute");
    testbed.cluster.set_taints(&node, &[&taint]);
    audit_log.since_opening(1)
}
