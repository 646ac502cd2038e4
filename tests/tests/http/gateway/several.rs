//! Several servers behind one gateway.

use mcp_tokio::types::{Content, Reference};
use tokio::time::{Instant, sleep};

use super::*;

fn library(revision: Revision, label: &'static str) -> Behind {
    Behind::new(revision, move || {
        let resource = |uri: &str| Resource::new(uri, "any", move |_, ()| ready(Ok(label)));
        let any = move |_, _: JsonObject| ready(Ok(label));
        let suggest = move |_, _| ready(Ok(vec![label.to_owned()]));
        let link = Content::from(types::Resource::new("unlisted://1", "link"));
        server()
            .tool(constant("whose", label))
            .tool(Tool::new("link", move |_, ()| ready(Ok(link.clone()))))
            .prompt(
                Prompt::new("greet", move |_, _: Name| ready(Ok(label))).complete("name", suggest),
            )
            .resource(resource(&format!("{label}://own")))
            .resource(resource("both://same"))
            .resource_template(
                ResourceTemplate::new(&format!("{label}://item/{{id}}"), "item", any)
                    .complete("id", suggest),
            )
            .around(move |_, next| async move {
                if next.call().target().as_deref() != Some("unlisted://1") {
                    return next.run().await;
                }
                Ok(Reply::raw(json!({ "contents": [{ "uri": "unlisted://1", "text": label }] })))
            })
    })
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Name {
    #[expect(dead_code)]
    name: Option<String>,
}

async fn read(client: &Client, uri: &str) -> String {
    match client.read_resource(uri).await {
        Ok(result) => result.contents[0].text.clone().unwrap(),
        Err(error) => error.to_string(),
    }
}

#[tokio::test(start_paused = true)]
async fn names_get_prefixes_and_uris_find_their_server() {
    for ours in ERAS {
        let front =
            Front::new(gateway(&[("old", &library(LEGACY, "a")), ("new", &library(MODERN, "b"))]));
        let client = front.http(client(ours)).await;
        assert_eq!(
            tool_names(&client).await,
            ["old__whose", "old__link", "new__whose", "new__link"]
        );
        assert_eq!(code(client.call_tool("whose", ()).await), ErrorCode::INVALID_PARAMS);
        for (prefix, label) in [("old", "a"), ("new", "b")] {
            assert_eq!(text(&client, &format!("{prefix}__whose")).await, label);
            let (prompt, template) = (format!("{prefix}__greet"), format!("{label}://item/{{id}}"));
            let messages = client.get_prompt(&prompt, &[]).await.unwrap().messages;
            assert_eq!(messages[0].content.as_text(), Some(label));
            for (reference, argument) in
                [(Reference::prompt(prompt), "name"), (Reference::resource(template), "id")]
            {
                assert_eq!(client.complete(reference, argument, "").await.unwrap().values, [label]);
            }
            assert_eq!(read(&client, &format!("{label}://own")).await, label);
            assert_eq!(read(&client, &format!("{label}://item/7")).await, label);
        }
        assert_has(read(&client, "both://same").await, r#"["old", "new"] all have"#);

        assert_has(read(&client, "unlisted://1").await, "unlisted://1");
        client.call_tool("new__link", ()).await.unwrap();
        assert_eq!(read(&client, "unlisted://1").await, "b");
        let other = front.http_as("bob", crate::support::client(ours)).await;
        assert_has(read(&other, "unlisted://1").await, "unlisted://1");
    }
}

#[tokio::test(start_paused = true)]
async fn killing_a_server_fails_only_its_calls_and_at_once() {
    for (ours, theirs) in pairs() {
        let (doomed, other) = (Behind::reference(theirs), Behind::reference(theirs));
        let front = Front::new(gateway(&[("doomed", &doomed), ("other", &other)]));
        let (client, start) = (front.http(undecided(ours)).await, Instant::now());
        let nap = |tool| client.call_tool(tool, json!({ "ms": 9000 })).without_task();
        let failing = async { (failure(nap("doomed__sleep").await), start.elapsed()) };
        let ((why, after), spared, ()) = tokio::join!(failing, nap("other__sleep"), async {
            sleep(3 * SECOND).await;
            doomed.kill();
        });
        assert_has(why, r#"the server "doomed""#);
        assert_eq!(after.as_secs(), 3);
        assert_eq!(spared.unwrap().text(), "slept");
        assert_eq!(text(&client, "doomed__count").await, "1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_dead_server_holds_up_no_other_and_is_announced_when_it_comes() {
    let late = Behind::with_tool(LEGACY, || constant("tool", "late"));
    let gateway = gateway(&[("quick", &library(LEGACY, "a"))])
        .server("dead", |_| ready(Err(CallError::Closed("no route to secret.example".into()))))
        .server("late", move |client| {
            let late = late.clone();
            async move {
                sleep(30 * SECOND).await;
                late.connect(client).await
            }
        });
    let (front, notices) = (Front::new(gateway), Notes::new());
    let listening = client(LEGACY).look_up_tools(false);
    let listening = listening
        .on_notification(notices.of_some(|it: &Notification| Some(it.method().to_owned())));
    let (first, start) = (front.http(listening).await, Instant::now());
    assert_eq!(text(&first, "quick__whose").await, "a");
    assert_eq!(start.elapsed().as_secs(), 0);
    let why = failure(first.call_tool("dead__any", ()).await);
    assert!(why.contains(r#""dead" is not available"#) && !why.contains("secret"), "{why}");

    // It is waited for once, and after that only briefly for a new client.
    for (client, until) in [(&first, 10), (&first, 10), (&front.http(client(LEGACY)).await, 12)] {
        assert_eq!(tool_names(client).await, ["quick__whose", "quick__link"]);
        assert_eq!(read(client, "a://own").await, "a");
        assert!(start.elapsed().as_secs() <= until, "{:?}", start.elapsed());
    }
    assert_eq!(notices.take(), [""; 0]);
    sleep(25 * SECOND).await;
    assert!(notices.take().contains(&"notifications/tools/list_changed".into()));
    assert_eq!(tool_names(&first).await.last().unwrap(), "late__tool");
}

#[tokio::test(start_paused = true)]
async fn a_list_fails_if_no_server_gives_one() {
    let dead = gateway(&[]).server("dead", |_| ready(Err(CallError::Closed("it is down".into()))));
    let front = Front::new(dead);
    assert_has(front.pipe(client(MODERN)).await.list_tools().await.unwrap_err(), "not available");
}
