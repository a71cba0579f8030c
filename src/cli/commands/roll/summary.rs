//! What `roll` prints at its end: each node, how long it took, and what moved.

use std::time::Duration;

use serde::Serialize;

use crate::{
    cli::{output::Report, table::Table, terminal::Page, tone::Tone},
    model::{Node, roll_note::RollPhase, text, time},
    rules::roll,
};

#[derive(Serialize)]
pub struct RollSummary {
    pub id: String,
    pub nodes: Vec<NodeSummary>,
}

#[derive(Serialize)]
pub struct NodeSummary {
    pub name: String,
    pub state: NodeRollState,
    /// Where an unfinished node stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<RollPhase>,
    pub seconds: Option<u64>,
    pub moved: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeRollState {
    Rolled,
    RolledEarlier,
    Deleted,
    Cancelled,
    Unfinished,
    NotStarted,
}

impl NodeSummary {
    pub fn new(name: &str, state: NodeRollState) -> Self {
        Self {
            name: name.to_owned(),
            state,
            phase: None,
            seconds: None,
            moved: Vec::new(),
        }
    }

    /// Of a node that this process hasn't taken for the round `id`.
    pub fn untouched(node: &Node, id: &str) -> Self {
        match roll::phase_in(node, id) {
            None => Self::new(&node.name, NodeRollState::NotStarted),
            Some(RollPhase::Finished) => Self::new(&node.name, NodeRollState::RolledEarlier),
            phase => Self {
                phase,
                ..Self::new(&node.name, NodeRollState::Unfinished)
            },
        }
    }
}

impl Report for RollSummary {
    fn write(&self, page: &mut Page) {
        let mut table = Table::new(&["NODE", "STATE", "TOOK", "MOVED"]);
        for node in &self.nodes {
            let state = match node.state {
                NodeRollState::Rolled => (Tone::Good, "rolled"),
                NodeRollState::RolledEarlier => (Tone::Good, "rolled earlier"),
                NodeRollState::Deleted => (Tone::Plain, "deleted"),
                NodeRollState::Cancelled => (Tone::Caution, "cancelled"),
                NodeRollState::Unfinished => (Tone::Bad, "unfinished"),
                NodeRollState::NotStarted => (Tone::Caution, "not started"),
            };
            let took = node.seconds.map(Duration::from_secs).map(time::brief);
            table.row([
                (Tone::Plain, node.name.as_str()),
                state,
                (Tone::Plain, &took.unwrap_or_default()),
                (Tone::Plain, &text::few(&node.moved, 4)),
            ]);
        }
        page.line("");
        page.table(table);
    }
}
