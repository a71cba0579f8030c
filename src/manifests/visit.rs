//! Takes objects from a parser one at a time, so that a list is never in memory whole.

use std::fmt;

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{
    limits::Limits,
    object::{self, Object},
};

/// Decodes the objects of one file, and passes them on.
pub struct Collector<'a> {
    namespace: &'a str,
    limits: &'a Limits,
    add: &'a mut dyn FnMut(Object),
    objects_in_earlier_files: u64,
    refusal: Option<String>,
}

impl<'a> Collector<'a> {
    pub fn new(namespace: &'a str, limits: &'a Limits, add: &'a mut dyn FnMut(Object)) -> Self {
        Self {
            namespace,
            limits,
            add,
            objects_in_earlier_files: limits.objects(),
            refusal: None,
        }
    }

    pub fn visitor(&mut self) -> ObjectVisitor<'_, 'a> {
        ObjectVisitor {
            collector: self,
            item_kind: None,
        }
    }

    /// Why an object was refused. The parser would report that as a fault of syntax.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    fn refuse<E: Error>(&mut self, problem: String) -> E {
        E::custom(self.refusal.insert(problem))
    }

    /// The place in the file of the object that is being read, from 1.
    fn ordinal(&self) -> u64 {
        self.limits.objects() - self.objects_in_earlier_files + 1
    }

    fn decode<E: Error>(&mut self, fields: Map<String, Value>) -> Result<(), E> {
        let object = object::decode(fields, self.ordinal(), self.namespace);
        if let Some(object) = object.map_err(|problem| self.refuse::<E>(problem))? {
            (self.add)(object);
        }
        Ok(())
    }
}

/// Reads an object, a `List`, or a plain array.
pub struct ObjectVisitor<'v, 'a> {
    collector: &'v mut Collector<'a>,
    /// The items of a `PodList` have no kind of their own.
    item_kind: Option<&'v str>,
}

impl<'de> DeserializeSeed<'de> for ObjectVisitor<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ObjectVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.collector.limits.count_value(0).map_err(E::custom)
    }

    /// The default message would quote the text, which may be a secret.
    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(self.collector.refuse(format!(
            "entry {} is text, not a Kubernetes object; give YAML or JSON with a `kind`",
            self.collector.ordinal()
        )))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        loop {
            let item = ObjectVisitor {
                collector: self.collector,
                item_kind: self.item_kind,
            };
            if items.next_element_seed(item)?.is_none() {
                return Ok(());
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let limits = self.collector.limits;
        let mut fields = Map::new();
        let mut is_list = false;
        while let Some(key) = entries.next_key::<String>()? {
            limits.count_value(key.len()).map_err(Error::custom)?;
            // kubectl writes `items` before `kind`.
            let kind = fields.get("kind").and_then(Value::as_str);
            if key == "items" && kind.is_none_or(|kind| kind.ends_with("List")) {
                is_list = true;
                let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
                entries.next_value_seed(ObjectVisitor {
                    collector: self.collector,
                    item_kind: item_kind.filter(|kind| !kind.is_empty()),
                })?;
            } else {
                fields.insert(key, entries.next_value_seed(ValueVisitor::new(limits))?);
            }
        }
        if !is_list && !fields.is_empty() {
            if let Some(kind) = self.item_kind {
                fields.entry("kind").or_insert(kind.into());
            }
            self.collector.decode::<A::Error>(fields)?;
        }
        limits.count_object().map_err(Error::custom)
    }
}

/// Reads any value, and counts it against the limits as it grows, before an alias can fill the memory.
#[derive(Clone, Copy)]
struct ValueVisitor<'a> {
    limits: &'a Limits,
    /// The value is one of [`MAPS`].
    keeps_nulls: bool,
}

/// In these the API server reads a null as an empty entry. Anywhere else it is a field that is left
/// out, as a Helm template writes for a value that isn't set.
const MAPS: [&str; 8] = [
    "labels",
    "matchLabels",
    "selector",
    "nodeSelector",
    "requests",
    "limits",
    "allocatable",
    "capacity",
];

impl<'a> ValueVisitor<'a> {
    fn new(limits: &'a Limits) -> Self {
        Self {
            limits,
            keeps_nulls: false,
        }
    }
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let value = deserializer.deserialize_any(self)?;
        let text_bytes = value.as_str().map_or(0, str::len);
        self.limits.count_value(text_bytes).map_err(Error::custom)?;
        Ok(value)
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// kubectl sends `3.0` as 3, and Helm writes a million as `1e+06`.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
        Ok(if is_whole {
            (value as i64).into()
        } else {
            value.into()
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_string<E>(self, value: String) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            self.limits.count_value(key.len()).map_err(Error::custom)?;
            let keeps_nulls = MAPS.contains(&key.as_str());
            let value = entries.next_value_seed(Self {
                keeps_nulls,
                ..self
            })?;
            if self.keeps_nulls || !value.is_null() {
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }
}
