//! A [`ClientSession`] for wasm32-unknown-unknown that imports nothing. Its host, `client.mjs`,
//! supplies bytes, time and entropy.
//!
//! Bytes cross in one [`buffer`] that Rust owns, so no pointer is dereferenced here. `unsafe` appears
//! only in `#[unsafe(no_mangle)]`, without which a function cannot be exported.
//!
//! A mistake of the host's, such as a call before [`open`], traps. Nothing that the server sends does.

use std::{
    cell::{Cell, RefCell},
    sync::Mutex,
    time::Duration,
};

use mcp_proto::{types::*, *};
use rand_chacha::{
    ChaCha20Rng,
    rand_core::{RngCore, SeedableRng},
};
use serde_json::{Value, json};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
    static NOW: Cell<Now> = Cell::default();
    static SESSION: RefCell<Option<ClientSession>> = RefCell::default();
    /// The host knows a question by its index here.
    static INPUTS: RefCell<Vec<InputId>> = RefCell::default();
}

/// Resizes the buffer, keeping what it holds. The address is good until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Sets the time of the calls that follow, in milliseconds.
#[unsafe(no_mangle)]
pub extern "C" fn set_time(mono: f64, unix: f64) {
    let [mono, unix] = [mono, unix].map(|millis| Duration::from_secs_f64(millis / 1000.0));
    NOW.set(Now { mono, unix });
}

/// Starts the session. The buffer holds 32 random bytes, and then the name of a revision.
#[unsafe(no_mangle)]
pub extern "C" fn open() {
    let bytes = BUFFER.take();
    let (seed, revision) = bytes.split_first_chunk().expect("a seed");
    let revision: Revision = String::from_utf8_lossy(revision).parse().expect("a revision");
    // The module cannot call out for more random bytes, so it stretches these.
    let random = Mutex::new(ChaCha20Rng::from_seed(*seed));
    let entropy = Entropy::new(move |bytes| random.lock().expect("one thread").fill_bytes(bytes));
    let config = ClientConfig::new(Implementation::new("wasm", "1.0"), entropy)
        .capabilities(Capabilities::new().with(Capability::ElicitationForm))
        .revisions(revision);
    SESSION.set(Some(ClientSession::new(NOW.get(), config)));
}

/// Calls a tool as a task. The buffer holds the parameters of `tools/call`.
#[unsafe(no_mangle)]
pub extern "C" fn call_tool() {
    let call: CallTool = serde_json::from_slice(&BUFFER.take()).expect("a tool call");
    with(|session| session.request(NOW.get(), Request::new(&call).task_mode(TaskMode::Follow)));
}

/// Answers a question with the `ElicitResult` in the buffer. Returns whether that fits the form.
#[unsafe(no_mangle)]
pub extern "C" fn answer(input: usize) -> bool {
    let input = INPUTS.with_borrow(|inputs| inputs[input]);
    let answer: ElicitResult = serde_json::from_slice(&BUFFER.take()).expect("an answer");
    with(|session| session.answer(NOW.get(), input, answer).is_ok())
}

/// The buffer holds some of the server's output.
#[unsafe(no_mangle)]
pub extern "C" fn handle_bytes() {
    with(|session| session.handle_bytes(NOW.get(), &BUFFER.take()));
}

/// The server's output has ended.
#[unsafe(no_mangle)]
pub extern "C" fn handle_closed() {
    with(|session| session.handle_stream_closed(NOW.get(), StreamId::MAIN));
}

/// The time that [`poll_timeout`] named has come.
#[unsafe(no_mangle)]
pub extern "C" fn handle_timeout() {
    with(|session| session.handle_timeout(NOW.get()));
}

/// When to call [`handle_timeout`], on the monotonic clock; infinity for never.
#[unsafe(no_mangle)]
pub extern "C" fn poll_timeout() -> f64 {
    with(|session| session.poll_timeout()).map_or(f64::INFINITY, |at| at.as_secs_f64() * 1000.0)
}

/// Puts what is to be sent in the buffer, and returns its length.
#[unsafe(no_mangle)]
pub extern "C" fn poll_transmit() -> usize {
    let mut bytes = Vec::new();
    with(|session| session.poll_transmit(StreamId::MAIN, &mut bytes));
    give(bytes)
}

/// Puts the next event in the buffer as JSON, and returns its length: 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn poll_event() -> usize {
    let event = with(|session| std::iter::from_fn(|| session.poll_event()).find_map(describe));
    event.map_or(0, |event| give(event.to_string().into_bytes()))
}

fn describe(event: ClientEvent) -> Option<Value> {
    Some(match event {
        ClientEvent::Ready(server) => json!({ "revision": server.revision.to_string() }),
        ClientEvent::Task { task, .. } => json!({ "status": task.status }),
        ClientEvent::Input { input, question: Question::Elicit(elicit), .. } => {
            let index = INPUTS.with_borrow(Vec::len);
            INPUTS.with_borrow_mut(|inputs| inputs.push(input));
            json!({ "input": index, "question": elicit })
        }
        ClientEvent::Done { result, .. } => match result.and_then(|r| r.parse::<Value>()) {
            Ok(result) => json!({ "result": result }),
            Err(error) => json!({ "error": error.to_string() }),
        },
        _ => return None,
    })
}

fn with<T>(act: impl FnOnce(&mut ClientSession) -> T) -> T {
    SESSION.with_borrow_mut(|session| act(session.as_mut().expect("an open session")))
}

fn give(bytes: Vec<u8>) -> usize {
    BUFFER.set(bytes);
    BUFFER.with_borrow(Vec::len)
}
