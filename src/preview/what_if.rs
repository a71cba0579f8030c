//! The one path by which every command learns what becomes of a pod.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use super::{
    budget_simulator::BudgetSimulator,
    diagnose::diagnose,
    evidence::Evidence,
    forecast::{self, Forecast},
    placement::{Move, Placements, Placer},
    surge_simulator::SurgeSimulator,
};
use crate::{
    model::{Effect, Node, Pod, Taint, Time, Uid, time},
    rules::{
        Decision, NodeView, Outcome, Settings, Snapshot, TaintRole, UpdateSource,
        built_in::BuiltIn,
        outcome::{Cause, Due, Force, StayReason},
    },
    scheduling::Inventory,
};

/// A cluster at one moment, in which taints can be changed to see what that would do.
#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub snapshot: Snapshot,
    pub now: Time,
    /// What Kubernetes' own controller does, if that is known.
    pub built_in: Option<BuiltIn>,
    pub evidence: Evidence,
    /// What placement needs. It is empty unless the command has read it.
    pub inventory: Inventory,
    /// Where the pods that leave would go, if that has been worked out since a node last changed.
    pub(super) placed: Option<Placements>,
    /// The nodes whose taints were changed, as they were before.
    unchanged: BTreeMap<String, Node>,
}

impl Preview {
    pub fn new(snapshot: Snapshot, now: Time) -> Self {
        Self {
            snapshot,
            now,
            ..Self::default()
        }
    }

    /// A cluster of this one node.
    pub fn of_node(settings: Settings, node: Node, pods: Vec<Pod>, now: Time) -> Self {
        let (mut snapshot, name) = (Snapshot::new(settings), node.name.clone());
        snapshot.upsert_node(node, UpdateSource::List, now);
        snapshot.set_pods(&name, pods, now);
        Self::new(snapshot, now)
    }

    pub fn set_taints(&mut self, name: &str, taints: Vec<Taint>) {
        self.change_node(name, |node| node.taints = taints);
    }

    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        if let Some(before) = self.snapshot.node(name).map(|view| view.node().clone()) {
            let mut node = before.clone();
            change(&mut node);
            self.placed = None;
            self.unchanged.entry(name.to_owned()).or_insert(before);
            (self.snapshot).upsert_node(node, UpdateSource::Watch, self.now);
        }
    }

    /// The forecast for each pod on these nodes, with budgets counted across all of them.
    pub fn forecasts(&self, nodes: &[String]) -> Vec<Forecast<'_>> {
        let mut forecasts = self.forecasts_of(nodes, |outcome| outcome);
        let is_held = |it: &Forecast| matches!(it.outcome, Outcome::Held(_));
        if forecasts.iter().any(is_held) {
            let released = self.forecasts_of(nodes, |outcome| match outcome {
                Outcome::Held(cause) => Outcome::Due(Due {
                    may_be_held: false,
                    since: cause.deadline,
                    cause,
                    force: None,
                }),
                outcome => outcome,
            });
            for (forecast, released) in forecasts.iter_mut().zip(released) {
                forecast.released = is_held(forecast).then(|| Box::new(released));
            }
        }
        forecasts
    }

    /// Where the replacements of these pods would go.
    pub fn placements(&self, forecasts: &[Forecast]) -> Cow<'_, Placements> {
        let place = || {
            let mut placer = Placer::new(&self.snapshot, &self.inventory, self.now);
            match self.beside_other_drains(forecasts) {
                Some(joint) => placer.place_after(&Move::of(&joint.others), forecasts),
                None => placer.place_leaving(forecasts),
            }
        };
        (self.placed.as_ref()).map_or_else(|| Cow::Owned(place()), Cow::Borrowed)
    }

    /// `suppose` may put another outcome in the place of the rules'.
    fn forecasts_of(&self, nodes: &[String], suppose: fn(Outcome) -> Outcome) -> Vec<Forecast<'_>> {
        let settled = time::after(self.now, self.snapshot.settings().settle);
        let mut forecasts = Vec::new();
        for view in nodes.iter().filter_map(|name| self.snapshot.node(name)) {
            let mut built_in = self.built_in_outcomes(view);
            forecasts.extend(view.decisions(settled).into_iter().map(
                |Decision { pod, outcome }| {
                    let forecast =
                        |outcome: Outcome| Forecast::new(view.node(), pod, outcome, self.now);
                    earlier_of(
                        forecast(suppose(outcome)),
                        built_in.remove(&pod.uid).map(forecast),
                    )
                },
            ));
        }
        self.simulate(&mut forecasts);
        diagnose(&mut forecasts, &self.snapshot, &self.evidence, self.now);
        forecasts
    }

    /// Whether the built-in controller would delete a pod that we keep, were its node to die.
    pub fn is_kept_only_while_ready(&self, forecast: &Forecast) -> bool {
        let is_kept = matches!(forecast.outcome, Outcome::Held(_))
            || forecast.waits_for().is_some()
            || forecast.is_replaced_first();
        let is_no_execute = forecast
            .cause()
            .is_some_and(|it| it.role == TaintRole::Evict);
        is_kept && is_no_execute && self.built_in.is_some_and(BuiltIn::frees_dead_nodes)
    }

    /// By UID. The built-in controller matches as we do, but has no settling, hold or drain taint,
    /// and deletes finished pods too.
    fn built_in_outcomes(&self, view: NodeView) -> BTreeMap<Uid, Outcome> {
        let node = view.node();
        let is_theirs = |pod: &&Pod| match self.built_in {
            Some(BuiltIn::Acts) => true,
            Some(BuiltIn::TakenOver) => pod.trouble.as_ref().is_some_and(|it| it.node_lost),
            Some(BuiltIn::Off) | None => false,
        };
        if !view.pods().any(|pod| is_theirs(&pod))
            || node.taints.iter().all(|it| it.effect != Effect::NoExecute)
        {
            return BTreeMap::new();
        }
        // The default settling is too short to show in a forecast.
        let settings = Settings {
            hold_above: 100,
            drain_taints: Vec::new(),
            ..Settings::default()
        };
        let unfinished = |pod: &Pod| Pod {
            finished: false,
            ..pod.clone()
        };
        let before = self.unchanged.get(&node.name).unwrap_or(node).clone();
        let mut theirs = Self::of_node(
            settings,
            before,
            view.pods().filter(is_theirs).map(unfinished).collect(),
            self.now,
        );
        theirs.set_taints(&node.name, node.taints.clone());
        let decisions = theirs
            .snapshot
            .nodes()
            .flat_map(|view| view.decisions(self.now));
        decisions
            .map(|it| (it.pod.uid.clone(), it.outcome))
            .collect()
    }

    /// Lets the pods use up their budgets, or be replaced first, in the order in which they come due.
    fn simulate<'a>(&'a self, forecasts: &mut [Forecast<'a>]) {
        let mut leaving: Vec<_> = forecasts.iter_mut().filter(|it| it.leaves()).collect();
        leaving.sort_by_key(|it| (it.after, it.goes_last));
        let mut budgets = BudgetSimulator::new(&self.snapshot);
        let mut surges = SurgeSimulator::new(&self.snapshot, &self.evidence, self.now);
        for forecast in leaving {
            let (node, pod) = (&forecast.node.name, forecast.pod);
            let (Some(view), Some(cause)) = (self.snapshot.node(node), forecast.cause().cloned())
            else {
                continue;
            };
            let forced = forced(view, pod, &cause, self.now);
            if forecast.is_waited_for() {
                forecast.forced = forced;
                forecast.outcome = Outcome::Blocked(cause);
                continue;
            }
            forecast.blocker = budgets.evict(pod);
            if forecast.by_built_in {
                continue;
            }
            forecast.forced = forced.filter(|_| forecast.blocker.is_some());
            let at_once = forced.filter(|(at, _)| *at <= forecast.after);
            forecast.surge = surges.foresee(forecast, at_once.map(|(_, force)| force));
            if forecast.after.is_zero() && forecast.waits_for().is_some() {
                forecast.outcome = Outcome::Blocked(cause);
            }
        }
    }
}

/// Asks for the outcome at each time from which a delete might be allowed.
fn forced(view: NodeView, pod: &Pod, cause: &Cause, now: Time) -> Option<(Duration, Force)> {
    let due = cause.deadline.max(now);
    let settled = time::after(now, view.settings().settle.max(time::SECOND));
    let asked = view.taints().into_iter().filter_map(|it| it.forced_from);
    let force_at = |at: Time| match view.decision(&pod.uid, at.max(settled))?.outcome {
        Outcome::Due(due) => Some((forecast::seconds_until(at, now), due.force?)),
        _ => None,
    };
    let times = asked.map(|at| at.max(due)).chain([due]);
    times.filter_map(force_at).min_by_key(|(after, _)| *after)
}

/// Our forecast for a pod, unless the built-in controller gets to it first.
fn earlier_of<'a>(ours: Forecast<'a>, built_in: Option<Forecast<'a>>) -> Forecast<'a> {
    let Some(theirs) = built_in else { return ours };
    let is_drained = ours.leaves() && ours.cause().is_some_and(|it| it.role == TaintRole::Drain);
    if theirs.leaves() && !(is_drained && ours.after < theirs.after) {
        return Forecast {
            by_built_in: true,
            ..theirs
        };
    }
    match &ours.outcome {
        Outcome::Stays(StayReason::Untainted) => theirs,
        Outcome::Terminating(otherwise) if otherwise.cause().is_none() => theirs,
        _ => ours,
    }
}
