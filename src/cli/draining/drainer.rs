//! What a drain works with, and its two writes: the cordon and the taint.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    slice,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    flags::DrainFlags,
    obstacles::Obstacles,
    printer::{Printer, ProgressEvent},
    stop::Stop,
};
use crate::{
    cli::{args::Connection, cluster_read::ClusterRead, cordon_request, installation::Presence},
    cluster::{Api, write::NodePatch},
    model::{
        Node, Pod, Taint, Time,
        annotation::Stored,
        cordon_note::{COMMAND_MANAGER, CordonNote, DrainNote},
        text,
    },
    rules::{Settings, cordon},
};

pub struct Drainer<'a> {
    pub api: Api,
    pub flags: &'a DrainFlags,
    pub printer: &'a Printer,
    pub settings: Settings,
    pub taint: Taint,
    /// The cordon that the user asks for.
    pub cordon: CordonNote,
    pub(super) lease_namespace: &'a str,
    /// The warnings that have been printed.
    pub(super) warned: RefCell<BTreeSet<String>>,
    /// By draining node, what was in the way at the last look.
    pub(super) obstacles: RefCell<BTreeMap<String, Obstacles>>,
}

impl<'a> Drainer<'a> {
    /// Connects, and finds the nodes that the flags name.
    pub async fn open(
        flags: &'a DrainFlags,
        connection: &'a Connection,
        printer: &'a Printer,
    ) -> Result<(Self, Vec<Node>)> {
        let targets = &flags.targets;
        targets.check()?;
        let api = connection.open(COMMAND_MANAGER).await?;
        let (read, cordon) = tokio::join!(
            ClusterRead::read(&api, &connection.lease_namespace),
            cordon_request::note(&api, flags.reason.as_deref(), None),
        );
        let read = read?;
        // With the default settings in place of the controller's, we could set a taint that it ignores.
        if let Presence::Unknown(error) = &read.installation.presence {
            ensure!(
                !error.is_transient(),
                "the controller's settings are unknown: {error}"
            );
        }
        let nodes = targets.selection.choose(&targets.names, &read.snapshot)?;
        read.warn();
        if read.installation.is_down() {
            printer.warn("no pod leaves until a controller runs; see `taint-evictor doctor`");
        }
        let settings = read.snapshot.settings().clone();
        let no_key = "the controller has no key to drain with; give it a --drain-taint";
        let drainer = Self {
            taint: settings.drain_taint().context(no_key)?,
            cordon: cordon?,
            lease_namespace: &connection.lease_namespace,
            warned: RefCell::new(read.unseen.iter().cloned().collect()),
            obstacles: RefCell::default(),
            api,
            flags,
            printer,
            settings,
        };
        Ok((drainer, nodes.into_iter().cloned().collect()))
    }

    /// Cordons the node as `cordon` would, so that the cordon can't lift by itself.
    pub async fn cordon(&self, name: &str) -> Result<()> {
        let decide = |node: &Node| cordon::note_for_user(node, &self.cordon);
        self.cordon_with(name, decide).await
    }

    /// `decide` gives the note to write, or `None` if the node's cordon stands.
    pub async fn cordon_with(
        &self,
        name: &str,
        decide: impl Fn(&Node) -> Option<CordonNote>,
    ) -> Result<()> {
        let patch = |node: &Node| Some(cordon_request::patch(node, &decide(node)?));
        let (node, changed) = self.edit(name, patch).await?;
        if changed {
            return self
                .printer
                .outcome(ProgressEvent::Cordoned, name, "cordoned");
        }
        if self.flags.reason.is_some() && !node.is_cordoned_by(&self.cordon.by) {
            let kept = "keeps someone else's cordon, so --reason is recorded with the drain alone";
            self.printer.warn(format!("node/{name} {kept}"));
        }
        (self.printer).outcome(
            ProgressEvent::Cordoned,
            name,
            cordon_request::already(&node),
        )
    }

    /// Sets the drain taint on a cordoned node. Returns a time by which the node had it.
    pub async fn taint(&self, name: &str, leaving: &[Pod]) -> Result<Time> {
        let note = self.drain_note();
        let decide = |node: &Node| {
            let patch = NodePatch::of(node).annotate(Some(&note));
            let patch = if node.taints.iter().any(|it| it.is_same_slot(&self.taint)) {
                let is_same =
                    |it: &DrainNote| it.key == note.key && it.allow_outage == note.allow_outage;
                (!node.drain.valid().is_some_and(is_same)).then_some(patch)
            } else {
                Some(patch.taints(&[&node.taints, slice::from_ref(&self.taint)].concat()))
            };
            patch.filter(|_| node.unschedulable)
        };
        let (node, _) = self.edit(name, decide).await?;
        let cancelled =
            format!("node/{name} was not drained, since it was uncordoned before its turn");
        ensure!(node.unschedulable, Stop::Cancelled(cancelled));
        if !self.printer.has_bars() {
            let opening = format!(
                "draining, with {} to leave",
                text::count(leaving.len(), "pod")
            );
            let fields = json!({"remaining": leaving.len()});
            (self.printer).news_with(ProgressEvent::Draining, name, opening, fields)?;
        }
        Ok(self.api.clock().now())
    }

    /// Changes a node in memory as [`Self::cordon`] and [`Self::taint`] would.
    pub fn suppose_draining(&self, node: &mut Node) {
        node.unschedulable = true;
        node.drain = Stored::Valid(Box::new(self.drain_note()));
        if !node.taints.iter().any(|it| it.is_same_slot(&self.taint)) {
            node.taints.push(self.taint.clone());
        }
    }

    pub(super) fn warn_once(&self, warning: String) {
        if self.warned.borrow_mut().insert(warning.clone()) {
            self.printer.warn(warning);
        }
    }

    async fn edit(
        &self,
        name: &str,
        decide: impl Fn(&Node) -> Option<NodePatch>,
    ) -> Result<(Node, bool)> {
        let edit = async || self.flags.targets.edit(&self.api, name, &decide).await;
        self.printer.retrying(edit).await
    }

    fn drain_note(&self) -> DrainNote {
        DrainNote {
            key: self.taint.key.clone(),
            by: self.cordon.by.clone(),
            reason: self.cordon.reason.clone(),
            since: self.api.clock().now(),
            allow_outage: self.flags.consent().outage,
        }
    }
}
