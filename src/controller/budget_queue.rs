//! What the due pods of one budget share: a turn to be evicted, a wake-up, and the slow retry.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Notify},
    time::Instant,
};

use crate::model::{Budget, Pod};

/// A refused eviction is tried again this often, in case the change to its budget is missed.
pub const SLOW_RETRY: Duration = Duration::from_secs(30);
/// With many budgets the slow retries are further apart, so that together they come no faster.
const RETRY_SPACING: Duration = Duration::from_millis(500);
/// An eviction that meets the disruption controller's write to the budget sleeps half a second in
/// the server. It needs the budget for only a few milliseconds, so the next pod doesn't sit that out.
const SHORTEST_TURN: Duration = Duration::from_millis(15);
/// How long the disruption controller may take to follow an eviction with a write of its own.
pub const LONGEST_RECOUNT: Duration = Duration::from_millis(40);
/// A call that hangs holds up other pods for this long.
pub const LONGEST_TURN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct BudgetQueue {
    /// Parallel evictions under one budget conflict on its status, and end up slower.
    pub turn: Mutex<()>,
    /// A `watch` channel would wake the waiting pods in a random order.
    pub changes: Notify,
    history: parking_lot::Mutex<BudgetHistory>,
}

#[derive(Default)]
struct BudgetHistory {
    /// The [`BudgetQueues::version`] that its last change made.
    changed: u64,
    /// When the server was last asked, for an unready pod and for a Ready one.
    asked: [Option<Instant>; 2],
    /// About how long an eviction takes if it meets no conflict.
    usual_eviction: Option<Duration>,
}

#[derive(Default)]
pub struct BudgetQueues {
    /// By namespace and name. The pods that have no budget share the empty name.
    queues: BTreeMap<(String, String), Arc<BudgetQueue>>,
    version: u64,
}

impl BudgetQueues {
    pub fn of(&mut self, pod: &Pod, budget: Option<&Budget>) -> Arc<BudgetQueue> {
        let name = budget.map(|it| it.name.clone()).unwrap_or_default();
        let new = || {
            let queue = BudgetQueue::default();
            queue.history.lock().changed = self.version;
            Arc::new(queue)
        };
        self.queues
            .entry((pod.namespace.clone(), name))
            .or_insert_with(new)
            .clone()
    }

    /// Counts the changes to all budgets.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn retry_interval(&self) -> Duration {
        let budgets = u32::try_from(self.queues.len()).unwrap_or(u32::MAX);
        RETRY_SPACING.saturating_mul(budgets).max(SLOW_RETRY)
    }

    pub fn status_changed(&mut self, budget: &Budget) {
        self.version += 1;
        if let Some(queue) = self
            .queues
            .get(&(budget.namespace.clone(), budget.name.clone()))
        {
            queue.change(self.version);
        }
    }

    /// A budget was created, edited or deleted, so any pod of the namespace may have another now.
    pub fn selection_changed(&mut self, namespace: &str) {
        self.version += 1;
        let from_first = self.queues.range((namespace.to_owned(), String::new())..);
        for (_, queue) in from_first.take_while(|((it, _), _)| it == namespace) {
            queue.change(self.version);
        }
    }

    pub fn remove_unused(&mut self) {
        self.queues.retain(|_, queue| Arc::strong_count(queue) > 1);
    }
}

impl BudgetQueue {
    pub fn has_changed_since(&self, version: u64) -> bool {
        self.history.lock().changed > version
    }

    /// When the server was last asked about a pod like this. Its answer stands for the others.
    pub fn asked(&self, pod: &Pod) -> Option<Instant> {
        self.history.lock().asked[usize::from(pod.ready)]
    }

    pub fn set_asked(&self, pod: &Pod) {
        self.history.lock().asked[usize::from(pod.ready)] = Some(Instant::now());
    }

    /// How long the next pod waits for an eviction that is under way. If a slow server's evictions
    /// overlapped, they would conflict with each other until they timed out.
    pub fn turn_length(&self) -> Duration {
        let usual = self.history.lock().usual_eviction;
        usual.map_or(LONGEST_TURN, |it| {
            (it * 3).clamp(SHORTEST_TURN, LONGEST_TURN)
        })
    }

    /// A conflict makes a single eviction slow, so the estimate rises only step by step.
    pub fn record_eviction(&self, took: Duration) {
        let usual = &mut self.history.lock().usual_eviction;
        *usual = Some(usual.map_or(took, |it| took.min(it * 3 / 2)));
    }

    /// A slow retry has found the budget open, so the next pod needn't wait for another.
    pub fn retry_at_once(&self) {
        self.history.lock().asked = [None; 2];
        self.changes.notify_waiters();
    }

    fn change(&self, version: u64) {
        self.history.lock().changed = version;
        self.changes.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn_after(evictions: &[u64]) -> Duration {
        let queue = BudgetQueue::default();
        for took in evictions {
            queue.record_eviction(Duration::from_millis(*took));
        }
        queue.turn_length()
    }

    #[test]
    fn a_turn_outlasts_a_slow_servers_evictions_but_not_a_conflict() {
        assert_eq!(turn_after(&[]), LONGEST_TURN);
        assert_eq!(turn_after(&[2, 510]), SHORTEST_TURN);
        assert_eq!(turn_after(&[8, 510]), Duration::from_millis(36));
        assert_eq!(turn_after(&[100, 610]), Duration::from_millis(450));
        assert_eq!(turn_after(&[40, 600, 600, 600, 600]), LONGEST_TURN);
    }
}
