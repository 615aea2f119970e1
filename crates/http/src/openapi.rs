//! Adds each route to the router or, through `aide`, to the OpenAPI document.

use std::{
    any::type_name,
    cell::RefCell,
    future::ready,
    mem,
    sync::{Arc, LazyLock},
};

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
    http::{Method, header},
    middleware::{Next, from_fn},
    routing::{get, on},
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

/// What the routes are declared to.
pub(crate) enum Api {
    Served(Router),
    Described(Box<Description>),
}

pub(crate) struct Description {
    router: ApiRouter,
    tags: Vec<Tag>,
    /// What each variable part of a path means.
    parts: &'static [(&'static str, &'static str)],
}

/// The routes that `declare` adds, with their document at `path`. That is made when it is first
/// asked for, since most computers never are, and making it would add to their memory.
pub(crate) fn router(
    declare: fn(&mut Api),
    path: &str,
    introduction: &'static str,
    parts: &'static [(&'static str, &'static str)],
) -> Router {
    let document = Arc::new(LazyLock::new(move || {
        in_context(|context| context.schema = settings().for_deserialize().into());
        let description = Description { router: ApiRouter::new(), tags: Vec::new(), parts };
        let mut api = Api::Described(description.into());
        declare(&mut api);
        let Api::Described(description) = api else { unreachable!("it stays what it was") };
        description.finish(introduction)
    }));
    let mut api = Api::Served(Router::new());
    declare(&mut api);
    let Api::Served(router) = api else { unreachable!("it stays what it was") };
    let json = [(header::CONTENT_TYPE, "application/json")];
    router.route(path, get(move || ready((json, Bytes::clone(&document)))))
}

impl Api {
    /// Begins a group of routes.
    pub(crate) fn section(&mut self, name: &str, description: &str) {
        if let Self::Described(described) = self {
            let description = Some(description.into());
            described.tags.push(Tag { name: name.into(), description, ..Tag::default() });
        }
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
        match self {
            Self::Served(router) => {
                let method = Method::try_from(method).expect("a method");
                let mut handler = on(method.try_into().expect("a usual method"), handler);
                if !takes_query::<I>() {
                    handler = handler.route_layer(from_fn(refuse_query));
                }
                *router = mem::take(router).route(path, handler);
            }
            Self::Described(description) => description.add(method, path, handler, summary),
        }
    }
}

/// Whether a handler with the arguments `I` reads the query string, told without making its schema.
fn takes_query<I>() -> bool {
    type_name::<I>().contains("::Query<")
}

impl Description {
    fn add<H, I, O, T>(&mut self, method: &str, path: &str, handler: H, summary: &str)
    where
        H: AxumOperationHandler<I, O, T, ()>,
        I: OperationInput,
        O: OperationOutput,
        T: 'static,
    {
        let id = type_name::<H>().rsplit("::").next().unwrap_or_default();
        let handler = match method {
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
        debug_assert_eq!(inputs.parameters.iter().any(is_query), takes_query::<I>(), "{id}");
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

    /// The document, in JSON.
    fn finish(self, description: &str) -> Bytes {
        let mut problem = in_context(json_answer::<problem::Document>);
        problem.content =
            problem.content.into_values().map(|it| (problem::MEDIA_TYPE.into(), it)).collect();
        for (name, schema) in ANSWERS.with_borrow_mut(|answers| answers.take_definitions(true)) {
            let other =
                in_context(|it| it.schema.definitions_mut().insert(name.clone(), schema.clone()));
            assert!(other.is_none_or(|other| other == schema), "two schemas are named {name}");
        }
        let mut document = OpenApi { tags: self.tags, ..OpenApi::default() };
        let _: Router = self.router.finish_api_with(&mut document, |document| {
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
        format!("{:#}\n", json!(document)).into()
    }
}

/// Ignoring a parameter would do something other than what was meant.
async fn refuse_query(request: Request, next: Next) -> Result<axum::response::Response> {
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        refuse!(InvalidArgument, "this route takes no query string; leave out {query:?}");
    }
    Ok(next.run(request).await)
}
