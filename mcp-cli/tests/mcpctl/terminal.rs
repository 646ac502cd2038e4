//! A person at a pseudo-terminal.

use std::fs;

use mcp_tokio::{Context, Error, Field, Form, Format, Tool};
use pty_process::{Command, Pty, Size};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Child,
};

use crate::support::{ERAS, HOSTILE_SHOWN, LEGACY, MCPCTL, Served, soon};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const FULL_DAY: &[&str] = &["call", "book_table", "date=2024-12-25", "time=19:00", "party_size=4"];

struct Person {
    pty: Pty,
    child: Child,
    screen: Vec<u8>,
    /// How much of the screen has been looked at.
    seen: usize,
}

impl Person {
    fn runs(server: &Served, era: &str, args: &[&str]) -> Self {
        Self::start(Command::new(MCPCTL).args(args).args(["--protocol", era, "--url", &server.url]))
    }

    fn start(command: Command) -> Self {
        let (pty, terminal) = pty_process::open().unwrap();
        pty.resize(Size::new(40, 120)).unwrap();
        let child = command.env("TERM", "xterm").kill_on_drop(true).spawn(terminal).unwrap();
        Self { pty, child, screen: Vec::new(), seen: 0 }
    }

    async fn sees(&mut self, text: &str) {
        loop {
            let mut unseen = self.screen[self.seen..].windows(text.len());
            if let Some(at) = unseen.position(|window| window == text.as_bytes()) {
                self.seen += at + text.len();
                return;
            }
            let what = format!("{text:?} in {}", String::from_utf8_lossy(&self.screen));
            let read = soon(&what, self.pty.read_buf(&mut self.screen)).await;
            assert!(matches!(read, Ok(1..)), "no {what}");
        }
    }

    async fn presses(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).await.unwrap();
    }

    /// Types each line once its prompt has appeared.
    async fn answers(&mut self, script: &[(&str, &str)]) {
        for (prompt, line) in script {
            self.sees(prompt).await;
            self.presses(&format!("{line}\r")).await;
        }
    }

    async fn ends(&mut self, last_words: &str, status: i32) {
        self.sees(last_words).await;
        assert_eq!(soon("mcpctl to exit", self.child.wait()).await.unwrap().code(), Some(status));
    }
}

#[tokio::test]
async fn a_table_is_booked_through_the_form() {
    let server = Served::start().await;
    for era in ERAS {
        let mut person = Person::runs(&server, era, FULL_DAY);
        person.sees("│ No tables available for 4 at 19:00 on 2024-12-25").await;
        person
            .answers(&[
                ("yes or no> ", ""),
                ("This needs an answer.", "perhaps"),
                ("This must be yes or no.", "y"),
                ("text (optional)> ", "2024-12-26"),
                ("2)  alternativeDate   2024-12-26", "2"),
                ("text [2024-12-26]> ", "2024-12-27"),
                ("[c]ancel> ", "s"),
            ])
            .await;
        person.ends("Booked for 2024-12-27", 0).await;
    }
}

#[tokio::test]
async fn every_kind_of_field_is_checked_and_typed() {
    async fn survey(cx: Context, (): ()) -> Result<String, Error> {
        let form = Form::builder()
            .required("email", Field::string().format(Format::Email))
            .required("seats", Field::integer().minimum(1).maximum(8))
            .optional("tip", Field::number().default(2.5))
            .required("room", Field::select([("in", "Inside"), ("out", "Garden")]))
            .optional("extras", Field::multi_select(["cake", "wine", "band"]).max_items(2))
            .optional("note", Field::string());
        Ok(json!(cx.elicit_form("Details", form.build()?).await?.accepted()).to_string())
    }

    let server = Served::with(|server| server.tool(Tool::new("survey", survey))).await;
    let mut person = Person::runs(&server, LEGACY, &["call", "survey"]);
    person
        .answers(&[
            ("email> ", "ada"),
            ("must be an email address", "ada@example.com"),
            ("a whole number, at least 1, at most 8> ", "9"),
            ("must be at most 8", "3"),
            ("a number [2.5]> ", ""),
            ("2) Garden", "2"),
            ("at most 2 (optional)> ", "1,2,3"),
            ("must have a number of choices of at most 2", "3, cake"),
            ("text (optional)> ", ""),
            ("(left out)", "send"),
        ])
        .await;
    let sent =
        r#"{"email":"ada@example.com","seats":3,"tip":2.5,"room":"out","extras":["band","cake"]}"#;
    person.ends(sent, 0).await;
}

#[tokio::test]
async fn a_form_can_be_declined_or_cancelled() {
    let server = Served::start().await;
    for (keys, outcome) in [
        (":decline\r", "User declined to answer"),
        ("secret\rd\r", "User declined to answer"),
        (":cancel\r", "User cancelled"),
        ("secret\rc\r", "User cancelled"),
        (CTRL_D, "User cancelled"),
    ] {
        let mut person = Person::runs(&server, LEGACY, &["call", "ask_user", "prompt=Well?"]);
        person.sees("text> ").await;
        person.presses(keys).await;
        person.ends(outcome, 0).await;
    }
}

#[tokio::test]
async fn questions_come_one_at_a_time() {
    let server = Served::start().await;
    for era in ERAS {
        let mut person = Person::runs(&server, era, &["call", "multi_input", "--task"]);
        let ada = [("text> ", "Ada"), ("[c]ancel> ", "s")];
        person.answers(&ada).await;
        person.sees("What is your name?").await;
        person.answers(&ada).await;
        person.ends("Hello, Ada and Ada!", 0).await;
    }
}

#[tokio::test]
async fn what_was_typed_for_a_withdrawn_question_is_not_the_next_answer() {
    let (withdraw, withdrawn) = tokio::sync::watch::channel(false);
    let fickle = Tool::new("fickle", move |cx: Context, ()| {
        let mut withdrawn = withdrawn.clone();
        async move {
            let form = Form::builder().required("word", Field::string()).build()?;
            tokio::select! {
                _ = cx.elicit_form("First", form.clone()) => {}
                _ = withdrawn.changed() => {}
            }
            Ok(json!(cx.elicit_form("Second", form).await?.accepted()).to_string())
        }
    });
    let server = Served::with(|server| server.tool(fickle)).await;
    let mut person = Person::runs(&server, LEGACY, &["call", "fickle"]);
    person.sees("text> ").await;
    person.presses("half").await;
    person.sees("half").await;
    withdraw.send_replace(true);
    person.sees("The question was withdrawn.").await;
    person.answers(&[("text> ", "whole"), ("[c]ancel> ", "s")]).await;
    person.ends(r#"{"word":"whole"}"#, 0).await;
}

#[tokio::test]
async fn sampling_is_answered_or_refused() {
    let server = Served::start().await;
    let haiku = || Person::runs(&server, LEGACY, &["call", "write_haiku", "topic=ponds"]);
    let mut person = haiku();
    person.sees("│ user: Write a haiku about ponds").await;
    person.answers(&[("> ", "Old pond"), ("> ", "  a frog"), ("> ", "")]).await;
    person.ends("Haiku:\r\nOld pond\r\n  a frog", 0).await;

    let mut person = haiku();
    person.answers(&[("> ", ":decline")]).await;
    person.ends("the user rejected the request (code -1)", 1).await;
}

// Elsewhere the system chooses the browser.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_url_is_opened_only_on_request() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    // `lynx` is waited for, as a browser that runs in the terminal.
    let (browser, opened) = (folder.path().join("lynx"), folder.path().join("lynx.log"));
    fs::write(&browser, "#!/bin/sh\necho \"$@\" >\"$0.log\"\n").unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();

    let server = Served::start().await;
    for (choice, outcome) in [("d", "Not signed in"), ("m", "Signed in"), ("o", "Signed in")] {
        let args = ["call", "sign_in", "ticket=t", "--url", &server.url];
        let mut person = Person::start(Command::new(MCPCTL).args(args).env("BROWSER", &browser));
        person.sees("Host: example.invalid").await;
        person.answers(&[("URL:  https://example.invalid/sign-in", choice)]).await;
        if choice != "d" {
            person.answers(&[("when you have finished", "")]).await;
        }
        person.ends(outcome, 0).await;
        let expected = (choice == "o").then_some("https://example.invalid/sign-in\n");
        assert_eq!(fs::read_to_string(&opened).ok().as_deref(), expected);
    }
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal() {
    let server = Served::start().await;
    let mut person = Person::runs(&server, LEGACY, &["--json", "--trace", "call", "hostile"]);
    person.answers(&[("one choice [", ""), ("[c]ancel> ", "s")]).await;
    // The result is shown twice: in the trace, and on standard output.
    let result = format!(r#"{{"content":[{{"type":"text","text":"{HOSTILE_SHOWN}"}}]}}"#);
    person.sees(&result).await;
    person.ends(&result, 0).await;
    let screen = String::from_utf8_lossy(&person.screen);
    assert!(!screen.contains(['\x07', '\u{9b}', '\u{202e}']) && !screen.contains("\x1b[2J"));

    Person::runs(&server, LEGACY, &["read", "test://hostile"]).ends(HOSTILE_SHOWN, 0).await;
}

#[tokio::test]
async fn ctrl_c_cancels_at_the_server() {
    let mut server = Served::start().await;
    let bar = format!("25% {HOSTILE_SHOWN}");
    for era in ERAS {
        for (args, underway) in [
            (&["call", "hang"][..], &*bar),
            (&["call", "hang", "--task"], " working"),
            (&["call", "hang_asking", "--task"], "text> "),
        ] {
            let mut person = Person::runs(&server, era, args);
            person.sees(underway).await;
            person.presses(CTRL_C).await;
            person.ends("mcpctl: cancelled", 130).await;
            server.handler_stopped().await;
        }
    }
}

/// Ending the session would stop the handler too, so this looks at the wire.
#[tokio::test]
async fn ctrl_c_in_a_form_sends_a_cancellation() {
    let server = Served::start().await;
    let mut person = Person::runs(&server, LEGACY, &[FULL_DAY, &["--trace"]].concat());
    person.sees("yes or no> ").await;
    person.presses(CTRL_C).await;
    person.sees(r#""method":"notifications/cancelled""#).await;
    person.ends("mcpctl: cancelled", 130).await;
}

#[tokio::test]
async fn ctrl_c_cancels_a_task_that_has_no_id_yet() {
    // It names the task only once the file `$1` exists.
    const SCRIPT: &str = r#"
        while read -r line; do
            case $line in
                *'"initialize"'*) result='{"protocolVersion":"2025-11-25","serverInfo":{"name":"sh"},
                    "capabilities":{"tools":{},"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}}}' ;;
                *'"tools/list"'*) result='{"tools":[{"name":"t","inputSchema":{},
                    "execution":{"taskSupport":"optional"}}]}' ;;
                *'"tools/call"'*) until [ -e "$1" ]; do sleep 0.05; done
                    result='{"task":{"taskId":"t1","status":"working"}}' ;;
                *'"tasks/cancel"'*) result='{"taskId":"t1","status":"cancelled"}' ;;
                *) continue ;;
            esac
            id=${line#*'"id":'}
            echo '{"jsonrpc":"2.0","id":'${id%%,*}',"result":'$result'}'
        done"#;
    for mode in ["--task", "--detach"] {
        let folder = tempfile::tempdir().unwrap();
        let gate = folder.path().join("gate");
        let call = Command::new(MCPCTL).args(["call", "t", mode, "--trace", "--protocol", LEGACY]);
        let mut person = Person::start(call.args(["--", "sh", "-fc", SCRIPT, "sh"]).arg(&gate));
        person.sees(r#""method":"tools/call""#).await;
        person.presses(CTRL_C).await;
        person.sees("waiting for the task's id").await;
        fs::write(gate, "").unwrap();
        person.sees(r#""method":"tasks/cancel""#).await;
        person.ends("mcpctl: cancelled", 130).await;
    }
}

#[tokio::test]
async fn ctrl_c_leaves_no_child_behind() {
    let mute = ["--trace", "tools", "--", "sh", "-c", "echo pid $$ up >&2; exec sleep 600"];
    let mut person = Person::start(Command::new(MCPCTL).args(mute));
    person.sees("pid ").await;
    let start = person.seen;
    person.sees(" up").await;
    let pid = str::from_utf8(&person.screen[start..person.seen - 3]).unwrap().parse().unwrap();
    person.presses(CTRL_C).await;
    person.ends("mcpctl: cancelled", 130).await;
    let pid = rustix::process::Pid::from_raw(pid).unwrap();
    assert_eq!(rustix::process::test_kill_process(pid), Err(rustix::io::Errno::SRCH));
}
