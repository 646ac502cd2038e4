//! OAuth for Model Context Protocol clients and servers, on any runtime.
//!
//! `mcp-tokio` and `mcp-smol` re-export this as `oauth`, with their feature of that name.
//!
//! - A client gives an [`OAuth`] to [`HttpTarget::authorizer`](mcp_service::HttpTarget::authorizer).
//! - A server gives a [`ProtectedResource`] to [`HttpOptions::guard`](mcp_service::HttpOptions::guard).

#![forbid(unsafe_code)]

pub use crate::{
    client::{ClientIdentity, IdentityProvider, OAuth, SignIn},
    error::OAuthError,
    server::{JwtVerifier, ProtectedResource, TokenVerifier, VerifiedToken, VerifyError},
    store::{CredentialStore, Credentials, FileCredentialStore, MemoryCredentialStore},
};

mod client;
mod crypto;
mod document;
mod error;
mod issuer;
mod net;
mod scopes;
mod server;
mod store;
