//! Requests to an authorization server's endpoints, and its replies.

use mcp_service::{
    Error, Token, Web,
    http::{
        HeaderMap, HeaderValue, Response,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
};
use url::form_urlencoded::{self, Serializer};

use super::{ClientIdentity, discovery::Protection};
use crate::{
    crypto::Secret,
    document::Document,
    issuer::Issuer,
    net::{Link, quoted},
    scopes::Scopes,
};

/// A token is renewed when a tenth of its life is left, or this many seconds if that is less.
const MAX_MARGIN: u64 = 60;
/// These cannot be sent as bearer tokens. Any other type is a provider's own word for one.
const BOUND_TYPES: [&str; 4] = ["dpop", "mac", "n_a", "pop"];
const FORM: &str = "application/x-www-form-urlencoded";
const SECRET_FIELDS: [&str; 7] = [
    "assertion",
    "client_assertion",
    "code",
    "code_verifier",
    "refresh_token",
    "subject_token",
    "token",
];

pub(super) type Form = Vec<(&'static str, String)>;

pub(super) struct Issued {
    pub(super) access_token: Secret,
    pub(super) refresh_token: Option<Secret>,
    pub(super) renew_at: Option<u64>,
    pub(super) granted: Option<Scopes>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TokenError {
    /// The same request would be refused again.
    #[error("the authorization server refused: {said}")]
    Denied { code: String, said: String },
    #[error("{0}")]
    Failed(Error),
}

impl From<Error> for TokenError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl ClientIdentity {
    pub(super) async fn get_token(
        &self,
        web: &Web,
        at: &Protection,
        mut form: Form,
    ) -> Result<Issued, TokenError> {
        let endpoint = at.issuer.link("token_endpoint")?;
        form.push(("resource", at.resource.clone()));
        let asked_at = web.runtime().now().unix.as_secs();
        let reply = self.post(web, &endpoint, Some(&at.issuer), form).await?;

        let kind = reply.text("token_type").unwrap_or_default();
        if BOUND_TYPES.iter().any(|bound| bound.eq_ignore_ascii_case(kind.trim())) {
            let why = format!(
                "the authorization server gave a {} token, not a bearer token",
                quoted(&kind)
            );
            return Err(Error::from(why).into());
        }
        let token = reply.text("access_token");
        let token =
            token.ok_or(Error::from("the authorization server's reply has no `access_token`"))?;
        Token::bearer(&token)?;
        let lifetime = reply.number("expires_in").filter(|seconds| *seconds >= 1.0);
        let useful = lifetime.map(|seconds| seconds as u64).map(|s| s - (s / 10).min(MAX_MARGIN));
        Ok(Issued {
            access_token: Secret(token),
            refresh_token: reply.text("refresh_token").map(Secret),
            granted: Some(Scopes::of(reply.words("scope"))).filter(|scopes| !scopes.is_empty()),
            renew_at: useful.map(|seconds| asked_at.saturating_add(seconds)),
        })
    }

    pub(super) async fn revoke(
        &self,
        web: &Web,
        issuer: &Issuer,
        token: &Secret,
    ) -> Result<(), Error> {
        if issuer.metadata.text("revocation_endpoint").is_some() {
            let endpoint = issuer.link("revocation_endpoint")?;
            self.post(web, &endpoint, Some(issuer), vec![("token", token.0.clone())]).await?;
        }
        Ok(())
    }

    pub(super) async fn post(
        &self,
        web: &Web,
        endpoint: &Link,
        issuer: Option<&Issuer>,
        mut form: Form,
    ) -> Result<Document, TokenError> {
        let proof = self.prove(&mut form, endpoint, issuer, web.runtime().now().unix)?;
        let kind = HeaderValue::from_static(FORM);
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, kind)]);
        headers.extend(proof.map(|proof| (AUTHORIZATION, proof)));
        let body = Serializer::new(String::new()).extend_pairs(&form).finish();
        let response = endpoint.post(web, headers, body).await?;

        let secrets = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        let secrets = secrets.map(|(_, secret)| secret).chain(self.shared_secret().map(|s| &s.0));
        read_reply(&response, secrets)
    }
}

/// `secrets` were in the request, and an error may quote them.
pub(super) fn read_reply<'a>(
    response: &Response<Vec<u8>>,
    secrets: impl IntoIterator<Item = &'a String>,
) -> Result<Document, TokenError> {
    let (status, body) = (response.status(), response.body());
    // Servers from the days of OAuth 1 answer with a form, under any content type.
    let form = || Document(form_urlencoded::parse(body.trim_ascii()).collect());
    let reply = Document::parse(body).ok().or_else(|| (!body.contains(&b'<')).then(form));
    let reply = reply.unwrap_or_default();
    // Some servers send errors with status 200, and some put an object in `error`.
    let inner = Document(reply.0["error"].clone());
    let code = reply.0["error"].as_str().filter(|code| !code.is_empty()).map(str::to_owned);
    let explanation = ["error_description", "message", "detail"].map(|name| reply.text(name));
    let explanation = explanation.into_iter().flatten().next().or(inner.text("message"));
    if code.is_none() && !inner.has("message") && status.is_success() {
        return Ok(reply);
    }

    let said = code.clone().unwrap_or(status.to_string());
    let said = explanation.map_or(said.clone(), |explanation| format!("{said}: {explanation}"));
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    let said = quoted(&secrets.fold(said, |said, secret| said.replace(secret, "[secret]")));
    let is_denied = match code.as_deref() {
        Some("server_error" | "temporarily_unavailable") => false,
        Some(_) => !matches!(status.as_u16(), 408 | 429 | 500..),
        None => matches!(status.as_u16(), 400 | 401),
    };
    if is_denied {
        return Err(TokenError::Denied { code: code.unwrap_or_default(), said });
    }
    Err(Error::from(format!("the authorization server failed: {said}")).into())
}
