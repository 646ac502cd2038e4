use std::io;

use mcp_service::adapter::{self, Pipe};
use smol::{
    Unblock,
    io::{AsyncReadExt, AsyncWriteExt},
};

pub(crate) fn stdio() -> io::Result<Pipe> {
    adapter::stdio(
        |file| match file {
            #[cfg(unix)]
            Some(file) => smol::Async::new_nonblocking(file).map(AsyncReadExt::boxed_reader),
            _ => Ok(Unblock::new(io::stdin()).boxed_reader()),
        },
        |file| match file {
            #[cfg(unix)]
            Some(file) => smol::Async::new_nonblocking(file).map(AsyncWriteExt::boxed_writer),
            _ => Ok(Unblock::new(io::stdout()).boxed_writer()),
        },
    )
}
