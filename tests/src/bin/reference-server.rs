//! The server that the outside checks drive.

use std::{future::pending, net::TcpListener, sync::Arc, thread};

use clap::{Parser, ValueEnum};
use mcp_smol::Spawner;
use mcp_tokio::{Error, HttpOptions, Server, Web};
use tokio::runtime::Builder;

/// Serves the reference tools to clients of either era.
#[derive(Parser)]
struct Options {
    /// The async runtime
    #[arg(long, default_value = "tokio")]
    runtime: Runtime,
    /// How many threads run handlers. async-std takes this from ASYNC_STD_THREAD_COUNT instead
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// Serve Streamable HTTP at /mcp on this address, instead of stdio; port 0 picks one
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Demand access tokens of this authorization server, with the scope `mcp`
    #[arg(long, value_name = "URL", requires = "http")]
    issuer: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Tokio,
    Smol,
    AsyncStd,
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    let Options { runtime, threads, .. } = options;
    match runtime {
        Runtime::Tokio => {
            let runtime = match threads {
                1 => Builder::new_current_thread().enable_all().build()?,
                _ => Builder::new_multi_thread()
                    .worker_threads(threads.into())
                    .enable_all()
                    .build()?,
            };
            runtime.block_on(on_tokio(&options))
        }
        Runtime::Smol => {
            let executor = Arc::new(smol::Executor::new());
            for executor in (1..threads).map(|_| executor.clone()) {
                thread::spawn(move || smol::block_on(executor.run(pending::<()>())));
            }
            let spawner = Spawner::executor(&executor);
            let spawner = if threads == 1 { spawner.single_threaded() } else { spawner };
            smol::block_on(executor.run(on_smol(spawner, &options)))
        }
        Runtime::AsyncStd => async_std::task::block_on(on_smol(Spawner::async_std(), &options)),
    }
}

async fn on_tokio(options: &Options) -> Result<(), Error> {
    let server = options.server()?;
    let Some((listener, http)) = options.listen(mcp_tokio::web())? else {
        return Ok(mcp_tokio::serve_stdio(server).await?);
    };
    let service = mcp_tokio::http_service(server, http);
    mcp_tokio::serve_http_with(service, listener.try_into()?, pending()).await;
    Ok(())
}

async fn on_smol(spawner: Spawner, options: &Options) -> Result<(), Error> {
    let server = options.server()?;
    let Some((listener, http)) = options.listen(spawner.web())? else {
        return Ok(spawner.serve_stdio(server).await?);
    };
    let service = spawner.http_service(server, http);
    mcp_smol::serve_http_with(service, listener.try_into()?, pending()).await;
    Ok(())
}

impl Options {
    fn server(&self) -> Result<Server, Error> {
        let mut server = mcp_tests::reference_server();
        if self.issuer.is_some() {
            server = mcp_tests::add_protected_tools(server);
        }
        Ok(server.build()?)
    }

    fn listen(&self, web: Web) -> Result<Option<(TcpListener, HttpOptions)>, Error> {
        let Some(address) = &self.http else { return Ok(None) };
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let mut http = HttpOptions::new();
        if let Some(issuer) = &self.issuer {
            http = http.guard(mcp_tests::protection(web, &url, issuer)?);
        }
        eprintln!("listening on {url}");
        Ok(Some((listener, http)))
    }
}
