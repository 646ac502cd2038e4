//! `task`.

use mcp_tokio::{
    HostedServer, Json,
    types::{CancelTask, GetTask, GetTaskResult, Task},
};

use super::{
    call::{note_status, tool_result},
    list::{Listed, list},
};
use crate::{
    cli::{TaskCommand, TaskId},
    exit::Failure,
    output::{Report, table::table},
    session::Session,
};

pub(super) async fn task(session: &Session, command: TaskCommand) -> Result<Report, Failure> {
    match command {
        TaskCommand::Get(TaskId { id }) => {
            let response = session.request(&task_owner(session)?, &GetTask::new(id))?.await?;
            session.show(&response, |task: Task| {
                Report::text(&table(&[Task::header(), task.row()], None))
            })
        }
        TaskCommand::Result { task: TaskId { id }, save } => {
            save.make_folder()?;
            let waiting = session.request(&task_owner(session)?, &GetTaskResult::new(id))?;
            let response = waiting.on_task(note_status).await?;
            if session.options.strict && response.json().get("structuredContent").is_some() {
                let why = "--strict cannot check this result: a task does not name its tool";
                return Err(Failure::usage(why));
            }
            tool_result(session, &response, &save)
        }
        TaskCommand::List => list::<Task>(session).await,
        TaskCommand::Cancel(TaskId { id }) => {
            let response = session.request(&task_owner(session)?, &CancelTask::new(id))?.await?;
            session.show(&response, |_: Json| Report::text(""))
        }
    }
}

/// An id gives access to its task, so it is not tried on each server.
fn task_owner(session: &Session) -> Result<HostedServer, Failure> {
    session.sole().ok_or(Failure::usage("say with --server which server has the task"))
}
