//! Finds out which variant an object is, in one pass.
//!
//! Only the members up to the deciding one are held. The variant then reads those, and the rest from the input.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::de::value::{BorrowedStrDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess};
use serde_json::Value;

use crate::json::{JsonObject, Metered, Text};

/// What a variant is recognised by.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// This member has this value.
    Tag(&'static str, &'static str),
    /// This member has this value, or is absent.
    TagOrNone(&'static str, &'static str),
    /// This member is present.
    Member(&'static str),
}

impl Mark {
    /// The member that tells variants apart by its value, and this variant's value.
    fn tag(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Tag(name, tag) | Self::TagOrNone(name, tag) => Some((name, tag)),
            Self::Member(_) => None,
        }
    }
}

/// Reads until one of `marks` shows, and gives it back with the object, less a [`Mark::Tag`] that decided.
pub(super) fn recognise<'de, M: MapAccess<'de>>(
    mut map: M,
    marks: &[Mark],
) -> Result<(Option<Mark>, Rewound<'de, M>), M::Error> {
    let mut held = VecDeque::new();
    let find = |wanted: &dyn Fn(Mark) -> bool| marks.iter().copied().find(|mark| wanted(*mark));
    while let Some(Text(key)) = map.next_key()? {
        let found = if find(&|mark| mark.tag().is_some_and(|(name, _)| name == key)).is_some() {
            let tag = map.next_value::<Option<Text>>()?.map(|Text(tag)| tag);
            let found = find(&|mark| mark.tag().is_some_and(|own| Some(own) == Some(&*key).zip(tag.as_deref())));
            // The tag usually comes first, and then nothing is held at all.
            if !matches!(found, Some(Mark::Tag(..))) {
                held.push_back((key, tag.into()));
            }
            found
        } else {
            let value: Value = map.next_value()?;
            let found = find(&|mark| matches!(mark, Mark::Member(name) if name == key && !value.is_null()));
            held.push_back((key, value));
            found
        };
        if found.is_some() {
            return Ok((found, Rewound { held, rest: Some(map) }));
        }
    }
    let lacks = |name| !held.iter().any(|(key, value)| key == name && !value.is_null());
    let found = find(&|mark| matches!(mark, Mark::TagOrNone(name, _) if lacks(name)));
    Ok((found, Rewound { held, rest: None }))
}

/// An object, from its first member again.
pub(super) struct Rewound<'de, M> {
    held: VecDeque<(Cow<'de, str>, Value)>,
    rest: Option<M>,
}

impl<M> Rewound<'_, M> {
    /// An object in which no mark was found, and so was read to its end.
    pub(super) fn into_object(self) -> JsonObject {
        self.held.into_iter().map(|(key, value)| (key.into_owned(), value)).collect()
    }
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for Rewound<'de, M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, M::Error> {
        match (self.held.front(), &mut self.rest) {
            (Some((Cow::Borrowed(key), _)), _) => seed.deserialize(BorrowedStrDeserializer::new(key)).map(Some),
            (Some((key, _)), _) => seed.deserialize(StrDeserializer::new(key)).map(Some),
            (None, Some(rest)) => rest.next_key_seed(seed),
            (None, None) => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        match (self.held.pop_front(), &mut self.rest) {
            // The input has moved on, so its path no longer names this member, and its meter does not see it.
            (Some((key, value)), _) => {
                seed.deserialize(Metered(value)).map_err(|error| Error::custom(format!("{key}: {error}")))
            }
            (None, Some(rest)) => rest.next_value_seed(seed),
            (None, None) => Err(Error::custom("the object has ended")),
        }
    }
}
