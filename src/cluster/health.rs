//! How our calls have been going, for `/readyz`, the metrics and the Lease.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    action::Action,
    error::{ApiError, Failure},
};

/// A call that nothing needs any more is never retried, so its problem has to lapse.
const LAPSE: Duration = Duration::from_secs(60);

/// A read that has failed for this long counts as broken. It is longer than one round of a watch.
const BROKEN_AFTER: Duration = Duration::from_secs(17);
/// A read that is still needed is tried again within this time.
const RETRIED_WITHIN: Duration = Duration::from_secs(25);

#[derive(Debug, Default)]
pub struct Health(Mutex<CallHistory>);

#[derive(Debug, Default)]
struct CallHistory {
    problems: BTreeMap<Action, Problem>,
    errors: BTreeMap<(Action, Option<u16>), u64>,
    last_transient: Option<ApiError>,
    heard: BTreeMap<&'static str, Instant>,
    /// For the reads of nodes and pods, without which nothing can be evicted.
    failing: BTreeMap<Action, FailingRead>,
}

#[derive(Debug)]
struct FailingRead {
    since: Instant,
    latest: Instant,
    /// It is a watch that opened and then broke, so opening again proves nothing.
    broke_midway: bool,
}

#[derive(Debug)]
struct Problem {
    message: String,
    unreachable: bool,
    at: Instant,
    logged: Instant,
}

impl Health {
    /// What keeps the controller from doing its work now.
    pub fn problems(&self) -> Vec<String> {
        let history = self.0.lock();
        let current = history
            .problems
            .values()
            .filter(|it| it.at.elapsed() < LAPSE);
        current.map(|problem| problem.message.clone()).collect()
    }

    /// Whether a read of nodes or pods keeps failing.
    pub fn is_broken(&self) -> bool {
        self.0.lock().failing.values().any(|read| {
            let until = if read.broke_midway {
                Instant::now()
            } else {
                read.latest
            };
            until - read.since >= BROKEN_AFTER && read.latest.elapsed() < RETRIED_WITHIN
        })
    }

    /// The latest failure that may pass, even if its caller went on without the answer.
    pub fn last_transient(&self) -> Option<ApiError> {
        self.0.lock().last_transient.clone()
    }

    /// How often each call has failed, by HTTP status.
    pub fn errors(&self) -> BTreeMap<(Action, Option<u16>), u64> {
        self.0.lock().errors.clone()
    }

    /// How long ago the server last spoke on a resource's watch, or zero if we want none.
    pub fn silence(&self, resource: &str) -> Duration {
        let heard = self.0.lock().heard.get(resource).copied();
        heard.map(|at| at.elapsed()).unwrap_or_default()
    }

    pub(super) fn heard(&self, resource: &'static str) {
        self.0.lock().heard.insert(resource, Instant::now());
    }

    pub(super) fn stopped_watching(&self, resource: &'static str) {
        let mut history = self.0.lock();
        history.heard.remove(resource);
        history
            .failing
            .retain(|action, _| action.resource != resource);
    }

    pub(super) fn watch_broke(&self, action: Action) {
        if let Some(read) = self.0.lock().failing.get_mut(&action) {
            read.broke_midway = true;
        }
    }

    /// It has delivered an event, or lasted its whole round.
    pub(super) fn watch_works(&self, action: Action) {
        self.0.lock().failing.remove(&action);
    }

    pub(super) fn succeeded(&self, action: Action) {
        let mut history = self.0.lock();
        history
            .failing
            .retain(|failed, read| *failed != action || read.broke_midway);
        history.problems.retain(|failed, problem| {
            let over = *failed == action || problem.unreachable;
            if over {
                tracing::info!(action = %failed, "the API server answers again");
            }
            !over
        });
    }

    pub(super) fn failed(&self, error: &ApiError) {
        // These are answers in the ordinary course of things, and their callers act on them.
        if matches!(error.code(), Some(404 | 409 | 410))
            || error.refusing_budget().is_some()
            || error.has_cause("NamespaceTerminating")
        {
            return self.succeeded(error.action);
        }
        let mut history = self.0.lock();
        if error.is_transient() {
            history.last_transient = Some(error.clone());
        }
        *history
            .errors
            .entry((error.action, error.code()))
            .or_default() += 1;
        // Looking for another release is a precaution, and the work goes on without it.
        if error.action == Action::LIST_LEASES {
            return;
        }
        // A write that admission refuses is one object's problem, and is reported on that object.
        let vital = error.action.only_reads() || error.action.resource == "leases";
        if !vital && !error.lacks_permission() {
            history.problems.remove(&error.action);
            return;
        }
        let now = Instant::now();
        if error.action.only_reads() && matches!(error.action.resource, "nodes" | "pods") {
            let earlier = history
                .failing
                .get(&error.action)
                .filter(|it| now - it.latest < RETRIED_WITHIN);
            let since = earlier.map_or(now, |it| it.since);
            history.failing.insert(
                error.action,
                FailingRead {
                    since,
                    latest: now,
                    broke_midway: false,
                },
            );
        }
        let earlier = history.problems.get(&error.action);
        let logged = earlier.map(|it| it.logged).filter(|at| now - *at < LAPSE);
        if logged.is_none() {
            tracing::warn!("{error}; retrying");
        }
        let problem = Problem {
            message: error.to_string(),
            unreachable: matches!(error.failure, Failure::Unreachable(_)),
            at: now,
            logged: logged.unwrap_or(now),
        };
        history.problems.insert(error.action, problem);
    }
}
