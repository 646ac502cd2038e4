//! Another server's result, on its way through a proxy.

use std::sync::OnceLock;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Json, Method, Revision, fit::Fit, revision::Feature, rpc::Key, types::*};

pub(super) struct Relayed {
    json: Json,
    refit: Refit,
    /// Set for a tool's result. It is read only if a hook looks at it.
    tool_result: Option<OnceLock<Option<CallToolResult>>>,
}

/// Gives the result for a revision, if it has to change for that.
type Refit = fn(&Json, Revision) -> Option<Json>;

impl Relayed {
    pub(super) fn new(method: &str, json: Json) -> Self {
        let refit: Refit = match method {
            CallTool::NAME => refit_tool_result,
            ListTools::NAME => refit::<ListToolsResult>,
            GetPrompt::NAME => refit::<GetPromptResult>,
            ListPrompts::NAME => refit::<ListPromptsResult>,
            ReadResource::NAME => refit::<ReadResourceResult>,
            ListResources::NAME => refit::<ListResourcesResult>,
            ListResourceTemplates::NAME => refit::<ListResourceTemplatesResult>,
            Complete::NAME => refit::<CompleteResult>,
            _ => |_, _| None,
        };
        Self { json, refit, tool_result: (method == CallTool::NAME).then(Default::default) }
    }

    pub(super) fn json(&self) -> &Json {
        &self.json
    }

    pub(super) fn as_tool_result(&self) -> Option<&CallToolResult> {
        self.tool_result.as_ref()?.get_or_init(|| self.json.parse().ok()).as_ref()
    }

    pub(super) fn fit(&mut self, revision: Revision) {
        if let Some(fitted) = (self.refit)(&self.json, revision) {
            self.json = fitted;
        }
    }

    /// The result without what its own session added, to be kept in a record.
    pub(super) fn unstamped(&self) -> Json {
        Json::object(|out| {
            out.spread_raw(&self.json, |key| !matches!(key, "resultType" | "_meta"));
            if let Some(meta) = self.json.get(Key::Meta.name()) {
                out.nest_if_any(Key::Meta.name(), |out| {
                    out.spread_raw(&meta, |it| !Key::is_stamped(it))
                });
            }
        })
    }
}

/// Most results are a tool's, for a revision that has every kind of block, and need not be read.
fn refit_tool_result(json: &Json, revision: Revision) -> Option<Json> {
    let (mut has_content, mut fits) = (false, revision.has(Feature::Icons));
    json.for_each_member(|key, value| match key {
        "content" => has_content = value.as_str().starts_with('['),
        "structuredContent" => fits &= value.is_object() || revision.has(Feature::AnySchema),
        _ => {}
    });
    if has_content {
        return if fits { None } else { refit::<CallToolResult>(json, revision) };
    }
    // Every revision demands the list, and some servers leave it out.
    let mut result = json.parse::<CallToolResult>().ok()?;
    result.fit(revision);
    Some(Json::encode(&result))
}

/// A result that we cannot read is the caller's to judge.
fn refit<T>(json: &Json, revision: Revision) -> Option<Json>
where
    T: Clone + DeserializeOwned + Fit + PartialEq + Serialize,
{
    let result = json.parse::<T>().ok()?;
    let mut fitted = result.clone();
    fitted.fit(revision);
    (fitted != result).then(|| Json::encode(&fitted))
}
