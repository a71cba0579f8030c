//! Refuses what the API server would, in the fields by which a pod needs room or other pods.

use super::{
    field::{Checked, Field},
    validate_labels::{PREFERRED, REQUIRED, label_selector},
};
use crate::{model::names, scheduling::quantity::Quantity};

const POLICIES: [&str; 2] = ["Honor", "Ignore"];

pub fn pod_spec(spec: &Field) -> Checked {
    for list in ["containers", "initContainers"] {
        spec.get(list).each(container)?;
    }
    resources(&spec.get("resources"))?;
    spec.get("topologySpreadConstraints").each(spread)?;
    let affinity = spec.get("affinity");
    for direction in ["podAffinity", "podAntiAffinity"] {
        let terms = affinity.get(direction);
        terms.check_spelling(&[REQUIRED, PREFERRED])?;
        terms.get(REQUIRED).each(pod_term)?;
    }
    Ok(())
}

fn container(container: &Field) -> Checked {
    container.check_spelling(&["resources"])?;
    let own = container.get("resources");
    container.refuse_misplaced(&["requests", "limits"], &own)?;
    resources(&own)?;
    container.get("ports").each(|port| {
        port.get("containerPort").whole_number(65535)?;
        port.get("hostPort").whole_number(65535)
    })
}

fn resources(resources: &Field) -> Checked {
    resources.check_spelling(&["requests", "limits"])?;
    let (requests, limits) = (resources.get("requests"), resources.get("limits"));
    resources.refuse_misplaced(&["cpu", "memory"], &requests)?;
    for list in [&requests, &limits] {
        for name in list.value.as_object().into_iter().flat_map(|it| it.keys()) {
            let amount = list.get(name);
            let is_standard = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str())
                || name.starts_with("hugepages-");
            amount.require(
                is_standard || name.contains('/'),
                "it is none of cpu, memory, ephemeral-storage and hugepages-SIZE; any other \
                 resource has a domain, as nvidia.com/gpu does",
            )?;
            let is_whole = quantity(&amount)?.is_none_or(|it| it.0 % 1000 == 0);
            amount.require(
                is_standard || is_whole || name.contains("kubernetes.io/"),
                "write a whole number",
            )?;
            let (request, limit) = (requests.get(name), limits.get(name));
            let both = quantity(&request)?.zip(quantity(&limit)?);
            request.require(
                both.is_none_or(|(request, limit)| request <= limit),
                "it is above the limit; lower it, or raise the limit",
            )?;
        }
    }
    Ok(())
}

fn quantity(field: &Field) -> Checked<Option<Quantity>> {
    let parsed = field
        .is_set()
        .then(|| Quantity::text_of(field.value).parse());
    parsed.transpose().map_err(|problem| field.fault(problem))
}

fn pod_term(term: &Field) -> Checked {
    term.check_spelling(&[
        "labelSelector",
        "topologyKey",
        "namespaces",
        "namespaceSelector",
        "matchLabelKeys",
        "mismatchLabelKeys",
    ])?;
    label_selector(&term.get("namespaceSelector"))?;
    selected_pods(term)
}

fn spread(constraint: &Field) -> Checked {
    constraint.check_spelling(&[
        "maxSkew",
        "topologyKey",
        "whenUnsatisfiable",
        "labelSelector",
        "minDomains",
        "nodeAffinityPolicy",
        "nodeTaintsPolicy",
        "matchLabelKeys",
    ])?;
    let (skew, domains) = (constraint.get("maxSkew"), constraint.get("minDomains"));
    for number in [Some(&skew), domains.is_set().then_some(&domains)]
        .into_iter()
        .flatten()
    {
        let is_positive = number.value.as_u64().is_some_and(|it| it > 0);
        number.require(is_positive, "write a whole number above 0, without quotes")?;
    }
    (constraint.get("whenUnsatisfiable")).one_of(&["DoNotSchedule", "ScheduleAnyway"])?;
    for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
        constraint.get(policy).optionally_one_of(&POLICIES)?;
    }
    selected_pods(constraint)
}

/// The fields that a term of affinity and a spread constraint share.
fn selected_pods(term: &Field) -> Checked {
    let (key, selector) = (term.get("topologyKey"), term.get("labelSelector"));
    key.require(
        !key.text()?.is_empty(),
        "it is missing; name a node label, such as kubernetes.io/hostname",
    )?;
    for keys in ["matchLabelKeys", "mismatchLabelKeys"].map(|it| term.get(it)) {
        keys.each(|key| key.passes(names::check_key))?;
        let is_used = keys.value.get(0).is_some();
        keys.require(selector.is_set() || !is_used, "it needs a labelSelector")?;
    }
    label_selector(&selector)
}
