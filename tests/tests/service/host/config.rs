use std::{fs, path::PathBuf};

use serde_json::json;

use super::*;

fn load(name: &str, bytes: impl AsRef<[u8]>) -> Result<HostConfig, ConfigError> {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, bytes).unwrap();
    HostConfig::load(path)
}

/// Why a host cannot connect to the one server of `config`.
async fn complaint(config: HostConfig) -> String {
    let host = start_host(builder(&[]).config(config).reconnect(false));
    host.server(0).unwrap().client().await.unwrap_err().to_string()
}

#[test]
fn a_file_loads_as_people_save_it() {
    let text = "// Mine\r\n{ \"inputs\": [], \"servers\": { /* two */\r\n\
        \"café\": { \"type\": \"stdio\", \"command\": \"x\", \"args\": [1,], \"autoApprove\": [], },\r\n\
        \"b\": { \"serverUrl\": \"http://localhost/mcp\", \"env\": null }, }, }\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 4] =
        [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    for bytes in forms {
        assert_eq!(load("saved.json", bytes).unwrap().names().collect::<Vec<_>>(), ["café", "b"]);
    }
    let latin1 = load("latin1.json", b"{ \"servers\": { \"caf\xe9\": {} } }").unwrap_err();
    assert_has(latin1, "latin1.json: it is not UTF-8");
}

#[tokio::test(start_paused = true)]
async fn a_mistake_fails_only_its_server_and_names_the_file_and_the_field() {
    let cases = [
        (r#"{}"#, "`command` or `url` is missing"),
        (r#"{ "command": "" }"#, "`command` or `url` is missing"),
        (r#"{ "command": ["a"] }"#, "`command` must be a string"),
        (r#"{ "command": "a", "command": "b" }"#, "`command` is there twice"),
        (r#"{ "command": "a", "args": "-y b" }"#, "`args` must be a list of strings"),
        (r#"{ "command": "a", "env": { "K": [] } }"#, "`env.K` must be a string"),
        (r#"{ "command": "a", "disabled": "yes" }"#, "`disabled` must be true or false"),
        (r#"{ "command": "a", "url": "b" }"#, "`type` must say whether"),
        (r#"{ "type": "stdio", "url": "b" }"#, "`command` is missing"),
        (r#"{ "type": "http", "command": "a" }"#, "`url` is missing"),
        (
            r#"{ "type": "ws", "url": "b" }"#,
            "`type` must be \"stdio\", \"http\" or \"sse\", not \"ws\"",
        ),
        (r#"{ "url": "b", "headers": [] }"#, "`headers` must be an object"),
        (r#"{ "url": "b", "headersHelper": "c" }"#, "`headersHelper` is a shell command"),
        (r#"{ "command": "a", "envFile": "absent.env" }"#, "`envFile` \""),
        (r#"{ "command": "a", "env": { "K=v": "" } }"#, "`env` has a name that"),
        (r#"{ "command": "${input:key}" }"#, "`command` uses the variable \"input:key\""),
        (r#"{ "source": "extension", "settings": {} }"#, "`command` or `url` is missing"),
        (r#""npx""#, "it must be an object"),
        (r#"{ "url": "b" }, "one": { "url": "c" }"#, "it is there twice"),
    ];
    for (entry, problem) in cases {
        let file =
            format!(r#"{{ "mcpServers": {{ "one": {entry}, "two": {{ "url": "http://b/" }} }} }}"#);
        let host = builder(&[]).config(load("wrong.json", file).unwrap()).prefix_names();
        let rig = Rig::with_tools(MODERN, "two", &["t"]);
        let listing = configured(host, &rig, &Notes::new()).list_tools().await;
        assert_eq!((names(&listing), listing.failures.len()), (vec!["two__t"], 1), "{entry}");
        assert_has(&listing.failures[0], &format!("wrong.json: server \"one\": {problem}"));
    }
    let whole = |text| load("wrong.json", text).unwrap_err();
    assert_has(whole(""), "wrong.json: it must be an object with `mcpServers`, `servers`, ");
    assert_has(whole(r#"{ "servers": [] }"#), "`servers` must be an object");
    assert_has(whole("{\n\"servers\": { \"a\": { \"command\": \"C:\\Users\" } } }"), "line 2");
    assert_has(HostConfig::load("absent.json").unwrap_err(), "absent.json: No such file");
    assert_has(
        r#"{"servers":{}}"#.parse::<HostConfig>().unwrap().only("a").unwrap_err(),
        "no server \"a\"",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_gets_its_arguments_as_text() {
    let args = json!([
        "-c",
        "printf '<%s>' \"$@\" $PORT $CARGO $HOME $PWD >&2",
        "sh",
        "a b; `c`",
        "$HOME",
        "${SET}",
        "${env:SET}/${UNSET:-or}",
        "${CARGO_PKG_NAME}",
        "$${A}",
        1.5
    ]);
    let server =
        json!({ "command": "sh", "args": args, "env": { "PORT": 80, "HOME": null }, "cwd": "/" });
    let config = json!({ "mcpServers": { "one": server } }).to_string().replace("1.5", "1.50");
    let config = config.parse::<HostConfig>().unwrap().variable("SET", "${X}");
    assert_has(
        complaint(config).await,
        "<a b; `c`><$HOME><${X}><${X}/or><mcp-tests><${A}><1.50><80></>",
    );
}

#[tokio::test]
async fn a_missing_command_or_variable_is_named() {
    let config =
        |entry| load("unset.json", json!({ "servers": { "one": entry } }).to_string()).unwrap();
    let missing = complaint(config(json!({ "command": "no-such-server" }))).await;
    assert_has(
        missing,
        "server \"one\" is not available: the connection is closed: cannot start \"no-such-server\"",
    );
    let unset = json!({ "url": "http://localhost/", "headers": { "X-Key": "${NO_SUCH_KEY}" } });
    assert_has(
        complaint(config(unset)).await,
        "unset.json: server \"one\": `headers.X-Key` uses the variable \"NO_SUCH_KEY\", which is not set",
    );
    assert_has(
        complaint(config(json!({ "command": "${A" }))).await,
        "`command` has a `${` with no `}`",
    );
    assert_has(complaint(config(json!({ "command": "${A:-${B}}" }))).await, "cannot be nested");
    assert_has(complaint(config(json!({ "url": "localhost" }))).await, "`url` is not valid");
    let header = json!({ "url": "http://localhost/", "headers": { "K": "a\nb" } });
    assert_has(complaint(config(header)).await, "unset.json: server \"one\": `headers.K` is not");
    assert_has(complaint(config(json!({ "disabled": true }))).await, "it is disabled");
}

#[tokio::test]
async fn an_entry_that_limits_its_scopes_is_not_signed_in_to() {
    let refusing = axum::Router::new().fallback(async || http::StatusCode::UNAUTHORIZED);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, refusing).into_future());

    let config = json!({ "mcpServers": { "one": { "url": url, "oauth": { "scopes": "read" } } } });
    let config = config.to_string().parse::<HostConfig>().unwrap();
    assert_has(
        complaint(config.authorizer(oauth::OAuth::new("test"))).await,
        "`oauth.scopes` limits",
    );
}

#[tokio::test]
async fn headers_reach_the_server_and_a_disabled_one_is_left_alone() {
    let headers = Tool::new("headers", |cx: Context, ()| async move {
        let headers = &cx.http_request().ok_or("not over HTTP")?.headers;
        Ok(format!("{:?}", ["x-a", "x-b"].map(|name| Vec::from_iter(headers.get_all(name)))))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let service = http_service(serving(headers), HttpOptions::new());
    tokio::spawn(serve_http_with(service, listener, std::future::pending()));

    let web = json!({ "type": "sse", "url": url, "headers": { "X-A": "${A}", "X-B": "file" } });
    let config = json!({ "servers": { "off": { "url": url, "disabled": true }, "web": web } });
    let config = config.to_string().parse::<HostConfig>().unwrap();
    let host = start_host(builder(&[]).config(config.variable("A", "1").header("x-b", "2")));
    let listing = host.list_tools().await;
    assert_eq!((names(&listing), &listing.failures), (vec!["headers"], &vec![]));
    assert_eq!(text(&host, "headers").await, r#"[["1"], ["2"]]"#);
    assert!(matches!(host.server("off").unwrap().state(), ServerState::Disabled));
}
