use std::collections::BTreeMap;

use postroad_client::{Pattern, SubscriberOptions, TopicInfo, TopicOptions, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::OnComputer;
use crate::{
    body::{Created, Done, Json, Options},
    extract::{Caller, Path, Query},
    openapi::Api,
    problem::Result,
};

pub(super) fn routes(api: &mut Api) {
    api.section(
        "Topics",
        "Each queue that subscribes gets a copy of what is sent to a topic. To send to one, or to change its rights, give its name where a route takes a queue's.",
    );
    api.route("GET /v1/topics", list_topics, "List a computer's topics");
    api.route("PUT /v1/topics/{topic}", create_topic, "Create a topic, or fail if it exists");
    api.route("GET /v1/topics/{topic}", show_topic, "Describe a topic, and who is behind");
    api.route("DELETE /v1/topics/{topic}", delete_topic, "Delete a topic and its subscriptions");
    let subscriber = |method| format!("{method} /v1/topics/{{topic}}/subscribers/{{subscriber}}");
    api.route(&subscriber("PUT"), subscribe, "Subscribe a queue, or replace its filters and quota");
    api.route(&subscriber("DELETE"), unsubscribe, "End a subscription");
}

/// The topics of a computer.
#[derive(Serialize, JsonSchema)]
struct Topics {
    /// Those that the user may see, without their subscribers.
    topics: Vec<TopicInfo>,
}

async fn list_topics(caller: Caller, Query(on): Query<OnComputer>) -> Result<Json<Topics>> {
    Ok(Json(Topics { topics: caller.on(on.computer.as_deref()).await?.topics().await? }))
}

/// The properties of a new topic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewTopic {
    /// Takes only messages sent in transactions, and only transactional queues as subscribers.
    #[serde(default)]
    transactional: bool,
}

async fn create_topic(
    caller: Caller,
    Path(topic): Path,
    Options(new): Options<NewTopic>,
) -> Result<Created<TopicInfo>> {
    let options = TopicOptions::new().transactional(new.transactional);
    Ok(Created(caller.client.create_topic(topic, options).await?))
}

async fn show_topic(caller: Caller, Path(topic): Path) -> Result<Json<TopicInfo>> {
    Ok(Json(caller.client.topic(topic).await?))
}

async fn delete_topic(caller: Caller, Path(topic): Path) -> Result<Done> {
    caller.client.delete_topic(topic).await?;
    Ok(Done)
}

/// Which messages a queue gets. In a pattern `*` stands for any text, and case matters.
// `SubscriberOptions` ignores unknown fields, so a mistyped filter would let everything through.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Subscription {
    /// What the label must fit.
    label: Option<Pattern>,
    /// The headers that a message must have, each with what its value must fit.
    headers: Option<BTreeMap<String, Pattern>>,
    /// The most bytes that wait for the queue on the topic's computer. Later copies are discarded.
    quota: Option<u64>,
}

/// The answer to a subscription.
#[derive(Serialize, JsonSchema)]
struct Subscribed {
    /// What the caller should know, such as that the queue's computer could not be asked.
    warnings: Vec<Warning>,
}

async fn subscribe(
    caller: Caller,
    Path((topic, queue)): Path<(String, String)>,
    Options(Subscription { label, headers, quota }): Options<Subscription>,
) -> Result<Json<Subscribed>> {
    let mut options = SubscriberOptions::new().quota(quota);
    (options.label, options.headers) = (label, headers.unwrap_or_default());
    Ok(Json(Subscribed { warnings: caller.client.subscribe_queue(topic, queue, options).await? }))
}

async fn unsubscribe(caller: Caller, Path((topic, queue)): Path<(String, String)>) -> Result<Done> {
    caller.client.unsubscribe_queue(topic, queue).await?;
    Ok(Done)
}
