//! Undoes compression. We ask for none, since it holds events back, but some servers do not listen.

use std::{
    io::{self, Write},
    mem,
};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Response, header::CONTENT_ENCODING};

use super::Chunks;
use crate::Error;

/// How much is unpacked at a time. It can grow a thousandfold, and limits apply to what comes out.
const STEP: usize = 1024;

pub(super) fn decode(response: Response<Chunks>) -> Response<Chunks> {
    let (mut head, body) = response.into_parts();
    let coding = head.headers.remove(CONTENT_ENCODING);
    let coding = coding.as_ref().and_then(|it| it.to_str().ok()).unwrap_or_default();
    let body = match &*coding.to_ascii_lowercase() {
        "gzip" | "x-gzip" => unpack(body, MultiGzDecoder::new(Vec::new()), MultiGzDecoder::get_mut),
        "deflate" => unpack(body, ZlibDecoder::new(Vec::new()), ZlibDecoder::get_mut),
        coding @ ("br" | "zstd" | "compress") => {
            let why = format!(
                "the response has the Content-Encoding `{coding}`, though we asked for none"
            );
            body.map(move |_| Err(why.clone().into())).boxed()
        }
        // Servers also write `none` or `utf-8` here.
        _ => body,
    };
    Response::from_parts(head, body)
}

fn unpack<D: Write + Send + 'static>(
    body: Chunks,
    mut decoder: D,
    output: fn(&mut D) -> &mut Vec<u8>,
) -> Chunks {
    let steps = body.map_ok(|chunk| {
        let starts = (0..chunk.len()).step_by(STEP);
        stream::iter(starts.map(move |at| Ok(chunk.slice(at..chunk.len().min(at + STEP)))))
    });
    let unpacked = steps.try_flatten().map(move |step: Result<Bytes, Error>| {
        decoder.write_all(&step?).and_then(|()| decoder.flush()).map_err(damaged)?;
        Ok(mem::take(output(&mut decoder)).into())
    });
    unpacked.boxed()
}

fn damaged(error: io::Error) -> Error {
    format!("the response is not packed as its Content-Encoding says: {error}").into()
}
