//! How a pod and a node go together, and the same for many nodes at once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::misfit::Misfit;
use crate::model::{Node, Taint, Toleration, text};

/// A key with more values than this, such as a timestamp, is one reason and not many.
const MOST_VALUES: usize = 3;

/// How many reasons fit in a sentence.
const MOST_REASONS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// Empty if the node would take the pod.
    pub misfits: Vec<Misfit>,
    pub caveats: Vec<Caveat>,
}

/// A drawback that doesn't keep the pod off the node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    Avoided(Taint),
    /// The scheduler pays no heed to `tolerationSeconds`.
    EvictedAfter(Taint, i64),
}

impl Fit {
    pub fn is_eligible(&self) -> bool {
        self.misfits.is_empty()
    }

    /// The tolerations that would make the node take the pod. None if they wouldn't be enough,
    /// or would do harm.
    pub fn remedy(&self) -> Vec<Toleration> {
        let toleration = |misfit: &Misfit| match misfit {
            Misfit::Taint(taint) if !reports_a_state(taint) => Some(Toleration::of(taint)),
            _ => None,
        };
        let all: Option<Vec<_>> = self.misfits.iter().map(toleration).collect();
        all.unwrap_or_default()
    }

    fn taints_mut(&mut self) -> impl Iterator<Item = &mut Taint> {
        let repelling = self.misfits.iter_mut().filter_map(|it| match it {
            Misfit::Taint(taint) => Some(taint),
            _ => None,
        });
        repelling.chain(self.caveats.iter_mut().map(|it| match it {
            Caveat::Avoided(taint) | Caveat::EvictedAfter(taint, _) => taint,
        }))
    }
}

/// Such a taint says that the node is failing or going away, so no pod should be told to tolerate it.
fn reports_a_state(taint: &Taint) -> bool {
    let starts = [
        "node.kubernetes.io/",
        "node.cloudprovider.kubernetes.io/",
        "karpenter.sh/disrupt",
        "ToBeDeletedByClusterAutoscaler",
        "taint-evictor/",
    ];
    starts.iter().any(|it| taint.key.starts_with(it))
}

/// The nodes' names, grouped by how they fit: those that would take the pod first, then those with
/// the fewest reasons, then the largest groups.
pub fn group(fits: Vec<(&Node, Fit)>) -> Vec<(Fit, Vec<String>)> {
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for taint in fits.iter().flat_map(|(node, _)| &node.taints) {
        values.entry(&taint.key).or_default().insert(&taint.value);
    }
    let mut groups = BTreeMap::<Fit, (Fit, Vec<String>)>::new();
    for (node, mut fit) in fits {
        if !fit.is_eligible() {
            fit.caveats.clear();
        }
        for taint in fit.taints_mut() {
            if values[taint.key.as_str()].len() > MOST_VALUES {
                taint.value.clear();
            }
        }
        fit.misfits.sort();
        fit.caveats.sort();
        let general = Fit {
            misfits: fit.misfits.iter().map(Misfit::generalized).collect(),
            caveats: fit.caveats.clone(),
        };
        let (shown, names) = (groups.entry(general)).or_insert_with(|| (fit.clone(), Vec::new()));
        for (shown, own) in shown.misfits.iter_mut().zip(fit.misfits) {
            keep_roomiest(shown, own);
        }
        names.push(node.name.clone());
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|(fit, names)| (fit.misfits.len(), fit.caveats.len(), Reverse(names.len())));
    groups
}

/// The two differ only in how much is available, which is their last field.
fn keep_roomiest(shown: &mut Misfit, other: Misfit) {
    if other > *shown {
        *shown = other;
    }
}

/// Why no node takes a pod: how many nodes each reason refuses first, as the scheduler counts them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shortage(BTreeMap<Misfit, (Misfit, usize)>);

impl Shortage {
    pub(super) fn add(&mut self, misfit: Misfit) {
        let entry = self.0.entry(misfit.generalized());
        let (shown, nodes) = entry.or_insert_with(|| (misfit.clone(), 0));
        keep_roomiest(shown, misfit);
        *nodes += 1;
    }

    pub fn misfits(&self) -> impl Iterator<Item = &Misfit> {
        self.0.values().map(|(misfit, _)| misfit)
    }
}

impl fmt::Display for Shortage {
    /// The nodes that passed the most filters come first: they show what to mend.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = self.0.values().rev();
        let told = reasons.clone().take(MOST_REASONS);
        let mut parts: Vec<String> = told
            .map(|(misfit, nodes)| format!("{misfit} ({})", text::count(*nodes, "node")))
            .collect();
        match reasons.skip(MOST_REASONS).map(|(_, nodes)| nodes).sum() {
            0 if parts.is_empty() => parts.push("there is no other node".to_owned()),
            0 => {}
            rest => parts.push(format!("other reasons ({})", text::count(rest, "node"))),
        }
        f.write_str(&parts.join("; "))
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Avoided(taint) => write!(f, "avoided for {taint}"),
            Self::EvictedAfter(taint, seconds) => write!(f, "evicted after {seconds}s for {taint}"),
        }
    }
}
