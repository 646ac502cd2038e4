use std::{fmt, iter::once};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{Annotations, Resource, ResourceContents, even_null};
use crate::JsonObject;

/// One block of a tool's result, a prompt or a sampled message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(TextContent),
    /// An image.
    Image(MediaContent),
    /// Sound. A peer on 2024-11-05 gets a note in its place.
    Audio(MediaContent),
    /// A resource that the client can read. A peer before 2025-06-18 gets its URI as text.
    ResourceLink(Box<Resource>),
    /// A resource's contents.
    Resource(Box<EmbeddedResource>),
    /// A model's call of a tool, in sampling.
    ToolUse(ToolUse),
    /// The result of a [`ToolUse`], in sampling.
    ToolResult(Box<ToolResult>),
    /// A block of a type that this library does not know, whole.
    #[serde(untagged)]
    Unknown(JsonObject),
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent::new(text))
    }

    /// An image, from its bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(MediaContent::new(BASE64_STANDARD.encode(bytes), mime_type))
    }

    /// Sound, from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(MediaContent::new(BASE64_STANDARD.encode(bytes), mime_type))
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    pub(super) fn join_text(blocks: &[Self]) -> String {
        let mut texts = blocks.iter().filter_map(Self::as_text);
        let first = texts.next().unwrap_or_default().to_owned();
        texts.fold(first, |joined, text| joined + "\n" + text)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(BlockVisitor)
    }
}

struct BlockVisitor;

impl<'de> de::Visitor<'de> for BlockVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block")
    }

    /// The type may come last, so the members wait for it. Most blocks have no more than these two.
    fn visit_map<A: de::MapAccess<'de>>(self, mut members: A) -> Result<Content, A::Error> {
        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "lowercase")]
        enum Key {
            Type,
            Text,
            Other(String),
        }

        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "lowercase", expecting = "a string")]
        enum Kind {
            Text,
            Other(String),
        }

        let (mut kind, mut text, mut others) = (None, None, Vec::new());
        while let Some(key) = members.next_key()? {
            match key {
                Key::Type => kind = Some(members.next_value()?),
                Key::Text => text = Some(members.next_value()?),
                Key::Other(key) => others.push((key, members.next_value()?)),
            }
        }
        match (kind.ok_or_else(|| de::Error::missing_field("type"))?, text) {
            (Kind::Text, Some(Value::String(text))) if others.is_empty() => Ok(Content::text(text)),
            (kind, text) => {
                let kind = if let Kind::Other(kind) = kind { kind } else { "text".into() };
                let members = text.map(|text| ("text".to_owned(), text)).into_iter().chain(others);
                Content::of_kind(kind, members).map_err(de::Error::custom)
            }
        }
    }
}

impl Content {
    fn of_kind(
        kind: String,
        members: impl Iterator<Item = (String, Value)>,
    ) -> serde_json::Result<Self> {
        use serde_json::from_value;

        let parse: fn(Value) -> _ = match &*kind {
            "text" => |block| from_value(block).map(Self::Text),
            "image" => |block| from_value(block).map(Self::Image),
            "audio" => |block| from_value(block).map(Self::Audio),
            "resource_link" => |block| from_value(block).map(Self::ResourceLink),
            "resource" => |block| from_value(block).map(Self::Resource),
            "tool_use" => |block| from_value(block).map(Self::ToolUse),
            "tool_result" => |block| from_value(block).map(Self::ToolResult),
            _ => {
                return Ok(Self::Unknown(
                    once(("type".into(), kind.into())).chain(members).collect(),
                ));
            }
        };
        parse(members.collect())
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<Resource> for Content {
    fn from(resource: Resource) -> Self {
        Self::ResourceLink(Box::new(resource))
    }
}

impl From<ResourceContents> for Content {
    fn from(contents: ResourceContents) -> Self {
        Self::Resource(Box::new(EmbeddedResource::new(contents)))
    }
}

impl From<ToolUse> for Content {
    fn from(tool_use: ToolUse) -> Self {
        Self::ToolUse(tool_use)
    }
}

impl From<ToolResult> for Content {
    fn from(result: ToolResult) -> Self {
        Self::ToolResult(Box::new(result))
    }
}

wire! {
    /// See [`Content::Text`].
    pub struct TextContent: meta {
        /// The text.
        text: String,
    } optional {
        /// Hints for the client.
        annotations: Box<Annotations>,
    }

    /// See [`Content::Image`] and [`Content::Audio`].
    pub struct MediaContent: meta {
        /// The bytes, in base64.
        data: String,
        /// Their type.
        mime_type: String,
    } optional {
        /// Hints for the client.
        annotations: Box<Annotations>,
    }

    /// See [`Content::Resource`].
    pub struct EmbeddedResource: meta {
        /// The contents.
        resource: ResourceContents,
    } optional {
        /// Hints for the client.
        annotations: Box<Annotations>,
    }

    /// See [`Content::ToolUse`].
    pub struct ToolUse: meta {
        /// What its result will refer to.
        id: String,
        /// The tool's name.
        name: String,
        /// The arguments.
        input: JsonObject,
    }

    /// See [`Content::ToolResult`].
    pub struct ToolResult: meta {
        /// The id of the [`ToolUse`].
        tool_use_id: String,
        /// What the tool returned.
        content: Vec<Content>,
    } optional {
        /// The same as data.
        #[serde(deserialize_with = "even_null")]
        structured_content: Value,
        /// Whether the tool failed.
        is_error: bool,
    }
}

impl MediaContent {
    /// The bytes, or `None` if `data` is not base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.data).ok()
    }
}
