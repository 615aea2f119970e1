//! Adds each route to the router and, through `aide`, to the OpenAPI document.

use std::{any::type_name, cell::RefCell, mem};

use aide::{
    OperationInput, OperationOutput,
    axum::{ApiRouter, AxumOperationHandler, routing},
    generate::{GenContext, in_context},
    openapi::{License, OpenApi, Operation, Parameter, ReferenceOr, Response, SecurityScheme, Tag},
    operation::{ParamLocation, parameters_from_schema},
    util::iter_operations_mut,
};
use axum::{
    Router,
    body::Bytes,
    extract::Request,
    http::header,
    middleware::{Next, from_fn},
    routing::get,
};
use postroad_model::refuse;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::json;

use crate::problem::{self, Result};

thread_local! {
    /// `aide` has one generator, and answers need their own: a field may be optional in a request
    /// and always present in an answer.
    static ANSWERS: RefCell<SchemaGenerator> = RefCell::new(settings().for_serialize().into());
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into())
}

/// Describes an answer whose body is a `T`.
pub(crate) fn json_answer<T: JsonSchema>(context: &mut GenContext) -> Response {
    ANSWERS.with_borrow_mut(|answers| {
        mem::swap(&mut context.schema, answers);
        let answer = axum::Json::<T>::operation_response(context, &mut Default::default());
        mem::swap(&mut context.schema, answers);
        answer.unwrap_or_default()
    })
}

pub(crate) struct Api {
    router: ApiRouter,
    tags: Vec<Tag>,
    /// What each variable part of a path means.
    parts: &'static [(&'static str, &'static str)],
}

impl Api {
    pub(crate) fn new(parts: &'static [(&'static str, &'static str)]) -> Self {
        in_context(|context| context.schema = settings().for_deserialize().into());
        Self { router: ApiRouter::new(), tags: Vec::new(), parts }
    }

    /// Begins a group of routes.
    pub(crate) fn section(&mut self, name: &str, description: &str) {
        let description = Some(description.into());
        self.tags.push(Tag { name: name.into(), description, ..Tag::default() });
    }

    /// Adds a route, given like `GET /v1/queues`. The handler's name is the operation's public id.
    pub(crate) fn route<H, I, O, T>(&mut self, route: &str, handler: H, summary: &str)
    where
        H: AxumOperationHandler<I, O, T, ()>,
        I: OperationInput,
        O: OperationOutput,
        T: 'static,
    {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let id = type_name::<H>().rsplit("::").next().unwrap_or_default();
        let mut handler = match method {
            "GET" => routing::get(handler),
            "PUT" => routing::put(handler),
            "POST" => routing::post(handler),
            "PATCH" => routing::patch(handler),
            "DELETE" => routing::delete(handler),
            _ => unreachable!("the API has no {method} routes"),
        };
        let mut inputs = Operation::default();
        in_context(|context| I::operation_input(context, &mut inputs));
        let is_query = |it: &ReferenceOr<_>| matches!(it.as_item(), Some(Parameter::Query { .. }));
        if !inputs.parameters.iter().any(is_query) {
            handler = handler.route_layer(from_fn(refuse_query));
        }
        // Made here, since `aide`'s context is borrowed while the closure below runs.
        let parts = self.path_parameters(path);
        self.router = mem::take(&mut self.router).api_route_with(path, handler, |mut item| {
            for (_, operation) in iter_operations_mut(item.inner_mut()) {
                (operation.operation_id, operation.summary) =
                    (Some(id.into()), Some(summary.into()));
                operation.tags.extend(self.tags.last().map(|section| section.name.clone()));
                // Generated clients take their arguments in this order, so these come first.
                operation.parameters.splice(..0, parts.iter().cloned().map(ReferenceOr::Item));
                operation.responses.get_or_insert_default().default =
                    Some(ReferenceOr::ref_("#/components/responses/Problem"));
            }
            item
        });
    }

    /// Describes the variable parts of a path, which a handler's types do not name.
    fn path_parameters(&self, path: &str) -> Vec<Parameter> {
        let describe = |name: &str| {
            let (_, meaning) = self.parts.iter().find(|part| part.0 == name).expect("a known part");
            let text = json!({ "type": "string", "minLength": 1, "description": meaning });
            let part = json_schema!({ "properties": { name: text }, "required": [name] });
            in_context(|context| parameters_from_schema(context, part, ParamLocation::Path))
        };
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        names.flat_map(describe).collect()
    }

    /// The routes, with their document at `path`.
    pub(crate) fn finish(self, path: &str, description: &str) -> Router {
        let mut problem = in_context(json_answer::<problem::Document>);
        problem.content =
            problem.content.into_values().map(|it| (problem::MEDIA_TYPE.into(), it)).collect();
        for (name, schema) in ANSWERS.with_borrow_mut(|answers| answers.take_definitions(true)) {
            let other =
                in_context(|it| it.schema.definitions_mut().insert(name.clone(), schema.clone()));
            assert!(other.is_none_or(|other| other == schema), "two schemas are named {name}");
        }
        let mut document = OpenApi { tags: self.tags, ..OpenApi::default() };
        let router = self.router.finish_api_with(&mut document, |document| {
            let licence = env!("CARGO_PKG_LICENSE").to_owned();
            let token = SecurityScheme::Http {
                scheme: "bearer".into(),
                bearer_format: None,
                description: Some("From `postroad user token NAME`.".into()),
                extensions: Default::default(),
            };
            let document = document.title("Postroad").version(env!("CARGO_PKG_VERSION"));
            document
                .description(description)
                .license(License {
                    identifier: Some(licence.clone()),
                    name: licence,
                    ..Default::default()
                })
                .security_scheme("token", token)
                .security_requirement("token")
        });
        let components = document.components.get_or_insert_default();
        components.responses.insert("Problem".into(), ReferenceOr::Item(problem));
        components.schemas.sort_keys();
        let document = Bytes::from(format!("{:#}\n", json!(document)));
        router.route(path, get(([(header::CONTENT_TYPE, "application/json")], document)))
    }
}

/// Ignoring a parameter would do something other than what was meant.
async fn refuse_query(request: Request, next: Next) -> Result<axum::response::Response> {
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        refuse!(InvalidArgument, "this route takes no query string; leave out {query:?}");
    }
    Ok(next.run(request).await)
}
