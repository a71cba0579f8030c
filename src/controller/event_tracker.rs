//! Tells what changes in a node's decisions, once for each change.

use std::collections::{BTreeMap, BTreeSet};

use super::reporter::{Reason, Reporter};
use crate::{
    model::{
        Taint, Time, Uid, annotation::Annotation, clock_record::ClockRecord, pod::WorkloadRef,
        text, time,
    },
    rules::{
        Decision, NodeView, Outcome,
        cordon::{self, CordonChange},
        deadline::TaintPhase,
        outcome::{Exemption, StayReason, Wait},
    },
};

/// What has been said about one node and its pods.
#[derive(Default)]
pub struct EventTracker {
    /// By UID. A pod that simply stays has no entry.
    pods: BTreeMap<Uid, Reported>,
    /// The taints under which the staying pods have been logged.
    staying_logged_for: Vec<Taint>,
    held: BTreeSet<Taint>,
    unreadable: Vec<&'static str>,
    /// While pods are leaving: how many have been evicted, and how many deleted.
    removals: Option<[usize; 2]>,
    cordon_reported: bool,
    /// The workloads that keep putting pods on the node.
    slowed: BTreeSet<WorkloadRef>,
    pub built_in_reported: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Reported {
    Countdown(Time),
    Due,
    Held,
    UnknownOperator,
}

impl EventTracker {
    pub fn report_changes(
        &mut self,
        reporter: &Reporter,
        dry_run: bool,
        view: NodeView,
        decisions: &[Decision],
        now: Time,
    ) {
        self.report_annotations(reporter, view);
        self.report_holds(reporter, view);
        if view.pods_known() {
            self.report_summary(reporter, view, decisions);
            self.report_pods(reporter, decisions);
            self.report_backoffs(reporter, view, decisions, now);
            self.log_staying_pods(view, decisions, now);
        }
        if dry_run
            && let Some(CordonChange::Cordon(note)) = cordon::change(view, now)
            && !std::mem::replace(&mut self.cordon_reported, true)
        {
            let message = format!("Would cordon for {}", note.by);
            reporter.node(view.node(), Reason::WouldCordon, message);
        }
    }

    pub fn count_removal(&mut self, deleted: bool) {
        if let Some(removals) = &mut self.removals {
            removals[usize::from(deleted)] += 1;
        }
    }

    fn report_annotations(&mut self, reporter: &Reporter, view: NodeView) {
        let unreadable = view.node().unreadable_annotations();
        for key in unreadable
            .iter()
            .filter(|key| !self.unreadable.contains(key))
        {
            let next = if *key == ClockRecord::KEY {
                "It will be written anew".to_owned()
            } else {
                format!(
                    "Remove it with `kubectl annotate node {} {key}-`",
                    view.node().name
                )
            };
            let message = format!(
                "The annotation {key} doesn't parse, so nothing is lifted or evicted on its word. {next}"
            );
            reporter.node(view.node(), Reason::AnnotationUnreadable, message);
        }
        self.unreadable = unreadable;
    }

    fn report_holds(&mut self, reporter: &Reporter, view: NodeView) {
        let taints = view.taints().into_iter();
        let held = taints.filter(|it| it.phase == TaintPhase::Held);
        let held: BTreeSet<Taint> = held.map(|it| it.clock.taint.clone()).collect();
        for taint in held.difference(&self.held) {
            let (key, removal) = (&taint.key, taint.removal());
            let message = format!(
                "Holding {taint}: it reached too many nodes at once, and evicts nothing. If it is \
                 a mistake, run `kubectl taint nodes --all {removal}`. If not, run \
                 `taint-evictor release {key}`"
            );
            reporter.node(view.node(), Reason::TaintHeld, message);
        }
        for taint in self.held.difference(&held) {
            let remains = view.node().taints.contains(taint);
            let how = if remains { "released" } else { "removed" };
            let message = format!("The hold on {taint} is over: it was {how}");
            reporter.node(view.node(), Reason::TaintReleased, message);
        }
        self.held = held;
    }

    fn report_summary(&mut self, reporter: &Reporter, view: NodeView, decisions: &[Decision]) {
        let count =
            |is: fn(&Outcome) -> bool| decisions.iter().filter(|it| is(&it.outcome)).count();
        let due = count(|it| matches!(it, Outcome::Due(_) | Outcome::Waits(_, Wait::OtherPods)));
        let counting = count(|it| matches!(it, Outcome::CountingDown(_)));
        let settling = count(|it| {
            matches!(
                it,
                Outcome::Waits(_, Wait::Settling { .. } | Wait::PodLists)
            )
        });
        let left = count(|it| it.cause().is_some() && !matches!(it, Outcome::Held(_)));
        match self.removals {
            None if due + counting > 0 && (due > 0 || settling == 0) => {
                let causes = decisions.iter().filter_map(|it| it.outcome.cause());
                let taints: BTreeSet<String> = causes.map(|it| it.taint.to_string()).collect();
                let message = format!(
                    "{} due and {counting} counting down, for {}",
                    text::count(due, "pod"),
                    Vec::from_iter(taints).join(", ")
                );
                reporter.node(view.node(), Reason::EvictionStarted, message);
                self.removals = Some([0, 0]);
            }
            Some([evicted, deleted]) if left == 0 => {
                let evicted = text::count(evicted, "pod");
                let message = format!("No pod is left to go: {evicted} evicted, {deleted} deleted");
                reporter.node(view.node(), Reason::EvictionEnded, message);
                self.removals = None;
            }
            _ => {}
        }
    }

    fn report_pods(&mut self, reporter: &Reporter, decisions: &[Decision]) {
        let mut earlier = std::mem::take(&mut self.pods);
        for Decision { pod, outcome } in decisions {
            let was = earlier.remove(&pod.uid);
            let has_unknown_operator = || {
                outcome
                    .exemptions()
                    .any(|it| matches!(it, Exemption::UnknownOperator(_)))
            };
            let is = match outcome {
                Outcome::CountingDown(cause) => Some(Reported::Countdown(cause.deadline)),
                Outcome::Due(_) | Outcome::Blocked(_) => Some(Reported::Due),
                Outcome::Held(_) => Some(Reported::Held),
                Outcome::Stays(_) => has_unknown_operator().then_some(Reported::UnknownOperator),
                Outcome::Waits(..) | Outcome::Terminating(_) => was,
            };
            let reason = match (was, is) {
                _ if was == is => None,
                (_, Some(Reported::Countdown(_))) => Some(Reason::CountdownStarted),
                (_, Some(Reported::Held)) => Some(Reason::EvictionHeld),
                (_, Some(Reported::UnknownOperator)) => Some(Reason::UnknownOperator),
                (Some(Reported::Countdown(_) | Reported::Due), None) => {
                    Some(Reason::CountdownCancelled)
                }
                _ => None,
            };
            if let Some(reason) = reason {
                reporter.pod(pod, reason, format!("The pod {outcome}"));
            }
            if let Some(is) = is {
                self.pods.insert(pod.uid.clone(), is);
            }
        }
    }

    fn report_backoffs(
        &mut self,
        reporter: &Reporter,
        view: NodeView,
        decisions: &[Decision],
        now: Time,
    ) {
        for Decision { pod, outcome } in decisions {
            // Several replicas can arrive once, just as the taint does, and that is no loop.
            if let Outcome::Waits(cause, Wait::Backoff { until }) = outcome
                && *until >= time::after(now, time::SECOND)
                && let Some((namespace, owner)) = pod.workload()
                && self.slowed.insert((namespace.clone(), owner.clone()))
            {
                let message = format!(
                    "{} {namespace}/{} keeps putting pods on this node in spite of {}, so they are evicted ever more \
                     slowly. Remove the nodeName or the toleration from its template",
                    owner.kind, owner.name, cause.taint
                );
                reporter.node(view.node(), Reason::EvictionSlowed, message);
            }
        }
    }

    /// A dedicated pool has thousands of these at every start, so only a new taint's are info.
    fn log_staying_pods(&mut self, view: NodeView, decisions: &[Decision], now: Time) {
        let taints = view.taints().into_iter();
        let taints: Vec<Taint> = taints.map(|it| it.clock.taint.clone()).collect();
        if taints == self.staying_logged_for {
            return;
        }
        self.staying_logged_for = taints;
        let (node, is_new) = (&view.node().name, view.has_new_taint(now));
        for Decision { pod, outcome } in decisions {
            match outcome {
                Outcome::Stays(StayReason::Untainted) => {}
                Outcome::Stays(_) if is_new => {
                    tracing::info!(decision = "Stays", %pod, node, "The pod {outcome}");
                }
                Outcome::Stays(_) => {
                    tracing::debug!(decision = "Stays", %pod, node, "The pod {outcome}");
                }
                _ => {}
            }
        }
    }
}
