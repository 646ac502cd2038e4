use std::{io, sync::Arc};

use mcp_proto::{Session, StreamId};

use super::{Server, Serving};
use crate::{
    hub::Hub,
    pump::{Pipe, Pump, Stop},
    runtime::Runtime,
};

/// Serves one connection until its input has ended and every reply has been written.
///
/// Dropping the future stops the connection's calls. Its tasks go on, for a later connection.
pub async fn serve(server: &Server, runtime: Arc<dyn Runtime>, pipe: Pipe) -> io::Result<()> {
    server.start(&runtime);
    let session = CloseOnDrop(Serving::start(server, runtime));
    Serving::enrol(&session.0);
    let mut pump = Pump::new(session.0.clone(), pipe);
    let mut outcome = Ok(());
    loop {
        match pump.run().await {
            Stop::InputEnded(how) => {
                outcome = how;
                session.0.receive(|serving, now| {
                    serving.session.handle_stream_closed(now, StreamId::MAIN)
                });
            }
            // A client that has gone away has ended the session, and that is no fault.
            Stop::OutputFailed(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            Stop::OutputFailed(error) => return Err(error),
            Stop::Drained => break,
        }
    }
    pump.close_output().await;
    outcome
}

struct CloseOnDrop(Arc<Hub<Serving>>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.with(|serving, now| serving.session.close(now));
    }
}
