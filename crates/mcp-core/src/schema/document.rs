//! JSON text that can be walked like a tree, for a small part of the memory that a tree would take.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use serde_json::Number;

use crate::json::{self, Cursor, DecodeError, excerpt};

/// The end of a value is recorded if it has this many bytes outside other recorded values. So there are few records,
/// and stepping over any value reads little.
pub(super) const LONG: usize = 128;

/// One JSON value, in which no object has a name twice.
pub(super) struct Document<'t> {
    text: &'t str,
    /// Where the long values lie, in order.
    long_values: Vec<Range<usize>>,
    parts: usize,
}

/// A value within a [`Document`].
#[derive(Clone, Copy)]
pub(super) struct Node<'d> {
    document: &'d Document<'d>,
    start: usize,
    end: usize,
}

/// The name of a member. Comparing hashes spares most names a second reading.
struct Name {
    hash: u32,
    /// It is narrow, since a whole member can be as short as five bytes.
    start: u32,
}

/// An array or object whose end has not been reached.
struct Open {
    start: usize,
    /// How many names the objects around it have so far.
    outer_names: usize,
    /// The bytes of the long values within it.
    recorded: usize,
}

impl<'t> Document<'t> {
    /// Reads `text`, whose syntax has been checked.
    pub(super) fn new(text: &'t str) -> Result<Self, DecodeError> {
        let text = text.trim_ascii();
        if u32::try_from(text.len()).is_err() {
            return Err(DecodeError::new("", "the value is too long to be checked"));
        }
        let mut long_values = Vec::new();
        let mut open = Vec::new();
        let mut names = Vec::new();
        let mut parts = 0;
        let mut cursor = Cursor::new(text);
        while let Some(first) = cursor.peek() {
            let mut value = Open { start: cursor.position(), outer_names: names.len(), recorded: 0 };
            match first {
                b'[' | b'{' => {
                    cursor.step_over_bracket();
                    open.push(value);
                    continue;
                }
                b']' | b'}' => {
                    cursor.step_over_bracket();
                    value = open.pop().unwrap_or(value);
                    refuse_repeats(text, &mut names[value.outer_names..])?;
                    names.truncate(value.outer_names);
                }
                _ => check_scalar(&text[cursor.skip_value()])?,
            }
            let span = value.start..cursor.position();
            if text[span.end..].trim_ascii_start().starts_with(':') {
                let hash = FixedState::default().hash_one(json::string(&text[span.clone()])) as u32;
                names.push(Name { hash, start: span.start as u32 });
            } else {
                parts += 1;
            }
            if span.len() - value.recorded >= LONG {
                value.recorded = span.len();
                long_values.push(span);
            }
            let Some(outer) = open.last_mut() else { break };
            outer.recorded += value.recorded;
        }
        long_values.sort_unstable_by_key(|span| span.start);
        Ok(Self { text: &text[..cursor.position()], long_values, parts })
    }

    /// A document that is one string, given as JSON.
    pub(super) fn of_string(text: &'t str) -> Self {
        Self { text, long_values: Vec::new(), parts: 1 }
    }

    /// How many values it has, at any depth.
    pub(super) fn parts(&self) -> usize {
        self.parts
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { document: self, start: 0, end: self.text.len() }
    }

    /// Where the value that starts at `start` ends.
    fn end_of(&self, start: usize) -> usize {
        let later = self.long_values.partition_point(|span| span.start < start);
        let mut next_long = self.long_values.get(later);
        let mut cursor = Cursor::at(self.text, start);
        let mut depth = 0_usize;
        while let Some(first) = cursor.peek() {
            if let Some(span) = next_long.filter(|span| span.start == cursor.position()) {
                cursor = Cursor::at(self.text, span.end);
                next_long = self.long_values.get(self.long_values.partition_point(|next| next.start < span.end));
            } else if matches!(first, b'[' | b'{') {
                depth += 1;
                cursor.step_over_bracket();
            } else if matches!(first, b']' | b'}') {
                depth = depth.saturating_sub(1);
                cursor.step_over_bracket();
            } else {
                cursor.skip_value();
            }
            if depth == 0 {
                break;
            }
        }
        cursor.position()
    }
}

/// A validator would check one of the two values, and a handler might read the other.
fn refuse_repeats(text: &str, names: &mut [Name]) -> Result<(), DecodeError> {
    let read = |name: &Name| Cursor::at(text, name.start as usize).next_string().unwrap_or_default();
    let compare = |one: &Name, other: &Name| one.hash.cmp(&other.hash).then_with(|| read(one).cmp(&read(other)));
    names.sort_unstable_by(compare);
    match names.windows(2).find(|pair| compare(&pair[0], &pair[1]).is_eq()) {
        Some(pair) => Err(DecodeError::new("", format!("duplicate field `{}`", excerpt(&read(&pair[0]))))),
        None => Ok(()),
    }
}

/// JSON's syntax allows strings and numbers that Rust has no value for.
fn check_scalar(text: &str) -> Result<(), DecodeError> {
    let problem = match text.as_bytes() {
        [b'"', ..] if json::string(text).is_none() => "a string has half of a surrogate pair",
        [b'-' | b'0'..=b'9', ..] if text.parse::<Number>().is_err() => "number out of range",
        _ => return Ok(()),
    };
    Err(DecodeError::new("", problem))
}

impl<'d> Node<'d> {
    pub(super) fn text(self) -> &'d str {
        &self.document.text[self.start..self.end]
    }

    pub(super) fn is_array(self) -> bool {
        self.text().starts_with('[')
    }

    pub(super) fn is_object(self) -> bool {
        self.text().starts_with('{')
    }

    pub(super) fn string(self) -> Option<Cow<'d, str>> {
        json::string(self.text())
    }

    pub(super) fn number(self) -> Option<Number> {
        let is_number = matches!(self.text().as_bytes(), [b'-' | b'0'..=b'9', ..]);
        is_number.then(|| self.text().parse().ok())?
    }

    /// The items of an array, or the names and values of an object in turn. Any other value has none.
    pub(super) fn children(self) -> Children<'d> {
        self.children_if(self.is_array() || self.is_object())
    }

    /// The items of an array. Any other value has none.
    pub(super) fn items(self) -> Children<'d> {
        self.children_if(self.is_array())
    }

    /// The members of an object. Any other value has none.
    pub(super) fn members(self) -> impl Iterator<Item = (Cow<'d, str>, Self)> {
        let mut children = self.children_if(self.is_object());
        std::iter::from_fn(move || Some((children.next()?.string()?, children.next()?)))
    }

    pub(super) fn member(self, name: &str) -> Option<Self> {
        self.members().find(|(given, _)| given == name).map(|(_, value)| value)
    }

    fn children_if(self, has_any: bool) -> Children<'d> {
        Children { document: self.document, position: if has_any { self.start + 1 } else { self.document.text.len() } }
    }
}

pub(super) struct Children<'d> {
    document: &'d Document<'d>,
    position: usize,
}

impl<'d> Iterator for Children<'d> {
    type Item = Node<'d>;

    fn next(&mut self) -> Option<Node<'d>> {
        let mut cursor = Cursor::at(self.document.text, self.position);
        let start = cursor.has_more().then(|| cursor.position())?;
        self.position = self.document.end_of(start);
        Some(Node { document: self.document, start, end: self.position })
    }
}
