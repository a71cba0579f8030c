//! `explain`: why a pod stays or when it leaves, and which nodes would take it.

mod removals;
mod report;
mod subject;
mod target;

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};

use self::{removals::GonePod, report::Explanation, subject::Subject, target::Target};
use crate::{
    cli::{
        args::{self, Connection},
        cluster_read::{self, ClusterRead},
        evidence,
        output::Output,
        preview_input::{Files, PreviewInput},
    },
    cluster::{Api, ApiError},
    manifests::Manifests,
    model::{Pod, cordon_note::COMMAND_MANAGER, text, workload::Workload},
    scheduling::Gaps,
};

const EXAMPLES: &str = "\
Examples:
  # Why is this pod Pending, or why is it leaving?
  taint-evictor explain web-5d8f7c9b6d-x2x9k -n shop

  # When was this pod evicted, and who asked for that?
  taint-evictor explain shop/web-5d8f7c9b6d-7hq4m

  # Which nodes would take a Deployment's pods?
  taint-evictor explain deployment/web

  # The same for a manifest that isn't applied yet, as a list of names
  taint-evictor explain -f deployment.yaml -o json | jq -r '.eligibleNodes[]'";

/// Show why a pod stays or leaves, and which nodes would take it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ExplainArgs {
    /// A pod, or a workload such as deployment/web. With -f, it may be left out if there is only one
    #[arg(value_name = "[KIND/]NAME", required_unless_present = "filename", value_parser = target::parse)]
    target: Option<Target>,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = args::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: ExplainArgs, connection: &Connection) -> Result<ExitCode> {
    let named = args.target.as_ref().and_then(|it| it.namespace.as_deref());
    let namespace = named.or(args.namespace.as_deref());
    let (mut input, subject) = match args.files.read(namespace, connection)? {
        Some(mut manifests) => {
            let subject = find(&manifests, args.target.as_ref(), namespace)?;
            let mut input = PreviewInput::of_files(&mut manifests, connection).await?;
            input.populate(manifests.pods.into_values());
            (input, subject)
        }
        None => {
            let target = args.target.as_ref().context("name a pod or a workload")?;
            let api = connection.open(COMMAND_MANAGER).await?;
            let namespace = namespace.unwrap_or(api.default_namespace());
            let (found, removals) = tokio::join!(
                on_cluster(&api, connection, target, namespace),
                removals_of(&api, target, namespace),
            );
            let Some((input, subject)) = found? else {
                let removals = removals.with_context(|| missing(target, namespace))?;
                ensure!(!removals.is_empty(), missing(target, namespace));
                let (namespace, name) = (namespace.to_owned(), target.name.clone());
                args.output
                    .render(&GonePod {
                        namespace,
                        name,
                        removals,
                    })?
                    .print()?;
                return Ok(ExitCode::SUCCESS);
            };
            // A pod that exists is explained in full without its events.
            (
                input,
                Subject {
                    removals: removals.unwrap_or_default(),
                    ..subject
                },
            )
        }
    };
    let gaps = Gaps::of(&input.preview.inventory, [&subject.pod]);
    input.unseen.extend(gaps.unread);
    input.warn();
    args.output
        .render(&Explanation::new(&input, &subject, gaps.not_checked))?
        .print()?;
    Ok(ExitCode::SUCCESS)
}

fn missing(target: &Target, namespace: &str) -> String {
    let plural = target.kind.map_or("pods", |kind| kind.plural);
    format!(
        "there is no {target} in the namespace {namespace}; see `kubectl get {plural} -A`, and pass -n"
    )
}

async fn removals_of(
    api: &Api,
    target: &Target,
    namespace: &str,
) -> Result<Vec<removals::RemovalRow>, ApiError> {
    let events = match target.kind {
        None => api.events_of_pod(namespace, &target.name).await?,
        Some(_) => Vec::new(),
    };
    Ok(removals::among(events, api.clock().now()))
}

/// `None` if there is no such pod or workload. The right to read its namespace is enough for an answer.
async fn on_cluster(
    api: &Api,
    connection: &Connection,
    target: &Target,
    namespace: &str,
) -> Result<Option<(PreviewInput, Subject)>> {
    // By far the longest read, so it starts first.
    let inventory = api.start_inventory();
    let (found, read) = tokio::join!(
        fetch(api, target, namespace),
        ClusterRead::read(api, &connection.lease_namespace),
    );
    let Some((subject, unseen)) = found? else {
        return Ok(None);
    };
    let mut read = read?;
    read.unseen
        .extend(unseen.map(|error| format!("its pods are left out: {error}")));
    let mut by_node = BTreeMap::<String, Vec<Pod>>::new();
    for pod in &subject.running {
        by_node
            .entry(pod.node.clone())
            .or_default()
            .push(pod.clone());
    }
    let names: Vec<String> = by_node.keys().cloned().collect();
    for (node, pods) in by_node {
        read.snapshot.set_pods(&node, pods, api.clock().now());
    }
    // In a drain, a critical pod waits for the other pods of its node.
    let mut drained = names.clone();
    drained.retain(|name| {
        subject.pod.critical && read.snapshot.node(name).is_some_and(|it| it.needs_pods())
    });
    if let Err(error) = read.read_pods(api, &drained).await {
        read.unseen
            .push(format!("its wait for other pods may be missed: {error}"));
    }
    if let Err(error) = cluster_read::read_pods_for_holds(api, &mut read.snapshot, &names).await {
        read.unseen.push(format!("a hold may be missed: {error}"));
    }
    let mut input = PreviewInput::of_cluster(read, api);
    // It is read by itself too, for someone who may not list the pods of all namespaces.
    let (mut inventory, own) = tokio::join!(
        inventory,
        api.pod_info(target.kind, namespace, &target.name)
    );
    own?.into_iter().for_each(|pod| inventory.add_pod(pod));
    input.preview.inventory = inventory;
    input
        .unseen
        .extend(evidence::read(api, &mut input.preview, &names).await);
    evidence::explain_pending(api, &mut input.preview, true).await;
    Ok(Some((input, subject)))
}

/// Also returns why a workload's pods couldn't be listed, if they couldn't.
async fn fetch(
    api: &Api,
    target: &Target,
    namespace: &str,
) -> Result<Option<(Subject, Option<ApiError>)>> {
    let Some(kind) = target.kind else {
        let pod = api.get::<Pod>(Some(namespace), &target.name).await?;
        return Ok(pod.map(|pod| (Subject::pod(pod), None)));
    };
    let Some(workload) = api.workload(kind, namespace, &target.name).await? else {
        return Ok(None);
    };
    let pods = match &workload.selector {
        Some(selector) => api.pods_labelled(namespace, &selector.match_labels).await,
        None => Ok(Vec::new()),
    };
    Ok(Some((
        Subject::workload(&workload, pods.iter().flatten()),
        pods.err(),
    )))
}

fn find(
    manifests: &Manifests,
    target: Option<&Target>,
    namespace: Option<&str>,
) -> Result<Subject> {
    let pods = manifests.pods.values().map(|pod| (pod, None));
    let workloads = manifests.workloads.values().map(|it| (&it.pod, Some(it)));
    let all: Vec<(&Pod, Option<&Workload>)> = pods.chain(workloads).collect();
    ensure!(
        !all.is_empty(),
        "the files have no pod or workload; add one with -f"
    );
    let wanted = target.map(Target::to_string);
    let is_named = |pod: &Pod| {
        wanted
            .as_deref()
            .is_none_or(|it| it.trim_start_matches("pod/") == pod.name)
    };
    let mut found = all.clone();
    found.retain(|(pod, _)| is_named(pod) && namespace.is_none_or(|it| it == pod.namespace));
    let listed = |some: &[(&Pod, _)]| {
        let names: Vec<String> = some.iter().map(|(pod, _)| pod.to_string()).collect();
        text::few(&names, 5)
    };
    match found[..] {
        [(pod, None)] => Ok(Subject::pod(pod.clone())),
        [(_, Some(workload))] => Ok(Subject::workload(workload, manifests.pods.values())),
        [] => {
            let what = wanted.unwrap_or_else(|| "pod or workload".to_owned());
            let place = namespace.map(|it| format!(" in the namespace {it}"));
            let place = place.unwrap_or_default();
            bail!(
                "the files have no {what}{place}; name one of {}",
                listed(&all)
            )
        }
        _ => bail!(
            "the files have more than one; name one of {}",
            listed(&found)
        ),
    }
}
