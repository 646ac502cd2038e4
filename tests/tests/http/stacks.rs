//! What stands between the two sides: frameworks, credentials and pools.

use std::{
    future::ready,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Extension, Router, extract::Request, http::StatusCode, middleware, response::IntoResponse,
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use mcp_tokio::*;
use tokio::{net::TcpStream, sync::watch, task::yield_now};

use crate::{sockets::*, support::*};

/// Runs `serve` on each connection to a new port.
pub(crate) async fn accept<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}

async fn with_hyper(service: HttpService, socket: TcpStream) {
    let service = TowerToHyperService::new(service);
    _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).await;
}

async fn with_axum(server: Server, layers: impl FnOnce(Router) -> Router) -> HttpTarget {
    let app = Router::new().route_service("/mcp", http_service(server, HttpOptions::new()));
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, layers(app)).into_future());
    url(address).into()
}

#[tokio::test]
async fn a_handler_in_axum_sees_extensions_and_the_client_s_headers() {
    patiently(async {
        let tool = Tool::new("who", |cx: Context, ()| async move {
            let headers = &cx.http_request().ok_or("no request")?.headers;
            let [token, team] = ["authorization", "x-team"].map(|name| &headers[name]);
            let is_ada = cx.principal() == Some(&Principal::new("ada"));
            Ok(format!("{:?} {is_ada} {token:?} {team:?}", cx.http_extension::<u8>()))
        });
        let layers =
            |app: Router| app.layer(Extension(7_u8)).layer(Extension(Principal::new("ada")));
        let target = with_axum(serving(tool), layers).await;
        let target = target.bearer_token("t").header("X-Team", "red").header("Accept", "text/html");
        for revision in ERAS {
            let client = connect_http(client(revision), target.clone()).await.unwrap();
            let seen = client.call_tool("who", ()).await.unwrap().text();
            assert_eq!(seen, r#"Some(7) true "Bearer t" "red""#);
        }
    })
    .await;
}

#[tokio::test]
async fn requests_that_get_401_share_one_new_token() {
    patiently(async {
        for revision in ERAS {
            let (valid, refusals) = (Arc::new(AtomicUsize::new(1)), watch::Sender::new(0));
            let (wanted, refused) = (valid.clone(), refusals.clone());
            let guard = middleware::from_fn(move |request: Request, next: middleware::Next| {
                let token = request.headers().get("authorization");
                let is_valid =
                    token.is_some_and(|t| *t == format!("Bearer {}", wanted.load(SeqCst)));
                refused.send_modify(|count| *count += usize::from(!is_valid));
                async move {
                    let refusal = (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]);
                    if is_valid { next.run(request).await } else { refusal.into_response() }
                }
            });
            let target = with_axum(reference(), |app| app.layer(guard)).await;
            let issued = Arc::new(AtomicUsize::new(0));
            let issuer = issued.clone();
            let renewing = target.clone().on_unauthorized(move |challenge| {
                assert_eq!(challenge["www-authenticate"], "Bearer");
                let (token, mut refusals) = (issuer.fetch_add(1, SeqCst) + 1, refusals.subscribe());
                async move {
                    // The second token takes until all three calls have been refused.
                    refusals.wait_for(|count| token != 2 || *count >= 4).await?;
                    for _ in 0..100 {
                        yield_now().await;
                    }
                    Ok(token.to_string())
                }
            });

            let connected = connect_http(client(revision), renewing).await.unwrap();
            echo(&connected).await.unwrap();
            valid.store(2, SeqCst);
            tokio::try_join!(echo(&connected), echo(&connected), echo(&connected)).unwrap();
            assert_eq!(issued.load(SeqCst), 2);

            valid.store(0, SeqCst);
            let failing = target.clone().on_unauthorized(|_| ready(Err("no".into())));
            let error = connect_http(client(revision), failing).await.unwrap_err();
            assert_eq!(error, CallError::Unauthorized("no".into()));
            for error in [
                echo(&connected).await.unwrap_err(),
                connect_http(client(revision), target).await.unwrap_err(),
            ] {
                assert!(matches!(error, CallError::Http { status: 401, .. }), "{error}");
            }
            assert_eq!(issued.load(SeqCst), 3);
        }
    })
    .await;
}

#[tokio::test]
async fn calls_to_plain_hyper_share_connections() {
    patiently(async {
        for revision in ERAS {
            let (service, connections) =
                (http_service(reference(), HttpOptions::new()), Notes::new());
            let noted = connections.clone();
            let address = accept(move |socket| {
                noted.push(());
                socket.set_nodelay(true).unwrap();
                with_hyper(service.clone(), socket)
            });
            let client = connect_http(client(revision), url(address.await)).await.unwrap();
            for _ in 0..20 {
                echo(&client).await.unwrap();
                let streamed = client.call_tool("sleep", serde_json::json!({ "ms": 0 }));
                streamed.on_progress(drop).await.unwrap();
            }
            // One for the GET stream, and some for calls that overtake the end of a response.
            let count = connections.take().len();
            assert!(count <= 5, "{count} connections in {revision}");
        }
    })
    .await;
}
