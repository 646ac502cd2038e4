use mcp_proto_extensions::skills::{
    GetSkill, GetSkillResult, ListSkills, Listing, ReadDirectory, Skill,
};
use mcp_service::{Client, HostedServer, JsonObject, serde_json::Value, types::Resource};

use super::{
    RemoteSkill, SkillError,
    link::{Link, Route},
};

/// One server's skills. It fetches no file until a skill is [loaded](RemoteSkill::load).
///
/// The client must have been built with `.extension(&skills::SPEC)`. For one of a host's servers,
/// use `SkillClient::from(server)`: its label is then its name in the host.
#[derive(Clone, Debug)]
pub struct SkillClient(Link);

impl SkillClient {
    /// `label` tells this server's skills from others'. It must be the application's or the user's
    /// own name for the server: the name that a server gives itself could be another's.
    pub fn new(label: impl Into<String>, client: Client) -> Self {
        Self(Link { label: label.into(), route: Route::Client(client), meta: JsonObject::new() })
    }

    /// Adds an entry to the `_meta` of each request.
    #[must_use]
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.meta.insert(key.into(), value.into());
        self
    }

    /// The server's label.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    /// Lists the skills, from all pages. A server may have others, which [`Self::get`] finds.
    pub async fn list(&self) -> Result<Listing<RemoteSkill>, SkillError> {
        let entries = self.0.items(&ListSkills::default(), "skills").await?;
        Ok(Listing::new(&entries).map(|entry| RemoteSkill::new(self.0.clone(), entry)))
    }

    /// Gets the present entry of the skill whose `SKILL.md` is at `uri`.
    pub async fn get(&self, uri: &str) -> Result<RemoteSkill, SkillError> {
        let GetSkillResult { skill, .. } = self.0.request(&GetSkill::new(uri)).await?;
        Ok(RemoteSkill::new(self.0.clone(), Skill::parse_for(uri, &skill)?))
    }

    /// Lists what is directly inside a directory now, if the server offers that.
    ///
    /// It is for dynamic skills. Any other's files are [in its entry](Skill::files), and one that
    /// is only here cannot be read.
    pub async fn read_directory(&self, uri: &str) -> Result<Vec<Resource>, SkillError> {
        let children = self.0.items(&ReadDirectory::new(uri), "resources").await?;
        Ok(children.iter().filter_map(|child| child.parse().ok()).collect())
    }
}

/// It outlasts a restart of the server.
impl From<HostedServer> for SkillClient {
    fn from(server: HostedServer) -> Self {
        let label = server.name().into();
        Self(Link { label, route: Route::Hosted(server), meta: JsonObject::new() })
    }
}
