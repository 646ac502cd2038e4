//! A server that the command line itself describes.

use mcp_tokio::{
    CallError, Client, ClientBuilder, HttpTarget, http::header::AUTHORIZATION, oauth::OAuth,
};
use sha2::{Digest, Sha256};

use super::child::Child;
use crate::account::saved_tokens;

#[derive(Clone)]
pub(crate) enum Endpoint {
    Child(Child),
    Http { target: Box<HttpTarget>, tokens: Box<OAuth> },
}

impl Endpoint {
    pub(super) fn http(target: HttpTarget) -> Self {
        Self::Http { target: Box::new(target), tokens: Box::new(saved_tokens()) }
    }

    /// Tells apart the servers that one program runs, or that one host has.
    pub(super) fn digest(&self) -> String {
        let digest = Sha256::digest(match self {
            Self::Child(child) => child.origin(),
            Self::Http { target, .. } => target.url().unwrap_or_default().to_string().into(),
        });
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(crate) async fn connect(self, client: ClientBuilder) -> Result<Client, CallError> {
        match self {
            Self::Child(child) => mcp_tokio::connect_child(client, child.command()).await,
            Self::Http { target, .. } if target.headers().contains_key(AUTHORIZATION) => {
                mcp_tokio::connect_http(client, *target).await
            }
            Self::Http { target, tokens } => {
                mcp_tokio::connect_http(client, target.authorizer(*tokens)).await
            }
        }
    }
}
