//! What a token's claims must say, whether it carries them or its issuer reports them.

use std::time::Duration;

use mcp_service::Principal;
use serde_json::Value;

use super::{VerifiedToken, VerifyError, kind::Kind};
use crate::{document::Document, net::is_same};

/// In these a space parts two scopes. In any other claim it is part of a name, as in `not admin`.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
const LEEWAY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Rules {
    pub(super) issuer: String,
    pub(super) audience: Option<String>,
    /// The clients whose tokens need no `aud`.
    pub(super) client_ids: Vec<String>,
    pub(super) scope_claims: Vec<String>,
    pub(super) principal_claims: Vec<String>,
    pub(super) nbf_leeway: Duration,
    pub(super) exp_leeway: Duration,
    pub(super) takes_id_tokens: bool,
}

/// How a token came.
#[derive(Clone, Copy)]
pub(super) struct Presented<'a> {
    pub(super) token: &'a str,
    pub(super) resource: &'a str,
    /// That of the key which its sender has proved to hold.
    pub(super) thumbprint: Option<&'a str>,
}

impl Rules {
    pub(super) fn new(issuer: String) -> Self {
        Self {
            issuer,
            audience: None,
            client_ids: Vec::new(),
            scope_claims: SCOPE_CLAIMS.map(String::from).into(),
            principal_claims: vec!["sub".into()],
            nbf_leeway: LEEWAY,
            exp_leeway: LEEWAY,
            takes_id_tokens: false,
        }
    }

    /// `typ` is from a JWT's header. `iss` and `exp` are checked if they are there.
    pub(super) fn check(
        &self,
        typ: Option<&str>,
        claims: Document,
        presented: Presented<'_>,
        now: Duration,
    ) -> Result<VerifiedToken, VerifyError> {
        let [now, early, late] = [now, self.nbf_leeway, self.exp_leeway].map(|it| it.as_secs_f64());
        let is_ours = claims.0["iss"].as_str().is_some_and(|named| is_same(named, &self.issuer));
        let (start, end) = (claims.0["nbf"].as_f64(), claims.0["exp"].as_f64());
        let demands = [
            (is_ours || !claims.has("iss"), "it is from another issuer"),
            (self.is_for(&claims, presented.resource), "it is for another audience"),
            (end.is_some() || !claims.has("exp"), "its `exp` is no number"),
            (start.is_some() || !claims.has("nbf"), "its `nbf` is no number"),
            (end.is_none_or(|end| now < end + late), "it has expired"),
            (start.is_none_or(|start| start <= now + early), "its time has not come"),
        ];
        self.check_kind(Kind::of(typ, &claims))?;
        if let Some((_, fault)) = demands.iter().find(|(is_met, _)| !is_met) {
            return Err(VerifyError::invalid(fault));
        }
        check_binding(&claims, presented.thumbprint)?;
        let verified = VerifiedToken::new(self.principal(&claims)?, self.scopes(&claims));
        let mut verified = match claims.0 {
            Value::Object(claims) => verified.with_claims(claims),
            _ => verified,
        };
        // Any sooner, and a client could open its stream again with the same token.
        verified.expiry = verified.expiry.map(|exp| exp.saturating_add(self.exp_leeway));
        Ok(verified)
    }

    fn check_kind(&self, kind: Kind) -> Result<(), VerifyError> {
        match kind {
            Kind::Access => Ok(()),
            Kind::Id(_) if self.takes_id_tokens => Ok(()),
            Kind::Id(member) => Err(VerifyError::Invalid(format!(
                "it is not an access token: its `{member}` shows an ID token"
            ))),
            Kind::Other(member) => Err(VerifyError::Invalid(format!(
                "it is not an access token: its `{member}` shows another kind"
            ))),
        }
    }

    fn is_for(&self, claims: &Document, resource: &str) -> bool {
        if !claims.has("aud") {
            return self.client_ids.iter().any(|id| claims.0["client_id"] == **id);
        }
        let audience = self.audience.as_deref().unwrap_or(resource);
        texts(&claims.0["aud"]).any(|named| is_same(named, audience))
    }

    fn principal(&self, claims: &Document) -> Result<Principal, VerifyError> {
        // Passing over an odd value could make many people one, such as their client.
        let name =
            match self.principal_claims.iter().map(|it| claim(claims, it)).find(|it| !it.is_null())
            {
                Some(Value::String(name)) if !name.is_empty() => Some(name.clone()),
                Some(Value::Number(id)) if !id.is_f64() => Some(id.to_string()),
                _ => None,
            };
        name.map(Principal::new).ok_or_else(|| {
            let claims = self.principal_claims.join("` or `");
            VerifyError::Invalid(format!("it has no subject in `{claims}`"))
        })
    }

    fn scopes<'a>(&'a self, claims: &'a Document) -> impl Iterator<Item = &'a str> {
        self.scope_claims.iter().flat_map(|name| {
            let is_list = SCOPE_CLAIMS.contains(&name.as_str());
            texts(claim(claims, name))
                .filter(move |it| is_list || !it.contains(char::is_whitespace))
        })
    }
}

/// RFC 9449, 7.2: a bound token must not pass as a bearer token.
fn check_binding(claims: &Document, thumbprint: Option<&str>) -> Result<(), VerifyError> {
    let says_dpop = |name| claims.text(name).is_some_and(|it| it.eq_ignore_ascii_case("dpop"));
    match thumbprint {
        None if claims.has("cnf") || says_dpop("token_type") || says_dpop("typ") => {
            Err(VerifyError::invalid("it is bound to a key"))
        }
        Some(proved) if claims.0["cnf"]["jkt"] != proved => {
            Err(VerifyError::invalid("it is not bound to the key of its proof"))
        }
        _ => Ok(()),
    }
}

fn claim<'a>(claims: &'a Document, name: &str) -> &'a Value {
    claims.0.pointer(name).unwrap_or(&claims.0[name])
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(Value::as_str)
}
