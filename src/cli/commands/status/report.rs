//! What `status` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    cli::{
        output::Report,
        pod_row::{self, PodRow, Summary},
        preview_input::PreviewInput,
        table::Table,
        terminal::Page,
        tone::Tone,
    },
    model::{
        Effect, Node, Taint, Time,
        condition::{ConditionStatus, DRAINED, EVICTION_PENDING},
        taint, text, time,
    },
    rules::{
        NodeView, Outcome, TaintRole,
        built_in::BuiltIn,
        conditions::DrainProgress,
        cordon::{self, CordonOrigin},
        deadline::TaintPhase,
    },
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    nodes: Vec<NodeRow>,
    pods: Vec<PodRow>,
    holds: Vec<HeldKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    built_in: Option<BuiltIn>,
    notes: Vec<String>,
    pub unseen: Vec<String>,
    /// `None` if the pods couldn't be read.
    summary: Option<Summary>,
    /// The nodes that were asked for, if not all.
    #[serde(skip)]
    chosen: Option<BTreeSet<String>>,
    #[serde(skip)]
    now: Time,
}

#[derive(Clone, Serialize)]
struct NodeRow {
    name: String,
    roles: Vec<String>,
    taints: Vec<TaintRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cordon: Option<CordonRow>,
    drained: bool,
}

#[derive(Clone, Serialize)]
struct TaintRow {
    taint: String,
    role: &'static str,
    held: bool,
}

#[derive(Clone, Serialize)]
struct CordonRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
}

#[derive(Clone, Default, Serialize)]
struct HeldKey {
    key: String,
    nodes: Vec<String>,
    /// What `kubectl taint` needs to remove the key's held effects.
    #[serde(skip)]
    removals: BTreeSet<String>,
}

impl StatusReport {
    pub fn new(
        input: &PreviewInput,
        chosen: Option<BTreeSet<String>>,
        evicting: &[String],
        pods_seen: bool,
        mut notes: Vec<String>,
    ) -> Self {
        let mut forecasts = input.preview.forecasts(evicting);
        let views = evicting
            .iter()
            .filter_map(|name| input.preview.snapshot.node(name));
        let staying: BTreeSet<&str> = views
            .flat_map(|view| staying(view, input.preview.now))
            .collect();
        forecasts.retain(|it| it.outcome.cause().is_some() || staying.contains(&*it.pod.uid));
        let pods: Vec<PodRow> = forecasts.iter().map(PodRow::from).collect();
        notes.extend(input.notes(&forecasts));
        let mut holds = BTreeMap::<&str, HeldKey>::new();
        let mut nodes = Vec::new();
        for view in input.preview.snapshot.nodes() {
            let node = view.node();
            if chosen.as_ref().is_some_and(|it| !it.contains(&node.name)) {
                continue;
            }
            for taint in node.taints.iter().filter(|it| is_held(view, it)) {
                let hold = holds.entry(&taint.key).or_default();
                hold.key.clone_from(&taint.key);
                hold.nodes.push(node.name.clone());
                hold.removals.insert(taint.removal());
            }
            notes.extend(node.unreadable_annotations().iter().map(|key| {
                let name = &node.name;
                format!(
                    "{name}: an annotation doesn't parse; run `kubectl annotate node {name} {key}-`"
                )
            }));
            notes.extend(refusal(node, &pods));
            if node.unschedulable || !node.taints.is_empty() {
                nodes.push(NodeRow::new(view));
            }
        }
        Self {
            nodes,
            holds: holds.into_values().collect(),
            built_in: input.preview.built_in,
            notes,
            unseen: input.caveats(),
            chosen,
            now: input.preview.now,
            summary: pods_seen.then(|| Summary::of(&pods)),
            pods,
        }
    }

    /// Without what changes by the second.
    pub fn timeless(&self) -> Self {
        let mut status = self.clone();
        status.now = Time::MIN_UTC;
        for pod in &mut status.pods {
            pod.once_released = None;
            pod.after_seconds = None;
            pod.deleted_after_seconds = None;
        }
        status
    }
}

/// The node's word on a refusal that no budget explains, for want of the pod's events.
fn refusal(node: &Node, pods: &[PodRow]) -> Option<String> {
    let condition = node
        .condition(EVICTION_PENDING)
        .filter(|it| it.reason == "Blocked")?;
    let is_overdue = |it: &PodRow| {
        it.node == node.name && matches!(it.outcome, Outcome::Due(_)) && !it.is_replaced_first()
    };
    let message = || {
        format!(
            "{}: the controller reports {}",
            node.name, condition.message
        )
    };
    pods.iter().any(is_overdue).then(message)
}

/// The UIDs of the pods that a drain leaves on the node, and that someone should know of.
fn staying(view: NodeView<'_>, now: Time) -> Vec<&str> {
    let decisions = view.decisions(now);
    let staying = DrainProgress::of(view, &decisions, now)
        .into_iter()
        .flat_map(|it| it.staying);
    staying.map(|it| &*it.pod.uid).collect()
}

fn is_held(view: NodeView, taint: &Taint) -> bool {
    let mut states = view.taints().into_iter();
    states.any(|it| it.clock.taint == *taint && it.phase == TaintPhase::Held)
}

impl NodeRow {
    fn new(view: NodeView) -> Self {
        let node = view.node();
        let role = |(key, value): (&String, &String)| match key.as_str() {
            "kubernetes.io/role" => Some(value.clone()),
            key => key
                .strip_prefix("node-role.kubernetes.io/")
                .map(str::to_owned),
        };
        let status = |taint: &Taint| TaintRow {
            taint: taint.to_string(),
            role: match (view.settings().role(taint), taint.effect) {
                (Some(TaintRole::Drain), _) => "drains",
                (_, Effect::NoExecute) => "evicts",
                _ if view.settings().cordons(taint) => "cordons",
                _ => "repels",
            },
            held: is_held(view, taint),
        };
        // That taint only repeats the cordon.
        let is_own = |it: &&Taint| !node.unschedulable || it.key != taint::UNSCHEDULABLE;
        let drained = node.condition(DRAINED);
        Self {
            name: node.name.clone(),
            roles: node.labels.iter().filter_map(role).collect(),
            taints: node.taints.iter().filter(is_own).map(status).collect(),
            cordon: cordon::origin(node).map(CordonRow::new),
            drained: drained.is_some_and(|it| it.status == ConditionStatus::True),
        }
    }

    /// Its roles, and each thing about it.
    fn lines(&self) -> (String, Vec<String>) {
        let taints = self.taints.iter().map(|it| match (it.held, it.role) {
            (true, _) => format!("{} (held)", it.taint),
            (_, "drains") if self.drained => format!("{} (drained)", it.taint),
            (_, role) => format!("{} ({role})", it.taint),
        });
        let roles = Some(self.roles.join(",")).filter(|it| !it.is_empty());
        let lines = taints.chain(self.cordon.as_ref().map(CordonRow::words));
        (
            roles.unwrap_or_else(|| "<none>".to_owned()),
            lines.collect(),
        )
    }
}

impl CordonRow {
    fn new(origin: CordonOrigin) -> Self {
        Self {
            by: origin.by,
            reason: origin.reason,
            since: origin.since.map(time::stamp),
            until: origin.until.map(time::stamp),
        }
    }

    fn words(&self) -> String {
        let parts = [
            (" by ", &self.by),
            (" at ", &self.since),
            (" until ", &self.until),
            (": ", &self.reason),
        ];
        let parts = parts
            .iter()
            .filter_map(|(lead, it)| Some(format!("{lead}{}", it.as_ref()?)));
        format!("cordoned{}", parts.collect::<String>())
    }
}

impl Report for StatusReport {
    fn write(&self, page: &mut Page) {
        if self.nodes.is_empty() {
            self.notes.iter().for_each(|note| page.line(note));
            return page.line(match self.chosen.as_ref().map(Vec::from_iter).as_deref() {
                None => "No node is tainted or cordoned.".to_owned(),
                Some([only]) => format!("{only} is neither tainted nor cordoned."),
                Some(_) => "None of these nodes is tainted or cordoned.".to_owned(),
            });
        }
        page.table(node_table(&self.nodes));
        page.gap();
        if !self.pods.is_empty() {
            page.table(pod_row::table(&self.pods));
            page.gap();
            pod_row::write_diagnoses(page, &self.pods, self.now);
            page.gap();
        }
        for HeldKey {
            key,
            nodes,
            removals,
        } in &self.holds
        {
            let removals = Vec::from_iter(removals.iter().map(String::as_str)).join(" ");
            let nodes = text::count(nodes.len(), "node");
            let message = format!(
                "{key} is held on {nodes} as a mass taint. Undo it with `kubectl taint nodes --all \
                 {removals}`, or let it act with `taint-evictor release {key}`."
            );
            page.toned(Tone::Caution, message);
        }
        self.notes.iter().for_each(|note| page.line(note));
        page.gap();
        let pods = match (&self.summary, self.pods.len()) {
            (None, _) => "Pods could not be read".to_owned(),
            (_, 0) => "No pod is leaving".to_owned(),
            (Some(summary), n) => format!("{}: {}", text::count(n, "pod"), summary.words()),
        };
        let nodes = text::count(self.nodes.len(), "node");
        page.toned(
            Tone::Heading,
            format!("{nodes} tainted or cordoned. {pods}."),
        );
    }
}

/// Nodes that are alike, such as a pool's, share their rows.
fn node_table(nodes: &[NodeRow]) -> Table {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for node in nodes {
        groups.entry(node.lines()).or_default().push(&node.name);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, names)| names[0]);
    let mut table = Table::new(&["NODE", "ROLES", "TAINT OR CORDON"]);
    for ((roles, lines), names) in groups {
        let names = text::few(&names, 2);
        let mut leading = [names.as_str(), &roles];
        for line in &lines {
            let [names, roles] = std::mem::take(&mut leading);
            table.row([names, roles, line].map(|it| (Tone::Plain, it)));
        }
    }
    table
}
