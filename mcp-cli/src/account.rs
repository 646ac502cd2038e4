//! `login` and `logout`, and the saved tokens that every other command uses.

use mcp_tokio::{
    Error, HttpTarget,
    oauth::{ClientIdentity, FileCredentialStore, OAuth, SignIn},
    web,
};

use crate::{
    cli::Login,
    exit::{Failure, Status},
    output::screen,
};

const NAME: &str = "mcpctl";

/// It never starts a sign-in, which would leave a script waiting for a person.
pub(crate) fn saved_tokens() -> OAuth {
    FileCredentialStore::for_user().into_iter().fold(OAuth::new(NAME), OAuth::store)
}

pub(crate) async fn login(server: HttpTarget, options: Login) -> Result<Status, Failure> {
    let Login { scopes, client_id, issuer, port, no_browser } = options;
    let store = FileCredentialStore::for_user().map_err(Failure::usage)?;
    let identity = client_id.map(|id| match std::env::var("MCP_CLIENT_SECRET") {
        Ok(secret) if !secret.is_empty() => ClientIdentity::secret(id, secret),
        _ => ClientIdentity::public(id),
    });
    let sign_in = SignIn::loopback(move |url| show(url, !no_browser));
    let sign_in = port.into_iter().fold(sign_in, SignIn::port);
    let oauth = OAuth::new(NAME).store(store.clone()).scopes(scopes).sign_in(sign_in);
    let oauth = issuer.into_iter().fold(oauth, OAuth::issuer);
    let oauth = identity.into_iter().fold(oauth, OAuth::identity);

    let signed_in = oauth.login(web(), server).await;
    signed_in.map_err(|error| Failure::server(format!("signing in failed: {error}")))?;
    screen::note(format!("Signed in. The tokens are in {}", store.path().display()));
    Ok(Status::Success)
}

pub(crate) async fn logout(server: HttpTarget) -> Result<Status, Failure> {
    let had_tokens = saved_tokens().logout(web(), server).await.map_err(Failure::server)?;
    screen::note(if had_tokens { "Signed out." } else { "There are no tokens for this server." });
    Ok(Status::Success)
}

async fn show(url: String, opens_browser: bool) -> Result<(), Error> {
    screen::note(format!("Sign in at {url}"));
    if opens_browser {
        // A browser that runs in the terminal returns only when it is closed.
        let opened = tokio::task::spawn_blocking(move || webbrowser::open(&url)).await;
        if !matches!(opened, Ok(Ok(()))) {
            screen::note("No browser could be started. Open the URL yourself.");
        }
    }
    Ok(())
}
