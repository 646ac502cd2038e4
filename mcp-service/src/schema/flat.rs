//! The fast way to read arguments that have no objects inside: one pass, in which each member is
//! checked on its way to serde. It gives up on anything wrong or unusual, and `Input` then reads the
//! arguments the general way, which can say what is wrong.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error, MapAccess, SeqAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};
use serde_json::{Value, value::RawValue};

use super::plain::{FlatField, Node, Plain};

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
        let node = &self.fields.get(self.current).ok_or_else(give_up)?.node;
        let read = if node.items().is_some() {
            // A list is read twice, since as a `Value` it would take forty times its size.
            let list = self.map.next_value::<&RawValue>()?;
            Admitted(node).deserialize(list).map_err(|_| give_up())?;
            seed.deserialize(list)
        } else {
            // A string moves from here into its field, so it is allocated once.
            seed.deserialize(self.map.next_value_seed(Admitted(node))?)
        };
        self.seen |= 1 << self.current;
        self.is_pending = false;
        read.map_err(|_| give_up())
    }
}

/// Reads a value that the node admits. A list's items are checked one by one, and not kept.
#[derive(Clone, Copy)]
struct Admitted<'a>(&'a Node);

impl Admitted<'_> {
    fn scalar<E: Error>(self, value: impl Into<Value>) -> Result<Value, E> {
        Some(value.into()).filter(|value| self.0.admits(value)).ok_or_else(give_up)
    }
}

impl<'de> DeserializeSeed<'de> for Admitted<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Admitted<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no object")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Value, S::Error> {
        let item = Self(self.0.items().ok_or_else(give_up)?);
        while items.next_element_seed(item)?.is_some() {}
        Ok(Value::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.scalar(text)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Value, E> {
        self.scalar(flag)
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.scalar(())
    }
}

#[cold]
fn give_up<E: Error>() -> E {
    E::custom("")
}
