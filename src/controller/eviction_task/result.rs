//! Reports what came of an attempt, and chooses the pause before the next.

use std::time::Duration;

use tokio::time::Instant;

use super::{EvictionTask, HICCUP, NextAttempt, Pause, Refusal};
use crate::{
    cluster::backoff,
    controller::{
        budget_queue::SLOW_RETRY,
        gate::{AttemptResult, Decided},
        metrics::AttemptLabel,
        removal_report::RemovalReport,
    },
    model::{Pod, time},
    rules::{
        outcome::Blocker,
        removal::{Answer, RemovalState, Step},
    },
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// The first pause before a Deployment is read again. A change to one of its pods ends it sooner.
const FIRST_POLL: Duration = Duration::from_millis(250);

impl EvictionTask {
    pub(super) async fn act_on(&mut self, result: AttemptResult, next: &NextAttempt) -> Pause {
        let (context, now) = (self.context.clone(), Instant::now());
        self.untried = None;
        let stalled_since = self.stalled_since.take().unwrap_or(now);
        let has_lasted = now - stalled_since >= HICCUP;
        match result {
            AttemptResult::NotDue => Pause::None,
            AttemptResult::Stale(cause) => {
                self.stalled_since = Some(stalled_since);
                if has_lasted {
                    RemovalReport::show(
                        &context,
                        &self.queued,
                        &Blocker::Failure(cause.to_owned()),
                    );
                }
                Pause::Until(now + self.back_off().min(time::SECOND))
            }
            AttemptResult::Unread(cause) => {
                self.stalled_since = Some(stalled_since);
                RemovalReport::show(&context, &self.queued, &Blocker::Failure(cause));
                Pause::Until(now + self.back_off())
            }
            AttemptResult::StillRefused => {
                if let Some(refusal) = &mut self.refusal {
                    refusal.surge_considered = Some(next.budgets);
                    RemovalReport::block(&context, &self.queued, &refusal.blocker);
                }
                if next.detached {
                    self.poll_deployment()
                } else {
                    Pause::None
                }
            }
            AttemptResult::Waits(blocker) => {
                self.stalled_since = Some(stalled_since);
                self.report.set_waited();
                if has_lasted {
                    self.report
                        .block_with_event(&context, &self.queued, blocker);
                } else {
                    RemovalReport::block(&context, &self.queued, &blocker);
                }
                self.poll_deployment()
            }
            AttemptResult::DryRun(decided) => {
                self.report.dry_run(&context, &decided);
                Pause::Indefinite
            }
            AttemptResult::Answered(decided, answer, sent) => {
                let force = decided.due.as_ref().and_then(|it| it.force);
                if decided.step == Step::Evict && answer == Answer::Accepted {
                    self.budget.record_eviction(now - sent);
                }
                self.state = self
                    .state
                    .advance(&decided.step, &answer, force, sent - self.origin);
                self.act_on_answer(&decided, answer, next).await
            }
        }
    }

    async fn act_on_answer(
        &mut self,
        decided: &Decided,
        answer: Answer,
        next: &NextAttempt,
    ) -> Pause {
        let (context, now) = (self.context.clone(), Instant::now());
        let count = |label: AttemptLabel| RemovalReport::count(&context, decided, label);
        let is_surge = matches!(decided.step, Step::Surge(_));
        let was_retry = self
            .refusal
            .take_if(|_| !is_surge)
            .is_some_and(|it| it.retries);
        self.quiet_failure = None;
        let (cause, retry_after) = match answer {
            Answer::Accepted if self.state == RemovalState::Marked && !is_surge => {
                return Pause::None;
            }
            Answer::Accepted => {
                self.report.accepted(&context, decided);
                self.backoff = None;
                if was_retry && !is_surge {
                    self.budget.retry_at_once();
                }
                // The watch will show the result. If it doesn't, the next attempt reads the pod.
                return Pause::Until(now + HICCUP);
            }
            Answer::Gone => {
                count(AttemptLabel::Gone);
                // If this list fails, so will the next attempt's.
                let _ = context
                    .pods
                    .refresh(&decided.pod.node, |at| at >= now)
                    .await;
                return Pause::Until(now + self.back_off());
            }
            Answer::Refused(blocker)
                if self.state != RemovalState::Refused && self.state != RemovalState::Escalated =>
            {
                (blocker.to_string(), Duration::ZERO)
            }
            Answer::Refused(blocker) => {
                count(AttemptLabel::Blocked);
                self.refused(&decided.pod, blocker, next);
                return Pause::None;
            }
            Answer::Failed(cause) => {
                count(AttemptLabel::Failed);
                self.report
                    .block_with_event(&context, &self.queued, Blocker::Failure(cause));
                return Pause::Until(now + self.back_off());
            }
            // Some webhooks refuse in these ways, for as long as they like.
            Answer::Throttled { cause, retry_after } => {
                count(AttemptLabel::Throttled);
                (cause, retry_after.min(LONGEST_RETRY_AFTER))
            }
            Answer::Ineffective(cause) => {
                if self
                    .state
                    .unremoved_since()
                    .is_some_and(|since| self.origin + since + HICCUP <= now)
                {
                    count(AttemptLabel::Failed);
                }
                (cause, Duration::ZERO)
            }
            Answer::NamespaceTerminating => {
                self.report
                    .count_once(&context, decided, AttemptLabel::Gone);
                (
                    "its namespace is being deleted, and has yet to delete the pod".to_owned(),
                    SLOW_RETRY,
                )
            }
        };
        self.quiet_failure = Some(Box::new((cause, now + self.back_off().max(retry_after))));
        Pause::None
    }

    fn refused(&mut self, pod: &Pod, mut blocker: Blocker, next: &NextAttempt) {
        self.report.set_waited();
        if self.state == RemovalState::Escalated {
            return;
        }
        if let Blocker::Budgets(names) = &mut blocker {
            self.context.store.with(|state, _| {
                names.extend(state.snapshot.budgets_of(pod).map(ToString::to_string))
            });
        }
        self.backoff = None;
        self.budget.set_asked(pod);
        self.report
            .block_with_event(&self.context, &self.queued, blocker.clone());
        let refusal = Refusal {
            blocker,
            at: Instant::now(),
            budgets: next.budgets,
            surge_considered: None,
            retries: false,
        };
        self.refusal = Some(Box::new(refusal));
    }

    /// With many Deployments waiting, the polls are further apart, as the budgets' retries are.
    fn poll_deployment(&mut self) -> Pause {
        let longest = self
            .context
            .store
            .with(|state, _| state.deployments.poll_interval());
        let polls = self
            .backoff
            .get_or_insert_with(|| Box::new(backoff(FIRST_POLL, longest)));
        Pause::ForDeployment(Instant::now() + polls.next().unwrap_or(longest))
    }

    fn back_off(&mut self) -> Duration {
        let pauses = self
            .backoff
            .get_or_insert_with(|| Box::new(backoff(Duration::from_millis(5), LONGEST_BACKOFF)));
        pauses
            .next()
            .unwrap_or(LONGEST_BACKOFF)
            .min(LONGEST_BACKOFF)
    }
}
