use std::{fmt, future::ready, sync::Arc};

use mcp_proto::{
    Json, JsonObject, Method, RpcError,
    extension::{Kind, Spec},
    http::Mirrors,
};
use serde::Serialize;

use super::{
    Replying,
    handler::{MethodHandler, erase},
    policy::{Policy, guarded},
};
use crate::{BuildError, Context, Error, future::guard};

/// An item of an extension's own [`Kind`], and the handlers of the methods that name it.
///
/// A server lists it, and keeps it from those who may not have it, just as it does a tool.
#[must_use]
pub struct ExtensionItem {
    pub(super) kind: &'static Kind,
    pub(super) name: String,
    pub(super) definition: Json,
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(super) mirrors: Arc<Mirrors>,
    methods: Vec<(&'static str, MethodHandler)>,
    on_removed: Vec<Box<dyn Fn() + Send + Sync>>,
    pub(super) policy: Policy,
    mistake: Option<String>,
}

guarded!(ExtensionItem);

impl ExtensionItem {
    /// An item that is listed as `definition`, which has its name or its URI.
    pub fn new(kind: &'static Kind, definition: &impl Serialize) -> Self {
        let item = Self {
            kind,
            name: String::new(),
            definition: Json::default(),
            mirrors: Arc::default(),
            methods: Vec::new(),
            on_removed: Vec::new(),
            policy: Policy::default(),
            mistake: None,
        };
        match Json::new(definition) {
            Ok(definition) => item.defined(definition),
            Err(error) => Self { mistake: Some(error.to_string()), ..item },
        }
    }

    /// Handles the requests that name this item, of a method that [uses](crate::extension::Rule::uses)
    /// its kind.
    pub fn method<M, F, Fut>(mut self, handler: F) -> Self
    where
        M: Method,
        F: Fn(Context, M) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<M::Result, Error>> + Send + 'static,
    {
        self.methods.retain(|(name, _)| *name != M::NAME);
        self.methods.push((M::NAME, erase(handler)));
        self
    }

    /// Is told when the item has been removed from its server or replaced, as for ending its streams.
    /// The callback should not block.
    pub fn on_removed(mut self, callback: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_removed.push(Box::new(callback));
        self
    }

    pub(super) fn removed(&self) {
        for callback in &self.on_removed {
            guard("a callback", callback);
        }
    }

    /// Fails if it is malformed, or none of the server's `extensions` has its kind and its methods.
    pub(super) fn check(&self, extensions: &[&Spec]) -> Result<(), BuildError> {
        let fail = |why: &str| {
            Err(BuildError(format!("{} item {:?}: {why}", self.kind.list(), self.name)))
        };
        let rules = || extensions.iter().flat_map(|spec| spec.rules());
        let is_used_by = |name| rules().any(|it| it.name() == name && it.used() == Some(self.kind));
        if let Some(why) = &self.mistake {
            return fail(why);
        }
        if rules().all(|rule| rule.listed().or(rule.used()) != Some(self.kind)) {
            return fail("add the extension that has this kind of item");
        }
        match self.methods.iter().find(|(name, _)| !is_used_by(*name)) {
            Some((name, _)) => fail(&format!("no rule says that {name:?} uses this kind of item")),
            None => Ok(()),
        }
    }

    pub(super) fn handle(&self, cx: Context) -> Replying {
        let method = cx.served().method();
        match self.methods.iter().find(|(name, _)| *name == method) {
            Some((_, handler)) => handler(cx),
            None => Box::pin(ready(Err(RpcError::method_not_found(method).into()))),
        }
    }

    fn defined(mut self, definition: Json) -> Self {
        let key = self.kind.key();
        match definition.get(key).map(|name| name.parse()) {
            Some(Ok(name)) => self.name = name,
            _ => self.mistake = Some(format!("its definition needs a `{key}` that is a string")),
        }
        let schema = definition.get("inputSchema").and_then(|it| it.parse::<JsonObject>().ok());
        match Mirrors::of(&schema.unwrap_or_default()) {
            Ok(mirrors) => self.mirrors = mirrors.into(),
            Err(why) => self.mistake = Some(why.to_string()),
        }
        Self { definition, ..self }
    }
}

impl fmt::Debug for ExtensionItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExtensionItem").field(&self.definition).finish()
    }
}
