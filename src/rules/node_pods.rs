//! The pods of one node, and what the controller has seen of their coming and going.

use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;

use super::{deadline::BoundPod, settings::TaintRole};
use crate::model::{Pod, Time, Uid, clock_record::TaintClock, pod::WorkloadRef, time};

/// The longest that a replacement is left on a node that it has come back to.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default)]
pub(super) struct NodePods {
    /// By UID.
    pub all: BTreeMap<Uid, Box<BoundPod>>,
    /// When a pod that isn't critical last began to leave.
    pub last_departure: Time,
    /// The workloads whose new pods keep arriving due: when the first did, and the latest.
    returning: BTreeMap<WorkloadRef, [Time; 2]>,
}

impl NodePods {
    /// From the first list of the node's pods.
    pub fn new(pods: Vec<Pod>, now: Time) -> Self {
        let bind = |pod: Pod| {
            let bound_by = time::no_later_than(pod.bound, now);
            (pod.uid.clone(), Box::new(BoundPod::new(pod, bound_by)))
        };
        Self {
            all: pods.into_iter().map(bind).collect(),
            ..Self::default()
        }
    }

    /// Takes in a later list. `evicting` are the clocks of the node's `NoExecute` taints.
    pub fn relist(&mut self, pods: Vec<Pod>, evicting: &[&TaintClock], now: Time) {
        let mut gone = std::mem::take(&mut self.all);
        for pod in pods {
            self.all.extend(gone.remove_entry(&pod.uid));
            let bound_by = time::no_later_than(pod.bound, now);
            self.upsert(pod, bound_by, evicting, now);
        }
        if gone
            .values()
            .any(|it| !it.pod.critical && !it.pod.terminating)
        {
            self.last_departure = now;
        }
    }

    /// Returns whether anything changed. `bound_by` is used if the pod is new.
    pub fn upsert(
        &mut self,
        pod: Pod,
        bound_by: Time,
        evicting: &[&TaintClock],
        now: Time,
    ) -> bool {
        match self.all.get_mut(&pod.uid) {
            Some(known) if known.pod == pod => return false,
            Some(known) => {
                if pod.terminating && !known.pod.terminating && !pod.critical {
                    self.last_departure = now;
                }
                known.detach_sent = known.detach_sent.filter(|_| pod.detached.is_none());
                known.pod = pod;
            }
            None => {
                let mut new = BoundPod::new(pod, bound_by);
                new.backoff_until = self.back_off(&new, evicting, now);
                self.all.insert(new.pod.uid.clone(), Box::new(new));
            }
        }
        true
    }

    /// A workload can put each replacement back on the node, where it is due at once. Each stays for
    /// as long as that has been going on, so the time between evictions doubles.
    fn back_off(&mut self, new: &BoundPod, evicting: &[&TaintClock], now: Time) -> Option<Time> {
        let is_due = |clock: &&TaintClock| {
            new.deadline(clock, TaintRole::Evict)
                .is_ok_and(|it| it.deadline <= now)
        };
        let workload = new.pod.workload().filter(|_| evicting.iter().any(is_due))?;
        self.returning
            .retain(|_, [_, latest]| now < time::after(*latest, LONGEST_BACKOFF * 2));
        let Some([first, latest]) = self.returning.get_mut(&workload) else {
            self.returning.insert(workload, [now; 2]);
            return None;
        };
        *latest = now;
        Some(time::after(
            now,
            time::between(*first, now).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF),
        ))
    }

    pub fn shift(&mut self, by: TimeDelta) {
        let of_pods = self.all.values_mut().flat_map(|it| {
            let BoundPod {
                bound_by,
                backoff_until,
                blocked_since,
                detach_sent,
                ..
            } = &mut **it;
            [
                Some(bound_by),
                backoff_until.as_mut(),
                blocked_since.as_mut(),
                detach_sent.as_mut(),
            ]
        });
        let times = of_pods
            .flatten()
            .chain(self.returning.values_mut().flatten());
        times
            .chain([&mut self.last_departure])
            .for_each(|time| time::shift(time, by));
    }
}
