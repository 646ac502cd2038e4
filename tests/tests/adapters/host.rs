//! One host over real servers of every sort.

#![cfg(unix)]

use std::{fs, path::PathBuf, process::Command};

use mcp_tokio::{CallError, Change, Client, Host, HostConfig, HostError, ServerState, types::*};
use serde_json::json;

use crate::runners::*;

#[test]
fn the_healthy_servers_wait_for_neither_one_that_hangs_nor_one_that_is_killed() {
    on_each(async |runner| {
        let (address, _stop, _http) = runner.serve_http(runner.server().build().unwrap());
        let pid_file = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("victim.pid");
        let hang_file = pid_file.with_file_name("hangs.pid");
        let script = |then| ["-c", "echo $$ > \"$PID_FILE\"; exec \"$@\"", "sh", then];
        let config = json!({ "mcpServers": {
            "hangs": { "command": "sh", "args": ([&script("sleep")[..], &["600"]].concat()),
                       "env": { "PID_FILE": hang_file } },
            "http": { "url": "http://${ADDRESS}/mcp" },
            "modern": { "command": "${SERVER}" },
            "victim": { "command": "sh", "args": script("${SERVER}"), "env": { "PID_FILE": pid_file } },
        }});
        let config = (config.to_string().parse::<HostConfig>().unwrap())
            .variable("ADDRESS", address.to_string())
            .variable("SERVER", env!("CARGO_BIN_EXE_reference-server"));
        // Anything that waited for the server that hangs would outlast the test.
        let forever = std::time::Duration::from_secs(3600);
        let client = Client::builder("suite", "1").timeout(forever).probe_timeout(forever);
        let (connector, legacy) =
            (runner.connector(), runner.server().revisions(ERAS[0]).build().unwrap());
        let host = Host::builder(client).config(config).prefix_names().patience(forever);
        let host = host.server("legacy", move |client| connector(client, legacy.clone()));
        let host = runner.start_host(host).await;

        let all_healthy_answer = async || {
            for (server, revision) in [("legacy", ERAS[0]), ("modern", ERAS[1]), ("http", ERAS[1])]
            {
                let echo = host.call_tool(&format!("{server}__echo"), json!({ "text": server }));
                assert_eq!(echo.await.unwrap().text(), server);
                let state = host.server(server).unwrap().state();
                assert!(matches!(state, ServerState::Connected(peer) if peer.revision == revision));
            }
        };
        all_healthy_answer().await;

        let victim = host.server("victim").unwrap();
        let mut changes =
            victim.subscribe(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
        let mut call = host.call_tool("victim__sleep", json!({ "ms": 3_600_000 })).stream();
        assert!(matches!(call.next().await, Some(mcp_tokio::CallEvent::Progress(_))));
        let first_pid = fs::read_to_string(&pid_file).unwrap();
        let kill = Command::new("sh").args(["-c", "kill -9 $0", first_pid.trim()]).status();
        assert!(kill.unwrap().success());
        let Some(mcp_tokio::CallEvent::Done(Err(HostError::Call { server, error, .. }))) =
            call.next().await
        else {
            panic!("the call outlived its server");
        };
        assert!(matches!(error, CallError::Closed(why) if why.contains("signal: 9")));
        assert_eq!(server, "victim");
        all_healthy_answer().await;

        let echo = host.call_tool("victim__echo", json!({ "text": "back" })).await;
        assert_eq!(echo.unwrap().text(), "back");
        assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
        assert!(matches!(host.server("hangs").unwrap().state(), ServerState::Connecting));

        let pids = [&pid_file, &hang_file].map(|file| fs::read_to_string(file).unwrap());
        assert_ne!(pids[0], first_pid);
        assert!(pids.iter().all(|pid| process_exists(pid)));
        host.close().await;
        for pid in pids {
            assert!(!process_exists(&pid), "{pid} was left behind");
        }
    });
}
