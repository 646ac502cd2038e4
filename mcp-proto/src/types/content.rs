use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{
    Annotations, Resource, ResourceContents,
    lenient::{even_null, respelled},
};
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
    /// A block that this library cannot read, whole: its type is unknown, or it lacks a member.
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
        deserializer.deserialize_any(BlockVisitor)
    }
}

struct BlockVisitor;

impl<'de> de::Visitor<'de> for BlockVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content::text(text))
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

        let (mut kind, mut text, mut others) = (None, None::<Value>, Vec::new());
        while let Some(key) = members.next_key()? {
            match key {
                Key::Type => kind = Some(members.next_value()?),
                Key::Text => text = Some(members.next_value()?),
                Key::Other(key) => others.push((key, members.next_value()?)),
            }
        }
        let kind = match (kind, &text) {
            (Some(Kind::Other(kind)), _) => kind,
            (Some(Kind::Text), _) | (None, Some(_)) => {
                // A JavaScript tool that returns a number or an object puts it here as it is.
                text = text.filter(|text| !text.is_null());
                text =
                    text.map(|text| if text.is_string() { text } else { text.to_string().into() });
                if others.is_empty()
                    && let Some(Value::String(text)) = text
                {
                    return Ok(Content::text(text));
                }
                "text".into()
            }
            (None, None) => return Ok(Content::Unknown(others.into_iter().collect())),
        };
        let members = text.map(|text| ("text".to_owned(), text)).into_iter().chain(others);
        Content::of_kind(kind, members.collect()).map_err(de::Error::custom)
    }
}

impl Content {
    fn of_kind(kind: String, mut members: JsonObject) -> serde_json::Result<Self> {
        let known = match &*kind {
            // Uses and results must pair up, so one that is malformed fails its message.
            "tool_use" => return ToolUse::deserialize(members).map(Self::ToolUse),
            "tool_result" => return Box::deserialize(members).map(Self::ToolResult),
            "text" => TextContent::deserialize(&members).map(Self::Text).ok(),
            "image" => MediaContent::deserialize(&members).map(Self::Image).ok(),
            "audio" => MediaContent::deserialize(&members).map(Self::Audio).ok(),
            "resource_link" => Box::deserialize(&members).map(Self::ResourceLink).ok(),
            "resource" => Box::deserialize(&members).map(Self::Resource).ok(),
            _ => None,
        };
        Ok(known.unwrap_or_else(|| {
            members.shift_insert(0, "type".into(), kind.into());
            Self::Unknown(members)
        }))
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
    } decorative {
        /// Hints for the client.
        annotations: Box<Annotations>,
    }

    /// See [`Content::Image`] and [`Content::Audio`].
    pub struct MediaContent: meta {
        /// The bytes, in base64.
        data: String,
        /// Their type.
        mime_type: String,
    } decorative {
        /// Hints for the client.
        annotations: Box<Annotations>,
    }

    /// See [`Content::Resource`].
    pub struct EmbeddedResource: meta {
        /// The contents.
        resource: ResourceContents,
    } decorative {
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
        #[serde(deserialize_with = "respelled")]
        is_error: bool,
    }
}

impl MediaContent {
    /// The bytes, or `None` if `data` is not base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.data).ok()
    }
}
