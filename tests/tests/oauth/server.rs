//! Which tokens a protected server takes.

use futures_util::future::join_all;
use http_body_util::BodyExt;
use jsonwebtoken::{EncodingKey, Header};
use mcp_service::adapter;
use mcp_tokio::{
    HttpOptions, HttpTarget, Revision,
    http::Request,
    oauth::{JwtVerifier, ProtectedResource},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{issuer::*, support::*, world::*};

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) challenge: String,
    pub(crate) session: String,
    pub(crate) body: String,
}

pub(crate) async fn send(
    world: &World,
    verb: &str,
    token: &str,
    headers: &[(&str, &str)],
    body: Value,
) -> Reply {
    let head =
        Request::builder().method(verb).uri(SERVER).header("content-type", "application/json");
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    let head = if token.is_empty() {
        head
    } else {
        head.header("authorization", format!("bearer {token}"))
    };
    let (head, body) = world.send(head.body(body.to_string().into()).unwrap()).await.into_parts();
    let [challenge, session] = ["www-authenticate", "mcp-session-id"]
        .map(|name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned());
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    Reply { status: head.status.as_u16(), challenge, session, body }
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub(crate) async fn open(world: &World, token: &str, revision: Revision) -> Reply {
    let info = json!({ "name": "raw", "version": "1" });
    let params = json!({ "protocolVersion": revision, "capabilities": { "elicitation": {} }, "clientInfo": info });
    send(world, "POST", token, &[], request("initialize", params)).await
}

async fn status(world: &World, token: &str) -> u16 {
    open(world, token, LEGACY).await.status
}

#[tokio::test(start_paused = true)]
async fn a_caller_without_a_token_is_told_where_to_get_one() {
    let world = World::new();
    for verb in ["POST", "GET", "DELETE"] {
        let reply = send(&world, verb, "", &[], json!({})).await;
        let challenge = format!(r#"Bearer scope="mcp", resource_metadata="{SERVER_METADATA}""#);
        assert_eq!((reply.status, reply.challenge), (401, challenge));
    }
    assert_eq!(send(&world, "OPTIONS", "", &[], json!({})).await.status, 204);

    let response = world.send(Request::get(SERVER_METADATA).body(Vec::new()).unwrap()).await;
    let metadata = response.collect().await.unwrap().to_bytes();
    let expected = json!({
        "resource": SERVER,
        "authorization_servers": [ISSUER],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["mcp"],
    });
    assert_eq!(serde_json::from_slice::<Value>(&metadata).unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_is_not_valid_is_refused_with_the_reason() {
    let world = World::new();
    let good = world.token(json!({}));
    let [head, payload, signature] = good.split('.').collect::<Vec<_>>().try_into().unwrap();
    let other = world.token(json!({ "sub": "root" }));
    let public = world.state().issuer.key.public().to_string();
    let as_secret = EncodingKey::from_secret(public.as_bytes()).unwrap();
    let cases = [
        (world.token(json!({ "exp": unix() })), "it has expired"),
        (world.token(json!({ "exp": null })), "it has no expiry"),
        (world.token(json!({ "nbf": unix() + 60 })), "its time has not come"),
        (world.token(json!({ "aud": "https://mcp.test/other" })), "another audience"),
        (world.token(json!({ "aud": null })), "another audience"),
        (world.token(json!({ "iss": "https://other.test" })), "another issuer"),
        (world.token(json!({ "sub": null })), "no subject"),
        (world.token(json!({ "cnf": { "jkt": "x" } })), "bound to a key"),
        // The header is {"alg":"none"}.
        (format!("eyJhbGciOiJub25lIn0.{payload}."), "no signed JWT"),
        (format!("{head}.{payload}."), "did not sign it"),
        (format!("{head}.{}.{signature}", other.split('.').nth(1).unwrap()), "did not sign it"),
        (Key::new("first").sign(&claims(json!({}))), "did not sign it"),
        (
            jsonwebtoken::encode(&Header::default(), &claims(json!({})), &as_secret).unwrap(),
            "algorithm",
        ),
        ("opaque".into(), "no signed JWT"),
    ];
    for (token, cause) in cases {
        let reply = open(&world, &token, LEGACY).await;
        assert_eq!(reply.status, 401, "{cause}");
        assert_has(reply.challenge, r#"error="invalid_token""#);
        assert_has(reply.body, cause);
    }
    for changes in
        [json!({}), json!({ "aud": ["x", SERVER] }), json!({ "scope": null, "scp": ["mcp"] })]
    {
        assert_eq!(status(&world, &world.token(changes)).await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn the_audience_the_algorithms_and_the_keys_can_be_set() {
    let world = World::new();
    let verifier = || JwtVerifier::new(world.web(), ISSUER);
    world.stage("https://auth.test/.well-known/openid-configuration", 404, &[], "");
    world.protect(
        ProtectedResource::new(SERVER, verifier().audience("api").jwks_url(KEYS)).unwrap(),
    );
    assert_eq!(
        status(&world, &world.token(json!({ "aud": "api", "exp": unix() - 10 }))).await,
        200
    );
    assert_eq!(status(&world, &world.token(json!({}))).await, 401);

    let only_rsa = verifier().jwks_url(KEYS).algorithms(["RS256"]).unwrap();
    world.protect(ProtectedResource::new(SERVER, only_rsa).unwrap());
    assert_eq!(status(&world, &world.token(json!({}))).await, 401);
    assert!(["none", "HS256"].iter().all(|name| verifier().algorithms([name]).is_err()));
}

#[tokio::test(start_paused = true)]
async fn keys_are_cached_and_follow_a_rotation() {
    let world = World::new();
    let old = world.token(json!({}));
    assert_eq!(join_all((0..20).map(|_| status(&world, &old))).await, [200; 20]);
    let unknown = Key::new("unknown").sign(&claims(json!({})));
    for _hanging_up in 0..20 {
        timeout(SECOND / 10, status(&world, &unknown)).await.unwrap_err();
    }
    assert_eq!(world.count(KEYS), 1);

    world.state().issuer.key = Key::new("second");
    assert_eq!((status(&world, &world.token(json!({}))).await, world.count(KEYS)), (200, 2));
    assert_eq!(join_all((0..20).map(|_| status(&world, &old))).await, [401; 20]);
    assert_eq!(world.count(KEYS), 3);

    let withdrawn = world.token(json!({ "exp": unix() + 3600 }));
    world.state().issuer.key = Key::new("third");
    sleep(600 * SECOND).await;
    assert_eq!(status(&world, &withdrawn).await, 401);
}

#[tokio::test(start_paused = true)]
async fn an_issuer_that_is_down_leaves_its_last_keys_in_use_for_a_day() {
    let world = World::new();
    assert_eq!(status(&world, &world.token(json!({}))).await, 200);
    world.state().delays.insert(KEYS, 3600 * SECOND);
    for expected in [200, 503] {
        sleep(13 * 3600 * SECOND).await;
        assert_eq!(status(&world, &world.token(json!({}))).await, expected);
    }
    world.state().delays.clear();
    sleep(5 * SECOND).await;
    assert_eq!(status(&world, &world.token(json!({}))).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_tool_s_scope_is_demanded_however_it_is_called() {
    let world = World::new();
    let resource = mcp_tests::protection(world.web(), SERVER, ISSUER).unwrap();
    world.protect(resource.scope_implies("staff", "admin").scope_implies("root", "staff"));
    let [none, user, root] =
        ["", "mcp", "mcp root"].map(|scope| world.token(json!({ "scope": scope })));
    assert_eq!(status(&world, &none).await, 403);

    let session = open(&world, &user, Revision::V2025_03_26).await.session;
    let call = request("tools/call", json!({ "name": "administer" }));
    for body in [call.clone(), json!([call])] {
        let reply =
            send(&world, "POST", &user, &[("mcp-session-id", &session)], body.clone()).await;
        assert_eq!(reply.status, 403);
        assert_has(reply.challenge, r#"error="insufficient_scope", scope="mcp admin", resource_m"#);
        assert_has(
            send(&world, "POST", &root, &[("mcp-session-id", &session)], body).await.body,
            "done",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_with_a_scope_is_closed_if_nothing_checks_it() {
    let world = World::new();
    world.serve(HttpOptions::new());
    let client = adapter::connect_http(&client(MODERN), world.web(), HttpTarget::new(SERVER)).await;
    assert_has(
        client.unwrap().call_tool("administer", ()).await.unwrap_err(),
        "HttpOptions::guard",
    );
}
