use mcp_tokio::ServerBuilder;

pub(super) fn add_to(server: ServerBuilder) -> ServerBuilder {
    server
}
