//! Reads the events of a watch, as lines of JSON or as frames of protobuf.

use std::io;

use prost::{Message, bytes::Bytes};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::{
    envelope::{self, WatchEventMessage},
    error::Failure,
    read::{self, ObjectHead, SlimObject},
};

/// Well above the size of any object that etcd will store.
const LARGEST_FRAME: u32 = 64 << 20;

/// What a watch says.
pub enum WatchMessage {
    Opened,
    /// Nothing happened up to this resource version.
    Bookmark(ObjectHead),
    Applied(ObjectHead, EventBody),
    Deleted(ObjectHead),
}

/// An event, left undecoded until its object is known to be wanted.
pub enum EventBody {
    Json(Vec<u8>),
    Protobuf(Bytes),
}

#[derive(Deserialize)]
struct WireEvent<T> {
    r#type: String,
    object: T,
}

impl EventBody {
    /// `None` at the end of the watch.
    pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        // A frame starts with its length, whose first byte is far lower than a brace.
        match stream.fill_buf().await?.first() {
            None => Ok(None),
            Some(first) if u32::from(*first) > LARGEST_FRAME >> 24 => {
                stream.read_until(b'\n', &mut bytes).await?;
                Ok(Some(Self::Json(bytes)))
            }
            Some(_) => {
                bytes.resize(stream.read_u32().await? as usize, 0);
                stream.read_exact(&mut bytes).await?;
                Ok(Some(Self::Protobuf(bytes.into())))
            }
        }
    }

    pub fn parse(self) -> Result<WatchMessage, Failure> {
        let (kind, head) = self.head().ok_or(Failure::Malformed)?;
        match kind.as_str() {
            "ADDED" | "MODIFIED" => Ok(WatchMessage::Applied(head, self)),
            "DELETED" => Ok(WatchMessage::Deleted(head)),
            "BOOKMARK" => Ok(WatchMessage::Bookmark(head)),
            _ => {
                let status = match &self {
                    Self::Json(line) => from_json(line).map(|event| event.object),
                    Self::Protobuf(frame) => {
                        from_frame(frame).and_then(|event| envelope::status(&event.object.raw))
                    }
                };
                Err(Failure::Refused {
                    status: status.ok_or(Failure::Malformed)?.boxed(),
                    retry_after: None,
                })
            }
        }
    }

    pub fn decode<T: SlimObject>(&self, head: &ObjectHead) -> Option<T> {
        match self {
            Self::Json(line) => from_json(line)
                .map(|event| event.object)
                .or_else(|| read::undecodable(head)),
            Self::Protobuf(frame) => {
                read::decode_message(&envelope::open(&from_frame(frame)?.object.raw)?)
            }
        }
    }

    /// The event's type, and what identifies its object.
    fn head(&self) -> Option<(String, ObjectHead)> {
        match self {
            Self::Json(line) => from_json(line).map(|event| (event.r#type, event.object)),
            Self::Protobuf(frame) => {
                let event = from_frame(frame)?;
                let head = match event.kind.as_str() {
                    "ERROR" => ObjectHead::default(),
                    _ => ObjectHead::decode(envelope::open(&event.object.raw)?).ok()?,
                };
                Some((event.kind, head))
            }
        }
    }
}

fn from_json<T: DeserializeOwned>(line: &[u8]) -> Option<WireEvent<T>> {
    serde_json::from_slice(line).ok()
}

fn from_frame(frame: &Bytes) -> Option<WatchEventMessage> {
    WatchEventMessage::decode(frame.clone()).ok()
}
