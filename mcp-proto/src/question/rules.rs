//! What may be asked, and what counts as an answer. The rules are the same in every wire shape, and
//! both sides apply them.

use serde_json::Value;

use super::{Answer, Question, sampling};
use crate::{
    CallError, Capabilities, Capability, Entropy, Format, Json, JsonObject, Method, Peer, Revision,
    RpcError,
    dialect::{Asking, Dialect},
    fit::Fit,
    method::{Rule, Side},
    revision::Feature,
    rpc::{Key, Quoted},
    types::*,
};

impl Question {
    /// On the server: checks that `client` has declared all that this needs.
    pub(crate) fn check_declared(&self, client: &Peer) -> Result<(), CallError> {
        let (revision, declared) = (client.revision, &client.capabilities);
        // A client with no elicitation at all is told of that, since `"elicitation": {}` is the way
        // to declare forms that every revision understands.
        let variant = self.variant_needs().filter(|needed| {
            *needed != Capability::ElicitationForm || declared.has(Capability::Elicitation)
        });
        let content = match self {
            Self::Sample(request) => sampling::content_needs(request, revision),
            _ => [None, None],
        };
        let mut needs = variant.into_iter().chain(content.into_iter().flatten());
        if let Some(missing) = needs.find(|capability| !declared.has(*capability)) {
            return Err(CallError::MissingCapability(missing));
        }
        let rule = Rule::check(self.method(), Side::Server, revision, declared)?;
        if let Some(capability) =
            rule.as_task.filter(|c| self.task().is_some() && !declared.has(*c))
        {
            if !capability.exists_in(revision) {
                return Err(CallError::not_in(revision, "tasks that the client runs"));
            }
            return Err(CallError::MissingCapability(capability));
        }
        Ok(())
    }

    /// On the server: checks that `client` can be asked this, and fits it to its revision.
    pub(crate) fn prepare(&mut self, client: &Peer, entropy: &Entropy) -> Result<(), CallError> {
        self.check_declared(client)?;
        self.validate().map_err(CallError::InvalidRequest)?;

        // A proxy's question may name a task of the server behind it, which our client does not know.
        let forget_task = |meta: &mut Option<JsonObject>| {
            if let Some(meta) = meta {
                meta.shift_remove(Key::RelatedTask.name());
            }
        };
        let revision = client.revision;
        match self {
            Self::Elicit(elicit) => {
                forget_task(&mut elicit.meta);
                elicit.names_mode = revision.has(Feature::RichForms);
                match &mut elicit.mode {
                    ElicitMode::Form(form) => form
                        .fit(revision)
                        .map_err(|feature| CallError::not_in(revision, feature))?,
                    ElicitMode::Url { id, .. } if revision.has(Feature::ElicitationIds) => {
                        id.get_or_insert_with(|| format!("{:032x}", entropy.next()));
                    }
                    ElicitMode::Url { id, .. } => *id = None,
                }
            }
            Self::Sample(request) => {
                forget_task(&mut request.meta);
                sampling::fit(request, revision)?;
            }
            Self::Other { method, .. } if Dialect::of(revision).asking == Asking::Rounds => {
                let feature = format!("requests from a server, such as {}", Quoted(method));
                return Err(CallError::not_in(revision, feature));
            }
            Self::Roots | Self::Other { .. } => {}
        }
        Ok(())
    }

    /// On the client: reads a server's request, or gives the error that is owed for it.
    pub(crate) fn admit(
        method: &str,
        params: &Json,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<Self, RpcError> {
        let invalid = |error: &dyn std::fmt::Display| RpcError::invalid_params(error.to_string());
        // An unknown mode is reported first, even by a client that has no elicitation.
        if let Some(mode) = params.get("mode").filter(|_| method == Elicit::NAME)
            && !matches!(mode.parse(), Ok(None | Some("form" | "url")))
        {
            return Err(invalid(&format!("{} is not an elicitation mode", Quoted(mode.as_str()))));
        }
        Rule::check(method, Side::Server, revision, declared)
            .map_err(|_| RpcError::method_not_found(method))?;

        let question = Self::from_request(method, params).map_err(|error| invalid(&error))?;
        if let Some(missing) = question.variant_needs().filter(|needed| !declared.has(*needed)) {
            return Err(invalid(&format!("this client did not declare `{missing}`")));
        }
        question.validate().map_err(|error| invalid(&error))?;
        Ok(question)
    }

    /// On the client: completes and checks our own answer. A bad one is never sent.
    pub(crate) fn write_answer(
        &self,
        answer: Answer,
        revision: Revision,
    ) -> Result<Json, RpcError> {
        let bad = |error: &dyn std::fmt::Display| {
            RpcError::internal(format!("the client's answer was not sent: {error}"))
        };
        match (self, answer) {
            (Self::Elicit(elicit), Answer::Elicit(mut result)) => {
                if let ElicitMode::Form(form) = &elicit.mode
                    && let Value::Object(content) =
                        result.content.get_or_insert_with(|| JsonObject::new().into())
                {
                    content.retain(|_, value| !value.is_null());
                    form.fill_defaults(content);
                }
                check_elicited(elicit, &mut result).map_err(|error| bad(&error))?;
                let values = result.content.iter().filter_map(Value::as_object).flatten();
                match values.into_iter().find(|(_, value)| !is_flat(value)) {
                    Some((name, _)) => Err(bad(&format!("{} is nested", Quoted(name)))),
                    None => Ok(Json::encode(&result)),
                }
            }
            (Self::Sample(_), Answer::Sample(mut result)) => {
                sampling::complete(&mut result, revision).map_err(|error| bad(&error))?;
                Ok(Json::encode(&result))
            }
            (Self::Roots, Answer::Roots(mut result)) => {
                result.fit(revision);
                Ok(Json::encode(&result))
            }
            (Self::Other { .. }, Answer::Other(result)) if result.is_object() => Ok(result),
            (_, Answer::Other(result)) => {
                let answer = self.parse_answer(&result).map_err(|error| bad(&error))?;
                self.write_answer(answer, revision)
            }
            _ => Err(bad(&format!("it is not an answer to `{}`", self.method()))),
        }
    }

    pub(crate) fn clear_task(&mut self) {
        match self {
            Self::Elicit(elicit) => elicit.task = None,
            Self::Sample(request) => request.task = None,
            Self::Roots | Self::Other { .. } => {}
        }
    }

    pub(crate) fn elicitation_id(&self) -> Option<&str> {
        match self {
            Self::Elicit(elicit) => elicit.elicitation_id(),
            _ => None,
        }
    }

    pub(super) fn parse_answer(&self, result: &Json) -> Result<Answer, serde_json::Error> {
        if !result.is_object() {
            return Err(serde::de::Error::custom("it must be an object"));
        }
        if self.task().is_some()
            && let Some(task) = result.get("task")
        {
            return task.parse().map(Answer::Task);
        }
        match self {
            Self::Elicit(_) => result.parse().map(Answer::Elicit),
            Self::Sample(_) => result.parse().map(Answer::Sample),
            Self::Roots => result.parse().map(Answer::Roots),
            Self::Other { .. } => Ok(Answer::Other(result.clone())),
        }
    }

    pub(super) fn task(&self) -> Option<&TaskParams> {
        match self {
            Self::Elicit(elicit) => elicit.task.as_ref(),
            Self::Sample(request) => request.task.as_ref(),
            Self::Roots | Self::Other { .. } => None,
        }
    }

    /// The capability that this variant of the method needs. A client without it refuses the question.
    fn variant_needs(&self) -> Option<Capability> {
        match self {
            Self::Elicit(elicit) => Some(match elicit.mode {
                ElicitMode::Form(_) => Capability::ElicitationForm,
                ElicitMode::Url { .. } => Capability::ElicitationUrl,
            }),
            Self::Sample(request) if request.tools.is_some() || request.tool_choice.is_some() => {
                Some(Capability::SamplingTools)
            }
            _ => None,
        }
    }

    fn validate(&self) -> Result<(), String> {
        match self {
            Self::Elicit(elicit) => match &elicit.mode {
                ElicitMode::Url { url, .. } => {
                    Format::Uri.check(url).map_err(|what| format!("{} is not {what}", Quoted(url)))
                }
                ElicitMode::Form(_) => Ok(()),
            },
            Self::Sample(request) => sampling::validate(request),
            Self::Roots | Self::Other { .. } => Ok(()),
        }
    }
}

/// Checks the content of an accepted form, where none counts as `{}`. Drops any other content.
pub(super) fn check_elicited(
    elicit: &Elicit,
    result: &mut ElicitResult,
) -> Result<(), crate::FormError> {
    let content = result.content.take();
    if let (ElicitMode::Form(form), ElicitAction::Accept) = (&elicit.mode, result.action) {
        form.check(result.content.insert(content.unwrap_or_else(|| JsonObject::new().into())))?;
    }
    Ok(())
}

fn is_flat(value: &Value) -> bool {
    !value.is_object() && value.as_array().is_none_or(|items| items.iter().all(Value::is_string))
}
