//! Compiled output schemas, kept for as long as their tools' definitions stand.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use mcp_proto::{
    CallError,
    types::{CallToolResult, Tool},
};

use crate::{
    schema::{OutputCheck, unverified},
    sync::lock,
};

const CAPACITY: usize = 1024;

pub(super) struct OutputChecks {
    strict: bool,
    by_tool: Mutex<HashMap<String, Compiled>>,
}

type Compiled = (Arc<Tool>, Arc<OutputCheck>);

impl OutputChecks {
    pub(super) fn new(strict: bool) -> Self {
        Self { strict, by_tool: Mutex::default() }
    }

    pub(super) fn apply(
        &self,
        tool: Option<&Arc<Tool>>,
        result: &CallToolResult,
    ) -> Result<(), CallError> {
        if tool.is_none() && result.structured_content.is_some() && !result.failed() {
            let problem = "a structured result cannot be checked, since its tool's definition is not known; \
                list the tools, or for a task that was attached use `TaskHandle::for_tool`";
            return unverified(problem.into(), self.strict);
        }
        let Some((tool, schema)) = tool.and_then(|tool| Some((tool, tool.output_schema.as_ref()?)))
        else {
            return Ok(());
        };
        let cached = lock(&self.by_tool)
            .get(&tool.name)
            .filter(|(known, _)| Arc::ptr_eq(known, tool))
            .cloned();
        let (_, check) = cached.unwrap_or_else(|| {
            let compiled = (tool.clone(), Arc::new(OutputCheck::new(&tool.name, schema)));
            let mut by_tool = lock(&self.by_tool);
            if by_tool.len() >= CAPACITY {
                by_tool.clear();
            }
            by_tool.insert(tool.name.clone(), compiled.clone());
            compiled
        });
        check.apply(result, self.strict)
    }
}
