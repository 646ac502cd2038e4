//! From a server to its authorization server.

use mcp_service::Error;
use serde::Deserialize;
use url::Url;

use super::{OAuth, flow::Flow};
use crate::{
    issuer::{Issuer, Listed},
    net::{Link, Reach, is_same, quoted},
    scopes::Scopes,
};

const DOCUMENT: &str = "oauth-protected-resource";

/// Who protects a server, and under which name.
#[derive(Clone, Debug)]
pub(super) struct Protection {
    /// Exactly as it was published, since issuers compare it as text.
    pub(super) resource: String,
    pub(super) resource_metadata: Option<String>,
    pub(super) listed_scopes: Scopes,
    pub(super) issuer: Issuer,
    pub(super) is_issuer_trusted: bool,
}

#[derive(Deserialize)]
struct Metadata {
    resource: String,
    authorization_servers: Listed,
    scopes_supported: Listed,
}

impl Flow {
    /// `named` is where the server has said that its metadata is.
    pub(super) async fn discover(&self, named: Option<String>) -> Result<Protection, Error> {
        let reach = self.server.locate(&self.web).await?.reach;
        let server = Link { from: reach, ..self.server.clone() };
        let mut places =
            Vec::from_iter(named.as_ref().map(|url| Link::new(url, reach)).transpose()?);
        places.extend((!server.path().is_empty()).then(|| server.well_known(DOCUMENT)));
        places.push(server.at("").well_known(DOCUMENT));

        for place in places {
            if let Some((metadata, from)) = place.get::<Metadata>(&self.web).await? {
                self.check_resource(&metadata.resource)?;
                let issuers = metadata.authorization_servers.unwrap_or_default();
                let (issuer, is_issuer_trusted) = self.choose_issuer(&issuers, from).await?;
                return Ok(Protection {
                    issuer,
                    is_issuer_trusted,
                    resource: metadata.resource,
                    resource_metadata: named,
                    listed_scopes: Scopes::of(metadata.scopes_supported.unwrap_or_default()),
                });
            }
        }

        // In 2025-03-26 a server is its own authorization server.
        let issuer = self.choose_issuer(&[server.url.origin().ascii_serialization()], reach).await;
        let (issuer, is_issuer_trusted) = issuer.map_err(|error| {
            format!("it names no authorization server, so it may want a key in a header ({error})")
        })?;
        let resource = server.name().trim_end_matches('/').into();
        Ok(Protection {
            resource,
            resource_metadata: None,
            listed_scopes: Scopes::default(),
            issuer,
            is_issuer_trusted,
        })
    }

    /// Otherwise a server could have us fetch a token for another, and hand it over.
    pub(super) fn check_resource(&self, resource: &str) -> Result<(), Error> {
        let covers = |resource: Url| {
            let rest = self.server.path().strip_prefix(resource.path().trim_end_matches('/'));
            resource.origin() == self.server.url.origin()
                && resource.query().is_none_or(|query| Some(query) == self.server.url.query())
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match Url::parse(resource).is_ok_and(covers) {
            true => Ok(()),
            false => Err(format!(
                "the server's metadata is for {}, not for {}; check the URL",
                quoted(resource),
                quoted(&self.server.name())
            )
            .into()),
        }
    }

    /// Returns also whether it is one that the application has named, now or when it signed in.
    async fn choose_issuer(&self, named: &[String], from: Reach) -> Result<(Issuer, bool), Error> {
        let OAuth { issuer: pinned, identity, trusted, .. } = &self.oauth;
        let saved = self.saved_for_server().await?;
        let earlier = saved.as_ref().map(|saved| &saved.issuer);
        let is_named = |ours: &String| named.iter().find(|name| is_same(name, ours));
        let name = match pinned.as_ref().or(identity.as_ref().and(trusted.get().or(earlier))) {
            Some(only) => is_named(only),
            None => earlier.and_then(is_named).or(named.first()),
        };
        let name = name.ok_or_else(|| match named.first() {
            Some(other) => stranger(other),
            None => "the server's metadata names no authorization server".into(),
        })?;

        let is_trusted = pinned.is_some()
            || saved.is_some_and(|it| it.is_issuer_trusted && is_same(&it.issuer, name));
        let issuer =
            Issuer::discover(&self.web, name, if is_trusted { Reach::Loopback } else { from })
                .await?;
        match identity.is_none() || is_same(trusted.get_or_init(|| name.clone()), name) {
            true => Ok((issuer, is_trusted)),
            false => Err(stranger(name).into()),
        }
    }
}

fn stranger(issuer: &str) -> String {
    format!("the server uses {}, which is not this client's authorization server", quoted(issuer))
}
