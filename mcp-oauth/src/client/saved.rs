//! The store, from async code.

use futures_channel::oneshot;
use mcp_service::Error;

use super::{discovery::Protection, flow::Flow};
use crate::{CredentialStore, Credentials, net::is_same};

impl Flow {
    /// Leaves out what belongs to another client or issuer than the application has named.
    pub(super) async fn saved(&self) -> Result<Vec<Credentials>, Error> {
        let mut all = self.with_store(|store| store.list()).await?;
        all.retain(|saved| {
            self.oauth.identity.as_ref().is_none_or(|ours| ours.id == saved.client.id)
                && self.oauth.issuer.as_ref().is_none_or(|ours| is_same(ours, &saved.issuer))
        });
        Ok(all)
    }

    pub(super) async fn saved_for(&self, at: &Protection) -> Result<Option<Credentials>, Error> {
        Ok(self
            .saved()
            .await?
            .into_iter()
            .find(|saved| saved.is_for(at.issuer.name(), &at.resource)))
    }

    /// Drops what the server had from an earlier issuer, so that no server can fill the store.
    pub(super) async fn save(&self, new: Credentials) -> Result<Credentials, Error> {
        self.with_store(move |store| {
            store.put(new.clone())?;
            for old in store.list()? {
                if old.server == new.server && !old.is_for(&new.issuer, &new.resource) {
                    store.remove(&old.issuer, &old.resource)?;
                }
            }
            Ok(new)
        })
        .await
    }

    pub(super) async fn forget(&self, saved: &Credentials) -> Result<(), Error> {
        let Credentials { issuer, resource, .. } = saved.clone();
        self.with_store(move |store| store.remove(&issuer, &resource)).await
    }

    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn CredentialStore) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, (sender, receiver)) = (self.oauth.store.clone(), oneshot::channel());
        self.web.runtime().spawn_blocking(Box::new(move || _ = sender.send(work(&*store))));
        receiver.await.map_err(|_| "the credential store panicked")?
    }
}
