//! How the two sessions behave: with each other on a fake clock, and with a peer played by hand.

mod audit;
mod bad_input;
mod bounds;
mod budget;
mod client_tasks;
mod correlation;
mod elicitation;
mod extensions;
mod following;
mod freshness;
mod limits;
mod negotiation;
mod records;
mod related;
mod replay;
mod rounds;
mod sampling;
mod sloppy;
mod store;
mod subscribing;
mod subscriptions;
mod support;
mod tasks;
mod tools;
mod ttl;
mod visits;
