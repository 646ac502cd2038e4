//! Which client a person signs in to, in the specification's order of preference.

use mcp_service::{
    Error,
    http::{HeaderMap, HeaderValue, header::CONTENT_TYPE},
};
use serde_json::json;
use url::{Host, Url};

use super::{
    ClientIdentity,
    flow::Flow,
    identity::{BASIC, NONE, POST},
    token::{TokenError, read_reply},
};
use crate::{crypto::Secret, issuer::Issuer, scopes::Scopes, store::SavedClient};

impl Flow {
    pub(super) async fn client_at(
        &self,
        issuer: &Issuer,
        redirect_uri: &str,
        scopes: &Scopes,
        earlier: Option<SavedClient>,
    ) -> Result<SavedClient, Error> {
        let takes_documents = issuer.metadata.is_true("client_id_metadata_document_supported");
        let earlier = earlier.filter(|client| client.redirect_uri.as_deref() == Some(redirect_uri));
        match (&self.oauth.identity, &self.oauth.document, earlier) {
            (Some(identity), ..) => Ok(identity.to_saved()),
            (_, Some(document), _) if takes_documents => {
                let is_valid = |url: Url| url.scheme() == "https" && url.path() != "/";
                match Url::parse(document).is_ok_and(is_valid) {
                    true => Ok(ClientIdentity::public(document).to_saved()),
                    false => Err("a metadata document's URL must be HTTPS, and have a path".into()),
                }
            }
            (_, _, Some(earlier)) => Ok(earlier),
            _ => self.register(issuer, redirect_uri, scopes).await.map_err(|error| {
                let remedy = "register a client there, and give its id";
                format!("this application could not register itself ({remedy}): {error}").into()
            }),
        }
    }

    async fn register(
        &self,
        issuer: &Issuer,
        redirect_uri: &str,
        scopes: &Scopes,
    ) -> Result<SavedClient, Error> {
        let endpoint = issuer.link("registration_endpoint")?;
        let method = [NONE, BASIC, POST].into_iter().find(|method| issuer.takes_proof(method));
        let mut request = json!({
            "client_name": self.oauth.name,
            "application_type": if is_on_the_web(redirect_uri) { "web" } else { "native" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method.unwrap_or(BASIC),
        });
        let send = async |request: String| {
            let kind = (CONTENT_TYPE, HeaderValue::from_static("application/json"));
            read_reply(&endpoint.post(&self.web, HeaderMap::from_iter([kind]), request).await?, [])
        };
        // Some issuers grant only scopes that were registered. Others refuse a resource's scopes here.
        let without_scopes = request.to_string();
        scopes.parameter().into_iter().for_each(|(name, scopes)| request[name] = scopes.into());
        let reply = match send(request.to_string()).await {
            Err(TokenError::Denied { .. }) if !scopes.is_empty() => send(without_scopes).await?,
            reply => reply?,
        };
        Ok(SavedClient {
            id: reply.text("client_id").ok_or("the reply has no `client_id`")?,
            secret: reply.text("client_secret").map(Secret),
            method: reply.text("token_endpoint_auth_method"),
            redirect_uri: Some(redirect_uri.into()),
        })
    }
}

fn is_on_the_web(redirect_uri: &str) -> bool {
    let is_remote =
        |url: &Url| matches!(url.host(), Some(Host::Domain(name)) if name != "localhost");
    Url::parse(redirect_uri).is_ok_and(|url| url.scheme() == "https" && is_remote(&url))
}
