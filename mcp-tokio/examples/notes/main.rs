//! A company's notes on SQLite, where each user has their own: `notes --issuer URL --url URL`.
//!
//! The manual's guide builds it step by step, and quotes these files.

use std::{net::SocketAddr, path::PathBuf};

use clap::Parser;
use mcp_tokio::{
    BuildError, Error, HttpOptions, Server,
    http::Uri,
    oauth::{JwtVerifier, ProtectedResource},
};
use tokio::net::TcpListener;

use crate::database::Database;

mod account;
mod admin;
mod database;
mod notes;
#[cfg(test)]
mod tests;

const READ: &str = "notes:read";
const WRITE: &str = "notes:write";

/// Serves a company's notes over HTTP.
#[derive(Parser)]
struct Options {
    /// The authorization server that issues the users' tokens.
    #[arg(long)]
    issuer: String,
    /// This server's URL as clients know it, such as https://notes.example.com/mcp.
    #[arg(long)]
    url: Uri,
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// The SQLite file, which is made if it is missing.
    #[arg(long, default_value = "notes.db")]
    database: PathBuf,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let Options { issuer, url, listen, database } = Options::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let server = server(&Database::open(database)?)?;

    let verifier = JwtVerifier::new(mcp_tokio::web(), issuer);
    let guard = ProtectedResource::new(url.to_string(), verifier)?
        .scopes([READ])
        .scope_implies(WRITE, READ);
    let host = url.host().ok_or("the URL needs a host")?;
    let service = mcp_tokio::http_service(server, HttpOptions::new().allow_host(host).guard(guard));

    let listener = TcpListener::bind(listen).await?;
    tracing::info!("listening on {}", listener.local_addr()?);
    mcp_tokio::serve_http_with(service, listener, mcp_tokio::stop_signal()?).await;
    Ok(())
}

fn server(db: &Database) -> Result<Server, BuildError> {
    Server::builder("notes", "1.0")
        .merge(notes::module(db))
        .mount("admin", admin::module(db))
        .audit(|entry| tracing::info!(target: "audit", "{entry}"))
        .build()
}
