//! The cookies of one connection, by which a balancer keeps it on the replica that has its session.
//!
//! A connection never leaves its origin, so `Domain` and `Secure` have nothing to decide.

use std::{collections::VecDeque, time::Duration};

use cookie::Cookie;
use http::{
    HeaderMap, Request,
    header::{COOKIE, SET_COOKIE},
};

use super::secret;

/// For one cookie, as in RFC 6265.
const MAX_SIZE: usize = 4096;
/// For all. Proxies refuse a header of 8 KiB.
const MAX_TOTAL: usize = 7 << 10;

/// Oldest first.
#[derive(Default)]
pub(super) struct Cookies(VecDeque<Kept>);

struct Kept {
    name: String,
    value: String,
    path: String,
    /// In Unix time.
    expires: Option<i64>,
}

impl Cookies {
    /// Keeps what the response to a request for `path` sets.
    pub(super) fn keep(&mut self, path: &str, response: &HeaderMap, now: Duration) {
        let lines = response.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_SIZE);
        for cookie in lines.filter_map(|line| Cookie::parse(line.to_str().ok()?).ok()) {
            let new = Kept::new(&cookie, path, now);
            self.0.retain(|old| (&old.name, &old.path) != (&new.name, &new.path));
            self.0.push_back(new);
            self.0.retain(|kept| kept.is_alive(now));
            while self.0.iter().map(Kept::size).sum::<usize>() > MAX_TOTAL {
                self.0.pop_front();
            }
        }
    }

    /// Adds them to those that the application has set, which they never replace.
    pub(super) fn add_to<B>(&self, request: &mut Request<B>, now: Duration) {
        let path = request.uri().path();
        let mut due =
            Vec::from_iter(self.0.iter().filter(|it| it.is_alive(now) && it.covers(path)));
        if due.is_empty() {
            return;
        }
        due.sort_by_key(|kept| std::cmp::Reverse(kept.path.len()));
        let own = request.headers().get_all(COOKIE).iter();
        let own = own.map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        let mut pairs = Vec::from_iter(own);
        let own = Vec::from_iter(Cookie::split_parse(pairs.join("; ")).flatten());
        due.retain(|kept| own.iter().all(|own| own.name() != kept.name));
        pairs.extend(due.iter().map(|kept| format!("{}={}", kept.name, kept.value)));
        if let Some(header) = secret(&pairs.join("; ")) {
            request.headers_mut().insert(COOKIE, header);
        }
    }
}

impl Kept {
    fn new(cookie: &Cookie<'_>, path: &str, now: Duration) -> Self {
        let folder = path.rsplit_once('/').map(|(folder, _)| folder).filter(|it| !it.is_empty());
        let path = cookie.path().filter(|path| path.starts_with('/')).or(folder).unwrap_or("/");
        let expires = match cookie.max_age() {
            Some(age) => Some(now.as_secs().cast_signed().saturating_add(age.whole_seconds())),
            None => cookie.expires_datetime().map(|time| time.unix_timestamp()),
        };
        Self {
            name: cookie.name().into(),
            value: cookie.value().into(),
            path: path.into(),
            expires,
        }
    }

    fn is_alive(&self, now: Duration) -> bool {
        self.expires.is_none_or(|end| now.as_secs().cast_signed() < end)
    }

    fn covers(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.path);
        rest.is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/')
        })
    }

    fn size(&self) -> usize {
        self.name.len() + self.value.len() + self.path.len() + "=; ".len()
    }
}
