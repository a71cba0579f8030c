//! `plan`: what a change of taints would do to the pods of some nodes, or what today's will.

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use clap::builder::PossibleValuesParser;

use crate::{
    cli::{
        args::{self, Connection},
        output::Output,
        plan_input::PlanInput,
        plan_report::PlanReport,
        preview_input::Files,
        selection::Selection,
    },
    model::{Node, cordon_note::COMMAND_MANAGER},
    preview::{risk::Risk, taint_change::TaintChange, warnings::PARTIAL},
    rules::Snapshot,
};

const EXAMPLES: &str = "\
Examples:
  # What would this taint do?
  taint-evictor plan node-1 dedicated=gpu:NoExecute

  # What will the taints that it has today do? And if one were removed?
  taint-evictor plan node-1
  taint-evictor plan node-1 dedicated-

  # What would draining a zone do? Fail if there is a warning
  taint-evictor plan -l topology.kubernetes.io/zone=a taint-evictor/drain:NoSchedule --strict

  # Fail on any warning but those that you expect
  taint-evictor plan node-1 taint-evictor/drain:NoSchedule --strict --ignore EmptyDir,JobFails

  # Try a manifest against the cluster's nodes, or work from a dump with no cluster
  taint-evictor plan --all spot=true:NoExecute -f deployment.yaml
  kubectl get nodes,ns,pv,pvc,pods,pdb,deploy,rs,sts,jobs,svc,netpol \\
    -A -o json --show-managed-fields > cluster.json
  taint-evictor plan node-1 spot:NoExecute -f cluster.json";

/// The status for a plan with warnings under `--strict`. Errors have 1, and misuse 2.
const WARNED: u8 = 3;

/// Show what a taint would do, before you set it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct PlanArgs {
    /// Nodes, and taints as for kubectl taint: KEY[=VALUE]:EFFECT sets one, KEY[:EFFECT]- removes it
    #[arg(value_name = "NODE|TAINT")]
    words: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    files: Files,
    /// The namespace of the objects in the files that name none [default: the context's]
    #[arg(short, long, value_parser = args::namespace)]
    namespace: Option<String>,
    /// Exit with status 3 if the plan has a warning
    #[arg(long)]
    strict: bool,
    /// With --strict, let warnings of this kind pass (repeatable)
    #[arg(long, value_name = "KIND", value_delimiter = ',', requires = "strict", value_parser = warning_kinds())]
    ignore: Vec<String>,
    /// Accepted as kubectl taint's; a plan always overwrites
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    output: Output,
}

fn warning_kinds() -> PossibleValuesParser {
    PossibleValuesParser::new(Risk::KINDS.iter().copied().chain([PARTIAL]))
}

pub async fn run(args: PlanArgs, connection: &Connection) -> Result<ExitCode> {
    let (names, changes) = split(&args.words)?;
    args.selection.check(&names)?;
    let choose = |snapshot: &Snapshot| {
        let nodes = args.selection.choose(&names, snapshot)?;
        check_removals(&nodes, &changes)?;
        Ok(nodes.iter().map(|node| node.name.clone()).collect())
    };
    let change = |node: &mut Node| changes.iter().for_each(|it| it.apply(&mut node.taints));
    let plan = match args.files.read(args.namespace.as_deref(), connection)? {
        Some(manifests) => PlanInput::of_files(manifests, connection, choose, change).await?,
        None => {
            let api = connection.open(COMMAND_MANAGER).await?;
            PlanInput::of_cluster(&api, &connection.lease_namespace, choose, change).await?
        }
    };
    plan.input.warn();
    let report = PlanReport::new(&plan, &changes);
    args.output.render(&report)?.print()?;
    let mut kinds = report.warnings.iter().map(|it| it.kind);
    let fails = args.strict && kinds.any(|kind| args.ignore.iter().all(|it| it != kind));
    Ok(ExitCode::from(if fails { WARNED } else { 0 }))
}

/// The names of nodes, and the changes.
fn split(words: &[String]) -> Result<(Vec<String>, Vec<TaintChange>)> {
    let (taints, mut names): (Vec<String>, Vec<String>) = words
        .iter()
        .cloned()
        .partition(|it| TaintChange::is_meant(it));
    // As in `kubectl taint nodes NAME`. A node with such a name is `node/node`.
    if names
        .first()
        .is_some_and(|it| ["node", "nodes", "no"].contains(&it.as_str()))
    {
        names.remove(0);
    }
    let parse = |text: &String| {
        let change = text.parse();
        change.map_err(|problem| anyhow!("can't read the taint {text:?}: {problem}"))
    };
    let changes: Vec<TaintChange> = taints.iter().map(parse).collect::<Result<_>>()?;
    for (index, change) in changes.iter().enumerate() {
        let TaintChange::Set(taint) = change else {
            continue;
        };
        let mut others = changes
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != index);
        if let Some((_, rival)) = others.find(|(_, it)| it.touches(taint)) {
            bail!("{change} and {rival} are about the same taint; give one of them");
        }
    }
    Ok((names, changes))
}

fn check_removals(nodes: &[&Node], changes: &[TaintChange]) -> Result<()> {
    for removal in changes
        .iter()
        .filter(|it| !matches!(it, TaintChange::Set(_)))
    {
        let mut taints = nodes.iter().flat_map(|node| &node.taints);
        ensure!(
            taints.any(|taint| removal.touches(taint)),
            "{removal} removes nothing: these nodes have no such taint; see `taint-evictor status`"
        );
    }
    Ok(())
}
