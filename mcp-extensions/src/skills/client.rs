use mcp_proto_extensions::skills::{
    GetSkill, GetSkillResult, ListSkills, Listing, ReadDirectory, Skill,
};
use mcp_service::{
    CallError, Client, HostedServer, Json, JsonObject, Method, PendingCall, Response,
    serde_json::{self, Value},
    types::Resource,
};

use super::{RemoteSkill, SkillError};

/// One server's skills. It fetches no file until a skill is [loaded](RemoteSkill::load).
///
/// The client must have been built with `.extension(&skills::SPEC)`. For one of a host's servers,
/// use `SkillClient::from(server)`: its label is then its name in the host.
#[derive(Clone, Debug)]
pub struct SkillClient {
    label: String,
    link: Link,
    meta: JsonObject,
}

#[derive(Clone, Debug)]
enum Link {
    Client(Client),
    Hosted(HostedServer),
}

impl SkillClient {
    /// `label` tells this server's skills from others'. It must be the application's or the user's
    /// own name for the server: the name that a server gives itself could be another's.
    pub fn new(label: impl Into<String>, client: Client) -> Self {
        Self { label: label.into(), link: Link::Client(client), meta: JsonObject::new() }
    }

    /// Adds an entry to the `_meta` of each request.
    #[must_use]
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    /// The server's label.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Lists the skills, from all pages. A server may have others, which [`Self::get`] finds.
    pub async fn list(&self) -> Result<Listing<RemoteSkill>, SkillError> {
        let entries = self.items(&ListSkills::default(), "skills").await?;
        Ok(Listing::new(&entries).map(|entry| RemoteSkill::new(self.clone(), entry)))
    }

    /// Gets the present entry of the skill whose `SKILL.md` is at `uri`.
    pub async fn get(&self, uri: &str) -> Result<RemoteSkill, SkillError> {
        let GetSkillResult { skill, .. } = self.request(&GetSkill::new(uri)).await?;
        Ok(RemoteSkill::new(self.clone(), Skill::parse_for(uri, &skill)?))
    }

    /// Lists what is directly inside a directory now, if the server offers that.
    ///
    /// It is for dynamic skills. Any other's files are [in its entry](Skill::files), and one that
    /// is only here cannot be read.
    pub async fn read_directory(&self, uri: &str) -> Result<Vec<Resource>, SkillError> {
        let children = self.items(&ReadDirectory::new(uri), "resources").await?;
        Ok(children.iter().filter_map(|child| child.parse().ok()).collect())
    }

    pub(super) async fn request<M: Method>(&self, params: &M) -> Result<M::Result, SkillError> {
        Ok(self.call(params, false).await?.parse()?)
    }

    async fn items<M: Method>(&self, params: &M, member: &str) -> Result<Vec<Json>, SkillError> {
        let list = self.call(params, true).await?.json().get(member).unwrap_or_default();
        Ok(list.parse().map_err(|error| CallError::PeerMisbehaved(error.to_string()))?)
    }

    async fn call<M: Method>(&self, params: &M, is_paged: bool) -> Result<Response, SkillError> {
        let unwritable = |error: serde_json::Error| CallError::InvalidRequest(error.to_string());
        let params = Json::new(params).map_err(unwritable)?;
        Ok(match &self.link {
            Link::Client(it) => self.prepare(it.request_raw(M::NAME, params), is_paged).await?,
            Link::Hosted(it) => self.prepare(it.request_raw(M::NAME, params), is_paged).await?,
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

/// It outlasts a restart of the server.
impl From<HostedServer> for SkillClient {
    fn from(server: HostedServer) -> Self {
        Self { label: server.name().into(), link: Link::Hosted(server), meta: JsonObject::new() }
    }
}
