//! How objects travel: as protobuf or as JSON, compressed or not.

use e2e::{Cluster, Options, json, node, pod};
use taint_evictor::{
    cluster::{self, Api, Clock},
    model::Pod,
};

#[test]
fn a_pod_is_the_same_in_protobuf_as_in_json() {
    let cluster = Options {
        kubelet: false,
        ..Options::default()
    }
    .start();
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1"});
    let note = r#"{"version":1,"hash":"h","replicaSet":"web-h","deployment":"web","available":1,"since":"2027-01-01T00:00:00Z"}"#;
    let volumes = json!([{"name": "a", "emptyDir": {}}, {"name": "b", "persistentVolumeClaim": {"claimName": "b"}}]);
    let full = pod("full")
        .on("a")
        .tolerate_for("k", 0)
        .toleration(json!({"key": "j", "value": "v"}))
        .annotate("taint-evictor/detached", note)
        .annotate("karpenter.sh/do-not-disrupt", "1h")
        .set("metadata.ownerReferences", json!([owner]))
        .set("metadata.finalizers", json!(["example.com/keep"]))
        .pod_spec("volumes", volumes)
        .pod_spec("hostNetwork", true)
        .pod_spec("priorityClassName", "system-node-critical");
    cluster.submit([
        node("a"),
        full,
        pod("plain")
            .on("a")
            .pod_spec("terminationGracePeriodSeconds", 0),
    ]);
    let at = "2027-01-01T00:00:00Z";
    let crashing = json!({
        "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 2,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
    });
    let unready =
        json!({"type": "Ready", "status": "False", "reason": "Why", "lastTransitionTime": at});
    let status = json!({"phase": "Running", "startTime": at, "conditions": [unready], "containerStatuses": [crashing]});
    cluster.patch("pods/full/status", json!({"status": status}));
    cluster.kubectl("delete pod full --wait=false");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listed = runtime.block_on(async {
        let (client, _) = cluster::connect(Some(&cluster.admin().path), None)
            .await
            .unwrap();
        let api = Api::new(client, Clock::starting_at(chrono::Utc::now()), "test");
        api.pods_surely_on("a").await.unwrap().items
    });

    let from_json = ["full", "plain"]
        .map(|name| serde_json::from_value::<Pod>(cluster.get(&format!("pods/{name}"))).unwrap());
    assert_eq!(listed, from_json);
    let full = &listed[0];
    assert!(
        full.pinned
            && full.terminating
            && full.has_claim
            && full.has_empty_dir
            && full.detached.is_some()
    );
    assert!(
        full.trouble
            .as_ref()
            .is_some_and(|it| it.container.is_some()),
        "{full:?}"
    );
}

#[test]
fn a_command_has_a_large_list_compressed_and_the_controller_does_not() {
    const PADDING: usize = 200_000;
    let cluster = Cluster::start();
    let large = pod("large").annotate("padding", &"x".repeat(PADDING));
    cluster.create([node("a"), node("b"), large.on("a")]);
    let bytes_listed = || {
        let metrics = cluster.get("/metrics");
        let sums = metrics.as_str().unwrap().lines().filter(|line| {
            let parts = [
                "response_sizes_sum",
                r#"resource="pods""#,
                r#"scope="cluster""#,
                "LIST",
            ];
            parts.iter().all(|part| line.contains(part))
        });
        let sum = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        sums.map(sum).sum::<f64>() as usize
    };
    let before = bytes_listed();

    let plan = cluster.cli("plan a k:NoExecute").success();

    assert!(plan.contains("default/large"), "{plan}");
    let by_command = bytes_listed() - before;
    assert!((1..PADDING / 10).contains(&by_command), "{by_command}");

    let _controller = cluster.controller("");
    cluster.set_taints("a", &["k:NoExecute"]);
    cluster.wait_left("large");

    assert!(bytes_listed() - before > PADDING);
}
