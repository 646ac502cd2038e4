//! Requests to one server, whether or not a host has it.

use mcp_service::{
    CallError, Client, HostedServer, Json, JsonObject, Method, PendingCall, Response,
};

use super::SkillError;

#[derive(Clone, Debug)]
pub(super) struct Link {
    pub(super) label: String,
    pub(super) route: Route,
    /// For the `_meta` of each request.
    pub(super) meta: JsonObject,
}

#[derive(Clone, Debug)]
pub(super) enum Route {
    Client(Client),
    Hosted(HostedServer),
}

impl Link {
    pub(super) async fn request<M: Method>(&self, params: &M) -> Result<M::Result, SkillError> {
        Ok(self.call(params, false).await?.parse()?)
    }

    /// The items of all pages, unread, so that a bad one need not cost the rest.
    pub(super) async fn items<M: Method>(
        &self,
        params: &M,
        member: &str,
    ) -> Result<Vec<Json>, SkillError> {
        let list = self.call(params, true).await?.json().get(member).unwrap_or_default();
        Ok(list.parse().map_err(|error| CallError::PeerMisbehaved(error.to_string()))?)
    }

    async fn call<M: Method>(&self, params: &M, is_paged: bool) -> Result<Response, SkillError> {
        let params = Json::new(params).map_err(|it| CallError::InvalidRequest(it.to_string()))?;
        Ok(match &self.route {
            Route::Client(it) => self.prepare(it.request_raw(M::NAME, params), is_paged).await?,
            Route::Hosted(it) => self.prepare(it.request_raw(M::NAME, params), is_paged).await?,
        })
    }

    fn prepare<E>(
        &self,
        call: PendingCall<Response, E>,
        is_paged: bool,
    ) -> PendingCall<Response, E> {
        let call = self.meta.iter().fold(call, |call, (key, value)| call.meta(key, value.clone()));
        if is_paged { call.all_pages() } else { call }
    }
}
