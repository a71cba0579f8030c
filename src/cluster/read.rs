//! Gets and lists of the slim types, where one object that doesn't decode spoils no other.

use k8s_openapi::api::{core::v1, policy::v1 as policy};
use kube::{
    Resource,
    api::{GetParams, ListParams, VersionMatch},
    core::Request,
};
use prost::Message;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    action::Action,
    api::{Api, Built},
    envelope,
    error::ApiError,
    list_stream::{self, ListMetadata},
};
use crate::model::{
    Budget, Node, Pod,
    pod_message::WirePod,
    selector::Labels,
    workload::{Workload, WorkloadKind},
};

/// A list in JSON is buffered whole, and a real node is 10 to 20 kB.
const PAGE: u32 = 250;

pub type Decoder<T> = fn(&[u8]) -> Option<T>;

/// The [`Decoder`] of a type that is made from the message `M`.
pub(super) fn decode_as<M: Message + Default + Into<T>, T>(bytes: &[u8]) -> Option<T> {
    M::decode(bytes).ok().map(Into::into)
}

/// A slim type, and the kind of object that it is decoded from.
pub trait SlimObject: DeserializeOwned {
    type Full: k8s_openapi::Resource + Resource<DynamicType = ()>;

    /// Set for the kinds that are listed and watched as protobuf.
    const FROM_PROTOBUF: Option<Decoder<Self>> = None;

    /// What stands in for an object that doesn't decode, if anything must.
    fn placeholder(_: &ObjectHead) -> Option<Self> {
        None
    }

    fn action(verb: &'static str) -> Action {
        use k8s_openapi::Resource as _;
        Action::new(verb, Self::Full::GROUP, Self::Full::URL_PATH_SEGMENT)
    }

    fn with_encoding(request: Built) -> Built {
        match Self::FROM_PROTOBUF {
            Some(_) => request.map(envelope::prefer_protobuf),
            None => request,
        }
    }

    fn request(namespace: Option<&str>) -> Request {
        Request::new(Self::Full::url_path(&(), namespace))
    }
}

impl SlimObject for Node {
    type Full = v1::Node;
}

impl SlimObject for Budget {
    type Full = policy::PodDisruptionBudget;
}

impl SlimObject for Pod {
    type Full = v1::Pod;

    const FROM_PROTOBUF: Option<Decoder<Self>> = Some(decode_as::<WirePod, Self>);

    /// It can't be judged, but its node isn't drained while it is there.
    fn placeholder(head: &ObjectHead) -> Option<Self> {
        Some(Self {
            namespace: head.metadata.namespace.clone(),
            name: head.metadata.name.clone(),
            uid: head.metadata.uid.as_str().into(),
            node: head.spec.node_name.clone(),
            unreadable: true,
            ..Self::default()
        })
    }
}

/// What identifies any object.
#[derive(Clone, Message, Deserialize)]
#[serde(default)]
pub struct ObjectHead {
    #[prost(message, required, tag = 1)]
    pub metadata: Identity,
    #[prost(message, required, tag = 2)]
    pub spec: Binding,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 5)]
    pub uid: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    #[prost(string, tag = 10)]
    pub node_name: String,
}

#[derive(Message, Deserialize)]
struct NodeHead {
    #[prost(message, required, tag = 1)]
    metadata: Identity,
}

impl SlimObject for NodeHead {
    type Full = v1::Node;

    const FROM_PROTOBUF: Option<Decoder<Self>> = Some(decode_as::<Self, Self>);
}

#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub resource_version: String,
    /// The token for the next page, or empty.
    next: String,
}

/// A resource version as a number. Those of one kind of object can be compared.
pub fn revision(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

pub(super) fn decode_json<T: SlimObject>(json: &RawValue) -> Option<T> {
    let head = || serde_json::from_str(json.get()).unwrap_or_default();
    serde_json::from_str(json.get())
        .ok()
        .or_else(|| undecodable(&head()))
}

pub(super) fn decode_message<T: SlimObject>(message: &[u8]) -> Option<T> {
    let head = || ObjectHead::decode(message).unwrap_or_default();
    T::FROM_PROTOBUF?(message).or_else(|| undecodable(&head()))
}

/// Logs only the object's name: the decoder's error can quote its contents.
pub(super) fn undecodable<T: SlimObject>(head: &ObjectHead) -> Option<T> {
    let resource = T::action("get").resource;
    let (namespace, name) = (&head.metadata.namespace, &head.metadata.name);
    tracing::warn!(
        resource,
        namespace,
        name,
        "an object could not be decoded; leaving it alone"
    );
    T::placeholder(head)
}

fn found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.code() == Some(404) => Ok(None),
        answer => answer.map(Some),
    }
}

fn not_older_than(params: ListParams, floor: u64) -> ListParams {
    params
        .at(&floor.to_string())
        .matching(VersionMatch::NotOlderThan)
}

fn on_node(node: &str) -> ListParams {
    ListParams::default().fields(&format!("spec.nodeName={node}"))
}

impl Api {
    /// A consistent read. `None` if there is no such object.
    pub async fn get<T: SlimObject>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let request = T::request(namespace).get(name, &GetParams::default());
        found(self.call(T::action("get"), request).await)
    }

    /// From the server's cache. `None` if there is no such workload.
    pub async fn workload(
        &self,
        kind: WorkloadKind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Workload>, ApiError> {
        self.workload_as(kind, namespace, name).await
    }

    pub(super) async fn workload_as<T: DeserializeOwned>(
        &self,
        kind: WorkloadKind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let WorkloadKind { group, plural, .. } = kind;
        let root = if group.is_empty() {
            "api"
        } else {
            &format!("apis/{group}")
        };
        let all = Request::new(format!("/{root}/v1/namespaces/{namespace}/{plural}"));
        let request = all.get(name, &GetParams::any());
        found(self.call(Action::new("get", group, plural), request).await)
    }

    /// One request, as `params` say.
    pub async fn list<T: SlimObject>(
        &self,
        namespace: Option<&str>,
        params: &ListParams,
    ) -> Result<Listing<T>, ApiError> {
        let mut items = Vec::new();
        let metadata = self.list_each(namespace, params, |it| items.push(it));
        let metadata = metadata.await?;
        Ok(Listing {
            items,
            resource_version: metadata.resource_version,
            next: metadata.r#continue,
        })
    }

    /// As [`Self::list`], but each object is passed on as it is decoded.
    pub(super) async fn list_each<T: SlimObject>(
        &self,
        namespace: Option<&str>,
        params: &ListParams,
        take: impl FnMut(T),
    ) -> Result<ListMetadata, ApiError> {
        let action = T::action("list");
        let request = T::with_encoding(T::request(namespace).list(params));
        let read = list_stream::read(self.open(action, request).await?, take).await;
        read.map_err(|failure| self.fail(action, failure))
    }

    /// A whole list from the server's cache, which is fast and may be a moment behind.
    pub async fn list_cached<T: SlimObject>(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<T>, ApiError> {
        let params = ListParams::default().match_any();
        Ok(self.list(namespace, &params).await?.items)
    }

    /// A consistent list over all namespaces, a page at a time. Returns its resource version.
    pub async fn list_pages<T: SlimObject>(
        &self,
        params: ListParams,
        mut take: impl FnMut(Vec<T>),
    ) -> Result<String, ApiError> {
        let mut params = params.limit(PAGE);
        loop {
            let page = self.list(None, &params).await?;
            take(page.items);
            if page.next.is_empty() {
                return Ok(page.resource_version);
            }
            params.continue_token = Some(page.next);
        }
    }

    /// One node's pods, no older than the revision `floor`. Naming a revision, even 0, and no page
    /// size lets the server answer from its index. Otherwise it may read every pod from etcd.
    pub async fn pods_on(&self, node: &str, floor: u64) -> Result<Listing<Pod>, ApiError> {
        self.list(None, &not_older_than(on_node(node), floor)).await
    }

    /// Whether the pod exists and isn't terminating, by a consistent read.
    pub async fn is_still_there(&self, pod: &Pod) -> Result<bool, ApiError> {
        let named = ListParams::default().fields(&format!("metadata.name={}", pod.name));
        let found = self.list::<Pod>(Some(&pod.namespace), &named).await?.items;
        Ok(found.iter().any(|it| it.uid == pod.uid && !it.terminating))
    }

    /// The revision that the server's cache of nodes has reached. No node in it is newer.
    pub async fn cached_node_revision(&self) -> Result<u64, ApiError> {
        let none = ListParams::default().fields("metadata.name=taint-evictor.invalid");
        Ok(revision(
            &self
                .list::<Node>(None, &none.match_any())
                .await?
                .resource_version,
        ))
    }

    /// The revision of the node that changed last, and that of the list, which is at least `floor`.
    pub async fn newest_node_revision(&self, floor: u64) -> Result<(u64, u64), ApiError> {
        let mut newest = 0;
        let take = |it: NodeHead| newest = newest.max(revision(&it.metadata.resource_version));
        let params = not_older_than(ListParams::default(), floor);
        let list = self.list_each(None, &params, take).await?;
        Ok((newest, revision(&list.resource_version)))
    }

    /// One node's pods by a consistent read, which an old etcd makes slow on a large cluster.
    pub async fn pods_surely_on(&self, node: &str) -> Result<Listing<Pod>, ApiError> {
        self.list(None, &on_node(node)).await
    }

    /// From the server's cache.
    pub async fn pods_labelled(
        &self,
        namespace: &str,
        labels: &Labels,
    ) -> Result<Vec<Pod>, ApiError> {
        let params = ListParams::default().labels_from(&labels.clone().into_iter().collect());
        Ok(self.list(Some(namespace), &params.match_any()).await?.items)
    }
}
