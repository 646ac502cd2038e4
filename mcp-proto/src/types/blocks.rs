use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        self,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use super::Content;

/// The content of a sampled message, which is written as one block or as a list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Blocks {
    /// One block.
    One(Box<Content>),
    /// A list, from 2025-11-25.
    Many(Vec<Content>),
}

impl Blocks {
    /// The blocks.
    pub fn as_slice(&self) -> &[Content] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }

    /// The text blocks, a line each.
    pub fn text(&self) -> String {
        Content::join_text(self.as_slice())
    }
}

impl<T: Into<Content>> From<T> for Blocks {
    fn from(block: T) -> Self {
        Self::One(Box::new(block.into()))
    }
}

impl From<Vec<Content>> for Blocks {
    fn from(blocks: Vec<Content>) -> Self {
        Self::Many(blocks)
    }
}

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BlocksVisitor)
    }
}

struct BlocksVisitor;

impl<'de> de::Visitor<'de> for BlocksVisitor {
    type Value = Blocks;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block, or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Blocks, E> {
        Ok(text.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, block: A) -> Result<Blocks, A::Error> {
        Box::deserialize(MapAccessDeserializer::new(block)).map(Blocks::One)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, blocks: A) -> Result<Blocks, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(blocks)).map(Blocks::Many)
    }
}
