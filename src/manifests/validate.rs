//! Refuses what the API server would, in the fields that the rules read, and says how to mend it.

use super::{
    field::{Checked, Field},
    validate_labels::{PREFERRED, REQUIRED, label_selector, labels, node_selector},
    validate_placement,
};
use crate::model::{Effect, names, taint};

const SCHEDULING: [&str; 5] = [
    "tolerations",
    "nodeSelector",
    "nodeName",
    "affinity",
    "topologySpreadConstraints",
];
const AFFINITIES: [&str; 3] = ["nodeAffinity", "podAffinity", "podAntiAffinity"];
const LARGEST_COUNT: u64 = i32::MAX as u64;

pub fn node(node: &Field) -> Checked {
    labels(&node.get("metadata").get("labels"))?;
    let spec = node.get("spec");
    spec.check_spelling(&["taints", "unschedulable"])?;
    spec.get("taints").each(|taint| {
        taint.check_spelling(&["key", "value", "effect"])?;
        taint.get("key").passes(names::check_key)?;
        taint.get("value").passes(names::check_value)?;
        taint
            .get("effect")
            .passes(|it| it.parse::<Effect>().map(drop))
    })
}

pub fn budget(budget: &Field) -> Checked {
    let spec = budget.get("spec");
    spec.check_spelling(&["minAvailable", "maxUnavailable", "selector"])?;
    let amounts = [spec.get("minAvailable"), spec.get("maxUnavailable")];
    let both = amounts.iter().all(Field::is_set);
    spec.require(!both, "set minAvailable or maxUnavailable, not both")?;
    amounts.iter().try_for_each(|it| pod_count(it, 100))?;
    let unhealthy = spec.get("unhealthyPodEvictionPolicy");
    unhealthy.optionally_one_of(&["IfHealthyBudget", "AlwaysAllow"])?;
    label_selector(&spec.get("selector"))
}

fn pod_count(amount: &Field, most_percent: u64) -> Checked {
    let percent = (amount.value.as_str()).and_then(|it| it.strip_suffix('%')?.parse::<u64>().ok());
    amount.require(
        !amount.is_set()
            || amount.value.as_u64().is_some_and(|it| it <= LARGEST_COUNT)
            || percent.is_some_and(|it| it <= most_percent),
        "write a number of pods without quotes, or a percentage such as 50%",
    )
}

pub fn service(service: &Field) -> Checked {
    let spec = service.get("spec");
    let selector = spec.get("selector");
    let nested = selector.get("matchLabels");
    nested.require(
        !nested.value.is_object(),
        format_args!("a Service has its labels directly under {selector}"),
    )?;
    labels(&selector)
}

pub fn claim(claim: &Field) -> Checked {
    // `volumeMode` is listed so that it isn't taken for a slip.
    (claim.get("spec")).check_spelling(&["accessModes", "volumeName", "volumeMode"])
}

pub fn volume(volume: &Field) -> Checked {
    labels(&volume.get("metadata").get("labels"))?;
    let spec = volume.get("spec");
    spec.check_spelling(&["nodeAffinity"])?;
    let affinity = spec.get("nodeAffinity");
    let required = affinity.get("required");
    affinity.require(
        required.is_set() || !affinity.is_set(),
        "put its terms under required",
    )?;
    node_selector(&required)
}

pub fn workload(workload: &Field, kind: &str) -> Checked {
    let job = workload.get("spec");
    let job = job.get("jobTemplate");
    let owner = if kind == "CronJob" { &job } else { workload };
    let spec = owner.get("spec");
    let template = spec.get("template");
    template.require(template.is_set(), "it is missing; add the pod's template")?;
    let place = template.get("spec");
    for outer in [&workload.get("spec"), &spec] {
        outer.refuse_misplaced(&SCHEDULING, &place)?;
    }
    spec.check_spelling(&["replicas", "strategy"])?;
    for count in ["replicas", "minReadySeconds", "backoffLimit"] {
        spec.get(count).whole_number(LARGEST_COUNT)?;
    }
    if kind == "Deployment" {
        strategy(&spec.get("strategy"))?;
    }
    pod(&template)
}

fn strategy(strategy: &Field) -> Checked {
    strategy.check_spelling(&["type", "rollingUpdate"])?;
    let kind = strategy.get("type");
    if !kind.text()?.is_empty() {
        kind.one_of(&["RollingUpdate", "Recreate"])?;
    }
    let rolling = strategy.get("rollingUpdate");
    strategy.refuse_misplaced(&["maxSurge"], &rolling)?;
    rolling.check_spelling(&["maxSurge", "maxUnavailable"])?;
    pod_count(&rolling.get("maxSurge"), LARGEST_COUNT)
}

pub fn pod(pod: &Field) -> Checked {
    let (metadata, spec) = (pod.get("metadata"), pod.get("spec"));
    spec.require(spec.value.is_object(), "it is missing; add the pod's spec")?;
    pod.refuse_misplaced(&SCHEDULING, &spec)?;
    (spec.get("containers")).each(|container| container.refuse_misplaced(&SCHEDULING, &spec))?;
    spec.check_spelling(&SCHEDULING)?;
    labels(&metadata.get("labels"))?;
    labels(&spec.get("nodeSelector"))?;
    spec.get("nodeName").text()?;
    spec.get("tolerations").each(toleration)?;
    let affinity = spec.get("affinity");
    spec.refuse_misplaced(&AFFINITIES, &affinity)?;
    affinity.check_spelling(&AFFINITIES)?;
    let affinity = affinity.get("nodeAffinity");
    affinity.check_spelling(&[REQUIRED, PREFERRED])?;
    node_selector(&affinity.get(REQUIRED))?;
    validate_placement::pod_spec(&spec)
}

fn toleration(toleration: &Field) -> Checked {
    toleration.check_spelling(&["key", "operator", "value", "effect", "tolerationSeconds"])?;
    let [key, operator, value, effect, seconds] =
        ["key", "operator", "value", "effect", "tolerationSeconds"].map(|it| toleration.get(it));
    effect.require(
        effect.text()? != "*",
        "\"*\" is not an effect; leave the effect out to match all",
    )?;
    key.require(
        key.text()? != "*",
        "\"*\" is not a key; leave the key out, with operator: Exists, to match all",
    )?;
    if !effect.text()?.is_empty() {
        effect.passes(|it| it.parse::<Effect>().map(drop))?;
    }
    if !operator.text()?.is_empty() {
        operator.one_of(&["Equal", "Exists", "Gt", "Lt"])?;
    }
    if key.text()?.is_empty() {
        operator.require(
            operator.text()? == "Exists",
            "an empty key needs operator: Exists",
        )?;
    } else {
        key.passes(names::check_key)?;
    }
    match operator.text()? {
        "Exists" => value.require(
            value.text()?.is_empty(),
            "Exists takes no value; drop the value, or use operator: Equal",
        )?,
        "Gt" | "Lt" => value.require(
            taint::canonical_integer(value.text()?).is_some(),
            "Gt and Lt need a whole number, in quotes, with no plus sign or leading zero",
        )?,
        _ => value.passes(names::check_value)?,
    }
    if seconds.is_set() {
        seconds.require(
            seconds.value.is_i64(),
            "write a whole number of seconds, with no unit or quotes",
        )?;
        seconds.require(effect.text()? == "NoExecute", "it needs effect: NoExecute")?;
    }
    Ok(())
}
