//! Uses each refresh token once, among all clients and processes.

use futures_channel::oneshot;
use mcp_service::Error;

use super::{
    discovery::Protection,
    flow::Flow,
    token::{Issued, TokenError},
};
use crate::Credentials;

impl Flow {
    /// Returns `None` if only a new grant will do.
    pub(super) async fn refresh(
        &self,
        protection: &Protection,
        stale: &Credentials,
    ) -> Result<Option<Credentials>, Error> {
        // Using a refresh token may end it, so its successor must be saved even if the caller goes.
        let (sender, receiver) = oneshot::channel();
        let (flow, protection, stale) = (self.clone(), protection.clone(), stale.clone());
        self.web.runtime().spawn(Box::pin(async move {
            _ = sender.send(flow.refresh_in_turn(&protection, &stale).await);
        }));
        receiver.await.map_err(|_| "the runtime has stopped")?
    }

    async fn refresh_in_turn(
        &self,
        protection: &Protection,
        stale: &Credentials,
    ) -> Result<Option<Credentials>, Error> {
        let _turn = self.take_turn().await?;
        let saved = match self.saved_for(protection).await? {
            Some(saved) if saved.access_token == stale.access_token => saved,
            newer => return Ok(newer),
        };
        let Some(token) = &saved.refresh_token else { return Ok(None) };
        let form = vec![("grant_type", "refresh_token".into()), ("refresh_token", token.0.clone())];
        match self.identity_of(&saved).get_token(&self.web, protection, form).await {
            Ok(Issued { access_token, refresh_token, renew_at, .. }) => {
                let refresh_token = refresh_token.or(saved.refresh_token);
                self.save(Credentials { access_token, refresh_token, renew_at, ..saved })
                    .await
                    .map(Some)
            }
            Err(TokenError::Denied { code, .. }) if code == "invalid_client" => {
                self.forget(&saved).await.map(|()| None)
            }
            Err(TokenError::Denied { .. }) => {
                self.save(Credentials { refresh_token: None, ..saved }).await.map(|_| None)
            }
            Err(error) => Err(error.into()),
        }
    }
}
