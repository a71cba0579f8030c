//! Taints, tolerations, and Kubernetes' rule for matching them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{text, time::Time};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// Whether the key is one of the two that follow a node's `Ready` condition.
pub fn is_health_key(key: &str) -> bool {
    key == NOT_READY || key == UNREACHABLE
}

/// Whether the key says that a node has failed.
pub fn is_failure_key(key: &str) -> bool {
    is_health_key(key) || key == OUT_OF_SERVICE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// One from a later Kubernetes. We act on no such taint.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
    /// Only ever compared for equality: `kubectl taint` omits it, and other tools copy old ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
            effect,
            time_added: None,
        }
    }

    /// The argument that makes `kubectl taint` remove it, and keep the key's other effects.
    pub fn removal(&self) -> String {
        format!("{}:{}-", self.key, self.effect)
    }

    /// A node has at most one taint for each key and effect.
    pub fn is_same_slot(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operator {
    #[default]
    Equal,
    Exists,
    Gt,
    Lt,
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WireToleration")]
pub struct Toleration {
    /// Empty matches every key.
    pub key: String,
    pub operator: Operator,
    pub value: String,
    /// `None` matches every effect.
    pub effect: Option<Effect>,
    pub seconds: Option<i64>,
}

impl Toleration {
    /// The one to write for a taint. Without a value, it matches any.
    pub fn of(taint: &Taint) -> Self {
        let any = taint.value.is_empty();
        Self {
            key: taint.key.clone(),
            operator: if any {
                Operator::Exists
            } else {
                Operator::Equal
            },
            value: taint.value.clone(),
            effect: Some(taint.effect),
            seconds: None,
        }
    }

    /// Kubernetes' own rule, except that an operator we don't know matches, which keeps the pod.
    pub fn matches(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.accepts(&taint.value)
    }

    /// The rule for a drain taint: the key must be named. `NoExecute` counts too, because the API
    /// accepts `tolerationSeconds` with no other effect.
    pub fn matches_drain(&self, taint: &Taint) -> bool {
        matches!(
            self.effect,
            None | Some(Effect::NoSchedule | Effect::NoExecute)
        ) && self.key == taint.key
            && self.accepts(&taint.value)
    }

    fn accepts(&self, value: &str) -> bool {
        let numbers = || canonical_integer(value).zip(canonical_integer(&self.value));
        match self.operator {
            Operator::Exists | Operator::Unknown(_) => true,
            Operator::Equal => self.value == value,
            Operator::Gt => numbers().is_some_and(|(taint, own)| taint > own),
            Operator::Lt => numbers().is_some_and(|(taint, own)| taint < own),
        }
    }
}

/// Refuses `+1`, `01` and `-0`, as the API server does.
pub fn canonical_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|n: &i64| n.to_string() == text)
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.key.is_empty() { "*" } else { &self.key })?;
        match &self.operator {
            Operator::Exists => {}
            Operator::Equal => write!(f, "={}", self.value)?,
            Operator::Gt => write!(f, ">{}", self.value)?,
            Operator::Lt => write!(f, "<{}", self.value)?,
            Operator::Unknown(name) => write!(f, " {name} {}", self.value)?,
        }
        if let Some(effect) = self.effect {
            write!(f, ":{effect}")?;
        }
        match self.seconds {
            Some(seconds) => write!(f, " for {seconds}s"),
            None => Ok(()),
        }
    }
}

#[derive(prost::Message, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireToleration {
    #[prost(string, optional, tag = 1)]
    key: Option<String>,
    #[prost(string, optional, tag = 2)]
    operator: Option<String>,
    #[prost(string, optional, tag = 3)]
    value: Option<String>,
    #[prost(string, optional, tag = 4)]
    effect: Option<String>,
    #[prost(int64, optional, tag = 5)]
    toleration_seconds: Option<i64>,
}

impl From<WireToleration> for Toleration {
    fn from(wire: WireToleration) -> Self {
        Self {
            key: wire.key.unwrap_or_default(),
            operator: match wire.operator.as_deref().unwrap_or_default() {
                "" | "Equal" => Operator::Equal,
                "Exists" => Operator::Exists,
                "Gt" => Operator::Gt,
                "Lt" => Operator::Lt,
                other => Operator::Unknown(other.to_owned()),
            },
            value: wire.value.unwrap_or_default(),
            effect: match wire.effect.as_deref().unwrap_or_default() {
                "" => None,
                "NoSchedule" => Some(Effect::NoSchedule),
                "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
                "NoExecute" => Some(Effect::NoExecute),
                _ => Some(Effect::Unknown),
            },
            seconds: wire.toleration_seconds,
        }
    }
}

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let effects = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];
        let names = effects.map(|effect| effect.to_string());
        let found = effects.into_iter().zip(&names).find(|(_, it)| *it == text);
        found.map(|(effect, _)| effect).ok_or_else(|| {
            let hint = text::suggest(text, names.iter().map(String::as_str));
            format!(
                "{text:?} is not an effect; use NoSchedule, PreferNoSchedule or NoExecute{hint}"
            )
        })
    }
}
