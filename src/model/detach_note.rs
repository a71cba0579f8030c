//! The annotation on a pod that was taken out of its ReplicaSet, so that a replacement starts.

use serde::{Deserialize, Serialize};

use super::{annotation::Annotation, time::Time};

/// The label by which a Deployment's ReplicaSets tell their pods apart.
pub const HASH_LABEL: &str = "pod-template-hash";

/// All that any leader needs to finish the surge, or to undo it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DetachNote {
    /// The pod that it was written on. `kubectl debug --copy-to` copies annotations to another.
    pub uid: Option<String>,
    /// The value of the label that was removed.
    pub hash: String,
    pub replica_set: String,
    pub deployment: String,
    /// How many of the Deployment's pods were available, including this one.
    pub available: usize,
    pub since: Time,
}

impl Annotation for DetachNote {
    const KEY: &'static str = "taint-evictor/detached";
    const VERSION: u32 = 1;
}

/// A pod's note, with what its owner references say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detached {
    pub note: DetachNote,
    /// From the reference that has the pod deleted with its Deployment. `None` once that is gone.
    pub deployment_uid: Option<String>,
    /// A controller owns the pod again, so only the note and that reference are left to remove.
    pub adopted: bool,
}
