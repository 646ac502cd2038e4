use std::{collections::BTreeMap, fmt::Display};

use mcp_proto::{
    Capability, InvalidTemplate, RpcError, UriTemplate, User,
    types::{self, Complete, ReadResourceResult, ResourceContents},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    Replying,
    arguments::Signature,
    handler::{Completers, described},
    policy::{Policy, guarded},
};
use crate::{BuildError, Context, Error, future::guard};

const MAX_COMPLETION_BYTES: usize = 16 << 10;

/// Takes contents that are empty but for their URI and type.
type Handler = Box<dyn Fn(Context, ResourceContents) -> Replying + Send + Sync>;

/// Also takes the URI's variables, and fails if they cannot be read.
type TemplateHandler =
    Box<dyn Fn(Context, Variables, ResourceContents) -> Result<Replying, Error> + Send + Sync>;
pub(super) type Variables = BTreeMap<String, String>;
type VariablesRule = Box<dyn Fn(&User, &Variables) -> bool + Send + Sync>;

/// A resource and the handler that reads it.
///
/// ```
/// let notes = mcp_service::Resource::new("notes://today", "notes", |_, ()| async { Ok("Buy milk") });
/// let notes = notes.mime_type("text/plain");
/// ```
#[must_use]
pub struct Resource {
    definition: types::Resource,
    handler: Handler,
    pub(super) policy: Policy,
    mistake: Option<String>,
}

described!(Resource, types::Resource);
guarded!(Resource);

impl Resource {
    /// A resource.
    pub fn new<R, F, Fut>(uri: impl Into<String>, name: impl Into<String>, handler: F) -> Self
    where
        R: IntoContents,
        F: Fn(Context, ()) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
    {
        Self {
            definition: types::Resource::new(uri, name),
            handler: Box::new(move |cx, blank| reply(handler(cx, ()), blank)),
            policy: Policy::default(),
            mistake: None,
        }
    }

    /// Sets the type of its contents.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        self.define(|resource| resource.mime_type(mime_type))
    }

    /// Makes `build` and `add_resource` fail with `why`, for an extension that finds a mistake.
    pub fn invalid(mut self, why: impl Display) -> Self {
        self.mistake.get_or_insert_with(|| why.to_string());
        self
    }

    pub(super) fn check(&self) -> Result<(), BuildError> {
        let Some(why) = &self.mistake else { return Ok(()) };
        Err(BuildError(format!("resource {:?}: {why}", self.definition.uri)))
    }

    pub(super) fn read(&self, cx: Context) -> Replying {
        (self.handler)(cx, blank(&self.definition.uri, &self.definition.mime_type))
    }
}

/// A family of resources, and the handler that reads them.
#[must_use]
pub struct ResourceTemplate {
    definition: types::ResourceTemplate,
    matcher: Result<UriTemplate, InvalidTemplate>,
    /// An error if the variables have a schema that cannot be checked.
    handler: Result<TemplateHandler, String>,
    completers: Completers,
    rules: Vec<VariablesRule>,
    pub(super) policy: Policy,
}

described!(ResourceTemplate, types::ResourceTemplate);
guarded!(ResourceTemplate);

impl ResourceTemplate {
    /// A family whose handler takes the variables of a [`UriTemplate`] as a struct.
    ///
    /// The variables come from the client, decoded, and can hold `/` or `..`. For a URI that matches
    /// but names nothing, return [`RpcError::resource_not_found`].
    pub fn new<A, R, F, Fut>(uri_template: &str, name: impl Into<String>, handler: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: IntoContents,
        F: Fn(Context, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
    {
        Self {
            definition: types::ResourceTemplate::new(uri_template, name),
            matcher: uri_template.parse(),
            handler: Signature::of::<A>().compile().map(|arguments| -> TemplateHandler {
                Box::new(move |cx, variables, blank| {
                    Ok(reply(handler(cx, arguments.read_strings(variables)?), blank))
                })
            }),
            completers: Completers::default(),
            rules: Vec::new(),
            policy: Policy::default(),
        }
    }

    /// Sets the type of their contents.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        self.define(|template| template.mime_type(mime_type))
    }

    /// As [`Self::only_for`], for each resource by itself. The template stays in the list.
    ///
    /// The rule takes the variables that it needs as a struct. A suggested value is shown only if
    /// the rule holds for it, together with the values that the client has chosen already.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Inbox {
    ///     owner: String,
    /// }
    ///
    /// let read = |_, Inbox { owner }| async move { Ok(format!("No mail for {owner}")) };
    /// let inboxes = mcp_service::ResourceTemplate::new("inbox://{owner}", "inbox", read)
    ///     .each_only_for(|user, Inbox { owner }| user.is(&owner));
    /// ```
    pub fn each_only_for<A: DeserializeOwned + JsonSchema>(
        mut self,
        rule: impl Fn(&User, A) -> bool + Send + Sync + 'static,
    ) -> Self {
        match Signature::of::<A>().compile() {
            Ok(arguments) => self.rules.push(Box::new(move |user, variables| {
                arguments.read_strings(variables.clone()).is_ok_and(|it| rule(user, it))
            })),
            Err(why) => self.handler = Err(why),
        }
        self
    }

    /// Suggests values for one variable.
    pub fn complete<F, Fut>(mut self, variable: &str, handler: F) -> Self
    where
        F: Fn(Context, Complete) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>, Error>> + Send + 'static,
    {
        self.completers.insert(variable, handler);
        self
    }

    pub(super) fn needs_of_server(&self) -> Vec<Capability> {
        [Capability::Resources].into_iter().chain(self.completers.capability()).collect()
    }

    pub(super) fn check(&self) -> Result<&TemplateHandler, BuildError> {
        self.matcher.as_ref().map_err(BuildError::new)?;
        let uri = &self.definition.uri_template;
        self.handler.as_ref().map_err(|why| BuildError(format!("resource template {uri:?}: {why}")))
    }

    pub(super) fn matches(&self, uri: &str) -> Option<Variables> {
        self.matcher.as_ref().ok()?.matches(uri)
    }

    pub(super) fn has_same_uris(&self, other: &Self) -> bool {
        matches!((&self.matcher, &other.matcher), (Ok(ours), Ok(theirs)) if ours.has_same_uris(theirs))
    }

    pub(super) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub(super) fn is_for(&self, user: &User, variables: &Variables) -> bool {
        self.rules.iter().all(|rule| guard("a rule", || rule(user, variables)) == Some(true))
    }

    pub(super) fn read(&self, cx: Context, found: Variables) -> Result<Replying, Error> {
        let blank = blank(&cx.served().target().unwrap_or_default(), &self.definition.mime_type);
        self.check()?(cx, found, blank)
    }

    pub(super) async fn suggest(
        &self,
        cx: &Context,
        request: Complete,
    ) -> Result<Vec<String>, Error> {
        if self.rules.is_empty() {
            return self.completers.suggest(cx, request).await;
        }
        // The rules read the values that were chosen once for each value that is suggested.
        if cx.served().params().as_str().len() > MAX_COMPLETION_BYTES {
            let why =
                format!("a completion's parameters may have at most {MAX_COMPLETION_BYTES} bytes");
            return Err(RpcError::invalid_params(why).into());
        }
        let name = request.argument.name.clone();
        let mut chosen = request.context.clone().and_then(|it| it.arguments).unwrap_or_default();
        let mut values = self.completers.suggest(cx, request).await?;
        values.retain(|value| {
            chosen.insert(name.clone(), value.clone());
            self.is_for(cx.user(), &chosen)
        });
        Ok(values)
    }
}

fn reply<R: IntoContents>(
    handling: impl Future<Output = Result<R, Error>> + Send + 'static,
    blank: ResourceContents,
) -> Replying {
    Box::pin(async move { Ok(handling.await?.into_contents(blank)?.into()) })
}

fn blank(uri: &str, mime_type: &Option<String>) -> ResourceContents {
    let mut contents = ResourceContents::new(uri);
    contents.mime_type.clone_from(mime_type);
    contents
}

/// What a resource's handler may return.
pub trait IntoContents {
    /// Converts it. `blank` has the URI that was read, and the resource's type.
    fn into_contents(self, blank: ResourceContents) -> Result<ReadResourceResult, Error>;
}

impl IntoContents for ReadResourceResult {
    fn into_contents(self, _: ResourceContents) -> Result<ReadResourceResult, Error> {
        Ok(self)
    }
}

impl IntoContents for String {
    fn into_contents(self, blank: ResourceContents) -> Result<ReadResourceResult, Error> {
        Ok(ReadResourceResult::new([blank.text(self)]))
    }
}

impl IntoContents for &'static str {
    fn into_contents(self, blank: ResourceContents) -> Result<ReadResourceResult, Error> {
        self.to_owned().into_contents(blank)
    }
}

impl IntoContents for Vec<u8> {
    fn into_contents(self, blank: ResourceContents) -> Result<ReadResourceResult, Error> {
        let mut contents = ResourceContents::from_bytes(blank.uri, self);
        contents.mime_type = blank.mime_type;
        Ok(ReadResourceResult::new([contents]))
    }
}
