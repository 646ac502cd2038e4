//! Who may have which events.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use mcp_tokio::{ErrorCode, Module, User, events::errors};
use tokio::time::Instant;

use crate::{
    support::{assert_has, code, link, link_as},
    *,
};

#[tokio::test(start_paused = true)]
async fn a_hidden_type_is_the_same_as_an_unknown_one() {
    let item = || posted(&Feed::new()).build().unwrap();
    let servers = [
        server(),
        server().item(item().only_for(|user| user.is("ada"))),
        server().merge(Module::new("staff").only_for(|_| false).item(item())),
        server().item(item()).filter(|_, _| async { Ok(Vec::new()) }),
    ];
    let mut seen = Vec::new();
    for server in servers {
        let client = link_as(User::new("bob"), client(), &server.build().unwrap()).await;
        assert!(events::list(&client).await.unwrap().is_empty());
        for mode in &MODES {
            seen.push(hall(&client, mode).await.unwrap_err());
            let wrong = events::subscribe::<Message>(&client, NAME, ()).delivery(mode.clone());
            seen.push(wrong.await.unwrap_err());
        }
    }
    assert_eq!(seen, vec![mcp_tokio::CallError::Rpc(errors::not_found(NAME)); 16]);
}

#[tokio::test(start_paused = true)]
async fn arguments_and_scopes_are_checked_before_anything_is_delivered() {
    let own =
        posted(&Feed::new()).allows(|cx, Room { room }| async move { Ok(cx.user().is(&room)) });
    let server = serving(own.build().unwrap().scope("read"));
    for mode in &MODES {
        let open = async |user: User, room| {
            let client = link_as(user, client(), &server).await;
            let subscribe = events::subscribe::<Message>(&client, NAME, json!({ "room": room }));
            subscribe.delivery(mode.clone()).await
        };
        let ada = || User::new("ada").with_scopes(["read"]);
        open(ada(), json!("ada")).await.unwrap();
        assert_eq!(code(open(ada(), json!("bob")).await), errors::FORBIDDEN);
        assert_eq!(code(open(ada(), json!(1)).await), ErrorCode::INVALID_PARAMS);
        assert_has(open(User::new("ada"), json!("ada")).await.unwrap_err(), "needs the scope");
    }
}

#[tokio::test(start_paused = true)]
async fn each_user_gets_only_its_own_events() {
    for mode in &MODES {
        let feed = Feed::new();
        let own = posted(&feed).matches(|user, _, message| user.is(&message.text));
        let client = link_as(User::new("ada"), client(), &serving(own.build().unwrap())).await;
        let mut subscription = hall(&client, mode).await.unwrap();
        post(&feed, ["bob", "ada", "bob"]);
        assert_eq!(drain(&mut subscription).await, ["ada"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_can_set_the_arguments() {
    for mode in &MODES {
        let feed = Feed::new();
        let item = posted(&feed).build().unwrap();
        let server = serving(item.around(|_, next| next.with_argument("room", "yard").run()));
        let mut subscription = hall(&link(client(), &server).await, mode).await.unwrap();
        post(&feed, ["in"]);
        feed.emit(message("yard", "out")).unwrap();
        assert_eq!(drain(&mut subscription).await, ["out"]);
    }
}

#[tokio::test(start_paused = true)]
async fn lost_access_ends_even_a_busy_subscription_within_a_heartbeat() {
    for (mode, expected) in MODES.iter().flat_map(|mode| [(mode, "-32024"), (mode, "-32023")]) {
        let (feed, has_access) = (Feed::new(), Arc::new(AtomicBool::new(true)));
        let holds = |code| {
            let has_access = has_access.clone();
            move || expected != code || has_access.load(SeqCst)
        };
        let (is_allowed, is_shown) = (holds("-32024"), holds("-32023"));
        let item = posted(&feed).allows(move |_, _| std::future::ready(Ok(is_allowed())));
        let server = serving(item.build().unwrap().only_for(move |_| is_shown()));
        let mut subscription = hall(&link(client(), &server).await, mode).await.unwrap();

        has_access.store(false, SeqCst);
        let started = Instant::now();
        loop {
            post(&feed, ["more"]);
            match &*next(&mut subscription).await {
                "more" => assert!(started.elapsed() <= 30 * SECOND),
                last => break assert_eq!(last, expected),
            }
            tokio::time::sleep(7 * SECOND).await;
        }
        assert_eq!(next(&mut subscription).await, "end");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_delivered_and_nothing_lost_while_access_cannot_be_checked() {
    let (feed, is_down) = (Feed::new(), Arc::new(AtomicBool::new(false)));
    let down = is_down.clone();
    let item = posted(&feed).allows(move |_, _| {
        std::future::ready(if down.load(SeqCst) { Err("down".into()) } else { Ok(true) })
    });
    let client = link(client(), &serving(item.build().unwrap())).await;
    let mut subscription = hall(&client, &Delivery::Push).await.unwrap();
    is_down.store(true, SeqCst);
    drain(&mut subscription).await;
    post(&feed, ["held"]);
    assert!(drain(&mut subscription).await.is_empty());
    is_down.store(false, SeqCst);
    assert_eq!(drain(&mut subscription).await, ["held"]);
}
