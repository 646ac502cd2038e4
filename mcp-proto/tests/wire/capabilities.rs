use mcp_proto::{Capability::*, testing::*, *};
use serde_json::{Value, json};

use crate::decode;

#[test]
fn each_is_written_with_those_that_it_lies_under() {
    for (capability, under, expected) in [
        (Tools, Tools, json!({ "tools": {} })),
        (ResourcesSubscribe, Resources, json!({ "resources": { "subscribe": true } })),
        (RootsListChanged, Roots, json!({ "roots": { "listChanged": true } })),
        (SamplingTools, Sampling, json!({ "sampling": { "tools": {} } })),
        (ElicitationUrl, Elicitation, json!({ "elicitation": { "url": {} } })),
        (TasksTools, Tasks, json!({ "tasks": { "requests": { "tools": { "call": {} } } } })),
        (
            TasksExtension,
            TasksExtension,
            json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } }),
        ),
    ] {
        let built = Capabilities::new().with(capability).with(under);
        assert_eq!(json!(built), expected);
        assert_eq!(decode::<Capabilities>(&expected).unwrap(), built);
        assert!(built.has(capability) && built.has(under) && !built.has(Logging));
    }
    assert_eq!(TasksTools.to_string(), "tasks.requests.tools.call");
}

#[test]
fn a_peers_declaration_is_read() {
    for (declared, capability, has) in [
        (json!({ "tools": null }), Tools, false),
        (json!({ "tools": { "listChanged": false } }), ToolsListChanged, false),
        (json!({ "tools": { "listChanged": "true" } }), ToolsListChanged, false),
        (json!({ "tasks": [] }), TasksList, false),
        (json!({ "elicitation": {} }), ElicitationForm, true),
        (json!({ "elicitation": {} }), ElicitationUrl, false),
        (json!({ "elicitation": { "form": null, "url": null } }), ElicitationForm, true),
        (json!({ "elicitation": { "url": {} } }), ElicitationForm, false),
        (json!({ "elicitation": { "form": {}, "url": {} } }), ElicitationForm, true),
    ] {
        assert_eq!(decode::<Capabilities>(&declared).unwrap().has(capability), has, "{declared}");
    }
}

#[test]
fn settings_are_kept() {
    let settings = JsonObject::from_iter([("k".to_owned(), json!(1))]);
    let capabilities = decode::<Capabilities>(&json!({ "extensions": 5 }))
        .unwrap()
        .with_extension("a/b", settings.clone())
        .with_experimental("c", settings.clone())
        .with(TasksExtension);
    assert_eq!(capabilities.extension("a/b"), Some(&settings));
    assert_eq!(capabilities.experimental("c"), Some(&settings));
    assert_eq!(capabilities.extension("c"), None);
}

#[test]
fn each_revision_is_told_only_of_what_it_has() {
    let offered = [Completions, TasksList, TasksExtension].into_iter().collect::<Capabilities>();
    let extensions = json!({ "io.modelcontextprotocol/tasks": {} });
    for (revision, expected) in [
        (Revision::V2024_11_05, json!({})),
        (Revision::V2025_06_18, json!({ "completions": {} })),
        (Revision::V2025_11_25, json!({ "completions": {}, "tasks": { "list": {} } })),
        (Revision::V2026_07_28, json!({ "completions": {}, "extensions": extensions })),
    ] {
        let server = server_config().capabilities(offered.clone());
        let mut pair = Pair::new(client_config().revisions(revision), server);
        pair.drive();
        assert_eq!(
            pair.server_sent[0].parse::<Value>().unwrap()["result"]["capabilities"],
            expected
        );
    }
}

#[test]
fn urls_alone_do_not_become_forms_in_2025_06_18() {
    let fitted = |declared: &[Capability]| {
        json!(
            Peer::new(Revision::V2025_06_18, &declared.iter().copied().collect(), None)
                .capabilities
        )
    };
    assert_eq!(fitted(&[ElicitationUrl]), json!({}));
    assert_eq!(fitted(&[ElicitationForm, ElicitationUrl]), json!({ "elicitation": {} }));
}

#[test]
fn an_extension_needs_a_prefix() {
    let named = |name| Capabilities::new().with_extension(name, Default::default());
    let mistake = |name| server_config().capabilities(named(name)).mistake();
    for name in ["io.modelcontextprotocol/tasks", "a/b", "a-1.b/c_d.e"] {
        assert_eq!(mistake(name), None);
    }
    for name in ["tasks", "/a", "1a/b", "a./b", "a/b/c", "a/-b", "a/b c"] {
        assert!(mistake(name).unwrap().contains(&format!("{name:?}")));
    }
    let config = mcp_proto::testing::client_config().capabilities(named("tasks"));
    let event = mcp_proto::Session::poll_event(&mut mcp_proto::ClientSession::new(
        Default::default(),
        config,
    ));
    assert!(format!("{event:?}").contains("com.example/feature"));
}
