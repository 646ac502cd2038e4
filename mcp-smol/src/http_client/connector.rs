//! Opens a connection: TCP, through a proxy if there is one, and then TLS.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_rustls::{
    TlsConnector,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
    rustls::{ClientConfig, crypto::aws_lc_rs},
};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::{
    legacy::connect::{Connected, Connection, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use mcp_service::{
    BoxFuture, Error,
    adapter::HttpSettings,
    http::{HeaderValue, Uri},
};
use rustls_platform_verifier::Verifier;
use smol::{
    Timer,
    future::FutureExt,
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use smol_hyper::rt::FuturesIo;
use socket2::{SockRef, TcpKeepalive};
use tower_service::Service;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Connector {
    /// Or why there is none: plain HTTP must work on a machine without certificates.
    tls: Result<TlsConnector, String>,
    proxies: Option<Arc<Matcher>>,
    pinned: Option<(String, Vec<IpAddr>)>,
}

impl Connector {
    pub(super) fn new(settings: &HttpSettings) -> Result<Self, Error> {
        let mut roots = Vec::new();
        for pem in &settings.roots {
            let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
            roots.extend(
                Some(found)
                    .filter(|found| !found.is_empty())
                    .ok_or("no certificate was found in the PEM text")?,
            );
        }
        let proxies = match &settings.proxy {
            Some(url) => {
                let matcher = Matcher::builder().all(url).build();
                // A matcher ignores a proxy that it cannot parse, and we would connect directly.
                matcher
                    .intercept(&Uri::from_static("http://server/"))
                    .ok_or("the proxy's URL cannot be read")?;
                Some(matcher)
            }
            None => settings.system_proxy.then(Matcher::from_env),
        };
        Ok(Self {
            tls: tls(roots).map_err(|error| error.to_string()),
            proxies: proxies.map(Arc::new),
            pinned: settings.pinned.clone(),
        })
    }

    /// What the proxy wants on a request that it forwards. A tunnel gets them when it is opened.
    pub(super) fn forwarding_credentials(&self, url: &Uri) -> Option<HeaderValue> {
        self.proxies.as_ref()?.intercept(url).filter(|_| !is_https(url))?.basic_auth().cloned()
    }

    async fn open(self, url: Uri) -> io::Result<Socket> {
        let proxy = self.proxies.as_ref().and_then(|proxies| proxies.intercept(&url));
        let direct = Self { proxies: None, ..self.clone() };
        let stream: Box<dyn Stream> = match proxy {
            Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
                return Err(io::Error::other("only HTTP and HTTPS proxies can be used"));
            }
            Some(proxy) if is_https(&url) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), direct);
                let mut tunnel =
                    proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                tunnel.call(url.clone()).await.map_err(io::Error::other)?.io.into_inner()
            }
            Some(proxy) => {
                let socket = direct.clone().call(proxy.uri().clone()).await?;
                return Ok(Socket { forwards: true, ..socket });
            }
            None => {
                let port = url.port_u16().unwrap_or(if is_https(&url) { 443 } else { 80 });
                let socket = match self.pinned.iter().find(|(pinned, _)| pinned == host(&url)) {
                    Some((_, addresses)) => {
                        let addresses = addresses.iter().map(|ip| SocketAddr::new(*ip, port));
                        TcpStream::connect(&*addresses.collect::<Vec<_>>()).await?
                    }
                    None => TcpStream::connect((host(&url), port)).await?,
                };
                socket.set_nodelay(true)?;
                // Without probes, a quiet stream whose server has vanished would never end.
                let probes = TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(KEEP_ALIVE);
                SockRef::from(&socket).set_tcp_keepalive(&probes)?;
                Box::new(socket)
            }
        };

        if !is_https(&url) {
            return Ok(Socket { io: FuturesIo::new(stream), forwards: false });
        }
        let name = ServerName::try_from(host(&url).to_owned()).map_err(io::Error::other)?;
        let secured = self.tls.map_err(io::Error::other)?.connect(name, stream).await?;
        Ok(Socket { io: FuturesIo::new(Box::new(secured)), forwards: false })
    }
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Socket>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().open(url).or(async {
            Timer::after(CONNECT_TIMEOUT).await;
            Err(io::ErrorKind::TimedOut.into())
        }))
    }
}

fn tls(roots: Vec<CertificateDer<'static>>) -> Result<TlsConnector, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Arc::new(Verifier::new_with_extra_roots(roots, provider.clone())?);
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // rustls calls any verifier but its own dangerous; this one is the operating system's.
    Ok(Arc::new(
        config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth(),
    )
    .into())
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Socket {
    io: FuturesIo<Box<dyn Stream>>,
    /// It leads to a proxy, which must be sent whole URLs.
    forwards: bool,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
