use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::Json;

wire! {
    /// A result that says only that the request succeeded.
    #[derive(Default)]
    pub struct EmptyResult: meta {}

    /// An image that stands for a tool, a resource, a prompt or an implementation.
    pub struct Icon {
        /// An HTTPS or `data:` URI. It comes from the peer, so check it before fetching it.
        src: String,
    } decorative {
        /// The image's type.
        mime_type: String,
        /// Sizes such as `48x48`, or `any`.
        sizes: Vec<String>,
        /// The background that it is drawn for.
        theme: Theme,
    }

    /// Hints on how to use or show some content.
    #[derive(Default)]
    pub struct Annotations {} decorative {
        /// Who it is meant for.
        audience: Vec<Role>,
        /// From 0, optional, to 1, required.
        priority: f64,
        /// When it last changed, in ISO 8601.
        last_modified: String,
    }

    /// A modern server's interim result: it needs answers before it can go on.
    ///
    /// Sessions send and follow these by themselves.
    #[derive(Default)]
    pub struct InputRequiredResult: meta {} optional {
        /// The questions: an object of [`InputRequest`]s by key.
        input_requests: Json,
        /// Opaque state for the retry to carry.
        request_state: String,
    }

    /// A question inside an [`InputRequiredResult`] or a task.
    pub struct InputRequest {
        /// The question's method.
        method: String,
    } optional {
        /// Its parameters.
        params: Json,
    }
}

open_enum! {
    /// A party to a conversation.
    pub enum Role {
        /// The person.
        User,
        /// The model.
        Assistant,
    }

    /// The background of a user interface.
    pub enum Theme {
        /// A light one.
        Light,
        /// A dark one.
        Dark,
    }

    /// Who may share a cached result.
    pub enum CacheScope {
        /// Anyone: it is the same for all callers.
        Public,
        /// Only callers with the same authorization.
        Private,
    }
}

/// A duration in whole milliseconds. A negative one reads as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Hash)]
pub struct Millis(pub u64);

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        // JavaScript peers lose precision beyond this.
        Self(duration.as_millis().min((1 << 53) - 1) as u64)
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

impl<'de> Deserialize<'de> for Millis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(f64::deserialize(deserializer)? as u64))
    }
}
