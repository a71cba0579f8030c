//! No due pod is forgotten. Nor is a cordon, or the tidying of a node.

use super::{
    Hold, Model, NodeFacts, Scope, Tainted, Timeline, first_promise::CRITICAL_WAIT,
    mass_taints::LONGEST_WAIT,
};
use crate::{
    objects::{Ms, Node, Pod, PodKind, RECORD, SECOND, SPOT, WEB_APP},
    world::{Admission, World},
};

/// How long a controller without troubles has to do what is plainly due, on top of settling.
const PROMPTLY: Ms = 2 * SECOND;
/// A pod that may be deleted is gone within this, whatever becomes of its evictions.
const DELETE_LIMIT: Ms = 45 * SECOND;
/// A pod whose evictions fail has an event that says so within this of the first answer.
const REPORT_LIMIT: Ms = 12 * SECOND;
/// A leader that can't watch the nodes has given way to a standby within this.
const HANDOVER_LIMIT: Ms = 45 * SECOND;
/// The controller has no watch of Deployments, and reads one at least this often.
const WEB_POLL: Ms = 15 * SECOND;
/// A history doesn't wait for a deadline further off than this.
const HORIZON: Ms = 120 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Duty {
    /// With the pod's name and UID.
    Pod(PodDuty, String, u64),
    Cordon(String),
    Tidy(String),
    /// This leader can't work, and a standby can.
    GiveWay(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PodDuty {
    /// Even a pod that will be refused gets an attempt, since some webhooks act on it.
    Attempt,
    Evict,
    /// The node is dead or the operator asked, so no budget is an excuse.
    Remove,
    /// An event must say what keeps the pod.
    Report,
    /// It can't leave until it has been replaced.
    Detach,
    /// It has no reason to be detached.
    Reattach,
}

impl World {
    /// Checks that no duty is overdue, and returns whether there is one to wait for.
    pub fn check_progress(&mut self) -> bool {
        let (now, model) = (self.now(), &self.model);
        let mut duties = Vec::new();
        for pod in self.pods.values() {
            let duty = self.duty_to_detached(pod);
            duties.extend(duty.map(|it| (Duty::Pod(it, pod.name.clone(), pod.uid), now)));
            let Some(node) = model.node(&pod.node) else {
                continue;
            };
            for tainted in &node.taints {
                self.duties_to(pod, node, tainted, &mut duties);
            }
        }
        duties.extend(
            self.nodes
                .values()
                .filter_map(|node| model.duty_to(node, self.record_needed_until(node))),
        );
        let leader = model.troubles.leader();
        let unfit = leader.filter(|it| self.network.denies_node_watch(*it, now));
        if let Some(leader) = unfit.filter(|_| model.troubles.has_fit_standby(now)) {
            duties.push((Duty::GiveWay(leader), now));
        }
        duties.retain(|(_, from)| *from < now + HORIZON);
        let mut taints = self
            .nodes
            .keys()
            .flat_map(|it| model.node(it))
            .flat_map(|it| &it.taints);
        if taints.any(|it| it.hold == Hold::Held) {
            self.reached.insert("held");
        }

        let waiting = !duties.is_empty();
        let earlier = std::mem::take(&mut self.model.owed);
        for (duty, _) in duties.into_iter().filter(|(_, from)| *from <= now) {
            let since = earlier.get(&duty).copied().unwrap_or(now);
            if now > self.limit(&duty, since) {
                self.check(Err(format!("{duty:?} has been due since {since} ms")));
            }
            self.model.owed.insert(duty, since);
        }
        waiting
    }

    /// By when a duty that has been owed `since` must be done.
    fn limit(&self, duty: &Duty, since: Ms) -> Ms {
        let model = &self.model;
        // Lateness counts from the end of any trouble that touches the duty.
        let free_from = |scopes: &[Scope]| since.max(model.troubles.over_at(scopes));
        let promptly = PROMPTLY + model.flags.settle;
        let (duty, pod) = match duty {
            Duty::GiveWay(_) => return since + HANDOVER_LIMIT,
            Duty::Cordon(node) | Duty::Tidy(node) => {
                return free_from(&[Scope::WritesTo(node.clone())]) + promptly;
            }
            Duty::Pod(duty, name, _) => (duty, &self.pods[name]),
        };
        let mut scopes = vec![Scope::PodsOn(pod.node.clone()), Scope::Pod(pod.uid)];
        if pod.app == WEB_APP {
            scopes.extend([Scope::Web, Scope::Budgets]);
        }
        if *duty == PodDuty::Evict && model.attempts_on(pod).first_refusal.is_some() {
            scopes.push(Scope::Budgets);
        }
        let polled = if pod.app == WEB_APP {
            WEB_POLL + 4 * self.workloads.lag.unwrap_or(0)
        } else {
            0
        };
        let (from, webhook) = (free_from(&scopes), &self.webhook);
        // Evictions that hang share a bounded number of connections, so they take turns.
        let hanging = webhook.hang > 0 && from < webhook.until + webhook.pause();
        let turn = match hanging {
            true => webhook.hang + SECOND * self.pods.len() as Ms,
            false => 0,
        };
        let retried = match webhook.selects(pod) {
            true => from.max(webhook.until + webhook.pause()),
            false => from,
        };
        match duty {
            PodDuty::Attempt | PodDuty::Reattach => from + turn + polled + promptly,
            PodDuty::Evict | PodDuty::Detach => retried + turn + polled + promptly,
            PodDuty::Remove if retried == from => from + promptly,
            PodDuty::Remove => (retried + turn + promptly).min(from + DELETE_LIMIT),
            PodDuty::Report => from + turn + REPORT_LIMIT + promptly,
        }
    }

    /// Until when a critical pod may wait for the rest of its drain.
    fn others_awaited_until(&self, critical: &Pod, node: &NodeFacts) -> Ms {
        let model = &self.model;
        let goes_first = |other: &&Pod| {
            let other = Pod {
                terminating: false,
                ..(*other).clone()
            };
            let leaves = |it: &Tainted| other.allowance(&it.taint, &model.flags).is_some();
            other.node == critical.node
                && other.kind != PodKind::Critical
                && node.taints.iter().any(leaves)
        };
        let awaited_until = |other: &Pod| {
            // Each leader has to find it blocked for itself.
            let refused = model
                .attempts_on(other)
                .first_refusal
                .filter(|_| !self.would_be_evicted(other));
            let refused = refused.filter(|_| !other.asks_drain_to_wait());
            let stirred = model
                .last_change_on(&critical.node)
                .max(model.troubles.last_ends());
            refused.map_or(Ms::MAX, |at| {
                model.latest(at.max(stirred)) + CRITICAL_WAIT + SECOND
            })
        };
        self.pods
            .values()
            .filter(goes_first)
            .map(awaited_until)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn would_be_evicted(&self, pod: &Pod) -> bool {
        matches!(self.admission(pod), Admission::Free | Admission::Spends(_))
    }

    /// What one taint obliges the controller to do to a pod, and from when.
    fn duties_to(&self, pod: &Pod, node: &NodeFacts, tainted: &Tainted, to: &mut Vec<(Duty, Ms)>) {
        let (model, taint) = (&self.model, &tainted.taint);
        let deadline = model.latest_deadline(pod, model.pods[&pod.uid].began(), tainted);
        let Some((deadline, acts)) = deadline.zip(model.acts_by(tainted)) else {
            return;
        };
        let due = deadline.max(acts).max(model.backoff_ends(pod, tainted));
        let mut owe = |duty, from| to.push((Duty::Pod(duty, pod.name.clone(), pod.uid), from));
        if taint.says_failed() && node.is_dead_for(pod) {
            owe(PodDuty::Remove, due);
        } else if taint.key == SPOT {
            let forced = model.latest(tainted.start.latest) + model.flags.force_after;
            owe(PodDuty::Remove, due.max(forced));
        }
        if taint.drains() && pod.asks_drain_to_wait() {
            return;
        }
        let due = match taint.drains() && pod.kind == PodKind::Critical {
            true => due.max(self.others_awaited_until(pod, node)),
            false => due,
        };
        if self.must_be_detached(pod, tainted) {
            owe(PodDuty::Detach, due);
        }
        if self.may_await_replacement(pod, tainted) {
            let is_alone = pod.is_detached() && self.serving().map(|it| it.uid).eq([pod.uid]);
            if is_alone && !model.attempts_on(pod).reported {
                owe(PodDuty::Report, due);
            }
            return;
        }
        let (tried, allowed) = (model.attempts_on(pod), self.would_be_evicted(pod));
        if tried.first_eviction.is_none() {
            owe(PodDuty::Attempt, due);
        }
        if allowed {
            owe(PodDuty::Evict, due);
        }
        if !tried.reported && (!allowed || self.webhook.refuses(pod, self.now())) {
            owe(PodDuty::Report, due);
        }
    }
}

impl Model {
    /// The latest time that the controller can take something to have happened at.
    pub(super) fn latest(&self, at: Ms) -> Ms {
        let set_back = self.jumps.iter().map(|(_, by)| -by.min(&0));
        self.troubles.seen_by(at) + self.doubt + set_back.sum::<Ms>()
    }

    /// `None` if the pod may be one that stays.
    pub(super) fn latest_deadline(&self, pod: &Pod, bound: Ms, tainted: &Tainted) -> Option<Ms> {
        let (taint, start) = (&tainted.taint, tainted.start);
        let allowance = pod.allowance(taint, &self.flags)?;
        // A pod's stamps have whole seconds.
        let bound = bound + SECOND;
        let welcome = pod.tolerations.iter().any(|it| it.tolerates(taint));
        let replacement = welcome || pod.kind == PodKind::Replica || pod.app == WEB_APP;
        let may_stay = taint.drains() && replacement && self.stamped_by(bound) >= start.earliest;
        (!may_stay).then(|| self.latest(start.latest).max(self.latest(bound)) + allowance)
    }

    /// Whether a taint of its node gives the pod a deadline, however far off.
    pub(super) fn must_leave(&self, pod: &Pod) -> bool {
        let mut taints = self.node(&pod.node).into_iter().flat_map(|it| &it.taints);
        taints.any(|it| pod.allowance(&it.taint, &self.flags).is_some())
    }

    /// When a node or one of its pods last changed, or its taints last settled.
    pub(super) fn last_change_on(&self, node: &str) -> Ms {
        let pods = self
            .pods
            .values()
            .filter(|it| it.since(0).any(|pod| pod.node == node));
        let taints = self.node(node).into_iter().flat_map(|it| &it.taints);
        let settled = taints.filter_map(|it| self.acts_by(it));
        pods.map(Timeline::changed)
            .chain(settled)
            .chain(self.node(node).map(|it| it.written.1))
            .max()
            .unwrap_or(0)
    }

    /// The latest that a stamp from `at` can seem beside a taint's start.
    fn stamped_by(&self, at: Ms) -> Ms {
        at + self.doubt + self.jumps.iter().map(|(_, by)| by.abs()).sum::<Ms>()
    }

    /// By when a taint has settled. `None` if it may be held.
    fn acts_by(&self, tainted: &Tainted) -> Option<Ms> {
        let own = self.latest(tainted.arrived.max(tainted.start.latest));
        let spread =
            (tainted.taint.can_be_held(&self.flags)).then(|| &self.spreads[tainted.taint.key]);
        let quiet = spread.map_or(own, |spread| {
            let stirred = self.latest(spread.stirred).max(own);
            // It waits for a loop's next node for twice the longest gap so far, and a second.
            let gap = spread
                .loop_began()
                .map_or(0, |began| stirred - began + self.doubt);
            let patience = if gap > self.flags.settle / 2 {
                2 * gap + SECOND
            } else {
                0
            };
            let released = tainted.hold == Hold::Released;
            (stirred + patience).min(if released { stirred } else { own } + LONGEST_WAIT)
        });
        let settled = quiet + self.flags.settle;
        matches!(tainted.hold, Hold::Free | Hold::Released).then_some(settled)
    }

    /// A workload that keeps putting pods on a tainted node loses them ever more slowly: each may
    /// stay for as long as that has been going on.
    fn backoff_ends(&self, pod: &Pod, tainted: &Tainted) -> Ms {
        let bound = self.pods[&pod.uid].began();
        let is_owned = matches!(pod.kind, PodKind::Replica | PodKind::Daemon) || pod.app == WEB_APP;
        let is_sibling = |it: &Pod| it.uid != pod.uid && it.node == pod.node && it.kind == pod.kind;
        let siblings = self.pods.values().filter(|it| it.since(0).any(is_sibling));
        let first = siblings.map(Timeline::began).filter(|at| *at > 0).min();
        let loops =
            is_owned && !tainted.taint.drains() && self.latest(bound) > tainted.start.earliest;
        let seen = self.latest(bound);
        first
            .filter(|_| loops)
            .map_or(0, |first| seen + (seen - first).max(SECOND))
    }

    fn duty_to(&self, node: &Node, record_needed_until: Ms) -> Option<(Duty, Ms)> {
        let taints = &self.node(&node.name)?.taints;
        if !taints.iter().any(|it| it.taint.is_enforced(&self.flags)) {
            let has_record = node.annotations.contains_key(RECORD);
            let marks =
                node.annotations.len() + node.conditions.len() + usize::from(node.unschedulable);
            let from = if has_record && marks == 1 {
                record_needed_until
            } else {
                0
            };
            return (marks > 0).then(|| (Duty::Tidy(node.name.clone()), from));
        }
        let drains = taints
            .iter()
            .filter(|it| it.taint.drains() && !node.unschedulable);
        let from = drains.filter_map(|it| self.acts_by(it)).min()?;
        Some((Duty::Cordon(node.name.clone()), from))
    }
}
