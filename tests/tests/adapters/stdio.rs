//! A server keeps its standard streams to itself, whatever they are.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};

use crate::runners::{ERAS, PATIENCE};

const SERVER: &str = env!("CARGO_BIN_EXE_stray-server");
const RUNTIMES: [&str; 3] = ["tokio", "smol", "async-std"];
const STRAYS: &str = "before,handler,child,after,Err(ResourceBusy)";

#[test]
fn pipes() {
    for runtime in RUNTIMES {
        let mut server = Running::start(runtime, Stdio::piped(), Stdio::piped(), Stdio::piped());
        let (input, output) = (server.0.stdin.take().unwrap(), server.0.stdout.take().unwrap());
        converse(input, output, drop);
        assert_eq!(server.strays(), STRAYS);
    }
}

#[test]
fn one_socket_for_both() {
    for runtime in RUNTIMES {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let theirs = OwnedFd::from(theirs);
        let mut server =
            Running::start(runtime, theirs.try_clone().unwrap(), theirs, Stdio::piped());
        converse(ours.try_clone().unwrap(), ours, |ours| ours.shutdown(Shutdown::Write).unwrap());
        assert_eq!(server.strays(), STRAYS);
    }
}

#[test]
fn files() {
    let folder = tempfile::tempdir().unwrap();
    let (requests, replies) = (folder.path().join("requests"), folder.path().join("replies"));
    // The call lies beyond what std reads ahead.
    fs::write(&requests, opening() + &" ".repeat(100_000) + &call("stray")).unwrap();
    for runtime in RUNTIMES {
        let (input, output) = (File::open(&requests).unwrap(), File::create(&replies).unwrap());
        assert_eq!(Running::start(runtime, input, output, Stdio::piped()).strays(), STRAYS);
        let replies = Lines::of(File::open(&replies).unwrap());
        assert_eq!(replies.text_of_call(), r#"read """#);
        assert_eq!(replies.next(), None);
    }
}

#[test]
fn a_terminal() {
    for runtime in RUNTIMES {
        let (mut server, mut keyboard, screen) = Running::on_terminal(runtime, "stray");
        assert_eq!(screen.text_of_call(), r#"read """#);
        keyboard.write_all(b"\x04").unwrap();
        assert_eq!(server.strays(), STRAYS);
    }
}

#[test]
fn standard_error_that_is_the_output_gets_no_strays() {
    for runtime in RUNTIMES {
        let (output, both) = io::pipe().unwrap();
        let mut server = Running::start(runtime, Stdio::piped(), both.try_clone().unwrap(), both);
        let input = server.0.stdin.as_mut().unwrap();
        input.write_all((opening() + &call("stray")).as_bytes()).unwrap();
        assert_eq!(Lines::of(output).text_of_call(), r#"read """#);
    }
}

#[test]
fn a_child_that_asks_on_the_terminal_fails_at_once() {
    let (_server, _keyboard, screen) = Running::on_terminal("tokio", "prompt");
    let why = screen.text_of_call();
    assert!(why.contains("the server exited") && why.contains("/dev/tty"), "{why}");
}

/// The input stays open until the reply, so a stray read of the real one would never return. The
/// output must then end, although the server and its child live on.
fn converse<W: Write>(mut input: W, output: impl Read + Send + 'static, close: impl FnOnce(W)) {
    input.write_all((opening() + &call("stray")).as_bytes()).unwrap();
    let replies = Lines::of(output);
    assert_eq!(replies.text_of_call(), r#"read """#);
    close(input);
    assert_eq!(replies.next(), None);
}

fn opening() -> String {
    let client = json!({ "name": "raw", "version": "1" });
    let params = json!({ "protocolVersion": ERAS[0], "capabilities": {}, "clientInfo": client });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    format!("the line that it reads first\n{request}\n")
}

fn call(tool: &str) -> String {
    let params = json!({ "name": tool });
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params }))
}

struct Running(Child);

impl Running {
    fn start(
        runtime: &str,
        input: impl Into<Stdio>,
        output: impl Into<Stdio>,
        errors: impl Into<Stdio>,
    ) -> Self {
        let mut command = Command::new(SERVER);
        Self(command.arg(runtime).stdin(input).stdout(output).stderr(errors).spawn().unwrap())
    }

    /// Starts it in the foreground of a new terminal, and types a call of `tool`.
    fn on_terminal(runtime: &str, tool: &str) -> (Self, File, Lines) {
        let (ours, theirs) = pty_process::blocking::open().unwrap();
        let command = pty_process::blocking::Command::new(SERVER).arg(runtime);
        let server = Self(command.stderr(Stdio::piped()).spawn(theirs).unwrap());
        let mut keyboard = File::from(OwnedFd::from(ours));
        let screen = Lines::of(keyboard.try_clone().unwrap());
        for typed in (opening() + &call(tool)).lines() {
            keyboard.write_all(format!("{typed}\n").as_bytes()).unwrap();
            assert_eq!(screen.next().unwrap(), typed, "the terminal echoes it");
            if typed.contains("initialize") {
                assert_eq!(screen.message()["id"], 1);
            }
        }
        (server, keyboard, screen)
    }

    fn strays(&mut self) -> String {
        Lines::of(self.0.stderr.take().unwrap()).next().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Fails instead of hanging.
struct Lines(mpsc::Receiver<Option<String>>);

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::sync_channel(0);
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        thread::spawn(move || while sender.send(lines.next()).is_ok() {});
        Self(receiver)
    }

    fn next(&self) -> Option<String> {
        self.0.recv_timeout(PATIENCE).unwrap()
    }

    fn message(&self) -> Value {
        let line = self.next().expect("the output has ended");
        line.parse().unwrap_or_else(|_| panic!("not a message: {line}"))
    }

    fn text_of_call(&self) -> String {
        loop {
            let message = self.message();
            if message["id"] == 2 {
                return message["result"]["content"][0]["text"].as_str().unwrap().into();
            }
        }
    }
}
