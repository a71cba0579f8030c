//! Reports a decision: as a log line now, and as an event that is queued for sending.

use std::sync::Arc;

use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::metrics::Metrics;
use crate::{
    cluster::{
        Clock,
        leadership::Leadership,
        write::{Event, InvolvedObject},
    },
    model::{Node, Pod, text},
};

/// Events beyond this many are dropped and counted. Their log lines aren't.
const BACKLOG: usize = 10_000;
/// An event's reason, and a log line's `decision`.
#[derive(Clone, Copy, Debug)]
pub enum Reason {
    CountdownStarted,
    CountdownCancelled,
    Evicted,
    EvictionBlocked,
    EvictionFailed,
    EvictionHeld,
    Deleted,
    Detached,
    Reattached,
    EvictionSlowed,
    UnknownOperator,
    DeletedByBuiltIn,
    EvictionStarted,
    EvictionEnded,
    TaintHeld,
    TaintReleased,
    Cordoned,
    Uncordoned,
    Drained,
    BuiltInControllerActive,
    AnnotationUnreadable,
    WouldEvict,
    WouldCordon,
}

impl Reason {
    fn is_warning(self) -> bool {
        matches!(
            self,
            Self::EvictionBlocked
                | Self::EvictionFailed
                | Self::EvictionHeld
                | Self::Deleted
                | Self::EvictionSlowed
                | Self::UnknownOperator
                | Self::DeletedByBuiltIn
                | Self::TaintHeld
                | Self::BuiltInControllerActive
                | Self::AnnotationUnreadable
        )
    }
}

pub struct Reporter {
    pub metrics: Metrics,
    clock: Clock,
    leadership: Leadership,
    events: mpsc::Sender<(Event, Instant)>,
    unsent: watch::Sender<usize>,
}

/// The events that have yet to be sent, each with the time at which it was queued.
pub type EventQueue = mpsc::Receiver<(Event, Instant)>;

impl Reporter {
    pub fn new(clock: Clock, leadership: Leadership) -> (Arc<Self>, EventQueue) {
        let (events, queue) = mpsc::channel(BACKLOG);
        let reporter = Self {
            metrics: Metrics::new(),
            clock,
            leadership,
            events,
            unsent: watch::Sender::new(0),
        };
        (Arc::new(reporter), queue)
    }

    pub fn pod(&self, pod: &Pod, reason: Reason, message: String) {
        let about = InvolvedObject {
            namespace: Some(pod.namespace.clone()),
            name: pod.name.clone(),
            uid: pod.uid.to_string(),
        };
        self.report(about, Some(pod.to_string()), &pod.node, reason, &message);
    }

    pub fn node(&self, node: &Node, reason: Reason, message: String) {
        let about = InvolvedObject {
            namespace: None,
            name: node.name.clone(),
            uid: node.uid.clone(),
        };
        self.report(about, None, &node.name, reason, &message);
    }

    pub fn finish_event(&self, sent: bool) {
        if !sent {
            self.metrics.event_dropped();
        }
        self.unsent.send_modify(|unsent| *unsent -= 1);
    }

    /// Returns once every event has been sent or given up.
    pub async fn flushed(&self) {
        let _ = self
            .unsent
            .subscribe()
            .wait_for(|unsent| *unsent == 0)
            .await;
    }

    fn report(
        &self,
        about: InvolvedObject,
        pod: Option<String>,
        node: &str,
        reason: Reason,
        message: &str,
    ) {
        let (decision, message) = (format!("{reason:?}"), text::printable(message));
        if reason.is_warning() {
            tracing::warn!(decision, pod, node, "{message}");
        } else {
            tracing::info!(decision, pod, node, "{message}");
        }
        if !self.leadership.leads() {
            return;
        }
        let event = Event {
            about,
            warning: reason.is_warning(),
            reason: decision,
            message,
            at: self.clock.now(),
        };
        match self.events.try_send((event, Instant::now())) {
            Ok(()) => self.unsent.send_modify(|unsent| *unsent += 1),
            Err(_) => self.metrics.event_dropped(),
        }
    }
}
