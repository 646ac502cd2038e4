//! The whole service, on a tokio runtime with one thread.

use bench_wire::{Era, Result, payload};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use mcp_tokio::{
    HttpOptions, HttpService,
    http::{HeaderValue, Request},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    runtime::{Builder, Runtime},
};
use tower_service::Service;

use crate::{Meter, Subject};

const PIPE: usize = 64 << 10;

pub struct Pipe {
    runtime: Runtime,
    stream: DuplexStream,
    output: Vec<u8>,
}

impl Pipe {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (stream, theirs) = tokio::io::duplex(PIPE);
        runtime.spawn(mcp_tokio::serve(bench_tools::server()?, theirs));
        Ok(Self { runtime, stream, output: Vec::with_capacity(PIPE) })
    }
}

impl Subject for Pipe {
    fn exchange(&mut self, meter: &mut Meter, input: &[u8], replies: usize) -> Result<Vec<u8>> {
        self.output.clear();
        let exchange = async {
            self.stream.write_all(input).await?;
            while memchr::memchr_iter(b'\n', &self.output).count() < replies {
                assert_ne!(self.stream.read_buf(&mut self.output).await?, 0, "the server hung up");
            }
            std::io::Result::Ok(())
        };
        meter.run(|| self.runtime.block_on(exchange))?;
        Ok(self.output.clone())
    }
}

pub struct Http {
    runtime: Runtime,
    service: HttpService,
    era: Era,
    session: Option<HeaderValue>,
}

impl Http {
    pub fn new(era: Era) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let _inside = runtime.enter();
        let service = mcp_tokio::http_service(bench_tools::server()?, HttpOptions::new());
        Ok(Self { runtime, service, era, session: None })
    }
}

impl Subject for Http {
    fn exchange(&mut self, meter: &mut Meter, input: &[u8], _: usize) -> Result<Vec<u8>> {
        let head = Request::post("/mcp").header("host", "localhost");
        let head = self.era.headers().fold(head, |head, (name, value)| head.header(name, value));
        let head = self.session.iter().fold(head, |head, id| head.header("mcp-session-id", id));
        let request = head.body(Full::new(Bytes::copy_from_slice(input.trim_ascii_end())))?;
        let exchange = async {
            let (mut head, body) = self.service.call(request).await?.into_parts();
            assert!(head.status.is_success(), "{}", head.status);
            if self.session.is_none() && self.era == Era::Legacy {
                self.session = head.headers.remove("mcp-session-id");
            }
            Result::Ok(body.collect().await?.to_bytes())
        };
        Ok(payload(&meter.run(|| self.runtime.block_on(exchange))?).into())
    }
}
