//! The `params` or `result` of a message, with the members that the session reads already found.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use super::RequestId;
use crate::json::{Json, Malformed, Scanner, Span, unquote};

#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    json: Json,
    index: Index,
}

impl Body {
    /// Anything but an object has no members.
    pub(crate) fn new(json: Json) -> Self {
        let mut index = Index::default();
        let _ = index.scan(&mut json.scanner());
        Self { json, index }
    }

    /// `index` must have been made by a scan of `json`'s own buffer.
    pub(crate) fn indexed(json: Json, index: Index) -> Self {
        Self { json, index }
    }

    pub(crate) fn json(&self) -> &Json {
        &self.json
    }

    pub(crate) fn into_json(self) -> Json {
        self.json
    }

    /// The member's JSON, even if it is null.
    #[inline]
    pub(crate) fn raw_or_null(&self, key: Key) -> Option<&str> {
        let span = self.index.members[key as usize];
        (!span.is_empty()).then(|| span.of(self.json.buffer()))
    }

    /// The member's JSON. Peers write null for what they mean to leave out, so null is absent.
    #[inline]
    pub(crate) fn raw(&self, key: Key) -> Option<&str> {
        self.raw_or_null(key).filter(|json| *json != "null")
    }

    #[inline]
    pub(crate) fn has(&self, key: Key) -> bool {
        self.raw(key).is_some()
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<Json> {
        self.has(key).then(|| self.json.clone().at(self.index.members[key as usize]))
    }

    #[inline]
    pub(crate) fn text(&self, key: Key) -> Option<Cow<'_, str>> {
        let json = self.raw_or_null(key)?;
        if self.index.escaped & (1 << key as u32) != 0 {
            return unquote(json);
        }
        json.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed)
    }

    pub(crate) fn id(&self, key: Key) -> Option<RequestId> {
        RequestId::from_json(self.raw(key)?)
    }

    /// The member as a `T`, or a sentence on why it is not one.
    #[inline]
    pub(crate) fn parse<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>, String> {
        let Some(json) = self.get(key) else { return Ok(None) };
        json.parse().map(Some).map_err(|error| format!("`{}` is malformed: {error}", key.name()))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    members: [Span; Key::COUNT],
    /// A bit for each member that may have an escape in it.
    escaped: u32,
}

impl Index {
    pub(crate) fn scan(&mut self, scanner: &mut Scanner<'_>) -> Result<Span, Malformed> {
        *self = Self::default();
        if scanner.peek() != Some(b'{') {
            return scanner.value();
        }
        scanner.object(|scanner, name| {
            let key = Key::member(name);
            let span = match key {
                Some(Key::Meta) => self.scan_meta(scanner)?,
                _ => scanner.value()?,
            };
            self.note(key, span, scanner);
            Ok(())
        })
    }

    fn scan_meta(&mut self, scanner: &mut Scanner<'_>) -> Result<Span, Malformed> {
        // Of two members with one name the last counts, whole, as it does in serde_json.
        self.members[Key::Meta as usize..].fill(Span::default());
        if scanner.peek() != Some(b'{') {
            return scanner.value();
        }
        scanner.object(|scanner, name| {
            self.note(Key::meta_member(name), scanner.value()?, scanner);
            Ok(())
        })
    }

    fn note(&mut self, key: Option<Key>, span: Span, scanner: &Scanner<'_>) {
        if let Some(key) = key {
            self.escaped |= u32::from(scanner.met_escape_in(span)) << key as u32;
            self.members[key as usize] = span;
        }
    }
}

impl Key {
    /// Whether only a session writes this entry of a result's `_meta`.
    pub(crate) fn is_stamped(name: &str) -> bool {
        let key = Self::meta_member(name);
        matches!(key, Some(Self::ServerInfo | Self::RelatedTask | Self::SubscriptionId))
    }
}

macro_rules! keys {
    ($($key:ident = $name:literal,)* ; $($meta_key:ident = $meta_name:literal,)*) => {
        /// A member of a body, or of its `_meta`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Key {
            $($key,)*
            $($meta_key,)*
        }

        impl Key {
            const COUNT: usize = [$($name,)* $($meta_name,)*].len();

            pub(crate) const fn name(self) -> &'static str {
                [$($name,)* $($meta_name,)*][self as usize]
            }

            #[inline]
            fn member(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$key),)*
                    _ => None,
                }
            }

            pub(crate) fn meta_member(name: &str) -> Option<Self> {
                match name {
                    $($meta_name => Some(Self::$meta_key),)*
                    _ => None,
                }
            }
        }
    };
}

keys! {
    Name = "name",
    Uri = "uri",
    Arguments = "arguments",
    Task = "task",
    TaskId = "taskId",
    RequestState = "requestState",
    InputResponses = "inputResponses",
    ResultType = "resultType",
    Meta = "_meta",
    ;
    ProgressToken = "progressToken",
    Revision = "io.modelcontextprotocol/protocolVersion",
    ClientCapabilities = "io.modelcontextprotocol/clientCapabilities",
    ClientInfo = "io.modelcontextprotocol/clientInfo",
    ServerInfo = "io.modelcontextprotocol/serverInfo",
    LogLevel = "io.modelcontextprotocol/logLevel",
    SubscriptionId = "io.modelcontextprotocol/subscriptionId",
    // Our own. The specification keeps `subscriptionId` for streams, and has nothing for other calls.
    RelatedRequest = "relatedRequestId",
    RelatedTask = "io.modelcontextprotocol/related-task",
}
