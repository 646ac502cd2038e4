//! Where a server may send us on to. Our headers may hold credentials, so never to another origin.

use fluent_uri::UriRef;
use http::{HeaderValue, Method as Verb, StatusCode, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::{
    ExchangeId, Mode, Transport,
    job::{Job, Kind},
};
use crate::{Now, rpc::Quoted};

const MAX_REDIRECTS: usize = 3;
/// A segment of our own path that is this long may be a key.
const KEY_LENGTH: usize = 16;
/// What a URL must escape, and servers do not.
const UNESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

impl Transport {
    /// Sends the same request to `location`, or says why not.
    pub(super) fn redirect(
        &mut self,
        now: Now,
        id: ExchangeId,
        status: StatusCode,
        location: &HeaderValue,
    ) -> Result<(), String> {
        let Some(job) = self.open.get(&id).map(|open| &open.job) else { return Ok(()) };
        let url =
            self.resolve(job, location.as_bytes()).map_err(|to| format!("it leads to {to}"))?;
        let is_followed = match status.as_u16() {
            301 | 302 | 307 | 308 => true,
            // This says that the request has been run.
            303 => job.verb() != Verb::POST || job.kind.is_handshake(),
            _ => false,
        };
        if !is_followed {
            let url = self.show(&url);
            return Err(format!("it leads to {url}; if that is the server, connect to it"));
        }
        if job.redirects.len() >= MAX_REDIRECTS {
            return Err("it redirects too often".into());
        }
        if let Some(mut open) = self.abort(id) {
            open.job.redirects.push(url);
            self.send(now, open.job);
        }
        Ok(())
    }

    /// Where the handshake has been sent on to is the endpoint. A later redirect may be a passing one.
    pub(super) fn move_endpoint(&mut self, kind: Kind, url: Uri) {
        match (kind, &mut self.mode) {
            (Kind::Initialize, Mode::Old(endpoint)) => *endpoint = url,
            (Kind::Probe | Kind::Initialize, _) => self.url = url,
            _ => {}
        }
    }

    /// For the end of an error's message.
    pub(super) fn detour(&self, job: &Job) -> String {
        let last = job.redirects.last();
        last.map(|url| format!(" (after a redirect to {})", self.show(url))).unwrap_or_default()
    }

    /// Resolves a reference in the response to `job`, or describes the place that we will not go to.
    pub(super) fn resolve(&self, job: &Job, reference: &[u8]) -> Result<Uri, String> {
        let base = self.url_of(job);
        let url = join(base, reference).ok_or("something that is no URL")?;
        if origin(&url) == origin(base) {
            return Ok(url);
        }
        // A server behind a proxy that ends TLS takes its own URL for a plain one.
        let secured = url.to_string().strip_prefix("http:").map(|rest| format!("https:{rest}"));
        let secured = secured.and_then(|url| url.parse().ok());
        secured.filter(|url| origin(url) == origin(base)).ok_or_else(|| {
            let url = self.show(&url);
            format!("{url}, which is not on its own origin; if you trust that, connect there")
        })
    }

    /// A URL without what may be a key.
    fn show(&self, url: &Uri) -> String {
        let is_key =
            |segment: &str| segment.len() >= KEY_LENGTH && self.url.path().contains(segment);
        let path = url.path().split('/').map(|it| if is_key(it) { "..." } else { it });
        let path = Vec::from_iter(path).join("/");
        let host = url.authority().and_then(|it| it.as_str().rsplit('@').next());
        let [scheme, host] = [url.scheme_str(), host].map(Option::unwrap_or_default);
        Quoted(&format!("{scheme}://{host}{path}")).to_string()
    }
}

fn join(base: &Uri, reference: &[u8]) -> Option<Uri> {
    let escaped = |url: &[u8]| percent_encode(url.trim_ascii(), UNESCAPED).to_string();
    let base = fluent_uri::Uri::parse(escaped(base.to_string().as_bytes())).ok()?;
    let resolved = UriRef::parse(escaped(reference)).ok()?.resolve_against(&base).ok()?;
    resolved.as_str().parse().ok()
}

fn origin(url: &Uri) -> impl PartialEq + use<> {
    let default = if url.scheme_str() == Some("https") { 443 } else { 80 };
    let host = url.host().map(str::to_ascii_lowercase);
    (url.scheme().cloned(), host, url.port_u16().unwrap_or(default))
}
