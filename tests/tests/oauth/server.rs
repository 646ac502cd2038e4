//! Which tokens a protected server takes.

use futures_util::future::join_all;
use http_body_util::BodyExt;
use jsonwebtoken::{EncodingKey, Header};
use mcp_service::adapter;
use mcp_tokio::{
    Change, HttpOptions, HttpTarget, Revision,
    http::Request,
    oauth::{JwtVerifier, ProtectedResource},
    types::SubscriptionFilter,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{issuer::*, support::*, world::*};

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) challenge: String,
    pub(crate) session: String,
    pub(crate) nonce: String,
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
    let [challenge, session, nonce] = ["www-authenticate", "mcp-session-id", "dpop-nonce"]
        .map(|name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned());
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    Reply { status: head.status.as_u16(), challenge, session, nonce, body }
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub(crate) async fn open(world: &World, token: &str, revision: Revision) -> Reply {
    let info = json!({ "name": "raw", "version": "1" });
    let params = json!({ "protocolVersion": revision, "capabilities": { "elicitation": {} }, "clientInfo": info });
    send(world, "POST", token, &[], request("initialize", params)).await
}

pub(crate) async fn status(world: &World, token: &str) -> u16 {
    open(world, token, LEGACY).await.status
}

/// Who the server takes the bearer of `token` for.
pub(crate) async fn caller(world: &World, token: &str) -> Result<String, String> {
    let target = HttpTarget::new(SERVER).bearer_token(token);
    let asking =
        async { whoami(&adapter::connect_http(&client(MODERN), world.web(), target).await?).await };
    asking.await.map_err(|error| error.to_string())
}

pub(crate) async fn metadata(world: &World) -> Value {
    let response = world.send(Request::get(SERVER_METADATA).body(Vec::new()).unwrap()).await;
    serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap()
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

    let expected = json!({
        "resource": SERVER,
        "authorization_servers": [ISSUER],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["mcp"],
    });
    assert_eq!(metadata(&world).await, expected);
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
        (world.token(json!({ "exp": "Infinity" })), "no number"),
        (world.token(json!({ "iss": null })), "no issuer"),
        (world.token(json!({ "iss": [ISSUER] })), "another issuer"),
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

#[tokio::test(start_paused = true)]
async fn a_token_that_says_it_is_of_another_kind_is_refused() {
    let world = World::new();
    world.protect(ProtectedResource::new(SERVER, JwtVerifier::new(world.web(), ISSUER)).unwrap());
    let key = world.state().issuer.key.clone();
    for (kind, changes, is_taken) in [
        ("JWT", json!({}), true),
        ("application/AT+JWT", json!({}), true),
        ("application/okta-internal-at+jwt", json!({}), true),
        ("JWT", json!({ "token_use": "access", "auth_time": 1 }), true),
        ("JWT", json!({ "typ": "Bearer", "nonce": "n" }), true),
        ("JWT", json!({ "tid": "t", "ver": "2.0", "scope": null, "azp": "c" }), true),
        ("at+jwt", json!({ "at_hash": "h", "nonce": "n", "scope": null }), true),
        ("JWT", json!({ "events": ["read"], "tokenType": "access-token" }), true),
        ("JWT", json!({ "events": ["read"] }), true),
        ("at+jwt", json!({ "token_use": "id" }), false),
        ("Logout", json!({}), false),
        ("dpop+jwt", json!({}), false),
        ("JWT", json!({ "tokenType": "refresh-token" }), false),
        ("JWT", json!({ "tokenName": "id_token", "token_type": "Bearer" }), false),
        ("logout+jwt", json!({}), false),
        ("application/id_token+jwt", json!({}), false),
        ("oauth-id-jag+jwt", json!({}), false),
        ("JWT", json!({ "token_use": "id" }), false),
        ("JWT", json!({ "typ": "ID" }), false),
        ("JWT", json!({ "typ": "Offline" }), false),
        (
            "JWT",
            json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } }),
            false,
        ),
        ("JWT", json!({ "at_hash": "h" }), false),
        ("JWT", json!({ "nonce": "n", "scope": null }), false),
        ("JWT", json!({ "tid": "t", "ver": "2.0", "scope": null, "roles": ["admin"] }), false),
    ] {
        let reply = open(&world, &key.sign_as(kind, &claims(changes.clone())), LEGACY).await;
        let is_refused = reply.status == 401 && reply.body.contains("not an access token");
        assert_eq!((reply.status == 200, is_refused), (is_taken, !is_taken), "{kind} {changes}");
    }

    let lenient = JwtVerifier::new(world.web(), ISSUER).danger_accept_id_tokens();
    world.protect(ProtectedResource::new(SERVER, lenient).unwrap());
    for (changes, expected) in [(json!({ "at_hash": "h" }), 200), (json!({ "typ": "Logout" }), 401)]
    {
        assert_eq!(status(&world, &world.token(changes)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_says_which_claims_are_scopes_and_which_the_principal() {
    let world = World::new();
    let verifier = JwtVerifier::new(world.web(), ISSUER)
        .scope_claims(["https://x.test/a.b", "/realm_access/roles"])
        .principal_claims(["oid", "client_id"]);
    world.protect(ProtectedResource::new(SERVER, verifier).unwrap().scopes(["admin"]));
    for (changes, expected) in [
        (json!({ "oid": "o", "client_id": "c", "https://x.test/a.b": "admin" }), "o"),
        (json!({ "client_id": "c", "realm_access": { "roles": ["x", "admin"] } }), "c"),
        (json!({ "oid": 7, "client_id": "c", "https://x.test/a.b": "admin" }), "7"),
        (json!({ "oid": ["o"], "client_id": "c", "https://x.test/a.b": "admin" }), "no subject"),
        (json!({ "oid": "o", "scope": "admin" }), "lacks the scope admin"),
        (
            json!({ "oid": "o", "realm_access": { "roles": ["not admin"] } }),
            "lacks the scope admin",
        ),
        (json!({ "oid": "", "https://x.test/a.b": "admin" }), "no subject in `oid` or `client_id`"),
    ] {
        match caller(&world, &world.token(changes)).await {
            Ok(name) => assert_eq!(name, expected),
            Err(error) => assert!(expected.len() > 1 && error.contains(expected), "{error}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_s_id_stands_in_only_for_an_audience_that_is_missing() {
    let world = World::new();
    let verifier = JwtVerifier::new(world.web(), ISSUER).client_ids(["ours"]);
    world.protect(ProtectedResource::new(SERVER, verifier).unwrap());
    for (changes, expected) in [
        (json!({ "aud": null, "client_id": "ours" }), 200),
        (json!({ "client_id": "theirs" }), 200),
        (json!({ "aud": null, "client_id": "theirs" }), 401),
        (json!({ "aud": null }), 401),
        (json!({ "aud": "https://other.test", "client_id": "ours" }), 401),
        (json!({ "aud": "ours" }), 401),
    ] {
        assert_eq!(status(&world, &world.token(changes.clone())).await, expected, "{changes}");
    }
}

#[tokio::test(start_paused = true)]
async fn equal_subjects_of_two_issuers_are_two_people() {
    const OTHER: &str = "https://other.test";
    let (world, key) = (World::new(), Key::new("other"));
    world.stage("https://other.test/keys", 200, &[], json!({ "keys": [key.public()] }));
    let other = JwtVerifier::new(world.web(), OTHER).jwks_url("https://other.test/keys");
    world.protect(mcp_tests::protection(world.web(), SERVER, ISSUER).unwrap().verifier(other));

    let (ours, theirs) = (world.token(json!({})), key.sign(&claims(json!({ "iss": OTHER }))));
    assert_eq!(caller(&world, &ours).await.unwrap(), "https://auth.test#ada");
    assert_eq!(caller(&world, &theirs).await.unwrap(), "https://other.test#ada");
    for forged in [world.token(json!({ "iss": OTHER })), key.sign(&claims(json!({})))] {
        assert_eq!(status(&world, &forged).await, 401);
    }
    let session = open(&world, &ours, LEGACY).await.session;
    let ping = request("ping", json!({}));
    assert_eq!(
        send(&world, "POST", &theirs, &[("mcp-session-id", &session)], ping).await.status,
        404
    );
    assert_eq!(metadata(&world).await["authorization_servers"], json!([ISSUER, OTHER]));
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_when_its_token_is_no_longer_taken() {
    let world = World::new();
    world.protect(ProtectedResource::new(SERVER, JwtVerifier::new(world.web(), ISSUER)).unwrap());
    let token = world.token(json!({}));
    let session = open(&world, &token, LEGACY).await.session;
    let head = Request::get(SERVER).header("mcp-session-id", &session);
    let request = head.header("authorization", format!("Bearer {token}")).body(Vec::new()).unwrap();
    let (stream, start) = (world.send(request).await, tokio::time::Instant::now());
    assert_eq!(stream.status(), 200);
    stream.into_body().collect().await.unwrap();
    assert_eq!(start.elapsed().as_secs_f64().round(), (LIFETIME + 30) as f64);
    assert_eq!(status(&world, &token).await, 401);
}

#[tokio::test(start_paused = true)]
async fn a_client_s_subscription_outlives_many_tokens() {
    for revision in ERAS {
        let world = World::new();
        let client = world.connect(client(revision), world.person("ada")).await.unwrap();
        let mut changes =
            client.subscribe(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
        // One change comes while the stream is open, and one just as it is between two tokens.
        for wait in [19 * EXPIRY / 2, EXPIRY / 2] {
            let until = sleep(wait);
            _ = timeout(wait - SECOND, async { while changes.next().await.is_some() {} }).await;
            until.await;
            world.state().server.clone().unwrap().publish(&Change::Tools);
            let change = timeout(5 * SECOND, changes.next()).await;
            assert_eq!(change, Ok(Some(Ok(Change::Tools))), "{revision}");
        }
        assert_eq!(world.sign_ins().len(), 1);
        assert!(world.grants().len() >= 9, "{revision}: {:?}", world.grants());
    }
}
