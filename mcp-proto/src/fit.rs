//! Leaves out of a message what the peer's revision lacks.

use serde_json::Value;

use crate::{
    JsonObject, Revision,
    revision::Feature::{self, *},
    types::*,
};

pub(crate) trait Fit {
    fn fit(&mut self, revision: Revision);
}

impl<T: Fit> Fit for Vec<T> {
    fn fit(&mut self, revision: Revision) {
        self.iter_mut().for_each(|item| item.fit(revision));
    }
}

impl<T: Fit> Fit for Option<T> {
    fn fit(&mut self, revision: Revision) {
        if let Some(inner) = self {
            inner.fit(revision);
        }
    }
}

impl<T: Fit> Fit for Box<T> {
    fn fit(&mut self, revision: Revision) {
        (**self).fit(revision);
    }
}

/// For each type: the optional members that need a feature, and the members to fit in turn.
macro_rules! fit {
    ($($ty:ty { $($member:ident: $feature:expr),* $(; $($inner:ident),+)? })*) => {$(
        impl Fit for $ty {
            fn fit(&mut self, _revision: Revision) {
                $(keep_if(&mut self.$member, _revision, $feature);)*
                $($(self.$inner.fit(_revision);)+)?
            }
        }
    )*};
}

fit! {
    Implementation {
        title: Titles,
        description: ImplementationDetails,
        website_url: ImplementationDetails,
        icons: Icons
    }
    Annotations { last_modified: LastModified }
    TextContent { meta: ItemMeta; annotations }
    MediaContent { meta: ItemMeta; annotations }
    EmbeddedResource { meta: ItemMeta; annotations, resource }
    ResourceTemplate { title: Titles, icons: Icons, meta: ItemMeta; annotations }
    Prompt { title: Titles, icons: Icons, meta: ItemMeta; arguments }
    PromptArgument { title: Titles }
    PromptMessage { ; content }
    Root { meta: ItemMeta }
    Progress { message: ProgressMessage }

    EmptyResult {}
    ListToolsResult { ; tools }
    ListPromptsResult { ; prompts }
    ListResourcesResult { ; resources }
    ListResourceTemplatesResult { ; resource_templates }
    ListRootsResult { ; roots }
    ReadResourceResult { ; contents }
    GetPromptResult { ; messages }
}

impl Fit for Content {
    fn fit(&mut self, revision: Revision) {
        match self {
            Self::Audio(audio) if !revision.has(Audio) => {
                let kind = &audio.mime_type;
                let text = format!("[{kind} left out: MCP {revision} cannot carry audio]");
                *self = stand_in(text, audio.annotations.take(), revision);
            }
            Self::ResourceLink(link) if !revision.has(ResourceLinks) => {
                let text = format!("{}: {}", link.name, link.uri);
                *self = stand_in(text, link.annotations.take(), revision);
            }
            Self::Text(text) => text.fit(revision),
            Self::Image(media) | Self::Audio(media) => media.fit(revision),
            Self::ResourceLink(link) => link.fit(revision),
            Self::Resource(resource) => resource.fit(revision),
            Self::ToolResult(result) => {
                fit_output(&mut result.content, &mut result.structured_content, revision);
            }
            Self::ToolUse(_) | Self::Unknown(_) => {}
        }
    }
}

/// Text in place of a newer block. It keeps the annotations, which say who may see it.
fn stand_in(text: String, annotations: Option<Box<Annotations>>, revision: Revision) -> Content {
    let mut block = TextContent { annotations, ..TextContent::new(text) };
    block.fit(revision);
    Content::Text(block)
}

impl Fit for CallToolResult {
    fn fit(&mut self, revision: Revision) {
        fit_output(&mut self.content, &mut self.structured_content, revision);
    }
}

/// Structured content that cannot be sent goes as text, unless there is other content.
fn fit_output(content: &mut Vec<Content>, structured: &mut Option<Value>, revision: Revision) {
    content.fit(revision);
    let needs = |value: &Value| if value.is_object() { StructuredOutput } else { AnySchema };
    if let Some(value) = structured.take_if(|value| !revision.has(needs(value)))
        && content.is_empty()
    {
        content.push(Content::text(value.to_string()));
    }
}

impl Fit for Resource {
    fn fit(&mut self, revision: Revision) {
        keep_if(&mut self.title, revision, Titles);
        keep_if(&mut self.icons, revision, Icons);
        fit_app_meta(&mut self.meta, revision);
        self.annotations.fit(revision);
    }
}

impl Fit for ResourceContents {
    fn fit(&mut self, revision: Revision) {
        fit_app_meta(&mut self.meta, revision);
    }
}

/// The Apps extension has `_meta.ui` in every revision. Without it, a host would offer an app-only
/// tool to its model.
fn fit_app_meta(meta: &mut Option<JsonObject>, revision: Revision) {
    if !revision.has(ItemMeta) {
        let ui = meta.take().and_then(|mut meta| meta.shift_remove_entry("ui"));
        *meta = ui.map(|ui| JsonObject::from_iter([ui]));
    }
}

impl Fit for Tool {
    fn fit(&mut self, revision: Revision) {
        keep_if(&mut self.title, revision, Titles);
        keep_if(&mut self.icons, revision, Icons);
        fit_app_meta(&mut self.meta, revision);
        keep_if(&mut self.annotations, revision, Feature::ToolAnnotations);
        keep_if(&mut self.execution, revision, Feature::ToolExecution);
        keep_if(&mut self.output_schema, revision, StructuredOutput);
        // Every revision demands it, and arguments are always an object.
        self.input_schema.entry("type").or_insert_with(|| "object".into());
        if !revision.has(AnySchema) {
            self.output_schema.take_if(|schema| schema.get("type").is_none_or(|t| t != "object"));
            spell_out_booleans(&mut self.input_schema);
            if let Some(schema) = &mut self.output_schema {
                spell_out_booleans(schema);
            }
        }
    }
}

/// Legacy revisions want each property's schema to be an object.
fn spell_out_booleans(schema: &mut JsonObject) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(JsonObject::values_mut) {
        match property {
            Value::Bool(true) => *property = serde_json::json!({}),
            Value::Bool(false) => *property = serde_json::json!({ "not": {} }),
            _ => {}
        }
    }
}

impl Fit for CompleteResult {
    fn fit(&mut self, _: Revision) {
        const MAX_VALUES: usize = 100;
        let Completion { values, total, has_more, .. } = &mut self.completion;
        if values.len() > MAX_VALUES {
            total.get_or_insert(values.len() as u64);
            *has_more = Some(true);
            values.truncate(MAX_VALUES);
        }
    }
}

fn keep_if<T>(member: &mut Option<T>, revision: Revision, feature: Feature) {
    if !revision.has(feature) {
        *member = None;
    }
}
