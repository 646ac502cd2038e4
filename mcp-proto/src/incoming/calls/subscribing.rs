//! A subscription needs the same permission as a read. So the application is given a read of each
//! resource, and the subscription opens once those have gone through.

use std::{collections::BTreeSet, mem, sync::Arc, vec};

use crate::{
    CallId, Json, Method,
    collections::Set,
    incoming::Inbound,
    method::Rule,
    rpc::{Body, Key},
    types::{ReadResource, Subscribe, SubscriptionFilter},
};

/// A `resources/subscribe` or a `subscriptions/listen` whose resources are being read, one by one.
#[derive(Debug)]
pub(crate) struct Opening {
    pub(crate) request: Arc<Inbound>,
    /// Its resources are those that could be read so far.
    pub(crate) filter: SubscriptionFilter,
    unread: vec::IntoIter<String>,
}

impl Opening {
    pub(crate) fn new(request: Arc<Inbound>, mut filter: SubscriptionFilter) -> Box<Self> {
        let mut unread = filter.resource_subscriptions.as_mut().map(mem::take).unwrap_or_default();
        let mut seen = Set::default();
        unread.retain(|uri| seen.insert(uri.clone()));
        Box::new(Self { request, filter, unread: unread.into_iter() })
    }

    /// The read of its next resource. That has the subscription's address, so whatever cancels or
    /// refuses the read does the same to the subscription.
    pub(crate) fn next_read(&mut self) -> Option<Arc<Inbound>> {
        let uri = self.unread.next()?;
        Some(Arc::new(Inbound {
            method: ReadResource::NAME.into(),
            rule: Rule::READ,
            params: Body::new(Json::object(|params| params.text(Key::Uri.name(), &uri))),
            subscription: Some(self.request.clone()),
            ..(*self.request).clone()
        }))
    }
}

/// The reads for `resources/subscribe` that no `resources/unsubscribe` has overtaken.
///
/// `None` is never stored: it sorts first, and so marks where a URI's calls begin.
#[derive(Debug, Default)]
pub(super) struct Wanted(BTreeSet<(String, Option<CallId>)>);

impl Wanted {
    pub(super) fn insert(&mut self, read: &Inbound, call: CallId) {
        self.0.extend(key(read, call));
    }

    /// Returns whether its subscription is still wanted.
    pub(super) fn remove(&mut self, read: &Inbound, call: CallId) -> bool {
        key(read, call).is_none_or(|key| self.0.remove(&key))
    }

    pub(super) fn unsubscribe(&mut self, uri: &str) {
        let of_uri = self.0.range((uri.to_owned(), None)..).take_while(|(of, _)| of == uri);
        for key in Vec::from_iter(of_uri.cloned()) {
            self.0.remove(&key);
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn key(read: &Inbound, call: CallId) -> Option<(String, Option<CallId>)> {
    let subscribe = read.subscription.as_ref().filter(|it| it.method == Subscribe::NAME)?;
    Some((subscribe.target()?.into(), Some(call)))
}
