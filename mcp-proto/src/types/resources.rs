use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Annotations, CacheScope, Icon, Millis,
    lenient::{or_default, respelled},
};

paged! { ListResources = "resources/list" -> ListResourcesResult { resources: Resource } }
paged! {
    ListResourceTemplates = "resources/templates/list"
        -> ListResourceTemplatesResult { resource_templates: ResourceTemplate }
}
methods! { ReadResource = "resources/read" -> ReadResourceResult; }

wire! {
    /// `resources/read`: fetches a resource.
    pub struct ReadResource: meta {
        /// Which one.
        uri: String,
    }

    /// The result of [`ReadResource`].
    pub struct ReadResourceResult: meta {
        /// The resource, or its parts.
        #[serde(deserialize_with = "respelled")]
        contents: Vec<ResourceContents>,
    } decorative {
        /// How long it stays fresh.
        ttl_ms: Millis,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
    }

    /// Something that a client can read.
    pub struct Resource: meta {
        /// Where it is.
        uri: String,
        /// A short name.
        #[serde(default, deserialize_with = "or_default")]
        name: String,
    } decorative {
        /// A name for people.
        title: String,
        /// What it is, for a model.
        description: String,
        /// Its type.
        mime_type: String,
        /// Its size in bytes, before any base64.
        size: u64,
        /// Hints for the client.
        annotations: Box<Annotations>,
        /// Images for it.
        icons: Vec<Icon>,
    }

    /// A family of resources.
    pub struct ResourceTemplate: meta {
        /// Their URIs, as an RFC 6570 template.
        uri_template: String,
        /// A short name.
        #[serde(default, deserialize_with = "or_default")]
        name: String,
    } decorative {
        /// A name for people.
        title: String,
        /// What they are, for a model.
        description: String,
        /// Their type, if all have the same.
        mime_type: String,
        /// Hints for the client.
        annotations: Box<Annotations>,
        /// Images for them.
        icons: Vec<Icon>,
    }

    /// What a resource holds: either `text` or `blob`.
    pub struct ResourceContents: meta {
        /// The resource's URI.
        #[serde(default, deserialize_with = "or_default")]
        uri: String,
    } decorative {
        /// The contents' type.
        mime_type: String,
    } optional {
        /// The contents, if they are text.
        text: String,
        /// The contents in base64, if they are not text.
        blob: String,
    }
}

impl ResourceContents {
    /// Binary contents.
    pub fn from_bytes(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(uri).blob(BASE64_STANDARD.encode(bytes))
    }

    /// The contents of either kind, or `None` if there are none or `blob` is not base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &self.text {
            Some(text) => Some(text.clone().into_bytes()),
            None => BASE64_STANDARD.decode(self.blob.as_ref()?).ok(),
        }
    }
}
