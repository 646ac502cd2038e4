//! Users without an authorization server.

use http::{header::AUTHORIZATION, request::Parts};
use mcp_tokio::{BoxFuture, Guard, Module, Refusal, ResourceTemplate, Tool, User};
use schemars::JsonSchema;
use serde::Deserialize;

/// Takes `Authorization: Bearer NAME` for the user NAME, unverified, and lets a request without
/// that header in as nobody's.
#[derive(Debug)]
pub struct Users;

impl Guard for Users {
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async {
            let Some(header) = request.headers.get(AUTHORIZATION) else { return Ok(()) };
            let name = header.to_str().ok().and_then(|header| header.strip_prefix("Bearer "));
            let name = name.ok_or_else(|| Refusal::unauthorized("send `Bearer NAME`"))?;
            request.extensions.insert(User::new(name));
            Ok(())
        })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Private {
    user: String,
}

/// A tool that only `admin` has, and a resource for each user alone.
pub fn personal() -> Module {
    let tool = Tool::new("admin_only", |_, ()| async { Ok("done") });
    let read = |_, Private { user }| async move { Ok(format!("For {user} alone")) };
    let private = ResourceTemplate::new("private://{user}", "private", read);
    Module::new("personal")
        .tool(tool.description("Exists only for admin").only_for(|user| user.is("admin")))
        .resource_template(private.each_only_for(|caller, Private { user }| caller.is(&user)))
}
