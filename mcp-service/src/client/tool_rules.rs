//! What a host's configuration says of one connection's tools.

use std::{collections::BTreeMap, sync::Once, time::Duration};

use mcp_proto::{CallError, Json, Request, Response};
use serde::Deserialize;

/// Which tools a configuration file allows. The `config` feature implements it.
pub(crate) trait ToolFilter: Send + Sync {
    /// Whether the tool may be listed and called.
    fn allows(&self, tool: &str) -> bool;

    /// Is told once of all the server's tools.
    fn note_tools(&self, tools: &[String]);
}

/// The rules work on JSON, so that raw and relayed calls are held to them like typed ones.
pub(crate) struct ToolRules {
    filter: Option<Box<dyn ToolFilter>>,
    timeout: Option<Duration>,
    noted: Once,
}

impl ToolRules {
    pub(crate) fn new(filter: Option<Box<dyn ToolFilter>>, timeout: Option<Duration>) -> Self {
        Self { filter, timeout, noted: Once::new() }
    }

    pub(super) fn apply_to_call(&self, request: Request, own_timeout: Option<Duration>) -> Request {
        if let Some(filter) = &self.filter
            && !name_of(request.params()).is_some_and(|name| filter.allows(&name) && request.check_unambiguous().is_ok())
            // The session refuses a call that has no name.
            && let Some(name) = request.params().get("name")
        {
            return request.invalid(format!("the configuration does not allow the tool {name}"));
        }
        match own_timeout.or(self.timeout) {
            Some(timeout) => request.timeout(timeout),
            None => request,
        }
    }

    pub(super) fn apply_to_list(&self, response: Response) -> Result<Response, CallError> {
        // A list without a freshness stands in for one that the server does not have.
        let (Some(filter), Some(_)) = (&self.filter, response.freshness()) else {
            return Ok(response);
        };
        let filtered = || {
            let mut members = response.json().parse::<BTreeMap<String, Json>>()?;
            if let Some(list) = members.get_mut("tools") {
                let mut tools = list.parse::<Option<Vec<Json>>>()?.unwrap_or_default();
                if response.json().get("nextCursor").is_none() {
                    let names = || Vec::from_iter(tools.iter().filter_map(name_of));
                    self.noted.call_once_force(|_| filter.note_tools(&names()));
                }
                tools.retain(|tool| name_of(tool).is_some_and(|name| filter.allows(&name)));
                *list = Json::new(&tools)?;
            }
            Json::new(&members)
        };
        let json = filtered().map_err(|error| {
            CallError::PeerMisbehaved(format!("its list of tools is malformed: {error}"))
        })?;
        Ok(response.with_json(json))
    }
}

/// An object with two names has none, since its reader could take either.
fn name_of(object: &Json) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    object.parse().ok().map(|Named { name }| name)
}
