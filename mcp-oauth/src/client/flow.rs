//! Decides how to get the next token: from the store, by refreshing, or by a new grant.

use std::time::Duration;

use mcp_service::{
    Challenge, Error, Token, TokenRequest, Web,
    http::{StatusCode, Uri},
};

use super::{
    OAuth, challenge::Bearer, discovery::Protection, grant::Grant, identity::ClientIdentity,
    token::Issued,
};
use crate::{
    Credentials,
    net::{Link, Reach, quoted},
    scopes::Scopes,
    store::Version,
};

/// An [`OAuth`] at work for one server.
#[derive(Clone)]
pub(super) struct Flow {
    pub(super) oauth: OAuth,
    pub(super) web: Web,
    pub(super) server: Link,
}

impl Flow {
    pub(super) fn new(oauth: &OAuth, web: Web, server: &Uri) -> Result<Self, Error> {
        let url = server.to_string().parse().map_err(|_| "the server's URL is not valid")?;
        Ok(Self { oauth: oauth.clone(), web, server: Link { url, from: Reach::Loopback } })
    }

    pub(super) async fn token(&self, request: &TokenRequest) -> Result<Option<Token>, Error> {
        let credentials = match request.challenge() {
            Some(challenge) => self.answer(request, challenge).await?,
            None => self.at_hand().await?,
        };
        let Some(Credentials { access_token, renew_at, .. }) = credentials else { return Ok(None) };
        let token = Token::bearer(&access_token.0)?;
        Ok(Some(match renew_at.and_then(|at| Duration::from_secs(at).checked_sub(self.now())) {
            Some(left) => token.renew_after(left),
            None => token,
        }))
    }

    /// What can be had for a server that has not asked, without troubling anyone.
    async fn at_hand(&self) -> Result<Option<Credentials>, Error> {
        let is_machine = !matches!(self.oauth.grant, Grant::Person(_));
        let saved = match self.saved_for_server().await? {
            Some(saved) if saved.is_due(self.now()) => saved,
            other => return Ok(other),
        };
        if saved.refresh_token.is_none() && !is_machine {
            return Ok(Some(saved));
        }
        let protection = self.discover(saved.resource_metadata.clone()).await?;
        match self.refresh(&protection, &saved).await? {
            None if is_machine => self.grant(&protection, saved.scopes, None, None).await.map(Some),
            refreshed => Ok(refreshed),
        }
    }

    async fn answer(
        &self,
        request: &TokenRequest,
        challenge: &Challenge,
    ) -> Result<Option<Credentials>, Error> {
        let bearer = Bearer::parse(&challenge.headers);
        let is_step_up = challenge.status == StatusCode::FORBIDDEN;
        if is_step_up && !bearer.lacks_scope {
            return Ok(None);
        }
        let protection = self.discover(bearer.resource_metadata.clone()).await?;
        let scopes = self.scopes_for(&bearer, &protection);
        let Some(saved) = self.saved_for(&protection).await? else {
            return self.grant(&protection, scopes, None, Some(request)).await.map(Some);
        };

        // Another client or process may have done the work already.
        let is_untried = request.current() != Some(&Token::bearer(&saved.access_token.0)?);
        let has_asked = saved.scopes.covers(&scopes);
        match (is_step_up, has_asked) {
            (true, true) => return Ok(is_untried.then_some(saved)),
            (true, false) => {}
            (false, _) if is_untried && !saved.is_due(self.now()) => return Ok(Some(saved)),
            (false, _) if challenge.repeats < 2 => {
                if let Some(refreshed) = self.refresh(&protection, &saved).await? {
                    return Ok(Some(refreshed));
                }
            }
            (false, _) => {}
        }
        let scopes = saved.scopes.clone().with(scopes.iter());
        // The refresh may have found that the registration has lapsed.
        let earlier = self.saved_for(&protection).await?;
        self.grant(&protection, scopes, earlier, Some(request)).await.map(Some)
    }

    pub(super) fn scopes_for(&self, bearer: &Bearer, protection: &Protection) -> Scopes {
        let scopes = self.oauth.scopes.clone().with(bearer.scopes.iter());
        if scopes.is_empty() { protection.listed_scopes.clone() } else { scopes }
    }

    pub(super) async fn grant(
        &self,
        protection: &Protection,
        scopes: Scopes,
        earlier: Option<Credentials>,
        request: Option<&TokenRequest>,
    ) -> Result<Credentials, Error> {
        let (client, issued) = match (&self.oauth.grant, &self.oauth.identity) {
            (Grant::Person(Some(sign_in)), _)
                if request.is_none_or(TokenRequest::may_ask_person) =>
            {
                self.sign_in(sign_in, protection, &scopes, earlier, request).await?
            }
            (Grant::Person(_), _) | (_, None) => {
                return Err(match scopes.is_empty() {
                    true => "a sign-in is needed".into(),
                    false => format!(
                        "a sign-in is needed, with the scopes {}",
                        quoted(&scopes.to_string())
                    )
                    .into(),
                });
            }
            (grant, Some(identity)) => {
                let form = grant.form(&self.web, protection, &scopes).await?;
                (identity.to_saved(), identity.get_token(&self.web, protection, form).await?)
            }
        };
        let Issued { access_token, refresh_token, renew_at, granted } = issued;
        if let Some(granted) = granted.filter(|granted| !granted.covers(&scopes)) {
            let [granted, asked] = [&granted, &scopes].map(|scopes| quoted(&scopes.to_string()));
            tracing::warn!("of the scopes {asked}, the authorization server granted {granted}");
        }
        let _turn = self.take_turn().await?;
        self.save(Credentials {
            version: Version,
            issuer: protection.issuer.name().into(),
            resource: protection.resource.clone(),
            server: self.server_key(),
            is_issuer_trusted: protection.is_issuer_trusted,
            resource_metadata: protection.resource_metadata.clone(),
            client,
            scopes,
            access_token,
            refresh_token,
            renew_at,
        })
        .await
    }

    pub(super) fn identity_of(&self, saved: &Credentials) -> ClientIdentity {
        self.oauth.identity.clone().unwrap_or_else(|| ClientIdentity::from_saved(&saved.client))
    }

    fn now(&self) -> Duration {
        self.web.runtime().now().unix
    }
}
