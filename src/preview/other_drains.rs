//! The drains that are under way on other nodes. Their pods take room too, and stop serving.

use std::collections::BTreeSet;

use super::{forecast::Forecast, what_if::Preview};
use crate::{
    model::condition::{ConditionStatus, DRAINED},
    rules::{NodeView, Outcome, Snapshot, TaintRole},
};

/// Forecasts that count budgets and surges over the chosen nodes and the other drains together.
pub struct JointForecasts<'a> {
    pub chosen: Vec<Forecast<'a>>,
    pub others: Vec<Forecast<'a>>,
}

/// The other nodes whose drains haven't finished, and then `chosen`.
pub fn with_other_drains(snapshot: &Snapshot, chosen: &[String]) -> Vec<String> {
    let is_draining = |view: &NodeView| {
        let (node, settings) = (view.node(), view.settings());
        (node.taints.iter()).any(|it| settings.role(it) == Some(TaintRole::Drain))
            && (node.condition(DRAINED)).is_none_or(|it| it.status != ConditionStatus::True)
    };
    let draining = snapshot.nodes().filter(is_draining);
    let mut others = BTreeSet::from_iter(draining.map(|view| &view.node().name));
    for name in chosen {
        others.remove(name);
    }
    others.into_iter().chain(chosen).cloned().collect()
}

impl Preview {
    /// `None` if no node but those of these forecasts is draining.
    pub fn beside_other_drains(&self, forecasts: &[Forecast]) -> Option<JointForecasts<'_>> {
        let mut names = Vec::from_iter(forecasts.iter().map(|it| it.node.name.clone()));
        names.dedup();
        let all = with_other_drains(&self.snapshot, &names);
        let other_nodes = &all[..all.len() - names.len()];
        if other_nodes.is_empty() {
            return None;
        }
        let is_other = |it: &Forecast| other_nodes.binary_search(&it.node.name).is_ok();
        let (mut others, chosen): (Vec<_>, _) =
            self.forecasts(&all).into_iter().partition(is_other);
        others.retain(|it| !matches!(it.outcome, Outcome::Held(_)));
        Some(JointForecasts { chosen, others })
    }
}
