//! An authorization server that consents to everything.

use std::collections::HashMap;

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use mcp_service::adapter::Runtime;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::support::Paused;

pub(crate) const ISSUER: &str = "https://auth.test";
pub(crate) const LIFETIME: u64 = 600;

pub(crate) type Fields = HashMap<String, String>;

pub(crate) fn fields(text: &[u8]) -> Fields {
    form_urlencoded::parse(text).into_owned().collect()
}

pub(crate) fn unix() -> u64 {
    Paused::current().now().unix.as_secs()
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) id: &'static str,
    pub(crate) pem: String,
}

impl Key {
    pub(crate) fn new(id: &'static str) -> Self {
        Self {
            id,
            pem: rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .unwrap()
                .serialize_pem(),
        }
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.id.into());
        jsonwebtoken::encode(&header, claims, &self.private()).unwrap()
    }

    pub(crate) fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.private(), Algorithm::ES256).unwrap());
        jwk["kid"] = self.id.into();
        jwk
    }

    fn private(&self) -> EncodingKey {
        EncodingKey::from_ec_pem(self.pem.as_bytes()).unwrap()
    }
}

pub(crate) struct Issuer {
    pub(crate) key: Key,
    pub(crate) metadata: Value,
    /// The claims that each code and refresh token stands for. Each works once.
    pub(crate) grants: HashMap<String, Value>,
    /// Every token that it has given out.
    pub(crate) secrets: Vec<String>,
    pub(crate) withheld_scope: &'static str,
}

impl Issuer {
    pub(crate) fn new() -> Self {
        let metadata = json!({
            "issuer": ISSUER,
            "authorization_endpoint": "https://auth.test/authorize",
            "token_endpoint": "https://auth.test/token",
            "registration_endpoint": "https://auth.test/register",
            "revocation_endpoint": "https://auth.test/revoke",
            "jwks_uri": "https://auth.test/keys",
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        });
        let (grants, secrets) = Default::default();
        Self { key: Key::new("first"), metadata, grants, secrets, withheld_scope: "" }
    }

    /// Where the browser is sent back to.
    pub(crate) fn consent(&mut self, url: &str, user: &str) -> String {
        let asked = fields(Url::parse(url).unwrap().query().unwrap().as_bytes());
        let scope = asked.get("scope").map(|scope| scope.replace(self.withheld_scope, ""));
        let code = self.grant(json!({ "sub": user, "aud": asked["resource"], "scope": scope }));
        format!("{}?code={code}&state={}", asked["redirect_uri"], asked["state"])
    }

    pub(crate) fn answer(&mut self, path: &str, form: &Fields) -> (u16, Value) {
        match path {
            "/.well-known/openid-configuration" => (200, self.metadata.clone()),
            "/keys" => (200, json!({ "keys": [{ "kty": "unheard-of" }, self.key.public()] })),
            "/register" => (201, json!({ "client_id": "registered" })),
            "/revoke" => (200, json!(self.grants.remove(&form["token"]).map(drop))),
            "/token" => self.token(form),
            _ => (404, Value::Null),
        }
    }

    fn token(&mut self, form: &Fields) -> (u16, Value) {
        let presented = form.get("code").or(form.get("refresh_token"));
        let claims = match presented {
            Some(presented) => self.grants.remove(presented),
            None => Some(
                json!({ "sub": form["client_id"], "aud": form["resource"], "scope": form["scope"] }),
            ),
        };
        let Some(mut claims) = claims else { return (400, json!({ "error": "invalid_grant" })) };
        let refresh_token = presented.map(|_| self.grant(claims.clone()));
        (claims["iss"], claims["exp"]) = (ISSUER.into(), (unix() + LIFETIME).into());
        let token = self.key.sign(&claims);
        self.secrets.push(token.clone());
        (
            200,
            json!({ "access_token": token, "expires_in": LIFETIME, "refresh_token": refresh_token }),
        )
    }

    fn grant(&mut self, claims: Value) -> String {
        let name = format!("grant-{}-", self.secrets.len());
        self.secrets.push(name.clone());
        self.grants.insert(name.clone(), claims);
        name
    }
}
