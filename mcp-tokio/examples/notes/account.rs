//! From the user whom the transport has verified to their row in the database.

use mcp_tokio::{Context, Error, Next, Reply};

use crate::database::{Account, Database};

/// A hook that passes the caller's account on, unless it is suspended.
pub(crate) async fn load(db: Database, cx: Context, next: Next) -> Result<Reply, Error> {
    let name = cx.principal().ok_or("sign in first")?.clone();
    let account = cx.blocking(move |_| Ok(db.account(name.as_str())?)).await?;
    if account.is_suspended {
        return Err("your account is suspended".into());
    }
    next.with_value(account).run().await
}

/// What [`load`] has passed on.
pub(crate) fn of(cx: &Context) -> Result<&Account, Error> {
    Ok(cx.value().ok_or("no account was loaded")?)
}
