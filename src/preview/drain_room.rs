//! Whether the rest of the cluster has room enough for a drain to end with no outage.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    drain_check::Objection,
    forecast::Forecast,
    neighbours::{Neighbours, workload_name},
    placement::Move,
    what_if::Preview,
};
use crate::model::Pod;

/// The pods that a drain moves, by whether their replacements have a node.
pub struct DrainRoom<'a> {
    preview: &'a Preview,
    /// Their replacements fit, or may.
    placed: Vec<&'a Pod>,
    unplaced: Vec<&'a Pod>,
    /// Those of other drains whose replacements have no node.
    unplaced_elsewhere: Vec<&'a Pod>,
}

impl<'a> DrainRoom<'a> {
    pub fn new(preview: &'a Preview, forecasts: &[Forecast<'a>]) -> Self {
        let moves = Move::of(forecasts);
        let placements = preview.placements(forecasts);
        let replaced = moves
            .iter()
            .map(|it| it.pod)
            .filter(|pod| pod.owner.is_some());
        let is_unplaced = |pod: &&Pod| {
            // A replacement that the drained node itself takes does have somewhere to start.
            let comes_back = || pod.pinned || placements.may_come_back(pod, &pod.node);
            placements
                .problem(pod)
                .is_some_and(|it| it.is_sure() && !comes_back())
        };
        let (unplaced, placed) = replaced.partition(is_unplaced);
        let others = preview.beside_other_drains(forecasts).into_iter();
        let others = others.flat_map(|it| it.others).map(|it| it.pod);
        Self {
            preview,
            placed,
            unplaced_elsewhere: others.filter(is_unplaced).collect(),
            unplaced,
        }
    }

    /// The namespaces whose pods [`Self::objections`] needs.
    pub fn namespaces_at_risk(&self) -> BTreeSet<&'a str> {
        self.unplaced.iter().map(|pod| &*pod.namespace).collect()
    }

    /// `neighbours` has each of [`Self::namespaces_at_risk`].
    pub fn objections(&self, neighbours: &Neighbours) -> Vec<Objection> {
        let (outages, stalls) = (self.outages(neighbours), self.stalls());
        let outage = (!outages.is_empty()).then_some(Objection::Outage(outages));
        let stall = (!stalls.is_empty()).then_some(Objection::Stall(stalls));
        outage.into_iter().chain(stall).collect()
    }

    fn outages(&self, neighbours: &Neighbours) -> Vec<String> {
        let unplaced = self.unplaced.iter().chain(&self.unplaced_elsewhere);
        let unplaced: BTreeSet<&str> = unplaced.map(|pod| &*pod.uid).collect();
        let is_alone =
            |pod: &&Pod| (neighbours.serving_with(pod).iter()).all(|uid| unplaced.contains(&**uid));
        let losing = self.ready_and_unplaced().filter(is_alone);
        let losing: BTreeSet<String> = losing.filter_map(workload_name).collect();
        let served = self
            .placed
            .iter()
            .copied()
            .filter_map(workload_name)
            .collect();
        losing.difference(&served).cloned().collect()
    }

    /// Each Ready pod whose replacement stays Pending uses up one of its budget's disruptions for good.
    fn stalls(&self) -> Vec<String> {
        let mut spare = BTreeMap::new();
        let snapshot = &self.preview.snapshot;
        for budget in self
            .ready_and_unplaced()
            .flat_map(|pod| snapshot.budgets_of(pod))
        {
            if let Some(status) = &budget.status {
                *spare
                    .entry(budget.to_string())
                    .or_insert(status.disruptions_allowed) -= 1;
            }
        }
        spare.retain(|_, disruptions| *disruptions < 0);
        spare.into_keys().collect()
    }

    fn ready_and_unplaced(&self) -> impl Iterator<Item = &'a Pod> {
        self.unplaced.iter().copied().filter(|pod| pod.ready)
    }
}
