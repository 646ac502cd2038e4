//! Who is subscribed to what, so that a change costs the same however many others there are.

use std::hash::Hash;

use crate::{
    collections::{Map, Set},
    types::{SubscriptionFilter, Task},
};

/// Something that subscribers are told of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources.
    Resources,
    /// The resource with this URI.
    Resource(String),
    /// A task. A server announces these by itself.
    Task(Box<Task>),
    /// What an extension announces on this [topic](crate::extension::Rule::topic).
    Extension(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Tools,
    Prompts,
    Resources,
    Resource(String),
    Task(String),
    Extension(String),
}

impl From<&Change> for Topic {
    fn from(change: &Change) -> Self {
        match change {
            Change::Tools => Self::Tools,
            Change::Prompts => Self::Prompts,
            Change::Resources => Self::Resources,
            Change::Resource(uri) => Self::Resource(uri.clone()),
            Change::Extension(topic) => Self::Extension(topic.clone()),
            Change::Task(task) => Self::Task(task.task_id.clone()),
        }
    }
}

impl SubscriptionFilter {
    /// A change of each list, each resource and each extension's topic that it names.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let lists = [
            (self.tools_list_changed, Change::Tools),
            (self.prompts_list_changed, Change::Prompts),
            (self.resources_list_changed, Change::Resources),
        ];
        let lists = lists.into_iter().filter_map(|(wanted, list)| wanted?.then_some(list));
        let resources = self.resource_subscriptions.iter().flatten().cloned().map(Change::Resource);
        let topics = self.extra.iter().filter(|(_, wanted)| **wanted == true);
        lists.chain(resources).chain(topics.map(|(topic, _)| Change::Extension(topic.clone())))
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = Topic> {
        let tasks = self.task_ids.iter().flatten().cloned().map(Topic::Task);
        self.changes().map(|change| Topic::from(&change)).chain(tasks)
    }
}

#[derive(Debug)]
pub(crate) struct Subscribers<K>(Map<Topic, Set<K>>);

impl<K: Hash + Eq> Subscribers<K> {
    pub(crate) fn add(&mut self, topic: Topic, subscriber: K) {
        self.0.entry(topic).or_default().insert(subscriber);
    }

    /// Returns whether that was the topic's last.
    pub(crate) fn remove(&mut self, topic: &Topic, subscriber: &K) -> bool {
        let was_last =
            self.0.get_mut(topic).is_some_and(|all| all.remove(subscriber) && all.is_empty());
        was_last && self.0.remove(topic).is_some()
    }

    pub(crate) fn of(&self, topic: &Topic) -> impl Iterator<Item = &K> + use<'_, K> {
        self.0.get(topic).into_iter().flat_map(Set::iter)
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.0.keys()
    }
}

impl<K> Default for Subscribers<K> {
    fn default() -> Self {
        Self(Map::default())
    }
}
