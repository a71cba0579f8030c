//! Why a call failed, in words that hold no credential and no object's contents.

use std::time::Duration;

use kube::{client::AuthError, core::Status};

use super::action::Action;
use crate::model::text;

/// The longest message that we pass on. An admission webhook's can be of any length.
const LONGEST: usize = 400;

#[derive(Clone, Debug, thiserror::Error)]
#[error("can't {action}: {failure}")]
pub struct ApiError {
    pub action: Action,
    pub failure: Failure,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", refusal(status))]
    Refused {
        status: Box<Status>,
        retry_after: Option<Duration>,
    },
    #[error("the API server is unreachable: {0}")]
    Unreachable(String),
    #[error("no answer from the API server in {}s", .0.as_secs())]
    Silent(Duration),
    #[error("the API server's answer could not be decoded")]
    Malformed,
    #[error("{0}")]
    Unsendable(String),
}

impl ApiError {
    pub fn status(&self) -> Option<&Status> {
        match &self.failure {
            Failure::Refused { status, .. } => Some(status),
            _ => None,
        }
    }

    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self.failure {
            Failure::Refused { retry_after, .. } => retry_after,
            _ => None,
        }
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|it| it.causes.iter().any(|cause| cause.reason == reason))
    }

    /// The name of the budget that refused an eviction. Most refusals are a 429, but a budget with too
    /// many unconfirmed evictions answers 403.
    pub fn refusing_budget(&self) -> Option<&str> {
        let status = self.status()?;
        let details = status.details.as_ref()?;
        if status.code == 403 && details.kind == "poddisruptionbudget" {
            return Some(&details.name);
        }
        let cause = details
            .causes
            .iter()
            .find(|it| status.code == 429 && it.reason == "DisruptionBudget")?;
        let rest = cause.message.strip_prefix("The disruption budget ");
        Some(
            rest.and_then(|rest| rest.split(' ').next())
                .unwrap_or("(unnamed)"),
        )
    }

    /// Whether the same call may well succeed later.
    pub fn is_transient(&self) -> bool {
        self.code().is_none_or(|code| code == 429 || code >= 500)
    }

    /// Whether RBAC refused it. Admission answers 403 too.
    pub fn lacks_permission(&self) -> bool {
        self.status().is_some_and(lacks_permission)
    }
}

fn lacks_permission(status: &Status) -> bool {
    status.code == 403 && status.message.contains("User \"") && status.message.contains(" cannot ")
}

fn refusal(status: &Status) -> String {
    let message: String = status.message.chars().take(LONGEST).collect();
    let fix = match status.code {
        401 => "; renew the credentials in the kubeconfig",
        403 if lacks_permission(status) => "; grant this permission",
        _ => "",
    };
    format!("{} ({}){fix}", text::printable(&message), status.code)
}

/// The root cause of a client's error. An exec plugin's errors quote its output, which is a token.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = || std::iter::successors(Some(error), |error| error.source());
    let auth = chain().find_map(|error| match error.downcast_ref::<kube::Error>() {
        Some(kube::Error::Auth(auth)) => Some(auth),
        _ => error.downcast_ref::<AuthError>(),
    });
    let words = match auth {
        Some(plain @ (AuthError::AuthExecStart(_) | AuthError::ReadTokenFile(..))) => {
            plain.to_string()
        }
        Some(AuthError::AuthExecRun { out, .. }) => format!(
            "the kubeconfig's credential plugin failed ({}); run it by hand to see why",
            out.status
        ),
        Some(_) => "the kubeconfig's user gave no usable credential; log in again".to_owned(),
        None => chain().last().unwrap_or(error).to_string(),
    };
    text::printable(&words)
}
