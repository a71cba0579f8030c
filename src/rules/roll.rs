//! The rules of `roll`: the order of the nodes, who may take one, and what is put back afterwards.

use std::{cmp::Reverse, time::Duration};

use super::cordon::note_for_user;
use crate::model::{
    Node, Taint, Time,
    annotation::{Annotation, Stored},
    condition::ConditionStatus,
    cordon_note::CordonNote,
    roll_note::{RollHolder, RollNote, RollPhase},
    taint, time,
};

/// A holder that hasn't renewed its claim for this long is taken to have been killed.
const CLAIM_DURATION: Duration = Duration::from_secs(15);
pub const RENEW_PERIOD: Duration = Duration::from_secs(3);

const ZONE: &str = "topology.kubernetes.io/zone";

/// What a round finds on a node.
#[derive(Debug, PartialEq)]
pub enum RollStanding<'a> {
    NotStarted,
    Finished,
    /// This round left it unfinished.
    Resumable(&'a RollNote),
    /// Another process of this round has it, or had it until a moment ago.
    Claimed(&'a RollHolder),
    /// It can't be taken, for this reason.
    Unavailable(String),
}

/// What becomes of a node's cordon when the node is put back into service.
#[derive(Debug, PartialEq)]
pub enum CordonRestore {
    Lift,
    Replace(CordonNote),
    Keep,
}

pub fn standing<'a>(node: &'a Node, id: &str, now: Time) -> RollStanding<'a> {
    let name = &node.name;
    let note = match &node.roll {
        Stored::Absent => return RollStanding::NotStarted,
        Stored::Valid(note) => note,
        Stored::Unreadable => {
            return RollStanding::Unavailable(format!(
                "node/{name} has an annotation {} that doesn't parse; remove it",
                RollNote::KEY
            ));
        }
    };
    let is_live = |it: &&RollHolder| now < time::after(it.renewed, CLAIM_DURATION);
    match (note.id == id, note.phase == RollPhase::Finished) {
        (true, true) => RollStanding::Finished,
        (false, true) => RollStanding::NotStarted,
        (true, false) => match note.holder.as_ref().filter(is_live) {
            Some(holder) => RollStanding::Claimed(holder),
            None => RollStanding::Resumable(note),
        },
        (false, false) => RollStanding::Unavailable(format!(
            "node/{name} belongs to the roll {0} ({1}); let that finish, resume it with \
                 --id={0}, or cancel it with `taint-evictor uncordon {name}`",
            note.id,
            note.phase.state()
        )),
    }
}

/// The phase in which the round `id` has left the node, if it has begun on it.
pub fn phase_in(node: &Node, id: &str) -> Option<RollPhase> {
    let note = node.roll.valid().filter(|it| it.id == id);
    note.map(|it| it.phase)
}

/// The note with which a round starts on this node. It records what has to be put back.
pub fn first_note(node: &Node, id: &str, cordon: &CordonNote, drain_taint: &Taint) -> RollNote {
    let cordon = note_for_user(node, cordon);
    RollNote {
        id: id.to_owned(),
        earlier_cordon: cordon.as_ref().and(node.cordon_note().cloned()),
        cordon,
        was_draining: node.taints.iter().any(|it| it.is_same_slot(drain_taint)),
        ..RollNote::default()
    }
}

/// The cordon to write before the drain, or `None` if the node's own stands. `fallback` is for a
/// node whose own cordon has been lifted since the round began.
pub fn cordon_to_set(node: &Node, note: &RollNote, fallback: &CordonNote) -> Option<CordonNote> {
    if !node.unschedulable {
        return Some(note.cordon.as_ref().unwrap_or(fallback).clone());
    }
    let earlier = note.earlier_cordon.as_ref();
    note.cordon
        .clone()
        .filter(|_| earlier.is_some() && node.cordon_note() == earlier)
}

/// Describes the cordon that the node had before its unfinished roll, if it had one.
pub fn cordon_before(node: &Node) -> Option<String> {
    let note = node.roll.valid()?;
    let earlier = match note.cordon {
        Some(_) => Some(note.earlier_cordon.as_ref()?),
        None => node.cordon_note(),
    };
    Some(earlier.map_or("cordoned".to_owned(), |it| format!("cordoned {it}")))
}

/// The node's taints, without the one that the roll set.
pub fn taints_afterwards(node: &Node, note: &RollNote, drain_taint: &Taint) -> Vec<Taint> {
    let is_kept = |it: &&Taint| note.was_draining || !it.is_same_slot(drain_taint);
    node.taints.iter().filter(is_kept).cloned().collect()
}

/// The roll undoes only its own cordon, so one that was made or revised meanwhile stays.
pub fn cordon_afterwards(node: &Node, note: &RollNote) -> CordonRestore {
    if note.cordon.is_none() || node.cordon_note() != note.cordon.as_ref() {
        return CordonRestore::Keep;
    }
    (note.earlier_cordon.clone()).map_or(CordonRestore::Lift, CordonRestore::Replace)
}

/// Whether it is Ready, and Kubernetes has removed the taints that said otherwise.
pub fn is_back(node: &Node) -> bool {
    let is_health = |it: &Taint| [taint::NOT_READY, taint::UNREACHABLE].contains(&&*it.key);
    node.ready == Some(ConditionStatus::True) && !node.taints.iter().any(is_health)
}

fn zone(node: &Node) -> Option<&str> {
    node.labels.get(ZONE).map(String::as_str)
}

pub fn is_unfinished(node: &Node) -> bool {
    unfinished_phase(node).is_some()
}

fn unfinished_phase(node: &Node) -> Option<RollPhase> {
    let phase = node.roll.valid().map(|it| it.phase);
    phase.filter(|it| *it != RollPhase::Finished)
}

/// Sorts the nodes one zone after another. Unfinished nodes come first, and so does their zone. Of
/// those, the furthest goes first, since another may need its room.
pub fn sort(nodes: &mut [Node]) {
    let unfinished = nodes.iter().find(|it| is_unfinished(it));
    let begun_zone = unfinished.map(|it| zone(it).map(str::to_owned));
    nodes.sort_by_cached_key(|node| {
        let own = zone(node).map(str::to_owned);
        (
            Reverse(unfinished_phase(node)),
            begun_zone.as_ref() != Some(&own),
            own,
        )
    });
}

/// Whether `next` may start beside the nodes that are in progress.
pub fn may_start(next: &Node, in_progress: &[Node], max_parallel: usize) -> bool {
    in_progress.len() < max_parallel && in_progress.iter().all(|it| zone(it) == zone(next))
}

/// How many of the first of `nodes` may be in progress together.
pub fn group_size(nodes: &[Node], max_parallel: usize) -> usize {
    let may_join = |index: &usize| may_start(&nodes[*index], &nodes[..*index], max_parallel);
    (0..nodes.len()).take_while(may_join).count()
}

/// What can be counted of a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Availability {
    pub available: i32,
    /// Its replicas, or, for a kind that has no such field, the pods that it has now.
    pub wanted: i32,
}

impl Availability {
    /// How many pods the roll waits for. It doesn't wait for those that were missing before the
    /// drain, or that the workload no longer wants.
    pub fn target(self, available_before: i32) -> i32 {
        self.wanted.min(available_before)
    }
}
