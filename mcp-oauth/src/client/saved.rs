//! The store, from async code.

use futures_channel::oneshot;
use mcp_service::Error;

use super::{discovery::Protection, flow::Flow};
use crate::{CredentialStore, Credentials, crypto::Secret, net::is_same};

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

    pub(super) async fn saved_for_server(&self) -> Result<Option<Credentials>, Error> {
        let key = self.server_key();
        Ok(self.saved().await?.into_iter().find(|saved| saved.server == key))
    }

    /// A query may tell servers apart, and may be a secret.
    pub(super) fn server_key(&self) -> String {
        let digest = self.server.url.query().map(|query| Secret(query.into()).challenge());
        digest.map_or(self.server.name(), |digest| format!("{}?{digest}", self.server.name()))
    }

    /// Held while tokens are replaced, so that a refresh cannot undo a sign-in or a sign-out.
    pub(super) async fn take_turn(&self) -> Result<impl Send, Error> {
        let in_process = self.oauth.changing.lock().await;
        Ok((self.with_store(|store| store.lock()).await?, in_process))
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

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn CredentialStore) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, (sender, receiver)) = (self.oauth.store.clone(), oneshot::channel());
        self.web.runtime().spawn_blocking(Box::new(move || _ = sender.send(work(&*store))));
        receiver.await.map_err(|_| "the credential store panicked")?
    }
}
