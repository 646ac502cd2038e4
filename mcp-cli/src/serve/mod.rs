//! `serve`: a gateway to the target, on stdio or HTTP.

use std::io;

use mcp_tokio::{Gateway, HttpOptions, Server, apps, events};
use tokio::{net::TcpListener, sync::oneshot};

pub(crate) use self::options::Serve;
use self::reload::Watched;
use crate::{
    cli::Options,
    exit::{Failure, Status},
    output::screen,
    servers::Servers,
    signals::Signals,
};

mod access;
mod introduction;
mod options;
mod reload;

pub(crate) async fn run(
    servers: Servers,
    serve: Serve,
    options: &Options,
) -> Result<Status, Failure> {
    // Before there is a child, which a signal's default action would leave behind.
    let mut signals = Signals::listen()?;
    let http = match &serve.http {
        Some(address) => Some(access::listen(address, &serve).await?),
        None => None,
    };
    let (gateway, server) = tokio::select! {
        started = start(servers, &serve, options) => started?,
        () = signals.next() => return Ok(Status::Interrupted),
    };

    let outcome = match http {
        Some((listener, options)) => serve_http(server, listener, options, &mut signals).await,
        None => tokio::select! {
            outcome = mcp_tokio::serve_stdio(server) => outcome,
            // Serving goes on meanwhile, so that calls under way are told why they end.
            () = async { signals.next().await; gateway.close().await } => Ok(()),
        },
    };
    tokio::select! {
        () = gateway.close() => {}
        () = signals.next() => {}
    }
    outcome?;
    Ok(Status::Success)
}

async fn start(
    servers: Servers,
    serve: &Serve,
    options: &Options,
) -> Result<(Gateway, Server), Failure> {
    let client = options.client();
    // Every client of mcpctl has Skills.
    let relaying = client.clone().extension(&apps::SPEC).extension(&events::SPEC);
    let gateway = serve.apply_to_gateway(Gateway::builder(relaying));
    let (gateway, server) = match servers {
        Servers::One { name, endpoint } => {
            let first = endpoint.clone().connect(client).await;
            let first = first.map_err(|error| Failure::call(&name, error))?;
            first.close().await;
            let gateway = gateway.server(&name, move |client| endpoint.clone().connect(client));
            let gateway = mcp_tokio::start_gateway(gateway);
            (gateway.clone(), introduction::stand_in(first.server(), &gateway))
        }
        Servers::File(file) => {
            let (watched, config) = (Watched::new(file.path()), file.load()?);
            let gateway = mcp_tokio::start_gateway(gateway.config(config.clone()));
            tokio::spawn(watched.follow(config.clone(), gateway.clone()));
            (gateway.clone(), introduction::of_file(config, client, &gateway).await)
        }
    };
    Ok((gateway, serve.apply_to_server(server).build().map_err(Failure::usage)?))
}

/// The first signal lets work under way finish, and the second does not wait for that.
async fn serve_http(
    server: Server,
    listener: TcpListener,
    options: HttpOptions,
    signals: &mut Signals,
) -> io::Result<()> {
    screen::note(format!("listening on http://{}/mcp", listener.local_addr()?));
    let (stop, stopped) = oneshot::channel();
    let service = mcp_tokio::http_service(server, options);
    let serving = mcp_tokio::serve_http_with(service, listener, async { _ = stopped.await });
    let signalled_twice = async {
        signals.next().await;
        _ = stop.send(());
        signals.next().await;
    };
    tokio::select! {
        () = serving => {}
        () = signalled_twice => {}
    }
    Ok(())
}
