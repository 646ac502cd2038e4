//! Configuration files as the apps write them.

use std::{collections::BTreeMap, path::Path, process::Command};

use serde_json::{Value, json};

use super::*;

/// Where a host of `config` connects to. No server may fail.
async fn endpoints(config: HostConfig) -> Vec<Endpoint> {
    let (rig, reached) = (Rig::with_tools(MODERN, "ran", &["t"]), Notes::new());
    let host = configured(builder(&[]).config(config), &rig, &reached);
    assert_eq!(host.list_tools().await.failures, []);
    reached.take()
}

async fn command(config: HostConfig) -> Command {
    match <[_; 1]>::try_from(endpoints(config).await) {
        Ok([Endpoint::Child(command)]) => *command,
        other => panic!("expected one command, got {other:?}"),
    }
}

fn words(command: &Command) -> Vec<&str> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_str().unwrap()).collect()
}

fn added_variables(command: &Command) -> BTreeMap<&str, &str> {
    command.get_envs().filter_map(|(name, value)| name.to_str().zip(value?.to_str())).collect()
}

fn one(entry: Value) -> String {
    json!({ "mcpServers": { "one": entry } }).to_string()
}

#[tokio::test(start_paused = true)]
async fn each_apps_shape_gives_the_same_command() {
    let plain = json!({ "command": "x", "args": ["y"], "env": { "K": "v" } });
    let here = std::env::current_dir().unwrap();
    for file in [
        json!({ "servers": { "one": plain }, "sandbox": { "network": {} } }),
        json!({ "mcp": { "servers": { "one": plain } } }),
        json!({ "mcp.servers": { "one": plain }, "mcpServers": null }),
        json!({ "context_servers": { "one": plain } }),
        json!({ "folders": [], "settings": { "mcp": { "servers": { "one": plain } } } }),
        json!({ "context_servers": { "one": { "command": { "path": "x", "args": ["y"], "env": { "K": "v" } } } } }),
        json!({ "mcpServers": { "one": { "transport": plain, "timeout": "soon" } } }),
        json!({ "mcpServers": { "one": plain, "//": "Mine" }, "servers": { "one": plain } }),
        json!({ "mcpServers": { "one": plain }, "_mcpServers": { "two": plain } }),
        json!({ "mcpServers": { "one": {}, "two": plain }, "projects": {
            here.to_str().unwrap(): { "mcpServers": { "one": plain }, "disabledMcpServers": ["two"] },
            "/elsewhere": { "mcpServers": { "three": plain } },
        }}),
    ] {
        let command = command(file.to_string().parse().unwrap()).await;
        assert_eq!(words(&command), ["x", "y"], "{file}");
        assert_eq!(added_variables(&command), [("K", "v")].into());
    }
}

#[test]
fn each_apps_shape_gives_the_same_url() {
    const URL: &str = "http://example.test/mcp";
    for entry in [
        json!({ "httpUrl": URL, "url": "http://example.test/sse" }),
        json!({ "transportType": "http", "url": URL, "command": "x" }),
        json!({ "transport": { "type": "streamableHttp", "url": URL } }),
        json!({ "type": "streamable-http", "url": URL }),
        json!({ "type": "sse", "transport": { "type": "sse", "url": URL } }),
    ] {
        let target = one(entry).parse::<HostConfig>().unwrap().http_target("one").unwrap();
        assert_eq!(target.unwrap().url().unwrap(), URL);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_in_the_wrong_place_is_not_shown() {
    for entry in [
        json!({ "url": "http://example.test/", "headers": { "Authorization: Bearer sesame": "" } }),
        json!({ "command": "KEY=sesame npx server" }),
        json!({ "command": "no-such-program sesame" }),
    ] {
        let host = start_host(builder(&[]).config(one(entry).parse().unwrap()));
        let failure = host.list_tools().await.failures[0].to_string();
        assert!(failure.contains("name") && !failure.contains("sesame"), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_projects_file_is_about_its_project() {
    let args =
        ["${workspaceFolder}${/}x", "${workspaceFolderBasename}", "${CLAUDE_PROJECT_DIR:-.}"];
    let text = one(json!({ "command": "x", "args": args, "cwd": "sub" }));
    for name in [".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json", "servers.json"] {
        let project = folder(&[(name, &text)]);
        let (root, config) = (project.path(), HostConfig::load(project.path().join(name)).unwrap());
        let started = command(config.clone()).await;
        let expected = [&root.join("x"), Path::new(root.file_name().unwrap()), root];
        assert_eq!(Vec::from_iter(started.get_args()), expected, "{name}");
        let start = if name == "servers.json" { Path::new("") } else { root };
        assert_eq!(started.get_current_dir().unwrap(), start.join("sub"));

        let moved = command(config.variable("workspaceFolder", "/a/b")).await;
        assert_eq!(words(&moved)[2..], ["b", "/a/b"]);
    }
}

#[tokio::test(start_paused = true)]
async fn variables_are_put_in_where_the_apps_put_them() {
    let entry = json!({
        "command": "~/x",
        "args": ["~", "~x", "a/~", "${input:port}", "$KEY"],
        "env": { "A": "$KEY:50%", "B": "pa$$w0rd$" },
    });
    let text =
        json!({ "inputs": [{ "id": "port", "default": "80" }], "servers": { "one": entry } });
    for (name, bare) in [("mcp.json", "$KEY"), (".gemini/settings.json", "k")] {
        let project = folder(&[(name, &text.to_string())]);
        let config = HostConfig::load(project.path().join(name)).unwrap();
        let command = command(config.variable("userHome", "/me").variable("KEY", "k")).await;
        assert_eq!(words(&command), ["/me/x", "/me", "~x", "a/~", "80", bare]);
        assert_eq!(
            added_variables(&command),
            [("A", &*format!("{bare}:50%")), ("B", "pa$$w0rd$")].into()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_env_file_is_read_as_written_and_never_quoted() {
    let text = one(json!({ "command": "x", "envFile": ".env", "env": { "D": "entry" } }));
    let load = |env: &str| {
        let project = folder(&[(".vscode/mcp.json", &text), (".env", env)]);
        (HostConfig::load(project.path().join(".vscode/mcp.json")).unwrap(), project)
    };
    let (config, _project) =
        load("\u{feff}A=pa$PATH\r\n# B\r\nexport B = \"b b\" # c\r\nC=C:\\My Files\r\nD=file");
    let expected = [("A", "pa$PATH"), ("B", "b b"), ("C", "C:\\My Files"), ("D", "entry")];
    assert_eq!(added_variables(&command(config).await), expected.into());

    let (config, _project) = load("A=1\nB=\"sesame\n");
    let failure =
        start_host(builder(&[]).config(config)).list_tools().await.failures[0].to_string();
    assert!(failure.contains("line 2") && !failure.contains("sesame"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_in_its_apps_unit() {
    let (log, rig) = (Log::start(), Rig::new(MODERN, server().tool(endless(&Notes::new()))));
    for (name, section, timeout, seconds) in [
        ("mcp.json", "mcpServers", 30, 30),
        ("mcp.json", "mcpServers", 300, 300),
        ("mcp.json", "mcpServers", 30_000, 30),
        ("mcp.json", "mcpServers", 1800, 1800),
        ("mcp.json", "mcpServers", 0, 60),
        (".mcp.json", "mcpServers", 2000, 2),
        (".gemini/settings.json", "mcpServers", 2000, 2),
        ("cline_mcp_settings.json", "mcpServers", 7200, 7200),
        ("settings.json", "context_servers", 7200, 7200),
    ] {
        let text = json!({ section: { "one": { "command": "x", "timeout": timeout } } });
        let project = folder(&[(name, &text.to_string())]);
        let config = HostConfig::load(project.path().join(name)).unwrap();
        assert_eq!(log.take().contains("if it is milliseconds, write 1.8"), timeout == 1800);

        let host = configured(builder(&[]).config(config.clone()), &rig, &Notes::new());
        assert_eq!(timed(host.call_tool("endless", ())).await.1.as_secs(), seconds, "{text}");
        let own = host.call_tool("endless", ()).timeout(7 * SECOND);
        assert_eq!(timed(own).await.1.as_secs(), 7);
        let host = Host::builder(client(MODERN).timeout(9 * SECOND)).config(config);
        let host = configured(host, &rig, &Notes::new());
        assert_eq!(timed(host.call_tool("endless", ())).await.1.as_secs(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_timeout_leaves_a_server_time_to_start() {
    let rig = Rig::with_tools(MODERN, "ran", &["t"]);
    let config = one(json!({ "command": "x", "timeout": 1 })).parse().unwrap();
    let host = configured(builder(&[]).config(config), rig.set(Health::Silent), &Notes::new());
    let (_, waited) = timed(host.server("one").unwrap().client()).await;
    assert!(waited > 2 * SECOND, "{waited:?}");
}
