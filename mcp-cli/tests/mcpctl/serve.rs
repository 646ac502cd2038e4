//! `serve`, with real processes. Another `mcpctl serve` stands in for a server on stdio.

use std::{process::Stdio, sync::Arc};

use futures_util::future::join_all;
use mcp_tokio::{
    CallError, Client, ClientBuilder, Context, HttpTarget, Revision, Tool, connect_http,
    types::ElicitResult,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
    sync::Barrier,
};

use crate::support::*;

struct Gateway {
    url: String,
    #[cfg_attr(not(unix), expect(dead_code, reason = "dropping it kills the gateway"))]
    process: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Gateway {
    async fn start(target: &[&str]) -> Self {
        Self::of(&mut command(&[&["serve", "--http", "0"], target].concat())).await
    }

    async fn of(command: &mut Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut gateway = Self { url: String::new(), process, log };
        gateway.url = gateway.logged("listening on ").await.replace("listening on ", "");
        gateway
    }

    async fn logged(&mut self, part: &str) -> String {
        loop {
            let line = soon(part, self.log.next_line()).await.unwrap().expect(part);
            if line.contains(part) {
                return line;
            }
        }
    }

    async fn connect(&self, client: ClientBuilder) -> Client {
        connect_http(client, self.url.as_str()).await.unwrap()
    }
}

fn client(revision: &str) -> ClientBuilder {
    Client::builder("test", "1").revisions(revision.parse::<Revision>().unwrap())
}

fn legacy_on_stdio(url: &str) -> Value {
    json!({ "command": MCPCTL, "args": ["serve", "--url", url], "protocol": LEGACY })
}

#[tokio::test]
async fn it_stands_in_for_one_server_on_stdio() {
    let server = Served::with(|server| server.instructions("Be kind")).await;
    for (ours, theirs) in [(ERAS[0], ERAS[1]), (ERAS[1], ERAS[0])] {
        let gateway =
            ["--protocol", ours, "--", MCPCTL, "serve", "--protocol", theirs, "--url", &server.url];
        let info = run(&[&["info"], &gateway[..]].concat()).await;
        assert!(info.text().contains("Be kind") && info.text().contains("reference"), "{info:?}");
        let call =
            ["call", "confirm_delete", "filename=a", "--task", "--answer", r#"{"confirm":true}"#];
        assert_eq!(run(&[&call[..], &gateway].concat()).await.text(), "Deleted 'a'\n");
    }
    run(&["serve", "--", "./no-such-server"]).await.assert_failed(3, "no-such-server");
}

#[tokio::test]
async fn fifty_clients_of_a_legacy_stdio_server_each_get_only_their_own_question() {
    let server = Served::start().await;
    let config = Config::new(json!({ "old": legacy_on_stdio(&server.url) }));
    let gateway = Gateway::start(&["--config", config.path()]).await;
    let all_are_asked = Arc::new(Barrier::new(50));
    let each = (0..50).map(async |n| {
        let barrier = all_are_asked.clone();
        let answering = client(ERAS[n % 2]).on_form(move |_, form| {
            let barrier = barrier.clone();
            async move {
                barrier.wait().await;
                Ok(ElicitResult::accept(json!({ "answer": format!("{n} saw {}", form.message) })))
            }
        });
        let client = gateway.connect(answering).await;
        let result = client.call_tool("ask_user", json!({ "prompt": n.to_string() })).await;
        assert_eq!(
            result.unwrap().text(),
            format!("User answered: {n} saw Tool wants to ask: {n}")
        );
    });
    soon("all to be answered", join_all(each)).await;
}

#[cfg(unix)]
#[tokio::test]
async fn killing_a_server_fails_only_its_calls_and_a_signal_ends_the_rest() {
    use rustix::process::{Pid, Signal, kill_process, test_kill_process};

    let (mut server, folder) = (Served::start().await, tempfile::tempdir().unwrap());
    let noting_pid = |name: &str| {
        let script = r#"echo $$ >"$1"; exec "$2" serve --url "$3""#;
        json!({ "command": "sh", "args": ["-c", script, "sh", folder.path().join(name), MCPCTL, server.url] })
    };
    let pid = |name: &str| {
        let text = std::fs::read_to_string(folder.path().join(name)).unwrap();
        Pid::from_raw(text.trim().parse().unwrap()).unwrap()
    };
    let config =
        Config::new(json!({ "doomed": noting_pid("doomed"), "other": noting_pid("other") }));
    let mut gateway = Gateway::start(&["--config", config.path()]).await;
    let client = gateway.connect(client(LEGACY)).await;
    let [mut doomed, mut other] =
        ["doomed__hang", "other__hang"].map(|it| client.call_tool(it, ()).stream());
    soon("both to run", join_all([doomed.next(), other.next()])).await;

    kill_process(pid("doomed"), Signal::KILL).unwrap();
    let Some(mcp_tokio::CallEvent::Done(Ok(result))) = soon("the failure", doomed.next()).await
    else {
        panic!("it did not end in a result");
    };
    assert!(result.failed() && result.text().contains("\"doomed\" failed"), "{result:?}");
    let echo = client.call_tool("other__echo", json!({ "text": "here" })).await;
    assert_eq!(echo.unwrap().text(), "here");
    assert!(futures_util::FutureExt::now_or_never(other.next()).is_none());
    drop(other);
    server.handler_stopped().await;

    let own = Pid::from_raw(gateway.process.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(own, Signal::TERM).unwrap();
    assert!(soon("the gateway to exit", gateway.process.wait()).await.unwrap().success());
    assert!(test_kill_process(pid("other")).is_err());
}

#[tokio::test]
async fn an_edit_of_the_file_is_followed_unless_it_is_bad() {
    let server = Served::start().await;
    let only = |tool: &str| json!({ "url": server.url, "includeTools": [tool] });
    let config = Config::new(json!({ "a": only("echo"), "b": only("add") }));
    let mut gateway = Gateway::start(&["--config", config.path()]).await;
    let client = gateway.connect(client(LEGACY)).await;
    let names =
        async || Vec::from_iter(client.list_tools().await.unwrap().into_iter().map(|it| it.name));
    assert_eq!(names().await, ["a__echo", "b__add"]);

    // As PowerShell saves it.
    let edited = json!({ "mcpServers": { "a": only("echo"), "c": only("sleep") } });
    let utf16 = format!("\u{feff}{edited:#}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    std::fs::write(config.path(), utf16).unwrap();
    assert!(gateway.logged("the edit has changed").await.ends_with(r#"["c", "b"]"#));
    assert_eq!(names().await, ["a__echo", "c__sleep"]);

    std::fs::write(config.path(), r#"{ "mcpServers": { "a": { "url": "${UNSET_IN_TESTS}" } } }"#)
        .unwrap();
    assert!(gateway.logged("UNSET_IN_TESTS").await.contains("the edit is not applied"));
    assert_eq!(names().await, ["a__echo", "c__sleep"]);
}

#[tokio::test]
async fn an_address_beyond_loopback_needs_authentication_or_a_flag() {
    let open = ["serve", "--http", "0.0.0.0:0", "--", "./no-such-server"];
    run(&open).await.assert_failed(2, "set MCPCTL_TOKEN, give --issuer, or allow that");
    finish(command(&open).env("MCPCTL_TOKEN", " ")).await.assert_failed(2, "holds no token");
    let both = ["serve", "--http", "0", "--danger-open", "--", "./no-such-server"];
    finish(command(&both).env("MCPCTL_TOKEN", "t")).await.assert_failed(2, "only one of");

    let server = Served::start().await;
    let gateway = Gateway::start(&["--url", &server.url]).await;
    assert!(gateway.url.starts_with("http://127.0.0.1:"), "{}", gateway.url);
    let rebound = HttpTarget::new(&gateway.url).header("Host", "rebound.example");
    let refusal = connect_http(client(LEGACY), rebound).await.unwrap_err();
    assert!(matches!(refusal, CallError::Http { status: 403, .. }), "{refusal}");
}

#[tokio::test]
async fn a_token_lets_its_user_in_and_goes_no_further() {
    let shown = Tool::new("shown", |cx: Context, ()| async move {
        Ok(format!("{:?}", cx.http_request().unwrap().headers.get("authorization")))
    });
    let server = Served::with(|server| server.tool(shown)).await;
    let mut serve = command(&["serve", "--http", "0", "--audit", "--url", &server.url]);
    let mut gateway = Gateway::of(serve.env("MCPCTL_TOKEN", "first second\n")).await;
    let target = HttpTarget::new(&gateway.url);
    for wrong in [target.clone(), target.clone().bearer_token("firs")] {
        let refusal = connect_http(client(LEGACY), wrong).await.unwrap_err().to_string();
        assert!(refusal.contains("401") || refusal.contains("authorization"), "{refusal}");
    }
    let second = connect_http(client(LEGACY), target.bearer_token("second")).await.unwrap();
    assert_eq!(second.call_tool("shown", ()).await.unwrap().text(), "None");
    assert!(gateway.logged("shown").await.contains("token-2"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_does_not_inherit_the_tokens() {
    let script = r#"echo "has ${MCPCTL_TOKEN:-nothing}" >&2"#;
    let mut serve = command(&["serve", "--http", "0", "--", "sh", "-c", script]);
    finish(serve.env("MCPCTL_TOKEN", "s3cret")).await.assert_failed(3, "has nothing");
}

#[tokio::test]
async fn with_an_issuer_it_tells_clients_where_to_sign_in() {
    let server = Served::start().await;
    let oauth = ["--issuer", "http://127.0.0.1:1", "--public-url", "https://mcp.example/mcp"];
    let gateway =
        Gateway::start(&[&oauth[..], &["--scope", "use", "--url", &server.url]].concat()).await;
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let target = HttpTarget::new(&gateway.url).on_unauthorized(move |headers| {
        _ = tell.send(headers["www-authenticate"].to_str().unwrap().to_owned());
        std::future::ready(Err("no token".into()))
    });
    connect_http(client(LEGACY), target).await.unwrap_err();
    let challenge = told.recv().await.unwrap();
    assert!(challenge.contains("https://mcp.example/.well-known/") && challenge.contains("use"));
}

#[tokio::test]
async fn skills_apps_and_events_pass_alone_or_among_other_servers() {
    use mcp_tokio::{
        apps::{App, Apps},
        events::{self, Delivery, Events, Received},
        skills::{self, SkillClient},
    };

    let (full, plain) = (Served::with(mcp_tests::add_extensions).await, Served::start().await);
    let config = Config::new(json!({ "plain": { "url": plain.url }, "full": { "url": full.url } }));
    let targets = [(["--url", &full.url], ""), (["--config", config.path()], "full__")];
    for (target, prefix) in targets {
        let gateway = Gateway::start(&target).await;
        for era in ERAS {
            let client = client(era).extension(&skills::SPEC).extension(Apps).extension(Events);
            let client = gateway.connect(client).await;

            let wiki = SkillClient::new("wiki", client.clone());
            assert_eq!(wiki.list().await.unwrap().skills.len(), 3);
            let refunds = wiki.get("skill://billing/refunds/SKILL.md").await.unwrap();
            let logo = refunds.load().await.unwrap().read("logo.png").await.unwrap();
            assert!(logo.starts_with(b"\x89PNG"));
            assert_eq!(wiki.read_directory("skill://greet").await.is_ok(), prefix.is_empty());

            let (tools, show) = (client.list_tools().await.unwrap(), format!("{prefix}show_chart"));
            assert_eq!(client.call_tool(&show, ()).await.unwrap().text(), "Drawn");
            let tool = tools.iter().find(|tool| tool.name == show).unwrap();
            let app = App::open(&client, tool).await.unwrap().unwrap();
            let refreshed = app.call_tool(&format!("{prefix}refresh_chart"), ()).await;
            assert_eq!(refreshed.unwrap().text(), "Refreshed");

            for delivery in [Delivery::Poll, Delivery::Push].into_iter().filter(|_| era != LEGACY) {
                let hall = events::subscribe::<Value>(
                    &client,
                    "message.posted",
                    json!({ "room": "hall" }),
                );
                let mut hall = hall.delivery(delivery.clone()).await.unwrap();
                let message = json!({ "room": "hall", "text": format!("{delivery:?}") });
                client.call_tool(format!("{prefix}post_message"), &message).await.unwrap();
                let Some(Ok(Received::Event(event))) = soon("an event", hall.next()).await else {
                    panic!("no event came by {delivery:?}");
                };
                assert_eq!(event.data, message);
            }
        }
    }
}
