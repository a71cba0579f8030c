//! When a node is cordoned and uncordoned, and whose cordon it is.

use super::{
    node_view::NodeView,
    settings::{Settings, TaintRole},
};
use crate::model::{
    Effect, Node, Taint, Time,
    annotation::Stored,
    cordon_note::{CONTROLLER_MANAGER, CordonNote, CordonOwner},
};

/// A change to a node's cordon and its note, to be made in one write.
#[derive(Clone, Debug, PartialEq)]
pub enum CordonChange {
    Cordon(CordonNote),
    /// Lifts the cordon and removes its note.
    Uncordon,
    /// Replaces or removes the note alone.
    Note(Option<CordonNote>),
}

/// Who cordoned a node and why, as far as the node tells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CordonOrigin {
    pub by: Option<String>,
    pub reason: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// `None` if the node isn't cordoned. Another tool's cordon tells only its field manager.
pub fn origin(node: &Node) -> Option<CordonOrigin> {
    let Some(note) = node.cordon_note() else {
        return node.unschedulable.then(|| CordonOrigin {
            by: node.cordoned_with.clone(),
            ..CordonOrigin::default()
        });
    };
    let (by, reason) = match note.owner {
        CordonOwner::Controller => (CONTROLLER_MANAGER, format!("the taint {}", note.by)),
        _ => (note.by.as_str(), note.reason.clone()),
    };
    Some(CordonOrigin {
        by: Some(by.to_owned()).filter(|it| !it.is_empty()),
        reason: Some(reason).filter(|it| !it.is_empty()),
        since: Some(note.since),
        until: note.until,
    })
}

/// The note to write when a user asks for a cordon, or `None` if the present one stands.
/// Someone else's cordon never comes to end sooner than it would have.
pub fn note_for_user(node: &Node, asked: &CordonNote) -> Option<CordonNote> {
    if !node.unschedulable {
        return Some(asked.clone());
    }
    let mut present = node.cordon_note()?;
    // A roll undoes its own cordon, so what counts is the one that it would put back.
    if let Some(roll) = (node.roll.valid()).filter(|it| it.cordon.as_ref() == Some(present)) {
        let Some(earlier) = &roll.earlier_cordon else {
            return Some(asked.clone());
        };
        present = earlier;
    }
    if present.is_by(&asked.by) {
        let reason = if asked.reason.is_empty() {
            &present.reason
        } else {
            &asked.reason
        };
        let revised = CordonNote {
            reason: reason.clone(),
            until: asked.until,
            ..present.clone()
        };
        return (revised != *present).then_some(revised);
    }
    let end = |note: &CordonNote| note.until.unwrap_or(Time::MAX_UTC);
    // The controller takes its cordon back if the user's ends before the taint does.
    let replaces = present.owner == CordonOwner::Controller || end(asked) > end(present);
    replaces.then(|| asked.clone())
}

/// The node's taints, once a drain is cancelled. A `--force-after` key reports a fact, such as a spot
/// notice, so it isn't ours to withdraw.
pub fn taints_without_drain(node: &Node, settings: &Settings) -> Vec<Taint> {
    let noted = node.drain.valid().map(|note| &note.key);
    let drains = |taint: &&Taint| {
        taint.effect == Effect::NoSchedule
            && (settings.drain_taints.contains(&taint.key) || noted == Some(&taint.key))
    };
    node.taints
        .iter()
        .filter(|it| !drains(it))
        .cloned()
        .collect()
}

/// The note that keeps the controller from cordoning again for taints that outlast an uncordon.
pub fn note_after_uncordon(settings: &Settings, taints: &[Taint], now: Time) -> Option<CordonNote> {
    let taint = taints.iter().find(|taint| settings.cordons(taint))?;
    Some(CordonNote::for_taint(CordonOwner::Other, taint, now))
}

/// What the controller must do about the node's cordon.
pub fn change(view: NodeView, now: Time) -> Option<CordonChange> {
    let node = view.node();
    let mut taints = view.taints();
    taints.retain(|it| view.settings().cordons(&it.clock.taint));
    let acting = taints.iter().find(|it| it.acts(now));
    let note = |owner: CordonOwner| {
        let taint = &acting.or(taints.first())?.clock.taint;
        Some(CordonNote::for_taint(owner, taint, now))
    };
    let current = match &node.cordon {
        Stored::Unreadable => return None,
        Stored::Absent if acting.is_none() => return None,
        Stored::Absent if node.unschedulable => {
            return Some(CordonChange::Note(note(CordonOwner::Other)));
        }
        Stored::Absent => return note(CordonOwner::Controller).map(CordonChange::Cordon),
        Stored::Valid(current) => current,
    };
    let expired = current.until.is_some_and(|until| until <= now);
    match current.owner {
        CordonOwner::Other => taints.is_empty().then_some(CordonChange::Note(None)),
        CordonOwner::User if node.unschedulable && !expired => None,
        _ if !node.has_our_cordon() => Some(CordonChange::Note(note(CordonOwner::Other))),
        _ if taints.is_empty() => Some(CordonChange::Uncordon),
        CordonOwner::User => Some(CordonChange::Note(note(CordonOwner::Controller))),
        CordonOwner::Controller => None,
    }
}

/// Whether the node has a note about a drain that is over.
pub fn has_stale_drain_note(view: NodeView) -> bool {
    let node = view.node();
    node.drain.valid().is_some_and(|note| {
        let mut taints = node.taints.iter().filter(|taint| taint.key == note.key);
        !taints.any(|taint| view.settings().role(taint) == Some(TaintRole::Drain))
    })
}
