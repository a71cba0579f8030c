//! The one place from which a pod is evicted, deleted or detached. It decides afresh every time.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    context::Context,
    deployment_read::{DeploymentRead, DeploymentReader},
    queue::QueuedPod,
    queued_view::QueuedView,
    store::State,
};
use crate::{
    cluster::{ApiError, read::revision},
    model::{
        Node, Pod, Time,
        detach_note::{DetachNote, HASH_LABEL},
        pod_selectors::PodSelectors,
    },
    rules::{
        outcome::{Blocker, Due},
        removal::{Answer, RemovalState, Step},
        surge::{
            replicas::{InFlight, OtherReplicas},
            step::{self, SurgeStep},
        },
    },
};

/// The delete goes ahead if the condition that announces it takes longer than this to write.
const LONGEST_MARK: Duration = Duration::from_secs(2);

const BEHIND: &str = "the watch of the nodes is behind, or the API server is too slow";
const IN_DOUBT: &str = "the eviction of another pod of its Deployment has yet to be answered";
const UNRECORDED: &str = "it is to be replaced first, and its node can't be annotated";

/// One pass of one pod through the gate.
pub struct Attempt<'a> {
    pub context: &'a Context,
    pub queued: &'a QueuedPod,
    pub deployment: Option<&'a DeploymentReader>,
    /// The reads must start after this, when the pod became due or its budget opened, so that they
    /// reflect that change.
    pub since: Instant,
    pub state: RemovalState,
    /// The moment from which `state` measures its times.
    pub origin: Instant,
    /// A budget refused its last eviction.
    pub refused: bool,
    /// That refusal should still stand, so only a step of a surge is worth taking.
    pub still_refused: bool,
    /// Notified once the reads are over, and the call is sent.
    pub sending: &'a Notify,
}

pub enum AttemptResult {
    /// There is nothing to do about the pod, or we don't lead.
    NotDue,
    /// The snapshot isn't provably current yet, for this reason.
    Stale(&'static str),
    Unread(String),
    StillRefused,
    /// For its Deployment.
    Waits(Blocker),
    DryRun(Box<Decided>),
    /// With the time at which the call was sent.
    Answered(Box<Decided>, Answer, Instant),
}

pub struct Decided {
    pub pod: Pod,
    /// `None` for a detached pod that no taint makes due.
    pub due: Option<Due>,
    pub step: Step,
    /// How many other pods of its Deployment are available, if that was read.
    others_available: usize,
}

/// What was read for a pod that may be part of a surge.
struct SurgeReads {
    deployment: Arc<DeploymentRead>,
    /// Read only once the pod is about to be detached.
    selectors: Option<Vec<PodSelectors>>,
}

impl Attempt<'_> {
    pub async fn pass(self) -> AttemptResult {
        match self.decide_on_fresh_reads().await {
            Ok((decided, _)) if self.context.options.dry_run => AttemptResult::DryRun(decided),
            Ok((decided, reads)) => {
                let sent = Instant::now();
                self.sending.notify_one();
                let answer = self
                    .context
                    .leadership
                    .guard(self.send(&decided, reads.as_ref()))
                    .await;
                answer.flatten().map_or(AttemptResult::NotDue, |it| {
                    AttemptResult::Answered(decided, it, sent)
                })
            }
            Err(result) => result,
        }
    }

    async fn decide_on_fresh_reads(
        &self,
    ) -> Result<(Box<Decided>, Option<SurgeReads>), AttemptResult> {
        let Context {
            api,
            store,
            pods,
            node_watch,
            ..
        } = self.context;
        let surge = Box::pin(self.read_for_surge()).await?;
        let holdable_since =
            |due: &Option<Due>| due.as_ref().filter(|it| it.may_be_held).map(|it| it.since);
        let since =
            store.with(|state, now| self.view(state, now).map(|it| holdable_since(&it.due)))?;
        let (read, watched) = tokio::join!(
            self.queued
                .reader
                .read(api, pods, &self.queued.node, self.since),
            OptionFuture::from(since.map(|since| node_watch.check(api, store, since))),
        );
        let node = read
            .node
            .as_ref()
            .map_err(|cause| AttemptResult::Unread(cause.clone()))?;
        let watched = watched
            .transpose()
            .map_err(AttemptResult::Unread)?
            .flatten();
        store.with(|state, now| {
            let view = self.view(state, now)?;
            let known = view.view.node();
            let is_current = state.watching_nodes
                && Instant::now() < read.expires
                && node.as_ref().is_some_and(|node| has_caught_up(known, node))
                && watched >= holdable_since(&view.due)
                && surge
                    .as_ref()
                    .map_or(!self.needs_deployment(&view), |it| it.deployment.is_fresh());
            if !is_current {
                return Err(AttemptResult::Stale(BEHIND));
            }
            let is_recorded = known.record.valid().is_some() || self.context.options.dry_run;
            let decided = self.decide(view, surge.as_ref(), now)?;
            if matches!(decided.step, Step::Surge(SurgeStep::Detach(_))) {
                if surge.as_ref().is_some_and(|it| it.selectors.is_none()) {
                    return Err(AttemptResult::Stale(BEHIND));
                }
                // The node's record leads any later leader to the pod, so it must be there first.
                state
                    .snapshot
                    .set_detach_sent(&self.queued.node, &self.queued.uid, now);
                if !is_recorded {
                    store.wake(&self.queued.node);
                    return Err(AttemptResult::Stale(UNRECORDED));
                }
            }
            Ok((decided, surge))
        })
    }

    /// Ends the attempt early if the pod only has to go on waiting.
    async fn read_for_surge(&self) -> Result<Option<SurgeReads>, AttemptResult> {
        let Context {
            api, store, pods, ..
        } = self.context;
        let pod = store.with(|state, now| {
            self.view(state, now)
                .map(|it| self.needs_deployment(&it).then(|| it.pod.clone()))
        })?;
        let (Some(pod), Some(reader)) = (pod, self.deployment) else {
            return Ok(None);
        };
        let unread = |error: &ApiError| AttemptResult::Unread(error.to_string());
        let deployment = reader.read(api, &pod, self.since).await;
        let mut reads = SurgeReads {
            deployment,
            selectors: None,
        };
        let itself = reads
            .deployment
            .state
            .iter()
            .flat_map(|it| &it.pods)
            .find(|it| it.uid == pod.uid);
        if itself.is_some_and(|it| it.detached != pod.detached || it.labels != pod.labels) {
            pods.refresh(&pod.node, |at| at >= self.since)
                .await
                .map_err(|it| unread(&it))?;
        }
        let decided =
            store.with(|state, now| self.decide(self.view(state, now)?, Some(&reads), now))?;
        if matches!(decided.step, Step::Surge(SurgeStep::Detach(_))) {
            reads.selectors = Some(
                api.pod_selectors(&pod.namespace)
                    .await
                    .map_err(|it| unread(&it))?,
            );
        }
        Ok(Some(reads))
    }

    fn view<'s>(&self, state: &'s State, now: Time) -> Result<QueuedView<'s>, AttemptResult> {
        let view = QueuedView::of(&state.snapshot, self.queued, now);
        view.filter(|_| self.context.decides())
            .ok_or(AttemptResult::NotDue)
    }

    /// A dry run is never refused, so it goes by the budget's status.
    fn is_refused(&self, view: &QueuedView) -> bool {
        self.refused || (self.context.options.dry_run && view.is_likely_refused())
    }

    fn needs_deployment(&self, view: &QueuedView) -> bool {
        view.needs_deployment(self.is_refused(view))
    }

    fn decide(
        &self,
        view: QueuedView,
        reads: Option<&SurgeReads>,
        now: Time,
    ) -> Result<Box<Decided>, AttemptResult> {
        let (pod, candidate) = (view.pod, view.candidate(self.is_refused(&view)));
        let (mut surge, mut others_available) = (None, 0);
        if let Some((reads, reader)) = reads.zip(self.deployment) {
            match &reads.deployment.state {
                Ok(state) => {
                    let others = OtherReplicas::count(
                        pod,
                        state,
                        |it| reader.in_flight(it, &reads.deployment),
                        now,
                    );
                    let selectors = reads.selectors.as_deref().unwrap_or_default();
                    others_available = others.available;
                    surge = match &pod.detached {
                        Some(detached) => {
                            step::while_detached(pod, detached, candidate.as_ref(), state, &others)
                        }
                        None => candidate
                            .and_then(|it| step::while_attached(&it, state, selectors, &others)),
                    };
                    // Counting such a pod as gone is the safe guess for an eviction, but not for a detach.
                    if others.in_doubt > 0 && matches!(surge, Some(SurgeStep::Detach(_))) {
                        return Err(AttemptResult::Stale(IN_DOUBT));
                    }
                }
                // Without the permissions for a surge, an eviction that needs none goes ahead.
                Err(error)
                    if error.lacks_permission() && !step::needs_state(pod, candidate.as_ref()) => {}
                Err(error) => return Err(AttemptResult::Unread(error.to_string())),
            }
        }
        match self
            .state
            .next_step(view.force(), surge, self.origin.elapsed())
        {
            Step::Surge(SurgeStep::Wait(blocker)) => Err(AttemptResult::Waits(blocker)),
            Step::Evict if self.still_refused => Err(AttemptResult::StillRefused),
            step => Ok(Box::new(Decided {
                pod: pod.clone(),
                due: view.due,
                step,
                others_available,
            })),
        }
    }

    /// Makes the call. Nothing is awaited between the decision and this, so no other pod of the
    /// Deployment can be decided on before the call is on record.
    async fn send(&self, decided: &Decided, reads: Option<&SurgeReads>) -> Option<Answer> {
        let (api, Decided { pod, due, step, .. }) = (&self.context.api, decided);
        let write = match step {
            Step::Evict | Step::Delete(_) => Some(InFlight::Eviction),
            Step::Surge(SurgeStep::Detach(_)) => Some(InFlight::Detach),
            _ => None,
        };
        let _in_flight = self
            .deployment
            .zip(write)
            .map(|(reader, write)| reader.start_write(pod, write));
        let answer = match step {
            Step::Evict => api.evict(pod).await,
            Step::Delete(_) => api.delete(pod).await,
            Step::MarkDisrupted(force) => {
                let message = format!("taint-evictor: {}, and {force}", due.as_ref()?.cause);
                let _ = timeout(LONGEST_MARK, api.mark_disrupted(pod, &message)).await;
                return Some(Answer::Accepted);
            }
            Step::Surge(SurgeStep::Detach(_)) => {
                let state = reads?.deployment.state.as_ref().ok()?;
                let deployment = state.deployment.as_ref()?;
                let note = DetachNote {
                    uid: Some(pod.uid.to_string()),
                    hash: pod.labels.get(HASH_LABEL)?.clone(),
                    replica_set: pod.replica_set()?.to_owned(),
                    deployment: deployment.name.clone(),
                    available: decided.others_available + 1,
                    since: api.clock().now(),
                };
                api.detach(pod, state.replica_set.as_ref()?, deployment, &note)
                    .await
            }
            Step::Surge(SurgeStep::Reattach(_)) => api.reattach(pod, pod.detached.as_ref()?).await,
            Step::Surge(SurgeStep::ClearNote) => {
                api.clear_detach_note(pod, pod.detached.as_ref()?).await
            }
            Step::Surge(SurgeStep::Wait(_)) => return None,
        };
        if let (Answer::Refused(_), Some(reader)) = (&answer, self.deployment) {
            reader.cancel_write(pod);
        }
        Some(self.confirm(decided, answer).await)
    }

    /// Reads the pod again where the answer alone doesn't tell whether it is gone.
    async fn confirm(&self, decided: &Decided, answer: Answer) -> Answer {
        let is_repeated =
            !matches!(decided.step, Step::Surge(_)) && self.state.unremoved_since().is_some();
        let is_in_doubt = match answer {
            Answer::Ineffective(_) => true,
            Answer::Accepted => is_repeated,
            _ => false,
        };
        if !is_in_doubt {
            return answer;
        }
        match (self.context.api.is_still_there(&decided.pod).await, answer) {
            (Ok(false), Answer::Ineffective(_)) => Answer::Gone,
            (Ok(true), Answer::Accepted) => Answer::Ineffective(
                "the API server accepts the call, but the pod is still there".to_owned(),
            ),
            (_, answer) => answer,
        }
    }
}

/// Whether the snapshot has seen every version of the node up to the one that was read. Equal
/// taints aren't enough: one that was removed and put back looks the same, and has a new clock.
fn has_caught_up(known: &Node, read: &Node) -> bool {
    revision(&known.resource_version) >= revision(&read.resource_version)
        && known.uid == read.uid
        && known.taints == read.taints
}
