//! A gateway over real child processes.

use futures_util::future::join_all;
use mcp_tokio::{Client, Gateway, HostConfig, Revisions, Server, types::ElicitResult};
use serde_json::json;

use crate::runners::*;

#[test]
fn clients_of_both_eras_are_asked_their_own_questions_and_nothing_is_left() {
    on_each(async |runner| {
        let program = env!("CARGO_BIN_EXE_reference-server");
        let config = json!({ "mcpServers": {
            "old": { "command": program, "protocol": ERAS[0] },
            "new": { "command": program },
        }});
        let config = config.to_string().parse::<HostConfig>().unwrap();
        let gateway =
            Gateway::builder(runner.client(ERAS[1]).revisions(Revisions::ALL)).config(config);
        let gateway = runner.start_gateway(gateway).await;
        let server = Server::builder("gateway", "1").gateway(&gateway).build().unwrap();

        join_all(ERAS.map(async |revision| {
            let client = Client::builder("suite", "1").revisions(revision).on_form(|_, form| {
                std::future::ready(Ok(ElicitResult::accept(json!({ "answer": form.message }))))
            });
            let client = runner.connect_in_process(client, server.clone()).await.unwrap();
            join_all((0..20).map(async |n| {
                let tool = ["old__ask_user", "new__ask_user"][n % 2];
                let result = client.call_tool(tool, json!({ "prompt": n.to_string() })).await;
                assert_eq!(
                    result.unwrap().text(),
                    format!("User answered: Tool wants to ask: {n}")
                );
            }))
            .await;
            client.close().await;
        }))
        .await;
        gateway.close().await;
        assert_eq!(gateway.connections(), 0);
    });
}
