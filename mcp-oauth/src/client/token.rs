//! Requests to an authorization server's endpoints, and its replies.

use mcp_service::{
    Error, JsonObject, Token, Web,
    http::{
        HeaderMap, HeaderValue, Response,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
};
use serde_json::Value;
use url::form_urlencoded::Serializer;

use super::{ClientIdentity, discovery::Protection};
use crate::{
    crypto::Secret,
    issuer::Issuer,
    net::{Link, quoted},
    scopes::Scopes,
};

/// A token is renewed when a tenth of its life is left, or this many seconds if that is less.
const MAX_MARGIN: u64 = 60;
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
        let endpoint = at.issuer.link("token endpoint", &at.issuer.metadata.token_endpoint)?;
        form.push(("resource", at.resource.clone()));
        let asked_at = web.runtime().now().unix.as_secs();
        let reply = self.post(web, &endpoint, Some(&at.issuer), form).await?;

        let is_bearer = reply.text("token_type").is_none_or(|t| t.eq_ignore_ascii_case("bearer"));
        let token = reply.text("access_token").filter(|_| is_bearer);
        let token = token.ok_or(Error::from("the authorization server gave no bearer token"))?;
        Token::bearer(&token)?;
        let lifetime = reply.0.get("expires_in").and_then(|seconds| {
            seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok()).filter(|s| *s >= 1.0)
        });
        let useful = lifetime.map(|seconds| seconds as u64).map(|s| s - (s / 10).min(MAX_MARGIN));
        Ok(Issued {
            access_token: Secret(token),
            refresh_token: reply.text("refresh_token").map(Secret),
            granted: reply.text("scope").map(|scope| Scopes::of([scope])),
            renew_at: useful.map(|seconds| asked_at.saturating_add(seconds)),
        })
    }

    pub(super) async fn revoke(
        &self,
        web: &Web,
        issuer: &Issuer,
        token: &Secret,
    ) -> Result<(), Error> {
        if let url @ Some(_) = &issuer.metadata.revocation_endpoint {
            let endpoint = issuer.link("revocation endpoint", url)?;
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
    ) -> Result<Reply, TokenError> {
        let proof = self.prove(&mut form, endpoint, issuer, web.runtime().now().unix)?;
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, kind)]);
        headers.extend(proof.map(|proof| (AUTHORIZATION, proof)));
        let body = Serializer::new(String::new()).extend_pairs(&form).finish();
        let response = endpoint.post(web, headers, body).await?;

        let secrets = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        let secrets = secrets.map(|(_, secret)| secret).chain(self.shared_secret().map(|s| &s.0));
        Reply::read(&response, secrets)
    }
}

pub(super) struct Reply(JsonObject);

impl Reply {
    /// `secrets` were in the request, and an error may quote them.
    pub(super) fn read<'a>(
        response: &Response<Vec<u8>>,
        secrets: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self, TokenError> {
        let reply = Self(serde_json::from_slice(response.body()).unwrap_or_default());
        let status = response.status();
        // Some servers send errors with status 200.
        let Some(code) = reply.text("error") else {
            return match status.as_u16() {
                200..300 => Ok(reply),
                400 | 401 => {
                    Err(TokenError::Denied { code: String::new(), said: status.to_string() })
                }
                _ => Err(Error::from(format!("the authorization server answered {status}")).into()),
            };
        };
        let said = reply.text("error_description").map_or(code.clone(), |s| format!("{code}: {s}"));
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        let said = quoted(&secrets.fold(said, |said, secret| said.replace(secret, "[secret]")));
        let may_pass = matches!(status.as_u16(), 408 | 429 | 500..)
            || matches!(&*code, "server_error" | "temporarily_unavailable");
        Err(match may_pass {
            true => Error::from(format!("the authorization server failed: {said}")).into(),
            false => TokenError::Denied { code, said },
        })
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned)
    }
}
