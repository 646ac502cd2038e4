//! What only administrators have.

use mcp_tokio::{Context, Error, Module, Tool, User, blocking, with_state};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{WRITE, account, database::Database};

pub(crate) fn module(db: &Database) -> Module {
    let suspend = Tool::new("suspend", blocking(with_state(db, suspend)))
        .description("Suspend an account, or restore it");

    Module::new("admin")
        .only_for(is_admin)
        .scope(WRITE)
        // Without it, a suspended administrator could restore their own account.
        .around(with_state(db, account::load))
        .tool(suspend)
}

fn is_admin(user: &User) -> bool {
    let groups = user.claims().get("groups").and_then(|groups| groups.as_array());
    groups.is_some_and(|groups| groups.iter().any(|group| group == "admins"))
}

#[derive(Deserialize, JsonSchema)]
struct Suspend {
    /// The account's name.
    name: String,
    /// False restores it.
    suspended: bool,
}

fn suspend(db: Database, _: Context, request: Suspend) -> Result<String, Error> {
    let Suspend { name, suspended } = request;
    if !db.set_suspended(&name, suspended)? {
        return Err(format!("there is no account {name:?}").into());
    }
    Ok(format!("{} {name:?}", if suspended { "Suspended" } else { "Restored" }))
}
