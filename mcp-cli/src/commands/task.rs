//! `task`.

use mcp_tokio::{
    HostedServer, Json,
    types::{CancelTask, GetTask, GetTaskResult, Task},
};

use super::{Session, list::Listed, request};
use crate::{
    cli::{TaskCommand, TaskId},
    exit::Failure,
    output::{Report, table::table},
};

impl Session {
    pub(super) async fn task(&self, command: TaskCommand) -> Result<Report, Failure> {
        match command {
            TaskCommand::Get(TaskId { id }) => {
                let response = request(&self.task_owner()?, &GetTask::new(id))?.await?;
                self.show(&response, |task: Task| {
                    Report::text(&table(&[Task::header(), task.row()], None))
                })
            }
            TaskCommand::Result(TaskId { id }) => {
                let waiting = request(&self.task_owner()?, &GetTaskResult::new(id))?;
                let response = self.follow(waiting).await?;
                if self.strict && response.json().get("structuredContent").is_some() {
                    let why = "--strict cannot check this result: a task does not name its tool";
                    return Err(Failure::usage(why));
                }
                self.tool_result(&response)
            }
            TaskCommand::List => self.list::<Task>().await,
            TaskCommand::Cancel(TaskId { id }) => {
                let response = request(&self.task_owner()?, &CancelTask::new(id))?.await?;
                self.show(&response, |_: Json| Report::text(""))
            }
        }
    }

    /// An id gives access to its task, so it is not tried on each server.
    fn task_owner(&self) -> Result<HostedServer, Failure> {
        self.sole().ok_or(Failure::usage("say with --server which server has the task"))
    }
}
