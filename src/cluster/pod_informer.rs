//! Keeps the pods of chosen nodes in view, over one connection however many the nodes are.
//!
//! While any node is followed, one watch covers all bound pods. A node is listed when it joins.
//! Events that arrive meanwhile are kept, and those newer than the list are applied on top of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::api::WatchParams;
use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as AsyncMutex, Semaphore, watch},
    time::Instant,
};

use super::{
    api::Api,
    error::ApiError,
    read::{Listing, SlimObject, revision},
    watch::{Retry, needs_list},
    watch_event::WatchMessage,
};
use crate::model::Pod;

/// How many joining nodes are listed at once, in each of the two priorities.
const LISTS_AT_ONCE: usize = 8;

/// A cache that is behind takes 3 s to say so, so it isn't asked again for this long.
const AVOID_CACHE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum PodChange {
    Listed {
        node: String,
        pods: Vec<Pod>,
    },
    Applied(Pod),
    Deleted {
        node: String,
        uid: String,
    },
    /// A pod on any node has changed, whether or not its node is followed.
    Seen {
        namespace: String,
        name: String,
    },
}

/// How soon a node's pods are listed. A new taint doesn't wait for a thousand old ones.
#[derive(Clone, Copy, Debug)]
pub enum ListPriority {
    New,
    Backlog,
}

pub struct PodInformer {
    api: Api,
    on_change: Box<dyn Fn(PodChange) + Send + Sync>,
    state: Mutex<InformerState>,
    /// The revision that the watch starts at, while there should be one.
    watch_start: watch::Sender<Option<u64>>,
    list_limits: [Semaphore; 2],
}

#[derive(Default)]
struct InformerState {
    nodes: BTreeMap<String, FollowedNode>,
    /// Every event up to this revision has been passed on.
    position: u64,
    probed: bool,
    /// When a server's cache was last found to be behind our position.
    cache_behind: Option<Instant>,
}

#[derive(Default)]
struct FollowedNode {
    /// The last list's revision, and when it was asked for.
    listed: Option<(u64, Instant)>,
    /// The events since a list in flight was asked for.
    buffered: Option<Vec<(u64, PodChange)>>,
    /// Held while listing. Its identity also tells whether the node was unfollowed and followed again.
    list_lock: Arc<AsyncMutex<()>>,
}

impl PodInformer {
    pub fn new(api: Api, on_change: impl Fn(PodChange) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            api,
            on_change: Box::new(on_change),
            state: Mutex::default(),
            watch_start: watch::Sender::new(None),
            list_limits: [LISTS_AT_ONCE; 2].map(Semaphore::new),
        })
    }

    pub fn follow(self: &Arc<Self>, node: &str, priority: ListPriority) {
        let mut state = self.state.lock();
        if !state.nodes.contains_key(node) {
            state.nodes.insert(node.to_owned(), FollowedNode::default());
            tokio::spawn(self.clone().join(node.to_owned(), priority));
        }
    }

    pub fn unfollow(&self, node: &str) {
        let mut state = self.state.lock();
        if state.nodes.remove(node).is_some() && state.nodes.is_empty() {
            self.watch_start.send_replace(None);
        }
    }

    /// Whether the server has shown that it lets us list pods.
    pub fn can_list(&self) -> bool {
        self.state.lock().probed
    }

    /// When the node's last list was asked for. What was passed on is at least that fresh.
    pub fn listed_at(&self, node: &str) -> Option<Instant> {
        let (_, at) = self.state.lock().nodes.get(node)?.listed?;
        Some(at)
    }

    /// Lists a followed node, unless its last list is `fresh` enough.
    pub async fn refresh(
        &self,
        node: &str,
        fresh: impl Fn(Instant) -> bool,
    ) -> Result<(), ApiError> {
        let list_lock = self
            .state
            .lock()
            .nodes
            .get(node)
            .map(|it| it.list_lock.clone());
        let Some(list_lock) = list_lock else {
            return Ok(());
        };
        let _listing = list_lock.lock().await;
        if self.listed_at(node).is_some_and(fresh) {
            return Ok(());
        }
        while !self.list(node, &list_lock).await? {}
        Ok(())
    }

    /// Runs the watch whenever a node needs it, for ever.
    pub async fn run(self: Arc<Self>) {
        self.probe().await;
        let resource = Pod::action("watch").resource;
        let mut watch_start = self.watch_start.subscribe();
        loop {
            let wanted = watch_start.borrow_and_update().is_some();
            tokio::select! {
                biased;
                _ = watch_start.changed() => {}
                () = self.watch(), if wanted => self.relist_all(),
            }
            if self.state.lock().nodes.is_empty() {
                self.api.health().stopped_watching(resource);
            }
        }
    }

    /// Shows a missing permission at the start, and not at the first taint.
    async fn probe(&self) {
        let mut retry = Retry::new();
        while let Err(error) = self.api.pods_on("taint-evictor.invalid", 0).await {
            retry.pause(&error).await;
        }
        self.state.lock().probed = true;
    }

    async fn join(self: Arc<Self>, node: String, priority: ListPriority) {
        let mut retry = Retry::new();
        loop {
            let permit = self.list_limits[priority as usize].acquire().await;
            let listed = self.refresh(&node, |_| true).await;
            drop(permit);
            let Err(error) = listed else { return };
            retry.pause(&error).await;
        }
    }

    /// Returns false if the list has to be asked for again.
    async fn list(&self, node: &str, list_lock: &Arc<AsyncMutex<()>>) -> Result<bool, ApiError> {
        let floor = {
            let mut state = self.state.lock();
            let position = state.position;
            let Some(followed) = state.still_followed(node, list_lock) else {
                return Ok(true);
            };
            followed.buffered = Some(Vec::new());
            position.max(followed.listed.map_or(0, |(revision, _)| revision))
        };
        let asked = Instant::now();
        let listing = self.read(node, floor).await;

        let mut state = self.state.lock();
        let Some(followed) = state.still_followed(node, list_lock) else {
            return Ok(true);
        };
        let buffered = followed.buffered.take().unwrap_or_default();
        let listing = listing?;
        let listed = revision(&listing.resource_version);
        let watch_start = *self.watch_start.borrow();
        // Another node's list started the watch later than this one, so events in between are lost.
        if watch_start > Some(listed) {
            return Ok(false);
        }
        followed.listed = Some((listed, asked));
        if watch_start.is_none() {
            state.position = listed;
            self.watch_start.send_replace(Some(listed));
            self.api.health().heard(Pod::action("watch").resource);
        }
        drop(state);
        let (node, pods) = (node.to_owned(), listing.items);
        (self.on_change)(PodChange::Listed { node, pods });
        for (_, change) in buffered.into_iter().filter(|(at, _)| *at > listed) {
            (self.on_change)(change);
        }
        Ok(true)
    }

    /// From the server's cache, unless that is behind `floor`. Some servers' caches catch up only
    /// when a pod changes.
    async fn read(&self, node: &str, floor: u64) -> Result<Listing<Pod>, ApiError> {
        let behind = self.state.lock().cache_behind;
        if behind.is_none_or(|at| at.elapsed() >= AVOID_CACHE) {
            match self.api.pods_on(node, floor).await {
                Err(error) if error.code() == Some(504) => {
                    self.state.lock().cache_behind = Some(Instant::now())
                }
                answer => return answer,
            }
        }
        self.api.pods_surely_on(node).await
    }

    /// Returns when the watch can't go on from where it is.
    async fn watch(&self) {
        let mut retry = Retry::new();
        loop {
            let from = self.state.lock().position.to_string();
            let params = WatchParams::default().fields("spec.nodeName!=");
            let round = self.api.watch::<Pod>(params, &from, |it| self.on_event(it));
            match round.await {
                Ok(()) => retry = Retry::new(),
                Err(error) => {
                    retry.pause(&error).await;
                    if needs_list(&error) {
                        return;
                    }
                }
            }
        }
    }

    fn on_event(&self, message: WatchMessage) {
        let (head, body) = match message {
            WatchMessage::Opened => return,
            WatchMessage::Applied(head, body) => (head, Some(body)),
            WatchMessage::Bookmark(head) | WatchMessage::Deleted(head) => (head, None),
        };
        let at = revision(&head.metadata.resource_version);
        let (namespace, name) = (head.metadata.namespace.clone(), head.metadata.name.clone());
        (self.on_change)(PodChange::Seen { namespace, name });
        let mut state = self.state.lock();
        state.position = state.position.max(at);
        // A bookmark names no node.
        let Some(followed) = state.nodes.get_mut(&head.spec.node_name) else {
            return;
        };
        let change = match body.and_then(|body| body.decode(&head)) {
            Some(pod) => PodChange::Applied(pod),
            None => PodChange::Deleted {
                node: head.spec.node_name,
                uid: head.metadata.uid,
            },
        };
        if let Some(buffered) = &mut followed.buffered {
            buffered.push((at, change.clone()));
        }
        let is_news = followed.listed.is_some_and(|(listed, _)| at > listed);
        drop(state);
        if is_news {
            (self.on_change)(change);
        }
    }

    fn relist_all(self: &Arc<Self>) {
        self.watch_start.send_replace(None);
        for (node, followed) in &mut self.state.lock().nodes {
            // A node that isn't listed is being joined already.
            if followed.listed.take().is_some() {
                tokio::spawn(self.clone().join(node.clone(), ListPriority::Backlog));
            }
        }
    }
}

impl InformerState {
    fn still_followed(
        &mut self,
        node: &str,
        list_lock: &Arc<AsyncMutex<()>>,
    ) -> Option<&mut FollowedNode> {
        let followed = self.nodes.get_mut(node);
        followed.filter(|followed| Arc::ptr_eq(&followed.list_lock, list_lock))
    }
}
