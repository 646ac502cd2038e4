//! Where requests go, and where a server may send them on to. Our headers may hold credentials, so
//! that is never another origin.

use fluent_uri::UriRef;
use http::{HeaderValue, Method as Verb, Request, StatusCode, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::job::{Job, Kind};
use crate::{
    CallError, Revision, http::SESSION_ID, mirror::PROTOCOL_VERSION, revision::Feature, rpc::Quoted,
};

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

#[derive(Debug)]
pub(super) struct Endpoint {
    url: Uri,
    pub(super) mode: Mode,
    /// The revision agreed on. DELETE needs it after the session has closed.
    pub(super) revision: Option<Revision>,
    pub(super) session_id: Option<HeaderValue>,
    /// Counts legacy sessions, so that a 404 for an earlier one is not held against this one.
    pub(super) generation: u64,
}

#[derive(Debug)]
pub(super) enum Mode {
    Streamable,
    /// The server refused `initialize` with this error, so we are trying HTTP+SSE.
    TryingSse(CallError),
    /// HTTP+SSE: messages go to this URL, and everything comes back on one stream.
    Sse(Uri),
}

impl Endpoint {
    pub(super) fn new(url: Uri) -> Self {
        Self { url, mode: Mode::Streamable, revision: None, session_id: None, generation: 0 }
    }

    pub(super) fn is_streamable(&self) -> bool {
        matches!(self.mode, Mode::Streamable)
    }

    pub(super) fn is_sse(&self) -> bool {
        matches!(self.mode, Mode::Sse(_))
    }

    /// Whether a job of this kind gets a reply, and in its own response.
    pub(super) fn replies_in_response(&self, kind: Kind) -> bool {
        kind.wants_reply() && !self.is_sse()
    }

    /// False until a revision has been agreed on.
    pub(super) fn lacks(&self, feature: Feature) -> bool {
        self.revision.is_some_and(|revision| !revision.has(feature))
    }

    pub(super) fn request(&self, job: &Job) -> Request<Vec<u8>> {
        let mut request = job.to_request();
        *request.uri_mut() = self.url_of(job).clone();
        let headers = request.headers_mut();
        headers.extend(self.session_id.clone().map(|id| (SESSION_ID, id)));
        if let Some(revision) = self.revision.filter(|_| job.kind != Kind::Renew) {
            headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()));
        }
        request
    }

    /// Where a redirect sends `job` on to, or why it is not followed.
    pub(super) fn redirect(
        &self,
        job: &Job,
        status: StatusCode,
        location: &HeaderValue,
    ) -> Result<Uri, String> {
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
        Ok(url)
    }

    /// Only a redirect of the handshake moves the endpoint. A later one may be temporary.
    pub(super) fn relocate(&mut self, redirected: Kind, url: Uri) {
        match (redirected, &mut self.mode) {
            (Kind::Initialize, Mode::Sse(endpoint)) => *endpoint = url,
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

    fn url_of<'a>(&'a self, job: &'a Job) -> &'a Uri {
        job.redirects.last().unwrap_or(match &self.mode {
            Mode::Sse(endpoint) => endpoint,
            _ => &self.url,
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
