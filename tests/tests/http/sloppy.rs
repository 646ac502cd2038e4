//! Cookies, compression and odd headers, on both runtimes' HTTP stacks.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use mcp_tokio::{CallError, Client, ClientBuilder, HttpTarget, Limits};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{sockets::*, stacks::accept, support::*};

const RUNTIMES: [&str; 2] = ["tokio", "smol"];

async fn connect(runtime: &str, client: ClientBuilder, target: HttpTarget) -> Client {
    match runtime {
        "tokio" => mcp_tokio::connect_http(client, target).await.unwrap(),
        _ => mcp_smol::connect_http(client, target).await.unwrap(),
    }
}

/// A server whose one tool adds the header lines that it is given to its response, packs that as
/// it is told to, and says which cookies and codings the request named. It never ends a body.
async fn mock() -> HttpTarget {
    format!("http://{}/v1/mcp", accept(respond).await).into()
}

async fn respond(socket: TcpStream) -> std::io::Result<()> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("content-length: ").parse().unwrap()];
    socket.read_exact(&mut body).await?;
    let request: Value = serde_json::from_slice(&body)?;

    let argument = |name| request["params"]["arguments"][name].as_str().unwrap_or_default();
    let text = format!("{} {}", header("accept-encoding: "), header("cookie: "));
    let result = json!({
        "supportedVersions": [MODERN],
        "capabilities": { "tools": {} },
        "tools": [],
        "content": [{ "type": "text", "text": text + argument("padding") }],
    });
    let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    let event = format!("data: {reply}\n\n").into_bytes();
    let (mut gzip, mut zlib) = (
        GzEncoder::new(Vec::new(), Compression::fast()),
        ZlibEncoder::new(Vec::new(), Compression::fast()),
    );
    let body = match argument("pack") {
        "gzip" => gzip.write_all(&event).and_then(|()| gzip.flush()).map(|()| gzip.get_ref())?,
        "zlib" => zlib.write_all(&event).and_then(|()| zlib.flush()).map(|()| zlib.get_ref())?,
        _ => &event,
    };
    let head = format!("HTTP/1.1 200 OK\r\n{}\r\n", argument("headers").replace('\n', "\r\n"));
    socket.write_all(&[head.as_bytes(), body].concat()).await?;
    socket.read_u8().await.map(drop)
}

async fn call(client: &Client, arguments: Value) -> Result<String, CallError> {
    Ok(client.call_tool("any", arguments).await?.text())
}

/// Has the server set these cookies, and returns those of the request after that.
async fn set(client: &Client, cookies: &[&str]) -> String {
    let headers = String::from_iter(cookies.iter().map(|it| format!("Set-Cookie: {it}\n")));
    call(client, json!({ "headers": headers })).await.unwrap();
    call(client, json!({})).await.unwrap().replace("identity ", "")
}

#[tokio::test]
async fn cookies_go_back_on_their_own_connection_while_they_last() {
    patiently(async {
        for runtime in RUNTIMES {
            let target = mock().await.header("Cookie", "own=1");
            let one = connect(runtime, client(MODERN), target.clone()).await;
            let first = [
                "a=1; Path=/; HttpOnly",
                "b=\"x%20y\"",
                "c=1; Max-Age=60",
                "own=2",
                "elsewhere=1; Path=/v1/m",
                "old=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
                "no pair",
            ];
            assert_eq!(set(&one, &first).await, "own=1; b=\"x%20y\"; c=1; a=1");
            assert_eq!(set(&one, &["a=2; Path=/", "b=; Max-Age=0"]).await, "own=1; c=1; a=2");
            assert_eq!(set(&connect(runtime, client(MODERN), target).await, &[]).await, "own=1");

            let flood = [("d", 3000), ("e", 3000), ("f", 3000), ("g", 5000)]
                .map(|(name, size)| format!("{name}={}", "x".repeat(size)));
            let kept = set(&one, &flood.each_ref().map(String::as_str)).await;
            assert_eq!(kept.replace('x', ""), "own=1; e=; f=");
        }
    })
    .await;
}

#[tokio::test]
async fn a_response_is_unpacked_as_it_comes_or_fails_with_its_coding() {
    patiently(async {
        for runtime in RUNTIMES {
            let mut limits = Limits::default();
            limits.max_message_size = 100_000;
            let client = connect(runtime, client(MODERN).limits(limits), mock().await).await;
            let padding = String::from_iter((0..10_000).map(|n| n.to_string()));
            for (pack, headers) in [
                ("gzip", "Content-Encoding: GZIP\n"),
                ("zlib", "Content-Encoding : deflate\n"),
                ("", "Content-Encoding: none\nX-Folded: a\n b\n"),
            ] {
                let arguments = json!({ "pack": pack, "headers": headers, "padding": padding });
                assert_eq!(call(&client, arguments).await.unwrap(), format!("identity {padding}"));
            }
            for (pack, coding, why) in [
                ("", "br", "Content-Encoding `br`"),
                ("", "gzip", "not packed as"),
                ("gzip", "gzip", "max_message_size"),
            ] {
                let (headers, padding) =
                    (format!("Content-Encoding: {coding}\n"), "x".repeat(200_000));
                let arguments = json!({ "pack": pack, "headers": headers, "padding": padding });
                assert_has(call(&client, arguments).await.unwrap_err(), why);
            }
        }
    })
    .await;
}
