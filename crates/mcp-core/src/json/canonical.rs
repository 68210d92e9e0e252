//! One text for JSON values that differ only in white space, escapes and the order of their keys.

use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Appends the canonical form of `text`, a part of a received message, to `out`. It builds no tree of values.
///
/// The form is only for comparing: every element and member ends with a comma.
pub(crate) fn write(out: &mut Vec<u8>, text: &str) -> serde_json::Result<()> {
    Writer(out).deserialize(&mut super::without_depth_limit(text))
}

struct Writer<'a>(&'a mut Vec<u8>);

/// Where a member of an object was written.
struct Member {
    whole: Range<usize>,
    key_end: usize,
}

impl Writer<'_> {
    fn scalar<E: Error>(self, value: impl Serialize) -> Result<(), E> {
        super::encode(self.0, &value).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let out = self.0;
        out.push(b'[');
        while elements.next_element_seed(Writer(out))?.is_some() {
            out.push(b',');
        }
        out.push(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let out = self.0;
        out.push(b'{');
        let first = out.len();
        let mut members = Vec::new();
        let mut start = first;
        while entries.next_key_seed(Writer(out))?.is_some() {
            let key_end = out.len();
            entries.next_value_seed(Writer(out))?;
            out.push(b',');
            members.push(Member { whole: start..out.len(), key_end });
            start = out.len();
        }
        let key_of = |member: &Member| &out[member.whole.start..member.key_end];
        if !members.is_sorted_by_key(key_of) {
            // The sort is stable, because the order of a repeated key decides which value counts.
            members.sort_by_key(key_of);
            let mut sorted = Vec::with_capacity(out.len() - first);
            for member in members {
                sorted.extend_from_slice(&out[member.whole]);
            }
            out[first..].copy_from_slice(&sorted);
        }
        out.push(b'}');
        Ok(())
    }
}
