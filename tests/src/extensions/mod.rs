//! What the reference server offers through extensions.

use mcp_tokio::ServerBuilder;

mod apps;
mod events;
mod skills;

/// Adds Skills, Apps and Events.
pub fn add_extensions(server: ServerBuilder) -> ServerBuilder {
    events::add_to(apps::add_to(skills::add_to(server)))
}
