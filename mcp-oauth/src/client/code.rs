//! The authorization code grant, with PKCE.

use std::time::Duration;

use mcp_service::{Error, TokenRequest, http::StatusCode};
use url::Url;

use super::{ClientIdentity, SignIn, discovery::Protection, flow::Flow, token::Issued};
use crate::{
    Credentials,
    crypto::Secret,
    issuer::Issuer,
    net::{quoted, within},
    scopes::Scopes,
    store::SavedClient,
};

const OFFLINE: &str = "offline_access";
/// How long to wait for a person when no client's limits say.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

impl Flow {
    pub(super) async fn sign_in(
        &self,
        sign_in: &SignIn,
        at: &Protection,
        scopes: &Scopes,
        earlier: Option<Credentials>,
        request: Option<&TokenRequest>,
    ) -> Result<(SavedClient, Issued), Error> {
        let metadata = &at.issuer.metadata;
        if !metadata.lists("code_challenge_methods_supported", "S256") {
            let issuer = quoted(at.issuer.name());
            return Err(format!("{issuer} does not list PKCE with S256, which MCP requires").into());
        }
        let page = at.issuer.link("authorization_endpoint")?;
        page.locate(&self.web).await?;

        // If the issuer has forgotten a client, it tells the person and not us. So a registration
        // whose tokens are dead gets one try.
        let refusal = request.and_then(TokenRequest::challenge).map(|challenge| challenge.status);
        if let (Some(dead), Some(StatusCode::UNAUTHORIZED)) = (&earlier, refusal) {
            self.forget(dead).await?;
        }
        // A client may ask only for the scopes that it registered with.
        let earlier = earlier.filter(|earlier| earlier.scopes.covers(scopes)).map(|it| it.client);
        let is_offline = metadata.lists("scopes_supported", OFFLINE) && !scopes.is_empty();
        let scopes = scopes.clone().with(is_offline.then_some(OFFLINE));
        let way_back = sign_in.prepare(earlier.as_ref().and_then(|c| c.redirect_uri.as_deref()))?;
        let redirect_uri = way_back.uri().to_owned();
        let client = self.client_at(&at.issuer, &redirect_uri, &scopes, earlier).await?;

        let (state, verifier) = (Secret::random()?, Secret::random()?);
        let mut url = page.url;
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("redirect_uri", &redirect_uri)
            .append_pair("state", &state.0)
            .append_pair("code_challenge", &verifier.challenge())
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &at.resource)
            .extend_pairs(scopes.parameter())
            // OpenID providers ignore `offline_access` without this.
            .extend_pairs(is_offline.then_some(("prompt", "consent")));

        let visit = way_back.visit(&self.web, url, &state);
        let reply = match request {
            Some(request) => request.wait_for_person(visit).await?,
            None => (within(&self.web, PATIENCE, visit).await)
                .ok_or_else(|| format!("nobody signed in within {PATIENCE:?}"))??,
        };
        let form = vec![
            ("grant_type", "authorization_code".into()),
            ("code", code_in(&reply, &state, &at.issuer)?),
            ("code_verifier", verifier.0),
            ("redirect_uri", redirect_uri),
        ];
        let identity = self.oauth.identity.clone().unwrap_or(ClientIdentity::from_saved(&client));
        Ok((client, identity.get_token(&self.web, at, form).await?))
    }
}

/// Until `state` and `iss` have been checked, not even an error in the reply can be believed.
fn code_in(reply: &Url, state: &Secret, issuer: &Issuer) -> Result<String, Error> {
    let get = |name| parameter(reply, name);
    if get("state").as_ref() != Some(&state.0) {
        return Err("the reply is not to this sign-in: its `state` differs".into());
    }
    let must_be_named = issuer.metadata.is_true("authorization_response_iss_parameter_supported");
    if get("iss").map_or(must_be_named, |named| named != issuer.name()) {
        let issuer = quoted(issuer.name());
        return Err(
            format!("the reply is not from {issuer}: its `iss` is missing or differs").into()
        );
    }
    if let Some(code) = get("error") {
        let said = get("error_description").map_or(code.clone(), |said| format!("{code}: {said}"));
        return Err(format!("the authorization server refused: {}", quoted(&said)).into());
    }
    Ok(get("code").ok_or("the reply has no `code`")?)
}

pub(super) fn parameter(url: &Url, wanted: &str) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
}
