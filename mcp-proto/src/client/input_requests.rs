//! The questions that come as `inputRequests`, in a round or in a task.

use super::{
    effect::{Effect, Source},
    link::Out,
};
use crate::{CallError, Json, Limits, Question, RpcError, types::InputRequest};

/// The requests, with their keys.
pub(super) fn read(
    requests: Option<&Json>,
    limits: &Limits,
) -> Result<Vec<(String, InputRequest)>, CallError> {
    // PHP writes an empty object as a list.
    let Some(requests) = requests.filter(|it| it.as_str() != "[]") else { return Ok(Vec::new()) };
    if !requests.is_object() {
        return Err(CallError::malformed("`inputRequests`", "it must be an object"));
    }
    let mut members = Vec::new();
    requests.for_each_member(|key, request| {
        if members.len() <= limits.max_questions {
            members.push((key.to_owned(), request));
        }
    });
    if members.len() > limits.max_questions {
        return Err(CallError::Limit("max_questions"));
    }
    let parsed = members.into_iter().map(|(key, request)| Ok((key, request.parse()?)));
    let parsed = parsed.collect::<Result<_, serde_json::Error>>();
    parsed.map_err(|error| CallError::malformed("`inputRequests`", error))
}

/// Has every question asked, or none if there is one that we cannot take.
pub(super) fn ask(
    out: &mut Out<'_>,
    requests: Vec<(String, InputRequest)>,
    source: impl Fn(String) -> Source,
) -> Result<(), CallError> {
    let (revision, declared) = (out.link.server.revision, &out.link.declared);
    let admit = |(key, InputRequest { method, params, .. })| match Question::admit(
        &method,
        &params.unwrap_or_default(),
        revision,
        declared,
    )? {
        Question::Other { .. } => Err(RpcError::method_not_found(&method)),
        question => Ok(Effect::Ask(source(key), question)),
    };
    let asks = requests.into_iter().map(admit).collect::<Result<Vec<_>, _>>();
    for ask in asks.map_err(CallError::Unanswered)? {
        out.effects.push(ask);
    }
    Ok(())
}
