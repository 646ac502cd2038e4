//! Extensions as values, which a server or a client adds in one line.
//!
//! A [`Spec`] is an extension's table of methods. A [`ServerExtension`] or a [`ClientExtension`] adds
//! that and its settings, and then whatever else a builder takes: handlers, items, resources, hooks
//! and listeners.
//!
//! ```
//! use mcp_service::{Method, Server, ServerBuilder, extension::*, types::EmptyResult};
//!
//! static SPEC: Spec = Spec::new("com.example/cache", &[Rule::request(Flush::NAME).repeatable()]);
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Flush {}
//!
//! impl Method for Flush {
//!     const NAME: &str = "cache/flush";
//!     type Result = EmptyResult;
//! }
//!
//! struct Cache;
//!
//! impl ServerExtension for Cache {
//!     fn spec(&self) -> &'static Spec {
//!         &SPEC
//!     }
//!
//!     fn install(self, server: ServerBuilder) -> ServerBuilder {
//!         server.method(|_, Flush {}| async { Ok(EmptyResult::new()) })
//!     }
//! }
//!
//! let server = Server::builder("shop", "1.0").extension(Cache).build()?;
//! # Ok::<(), mcp_service::BuildError>(())
//! ```

use mcp_proto::JsonObject;
pub use mcp_proto::{
    Now, Request,
    extension::{Kind, Rule, Spec},
};
use schemars::JsonSchema;

use crate::{ClientBuilder, ServerBuilder, schema};
pub use crate::{
    client::Notifications,
    server::{Arguments, ExtensionItem},
};

/// A server's side of an extension. A bare `&SPEC` is one, with no settings and nothing to install.
pub trait ServerExtension: Sized {
    /// Its name and its methods.
    fn spec(&self) -> &'static Spec;

    /// What clients are told under its name.
    fn settings(&self) -> JsonObject {
        JsonObject::new()
    }

    /// Adds its handlers, items, resources and hooks. To fail, use [`ServerBuilder::invalid`].
    fn install(self, server: ServerBuilder) -> ServerBuilder {
        server
    }
}

/// A client's side of an extension. A bare `&SPEC` is one, with no settings and nothing to install.
pub trait ClientExtension: Sized {
    /// Its name and its methods.
    fn spec(&self) -> &'static Spec;

    /// What servers are told under its name.
    fn settings(&self) -> JsonObject {
        JsonObject::new()
    }

    /// Adds its listeners, and its callbacks for a server's requests.
    fn install(self, client: ClientBuilder) -> ClientBuilder {
        client
    }
}

impl ServerExtension for &'static Spec {
    fn spec(&self) -> &'static Spec {
        self
    }
}

impl ClientExtension for &'static Spec {
    fn spec(&self) -> &'static Spec {
        self
    }
}

impl ServerBuilder {
    /// Adds an [extension](crate::extension), and declares it to clients of each revision that has it.
    pub fn extension(self, extension: impl ServerExtension) -> Self {
        let server = self.add_extension(extension.spec(), extension.settings());
        extension.install(server)
    }
}

impl ClientBuilder {
    /// Adds an [extension](crate::extension), and declares it to servers of each revision that has it.
    pub fn extension(self, extension: impl ClientExtension) -> Self {
        let client = self.add_extension(extension.spec(), extension.settings());
        extension.install(client)
    }
}

/// The JSON Schema of what a `T` serializes to, as a tool's output schema is made.
pub fn schema_of<T: JsonSchema>() -> JsonObject {
    schema::for_output::<T>()
}
