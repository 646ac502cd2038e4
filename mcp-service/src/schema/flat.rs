//! The fast way to read arguments that have no objects inside: one pass, in which each member is
//! checked on its way to serde. It only ever says yes. Anything unusual is left to the general way.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error, MapAccess, SeqAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};
use serde_json::Value;

use super::plain::{FlatField, Plain};

pub(super) struct Flat {
    fields: Vec<FlatField>,
    /// A bit for each field.
    required: u64,
}

impl Flat {
    pub(super) fn new(plain: &Plain) -> Option<Self> {
        let fields = plain.flat_fields().filter(|fields| fields.len() <= u64::BITS as usize)?;
        let bits =
            fields.iter().enumerate().map(|(bit, field)| u64::from(field.is_required) << bit);
        Some(Self { required: bits.sum(), fields })
    }

    pub(super) fn read<A: DeserializeOwned>(&self, json: &str) -> Option<A> {
        serde_json::Deserializer::from_str(json).deserialize_map(Reader(self, PhantomData)).ok()
    }
}

struct Reader<'a, A>(&'a Flat, PhantomData<A>);

impl<'de, A: DeserializeOwned> Visitor<'de> for Reader<'_, A> {
    type Value = A;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// If `A` leaves a member unread, and so unchecked, serde_json fails.
    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<A, M::Error> {
        let Flat { fields, required } = self.0;
        let mut checked = Checked { map, fields, current: 0, seen: 0, is_pending: false };
        let arguments = A::deserialize(MapAccessDeserializer::new(&mut checked))?;
        if checked.is_pending || checked.seen & required != *required {
            return Err(give_up());
        }
        Ok(arguments)
    }
}

struct Checked<'a, M> {
    map: M,
    fields: &'a [FlatField],
    current: usize,
    seen: u64,
    /// A member has begun and has not passed. It stays so even if the type ignores the error.
    is_pending: bool,
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for Checked<'_, M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, M::Error> {
        if std::mem::replace(&mut self.is_pending, true) {
            return Err(give_up());
        }
        let Some(name) = self.map.next_key::<&str>()? else {
            self.is_pending = false;
            return Ok(None);
        };
        let index = self.fields.iter().position(|field| field.name == name);
        self.current = index.filter(|index| self.seen & (1 << index) == 0).ok_or_else(give_up)?;
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        // A string moves from here into its field, so it is allocated once.
        let value = self.map.next_value_seed(NoObjects)?;
        if !self.fields.get(self.current).is_some_and(|field| field.node.admits(&value)) {
            return Err(give_up());
        }
        self.seen |= 1 << self.current;
        self.is_pending = false;
        seed.deserialize(value).map_err(|_| give_up())
    }
}

/// Reads a `Value` and fails at any object. `Value` itself takes one with a certain member for the
/// JSON in that member's string.
struct NoObjects;

impl<'de> DeserializeSeed<'de> for NoObjects {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NoObjects {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no object")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Value, S::Error> {
        std::iter::from_fn(|| items.next_element_seed(Self).transpose()).collect()
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

#[cold]
fn give_up<E: Error>() -> E {
    E::custom("")
}
