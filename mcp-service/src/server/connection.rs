use std::{future::pending, io, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{Session, StreamId, User, budget::Caller};

use super::{Server, Serving, entrances::Entrance};
use crate::{
    future::eventually,
    hub::Hub,
    pump::{Pipe, Pump, Stop},
    runtime::{Runtime, SharedRuntime},
};

/// Serves one connection until its input has ended and every reply has been written.
///
/// Dropping the future stops the connection's calls. Its tasks go on, for a later connection.
pub async fn serve(server: &Server, runtime: Arc<dyn Runtime>, pipe: Pipe) -> io::Result<()> {
    serve_as(server, User::default(), runtime, pipe).await
}

/// Like [`serve`], for a client who is known to be `user`. Its input ends when that user expires.
pub async fn serve_as(
    server: &Server,
    user: User,
    runtime: Arc<dyn Runtime>,
    pipe: Pipe,
) -> io::Result<()> {
    Connection::open(server, user, runtime).run(pipe).await
}

/// Like [`serve`], for the connection that a process lives for, whose client is the
/// [local user](User::local). Unless the server is also being served elsewhere, its tasks then get
/// the same time to finish as its calls.
pub async fn serve_and_drain(
    server: &Server,
    runtime: Arc<dyn Runtime>,
    pipe: Pipe,
) -> io::Result<()> {
    let mut connection = Connection::open(server, User::local(), runtime.clone());
    let outcome = connection.run(pipe).await;
    let spent = connection.input_ended.map_or(Duration::ZERO, |at| runtime.elapsed() - at);
    let (session, patience) =
        (connection.session.clone(), server.0.drain_timeout.saturating_sub(spent));
    drop(connection);

    if !server.0.entrances.are_closed() {
        return outcome;
    }
    if server.replica().is_some() {
        server.drain_within(patience).await;
    } else {
        // No answer can come any more, so a handler that waits for one is not waited for.
        eventually(&*runtime, patience, || session.peek(|serving| serving.only_asks())).await;
    }
    outcome
}

/// Dropping it closes the session.
struct Connection {
    session: Arc<Hub<Serving>>,
    input_ended: Option<Duration>,
    _entrance: Entrance,
}

impl Connection {
    fn open(server: &Server, user: User, runtime: SharedRuntime) -> Self {
        let _entrance = server.start(&runtime);
        let session = Serving::start(server, runtime);
        session.peek(|serving| {
            serving.set_caller(Caller::from(&user));
            serving.session.set_user(user);
        });
        Serving::enrol(&session);
        Self { session, input_ended: None, _entrance }
    }

    async fn run(&mut self, pipe: Pipe) -> io::Result<()> {
        let mut pump = Pump::new(self.session.clone(), pipe);
        let mut outcome = Ok(());
        loop {
            match or(self.expiry(), pump.run()).await {
                Stop::InputEnded(how) => {
                    outcome = how;
                    self.input_ended.get_or_insert(self.session.runtime.elapsed());
                    self.session.receive(|serving, now| {
                        serving.session.handle_stream_closed(now, StreamId::MAIN)
                    });
                }
                // A client that has gone away has ended the session, and that is no fault.
                Stop::OutputFailed(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Ok(());
                }
                Stop::OutputFailed(error) => return Err(error),
                Stop::Drained => break,
            }
        }
        pump.close_output().await;
        outcome
    }

    /// Completes when the user's credentials expire, unless input has ended already.
    async fn expiry(&self) -> Stop {
        let expiry = self.session.peek(|serving| serving.session.user().expiry());
        let Some(expiry) = expiry.filter(|_| self.input_ended.is_none()) else {
            return pending().await;
        };
        let runtime = &self.session.runtime;
        if let Some(left) = expiry.checked_sub(runtime.now().unix) {
            runtime.sleep(left).await;
        }
        Stop::InputEnded(Ok(()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.with(|serving, now| serving.session.close(now));
    }
}
