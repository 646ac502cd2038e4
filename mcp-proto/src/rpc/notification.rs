use std::borrow::Cow;

use super::Key;
use crate::{Json, Notify};

/// A notification whose parameters are still JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub(crate) method: Cow<'static, str>,
    pub(crate) params: Json,
}

impl Notification {
    /// A notification of a known type.
    pub fn new<N: Notify>(params: &N) -> Result<Self, serde_json::Error> {
        Ok(Self::raw(N::NAME, Json::new(params)?))
    }

    /// Any notification. `params` must be an object.
    pub fn raw(method: impl Into<Cow<'static, str>>, params: impl Into<Json>) -> Self {
        Self { method: method.into(), params: params.into() }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters.
    pub fn params(&self) -> &Json {
        &self.params
    }

    /// The parameters as an `N`, if this is a well-formed `N`.
    pub fn parse<N: Notify>(&self) -> Option<N> {
        (self.method == N::NAME).then(|| self.params.parse().ok())?
    }

    /// Whether it names the request that it belongs to.
    pub(crate) fn is_tagged(&self) -> bool {
        let meta = self.params.get(Key::Meta.name());
        meta.is_some_and(|meta| meta.get(Key::SubscriptionId.name()).is_some())
    }
}
