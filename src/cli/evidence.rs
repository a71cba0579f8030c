//! Reads what a diagnosis or a warning needs beyond nodes, pods and budgets, and no more.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::cluster_read::CONCURRENT_READS;
use crate::{
    cluster::{Api, ApiError},
    model::{Budget, Pod, condition::EVICTION_PENDING, selector::Labels, workload::WorkloadKind},
    preview::{
        Forecast, Preview,
        diagnose::is_behind_closed_budget,
        evidence::{Evidence, owner_key},
        forecast::SurgeForecast,
        placement::Placer,
    },
    rules::TaintRole,
    scheduling::Gaps,
};

/// Fills in the preview's evidence for the pods of these nodes. Returns what couldn't be read.
pub async fn read(api: &Api, preview: &mut Preview, nodes: &[String]) -> Vec<String> {
    // An owner's counts bear on a pod's outcome only through its budget, or a drain's surge.
    let matters = |it: &Forecast| {
        it.blocker.is_some() || it.cause().is_some_and(|it| it.role == TaintRole::Drain)
    };
    read_with_owners(api, preview, nodes, matters).await
}

/// As [`read`], with the owner of every pod that leaves, which a plan's warnings need.
pub async fn read_for_plan(api: &Api, preview: &mut Preview, nodes: &[String]) -> Vec<String> {
    let mut unseen = read_with_owners(api, preview, nodes, |_| true).await;
    let failure = read_neighbours(api, preview, nodes).await;
    unseen.extend(failure.map(|error| format!("outages may be missed: {error}")));
    unseen
}

async fn read_with_owners(
    api: &Api,
    preview: &mut Preview,
    nodes: &[String],
    of: fn(&Forecast) -> bool,
) -> Vec<String> {
    preview.evidence = Evidence::default();
    // Each read tells which pods need the next.
    let failures = [
        (
            "outages and failed Jobs may be missed",
            read_owners(api, preview, nodes, of).await,
        ),
        (
            "surges are left out",
            read_deployments(api, preview, nodes).await,
        ),
        (
            "why a budget is closed is left out",
            read_budget_pods(api, preview, nodes).await,
        ),
        (
            "refusals by admission may be missed",
            read_refusals(api, preview, nodes).await,
        ),
    ];
    let unseen = failures
        .into_iter()
        .filter_map(|(loss, error)| Some(format!("{loss}: {}", error?)));
    unseen.collect()
}

/// Works out what the nodes lack for each replacement that is Pending. It needs every node in the
/// preview. Wherever it is left out, the diagnosis quotes the scheduler.
pub async fn explain_pending(api: &Api, preview: &mut Preview, has_inventory: bool) {
    let Preview {
        snapshot,
        evidence,
        inventory,
        now,
        ..
    } = preview;
    let of_deployments = evidence.deployments.values().map(|it| &it.pods);
    let peers = evidence
        .budget_pods
        .values()
        .chain(of_deployments)
        .flatten();
    let is_unscheduled = |pod: &&Pod| {
        pod.trouble
            .as_ref()
            .is_some_and(|it| it.unscheduled.is_some())
    };
    let pending: Vec<&Pod> = peers.filter(is_unscheduled).collect();
    if pending.is_empty() {
        return;
    }
    if !has_inventory {
        *inventory = api.inventory().await;
    }
    if Gaps::of(inventory, pending.iter().copied())
        .unread
        .is_empty()
    {
        let mut placer = Placer::new(snapshot, inventory, *now);
        let misfits = pending
            .iter()
            .filter_map(|pod| Some((pod.uid.clone(), placer.why_pending(pod)?)));
        evidence.misfits = misfits.collect();
    }
}

/// The forecasts of the pods that leave, or would after a release.
fn leaving<'a>(
    preview: &'a Preview,
    nodes: &[String],
) -> impl Iterator<Item = Forecast<'a>> + use<'a> {
    let forecasts = preview.forecasts(nodes).into_iter();
    let released = forecasts.map(|mut it| it.released.take().map_or(it, |it| *it));
    released.filter(Forecast::leaves)
}

async fn read_owners(
    api: &Api,
    preview: &mut Preview,
    nodes: &[String],
    of: fn(&Forecast) -> bool,
) -> Option<ApiError> {
    let owners: BTreeSet<_> = leaving(preview, nodes)
        .filter(of)
        .filter_map(|it| owner_key(it.pod))
        .collect();
    let owners = owners.into_iter().filter_map(|(namespace, kind, name)| {
        let kind = WorkloadKind::named(&kind).filter(|it| it.name != "DaemonSet")?;
        Some((kind, namespace, name))
    });
    let get = async |(kind, namespace, name): (_, String, String)| {
        api.workload(kind, &namespace, &name).await
    };
    let (workloads, failure) = each(owners, get).await;
    for workload in workloads.into_iter().flatten() {
        preview.evidence.workloads.insert(workload);
    }
    failure
}

async fn read_neighbours(api: &Api, preview: &mut Preview, nodes: &[String]) -> Option<ApiError> {
    let namespaces: BTreeSet<String> = leaving(preview, nodes)
        .filter(|it| it.pod.ready && preview.evidence.workloads.lacks_counts(it.pod))
        .map(|it| it.pod.namespace.clone())
        .collect();
    let (lists, failure) = each(namespaces, async |namespace: String| {
        let pods = api.pods_labelled(&namespace, &Labels::new()).await?;
        Ok((namespace, pods))
    })
    .await;
    for (namespace, pods) in lists {
        preview.evidence.neighbours.add(&namespace, &pods);
    }
    failure
}

async fn read_deployments(api: &Api, preview: &mut Preview, nodes: &[String]) -> Option<ApiError> {
    let depends = |it: &Forecast| {
        matches!(
            it.surge,
            Some(SurgeForecast::Unknown | SurgeForecast::Detached)
        )
    };
    let pods = leaving(preview, nodes)
        .filter(depends)
        .filter_map(|it| Some((owner_key(it.pod)?, it.pod)));
    let pods: BTreeMap<_, _> = pods.collect();
    let namespaces: BTreeSet<&str> = pods.values().map(|pod| &*pod.namespace).collect();
    let ((states, no_state), (selectors, no_selectors)) = tokio::join!(
        each(pods, async |(owner, pod)| Ok((
            owner,
            api.deployment_state(pod).await?
        ))),
        each(namespaces, async |namespace| api
            .pod_selectors(namespace)
            .await),
    );
    // Without the selectors, no surge can be promised.
    if no_selectors.is_none() {
        preview.evidence.deployments = states.into_iter().collect();
        // Each answer has every NetworkPolicy.
        let selectors = selectors
            .into_iter()
            .flatten()
            .map(|it| (it.object.clone(), it));
        preview.evidence.selectors = BTreeMap::from_iter(selectors).into_values().collect();
    }
    no_state.or(no_selectors)
}

async fn read_budget_pods(api: &Api, preview: &mut Preview, nodes: &[String]) -> Option<ApiError> {
    let waiting = leaving(preview, nodes).filter(|it| it.waits_for().is_some());
    let budgets = waiting.flat_map(|it| preview.snapshot.budgets_of(it.pod));
    let closed: BTreeMap<_, _> = budgets
        .filter(|it| it.is_exhausted())
        .map(|it| (it.to_string(), it))
        .collect();
    let (pods, failure) = each(closed, async |(name, budget)| {
        Ok((name, pods_of(api, budget).await?))
    })
    .await;
    preview.evidence.budget_pods = pods.into_iter().collect();
    failure
}

/// Events are costly to list, so we go by the node's word that some pod is refused.
async fn read_refusals(api: &Api, preview: &mut Preview, nodes: &[String]) -> Option<ApiError> {
    let may_be_refused = |it: &Forecast| {
        let condition = it.node.condition(EVICTION_PENDING);
        condition.is_some_and(|it| it.reason == "Blocked")
            && it.is_due()
            && !is_behind_closed_budget(it, &preview.snapshot)
    };
    let namespaces: BTreeSet<_> = leaving(preview, nodes)
        .filter(may_be_refused)
        .map(|it| &it.pod.namespace)
        .collect();
    let (events, failure) = each(namespaces, async |namespace| {
        api.pod_warnings(namespace).await
    })
    .await;
    for event in events.into_iter().flatten() {
        let of_pod = preview
            .evidence
            .events
            .entry(event.involved_object.uid.clone());
        of_pod.or_default().push(event);
    }
    failure
}

async fn pods_of(api: &Api, budget: &Budget) -> Result<Vec<Pod>, ApiError> {
    let selector = budget.spec.selector.clone().unwrap_or_default();
    let mut pods = api
        .pods_labelled(&budget.namespace, &selector.match_labels)
        .await?;
    pods.retain(|pod| budget.selects(pod));
    Ok(pods)
}

/// The answers, and one of the failures.
async fn each<Q, A>(
    questions: impl IntoIterator<Item = Q>,
    ask: impl AsyncFn(Q) -> Result<A, ApiError>,
) -> (Vec<A>, Option<ApiError>) {
    let mut results = stream::iter(questions)
        .map(|it| ask(it))
        .buffered(CONCURRENT_READS);
    let (mut answers, mut failure) = (Vec::new(), None);
    while let Some(result) = results.next().await {
        match result {
            Ok(answer) => answers.push(answer),
            Err(error) => failure = Some(error),
        }
    }
    (answers, failure)
}
