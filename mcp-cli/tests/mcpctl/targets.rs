//! Ways to name servers.

use axum::{Router, extract::Request, http::StatusCode, middleware};
use mcp_tokio::{HttpOptions, Server, Tool};
use serde_json::{Value, json};

use crate::support::{Config, Ran, Served, run, serve};

#[tokio::test]
async fn mistakes_in_the_target_are_named() {
    const URL: &str = "http://127.0.0.1:0/mcp";
    for (args, cause) in [
        (&[][..], "name a server"),
        (&["--"], "no command after --"),
        (&["--url", URL, "--", "x"], "only one of"),
        (&["--url", "localhost:8000"], "--url must look like"),
        (&["--url", URL, "--server", "a"], "--server needs --config"),
        (&["--url", URL, "--header", "no colon"], "--header must look like"),
        (&["--header", "A: b", "--", "x"], "--header needs an HTTP server"),
        (&["--config", "x.json", "--header", "A: b"], "needs --server"),
        (&["--env", "A=b", "--url", URL], "need -- COMMAND"),
        (&["--cwd", ".", "--config", "x.json"], "need -- COMMAND"),
        (&["--env", "A", "--", "x"], "--env must look like"),
        (&["--cwd", "no-such-folder", "--", "x"], "no-such-folder"),
        (&["--config", "no-such-file.json"], "no-such-file.json"),
    ] {
        run(&[&["tools"], args].concat()).await.assert_failed(2, cause);
    }
    run(&["tools", "--", "./no-such-server"]).await.assert_failed(3, "no-such-server");
}

#[tokio::test]
async fn a_file_of_servers_is_one_target() {
    let tool = |name, says| Tool::new(name, move |_, ()| async move { Ok(says) });
    let small = Server::builder("small", "1").tool(tool("echo", "small")).tool(tool("own", "mine"));
    let (big, small) = (Served::start().await, serve(small).await);
    let config = Config::new(json!({
        "big": { "url": big.url },
        "small": { "url": small },
        "dead": { "command": "./no-such-server" },
        "off": { "command": "./no-such-server", "disabled": true },
    }));

    let tools = config.run(&["tools"]).await;
    tools.assert_failed(3, "dead");
    assert_eq!(tools.stderr.lines().count(), 1, "{tools:?}");
    let tools = String::from_utf8(tools.stdout).unwrap();
    assert!(tools.contains("\nbig     echo") && tools.ends_with("\nsmall   own\n"), "{tools}");

    assert_eq!(config.run(&["call", "own"]).await.text(), "mine\n");
    assert_eq!(config.run(&["read", "test://template/7/data"]).await.text(), r#"{"id":"7"}"#);
    assert_eq!(
        config.run(&["prompt", "test_simple_prompt"]).await.text(),
        "user: A simple prompt\n"
    );
    assert_eq!(config.run(&["call", "echo", "--server", "small"]).await.text(), "small\n");
    config.run(&["call", "echo"]).await.assert_failed(2, r#"["big", "small"] with --server"#);
    config.run(&["call", "nothing"]).await.assert_failed(3, "dead");
    let healthy = Config::new(json!({ "big": { "url": big.url }, "small": { "url": small } }));
    healthy.run(&["call", "nothing"]).await.assert_failed(2, "nothing");
    config.run(&["task", "get", "x"]).await.assert_failed(2, "--server");
    config.run(&["tools", "--server", "typo"]).await.assert_failed(2, "typo");
}

#[tokio::test]
async fn a_tool_that_is_not_for_a_model_is_shown_and_called() {
    let refresh = Tool::new("refresh", |_, ()| async { Ok("fresh") })
        .define(|tool| tool.meta("ui", json!({ "visibility": ["app"] })));
    let (big, small) = (Served::start().await, Server::builder("small", "1").tool(refresh));
    let config =
        Config::new(json!({ "big": { "url": big.url }, "small": { "url": serve(small).await } }));
    assert!(config.run(&["tools"]).await.text().ends_with("\nsmall   refresh\n"));
    assert!(config.run(&["tools", "refresh"]).await.text().starts_with("refresh\n"));
    assert_eq!(config.run(&["call", "refresh"]).await.text(), "fresh\n");
}

#[tokio::test]
async fn an_excluded_tool_is_neither_listed_nor_run() {
    let server = Served::start().await;
    let config = Config::new(json!({
        "on": { "url": server.url, "excludeTools": ["echo"] },
        "foreign": { "type": "ws", "url": "ws://127.0.0.1:0/" },
    }));
    let all = config.run(&["tools", "--json"]).await;
    all.assert_failed(3, "`type`");
    assert!(all.stderr.contains(r#""server":"foreign""#), "{all:?}");
    let tools = config.run(&["tools", "--json", "--server", "on"]).await;
    let count = |ran: &Ran| serde_json::from_slice::<Vec<Value>>(&ran.stdout).unwrap().len();
    assert_eq!(count(&tools), count(&all));
    assert!(
        tools.text().contains(r#""name":"hang""#) && !tools.text().contains(r#""name":"echo""#)
    );

    config.run(&["call", "echo", "text=x"]).await.assert_failed(3, "no server lists");
    for way in ["--json", "--task", "--detach"] {
        let ran = config.run(&["call", "echo", "text=x", way, "--server", "on"]).await;
        ran.assert_failed(2, "does not allow the tool");
    }
    config.run(&["logout", "--server", "foreign"]).await.assert_failed(2, "`type`");
}

#[cfg(unix)]
#[tokio::test]
async fn only_a_command_on_the_command_line_gets_our_environment() {
    const SCRIPT: &str = "echo \"<$OUR_KEY|$ITS_KEY|$TERM|$USER>\" >&2";
    let config = Config::new(json!({
        "one": { "command": "sh", "args": ["-c", SCRIPT], "env": { "ITS_KEY": "its" } },
    }));
    for (target, seen) in [
        (&["--config", config.path()][..], "<|its|dumb|>"),
        (&["--", "sh", "-c", SCRIPT], "<ours||dumb|() {>"),
    ] {
        let mut command = crate::support::command(&[&["tools"], target].concat());
        command.envs([("OUR_KEY", "ours"), ("TERM", "dumb"), ("USER", "() {")]);
        let said = String::from_utf8(command.output().await.unwrap().stderr).unwrap();
        assert!(said.contains(seen), "{said}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_workspace_of_a_file_for_all_projects_is_not_the_home_folder() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".cursor/mcp.json");
    let server =
        json!({ "command": "sh", "args": ["-c", "echo \"<$0>\" >&2", "${workspaceFolder}"] });
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::write(&file, json!({ "mcpServers": { "one": server } }).to_string()).unwrap();

    let mut command = crate::support::command(&["tools", "--config", file.to_str().unwrap()]);
    let output = command.env("HOME", home.path()).current_dir("/usr").output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("</usr>"), "{output:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn an_apps_settings_hold_from_wherever_its_file_is_named() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path().canonicalize().unwrap();
    let project = home.join("p").to_str().unwrap().to_owned();
    let script = ["-c", "echo \"<$0>\" >&2", "${workspaceFolder}"];
    let servers = json!({ "a": { "command": "sh", "args": script }, "b": { "command": "sh", "args": script } });
    let state = json!({ "mcpServers": servers, "disabledMcpServers": ["a"] });
    for (file, text) in [
        (".claude.json", json!({ "projects": { project: state } })),
        (".cursor/mcp.json", json!({ "mcpServers": servers })),
        (".gemini/settings.json", json!({ "mcp": { "excluded": ["a"] } })),
        ("p/.claude/settings.local.json", json!({ "deniedMcpServers": [{ "serverName": "b" }] })),
        ("p/.gemini/settings.json", json!({ "mcpServers": servers })),
        ("p/.mcp.json", json!({ "mcpServers": servers })),
        ("p/sub/empty.json", json!({})),
    ] {
        std::fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
        std::fs::write(home.join(file), text.to_string()).unwrap();
    }
    for (file, server, said) in [
        ("../.mcp.json", "a", "no enabled server"),
        ("../../.claude.json", "b", "no enabled server"),
        ("../.gemini/settings.json", "a", "no enabled server"),
        ("../.gemini/settings.json", "b", "/p>"),
        ("../../.cursor/mcp.json", "a", "/p/sub>"),
    ] {
        let mut command = crate::support::command(&["tools", "--config", file, "--server", server]);
        let output = command.env("HOME", &home).current_dir(home.join("p/sub")).output().await;
        let stderr = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(stderr.contains(said), "{file}: {stderr}");
    }
}

#[tokio::test]
async fn disabled_servers_do_not_count() {
    let server = Served::start().await;
    let off = json!({ "command": "./no-such-server", "disabled": true });
    let config = Config::new(json!({ "off": off, "on": { "url": server.url } }));
    let detached = config.run(&["call", "hang", "--detach"]).await;
    assert_eq!(detached.stderr, "", "an HTTP server's task outlives us");
    assert!(config.run(&["task", "get", detached.text().trim()]).await.text().contains("working"));
    Config::new(json!({ "off": off })).run(&["tools"]).await.assert_failed(2, "no enabled server");
}

#[tokio::test]
async fn headers_reach_the_server_and_not_the_trace() {
    let guard = middleware::map_request(async |request: Request| {
        let allowed = request.headers().get("x-key").is_some_and(|key| key == "open: sesame");
        if allowed { Ok(request) } else { Err(StatusCode::FORBIDDEN) }
    });
    let server = mcp_tests::reference_server().build().unwrap();
    let service = mcp_tokio::http_service(server, HttpOptions::new());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = Router::new().route_service("/mcp", service).layer(guard);
    tokio::spawn(axum::serve(listener, router).into_future());

    let echo = ["call", "echo", "text=in", "--trace", "--header", "X-Key: open: sesame"];
    let config = Config::new(json!({ "guarded": { "url": url } }));
    for ran in [
        run(&[&echo[..], &["--url", &url]].concat()).await,
        config.run(&[&echo[..], &["--server", "guarded"]].concat()).await,
    ] {
        assert_eq!(ran.text(), "in\n");
        assert!(!ran.stderr.contains("sesame"));
    }
    run(&["tools", "--url", &url]).await.assert_failed(3, "403");
}

/// A 2025-11-25 server on stdio. Its one tool promises a `sum`, and gives `result`. If that has
/// `tools`, it is the list too.
#[cfg(unix)]
async fn run_on_script(args: &[&str], result: &str) -> Ran {
    const SCRIPT: &str = r#"
        while read -r line; do
            case $line in
                *'"initialize"'*) result='{"protocolVersion":"2025-11-25","serverInfo":{"name":"sh"},
                    "capabilities":{"tools":{},"tasks":{"requests":{"tools":{"call":{}}}}}}' ;;
                *'"tools/list"'*) result='{"tools":[{"name":"t","inputSchema":{},
                    "outputSchema":{"required":["sum"]},"execution":{"taskSupport":"optional"}}]}' ;;
                *'"tools/call"'* | *'"tasks/result"'*) result=$1 ;;
                *) continue ;;
            esac
            case $line$1 in *'"tools/list"'*'"tools":'*) result=$1 ;; esac
            id=${line#*'"id":'}
            echo '{"jsonrpc":"2.0","id":'${id%%,*}',"result":'$result'}'
        done"#;
    let server = ["--protocol", crate::support::LEGACY, "--", "sh", "-fc", SCRIPT, "sh", result];
    run(&[args, &server].concat()).await
}

#[cfg(unix)]
#[tokio::test]
async fn a_result_is_printed_as_written_unless_strict_refuses_it() {
    let result =
        r#"{"z":null,"structuredContent":{"n":12345678901234567890123,"m":1.50},"content":[]}"#;
    let lenient = run_on_script(&["--json", "call", "t"], result).await;
    assert_eq!(lenient.text(), format!("{result}\n"));
    assert!(lenient.stderr.contains("sum"), "{lenient:?}");
    run_on_script(&["--strict", "call", "t"], result).await.assert_failed(3, "sum");
    let attached = run_on_script(&["--strict", "task", "result", "t1"], result).await;
    attached.assert_failed(2, "cannot check");
}

#[cfg(unix)]
#[tokio::test]
async fn guessing_types_is_warned_of() {
    let ran = run_on_script(&["call", "t", "zip=1"], r#"{"tools":0,"content":[]}"#).await;
    ran.assert_failed(0, "guessing the arguments' types");
}

#[cfg(unix)]
#[tokio::test]
async fn detaching_from_a_child_is_warned_of() {
    let task = r#"{"task":{"taskId":"t1","status":"working"}}"#;
    let ran = run_on_script(&["call", "t", "--detach"], task).await;
    assert_eq!(ran.text(), "t1\n");
    assert!(ran.stderr.contains("the task dies"), "{ran:?}");
}

#[tokio::test]
async fn json_items_of_several_servers_say_whose_they_are() {
    let small = Server::builder("small", "1").tool(Tool::new("own", |_, ()| async { Ok("") }));
    let (big, small) = (Served::start().await, serve(small).await);
    let config = Config::new(json!({ "small": { "url": small }, "big": { "url": big.url } }));

    let tools = config.run(&["tools", "--json"]).await.json();
    assert_eq!([&tools[0]["server"], &tools[1]["server"]], ["small", "big"]);
    assert_eq!(config.run(&["tools", "own", "--json"]).await.json(), tools[0]);
    assert_eq!(config.run(&["resources", "--json"]).await.json()[0]["server"], "big");
    let alone = config.run(&["tools", "--json", "--server", "small"]).await.json();
    assert_eq!(alone[0].get("server"), None);
    config.run(&["request", "tools/list"]).await.assert_failed(2, "--server");
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_gets_its_variables_and_its_folder() {
    let server = ["--", "sh", "-c", "echo \"<$KEY|$(pwd)>\" >&2"];
    let ran = run(&[&["tools", "--env", "KEY=a=b", "--cwd", "/usr"], &server[..]].concat()).await;
    ran.assert_failed(3, "<a=b|/usr>");
}

#[cfg(unix)]
#[tokio::test]
async fn the_default_file_is_the_users_and_never_the_current_folders() {
    let (server, home) = (Served::start().await, tempfile::tempdir().unwrap());
    let named = Config::new(json!({ "named": { "url": server.url } }));
    let info = async |args: &[&str], variable: &str| {
        let mut command = crate::support::command(&[&["info"], args].concat());
        command.env("HOME", home.path()).env_remove("XDG_CONFIG_HOME");
        crate::support::finish(command.env("MCPCTL_CONFIG", variable).current_dir(&home)).await
    };
    let write = |file: &str| {
        let (file, servers) = (home.path().join(file), json!({ "own": { "url": server.url } }));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, json!({ "mcpServers": servers }).to_string()).unwrap();
    };

    ["mcp.json", ".mcp.json", "mcpctl/mcp.json"].into_iter().for_each(write);
    info(&[], "").await.assert_failed(2, ".config/mcpctl/mcp.json");
    info(&[], "mcp.json").await.assert_failed(2, "must be an absolute path");

    write(".config/mcpctl/mcp.json");
    assert_eq!(info(&["--json"], "").await.json()[0]["server"], "own");
    assert_eq!(info(&["--json", "--server", "own"], "").await.json()["server"], "own");
    assert_eq!(info(&["--json"], named.path()).await.json()[0]["server"], "named");
}
