//! Signing in and out on request.

use mcp_service::{
    Error,
    http::{
        HeaderMap, HeaderValue,
        header::{ACCEPT, CONTENT_TYPE},
    },
};

use super::{challenge::Bearer, flow::Flow};
use crate::{Credentials, issuer::Issuer, net::Reach};

impl Flow {
    pub(super) async fn login(&self, mut headers: HeaderMap) -> Result<(), Error> {
        // Only a refusal is sure to say where the metadata is.
        headers.extend([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        ]);
        let ping = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#;
        let response = self.server.post(&self.web, headers, ping.into()).await?;
        let bearer = Bearer::parse(response.headers());
        let protection = self.discover(bearer.resource_metadata.clone()).await;
        let protection = protection.map_err(|error| match response.status().as_u16() {
            401 | 403 => error,
            _ => format!("the server did not ask for a token, and may need none: {error}").into(),
        })?;
        let old = self.saved_for(&protection).await?;
        let new =
            self.grant(&protection, self.scopes_for(&bearer, &protection), None, None).await?;
        // Revoking a token may end all that its client has, the new one too.
        if let Some(old) = old.filter(|old| old.client.id != new.client.id) {
            self.revoke(&old).await;
        }
        Ok(())
    }

    pub(super) async fn logout(&self) -> Result<bool, Error> {
        let turn = self.take_turn().await?;
        let mut all = self.saved().await?;
        all.retain(|saved| self.check_resource(&saved.resource).is_ok());
        for saved in &all {
            self.forget(saved).await?;
        }
        drop(turn);
        for saved in &all {
            self.revoke(saved).await;
        }
        Ok(!all.is_empty())
    }

    async fn revoke(&self, saved: &Credentials) {
        let revoking = async {
            let reach = self.server.locate(&self.web).await?.reach;
            let from = if saved.is_issuer_trusted { Reach::Loopback } else { reach };
            let issuer =
                Issuer::discover(&self.web, &saved.issuer, from, "revocation_endpoint").await?;
            let token = saved.refresh_token.as_ref().unwrap_or(&saved.access_token);
            self.identity_of(saved).revoke(&self.web, &issuer, token).await
        };
        if let Err(error) = revoking.await {
            tracing::warn!("a token is forgotten, but could not be revoked: {error}");
        }
    }
}
