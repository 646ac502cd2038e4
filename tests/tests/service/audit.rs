//! The audit hook. The session's own tests have when each entry comes.

use mcp_tokio::{AuditEntry, RateLimit, Tool, User};
use tokio::time::timeout;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_hook_sees_refusals_cancellations_and_tasks() {
    for revision in ERAS {
        let (lines, tool) = (Notes::new(), |name| Tool::new(name, |_, ()| async { Ok("done") }));
        let server = server()
            .tool(tool("hidden").only_for(|_| false))
            .tool(tool("scoped").scope("admin"))
            .tool(tool("once").rate_limit(RateLimit::per_hour(1)))
            .tool(endless(&Notes::new()).task_optional())
            .audit(|_| panic!("this harms no other hook"))
            .audit(lines.of_some(|entry: &AuditEntry| Some(entry.to_string())));
        let client = link_as(
            User::new("ada"),
            client(revision).look_up_tools(false),
            &server.build().unwrap(),
        )
        .await;
        assert_eq!(lines.take().len(), 1);

        for name in ["hidden", "scoped", "once", "once"] {
            _ = client.call_tool(name, ()).await;
        }
        timeout(SECOND, client.call_tool("endless", ()).without_task()).await.unwrap_err();
        let task = client.call_tool_as_task("endless", ()).await.unwrap();
        client.get_task(task.id().unwrap()).await.unwrap();
        task.cancel().await.unwrap();
        settle().await;

        let mut lines = lines.take();
        lines[6..].sort();
        let expected = [
            r#""tools/call" "hidden": its parameters are wrong, or name what does not exist"#,
            r#""tools/call" "scoped": this needs the scope"#,
            r#""tools/call" "once": answered"#,
            r#""tools/call" "once": rate limit"#,
            r#""tools/call" "endless": stopped (Cancelled)"#,
            r#""tasks/get" "#,
            r#""tasks/cancel" "#,
            r#""tools/call" "endless": stopped (Cancelled)"#,
        ];
        assert_eq!(lines.len(), expected.len(), "{lines:#?}");
        for (line, expected) in lines.iter().zip(expected) {
            assert_has(line, &format!(r#""ada" {expected}"#));
        }
    }
}
