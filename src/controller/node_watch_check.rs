//! Makes sure that the node watch hasn't gone silent, which would let a mass taint pass for a small one.

use std::time::Duration;

use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::store::Store;
use crate::{
    cluster::{Api, ApiError},
    model::Time,
};

/// For how long one check serves every node.
const FRESH: Duration = Duration::from_secs(1);
/// A live watch brings a change within this time, or else we look closer.
const USUAL_LAG: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct NodeWatchCheck(Mutex<Option<(Instant, Time, CheckResult)>>);

/// A time up to which the snapshot has every change to a node, or `None` if the watch is behind.
pub type CheckResult = Result<Option<Time>, String>;

impl NodeWatchCheck {
    /// A check that started after `since`, and is still fresh.
    pub async fn check(&self, api: &Api, store: &Store, since: Time) -> CheckResult {
        let mut latest = self.0.lock().await;
        if let Some((ended, asked, result)) = &*latest
            && *asked >= since
            && ended.elapsed() < FRESH
        {
            return result.clone();
        }
        let asked = api.clock().now();
        let result = has_caught_up(api, store).await;
        let result = result
            .map(|is| is.then_some(asked))
            .map_err(|error| error.to_string());
        *latest = Some((Instant::now(), asked, result.clone()));
        result
    }
}

async fn has_caught_up(api: &Api, store: &Store) -> Result<bool, ApiError> {
    if store.with(|state, _| state.node_revision < state.awaited_node_revision) {
        return Ok(false);
    }
    let cached = api.cached_node_revision().await?;
    if reaches(store, cached, USUAL_LAG).await {
        return Ok(true);
    }
    // The cache's revision also moves when no node changes. Only the nodes themselves can tell.
    let (newest, listed) = api.newest_node_revision(cached).await?;
    let caught_up = reaches(store, newest, FRESH).await;
    store.with(|state, _| {
        if caught_up {
            state.node_revision = state.node_revision.max(listed);
        } else {
            state.awaited_node_revision = newest;
        }
    });
    Ok(caught_up)
}

async fn reaches(store: &Store, revision: u64, within: Duration) -> bool {
    let start = Instant::now();
    while store.with(|state, _| state.node_revision) < revision {
        if start.elapsed() >= within {
            return false;
        }
        sleep(POLL).await;
    }
    true
}
