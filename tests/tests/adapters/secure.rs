//! HTTPS and proxies, which each adapter's HTTP stack does in its own way.

use std::{io, net::SocketAddr, sync::Arc};

use futures_rustls::{TlsAcceptor, rustls};
use mcp_tokio::{CallError, HttpTarget};
use serde_json::json;
use smol::{
    Task, channel,
    future::FutureExt,
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, split},
    net::{TcpListener, TcpStream},
};

use crate::runners::*;

/// Runs `serve` on each connection to a new port, until the task is dropped.
async fn accept<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> (SocketAddr, Task<()>)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let accepting = smol::spawn(async move {
        let mut connections = Vec::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.push(smol::spawn(serve(socket)));
        }
    });
    (address, accepting)
}

async fn splice(
    near: impl AsyncRead + AsyncWrite + Unpin,
    first: &[u8],
    to: SocketAddr,
) -> io::Result<()> {
    let ((reader, writer), mut far) = (split(near), TcpStream::connect(to).await?);
    far.write_all(first).await?;
    copy(reader, far.clone()).or(copy(far, writer)).await.map(drop)
}

/// Ends TLS for `name` in front of `upstream`. Returns its certificate too.
async fn tls_front(name: &str, upstream: SocketAddr) -> (SocketAddr, String, Task<()>) {
    let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let (address, task) = accept(move |socket| {
        let handshake = tls.accept(socket);
        async move { splice(handshake.await?, b"", upstream).await }
    })
    .await;
    (address, made.cert.pem(), task)
}

async fn echo(runner: &Runner, target: HttpTarget) -> Result<(), CallError> {
    let client = runner.connect_http(runner.client(ERAS[1]), target).await?;
    assert_eq!(client.call_tool("echo", json!({ "text": "hi" })).await?.text(), "hi");
    Ok(())
}

#[test]
fn https_needs_a_trusted_certificate_for_the_host() {
    on_each(async |runner| {
        let (upstream, _stop, _serving) = runner.serve_http(runner.server().build().unwrap());
        for (name, is_trusted) in [("127.0.0.1", true), ("127.0.0.1", false), ("other.test", true)]
        {
            let (address, certificate, _front) = tls_front(name, upstream).await;
            let target = HttpTarget::new(format!("https://{address}/mcp"));
            let target = if is_trusted { target.root_certificates(certificate) } else { target };
            match (echo(runner, target).await, is_trusted && name == "127.0.0.1") {
                (Err(CallError::Unreachable(why)), false) => {
                    assert!(why.contains("certificate"), "{why}")
                }
                (outcome, is_valid) => assert!(outcome.is_ok() && is_valid, "{outcome:?}"),
            }
        }
    });
}

#[test]
fn a_proxy_forwards_http_and_tunnels_https() {
    on_each(async |runner| {
        let (plain, _stop, _serving) = runner.serve_http(runner.server().build().unwrap());
        let (secure, certificate, _front) = tls_front("127.0.0.1", plain).await;
        let cases = [
            (format!("http://{plain}/mcp"), format!("POST http://{plain}/mcp ")),
            (format!("https://{secure}/mcp"), format!("CONNECT {secure} ")),
        ];
        for (url, expected) in cases {
            let (sender, heads) = channel::unbounded();
            let (proxy, _proxying) = accept(move |mut socket| {
                let sender = sender.clone();
                async move {
                    let (mut head, mut byte) = (Vec::new(), [0]);
                    while !head.ends_with(b"\r\n\r\n") {
                        socket.read_exact(&mut byte).await?;
                        head.extend(byte);
                    }
                    sender.try_send(String::from_utf8_lossy(&head).into_owned()).unwrap();
                    if !head.starts_with(b"CONNECT") {
                        return splice(socket, &head, plain).await;
                    }
                    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    splice(socket, b"", secure).await
                }
            })
            .await;

            let target = HttpTarget::new(url).root_certificates(&*certificate);
            echo(runner, target.proxy(format!("http://a:b@{proxy}"))).await.unwrap();
            let head = heads.try_recv().unwrap();
            assert!(head.starts_with(&expected) && head.contains("Basic YTpi"), "{head}");
        }
    });
}

#[test]
fn settings_that_cannot_be_used_are_refused() {
    on_each(async |runner| {
        let (address, _stop, _serving) = runner.serve_http(runner.server().build().unwrap());
        let target = HttpTarget::new(format!("http://{address}/mcp"));
        for target in [
            target.clone().proxy("http://["),
            target.root_certificates("not PEM"),
            "ftp://a".into(),
        ] {
            assert!(matches!(echo(runner, target).await, Err(CallError::InvalidRequest(_))));
        }
    });
}
