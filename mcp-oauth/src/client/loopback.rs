//! Takes a browser's redirect on this machine (RFC 8252).
//!
//! It waits for one request from a person, so it polls: that needs no runtime's sockets.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::Duration,
};

use mcp_service::{Error, Web};
use url::Url;

use super::code::parameter;
use crate::crypto::Secret;

const PAUSE: Duration = Duration::from_millis(25);
/// Browsers open connections that they never use. A new one takes the place of the oldest.
const MAX_VISITORS: usize = 32;
const MAX_HEAD: u64 = 64 << 10;

pub(super) struct Loopback {
    listener: TcpListener,
    pub(super) uri: Url,
}

struct Visitor {
    socket: TcpStream,
    head: Vec<u8>,
}

impl Loopback {
    pub(super) fn bind(port: u16) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| format!("port {port} cannot take the browser's reply: {error}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self { uri: format!("http://{}/callback", listener.local_addr()?).parse()?, listener })
    }

    /// Any page can send the browser here, so a request without our `state` ends nothing.
    pub(super) async fn reply_to(&self, web: &Web, state: &Secret) -> Url {
        let mut visitors = VecDeque::new();
        loop {
            let sockets = self.listener.incoming().take(MAX_VISITORS).map_while(Result::ok);
            let sockets = sockets.filter(|socket| socket.set_nonblocking(true).is_ok());
            visitors.extend(sockets.map(|socket| Visitor { socket, head: Vec::new() }));
            visitors.drain(..visitors.len().saturating_sub(MAX_VISITORS));

            for mut visitor in std::mem::take(&mut visitors) {
                match visitor.target().map(|target| self.uri.join(&target?).ok()) {
                    Ok(Some(url)) if parameter(&url, "state").as_ref() == Some(&state.0) => {
                        visitor.answer(
                            "200 OK",
                            "You can close this page, and go back to the application.",
                        );
                        return url;
                    }
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        visitors.push_back(visitor)
                    }
                    _ => visitor
                        .answer("400 Bad Request", "This is not the sign-in that is under way."),
                }
            }
            web.runtime().sleep(PAUSE).await;
        }
    }
}

impl Visitor {
    /// What it asks for, once the whole head has come.
    fn target(&mut self) -> io::Result<Option<String>> {
        let room = MAX_HEAD - self.head.len() as u64;
        let read = (&self.socket).take(room).read_to_end(&mut self.head);
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&self.head) {
            Ok(httparse::Status::Complete(_)) => Ok(request.path.map(str::to_owned)),
            Ok(httparse::Status::Partial) => read.map(|_| None),
            Err(_) => Ok(None),
        }
    }

    fn answer(mut self, status: &str, text: &str) {
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
             cache-control: no-store\r\nconnection: close\r\n\r\n{text}",
            text.len()
        );
        _ = self.socket.write_all(response.as_bytes());
    }
}
