//! Relays calls, their progress and their questions. Changes and logs are not passed on.
//! The server is told that every kind of question can be asked, so one that a caller cannot answer
//! fails its call.
//!
//! Cancellation needs no code: a cancelled call's future is dropped, which cancels the call upstream.

use std::time::Duration;

use mcp_tokio::{
    BuildError, CallError, Capability, Client, ClientBuilder, Context, Error, Next, Reply,
    RpcError, Server,
};

/// Each call answers its own questions, so only strays get here.
pub(crate) fn client() -> ClientBuilder {
    Client::builder("proxy", "1.0")
        .sampling_tools()
        .on_question(|_, _| async { Err("a proxy cannot tell whom this question is for".into()) })
}

pub(crate) fn server(upstream: Client) -> Result<Server, BuildError> {
    use Capability::*;
    let offered = [Tools, Prompts, Resources, Completions].into_iter();
    Server::builder("proxy", "1.0")
        .capabilities(offered.filter(|it| upstream.server().capabilities.has(*it)).collect())
        .around(move |cx, next| relay(upstream.clone(), cx, next))
        .build()
}

async fn relay(upstream: Client, cx: Context, next: Next) -> Result<Reply, Error> {
    let caller = cx.clone();
    // The caller keeps the time.
    let mut call =
        upstream.relay(next.call()).timeout(Duration::MAX).on_question(move |_, question| {
            let asking = caller.ask(question);
            async { Ok(asking.await.map_err(RpcError::from)?) }
        });
    if next.call().wants_progress() {
        call = call.on_progress(move |progress| cx.progress(progress));
    }
    // The server's own errors are passed on. Any other may name its address, and so is only logged.
    call.await.map_err(|error| match error {
        CallError::Rpc(error)
        | CallError::Unanswered(error)
        | CallError::TaskFailed { error, .. } => error.into(),
        other => other.into(),
    })
}
