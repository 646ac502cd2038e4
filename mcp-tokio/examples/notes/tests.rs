use mcp_tokio::{
    CallError, Change, Error, Question, Revision, RpcError, Server, TestClient, User, test_client,
    types::{ElicitResult, SubscriptionFilter},
};
use serde_json::{Value, json};

use crate::{READ, WRITE, database::Database};

const ERAS: [Revision; 2] = [Revision::V2025_11_25, Revision::V2026_07_28];

#[tokio::test]
async fn each_user_lists_and_reads_only_their_own_notes() -> Result<(), Error> {
    for revision in ERAS {
        let server = server()?;
        let ada = test_client(&server, writer("ada"), revision).await?;
        let bob = test_client(&server, writer("bob"), revision).await?;
        let before_it_exists = refusal(bob.read_resource("notes://ada/plan").await);

        save(&ada, "plan", "Build the engine").await?;
        save(&bob, "plan", "Take a holiday").await?;

        assert_eq!(list(&ada).await?, json!([{ "uri": "notes://ada/plan", "title": "plan" }]));
        assert_eq!(list(&bob).await?, json!([{ "uri": "notes://bob/plan", "title": "plan" }]));
        assert_eq!(read(&ada, "notes://ada/plan").await?, "Build the engine");
        assert_eq!(read(&bob, "notes://bob/plan").await?, "Take a holiday");
        assert_eq!(refusal(bob.read_resource("notes://ada/plan").await), before_it_exists);
    }
    Ok(())
}

#[tokio::test]
async fn only_the_owner_hears_of_a_change() -> Result<(), Error> {
    for revision in ERAS {
        let server = server()?;
        let ada = test_client(&server, writer("ada"), revision).await?;
        let bob = test_client(&server, writer("bob"), revision).await?;
        save(&ada, "plan", "First draft").await?;
        save(&bob, "plan", "First draft").await?;

        let only = |uri| SubscriptionFilter::new().resource(uri);
        let prying = bob.subscribe(only("notes://ada/plan")).await;
        // A legacy server refuses, and a modern one leaves the resource out of what it honours.
        if revision == Revision::V2025_11_25 {
            assert_eq!(refusal(prying), refusal(bob.read_resource("notes://ada/plan").await));
        } else {
            assert_eq!(prying?.filter().resource_subscriptions, Some(Vec::new()));
        }

        let mut to_ada = ada.subscribe(only("notes://ada/plan")).await?;
        let mut to_bob = bob.subscribe(only("notes://bob/plan")).await?;
        save(&ada, "plan", "Second draft").await?;
        save(&bob, "plan", "Second draft").await?;
        let changed = |uri: &str| Some(Change::Resource(uri.into()));
        assert_eq!(to_ada.next().await.transpose()?, changed("notes://ada/plan"));
        assert_eq!(to_bob.next().await.transpose()?, changed("notes://bob/plan"));
    }
    Ok(())
}

#[tokio::test]
async fn any_name_and_title_make_a_uri() -> Result<(), Error> {
    let ada = test_client(&server()?, writer("staff/ada"), Revision::V2026_07_28).await?;
    save(&ada, "Q3/Q4: 'plans'?", "Grow").await?;
    let notes = list(&ada).await?;
    assert_eq!(read(&ada, notes[0]["uri"].as_str().ok_or("no URI")?).await?, "Grow");

    let untitled = json!({ "notes": [{ "title": "", "text": "Lost" }] });
    assert!(ada.call_tool("save", untitled).await?.failed());
    Ok(())
}

#[tokio::test]
async fn writing_needs_its_scope() -> Result<(), Error> {
    for revision in ERAS {
        let bob = test_client(&server()?, User::new("bob").with_scopes([READ]), revision).await?;
        let missing = RpcError::missing_scope(WRITE);
        assert_eq!(tools(&bob).await?, ["list", "save", "delete"]);
        assert_eq!(refusal(save(&bob, "plan", "Take a holiday").await), missing);
        assert_eq!(refusal(bob.call_tool("delete", json!({ "title": "plan" })).await), missing);
        assert_eq!(list(&bob).await?, json!([]));
    }
    Ok(())
}

#[tokio::test]
async fn only_an_administrator_can_suspend() -> Result<(), Error> {
    for revision in ERAS {
        let server = server()?;
        let admin = writer("ada").with_claim("groups", ["admins"]);
        let ada = test_client(&server, admin, revision).await?;
        let bob = test_client(&server, writer("bob"), revision).await?;
        save(&bob, "plan", "Take a holiday").await?;
        assert_eq!(tools(&ada).await?, ["list", "save", "delete", "admin_suspend"]);
        assert_eq!(tools(&bob).await?, ["list", "save", "delete"]);

        let suspend = json!({ "name": "bob", "suspended": true });
        let hidden = refusal(bob.call_tool("admin_suspend", &suspend).await);
        assert_eq!(hidden, RpcError::tool_not_found("admin_suspend"));

        assert!(!ada.call_tool("admin_suspend", &suspend).await?.failed());
        let suspended = "your account is suspended";
        assert_eq!(bob.call_tool("list", ()).await?.text(), suspended);
        assert_eq!(refusal(bob.read_resource("notes://bob/plan").await).message, suspended);
    }
    Ok(())
}

#[tokio::test]
async fn saving_reports_progress_and_deleting_asks_first() -> Result<(), Error> {
    for revision in ERAS {
        let ada = test_client(&server()?, writer("ada"), revision).await?;
        let notes =
            json!([{ "title": "old", "text": "Stale" }, { "title": "new", "text": "Fresh" }]);
        ada.call_tool("save", json!({ "notes": notes })).await?;
        let progress: Vec<_> = ada.progress().iter().map(|it| (it.progress, it.total)).collect();
        assert_eq!(progress, [(1.0, Some(2.0)), (2.0, Some(2.0))]);

        ada.script(ElicitResult::decline());
        assert_eq!(ada.call_tool("delete", json!({ "title": "new" })).await?.text(), "Kept");
        ada.script(ElicitResult::accept(json!({ "confirm": true })));
        assert_eq!(ada.call_tool("delete", json!({ "title": "old" })).await?.text(), "Deleted");

        assert!(matches!(ada.questions()[..], [Question::Elicit(_), Question::Elicit(_)]));
        let logs: Vec<_> = ada.logs().into_iter().map(|log| log.data).collect();
        assert_eq!(logs, [r#"deleted "old""#]);
        assert_eq!(list(&ada).await?, json!([{ "uri": "notes://ada/new", "title": "new" }]));
    }
    Ok(())
}

// The clock is stopped, so that no call is given back meanwhile.
#[tokio::test(start_paused = true)]
async fn each_user_has_their_own_rate_limit() -> Result<(), Error> {
    for revision in ERAS {
        let server = server()?;
        let ada = test_client(&server, writer("ada"), revision).await?;
        let bob = test_client(&server, writer("bob"), revision).await?;
        for _ in 0..60 {
            list(&bob).await?;
        }
        assert!(refusal(list(&bob).await).retry_after().is_some());
        list(&ada).await?;
    }
    Ok(())
}

fn server() -> Result<Server, Error> {
    Ok(crate::server(&Database::open(":memory:")?)?)
}

fn writer(name: &str) -> User {
    User::new(name).with_scopes([READ, WRITE])
}

async fn tools(client: &TestClient) -> Result<Vec<String>, CallError> {
    Ok(client.list_tools().await?.into_iter().map(|tool| tool.name).collect())
}

async fn save(client: &TestClient, title: &str, text: &str) -> Result<(), CallError> {
    let notes = json!({ "notes": [{ "title": title, "text": text }] });
    assert_eq!(client.call_tool("save", notes).await?.text(), "Saved");
    Ok(())
}

async fn list(client: &TestClient) -> Result<Value, CallError> {
    let result = client.call_tool("list", ()).await?;
    Ok(result.structured_content.unwrap_or_default()["notes"].take())
}

async fn read(client: &TestClient, uri: &str) -> Result<String, CallError> {
    Ok(client.read_resource(uri).await?.contents.into_iter().filter_map(|it| it.text).collect())
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> RpcError {
    match outcome {
        Err(CallError::Rpc(error)) => error,
        other => panic!("expected a refusal, and got {other:?}"),
    }
}
