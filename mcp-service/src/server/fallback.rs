use std::sync::Arc;

use mcp_proto::{Notification, Target, http::Mirrors};

use super::{Replying, WeakServer};
use crate::{
    BoxFuture, Context, Error,
    item::{Definition, Item, ItemKind},
};

/// Takes the calls that a server has nothing of its own for. Only a gateway does, but as a trait it
/// keeps the client's code out of a server that has none.
pub(crate) trait Fallback: Send + Sync {
    /// Is told of each server that it has become part of.
    fn mounted(&self, server: WeakServer);

    /// All that the caller has of a kind.
    fn list(
        self: Arc<Self>,
        cx: Context,
        kind: ItemKind,
    ) -> BoxFuture<'static, Result<Vec<Definition>, Error>>;

    /// The item that a call has `named`, as a list would show it to a filter.
    fn item(self: Arc<Self>, cx: Context, named: Item) -> BoxFuture<'static, Result<Item, Error>>;

    fn handle(self: Arc<Self>, cx: Context) -> Replying;

    /// The arguments that an item's calls repeat in headers, as it was last listed.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    fn mirrors(&self, target: &Target<'_>) -> Option<Arc<Mirrors>>;

    /// Is told of a notification from the session at this address.
    fn hear(&self, session: usize, notification: &Notification);
}
