//! The annotations that say who cordoned a node, and who asked for its drain.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    annotation::Annotation,
    taint::Taint,
    time::{self, Time},
};

/// The field managers of the controller and of the commands. They differ because a write by the
/// manager that owns `spec.taints` moves the time that clocks fall back on.
pub const CONTROLLER_MANAGER: &str = "taint-evictor";

pub const COMMAND_MANAGER: &str = "kubectl-taint-evictor";

/// Who cordoned a node, why, and until when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CordonNote {
    pub owner: CordonOwner,
    /// The user's name, or the taint that the controller acted on.
    pub by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub since: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CordonOwner {
    /// Lifted when the last taint that cordons is gone.
    Controller,
    /// Made by the `cordon` or `drain` command. Lifted at `until`, if it has one.
    User,
    /// Someone else has cordoned or uncordoned the node, so we do neither while the taint lasts.
    Other,
}

impl Annotation for CordonNote {
    const KEY: &'static str = "taint-evictor/cordon";
    const VERSION: u32 = 1;
}

impl CordonNote {
    pub fn is_by(&self, user: &str) -> bool {
        self.owner == CordonOwner::User && self.by == user
    }

    pub fn for_taint(owner: CordonOwner, taint: &Taint, now: Time) -> Self {
        Self {
            owner,
            by: taint.to_string(),
            reason: String::new(),
            since: now,
            until: None,
        }
    }
}

/// What follows the word "cordoned" in a message.
impl fmt::Display for CordonNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.owner {
            CordonOwner::User => write!(f, "by {}", self.by)?,
            CordonOwner::Controller => write!(f, "for {}", self.by)?,
            CordonOwner::Other => f.write_str("by someone else")?,
        }
        if let Some(until) = self.until {
            write!(f, " until {}", time::stamp(until))?;
        }
        match self.reason.as_str() {
            "" => Ok(()),
            reason => write!(f, ": {reason}"),
        }
    }
}

/// Says that the `drain` command set a drain taint, which is then never held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainNote {
    pub key: String,
    pub by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub since: Time,
    /// The user gave `--allow-outage`, so no pod waits for its replacement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_outage: bool,
}

impl Annotation for DrainNote {
    const KEY: &'static str = "taint-evictor/drain";
    const VERSION: u32 = 1;
}
