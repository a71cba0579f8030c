//! The reads of a Deployment and its pods, which all of its due pods share. Nothing is kept of a
//! Deployment that has no such pod.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, sleep_until},
};

use crate::{
    cluster::{Api, ApiError},
    model::{
        Pod, Uid,
        deployment::{self, DeploymentState},
    },
    rules::surge::replicas::InFlight,
};

/// For how long a read may be acted on, beyond the time that reads usually take.
const FRESH: Duration = Duration::from_secs(1);

/// A Deployment that a pod waits for is read at least this often, since not every change shows in its pods.
const SLOWEST_POLL: Duration = Duration::from_secs(15);
/// With many Deployments the polls are further apart, so that together they come no faster.
const POLL_SPACING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct DeploymentReaders(BTreeMap<(String, String), Arc<DeploymentReader>>);

#[derive(Default)]
pub struct DeploymentReader {
    /// One of the Deployment's pods has changed, on any node.
    pub changes: Notify,
    latest: Mutex<Option<Arc<DeploymentRead>>>,
    /// By UID: our writes to its pods, and when each was answered. A read from before that may not
    /// show it, and two pods must never each count on the other to stay.
    writes: parking_lot::Mutex<BTreeMap<Uid, (InFlight, Option<Instant>)>>,
}

pub struct DeploymentRead {
    replica_set: Option<String>,
    asked: Instant,
    answered: Instant,
    expires: Instant,
    pub state: Result<DeploymentState, ApiError>,
}

/// Keeps a write on record as unanswered, until it is dropped.
pub struct WriteInFlight<'a> {
    reader: &'a DeploymentReader,
    uid: Uid,
}

impl DeploymentReaders {
    /// `None` if the pod isn't a Deployment's.
    pub fn of(&mut self, pod: &Pod) -> Option<Arc<DeploymentReader>> {
        let key = (
            pod.namespace.clone(),
            deployment::name_prefix(pod.replica_set()?).to_owned(),
        );
        Some(self.0.entry(key).or_default().clone())
    }

    /// A pod's name is its ReplicaSet's with a suffix. Where a long one is cut short, polling serves.
    pub fn pod_changed(&self, namespace: &str, name: &str) {
        let prefix = deployment::name_prefix(deployment::name_prefix(name));
        if let Some(reader) = self.0.get(&(namespace.to_owned(), prefix.to_owned())) {
            reader.changes.notify_waiters();
        }
    }

    pub fn poll_interval(&self) -> Duration {
        let deployments = u32::try_from(self.0.len()).unwrap_or(u32::MAX);
        POLL_SPACING.saturating_mul(deployments).max(SLOWEST_POLL)
    }

    pub fn remove_unused(&mut self) {
        self.0.retain(|_, reader| Arc::strong_count(reader) > 1);
    }
}

impl DeploymentReader {
    /// A read that started after `since`, and is still fresh.
    pub async fn read(&self, api: &Api, pod: &Pod, since: Instant) -> Arc<DeploymentRead> {
        let mut latest = self.latest.lock().await;
        if let Some(read) = &*latest {
            if read.asked >= since
                && read.is_fresh()
                && read.replica_set.as_deref() == pod.replica_set()
            {
                return read.clone();
            }
            // A large Deployment's pods change all the time, and mustn't keep the server busy.
            sleep_until(read.answered + ((read.answered - read.asked) * 2).min(FRESH)).await;
        }
        let asked = Instant::now();
        let state = api.deployment_state(pod).await;
        // No read that is still fresh started before these were answered.
        let shown = latest.as_ref().map_or(asked, |it| it.asked);
        self.writes
            .lock()
            .retain(|_, (_, answered)| answered.is_none_or(|at| at >= shown));
        // One slow read is also what a pause of this process looks like, so only the pace that two
        // reads agree on is allowed for. It counts twice, for the gate's reads that follow this one.
        let answered = Instant::now();
        let previous = latest.as_ref().filter(|it| it.state.is_ok());
        let usual = previous.map_or(Duration::ZERO, |it| {
            (it.answered - it.asked).min(answered - asked)
        });
        let lasts = FRESH
            + if state.is_ok() {
                2 * usual
            } else {
                answered - asked
            };
        let read = DeploymentRead {
            replica_set: pod.replica_set().map(str::to_owned),
            asked,
            answered,
            expires: asked + lasts,
            state,
        };
        latest.insert(Arc::new(read)).clone()
    }

    /// Our write to the pod that `read` may not show.
    pub fn in_flight(&self, pod: &Pod, read: &DeploymentRead) -> Option<InFlight> {
        let (write, answered) = *self.writes.lock().get(&pod.uid)?;
        answered.is_none_or(|at| at >= read.asked).then_some(write)
    }

    pub fn start_write(&self, pod: &Pod, write: InFlight) -> WriteInFlight<'_> {
        self.writes.lock().insert(pod.uid.clone(), (write, None));
        WriteInFlight {
            reader: self,
            uid: pod.uid.clone(),
        }
    }

    /// The server refused the write, so the pod is as it was.
    pub fn cancel_write(&self, pod: &Pod) {
        self.writes.lock().remove(&pod.uid);
    }
}

impl DeploymentRead {
    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.expires
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        if let Some((_, answered)) = self.reader.writes.lock().get_mut(&self.uid) {
            *answered = Some(Instant::now());
        }
    }
}
