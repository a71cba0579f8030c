//! The terms by which a pod selects nodes, and other pods.

use std::{fmt, slice};

use super::wire::{MetadataMessage, NodeSelector, NodeSelectorTerm, PodTermMessage, SpreadMessage};
use crate::model::{
    deployment::HOSTNAME,
    names,
    selector::{Labels, Requirement, Selector},
};

/// A pod's `nodeSelector` and required node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerms {
    pub labels: Labels,
    pub affinity: Option<NodeSelector>,
}

/// Some pods, and the node label whose values are the topology domains that they are counted in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
}

/// A topology spread constraint with `DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadConstraint {
    pub term: PodTerm,
    pub max_skew: i32,
    pub min_domains: i32,
    pub honors_affinity: bool,
    pub honors_taints: bool,
}

/// Whether a requirement with this key and these values lists nodes. A CSI driver of local disks has a
/// key of its own, whose value is the node's name.
fn lists_nodes(key: &str, values: &[String], node: &str) -> bool {
    [HOSTNAME, "metadata.name"].contains(&key) || values.iter().any(|it| it == node)
}

impl NodeTerms {
    /// Whether only nodes that it names will do. `node` is the one that the pod is on.
    pub fn names_its_nodes(&self, node: &str) -> bool {
        let mut labels = self.labels.iter();
        labels.any(|(key, value)| lists_nodes(key, slice::from_ref(value), node))
            || (self.affinity.as_ref()).is_some_and(|it| it.names_its_nodes(node))
    }
}

impl NodeSelector {
    /// As [`NodeTerms::names_its_nodes`].
    pub fn names_its_nodes(&self, node: &str) -> bool {
        self.node_selector_terms.iter().all(|term| {
            let mut all = term.match_expressions.iter().chain(&term.match_fields);
            all.any(|it| it.operator == "In" && lists_nodes(&it.key, &it.values, node))
        })
    }

    pub fn matches(&self, name: Option<&str>, labels: &Labels) -> bool {
        let mut terms = self.node_selector_terms.iter();
        terms.any(|term| !term.is_empty() && term.failure(name, labels).is_none())
    }

    /// What fails first in each term.
    pub fn describe_failure(&self, name: Option<&str>, labels: &Labels) -> String {
        let describe = |term: &NodeSelectorTerm| match term.failure(name, labels) {
            Some(requirement) => requirement.to_string(),
            None => "an empty term, which matches nothing".to_owned(),
        };
        Vec::from_iter(self.node_selector_terms.iter().map(describe)).join(", or ")
    }
}

impl NodeSelectorTerm {
    fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    /// With no name, fields are not looked at.
    fn failure(&self, name: Option<&str>, labels: &Labels) -> Option<&Requirement> {
        // The scheduler drops a term with a value that no label could have, such as -1.
        let label_passes = |it: &&Requirement| {
            it.accepts(labels.get(&it.key).map(String::as_str))
                && it.values.iter().all(|value| names::is_valid_value(value))
        };
        let label = self.match_expressions.iter().find(|it| !label_passes(it));
        let mut fields = self.match_fields.iter();
        label.or_else(|| fields.find(|it| name.is_some() && !it.accepts(name)))
    }
}

impl PodTerm {
    pub(super) fn new(term: PodTermMessage, owner: &MetadataMessage) -> Self {
        let mut selector = term.label_selector;
        let keys = [
            ("In", term.match_label_keys),
            ("NotIn", term.mismatch_label_keys),
        ];
        for (operator, keys) in keys {
            if let Some(selector) = &mut selector {
                add_label_keys(selector, operator, keys, &owner.labels);
            }
        }
        let mut namespaces = term.namespaces;
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(owner.namespace.clone());
        }
        Self {
            selector,
            namespaces,
            namespace_selector: term.namespace_selector,
            topology_key: term.topology_key,
        }
    }

    /// Whether it can't be judged without the labels of namespaces.
    pub fn needs_namespaces(&self) -> bool {
        let selector = self.namespace_selector.as_ref();
        selector.is_some_and(|it| *it != Selector::default())
    }
}

/// The API server has done this already for a pod, but not for a template.
fn add_label_keys(selector: &mut Selector, operator: &str, keys: Vec<String>, labels: &Labels) {
    for key in keys {
        let Some(value) = labels.get(&key) else {
            continue;
        };
        let requirement = Requirement {
            key,
            operator: operator.to_owned(),
            values: vec![value.clone()],
        };
        if !selector.match_expressions.contains(&requirement) {
            selector.match_expressions.push(requirement);
        }
    }
}

impl SpreadConstraint {
    /// `None` for one that is only a preference.
    pub(super) fn new(spread: SpreadMessage, owner: &MetadataMessage) -> Option<Self> {
        (spread.when_unsatisfiable == "DoNotSchedule").then(|| Self {
            max_skew: spread.max_skew,
            min_domains: spread.min_domains.unwrap_or(1),
            honors_affinity: spread.node_affinity_policy() != "Ignore",
            honors_taints: spread.node_taints_policy() == "Honor",
            term: PodTerm::new(
                PodTermMessage {
                    label_selector: spread.label_selector,
                    topology_key: spread.topology_key,
                    match_label_keys: spread.match_label_keys,
                    ..PodTermMessage::default()
                },
                owner,
            ),
        })
    }
}

impl fmt::Display for PodTerm {
    /// Such as `a pod with app=db in the same topology.kubernetes.io/zone`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods = match &self.selector {
            None => "a pod, but has no labelSelector,".to_owned(),
            Some(selector) if *selector == Selector::default() => "any pod".to_owned(),
            Some(selector) => {
                let labels = selector.match_labels.iter();
                let labels = labels.map(|(key, value)| format!("{key}={value}"));
                let expressions = selector.match_expressions.iter().map(ToString::to_string);
                let all = Vec::from_iter(labels.chain(expressions));
                format!("a pod with {}", all.join(" and "))
            }
        };
        write!(f, "{pods} in the same {}", self.topology_key)
    }
}
