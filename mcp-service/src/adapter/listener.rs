//! Serves an [`HttpService`] with hyper, on the connections of any runtime's listener.

use std::{
    future::poll_fn,
    io,
    net::IpAddr,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_lite::future::{or, zip};
use hyper::rt::{Read, Write};

use super::{
    admission::{Admission, is_shortage},
    http1::{self, Stop},
};
use crate::{
    HttpService,
    future::{eventually, within},
};

/// How long a replica that has stopped listening goes on serving what its balancer had already sent.
const LINGER: Duration = Duration::from_millis(250);
/// How long clients get to read their last responses, once calls have had their time to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// Serves `service` at `/mcp` on each connection that `accept` gives with its peer's address, until
/// `shutdown` completes. Work under way then finishes as [`HttpService::shut_down`] describes.
///
/// Dropping the future drops the connections.
pub async fn serve_http<Io>(
    service: HttpService,
    accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<(Io, Option<IpAddr>)>>,
    free_descriptors: Option<usize>,
    shutdown: impl Future<Output = ()>,
) where
    Io: Read + Write + Send + Unpin + 'static,
{
    let runtime = service.runtime();
    let AbortOnDrop(stop) = &AbortOnDrop(Arc::default());
    let needed = async {
        shutdown.await;
        if service.needs_requests() {
            let patience = service.begin_shutdown();
            eventually(&*runtime, patience, || !service.needs_requests()).await;
        }
    };
    // Accepting comes first, since closing the listener resets the connections that wait in it.
    or(accept_all(&service, accept, Admission::new(free_descriptors), stop), needed).await;

    // A balancer tries another replica if it cannot connect, but not once it has sent a request.
    stop.no_keep_alive.set();
    if service.has_stand_ins() {
        within(&*runtime, LINGER, stop.connections.completed()).await;
    }
    stop.connections.begin();
    let grace = service.begin_shutdown().saturating_add(CLOSE_GRACE);
    let closing = async {
        within(&*runtime, grace, stop.connections.completed()).await;
        stop.abort.set();
        stop.connections.completed().await;
    };
    zip(service.shut_down(), closing).await;
}

async fn accept_all<Io>(
    service: &HttpService,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<(Io, Option<IpAddr>)>>,
    mut admission: Admission,
    stop: &Arc<Stop>,
) where
    Io: Read + Write + Send + Unpin + 'static,
{
    let runtime = service.runtime();
    loop {
        stop.connections.until_guards(|open| !admission.is_overdrawn(open)).await;
        let (io, address) = match poll_fn(&mut accept).await {
            Ok(accepted) => accepted,
            Err(error) => {
                // This lets those just accepted send their requests, before any is taken for idle.
                runtime.sleep(ACCEPT_PAUSE).await;
                if is_shortage(&error) {
                    admission.handle_shortage(runtime.elapsed());
                    runtime.sleep(ACCEPT_PAUSE).await;
                }
                continue;
            }
        };
        let connection = service.new_connection(address);
        let verdict = admission.admit(&connection, runtime.elapsed());
        let (service, stop, guard) = (service.clone(), stop.clone(), stop.connections.guard());
        runtime.spawn(match verdict {
            Ok(()) => Box::pin(async move {
                http1::serve(service, io, connection, &stop).await;
                drop(guard);
            }),
            Err(refusal) => Box::pin(async move {
                http1::refuse(&*service.runtime(), io, connection, refusal).await;
                drop(guard);
            }),
        });
    }
}

struct AbortOnDrop(Arc<Stop>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort.set();
        self.0.connections.begin();
    }
}
