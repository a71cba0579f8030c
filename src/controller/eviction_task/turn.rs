//! Waits for a pod's turn at the gate, and gives the turn up if its call hangs.

use std::pin::pin;

use futures::future::OptionFuture;
use tokio::{
    sync::{Notify, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

use super::{EvictionTask, NextAttempt, sleep_or_wait};
use crate::controller::{
    budget_queue::{BudgetQueue, LONGEST_RECOUNT, LONGEST_TURN},
    context::Context,
    gate::{Attempt, AttemptResult},
    queued_view::QueuedView,
    slots::Lane,
};

impl EvictionTask {
    /// Waits for the pod's turn, and goes through the gate. `None` if something changed meanwhile.
    pub(super) async fn attempt(
        &mut self,
        next: &NextAttempt,
        since: Instant,
    ) -> Option<AttemptResult> {
        let (context, budget) = (self.context.clone(), self.budget.clone());
        let slots = context.slots.lane(next.lane);
        let limit = self.gives_up_at().filter(|_| next.lane == Lane::Urgent);
        let take_turn = async {
            let failing = self
                .state
                .gives_up_at()
                .filter(|_| next.lane != Lane::Delete);
            let failing = OptionFuture::from(failing.map(|_| slots.failing.acquire())).await;
            let likely_refused = OptionFuture::from(
                next.likely_refused
                    .then(|| Box::pin(self.wait_while_exhausted(&context, &budget))),
            )
            .await;
            let shares_budget = self.has_budget && next.lane == Lane::Ordinary;
            let turn = OptionFuture::from(shares_budget.then(|| budget.turn.lock())).await;
            if turn.is_some() {
                let recount = Box::pin(timeout(
                    LONGEST_RECOUNT,
                    self.wait_for_recount(&context, &budget),
                ));
                let _ = recount.await;
            }
            let open = slots.open.acquire().await;
            (
                turn,
                (slots.prompt.acquire().await, likely_refused),
                (open, failing),
            )
        };
        let (turn, prompt, _open) = tokio::select! {
            biased;
            () = self.queued.wake.notified() => {
                self.refusal = None;
                return None;
            }
            permits = take_turn => permits,
            () = sleep_or_wait(limit) => return None,
        };
        // Another pod may have used the opening in the budget meanwhile.
        let next = self
            .look()
            .filter(|it| it.worth_an_attempt && it.lane == next.lane)?;
        let sending = Notify::new();
        let attempt = Attempt {
            context: &context,
            queued: &self.queued,
            deployment: self.deployment.as_deref(),
            since,
            state: self.state,
            origin: self.origin,
            refused: self.refusal.is_some(),
            still_refused: next.refused_until.is_some(),
            sending: &sending,
        };
        // A turn that ended during the reads would let several evictions be sent at once.
        let turn_over = async {
            sending.notified().await;
            timeout(
                budget.turn_length(),
                self.wait_until_counted(&context, &budget),
            )
            .await
        };
        // Boxed, so that thousands of waiting tasks don't each have room for a request.
        let passing = Box::pin(async move {
            let mut pass = pin!(attempt.pass());
            let started = Instant::now();
            tokio::select! {
                biased;
                result = &mut pass => return Some(result),
                _ = timeout(LONGEST_TURN, turn_over), if turn.is_some() => drop(turn),
            }
            if let Ok(result) = timeout_at(started + LONGEST_TURN, &mut pass).await {
                return Some(result);
            }
            drop(prompt);
            tokio::select! {
                biased;
                result = pass => Some(result),
                () = sleep_or_wait(limit) => None,
            }
        });
        passing.await
    }

    /// The server writes the budget first and then the pod, so the next eviction can start meanwhile.
    async fn wait_until_counted(&self, context: &Context, budget: &BudgetQueue) {
        loop {
            budget.changes.notified().await;
            if self.pod_matches(context, |it| it.is_counted()) {
                return;
            }
        }
    }

    /// An eviction that is sent now would conflict with the disruption controller's write.
    async fn wait_for_recount(&self, context: &Context, budget: &BudgetQueue) {
        while self.pod_matches(context, |it| it.awaits_recount()) {
            budget.changes.notified().await;
        }
    }

    /// Asks the snapshot about the pod. False once the pod isn't due.
    fn pod_matches(&self, context: &Context, test: fn(&QueuedView) -> bool) -> bool {
        context.store.with(|state, now| {
            QueuedView::of(&state.snapshot, &self.queued, now).is_some_and(|it| test(&it))
        })
    }

    /// Takes a slot for an eviction that is likely to be refused, unless its budget opens first.
    async fn wait_while_exhausted<'a>(
        &self,
        context: &'a Context,
        budget: &BudgetQueue,
    ) -> Option<SemaphorePermit<'a>> {
        let mut slot = pin!(context.slots.likely_refused.acquire());
        loop {
            tokio::select! {
                biased;
                slot = &mut slot => return slot.ok(),
                () = budget.changes.notified() => {}
            }
            if !self.pod_matches(context, |it| it.is_likely_refused()) {
                return None;
            }
        }
    }
}
