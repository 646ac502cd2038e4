//! What the gateway says of itself.

use std::time::Duration;

use mcp_tokio::{
    Capabilities, Capability, ClientBuilder, Gateway, Host, HostConfig, Peer, ServerBuilder,
    ServerState, types::Implementation,
};

/// How long a file's one server gets to give its instructions.
const PATIENCE: Duration = Duration::from_secs(10);

/// In place of one server: with its name, its instructions, its kinds of items and its extensions.
pub(super) fn stand_in(server: &Peer, gateway: &Gateway) -> ServerBuilder {
    use Capability::*;
    let has = |capability| server.capabilities.has(capability);
    let kinds = [Tools, Prompts, Resources, Completions, Logging].into_iter().filter(|it| has(*it));
    let tasks = has(Tools).then_some(Tasks);
    let builder = ServerBuilder::new(server.info.clone().unwrap_or_else(own_name));
    let builder = builder.gateway(gateway).capabilities(Capabilities::new());
    speak_for(server, kinds.chain(tasks).fold(builder, ServerBuilder::capability))
}

/// An edit may add any kind of item, so all are declared. Only a sole server's instructions and
/// extensions are passed on: among several, they would name its tools without their prefix.
pub(super) async fn of_file(
    config: HostConfig,
    client: ClientBuilder,
    gateway: &Gateway,
) -> ServerBuilder {
    let builder = ServerBuilder::new(own_name()).gateway(gateway);
    if config.names().count() != 1 {
        return builder;
    }
    let host = Host::builder(client).config(config).reconnect(false).patience(PATIENCE);
    let host = mcp_tokio::start_host(host);
    host.settled().await;
    let state = host.server(0).map(|server| server.state());
    host.close().await;
    match state {
        Ok(ServerState::Connected(server)) => speak_for(&server, builder),
        _ => builder,
    }
}

fn speak_for(server: &Peer, mut builder: ServerBuilder) -> ServerBuilder {
    for (name, settings) in server.capabilities.relayed_extensions() {
        builder = builder.declare_extension(name, settings.clone());
    }
    server.instructions.iter().fold(builder, ServerBuilder::instructions)
}

fn own_name() -> Implementation {
    Implementation::new("mcpctl", env!("CARGO_PKG_VERSION"))
}
