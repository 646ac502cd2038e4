//! Metadata and replies that cannot be trusted.

use mcp_service::adapter;
use mcp_tokio::{
    HttpTarget,
    oauth::{ClientIdentity, CredentialStore, MemoryCredentialStore, OAuth},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{issuer::*, support::*, world::*};

const PRIVATE: &str = "more private than the server that named it";

async fn refusal(world: &World) -> String {
    world.connect(client(MODERN), world.person("ada")).await.unwrap_err().to_string()
}

fn name_issuer(world: &World, issuer: &str) {
    world.stage(
        SERVER_METADATA,
        200,
        &[],
        json!({ "resource": SERVER, "authorization_servers": [issuer] }),
    );
}

#[track_caller]
fn assert_stayed_home(world: &World) {
    for Seen { url, .. } in &world.state().seen {
        assert!(
            url.starts_with("https://mcp.test/") || url.starts_with("https://auth.test/"),
            "{url}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_public_server_cannot_point_at_a_private_place_or_plain_http() {
    let places = [
        ("https://10.0.0.1", PRIVATE),
        ("https://172.31.0.1", PRIVATE),
        ("https://100.64.0.1", PRIVATE),
        ("https://169.254.0.1", PRIVATE),
        ("https://0x7f.1", PRIVATE),
        ("https://0.0.0.0", PRIVATE),
        ("https://[::1]", PRIVATE),
        ("https://[fd00::1]", PRIVATE),
        ("https://[::ffff:192.168.0.1]", PRIVATE),
        ("https://[64:ff9b::a00:1]", PRIVATE),
        ("https://192-168-0-1.test", PRIVATE),
        ("https://203-0-113-1.127-0-0-1.test", PRIVATE),
        ("http://localhost:1", PRIVATE),
        ("http://other.test", "needs HTTPS"),
        ("file:///tmp/x", "needs HTTPS"),
        ("javascript:alert(1)", "needs HTTPS"),
    ];
    let pointers: [fn(&World, &str); 6] = [
        |world, to| {
            let challenge = format!(r#"Basic realm="a, b", Bearer resource_metadata="{to}""#);
            world.stage(SERVER, 401, &[("www-authenticate", &challenge)], "");
        },
        |world, to| world.stage(SERVER_METADATA, 302, &[("location", to)], ""),
        name_issuer,
        |world, to| world.state().issuer.metadata["authorization_endpoint"] = to.into(),
        |world, to| world.state().issuer.metadata["registration_endpoint"] = to.into(),
        |world, to| world.state().issuer.metadata["token_endpoint"] = to.into(),
    ];
    for (place, cause) in places {
        for point in pointers {
            let world = World::new();
            point(&world, place);
            assert_has(refusal(&world).await, cause);
            assert_stayed_home(&world);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_place_may_point_at_one_no_more_private_than_itself() {
    for (server, issuer, is_followed) in [
        ("https://10-0-0-1.test", "https://10-0-0-2.test", true),
        ("https://10-0-0-1.test", "http://127.0.0.1:1", false),
        ("https://10-0-0-1.203-0-113-1.test", "https://10-0-0-2.test", false),
        ("https://127-0-0-1.test", "http://127.0.0.1:1", false),
        ("http://localhost:1", "http://127.0.0.1:2", true),
        ("http://localhost:1", "http://10.0.0.2", false),
        ("http://plain.test", "https://other.test", false),
    ] {
        let world = World::new();
        let metadata = json!({ "resource": server, "authorization_servers": [issuer] });
        world.stage(&format!("{server}/.well-known/oauth-protected-resource"), 200, &[], metadata);
        world.person("ada").login(world.web(), server).await.unwrap_err();
        let asked = world.count(&format!("{issuer}/.well-known/openid-configuration"));
        assert_eq!(asked == 1, is_followed, "{server} to {issuer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_goes_to_the_addresses_that_were_checked() {
    let world = World::new();
    world.connect(client(MODERN), world.person("ada")).await.unwrap();
    for Seen { url, pinned, .. } in world.state().seen.iter().filter(|seen| seen.url != SERVER) {
        assert_eq!(*pinned, Some(vec![[203, 0, 113, 1].into()]), "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn replies_are_bounded_in_size_time_and_redirects() {
    let world = World::new();
    world.stage(SERVER_METADATA, 200, &[], " ".repeat(2 << 20));
    assert_has(refusal(&world).await, "larger than 1048576 bytes");
    world.stage(SERVER_METADATA, 302, &[("location", SERVER_METADATA)], "");
    assert_has(refusal(&world).await, "redirects too often");
    world.stage(SERVER_METADATA, 200, &[], "{");
    assert_has(refusal(&world).await, "is malformed");

    let start = Instant::now();
    world.state().delays.insert(SERVER_METADATA, 3600 * SECOND);
    assert_has(refusal(&world).await, "no whole response came within 20s");
    assert_eq!(start.elapsed().as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn metadata_must_be_about_this_server_and_this_issuer() {
    for resource in [
        "https://other.test/mcp",
        "https://mcp.test/mc",
        "https://mcp.test/mcp/x",
        "https://mcp.test:1",
    ] {
        let world = World::new();
        world.stage(
            SERVER_METADATA,
            200,
            &[],
            json!({ "resource": resource, "authorization_servers": [ISSUER] }),
        );
        assert_has(refusal(&world).await, "the server's metadata is for");
    }
    for (member, value, cause) in [
        ("issuer", json!("https://other.test"), "is that of"),
        ("code_challenge_methods_supported", json!(["plain"]), "PKCE"),
        ("code_challenge_methods_supported", json!(null), "PKCE"),
        ("registration_endpoint", json!(null), "register a client there"),
    ] {
        let world = World::new();
        world.state().issuer.metadata[member] = value;
        assert_has(refusal(&world).await, cause);
        assert!(world.sign_ins().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn no_secret_follows_a_redirect_to_another_origin() {
    for url in [TOKEN_ENDPOINT, SERVER] {
        let world = World::new();
        let client = world.connect(client(MODERN), world.person("ada")).await.unwrap();
        world.stage(url, 307, &[("location", "https://other.test/")], "");
        sleep(LIFETIME as u32 * SECOND).await;
        assert_has(whoami(&client).await.unwrap_err(), "307");
        assert_stayed_home(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn credentials_go_to_no_issuer_but_their_own() {
    let world = World::new();
    let robot = || OAuth::client_credentials(ClientIdentity::secret("robot", "s"));
    let (used, person, store) = (robot(), world.person("ada"), MemoryCredentialStore::new());
    for oauth in [&used, &person, &robot().store(store.clone())] {
        world.connect(client(MODERN), oauth.clone()).await.unwrap();
    }
    sleep(LIFETIME as u32 * SECOND).await;

    let mut metadata = world.state().issuer.metadata.clone();
    (metadata["issuer"], metadata["token_endpoint"]) =
        ("https://new.test".into(), "https://new.test/token".into());
    metadata["registration_endpoint"] = "https://new.test/register".into();
    world.stage("https://new.test/.well-known/oauth-authorization-server", 200, &[], metadata);
    name_issuer(&world, "https://new.test");
    for oauth in [used, robot().issuer(ISSUER), robot().store(store)] {
        let error = world.connect(client(MODERN), oauth).await.unwrap_err();
        assert_has(error, "not this client's authorization server");
    }
    world.connect(client(MODERN), person).await.unwrap_err();
    assert_eq!(
        (world.count("https://new.test/register"), world.count("https://new.test/token")),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_token_goes_to_no_other_server() {
    let (world, store) = (World::new(), MemoryCredentialStore::new());
    world.person("ada").store(store.clone()).login(world.web(), SERVER).await.unwrap();
    let other = "https://other.test/mcp";
    let challenge = format!(r#"Bearer resource_metadata="{SERVER_METADATA}""#);
    world.stage(other, 401, &[("www-authenticate", &challenge)], "");
    let target = HttpTarget::new(other).authorizer(OAuth::new("test").store(store));
    adapter::connect_http(&client(MODERN), world.web(), target).await.unwrap_err();
    assert!(world.state().seen.iter().all(|seen| !seen.has_token));
}

#[tokio::test(start_paused = true)]
async fn no_secret_shows_in_a_log_an_error_or_debug() {
    let (log, world, store) =
        (Log::start_at(tracing::Level::TRACE), World::new(), MemoryCredentialStore::new());
    let identity = ClientIdentity::secret("app", "hunter2");
    let oauth = world.person("ada").identity(identity).store(store.clone());
    let client = world.connect(client(MODERN), oauth.clone()).await.unwrap();
    let mut shown = format!("{oauth:?} {client:?} {store:?} {:?}", store.list());

    let [_, refresh, access] = world.state().issuer.secrets.clone().try_into().unwrap();
    world.stage(SERVER, 500, &[], format!("{access} is not welcome"));
    shown += &whoami(&client).await.unwrap_err().to_string();
    world.stage(SERVER, 401, &[], format!("{access} is not welcome"));
    let said =
        json!({ "error": "server_error", "error_description": format!("{refresh} hunter2") });
    world.stage(TOKEN_ENDPOINT, 500, &[], said);
    shown += &whoami(&client).await.unwrap_err().to_string();
    shown += &log.take();

    for expected in ["[token] is not welcome", "server_error: [secret] [secret]", "tools/call"] {
        assert_has(&shown, expected);
    }
    for secret in [&access, &refresh, "hunter2"] {
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn servers_that_differ_in_their_query_do_not_share_a_token() {
    let (world, store) = (World::new(), MemoryCredentialStore::new());
    let [a, b] = ["a", "b"].map(|project| format!("{SERVER}?project={project}"));
    let publish = |resource| {
        world.stage(
            SERVER_METADATA,
            200,
            &[],
            json!({ "resource": resource, "authorization_servers": [ISSUER] }),
        )
    };
    let person = world.person("ada").store(store.clone());
    publish(&a);
    person.login(world.web(), &a).await.unwrap();
    let target = HttpTarget::new(&b).authorizer(person.clone());
    adapter::connect_http(&client(MODERN), world.web(), target).await.unwrap_err();
    assert!(world.state().seen.iter().all(|seen| !seen.has_token));
    publish(&b);
    person.login(world.web(), &b).await.unwrap();
    assert_eq!(store.list().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_issuer_that_was_named_at_login_stays_trusted() {
    const INSIDE: &str = "https://10-0-0-1.test";
    let (world, store) = (World::new(), MemoryCredentialStore::new());
    let mut metadata = world.state().issuer.metadata.clone();
    metadata["issuer"] = INSIDE.into();
    world.stage(&format!("{INSIDE}/.well-known/openid-configuration"), 200, &[], metadata);
    world.stage(
        SERVER_METADATA,
        200,
        &[],
        json!({ "resource": SERVER, "authorization_servers": [ISSUER, INSIDE] }),
    );
    world
        .person("ada")
        .issuer(INSIDE)
        .store(store.clone())
        .login(world.web(), SERVER)
        .await
        .unwrap();
    sleep(LIFETIME as u32 * SECOND).await;
    world.connect(client(MODERN), OAuth::new("later").store(store)).await.unwrap();
}
