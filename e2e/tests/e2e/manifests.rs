//! `-f`: files as people write them, the mistakes that the API server refuses, and the limits.

use std::fs::{self, File};

use e2e::{Options, Sandbox, Value, binary, json};

use crate::warnings::kinds;

const NODES: &str = "\
apiVersion: v1
kind: Node
metadata:
  name: a
  labels:
    ssd: \"true\"
---
apiVersion: v1
kind: Node
metadata:
  name: b
";

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: db  # café
spec:
  nodeSelector:
    ssd: \"true\"
";

fn eligible(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.cli(&format!("explain -o json {flags}")).json()["eligibleNodes"].take()
}

/// The one line that refuses this content.
#[track_caller]
fn refusal(content: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::default();
    sandbox.write("bad.yaml", content);
    let error = sandbox.cli("explain -f bad.yaml").failure();
    assert!(
        error.starts_with("error: bad.yaml: ") && error.lines().count() == 1,
        "{error}"
    );
    error
}

#[test]
fn the_same_objects_are_read_alike_in_every_form() {
    let plain = format!("{NODES}---\n{POD}");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&plain).unwrap();
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let lines = objects.iter().map(|it| format!("{it}\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        text.encode_utf16().flat_map(bytes).collect()
    };
    let others = "kind: Service\nmetadata: {name: s}\nspec: {80: .nan}\n---\n\
        apiVersion: longhorn.io/v1\nkind: Node\nmetadata: {name: c, labels: {ssd: 'true'}}";
    let untyped = r#"{"kind": "NodeList", "items": [{"metadata": {"name": "a", "labels": {"ssd": "true"}}}]}"#;
    let merged = "{kind: Pod, metadata: {name: db, labels: &l {ssd: 'true'}}, spec: {nodeSelector: {<<: *l}}}";
    let forms: [Vec<u8>; _] = [
        plain.clone().into(),
        format!("# top\n---\n{NODES}---\n# nothing\n---\n\n---\n{POD}...\n---\n").into(),
        format!("{plain}---\n{others}").into(),
        serde_saphyr::to_string(&list).unwrap().into(),
        format!("{list:#}").into(),
        format!("\u{feff}{list}").into(),
        json!(objects).to_string().into(),
        lines.collect::<String>().into(),
        format!("{untyped}{}", objects[2]).into(),
        format!("{merged}\n---\n{NODES}").into(),
        format!("{untyped}\n---\n{POD}").into(),
        format!("{untyped}\n{POD}").into(),
        format!("{POD}--- # nodes\n{}\n{}\n", objects[0], objects[1]).into(),
        format!("{list:#}\n# dumped today\n").into(),
        format!("{},}}", list.to_string().strip_suffix('}').unwrap()).into(),
        format!(
            "%YAML 1.2\n---\n{NODES}...\n{}",
            POD.replace("apiVersion", "\"apiVersion\"")
        )
        .into(),
        plain.replace('\n', "\r\n").into(),
        format!("\u{feff}{plain}").into(),
        utf16(&plain, u16::to_le_bytes),
        utf16(&plain, u16::to_be_bytes),
        utf16(&format!("{list:#}"), u16::to_le_bytes),
    ];
    let sandbox = Sandbox::default();
    for (index, form) in forms.iter().enumerate() {
        sandbox.write(&index.to_string(), form);
        assert_eq!(
            eligible(&sandbox, &format!("-f {index}")),
            json!(["a"]),
            "form {index}"
        );
    }
}

#[test]
fn files_folders_and_standard_input_add_up() {
    let sandbox = Sandbox::default();
    fs::create_dir(sandbox.folder().join("all")).unwrap();
    sandbox.write("all/nodes.yml", NODES);
    sandbox.write("all/README.md", "not: [a manifest");
    let pod = sandbox.write("all/pod.yaml", POD);
    assert_eq!(eligible(&sandbox, "-f all"), json!(["a"]));

    let mut piped = sandbox.command(binary(), "explain -o json -f all/nodes.yml -f -");
    piped.stdin(File::open(pod).unwrap());
    assert_eq!(
        sandbox.spawn(&mut piped).wait().json()["eligibleNodes"],
        json!(["a"])
    );

    sandbox.write("later.yaml", POD.replace("ssd: \"true\"", "{}"));
    assert_eq!(
        eligible(&sandbox, "-f all -f later.yaml"),
        json!(["a", "b"])
    );
}

#[test]
fn every_workloads_template_is_read() {
    let sandbox = Sandbox::default();
    sandbox.write("nodes.yaml", NODES);
    let spec = json!({"template": {"spec": {"nodeSelector": {"ssd": "true"}}}});
    let of_cron_job = json!({"jobTemplate": {"spec": spec}});
    for kind in [
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "Job",
        "CronJob",
    ] {
        let spec = if kind == "CronJob" {
            &of_cron_job
        } else {
            &spec
        };
        let object = json!({"kind": kind, "metadata": {"name": "w"}, "spec": spec});
        sandbox.write("w.json", object.to_string());
        assert_eq!(
            eligible(&sandbox, &format!("{kind}/w -f nodes.yaml -f w.json")),
            json!(["a"])
        );
    }
}

#[track_caller]
fn assert_refused(specs: &[(&str, &str, &str)]) {
    for (spec, field, fix) in specs {
        let error = refusal(format!(
            "kind: Deployment\nmetadata: {{name: web}}\nspec:\n  template:\n    spec:\n      {spec}"
        ));
        assert!(
            error.contains("Deployment web: spec.template.spec."),
            "{error}"
        );
        assert!(
            error.contains(&format!("{field}: ")) && error.contains(fix),
            "{error}"
        );
    }
}

#[test]
fn a_toleration_that_the_api_server_refuses_is_refused_with_the_field_and_the_fix() {
    assert_refused(&[
        (
            "tolerations: [{key: k, effect: '*'}]",
            "[0].effect",
            "leave the effect out to match all",
        ),
        (
            "tolerations: [{key: k}, {key: k, value: 456}]",
            "[1].value",
            "quote it",
        ),
        (
            "tolerations: [{key: k, operator: Exists, value: v}]",
            "[0].value",
            "drop the value, or use operator: Equal",
        ),
        (
            "tolerations: [{key: k, tolerationSeconds: 5}]",
            "[0].tolerationSeconds",
            "needs effect: NoExecute",
        ),
        (
            "tolerations: [{key: k, effect: NoSchedule, tolerationSeconds: 5}]",
            "[0].tolerationSeconds",
            "needs effect: NoExecute",
        ),
        (
            "tolerations: [{key: k, effect: NoExecute, tolerationSeconds: 5s}]",
            "[0].tolerationSeconds",
            "no unit",
        ),
        (
            "tolerations: [{operator: Equal, value: v}]",
            "[0].operator",
            "an empty key needs operator: Exists",
        ),
        (
            "tolerations: [{key: k, operator: exists}]",
            "[0].operator",
            "did you mean Exists?",
        ),
        (
            "tolerations: [{key: k, operator: Gt, value: '01'}]",
            "[0].value",
            "no plus sign or leading zero",
        ),
        (
            "tolerations: [{key: k, operator: Lt, value: '+1'}]",
            "[0].value",
            "no plus sign or leading zero",
        ),
        (
            "tolerations: [{key: k, effect: noexecute}]",
            "[0].effect",
            "NoSchedule, PreferNoSchedule or NoExecute; did you mean NoExecute?",
        ),
        (
            "tolerations: [{key: k, effect: PreferNoScheduler}]",
            "[0].effect",
            "did you mean PreferNoSchedule?",
        ),
    ]);
}

#[test]
fn a_misplaced_field_or_a_bad_selector_is_refused_with_the_field_and_the_fix() {
    let terms = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms:";
    assert_refused(&[
        ("nodeSelector: {ssd: true}", "nodeSelector.ssd", "quote it"),
        ("nodeSelector: {ssd: yes}", "nodeSelector.ssd", "quote it"),
        (
            "nodeSelector: key=value",
            "nodeSelector",
            "it is a map; write `key: value`",
        ),
        (
            "tolerations: {key: k}",
            "tolerations",
            "start each entry with a dash",
        ),
        (
            "toleration: [{key: k}]",
            "spec.toleration",
            "did you mean tolerations?",
        ),
        (
            "containers: [{tolerations: []}]",
            "containers[0].tolerations",
            "move it to spec.template.spec",
        ),
        (
            &format!("{terms} [{{matchExpressions: [{{key: k, operator: In}}]}}]}}}}}}"),
            "[0].values",
            "at least one value",
        ),
        (
            &format!("{terms} []}}}}}}"),
            "Execution",
            "needs a list of nodeSelectorTerms",
        ),
    ]);
}

#[test]
fn a_slip_that_would_change_the_plan_is_refused_with_the_field_and_the_fix() {
    assert_refused(&[
        (
            "podAntiAffinity: {}",
            "spec.podAntiAffinity",
            "move it to spec.template.spec.affinity",
        ),
        (
            "containers: [{resources: {cpu: 1}}]",
            "resources.cpu",
            "containers[0].resources.requests",
        ),
        (
            "containers: [{requests: {cpu: 1}}]",
            "[0].requests",
            "containers[0].resources",
        ),
        (
            "containers: [{ports: [{containerPort: '80'}]}]",
            "containerPort",
            "without quotes",
        ),
    ]);
    let template = "template: {spec: {}}";
    for (kind, spec, words) in [
        (
            "Deployment",
            "replicas: '3'",
            "spec.replicas: write a number",
        ),
        (
            "Deployment",
            "replicas: 1.5",
            "spec.replicas: write a number",
        ),
        ("StatefulSet", "replica: 3", "did you mean replicas?"),
        (
            "Deployment",
            "topologySpreadConstraints: []",
            "move it to spec.template.spec",
        ),
        (
            "Deployment",
            "strategy: {type: recreate}",
            "did you mean Recreate?",
        ),
        (
            "Deployment",
            "strategy: {maxSurge: 0}",
            "move it to spec.strategy.rollingUpdate",
        ),
        (
            "Deployment",
            "strategy: {rollingUpdate: {maxSurge: '2'}}",
            "maxSurge: write a number of pods",
        ),
        (
            "PodDisruptionBudget",
            "unhealthyPodEvictionPolicy: alwaysAllow",
            "did you mean AlwaysAllow?",
        ),
        (
            "PersistentVolume",
            "nodeAfinity: {}",
            "did you mean nodeAffinity?",
        ),
        (
            "PersistentVolumeClaim",
            "volumename: v",
            "did you mean volumeName?",
        ),
        (
            "Service",
            "selector: {matchLabels: {app: web}}",
            "directly under spec.selector",
        ),
    ] {
        let error = refusal(format!(
            "kind: {kind}\nmetadata: {{name: x}}\nspec: {{{spec}, {template}}}"
        ));
        assert!(error.contains(words), "{error}");
    }
}

/// The plan for a drain of the node `a`.
fn drain_plan(objects: &str) -> Value {
    let sandbox = Sandbox::default();
    sandbox.write("all.yaml", format!("{NODES}---\n{objects}"));
    let plan = "plan a taint-evictor/drain:NoSchedule -f all.yaml -o json";
    sandbox.cli(plan).json()
}

#[test]
fn nulls_and_numbers_are_read_as_kubectl_and_the_server_read_them() {
    let clean = drain_plan(
        "
kind: Node
metadata: {name: b}
spec: {taints: [{key: k, effect: PreferNoSchedule}]}
status: {allocatable: {cpu: 1250m, memory: 1G}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      containers: [{resources: {requests: {cpu: 500m, memory: 1M}}}]
      volumes: [{name: tmp, emptyDir: {}}]
",
    );
    let rendered = drain_plan(
        "
kind: Node
metadata: {name: b, uid: null}
spec: {taints: [{key: k, value: null, effect: PreferNoSchedule}]}
status: {allocatable: {cpu: 1.25, memory: 1e+09}}
---
kind: Deployment
metadata: {name: web, generation: null}
spec:
  replicas: 3.0
  template:
    metadata: {name: null, namespace: null}
    spec:
      containers: [{resources: {requests: {cpu: 0.5, memory: 1e+06}}}]
      volumes:
        - name: tmp
          emptyDir:
---
kind: NetworkPolicy
metadata: {name: deny}
spec: {podSelector: null, ingress: null, egress: [{to: null}]}
---
kind: Service
metadata: {name: web}
spec:
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeMode: Block}
",
    );
    assert_eq!(kinds(&clean, "deployment/web"), ["EmptyDir", "NoOtherNode"]);
    assert_eq!(rendered["warnings"], clean["warnings"]);
}

#[test]
fn a_service_or_a_network_policy_that_selects_by_hash_rules_a_surge_out() {
    let web = "
kind: Deployment
metadata: {name: web, uid: '1'}
spec: {template: {spec: {}}}
---
kind: ReplicaSet
metadata: {name: web-x, ownerReferences: [{kind: Deployment, name: web, controller: true}]}
spec: {template: {spec: {}}}
---
kind: Pod
metadata:
  name: web-x-1
  labels: {app: web, pod-template-hash: x}
  ownerReferences: [{kind: ReplicaSet, name: web-x, controller: true}]
spec: {nodeName: a}
";
    let service = |namespace: &str, selector: &str| {
        format!(
            "kind: Service\nmetadata: {{name: s, namespace: {namespace}}}\nspec: {{selector: {selector}}}"
        )
    };
    let by_hash = "{pod-template-hash: x}";
    let policy = format!(
        "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: p}}\n\
         spec: {{podSelector: {{matchLabels: {by_hash}}}}}"
    );
    for (object, in_the_way) in [
        (service("default", "{app: web}"), None),
        (service("other", by_hash), None),
        (service("default", by_hash), Some("Service default/s")),
        (policy, Some("NetworkPolicy default/p")),
    ] {
        let pod = drain_plan(&format!("{web}---\n{object}"))["pods"][0].take();
        match in_the_way {
            Some(name) => assert!(pod["noSurge"].to_string().contains(name), "{pod}"),
            None => assert_eq!(pod["outcome"], "replacedFirst", "{pod}"),
        }
    }
}

#[test]
fn a_broken_file_is_refused_with_its_place_and_none_of_its_secrets() {
    for (content, words) in [
        ("kind: Secret\ndata:\n  a: hunter2\n b: c", "line 4"),
        ("{\"kind\": \"Secret\",\n\"data\": \"hunter2\"]", "line 2"),
        (
            "kind: A\n---\n\n---\nkind: Secret\ndata:\n  a: hunter2\n b: c",
            "line 8",
        ),
        (
            "{\"kind\": \"A\"}\n{\"kind\": \"A\"}\n{\"data\": \"hunter2\"]",
            "line 3",
        ),
        ("kind: A\n---\n[\n5]", "line 4"),
        ("hunter2", "not a Kubernetes object"),
        ("password: hunter2", "has no kind"),
        ("kind: pod", "is written Pod"),
        ("kind: Deploymnet", "is written Deployment"),
        ("kind: 'Pod '", "more than letters"),
        (
            "kind: ConfigMap\n---\nkind: Pod\nmetadata: 5",
            "object 2: give the Pod a metadata.name",
        ),
        (
            "kind: Pod\nmetadata: {name: p}",
            "Pod p: spec: it is missing",
        ),
        (
            "kind: Node\nmetadata: {name: a}\nspec: {taints: [{key: k, effect: noexecute}]}",
            "spec.taints[0].effect",
        ),
        (
            "kind: Node\nmetadata: {name: a}\nspec: {unschedulable: 'no'}",
            "spec.unschedulable",
        ),
        (
            "kind: Job\nmetadata: {name: j}\nspec: {tolerations: [], template: {}}",
            "move it to spec.template.spec",
        ),
        (
            "kind: PodDisruptionBudget\nmetadata: {name: b}\nspec: {selector: {app: web}}",
            "under matchLabels",
        ),
    ] {
        let error = refusal(content);
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!(refusal(b"# caf\xe9\nkind: Service").contains("save it as UTF-8"));
    let sandbox = Sandbox::default();
    sandbox.write("empty", "# nothing\n");
    sandbox.write("pod", POD);
    for (file, words) in [
        ("absent", "absent: can't read it"),
        (".", "no .yaml, .yml or .json file"),
        ("empty", "no node, pod or workload"),
        (
            "pod",
            "the files have no node, so the cluster's are needed: can't read the kubeconfig",
        ),
    ] {
        let error = sandbox.cli(&format!("explain -f {file}")).failure();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn alias_bombs_are_refused() {
    let repeated = |alias: &str, times| vec![alias; times].join(",");
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", repeated(&format!("*a{}", n - 1), 9));
    let nested = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let long = format!("a: &a {{k: {}}}\n", "x".repeat(200_000));
    for bomb in [
        nested,
        format!("{long}b: [{}]", repeated("*a", 40_000)),
        format!("{long}b: {{<<: [{}]}}", repeated("*a", 40_000)),
        format!("{long}items: [{}]", repeated("{kind: X, b: *a}", 40_000)),
    ] {
        let error = refusal(format!("kind: List\n{bomb}"));
        assert!(error.contains("aliases expand too far"), "{error}");
    }
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let sandbox = Sandbox::default();
    let huge = File::create(sandbox.folder().join("huge")).unwrap();
    huge.set_len((4 << 30) + 1).unwrap();
    assert!(
        sandbox
            .cli("plan a -f huge")
            .failure()
            .contains("limit of 4 GiB")
    );

    let endless = format!("{{\"kind\": \"{}", "x".repeat(17 << 20));
    assert!(refusal(endless).contains("limit of 16 MiB"));
    let many = format!("[{}{{}}]", "{},".repeat(500_000));
    assert!(refusal(many).contains("limit of 500,000 objects"));
    for deep in ["{\"a\":", "a: ["] {
        refusal(deep.repeat(100_000));
    }
}

#[test]
fn a_list_larger_than_the_yaml_parsers_own_limits_is_ordinary() {
    let sandbox = Sandbox::default();
    let pod = |n| {
        let arguments = "a,".repeat(100);
        format!(
            "- {{kind: Pod, metadata: {{name: p{n}}}, spec: {{nodeName: a, containers: [{{args: [{arguments}]}}]}}}}\n"
        )
    };
    let pods: String = (0..2500).map(pod).collect();
    sandbox.write(
        "dump.yaml",
        format!("{NODES}---\nitems:\n{pods}kind: List\n"),
    );
    let report = sandbox
        .cli("plan a k:NoExecute -f dump.yaml -o json")
        .json();
    assert_eq!(report["summary"]["leavesNow"], 2500);
}

#[test]
fn an_object_with_no_namespace_gets_the_flags_or_the_contexts() {
    let sandbox = Sandbox::default();
    sandbox.write("in.yaml", format!("{NODES}---\n{POD}"));
    let context = json!({"name": "c", "context": {"cluster": "none", "namespace": "shop"}});
    let kubeconfig = json!({"current-context": "c", "contexts": [context]});
    sandbox.write("shop.json", kubeconfig.to_string());

    for (flags, namespace) in [
        ("", "default"),
        ("--kubeconfig=shop.json", "shop"),
        ("--kubeconfig=shop.json -n ops", "ops"),
    ] {
        let plan = sandbox.cli(&format!("plan a k:NoExecute -f in.yaml -o json {flags}"));
        assert_eq!(plan.json()["pods"][0]["namespace"], namespace);
    }
}

#[test]
fn kubectl_and_the_server_agree_with_us_on_what_is_valid() {
    let cluster = Options {
        controller_manager: false,
        kubelet: false,
        ..Options::default()
    }
    .start();
    let sandbox = cluster.sandbox();
    sandbox.write("shop.yaml", include_str!("files/shop.yaml"));
    let create = &mut cluster.command(e2e::program("kubectl"), "create -f shop.yaml");
    sandbox.spawn(create).wait().success();

    let dump = cluster.kubectl("get nodes -o json");
    sandbox.write("mixed", format!("{dump}---\n{POD}"));
    assert_eq!(eligible(sandbox, "-f mixed"), json!(["node-1"]));

    let loose = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {priority: 0.0, \
        containers: [{name: c, image: c}], volumes: [{name: tmp, emptyDir: null}]}}";
    sandbox.write("loose.yaml", format!("---\n{loose}"));
    let stored = cluster.kubectl("create --dry-run=server -f loose.yaml -o json");
    assert!(stored.contains("\"emptyDir\": {}"), "{stored}");
    assert!(kinds(&drain_plan(loose), "p").contains(&"EmptyDir".to_owned()));

    let bound = |value: &str| {
        let term =
            json!({"matchExpressions": [{"key": "cores", "operator": "Gt", "values": [value]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let pod = e2e::pod("p").pod_spec("affinity", json!({"nodeAffinity": required}));
        sandbox.write("pod.json", pod.0.to_string());
        cluster.cli("explain -f pod.json")
    };
    // Unlike a toleration's, the bound of a node selector only has to be a label's value.
    bound("01").success();
    cluster.kubectl("create --dry-run=server -f pod.json");
    assert!(bound("+1").failure().contains("values[0]"));
    let refusal = cluster.try_kubectl("create --dry-run=server -f pod.json");
    assert!(refusal.stderr.contains("values[0]"), "{refusal:?}");
}
