//! Takes one pod through the gate until it is gone or no longer due, and waits between attempts.
//! Which call comes next is for [`RemovalState`] to say.

mod result;
mod turn;

use std::{future::pending, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};

use super::{
    budget_queue::{BudgetQueue, SLOW_RETRY},
    context::Context,
    deployment_read::DeploymentReader,
    queue::QueuedPod,
    queued_view::QueuedView,
    removal_report::RemovalReport,
    slots::{Lane, MOST_UNTRIED},
};
use crate::rules::{
    budget,
    outcome::Blocker,
    removal::{RemovalState, Step},
};

/// Trouble that often passes by itself is reported once it has lasted this long.
const HICCUP: Duration = Duration::from_secs(5);

/// What to wait for before the next attempt. A change to the pod ends any wait.
#[derive(Clone, Copy)]
enum Pause {
    None,
    Until(Instant),
    /// For a change to its budget, or for this time.
    ForBudget(Instant),
    /// For a change to its budget or to its Deployment's pods, or for this time.
    ForDeployment(Instant),
    Indefinite,
}

/// A budget's refusal of the last eviction.
struct Refusal {
    blocker: Blocker,
    at: Instant,
    /// The version of the budgets from before the eviction was sent.
    budgets: u64,
    /// The version for which a surge was last considered.
    surge_considered: Option<u64>,
    /// It is this pod's turn to ask again, whatever the budget says.
    retries: bool,
}

/// What the snapshot says of the next attempt.
struct NextAttempt {
    lane: Lane,
    likely_refused: bool,
    detached: bool,
    /// If the last refusal should still stand, when to ask again regardless.
    refused_until: Option<Instant>,
    /// Whether there can be a step to take.
    worth_an_attempt: bool,
    budgets: u64,
}

struct EvictionTask {
    context: Arc<Context>,
    queued: QueuedPod,
    origin: Instant,
    state: RemovalState,
    budget: Arc<BudgetQueue>,
    has_budget: bool,
    deployment: Option<Arc<DeploymentReader>>,
    backoff: Option<Box<dyn Iterator<Item = Duration> + Send + Sync>>,
    refusal: Option<Box<Refusal>>,
    /// A failure that is reported only if it lasts, and the time before which no call is made.
    quiet_failure: Option<Box<(String, Instant)>>,
    /// Since when attempts have ended without a call.
    stalled_since: Option<Instant>,
    report: RemovalReport,
    untried: Option<OwnedSemaphorePermit>,
}

/// Starts the tasks of one node's newly queued pods. Urgent ones start together once there is room,
/// so that they share a read of the node.
pub fn start(context: &Arc<Context>, mut pods: Vec<QueuedPod>) {
    for queued in pods.extract_if(.., |it| !it.urgent) {
        tokio::spawn(run(context.clone(), queued, None));
    }
    if pods.is_empty() {
        return;
    }
    let context = context.clone();
    tokio::spawn(async move {
        let count = pods.len().min(MOST_UNTRIED) as u32;
        let mut slots = context
            .slots
            .untried
            .clone()
            .acquire_many_owned(count)
            .await
            .ok();
        for queued in pods {
            let slot = slots.as_mut().and_then(|it| it.split(1));
            tokio::spawn(run(context.clone(), queued, slot));
        }
    });
}

async fn run(context: Arc<Context>, queued: QueuedPod, untried: Option<OwnedSemaphorePermit>) {
    let mut task = EvictionTask {
        context,
        queued,
        origin: Instant::now(),
        state: RemovalState::Ready,
        budget: Arc::default(),
        has_budget: false,
        deployment: None,
        backoff: None,
        refusal: None,
        quiet_failure: None,
        stalled_since: None,
        report: RemovalReport::default(),
        untried,
    };
    while task.round().await.is_some() {}
    task.leave();
}

impl EvictionTask {
    /// One attempt, if one is worth making, and the pause after it. `None` once there is nothing to do.
    async fn round(&mut self) -> Option<()> {
        let since = Instant::now();
        let next = self.look()?;
        // A change that comes during the attempt ends the pause after it.
        let (budget, deployment) = (self.budget.clone(), self.deployment.clone());
        let budget_changed = budget.changes.notified();
        let deployment_changed =
            OptionFuture::from(deployment.as_ref().map(|it| it.changes.notified()));
        let mut pause = match self.hold_off(next.lane) {
            Some(until) => Pause::Until(until),
            None if next.worth_an_attempt => match self.attempt(&next, since).await {
                Some(result) => Box::pin(self.act_on(result, &next)).await,
                None => Pause::None,
            },
            None => Pause::ForBudget(next.refused_until.unwrap_or(since)),
        };
        if let (Pause::Until(until), Some(limit)) = (&mut pause, self.gives_up_at())
            && next.lane == Lane::Urgent
        {
            *until = limit.min(*until);
        }
        let (until, budget_wakes, deployment_wakes) = match pause {
            Pause::None => return Some(()),
            Pause::Until(until) => (Some(until), false, false),
            Pause::ForBudget(until) => (Some(until), true, false),
            Pause::ForDeployment(until) => (Some(until), self.refusal.is_some(), true),
            Pause::Indefinite => (None, false, false),
        };
        tokio::select! {
            biased;
            // The refusal was of the pod as it was, and only the server can say if it stands.
            () = self.queued.wake.notified() => self.refusal = None,
            () = budget_changed, if budget_wakes => {}
            Some(()) = deployment_changed, if deployment_wakes => self.backoff = None,
            () = sleep_or_wait(until) => {}
        }
        Some(())
    }

    fn look(&mut self) -> Option<NextAttempt> {
        let context = self.context.clone();
        context.store.with(|state, now| {
            let view =
                QueuedView::of(&state.snapshot, &self.queued, now).filter(|_| context.decides())?;
            let queues = &mut state.budget_queues;
            self.budget = queues.of(view.pod, view.budgets.first().copied());
            self.has_budget = !view.budgets.is_empty();
            self.deployment = state.deployments.of(view.pod);
            let lane = match self
                .state
                .next_step(view.force(), None, self.origin.elapsed())
            {
                Step::MarkDisrupted(_) | Step::Delete(_) => Lane::Delete,
                _ if view.force().is_some() => Lane::Urgent,
                _ => Lane::Ordinary,
            };
            let refused_until = self.refused_until(&view, queues.retry_interval());
            let is_news = |it: &Refusal| {
                it.surge_considered
                    .is_none_or(|version| self.budget.has_changed_since(version))
            };
            let detached = view.pod.detached.is_some();
            let may_surge = view.needs_deployment(true)
                && (detached
                    || self.stalled_since.is_some()
                    || self.refusal.as_deref().is_some_and(is_news));
            Some(NextAttempt {
                lane,
                likely_refused: lane == Lane::Ordinary && !detached && view.is_likely_refused(),
                detached,
                refused_until,
                worth_an_attempt: refused_until.is_none() || may_surge,
                budgets: queues.version(),
            })
        })
    }

    /// `None` unless the last answer was a refusal that should still stand.
    fn refused_until(&mut self, view: &QueuedView, shared_interval: Duration) -> Option<Instant> {
        let refusal = self
            .refusal
            .as_mut()
            .filter(|it| !it.retries && view.force().is_none())?;
        let may_be_open = budget::may_have_opened(&view.budgets, view.pod, &refusal.blocker);
        if may_be_open && self.budget.has_changed_since(refusal.budgets) {
            return None;
        }
        // Where the budget's status explains the refusal, one pod asks again for all of them.
        let retry = if self.has_budget && !(may_be_open && view.pod.ready) {
            self.budget.asked(view.pod).map(|at| at + shared_interval)
        } else {
            Some(refusal.at + SLOW_RETRY)
        };
        let retry = retry.filter(|at| *at > Instant::now());
        if retry.is_none() {
            refusal.retries = true;
            self.budget.set_asked(view.pod);
        }
        retry
    }

    /// Reports a quiet failure once it has lasted. Returns when to look again, if no call may be made yet.
    fn hold_off(&mut self, lane: Lane) -> Option<Instant> {
        let (cause, until) = self.quiet_failure.as_deref()?;
        let reported_at = self.origin + self.state.unremoved_since().unwrap_or_default() + HICCUP;
        let (now, mut wake_at) = (Instant::now(), *until);
        if now >= reported_at {
            self.report.block_with_event(
                &self.context,
                &self.queued,
                Blocker::Failure(cause.clone()),
            );
        } else {
            wake_at = wake_at.min(reported_at);
        }
        (now < *until && lane != Lane::Delete).then_some(wake_at)
    }

    fn gives_up_at(&self) -> Option<Instant> {
        self.state.gives_up_at().map(|at| self.origin + at)
    }

    fn leave(self) {
        let Self {
            context,
            queued,
            budget,
            deployment,
            ..
        } = self;
        drop((budget, deployment));
        context.store.with(|state, _| {
            if state.queue.leave(&queued) {
                state.budget_queues.remove_unused();
                state.deployments.remove_unused();
            }
        });
        // If the pod is only waiting again, its node has to set a timer for it.
        context.store.wake(&queued.node);
    }
}

async fn sleep_or_wait(until: Option<Instant>) {
    match until {
        Some(until) => Box::pin(sleep_until(until)).await,
        None => pending().await,
    }
}
