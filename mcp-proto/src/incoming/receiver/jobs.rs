//! What a `tasks/*` request or a retry asks of its record.

use super::{replies::refusal, waiters::Wants};
use crate::{
    Json, Method, RpcError,
    dialect::TaskStyle,
    incoming::Inbound,
    rpc::Key,
    store::{Op, RecordId, Rejection},
    types::{CancelTask, GetTaskResult, UpdateTask},
};

/// The record, the job, and what the request then waits for.
pub(super) fn read(request: &Inbound) -> Result<(RecordId, Op, Wants), RpcError> {
    let (by, answers) = (request.access(), request.params.get(Key::InputResponses));
    let not_found = || refusal(request, Rejection::NotFound);
    if request.is_retry() {
        let state = request.params.text(Key::RequestState).unwrap_or_default();
        let (id, nonce) = RecordId::from_request_state(&state).ok_or_else(not_found)?;
        let declared = request.params.raw(Key::ClientCapabilities).map(Json::share);
        let original = request.original();
        return Ok((id, Op::Resume { by, original, nonce, answers, declared }, Wants::Round));
    }

    request.require_tasks()?;
    let (op, wants) = match (&*request.method, request.dialect.tasks) {
        (GetTaskResult::NAME, _) => (Op::Read(by), Wants::Outcome),
        (CancelTask::NAME, TaskStyle::Requested) => (Op::Cancel(by), Wants::Status),
        (CancelTask::NAME, TaskStyle::Extension) => (Op::Cancel(by), Wants::Acknowledgement),
        (UpdateTask::NAME, _) => {
            let missing = || RpcError::invalid_params("`inputResponses` must be an object");
            let answers = answers.filter(Json::is_object).ok_or_else(missing)?;
            (Op::Update(by, answers), Wants::Acknowledgement)
        }
        _ => (Op::Read(by), Wants::Status),
    };
    let id = request.target().and_then(|id| id.parse().ok()).ok_or_else(not_found)?;
    Ok((id, op, wants))
}
