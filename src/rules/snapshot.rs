//! What is known of a cluster, and the one owner of clocks, settling and holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chrono::TimeDelta;

use super::{
    clocks::{Clocks, UpdateSource},
    deadline::BoundPod,
    mass_taint::{TaintSpread, TaintedNode},
    node_pods::NodePods,
    node_view::{NodeState, NodeView},
    settings::Settings,
};
use crate::model::{Budget, Node, Pod, Time, Uid, clock_record::HoldState, time};

/// Kubernetes has deleted the pods of a deleted node well within this.
const PODS_OUTLIVE_NODE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    settings: Settings,
    nodes: BTreeMap<String, Box<NodeState>>,
    /// By namespace, then name.
    budgets: BTreeMap<String, BTreeMap<String, Budget>>,
    /// By taint key.
    spreads: BTreeMap<String, TaintSpread>,
    woken: BTreeSet<String>,
    /// The nodes that were deleted while they may have had a detached pod, and when.
    deleted_with_detached: BTreeMap<String, Time>,
}

impl Snapshot {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn node(&self, name: &str) -> Option<NodeView<'_>> {
        Some(self.view(self.nodes.get(name)?))
    }

    /// In order of name.
    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.nodes.values().map(|each| self.view(each))
    }

    pub fn budgets(&self) -> impl Iterator<Item = &Budget> {
        self.budgets.values().flat_map(BTreeMap::values)
    }

    pub fn budget(&self, namespace: &str, name: &str) -> Option<&Budget> {
        self.budgets.get(namespace)?.get(name)
    }

    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
        let namespace = self.budgets.get(&pod.namespace).into_iter();
        namespace
            .flat_map(BTreeMap::values)
            .filter(|budget| budget.selects(pod))
    }

    /// The nodes whose decisions may have changed since the last call, other than by time passing.
    pub fn take_woken(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.woken)
    }

    /// The hold is a share of all nodes, so add every node before any pod.
    pub fn upsert_node(&mut self, node: Node, source: UpdateSource, now: Time) {
        let name = node.name.clone();
        let mut old = self.nodes.remove(&name);
        let same = old.as_ref().filter(|old| old.node.uid == node.uid);
        let untouched = same.is_some_and(|old| old.node.resource_version == node.resource_version);
        let source = if untouched {
            UpdateSource::Watch
        } else {
            source
        };
        let none = Clocks::default();
        let clocks = same.map_or(&none, |old| &old.clocks);
        let clocks = clocks.advance(
            same.map(|old| &old.node),
            &node,
            source,
            &self.settings,
            now,
        );
        let may_hide_detached = self.deleted_with_detached.remove(&name).is_some()
            || old.as_ref().is_some_and(|old| {
                old.may_hide_detached
                    || (same.is_none() && self.view(old).may_get_detached_pod(now))
            });
        let state = NodeState {
            node,
            clocks,
            may_hide_detached,
            pods: old.as_mut().and_then(|old| old.pods.take()),
            keys: old.as_ref().map(|old| old.keys.clone()).unwrap_or_default(),
        };
        let needs_reconcile = |it: &NodeState| self.view(it).needs_reconcile();
        if needs_reconcile(&state) || old.as_ref().is_some_and(|old| needs_reconcile(old)) {
            self.woken.insert(name.clone());
        }
        self.nodes.insert(name.clone(), Box::new(state));
        self.count(&name, None, now);
        // In the middle of a first list, a few nodes can be most of those known. A new node's
        // pods have yet to come, and the shares are looked at then.
        if old.is_some() {
            self.hold_masses(&name);
        }
    }

    pub fn remove_node(&mut self, name: &str, now: Time) {
        if let Some(state) = self.nodes.remove(name) {
            // A kubelet can register its node again, with the old pods and without our record.
            self.deleted_with_detached
                .retain(|_, at| now < time::after(*at, PODS_OUTLIVE_NODE));
            if self.view(&state).may_get_detached_pod(now) {
                self.deleted_with_detached.insert(name.to_owned(), now);
            }
            for key in &state.keys {
                self.set_member(key, name, None, now);
            }
            self.woken.insert(name.to_owned());
        }
    }

    /// Takes in the whole list of a node's pods.
    pub fn set_pods(&mut self, node: &str, pods: Vec<Pod>, now: Time) {
        let Some(state) = self.nodes.get_mut(node) else {
            return;
        };
        state.may_hide_detached = false;
        match &mut state.pods {
            Some(known) => known.relist(pods, &state.clocks.evicting(&self.settings), now),
            None => state.pods = Some(NodePods::new(pods, now)),
        }
        self.woken.insert(node.to_owned());
        self.recount(node, None, now);
    }

    /// Takes in a change to a pod, if its node's pods are listed.
    pub fn upsert_pod(&mut self, pod: Pod, now: Time) {
        let (node, uid) = (pod.node.clone(), pod.uid.clone());
        let Some(NodeState {
            pods: Some(pods),
            clocks,
            ..
        }) = self.nodes.get_mut(&node).map(Box::as_mut)
        else {
            return;
        };
        // A new pod's own stamp is no better than `now`, and is wrong if the server's clock was just set.
        if pods.upsert(pod, now, &clocks.evicting(&self.settings), now) {
            self.recount(&node, Some(&uid), now);
            self.woken.insert(node);
        }
    }

    /// Notes that the controller can't evict the pod. A drain's critical pods go by this.
    pub fn set_blocked(&mut self, node: &str, uid: &str, now: Time) {
        if let Some(bound) = self.pods_mut(node).and_then(|pods| pods.get_mut(uid)) {
            bound.blocked_since.get_or_insert(now);
        }
    }

    /// Notes that the pod may turn up detached, so that its node's pods are followed until it has.
    pub fn set_detach_sent(&mut self, node: &str, uid: &str, now: Time) {
        if let Some(bound) = self.pods_mut(node).and_then(|pods| pods.get_mut(uid)) {
            bound.detach_sent = Some(now);
        }
    }

    pub fn remove_pod(&mut self, node: &str, uid: &str) {
        if self.pods_mut(node).and_then(|it| it.remove(uid)).is_some() {
            self.woken.insert(node.to_owned());
        }
    }

    /// Makes a node's pods unknown again.
    pub fn clear_pods(&mut self, node: &str, now: Time) {
        if let Some(state) = self.nodes.get_mut(node) {
            state.pods = None;
            self.recount(node, None, now);
        }
    }

    pub fn upsert_budget(&mut self, budget: Budget) {
        let namespace = self.budgets.entry(budget.namespace.clone()).or_default();
        namespace.insert(budget.name.clone(), budget);
    }

    pub fn remove_budget(&mut self, namespace: &str, name: &str) {
        if let Some(budgets) = self.budgets.get_mut(namespace) {
            budgets.remove(name);
            if budgets.is_empty() {
                self.budgets.remove(namespace);
            }
        }
    }

    /// Follows a clock that was set forward or back, so that no wait gets shorter or longer.
    pub fn shift(&mut self, by: TimeDelta) {
        for state in self.nodes.values_mut() {
            state.clocks.shift(by);
            state.pods.iter_mut().for_each(|pods| pods.shift(by));
        }
        self.spreads.values_mut().for_each(|it| it.shift(by));
        let to_reconcile = self.nodes().filter(NodeView::needs_reconcile);
        let names: Vec<String> = to_reconcile.map(|view| view.node().name.clone()).collect();
        self.woken.extend(names);
    }

    fn view<'a>(&'a self, state: &'a NodeState) -> NodeView<'a> {
        NodeView {
            state,
            settings: &self.settings,
            spreads: &self.spreads,
            node_count: self.nodes.len(),
        }
    }

    fn pods_mut(&mut self, node: &str) -> Option<&mut BTreeMap<Uid, Box<BoundPod>>> {
        Some(&mut self.nodes.get_mut(node)?.pods.as_mut()?.all)
    }

    /// With `only`, no other pod has changed.
    fn recount(&mut self, name: &str, only: Option<&str>, now: Time) {
        self.count(name, only, now);
        self.hold_masses(name);
    }

    /// Notes which of a node's taints have come to count, and passes that on to their spreads.
    fn count(&mut self, name: &str, only: Option<&str>, now: Time) {
        let Some(state) = self.nodes.get_mut(name) else {
            return;
        };
        let mut members = BTreeMap::<String, TaintedNode>::new();
        for clock in &mut state.clocks.all {
            let holdable = self.settings.can_hold(&state.node, &clock.taint)
                && clock.hold != Some(HoldState::Released);
            let Some(role) = self.settings.role(&clock.taint).filter(|_| holdable) else {
                continue;
            };
            if let (None, Some(pods)) = (clock.counted, &state.pods) {
                let has_deadline = |it: &BoundPod| {
                    !it.pod.terminating
                        && it.exemption().is_none()
                        && it.deadline(clock, role).is_ok()
                };
                let counts = match only {
                    Some(uid) => pods.all.get(uid).is_some_and(|it| has_deadline(it)),
                    None => pods.all.values().any(|it| has_deadline(it)),
                };
                clock.counted = counts.then_some(now);
            }
            let own = TaintedNode {
                arrived: clock.arrived,
                counted: clock.counted,
                unknown: clock.counted.is_none() && state.pods.is_none(),
            };
            let member = members.entry(clock.taint.key.clone()).or_insert(own);
            *member = member.merge(own);
        }
        let left = std::mem::replace(&mut state.keys, members.keys().cloned().collect());
        for key in left.iter().filter(|key| !members.contains_key(*key)) {
            self.set_member(key, name, None, now);
        }
        for (key, member) in members {
            self.set_member(&key, name, Some(member), now);
        }
    }

    fn set_member(&mut self, key: &str, node: &str, member: Option<TaintedNode>, now: Time) {
        let spread = self.spreads.entry(key.to_owned()).or_default();
        spread.set(node, member, self.settings.settle, now);
        if spread.is_empty() {
            self.spreads.remove(key);
        }
    }

    /// Holds each of the node's keys that has grown into a mass taint.
    fn hold_masses(&mut self, name: &str) {
        let keys = self.nodes.get(name).map(|it| it.keys.clone());
        for key in keys.into_iter().flatten() {
            let (settings, node_count) = (&self.settings, self.nodes.len());
            let spread = self.spreads.get_mut(&key);
            for node in spread
                .map(|it| it.take_mass(settings, node_count))
                .unwrap_or_default()
            {
                self.hold(&node, &key);
            }
        }
    }

    fn hold(&mut self, name: &str, key: &str) {
        let Some(state) = self.nodes.get_mut(name) else {
            return;
        };
        for clock in &mut state.clocks.all {
            if clock.taint.key == key && clock.counted.is_some() && clock.hold.is_none() {
                clock.hold = Some(HoldState::Held);
                self.woken.insert(name.to_owned());
            }
        }
    }
}
