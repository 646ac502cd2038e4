//! How a host's listing and routing grow with its tools. The servers run in this process, on the
//! same thread, so a first listing includes their work.

#![expect(clippy::print_stdout)]

use std::time::{Duration, Instant};

use mcp_tokio::{Client, Error, Host, Revision, Server, Tool};

const SERVERS: usize = 50;
const ROUTES: u32 = 10_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    println!("| Tools | First listing | From the cache | Routing a name |\n|---|---|---|---|");
    for each in [20, 200, 2000] {
        let mut best = [Duration::MAX; 3];
        for _ in 0..5 {
            let times = measure(each).await?;
            best = std::array::from_fn(|at| best[at].min(times[at]));
        }
        let [first, cached, route] = best;
        println!("| {SERVERS} × {each} | {first:.1?} | {cached:.1?} | {route:.1?} |");
    }
    Ok(())
}

async fn measure(each: usize) -> Result<[Duration; 3], Error> {
    let mut host = Host::builder(Client::builder("bench", "1").revisions(Revision::V2025_11_25));
    for at in 0..SERVERS {
        let tools = (0..each).map(|n| Tool::new(format!("t{at}_{n}"), |_, ()| async { Ok(()) }));
        let server = tools.fold(Server::builder("bench", "1"), |all, one| all.tool(one)).build()?;
        let connect = move |client| mcp_tokio::connect_in_process(client, server.clone());
        host = host.server(&format!("s{at}"), connect);
    }
    let host = mcp_tokio::start_host(host);
    host.settled().await;

    let list = async || {
        let start = Instant::now();
        assert_eq!(host.list_tools().await.items.len(), SERVERS * each);
        start.elapsed()
    };
    let (first, cached) = (list().await, list().await);
    let (last, start) = (format!("t{}_{}", SERVERS - 1, each - 1), Instant::now());
    for _ in 0..ROUTES {
        assert_eq!(host.find_tool(&last).await?.index(), SERVERS - 1);
    }
    let route = start.elapsed() / ROUTES;
    host.close().await;
    Ok([first, cached, route])
}
