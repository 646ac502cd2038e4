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

    /// Whether it says that it is part of a subscription, or of a call that [streams](crate::extension::Rule::streams).
    pub fn is_of_stream(&self) -> bool {
        self.tag() == Some(Key::SubscriptionId)
    }

    /// The entry of `_meta` by which it names the request that it belongs to, if it does.
    pub(crate) fn tag(&self) -> Option<Key> {
        let meta = self.params.get(Key::Meta.name())?;
        [Key::SubscriptionId, Key::RelatedRequest]
            .into_iter()
            .find(|key| meta.get(key.name()).is_some())
    }
}
