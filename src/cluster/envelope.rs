//! What Kubernetes wraps around an object that it sends as protobuf.

use http::{HeaderValue, Request, header};
use kube::core::Status;
use prost::{Message, bytes::Bytes};

/// A proxy in front of the server may speak only JSON, so every reader takes both.
const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";
pub const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 2)]
    content: Bytes,
}

#[derive(Message)]
pub struct WatchEventMessage {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(message, required, tag = 2)]
    pub object: RawExtension,
}

#[derive(Message)]
pub struct RawExtension {
    #[prost(bytes = "bytes", tag = 1)]
    pub raw: Bytes,
}

#[derive(Message)]
struct StatusMessage {
    #[prost(string, tag = 3)]
    message: String,
    #[prost(string, tag = 4)]
    reason: String,
    #[prost(uint32, tag = 6)]
    code: u32,
}

pub fn prefer_protobuf<B>(mut request: Request<B>) -> Request<B> {
    request
        .headers_mut()
        .insert(header::ACCEPT, HeaderValue::from_static(ACCEPT));
    request
}

/// The message inside. `None` if the body isn't protobuf.
pub fn open(body: &Bytes) -> Option<Bytes> {
    let envelope = body.slice_ref(body.strip_prefix(MAGIC)?);
    Some(Envelope::decode(envelope).ok()?.content)
}

/// A refusal comes in the encoding that was asked for.
pub fn status(body: &Bytes) -> Option<Status> {
    let StatusMessage {
        message,
        reason,
        code,
    } = StatusMessage::decode(open(body)?).ok()?;
    Some(Status::failure(&message, &reason).with_code(code.try_into().ok()?))
}
