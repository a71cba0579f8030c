//! Reads the answer to a list. Protobuf is decoded as it arrives, so that it is never held whole.

use kube::client::Body;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    api::next_chunk,
    envelope::MAGIC,
    error::Failure,
    read::{self, SlimObject},
};

/// The key of field 1, which in a list is its metadata.
const METADATA: u8 = 1 << 3 | 2;
/// The key of field 2: in the envelope it holds the list, and in the list, an item.
const CONTENT: u8 = 2 << 3 | 2;

/// The most bytes that the length of a field takes.
const LONGEST_LENGTH: usize = 10;

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    #[prost(string, tag = 2)]
    pub resource_version: String,
    /// The token for the next page, or empty.
    #[prost(string, tag = 3)]
    pub r#continue: String,
}

#[derive(Deserialize)]
struct JsonList<'a> {
    metadata: ListMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default)]
struct ProtobufList {
    metadata: ListMetadata,
    /// How many bytes of the list are yet to be read. `None` until it begins.
    unread: Option<usize>,
}

/// Gives `take` each item, even if the list then turns out to be cut short.
pub async fn read<T: SlimObject>(
    mut body: Body,
    mut take: impl FnMut(T),
) -> Result<ListMetadata, Failure> {
    let (mut buffer, mut protobuf) = (Vec::new(), None);
    while let Some(chunk) = next_chunk(&mut body).await? {
        buffer.extend_from_slice(&chunk);
        if protobuf.is_none() && buffer.starts_with(MAGIC) {
            buffer.drain(..MAGIC.len());
            protobuf = Some(ProtobufList::default());
        }
        if let Some(list) = &mut protobuf {
            let used = list.read_fields(&buffer, &mut take);
            buffer.drain(..used.ok_or(Failure::Malformed)?);
        }
    }
    if let Some(list) = protobuf {
        let is_whole = list.unread == Some(0) && buffer.is_empty();
        return is_whole.then_some(list.metadata).ok_or(Failure::Malformed);
    }
    let list: JsonList = serde_json::from_slice(&buffer).map_err(|_| Failure::Malformed)?;
    let items = list.items.into_iter().flatten();
    items.filter_map(read::decode_json).for_each(take);
    Ok(list.metadata)
}

impl ProtobufList {
    /// Reads the fields that have arrived whole, and returns how many bytes they took. `None` if
    /// they are malformed.
    fn read_fields<T: SlimObject>(
        &mut self,
        bytes: &[u8],
        take: &mut impl FnMut(T),
    ) -> Option<usize> {
        let mut left = bytes;
        // Every field of the envelope and of the list has a key of one byte, and a length.
        while let Some((&key, mut rest)) = left.split_first() {
            let is_cut_short = rest.len() < LONGEST_LENGTH;
            let length = match prost::decode_length_delimiter(&mut rest) {
                Ok(length) => length,
                Err(_) if is_cut_short => break,
                Err(_) => return None,
            };
            if key == CONTENT && self.unread.is_none() {
                (self.unread, left) = (Some(length), rest);
                continue;
            }
            let Some((field, after)) = rest.split_at_checked(length) else {
                break;
            };
            if let Some(unread @ 1..) = self.unread {
                self.unread = Some(unread.checked_sub(left.len() - after.len())?);
                match key {
                    METADATA => self.metadata = ListMetadata::decode(field).ok()?,
                    CONTENT => read::decode_message(field).into_iter().for_each(&mut *take),
                    _ => {}
                }
            }
            left = after;
        }
        Some(bytes.len() - left.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pod;

    fn field(tag: u32, content: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        prost::encoding::bytes::encode(tag, &content.to_vec(), &mut bytes);
        bytes
    }

    fn envelope(names: &[&str]) -> Vec<u8> {
        let pod = |name: &&str| field(2, &field(1, &field(1, name.as_bytes())));
        let mut list = field(1, &field(2, b"42"));
        list.extend(names.iter().flat_map(pod));
        [field(1, &field(2, b"PodList")), field(2, &list)].concat()
    }

    #[test]
    fn a_list_is_the_same_wherever_its_chunks_end() {
        let long = "n".repeat(200);
        let bytes = [envelope(&["a", &long]), field(4, b"")].concat();
        for cut in 0..bytes.len() {
            let (mut list, mut names) = (ProtobufList::default(), Vec::new());
            let mut take = |pod: Pod| names.push(pod.name);
            let used = list.read_fields(&bytes[..cut], &mut take).unwrap();
            let rest = list.read_fields(&bytes[used..], &mut take).unwrap();

            assert_eq!((used + rest, list.unread), (bytes.len(), Some(0)));
            assert_eq!(names, ["a", &long]);
            assert_eq!(list.metadata.resource_version, "42");
        }
    }

    #[tokio::test]
    async fn a_list_that_is_cut_short_is_refused_even_between_two_items() {
        let bytes = [MAGIC, &envelope(&["a", "b"])].concat();
        for cut in 0..=bytes.len() {
            let answer = read(Body::from(bytes[..cut].to_vec()), |_: Pod| {}).await;
            assert_eq!(answer.is_ok(), cut == bytes.len(), "cut at {cut}");
        }
    }
}
