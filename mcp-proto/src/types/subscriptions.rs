use super::{EmptyResult, lenient::or_default};

methods! {
    Listen = "subscriptions/listen" -> EmptyResult;
    Subscribe = "resources/subscribe" -> EmptyResult;
    Unsubscribe = "resources/unsubscribe" -> EmptyResult;
}
notifications! {
    ListenAcknowledged = "notifications/subscriptions/acknowledged";
    ToolsChanged = "notifications/tools/list_changed";
    PromptsChanged = "notifications/prompts/list_changed";
    ResourcesChanged = "notifications/resources/list_changed";
    ResourceUpdated = "notifications/resources/updated";
}

wire! {
    /// What a subscription is to.
    #[derive(Default)]
    pub struct SubscriptionFilter {} optional {
        /// Changes to the list of tools.
        tools_list_changed: bool,
        /// Changes to the list of prompts.
        prompts_list_changed: bool,
        /// Changes to the list of resources.
        resources_list_changed: bool,
        /// Changes to the resources with these URIs.
        resource_subscriptions: Vec<String>,
        /// Changes to these tasks.
        task_ids: Vec<String>,
    }

    /// `subscriptions/listen`: opens a subscription.
    ///
    /// For a legacy server the session sends [`Subscribe`] and [`Unsubscribe`] in its place.
    pub struct Listen: meta {
        /// What it is to.
        notifications: SubscriptionFilter,
    }

    /// `notifications/subscriptions/acknowledged`: the first message of a subscription.
    pub struct ListenAcknowledged: meta {
        /// The part of the filter that the server will honour.
        #[serde(default, deserialize_with = "or_default")]
        notifications: SubscriptionFilter,
    }

    /// `resources/subscribe`: asks a legacy server for [`ResourceUpdated`].
    pub struct Subscribe: meta {
        /// The resource.
        uri: String,
    }

    /// `resources/unsubscribe`: undoes [`Subscribe`].
    pub struct Unsubscribe: meta {
        /// The resource.
        uri: String,
    }

    /// `notifications/tools/list_changed`.
    #[derive(Default)]
    pub struct ToolsChanged: meta {}

    /// `notifications/prompts/list_changed`.
    #[derive(Default)]
    pub struct PromptsChanged: meta {}

    /// `notifications/resources/list_changed`.
    #[derive(Default)]
    pub struct ResourcesChanged: meta {}

    /// `notifications/resources/updated`.
    pub struct ResourceUpdated: meta {
        /// The resource that changed.
        uri: String,
    }
}

impl SubscriptionFilter {
    /// Changes to the lists of tools, prompts and resources.
    pub fn lists() -> Self {
        Self::new().tools_list_changed(true).prompts_list_changed(true).resources_list_changed(true)
    }

    /// Adds changes to one resource.
    #[must_use]
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.resource_subscriptions.get_or_insert_default().push(uri.into());
        self
    }

    /// Adds an extension's [topic](crate::extension::Rule::topic).
    #[must_use]
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.extra.insert(topic.into(), true.into());
        self
    }

    /// Adds changes to one task.
    #[must_use]
    pub fn task(mut self, task_id: impl Into<String>) -> Self {
        self.task_ids.get_or_insert_default().push(task_id.into());
        self
    }
}
