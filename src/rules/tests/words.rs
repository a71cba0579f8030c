//! What outcomes, notes and messages say.

use std::time::Duration;

use super::fixtures::*;
use crate::{
    model::{
        cordon_note::{CordonNote, CordonOwner},
        text, time,
    },
    rules::{
        outcome::{Blocker, Cause, Exemption, Force, Outcome, StayReason, Wait},
        settings::TaintRole,
    },
};

#[test]
fn a_verdict_says_why_the_pod_is_still_there() {
    let cause = || Cause {
        taint: taint("k:NoSchedule"),
        role: TaintRole::Drain,
        toleration: None,
        deadline: at(0.0),
    };
    let exempt = |exemption| Outcome::Stays(StayReason::Exempt(vec![(cause().taint, exemption)]));
    for (outcome, words) in [
        (
            Outcome::Stays(StayReason::Mirror),
            "stays: it is the mirror of a static pod",
        ),
        (
            Outcome::Stays(StayReason::Finished),
            "stays: it has finished",
        ),
        (
            Outcome::Stays(StayReason::Unreadable),
            "stays: it could not be decoded",
        ),
        (
            exempt(Exemption::Daemon),
            "stays: the drain k:NoSchedule leaves DaemonSet pods",
        ),
        (
            exempt(Exemption::CameBack),
            "stays: it was placed on the node during the drain k:NoSchedule",
        ),
        (
            Outcome::Held(cause()),
            "is held: k:NoSchedule looks like a mass taint; \
             remove it, or run `taint-evictor release k`",
        ),
        (
            Outcome::Waits(cause(), Wait::PodLists),
            "waits until the pods of every node with the taint are listed: \
             its node is drained by k:NoSchedule",
        ),
        (
            Outcome::Waits(cause(), Wait::OtherPods),
            "waits for the pods that are not critical to go first: \
             its node is drained by k:NoSchedule",
        ),
        (
            Outcome::Terminating(Outcome::Held(cause()).into()),
            "is terminating",
        ),
    ] {
        assert_eq!(outcome.to_string(), words);
    }
}

#[test]
fn an_obstacle_is_named_and_so_is_the_reason_to_delete_in_spite_of_it() {
    assert_eq!(
        Blocker::Budgets(vec!["ns/a".into(), "ns/b".into()]).to_string(),
        "blocked by more than one budget (ns/a, ns/b); delete or narrow all but one"
    );
    assert_eq!(
        Blocker::Failure("denied".into()).to_string(),
        "not evicted yet: denied"
    );
    assert_eq!(Force::DeadNode.to_string(), "its node is dead");
    assert_eq!(
        Force::Asked.to_string(),
        "the taint is older than its --force-after"
    );
}

#[test]
fn a_cordon_says_who_until_when_and_why() {
    for (owner, by, until, reason, words) in [
        (CordonOwner::User, "admin", None, "", "by admin"),
        (
            CordonOwner::User,
            "admin",
            Some(60.0),
            "disk",
            "by admin until 2027-01-15T08:01:00Z: disk",
        ),
        (
            CordonOwner::Controller,
            "k:NoSchedule",
            None,
            "",
            "for k:NoSchedule",
        ),
        (
            CordonOwner::Other,
            "k:NoSchedule",
            None,
            "",
            "by someone else",
        ),
    ] {
        let note = CordonNote {
            owner,
            by: by.into(),
            reason: reason.into(),
            since: at(0.0),
            until: until.map(at),
        };
        assert_eq!(note.to_string(), words);
    }
}

#[test]
fn a_word_is_suggested_if_no_more_than_a_third_of_it_differs() {
    let known = ["worker-1", "worker-12", "Master"];
    for (typed, nearest) in [
        ("wroker-1", Some("worker-1")),
        ("worker-13", Some("worker-1")),
        ("mASTER", Some("Master")),
        ("mast", Some("Master")),
        ("mas", None),
        ("mixxer", None),
        ("mixter", Some("Master")),
        ("", None),
    ] {
        assert_eq!(text::nearest(typed, known), nearest, "{typed}");
    }
    // The shorter word is as many letters away, but they are more of it.
    assert_eq!(
        text::nearest("pool-gp", ["pool-", "pool-gpus"]),
        Some("pool-gpus")
    );
    assert_eq!(text::suggest("mast", known), "; did you mean Master?");
    assert_eq!(text::suggest("other", known), "");
}

#[test]
fn counts_lists_and_durations_are_short() {
    assert_eq!(
        [0, 1, 2].map(|n| text::count(n, "pod")),
        ["0 pods", "1 pod", "2 pods"]
    );
    assert_eq!(text::few(&["a", "b"], 2), "a, b");
    assert_eq!(text::few(&["a", "b", "c"], 2), "a, b, c");
    assert_eq!(text::few(&["a", "b", "c", "d", "e"], 2), "a, b and 3 more");
    assert_eq!(time::brief(Duration::from_secs(5400)), "1h30m");
}

#[test]
fn text_cannot_move_the_cursor_or_forge_a_line() {
    assert_eq!(
        text::printable("a\u{1b}[2J\nb\u{202e}"),
        r"a\u{1b}[2J\nb\u{202e}"
    );
    assert_eq!(text::printable("Größe \"42\" 日本"), "Größe \"42\" 日本");
}
