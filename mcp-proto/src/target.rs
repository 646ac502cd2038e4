use std::borrow::Cow;

use crate::{
    Method,
    method::{Kind, Rule},
    rpc::{Body, Key},
    types::*,
};

/// What a request uses, of the things that a server offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// The tool with this name.
    Tool(Cow<'a, str>),
    /// The prompt with this name.
    Prompt(Cow<'a, str>),
    /// The resource with this URI.
    Resource(Cow<'a, str>),
    /// The resource template with this text.
    Template(Cow<'a, str>),
    /// The extension's item with this name or URI.
    Extension(&'static Kind, Cow<'a, str>),
}

impl<'a> Target<'a> {
    #[inline]
    pub(crate) fn of(method: &str, rule: &Rule, params: &'a Body) -> Option<Self> {
        match method {
            CallTool::NAME => params.text(Key::Name).map(Self::Tool),
            GetPrompt::NAME => params.text(Key::Name).map(Self::Prompt),
            ReadResource::NAME | Subscribe::NAME => params.text(Key::Uri).map(Self::Resource),
            Complete::NAME => Self::of_completion(params),
            _ => Some(Self::Extension(rule.used()?, params.text(rule.target?)?)),
        }
    }

    pub(crate) fn into_name(self) -> Cow<'a, str> {
        let (Self::Tool(name)
        | Self::Prompt(name)
        | Self::Resource(name)
        | Self::Template(name)
        | Self::Extension(_, name)) = self;
        name
    }

    fn of_completion(params: &Body) -> Option<Self> {
        let Reference { uri, name, .. } = params.json().parse::<Complete>().ok()?.reference;
        uri.map(|uri| Self::Template(uri.into())).or(name.map(|name| Self::Prompt(name.into())))
    }
}
