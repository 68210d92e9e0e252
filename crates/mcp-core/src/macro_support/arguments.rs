//! Decodes a function's parameters from one JSON object.
//!
//! A list of parameters is nested pairs: `(A, (B, ()))`. The reader is generic over their types alone, so handlers
//! with the same types share its code.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::fields::{self, Field, Keywords};

/// A type that a client can send. It has no supertraits, since each would give an error of its own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "derive both for it, with the `JsonSchema` of this SDK's prelude (schemars 1)",
    note = "if it comes from the request's context, mark the parameter `#[mcp(context)]`"
)]
pub trait Argument: Sized {
    /// Decodes it.
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
    /// Its schema.
    fn describe(generator: &mut SchemaGenerator) -> Schema;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer)
    }

    fn describe(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

struct Read<T>(T);

impl<'de, T: Argument> Deserialize<'de> for Read<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}

/// Describes one parameter of one handler.
pub trait Parameter {
    /// Its owned type.
    type Type: Argument;
    /// Its name on the wire.
    const NAME: &'static str;
    /// The lines of its doc comment.
    const DOC: &'static [&'static str] = &[];

    /// Its value when it is left out.
    fn default() -> Option<Self::Type> {
        None
    }

    /// That value, if it can be shown.
    fn default_json() -> Option<Value> {
        None
    }

    /// What it adds to the schema of its type.
    fn keywords() -> Keywords {
        Vec::new()
    }
}

/// A list of [`Parameter`]s.
pub trait List {
    /// Their values.
    type Values;
    /// Their values while they are being read.
    type Slots: Slots;
    /// Where the parameter `name` stands.
    fn position(name: &str) -> Option<usize>;
    /// Fills in what was left out, or names what cannot be.
    fn complete(slots: Self::Slots) -> Result<Self::Values, &'static str>;
    /// Adds their descriptions.
    fn describe(fields: &mut Vec<Field>);
}

impl List for () {
    type Values = ();
    type Slots = ();

    fn position(_: &str) -> Option<usize> {
        None
    }

    fn complete((): ()) -> Result<(), &'static str> {
        Ok(())
    }

    fn describe(_: &mut Vec<Field>) {}
}

impl<P: Parameter, Rest: List> List for (P, Rest) {
    type Values = (P::Type, Rest::Values);
    type Slots = (Option<P::Type>, Rest::Slots);

    fn position(name: &str) -> Option<usize> {
        if name == P::NAME { Some(0) } else { Some(Rest::position(name)? + 1) }
    }

    fn complete((given, rest): Self::Slots) -> Result<Self::Values, &'static str> {
        Ok((given_or(given, P::default).ok_or(P::NAME)?, Rest::complete(rest)?))
    }

    fn describe(fields: &mut Vec<Field>) {
        fields.push(Field {
            name: P::NAME,
            doc: P::DOC,
            schema: P::Type::describe,
            nullable: given_or::<P::Type>(None, || None).is_some(),
            has_default: P::default().is_some(),
            default: P::default_json(),
            keywords: P::keywords(),
        });
        Rest::describe(fields);
    }
}

/// A type that can be null, such as `Option`, is null when it is left out.
fn given_or<T: Argument>(given: Option<T>, default: fn() -> Option<T>) -> Option<T> {
    given.or_else(default).or_else(|| T::read(&mut serde_json::Deserializer::from_str("null")).ok())
}

/// A list of values that are being read.
pub trait Slots: Default {
    /// Reads the next value of `map` into the slot at `position`.
    fn fill<'de, A: MapAccess<'de>>(&mut self, position: usize, map: &mut A) -> Result<(), A::Error>;
}

impl Slots for () {
    fn fill<'de, A: MapAccess<'de>>(&mut self, _: usize, map: &mut A) -> Result<(), A::Error> {
        map.next_value().map(|IgnoredAny| ())
    }
}

impl<T: Argument, Rest: Slots> Slots for (Option<T>, Rest) {
    fn fill<'de, A: MapAccess<'de>>(&mut self, position: usize, map: &mut A) -> Result<(), A::Error> {
        if position > 0 {
            return self.1.fill(position - 1, map);
        }
        self.0
            .replace(map.next_value::<Read<T>>()?.0)
            .map_or(Ok(()), |_| Err(A::Error::custom("an argument is given twice")))
    }
}

/// The values of a handler's parameters.
pub struct Arguments<L: List>(pub L::Values);

impl<'de, L: List> Deserialize<'de> for Arguments<L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asking for a struct says that each member is read as it comes, which spares the call a check of its names.
        let reader = Reader(Position(L::position), L::Slots::default());
        let slots = deserializer.deserialize_struct("Arguments", &[], reader)?;
        L::complete(slots).map(Self).map_err(D::Error::missing_field)
    }
}

impl<L: List> JsonSchema for Arguments<L> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Arguments".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        fields::object_schema(L::describe, generator)
    }
}

struct Reader<S>(Position, S);

impl<'de, S: Slots> Visitor<'de> for Reader<S> {
    type Value = S;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<S, A::Error> {
        while let Some(position) = map.next_key_seed(self.0)? {
            self.1.fill(position, &mut map)?;
        }
        Ok(self.1)
    }
}

/// Reads a key as the position of its parameter. An unknown key is past the end.
#[derive(Clone, Copy)]
struct Position(fn(&str) -> Option<usize>);

impl<'de> DeserializeSeed<'de> for Position {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Position {
    type Value = usize;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the name of an argument")
    }

    fn visit_str<E>(self, name: &str) -> Result<usize, E> {
        Ok(self.0(name).unwrap_or(usize::MAX))
    }
}

/// One parameter that is all of the arguments, or all of a form.
pub struct Whole<P: Parameter>(pub P::Type);

impl<'de, P: Parameter> Deserialize<'de> for Whole<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        P::Type::read(deserializer).map(Self)
    }
}

impl<P: Parameter> JsonSchema for Whole<P> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Arguments".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        P::Type::describe(generator)
    }
}
