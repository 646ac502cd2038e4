//! An authorization server, as its metadata describes it.

use mcp_service::{Error, Web};
use serde::Deserialize;

use crate::net::{Link, Reach, is_same, quoted};

#[derive(Clone, Debug)]
pub(crate) struct Issuer {
    pub(crate) metadata: Metadata,
    reach: Reach,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Metadata {
    pub(crate) issuer: String,
    pub(crate) authorization_endpoint: Option<String>,
    pub(crate) token_endpoint: Option<String>,
    pub(crate) registration_endpoint: Option<String>,
    pub(crate) revocation_endpoint: Option<String>,
    pub(crate) jwks_uri: Option<String>,
    pub(crate) scopes_supported: Listed,
    pub(crate) code_challenge_methods_supported: Listed,
    pub(crate) token_endpoint_auth_methods_supported: Listed,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
}

pub(crate) type Listed = Option<Vec<String>>;

pub(crate) fn lists(listed: &Listed, name: &str) -> bool {
    listed.iter().flatten().any(|listed| listed == name)
}

impl Issuer {
    /// `from` is how private the place was that named it.
    pub(crate) async fn discover(web: &Web, name: &str, from: Reach) -> Result<Self, Error> {
        let link = Link::new(name, from)?;
        let appended = format!("{}/.well-known/openid-configuration", link.path());
        let places = ["oauth-authorization-server", "openid-configuration"]
            .map(|document| link.well_known(document))
            .into_iter()
            .chain((!link.path().is_empty()).then(|| link.at(&appended)));

        let mut failure = None;
        for place in places {
            match place.get::<Metadata>(web).await {
                Ok(Some((metadata, reach))) if is_same(&metadata.issuer, name) => {
                    return Ok(Self { metadata, reach });
                }
                Ok(Some((Metadata { issuer, .. }, _))) => {
                    let (name, other) = (quoted(name), quoted(&issuer));
                    failure = Some(format!("the metadata of {name} is that of {other}").into());
                }
                Ok(None) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let missing = || format!("{} publishes no OAuth or OpenID metadata", quoted(name)).into();
        Err(failure.unwrap_or_else(missing))
    }

    pub(crate) fn name(&self) -> &str {
        &self.metadata.issuer
    }

    /// A link from one of the metadata's members, which is called `what`.
    pub(crate) fn link(&self, what: &str, url: &Option<String>) -> Result<Link, Error> {
        let missing = || format!("the authorization server {} has no {what}", quoted(self.name()));
        Link::new(url.as_deref().ok_or_else(missing)?, self.reach)
    }
}
