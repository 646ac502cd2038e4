//! Servers as child processes, in real time.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt, net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
};

use mcp_tokio::{CallError, Client, connect_child};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::unix::pipe, runtime::Handle, time::timeout};

use crate::support::*;

const SERVER: &str = env!("CARGO_BIN_EXE_reference-server");

/// Lets a script play a legacy server: `handshake`, then `reply RESULT` to each request.
const PRELUDE: &str = r#"
    next() { read -r line; id=${line#*\"id\":}; id=${id%%[,\}]*}; }
    reply() { next; printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
    handshake() {
        reply '{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"'"$1"'","version":"1"}}'
        read -r initialized
    }
"#;

fn script(body: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{PRELUDE}{body}")).env("SERVER", SERVER);
    command
}

fn any_era() -> mcp_tokio::ClientBuilder {
    Client::builder("test-client", "1.0").probe_timeout(60 * SECOND)
}

/// An empty directory, which is removed afterwards.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str) -> Self {
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("{name}-{}", std::process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn script(&self, body: &str) -> Command {
        let mut command = script(body);
        command.current_dir(&self.0);
        command
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// Makes the pipe `alive`. The future completes once all who have opened it are gone.
    fn lifeline(&self) -> impl Future<Output = ()> + use<> {
        let path = self.0.join("alive");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let mut pipe = pipe::OpenOptions::new().open_receiver(path).unwrap();
        async move { assert_eq!(timeout(60 * SECOND, pipe.read(&mut [0])).await.unwrap().unwrap(), 0) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[track_caller]
fn why_closed<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> String {
    match outcome {
        Err(CallError::Closed(why)) => why,
        other => panic!("expected a closed connection, got {other:?}"),
    }
}

#[tokio::test]
async fn the_reference_server_asks_through_its_pipes() {
    for (revision, threads) in [(LEGACY, "1"), (LEGACY, "2"), (MODERN, "1"), (MODERN, "2")] {
        let mut command = Command::new(SERVER);
        command.args(["--threads", threads]);
        let client = connect_child(confirming(revision), command).await.unwrap();
        let result = client.call_tool("confirm_delete", json!({ "filename": "a" })).without_task();
        assert_eq!(result.await.unwrap().text(), "Deleted 'a'");
        let text = "é".repeat(200_000);
        assert!(client.call_tool("echo", json!({ "text": text })).await.unwrap().text() == text);

        client.close().await;
        drop(client);
        let idle = async {
            while Handle::current().metrics().num_alive_tasks() > 0 {
                tokio::task::yield_now().await;
            }
        };
        timeout(4 * SECOND, idle).await.expect("a task is left");
    }
}

#[tokio::test]
async fn a_child_gets_its_arguments_environment_and_directory() {
    let scratch = Scratch::new("place");
    fs::write(scratch.0.join("file"), "here").unwrap();
    let mut command = scratch.script(r#"handshake "$1, $WORD, $(cat file)""#);
    command.args(["sh", "two words"]).env("WORD", "set");
    let client = connect_child(client(LEGACY), command).await.unwrap();
    assert_eq!(client.server().info.as_ref().unwrap().name, "two words, set, here");
}

#[tokio::test]
async fn a_program_that_cannot_start_says_why() {
    let scratch = Scratch::new("causes");
    fs::write(scratch.0.join("plain"), "#!/bin/sh\n").unwrap();
    // The shell writes it, since a file that one of our threads holds open cannot be run.
    let write = scratch.script(r"printf '#!/bin/sh\r\n' > crlf").status();
    assert!(write.unwrap().success());
    fs::set_permissions(scratch.0.join("crlf"), fs::Permissions::from_mode(0o755)).unwrap();

    for (program, directory, cause) in [
        ("no-such-server", ".", "no such program is in its PATH"),
        ("./no such server", ".", "there is no such file"),
        ("./plain", ".", "the file is not executable"),
        ("/", ".", "that is a directory"),
        ("./crlf", ".", "the interpreter or loader"),
        ("crlf", ".", "the interpreter or loader"),
        (SERVER, "missing", "that directory does not exist"),
        (SERVER, "plain", "that is a file"),
    ] {
        let (mut command, directory) = (Command::new(program), scratch.0.join(directory));
        command.current_dir(&directory).env("PATH", &scratch.0);
        let why = why_closed(connect_child(any_era(), command).await);
        assert_has(why, &format!("cannot start {program:?} in {directory:?}: {cause}"));
    }

    let mut command = Command::new("no-such-server");
    command.env_clear();
    assert_has(why_closed(connect_child(any_era(), command).await), "its environment has no PATH");
}

#[tokio::test]
async fn a_command_line_given_as_the_program_is_not_shown() {
    for line in ["sh s3cret", "no-such-server --key s3cret"] {
        let why = why_closed(connect_child(any_era(), Command::new(line)).await);
        assert!(why.contains("each argument separately") && !why.contains("s3cret"), "{why}");
    }
}

#[tokio::test]
async fn a_command_may_ask_for_a_process_group() {
    let mut command = script("handshake grouped");
    command.process_group(0);
    let client = connect_child(client(LEGACY), command).await.unwrap();
    assert_eq!(client.server().info.as_ref().unwrap().name, "grouped");
}

#[tokio::test]
async fn a_child_that_never_answers_leaves_its_last_words() {
    let scratch = Scratch::new("waiting");
    // This is more than a pipe holds, so the words have been read by the time that `said` is made.
    let child = scratch.script("yes 'sign in first' | head -n 100000 >&2; : > said; sleep 600");
    let connecting = tokio::spawn(connect_child(client(LEGACY).timeout(600 * SECOND), child));
    while !scratch.0.join("said").exists() {
        assert!(!connecting.is_finished());
        tokio::time::sleep(SECOND / 100).await;
    }
    tokio::time::pause();
    let why = why_closed(connecting.await.unwrap());
    assert!(why.contains("no reply within 600s") && why.contains("sign in first"), "{why}");
}

#[tokio::test]
async fn a_child_that_closes_its_output_leaves_its_last_words() {
    let child = script("echo detached >&2; exec >&- 2>&-; sleep 600");
    let why = why_closed(connect_child(client(LEGACY), child).await);
    assert_eq!(why, r#"the server closed its standard input or output after writing "detached""#);
}

#[tokio::test]
async fn a_child_that_exits_at_once_leaves_its_status_and_last_words() {
    let why = why_closed(connect_child(any_era(), script("echo no key >&2; exit 7")).await);
    assert_eq!(why, r#"the server exited (exit status: 7) after writing "no key""#);
}

#[tokio::test]
async fn a_child_that_exits_during_a_call_fails_it() {
    for (ending, status) in [
        ("exit 3", "exit status: 3"),
        (r#"printf '{"jsonrpc":"2.0","id":%s,"res' $id; exit 3"#, "exit status: 3"),
        ("kill -9 $$", "signal: 9"),
        // What it started keeps its pipes open.
        ("sleep 600 & exit 3", "exit status: 3"),
    ] {
        let child = script(&format!("handshake; next; echo oops >&2; {ending}"));
        let client = connect_child(client(LEGACY), child).await.unwrap();
        let why = why_closed(client.ping().await);
        assert!(why.contains(status) && why.contains("oops"), "{ending}: {why}");
        assert_eq!(client.closed().await, CallError::Closed(why));
    }
}

#[tokio::test]
async fn a_reply_just_before_the_exit_counts() {
    let client = connect_child(client(LEGACY), script("handshake; reply {}")).await.unwrap();
    assert_eq!(client.ping().await, Ok(()));
    assert_has(client.closed().await, "exit status: 0");
}

#[tokio::test]
async fn a_child_that_exits_on_the_probe_is_started_again() {
    let scratch = Scratch::new("probe");
    let child = scratch.script(
        r#"if [ -e probe ]; then exec "$SERVER"; fi; read -r line; echo "$line" > probe; exit 1"#,
    );
    let client = connect_child(any_era(), child).await.unwrap();
    assert_has(scratch.read("probe"), "server/discover");
    assert_eq!(client.server().revision, LEGACY);
}

#[tokio::test]
async fn a_child_that_fills_its_standard_error_is_not_stalled() {
    let child = script("head -c 1048576 /dev/zero | tr '\\0' x >&2; handshake; next; echo end >&2");
    let why = why_closed(connect_child(client(LEGACY), child).await.unwrap().ping().await);
    assert!(why.ends_with("xxend\"") && why.len() < 2000, "{why}");
}

#[tokio::test]
async fn a_child_that_exits_at_the_end_of_input_gets_no_signal() {
    let scratch = Scratch::new("polite");
    let child = scratch.script("trap 'echo TERM >> log' TERM; handshake; cat; echo EOF >> log");
    connect_child(client(LEGACY), child).await.unwrap().close().await;
    assert_eq!(scratch.read("log"), "EOF\n");
}

#[tokio::test]
async fn a_stubborn_child_and_its_own_are_gone_after_close() {
    let scratch = Scratch::new("stubborn");
    let all_gone = scratch.lifeline();
    let child = scratch.script(
        "exec 3> alive; (trap '' TERM; exec sleep 600) &
         trap 'echo TERM >> log' TERM; handshake; cat; echo EOF >> log; while :; do wait; done",
    );
    connect_child(client(LEGACY), child).await.unwrap().close().await;
    assert_eq!(scratch.read("log"), "EOF\nTERM\n");
    all_gone.await;
}

#[tokio::test]
async fn a_dropped_client_takes_what_its_child_started_with_it() {
    let scratch = Scratch::new("dropped");
    let all_gone = scratch.lifeline();
    let child = scratch.script(r#"exec 3> alive; sleep 600 & exec "$SERVER""#);
    drop(connect_child(any_era(), child).await.unwrap());
    all_gone.await;
}

#[test]
fn standard_streams_may_be_pipes_sockets_or_files() {
    let client = json!({ "name": "raw", "version": "1" });
    let requests = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize",
            "params": { "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client } }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call",
            "params": { "name": "sleep", "arguments": { "ms": 20 } } }),
    ];
    let input = requests.map(|request| format!("{request}\n")).concat();
    let run = |stdin: Stdio, stdout: Stdio| {
        let output = Command::new(SERVER).stdin(stdin).stdout(stdout).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(input.as_bytes()).unwrap();
    drop(writer);
    let from_pipe = run(reader.into(), Stdio::piped());

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(input.as_bytes()).unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    let (theirs, mut from_socket) = (OwnedFd::from(theirs), String::new());
    run(theirs.try_clone().unwrap().into(), theirs.into());
    ours.read_to_string(&mut from_socket).unwrap();

    let scratch = Scratch::new("files");
    let (requests, replies) = (scratch.0.join("requests"), scratch.0.join("replies"));
    fs::write(&requests, input).unwrap();
    run(File::open(requests).unwrap().into(), File::create(replies).unwrap().into());

    for output in [from_pipe, from_socket, scratch.read("replies")] {
        let replies = output.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>();
        assert_eq!(replies.len(), 2, "{output}");
        assert_eq!(replies[1]["result"]["content"][0]["text"], "slept");
    }
}

#[tokio::test]
async fn a_server_under_a_wrapper_has_time_to_clean_up() {
    let scratch = Scratch::new("wrapped");
    let server =
        "trap 'sleep 0.2; echo tidy > log; exit' TERM; handshake a; while :; do sleep 1; done";
    let client =
        connect_child(client(LEGACY), scratch.script(&format!("({server}); true"))).await.unwrap();
    client.close().await;
    assert_eq!(scratch.read("log"), "tidy\n");
}

#[tokio::test]
async fn a_last_reply_without_its_newline_counts() {
    let body = r#"handshake a; next; printf '{"jsonrpc":"2.0","id":%s,"result":{}}' "$id""#;
    let client = connect_child(client(LEGACY), script(body)).await.unwrap();
    assert_eq!(client.ping().await, Ok(()));
}
