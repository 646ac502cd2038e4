use super::{
    CacheScope, EmptyResult, Icon, Millis,
    lenient::{or_default, respelled},
};
use crate::Capabilities;

methods! {
    Initialize = "initialize" -> InitializeResult;
    Discover = "server/discover" -> DiscoverResult;
    Ping = "ping" -> EmptyResult;
}
notifications! { Initialized = "notifications/initialized"; }

wire! {
    /// How a client or a server describes itself. Nothing verifies it.
    #[derive(Default)]
    pub struct Implementation {
        /// A name for programs.
        #[serde(default, deserialize_with = "or_default")]
        name: String,
        /// The program's version.
        #[serde(default, deserialize_with = "or_default")]
        version: String,
    } decorative {
        /// A name for people.
        title: String,
        /// What it does.
        description: String,
        /// Where to read about it.
        website_url: String,
        /// Images for it.
        icons: Vec<Icon>,
    }

    /// `initialize`: opens a legacy session.
    pub struct Initialize: meta {
        /// The newest revision that the client speaks.
        #[serde(deserialize_with = "respelled")]
        protocol_version: String,
        /// What the client can do.
        #[serde(default, deserialize_with = "or_default")]
        capabilities: Capabilities,
        /// Who the client is.
        #[serde(default, deserialize_with = "or_default")]
        client_info: Implementation,
    }

    /// The result of [`Initialize`].
    pub struct InitializeResult: meta {
        /// The revision that the server will speak.
        protocol_version: String,
        /// What the server can do.
        #[serde(default, deserialize_with = "or_default")]
        capabilities: Capabilities,
        /// Who the server is.
        #[serde(default, deserialize_with = "or_default")]
        server_info: Implementation,
    } decorative {
        /// How to use the server, for a model.
        instructions: String,
    }

    /// `notifications/initialized`: ends the handshake.
    #[derive(Default)]
    pub struct Initialized: meta {}

    /// `server/discover`: asks a modern server what it offers.
    #[derive(Default)]
    pub struct Discover: meta {}

    /// The result of [`Discover`].
    pub struct DiscoverResult: meta {
        /// The revisions that the server speaks.
        #[serde(deserialize_with = "respelled")]
        supported_versions: Vec<String>,
        /// What it can do.
        #[serde(default, deserialize_with = "or_default")]
        capabilities: Capabilities,
    } decorative {
        /// How to use the server, for a model.
        instructions: String,
        /// How long this stays fresh.
        ttl_ms: Millis,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
    }

    /// `ping`: checks that a legacy peer is there.
    #[derive(Default)]
    pub struct Ping: meta {}
}
