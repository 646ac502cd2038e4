//! The event type `message.posted`, and the tool `post_message` that makes it happen.

use mcp_tokio::{
    ServerBuilder, Tool,
    events::{EventType, Events, Feed},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, JsonSchema)]
struct Room {
    #[schemars(extend("x-mcp-header" = "Room"))]
    room: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Message {
    room: String,
    text: String,
}

pub(super) fn add_to(server: ServerBuilder) -> ServerBuilder {
    let messages = Feed::<Message>::new();
    let posted = EventType::emitted("message.posted", &messages)
        .description("A message was posted in a room")
        .allows(|_, Room { room }| async move { Ok(room != "secret") })
        .matches(|_, Room { room }, message| message.room == *room);
    let post = Tool::new("post_message", move |_, message: Message| {
        let emitted = messages.emit(message);
        async { Ok(emitted.map(|()| "Posted")?) }
    });
    match posted.build() {
        Ok(posted) => {
            server.extension(Events).item(posted).tool(post.description("Post a message"))
        }
        Err(error) => server.invalid(error),
    }
}
