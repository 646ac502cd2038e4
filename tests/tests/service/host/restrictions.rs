//! What a configuration file forbids.

use serde_json::{Value, json};

use super::*;

const TOOLS: [&str; 3] = ["read", "write", "write.all"];

fn hosted(config: HostConfig, rig: &Rig) -> Host {
    configured(builder(&[]).config(config).prefix_names(), rig, &Notes::new())
}

/// Server `a` has the fields of `entry`, and `b` is on HTTP.
fn file(mut entry: Value, mut settings: Value) -> String {
    entry["command"] = "a".into();
    settings["mcpServers"] = json!({ "a": entry, "b": { "url": "http://b/" } });
    settings.to_string()
}

/// The tools that are listed, which must be the ones that can be called; and the failures.
async fn usable(config: HostConfig) -> (String, String) {
    let host = hosted(config, &Rig::with_tools(MODERN, "ran", &TOOLS));
    let listing = host.list_tools().await;
    for server in host.servers() {
        for tool in TOOLS {
            let is_listed = names(&listing).contains(&&*format!("{}__{tool}", server.name()));
            assert_eq!(server.call_tool(tool, ()).await.is_ok(), is_listed, "{tool}");
        }
    }
    (names(&listing).join(" "), listing.failures.iter().map(ToString::to_string).collect())
}

const ALL_OF_A: &str = "a__read a__write a__write.all";
const ALL_OF_B: &str = "b__read b__write b__write.all";

#[tokio::test(start_paused = true)]
async fn an_excluded_tool_is_out_of_reach_on_every_path() {
    for revision in ERAS {
        let tools = ["read", "write"].map(|name| tool("ran", name).task_optional());
        let rig = Rig::new(revision, tools.into_iter().fold(server(), ServerBuilder::tool));
        let config = file(json!({ "excludeTools": ["write"] }), json!({})).parse::<HostConfig>();
        let host = hosted(config.unwrap().only("a").unwrap(), &rig);
        let server = host.server("a").unwrap();
        // The second round is on a new connection.
        for _ in 0..2 {
            let client = server.client().await.unwrap();
            let functions = Functions::new(Provider::Anthropic, host.list_tools().await.items);
            assert_eq!(functions.definitions().len(), 1);
            assert_eq!(client.list_tools().await.unwrap().len(), 1);
            let raw = server.request_raw("tools/list", json!({})).await.unwrap();
            assert_eq!(raw.parse::<Value>().unwrap()["tools"].as_array().unwrap().len(), 1);

            let raw =
                |params: &str| server.request_raw("tools/call", params.parse::<Json>().unwrap());
            for refusal in [
                server.call_tool("write", ()).await.unwrap_err(),
                server.call_tool("write", ()).with_task().await.unwrap_err(),
                server.call_tool_as_task("write", ()).await.unwrap_err(),
                server.request(&types::CallTool::new("write")).await.unwrap_err(),
                raw(r#"{"name":"\u0077rite"}"#).await.unwrap_err(),
                raw(r#"{"name":"write","name":"read"}"#).await.unwrap_err(),
                raw(r#"{"name":"read","Name":"write"}"#).await.unwrap_err(),
            ] {
                assert_has(refusal, "the configuration does not allow the tool");
            }
            assert_has(client.call_tool("write", ()).await.unwrap_err(), "does not allow");
            assert_has(text(&host, "a__write").await, "no server lists");
            assert_eq!(rig.count("tools/call"), 0);

            assert_eq!(text(&host, "a__read").await, "ran read");
            assert_eq!(rig.count("tools/call"), 1);
            rig.kill();
            client.closed().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_limits_its_own_tools() {
    for (entry, left) in [
        (json!({ "excludeTools": ["write"] }), "a__read a__write.all"),
        (json!({ "disabledTools": [" Write*"] }), "a__read"),
        (json!({ "Exclude_Tools": ["write(rm, mv)"], "blockedTools": ["read"] }), "a__write.all"),
        (json!({ "includeTools": ["read", "write"], "excludeTools": ["write"] }), "a__read"),
        (json!({ "enabled_tools": ["read(x)"] }), "a__read"),
        (json!({ "transport": { "type": "stdio", "tools": ["read"] } }), "a__read"),
        (json!({ "includeTools": [] }), ""),
        (json!({ "enabled": false, "args": 0 }), ""),
        (json!({ "enabled": true, "disabled": true }), ""),
        (json!({ "tools": ["*"], "excludeTools": [], "includeTools": null }), ALL_OF_A),
        (json!({ "sandboxEnabled": false, "sandbox": {}, "_disabled": true }), ALL_OF_A),
    ] {
        let (tools, failures) = usable(file(entry.clone(), json!({})).parse().unwrap()).await;
        assert_eq!((&*tools, &*failures), (format!("{left} {ALL_OF_B}").trim(), ""), "{entry}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_exclusion_that_matches_nothing_is_named() {
    let log = Log::start();
    usable(file(json!({ "excludeTools": ["read", "wirte"] }), json!({})).parse().unwrap()).await;
    let log = log.take();
    assert_has(&log, r#""wirte" is excluded, but no tool has that name"#);
    assert_eq!(log.matches("is excluded").count(), 1, "{log}");
}

#[tokio::test(start_paused = true)]
async fn settings_limit_servers_and_their_tools() {
    let zed = |permissions| json!({ "agent": { "tool_permissions": permissions } });
    let profile = |it| json!({ "agent": { "default_profile": "p", "profiles": { "p": it } } });
    let preset = json!({ "a": { "tools": { "read": true, "write": false } } });
    for (settings, left) in [
        (json!({ "mcp": { "allowed": ["a", "b"], "excluded": ["B"] } }), ALL_OF_A),
        (json!({ "mcp.allowed": ["b"] }), ALL_OF_B),
        (json!({ "mcp": { "allowed": [] } }), ""),
        (json!({ "allowMCPServers": ["a"] }), ALL_OF_A),
        (json!({ "excludeMCPServers": ["a"] }), ALL_OF_B),
        (json!({ "disabledMcpjsonServers": ["a"], "mcp.excluded": ["b"] }), ALL_OF_A),
        (json!({ "agent": { "default_profile": "ask" } }), ""),
        (json!({ "allowedMcpServers": [{ "serverName": "a" }] }), ALL_OF_A),
        (json!({ "deniedMcpServers": [{ "serverName": "a" }] }), ALL_OF_B),
        (json!({ "admin": { "mcp": { "enabled": false } } }), ""),
        (json!({ "chat.mcp.access": "none" }), ""),
        (json!({ "tools": { "exclude": ["write", "mcp_a_*", "b__write_all"] } }), "b__read"),
        (json!({ "permissions": { "deny": ["read", "mcp__a", "mcp__b__write*"] } }), "b__read"),
        (
            zed(json!({ "default": "deny", "tools": { "mcp:a:read": { "default": "allow" } } })),
            "a__read",
        ),
        (
            zed(json!({ "tools": {
                "mcp:a:write": { "default": "deny" },
                "mcp:b:read": { "always_deny": [{ "pattern": "x" }] },
            }})),
            "a__read a__write.all b__write b__write.all",
        ),
        (profile(json!({ "context_servers": preset })), "a__read"),
        (
            profile(json!({ "enable_all_context_servers": true, "context_servers": preset })),
            &format!("a__read a__write.all {ALL_OF_B}"),
        ),
    ] {
        let (tools, failures) = usable(file(json!({}), settings.clone()).parse().unwrap()).await;
        assert_eq!((&*tools, &*failures), (left, ""), "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_user_turned_off_in_the_app_stays_off() {
    let servers = file(json!({}), json!({}));
    for (main, companion, text) in [
        (".mcp.json", ".claude/settings.local.json", r#"{ "disabledMcpjsonServers": ["a"] }"#),
        (
            ".gemini/settings.json",
            ".gemini/mcp-server-enablement.json",
            r#"{ "a": { "enabled": false } }"#,
        ),
    ] {
        let good = folder(&[(main, &servers), (companion, text)]);
        assert_eq!(usable(HostConfig::load(good.path().join(main)).unwrap()).await.0, ALL_OF_B);
        let bad = folder(&[(main, &servers), (companion, "{")]);
        assert_has(HostConfig::load(bad.path().join(main)).unwrap_err(), companion);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restriction_that_cannot_be_read_or_honoured_never_fails_open() {
    let none = || json!({});
    for (entry, settings, cause) in [
        (json!({ "excludeTools": "write" }), none(), "`excludeTools` must be a list"),
        (json!({ "disabledTools": ["read, write"] }), none(), "one name in each string"),
        (json!({ "includeTools": [{ "name": "read" }] }), none(), "`includeTools` must be a list"),
        (json!({ "excludeTools": ["write"], "exclude_tools": [] }), none(), "is there twice"),
        (json!({ "enabled": "false" }), none(), "`enabled` must be true or false"),
        (json!({ "sandboxEnabled": true }), none(), "`sandboxEnabled` asks for a sandbox"),
        (json!({ "sandboxEnabled": 1 }), none(), "`sandboxEnabled` must be true or false"),
        (json!({ "sandbox": { "network": {} } }), none(), "`sandbox` asks for a sandbox"),
        (none(), json!({ "tools": { "sandbox": "docker" } }), "`tools.sandbox` asks for a sandbox"),
        (none(), json!({ "deniedMcpServers": [{ "serverCommand": ["x"] }] }), "`serverCommand`"),
    ] {
        let (tools, failures) = usable(file(entry, settings).parse().unwrap()).await;
        assert_eq!(tools, ALL_OF_B);
        assert_has(failures, cause);
    }

    let by_url = file(none(), json!({ "allowedMcpServers": [{ "serverUrl": "http://b/*" }] }));
    let (tools, failures) = usable(by_url.parse().unwrap()).await;
    assert_eq!((&*tools, failures.matches("`allowedMcpServers`").count()), ("", 2));

    for (settings, field) in [
        (json!({ "mcp": { "excluded": "a" } }), "`mcp.excluded`"),
        (json!({ "permissions": { "deny": {} } }), "`permissions.deny`"),
        (json!({ "deniedMcpServers": ["a"] }), "`deniedMcpServers`"),
        (json!({ "chat.mcp.access": "registry" }), "`chat.mcp.access`"),
        (json!({ "agent": { "tool_permissions": { "default": "never" } } }), "tool_permissions"),
    ] {
        assert_has(file(none(), settings).parse::<HostConfig>().unwrap_err(), field);
    }
}
