//! The least a server built on serde_json can do and still satisfy the load driver:
//! one parse that borrows the id and the text, one write. No validation, state or dispatch.

use std::{
    borrow::Cow,
    io::{BufRead, BufReader, Write},
};

use bench_common::{Result, ServerOptions, block_on};
use clap::Parser;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

fn main() -> Result {
    let options = ServerOptions::parse();
    match options.listener()? {
        Some(listener) => block_on(options.pool, http(listener)),
        None => stdio(),
    }
}

/// Appends the reply to `message`; returns false if it is a notification, which gets none.
fn answer(message: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let request: Request = serde_json::from_str(str::from_utf8(message)?)?;
    let Some(id) = request.id else { return Ok(false) };
    out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    out.extend_from_slice(id.get().as_bytes());
    match request.params.arguments {
        Some(arguments) => {
            out.extend_from_slice(br#","result":{"content":[{"type":"text","text":"#);
            serde_json::to_writer(&mut *out, &arguments.text)?;
            out.extend_from_slice(b"}]}}");
        }
        None => out.extend_from_slice(br#","result":{"protocolVersion":"2025-11-25"}}"#),
    }
    Ok(true)
}

fn stdio() -> Result {
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin().lock());
    let mut output = std::io::stdout().lock();
    let (mut line, mut out) = (Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        if answer(&line, &mut out)? {
            out.push(b'\n');
        }
        line.clear();
        // One write for everything that one read brought.
        if input.buffer().is_empty() {
            output.write_all(&out)?;
            out.clear();
        }
    }
    Ok(())
}

async fn http(listener: std::net::TcpListener) -> Result {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let io = hyper_util::rt::TokioIo::new(socket);
        let service = hyper::service::service_fn(respond);
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(io, service));
    }
}

async fn respond(request: hyper::Request<Incoming>) -> Result<hyper::Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let mut out = Vec::with_capacity(body.len());
    let status = if answer(&body, &mut out)? { 200 } else { 202 };
    let head = hyper::Response::builder().status(status);
    Ok(head.header(hyper::header::CONTENT_TYPE, "application/json").body(out.into())?)
}
