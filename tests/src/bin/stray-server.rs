//! A server that uses its standard streams in every way that it should not.
//!
//! Its argument names the runtime. It reads one line before it serves, and never exits.

use std::{
    fs::File,
    io::{self, Write},
    process::Command,
};

use mcp_smol::Spawner;
use mcp_tokio::{Client, Context, Error, Server, Tool};

fn main() -> Result<(), Error> {
    let tools = Server::builder("stray", "1").tool(Tool::new("stray", stray));
    let server = tools.tool(Tool::new("prompt", prompt)).build()?;
    io::stdin().read_line(&mut String::new())?;
    write!(io::stdout(), "before,")?;
    serve(server.clone())?;
    writeln!(io::stdout(), "after,{:?}", serve(server).map_err(|error| error.kind()))?;
    loop {
        std::thread::park();
    }
}

fn serve(server: Server) -> io::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("smol") => smol::block_on(mcp_smol::serve_stdio(server)),
        Some("async-std") => async_std::task::block_on(Spawner::async_std().serve_stdio(server)),
        _ => tokio::runtime::Runtime::new()?.block_on(mcp_tokio::serve_stdio(server)),
    }
}

async fn stray(_: Context, (): ()) -> Result<String, Error> {
    write!(io::stdout(), "handler,")?;
    io::stdout().flush()?;
    Command::new("sh").args(["-c", "printf child,; cat"]).status()?;
    // This one keeps whatever it inherits for as long as we live.
    Command::new("sh").args(["-c", "while kill -0 $PPID; do sleep 1; done"]).spawn()?;
    Ok(format!("read {:?}", io::read_to_string(io::stdin())?))
}

/// Connects to a child that asks on our terminal.
async fn prompt(_: Context, (): ()) -> Result<String, Error> {
    File::open("/dev/tty")?;
    let mut command = Command::new("sh");
    command.args(["-c", "read -r password </dev/tty"]);
    let outcome = mcp_smol::connect_child(Client::builder("stray", "1"), command).await;
    Ok(outcome.err().ok_or("it connected")?.to_string())
}
