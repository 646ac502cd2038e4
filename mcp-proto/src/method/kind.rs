use std::hash::{Hash, Hasher};

use crate::{
    RpcError,
    rpc::{Key, Quoted},
};

/// A kind of item that an extension adds beside tools, prompts and resources.
#[derive(Debug)]
#[must_use]
pub struct Kind {
    list: &'static str,
    pub(crate) key: Key,
    topic: Option<&'static str>,
    not_found: Option<fn(&str) -> RpcError>,
}

impl Kind {
    /// Items that have a `name`. `list` is the member of a list's result that holds them.
    pub const fn by_name(list: &'static str) -> Self {
        Self { list, key: Key::Name, topic: None, not_found: None }
    }

    /// Items that have a `uri`.
    pub const fn by_uri(list: &'static str) -> Self {
        Self { key: Key::Uri, ..Self::by_name(list) }
    }

    /// Sets the [topic](super::Rule::topic) on which a server says that its list has changed.
    pub const fn topic(self, topic: &'static str) -> Self {
        Self { topic: Some(topic), ..self }
    }

    /// Sets the error for an item that is unknown or hidden. By default its code is -32602.
    pub const fn not_found(self, error: fn(&str) -> RpcError) -> Self {
        Self { not_found: Some(error), ..self }
    }

    /// The member of a list's result that holds the items. It tells kinds apart.
    pub const fn list(&self) -> &'static str {
        self.list
    }

    /// The member that names an item, in its definition and in a request.
    pub fn key(&self) -> &'static str {
        self.key.name()
    }

    /// Its [topic](Self::topic), if it has one.
    pub fn list_topic(&self) -> Option<&'static str> {
        self.topic
    }

    /// The error for a request that names an item which its caller does not have.
    pub fn error_for(&self, name: &str) -> RpcError {
        match self.not_found {
            Some(error) => error(name),
            None => RpcError::invalid_params(format!(
                "{} is not among the {}; list them to see what there is",
                Quoted(name),
                self.list
            )),
        }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.list.hash(state);
    }
}
