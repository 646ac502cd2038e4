//! The messages of the specification, for all revisions at once.
//!
//! A request is named for what it does ([`CallTool`]) and holds its parameters. Every struct has
//! `new` for its required members and a setter for each optional one, and keeps the members that
//! it does not know in `extra`. A session leaves out what the peer's revision lacks.

pub use self::{
    blocks::*, common::*, completion::*, content::*, elicitation::*, lifecycle::*, prompts::*,
    resources::*, sampling::*, subscriptions::*, tasks::*, tools::*, utilities::*,
};
use crate::json::lenient;

#[macro_use]
mod macros;

mod blocks;
mod common;
mod completion;
mod content;
mod elicitation;
mod lifecycle;
mod prompts;
mod resources;
mod sampling;
mod subscriptions;
mod tasks;
mod tools;
mod utilities;
