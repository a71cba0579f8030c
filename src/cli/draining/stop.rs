//! The ways in which a drain or a roll ends early, other than by a call that fails.

use std::{future::pending, time::Duration};

use anyhow::{Context, Result};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::printer::Printer;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    TimedOut(String),
    #[error("{0}")]
    Cancelled(String),
    /// By the signal with this number.
    #[error("interrupted")]
    Interrupted(u8),
}

impl Stop {
    pub fn is_refusal(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Refused(_)))
    }

    /// The `result` in JSON for any error.
    pub fn result_of(error: &anyhow::Error) -> &'static str {
        match error.downcast_ref() {
            Some(Self::Refused(_)) => "refused",
            Some(Self::TimedOut(_)) => "timedOut",
            Some(Self::Cancelled(_) | Self::Interrupted(_)) => "cancelled",
            None => "failed",
        }
    }
}

/// Completes at the first Ctrl-C or SIGTERM, for every clone.
pub type Interrupt = Shared<BoxFuture<'static, Stop>>;

/// From this call on, those signals no longer end the process.
pub fn catch_interrupt(printer: &Printer) -> Result<Interrupt> {
    let printer = printer.clone();
    let mut ctrl_c = signal(SignalKind::interrupt()).context("can't handle SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("can't handle SIGTERM")?;
    let first = async move {
        let kind = tokio::select! {
            _ = ctrl_c.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        };
        printer.freeze();
        Stop::Interrupted(kind.as_raw_value() as u8)
    };
    Ok(first.boxed().shared())
}

/// Gives up `work` at an interrupt.
pub async fn unless<T>(interrupt: &Interrupt, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        stop = interrupt.clone() => Err(stop.into()),
        ending = work => ending,
    }
}

/// Waits for a `--timeout`, of which zero means never.
pub async fn expiry(timeout: Duration) {
    if timeout.is_zero() {
        pending().await
    } else {
        sleep(timeout).await
    }
}
