//! Builds the routes and their OpenAPI document together, from the types of the handlers.

use std::any::type_name;

use axum::{
    Router,
    extract::Request,
    handler::Handler,
    http::{Method, StatusCode, header},
    middleware::{Next, from_fn},
    routing::{MethodFilter, get, on},
};
use postroad_model::refuse;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::problem::{self, Result};

const SCHEMAS: &str = "/components/schemas";

/// Something that a handler takes or returns.
pub(crate) trait Describe {
    /// Adds what it reads from the request.
    fn describe(_: &mut Operation) {}
    /// Adds it as the answer.
    fn describe_answer(_: &mut Operation) {}
}

/// A handler whose arguments and answer all describe themselves.
pub(crate) trait Described<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! described {
    ($first:ident $(, $rest:ident)*) => {
        impl<Function, Work, Answer, $first, $($rest),*> Described<($first, $($rest),*)> for Function
        where
            Function: FnOnce($first, $($rest),*) -> Work,
            Work: Future<Output = Result<Answer>>,
            Answer: Describe,
            $first: Describe,
            $($rest: Describe,)*
        {
            fn describe(operation: &mut Operation) {
                $first::describe(operation);
                $($rest::describe(operation);)*
                Answer::describe_answer(operation);
            }
        }

        described!($($rest),*);
    };
    () => {};
}

described!(A, B, C, D, E, F);

pub(crate) struct Api {
    router: Router,
    paths: Map<String, Value>,
    tags: Vec<Value>,
    /// A field may be optional in a request and always present in an answer.
    requests: SchemaGenerator,
    answers: SchemaGenerator,
    /// What each variable part of a path means.
    parts: &'static [(&'static str, &'static str)],
}

impl Api {
    pub(crate) fn new(parts: &'static [(&'static str, &'static str)]) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.definitions_path = SCHEMAS.into();
            settings.meta_schema = None;
        });
        Self {
            router: Router::new(),
            paths: Map::new(),
            tags: Vec::new(),
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().into_generator(),
            parts,
        }
    }

    /// Begins a group of routes.
    pub(crate) fn section(&mut self, name: &str, description: &str) {
        self.tags.push(json!({ "name": name, "description": description }));
    }

    /// Adds a route, given like `GET /v1/queues`. The handler's name is the operation's public id.
    pub(crate) fn route<H, T, A>(&mut self, route: &str, handler: H, summary: &str)
    where
        H: Handler<T, ()> + Described<A>,
        T: 'static,
    {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let fields = json!({
            "operationId": type_name::<H>().rsplit("::").next(),
            "summary": summary,
            "tags": [self.tags.last().expect("a section")["name"]],
        });
        let parameters = self.path_parameters(path);
        let mut operation = Operation { api: self, fields, parameters, has_query: false };
        H::describe(&mut operation);
        let Operation { mut fields, parameters, has_query, .. } = operation;
        fields["parameters"] = parameters.into();
        fields["responses"]["default"] = json!({ "$ref": "#/components/responses/Problem" });
        self.paths.entry(path).or_insert(json!({}))[method.to_lowercase()] = fields;

        let method = method.parse::<Method>().ok().and_then(|it| MethodFilter::try_from(it).ok());
        let mut handler = on(method.expect("a known method"), handler);
        if !has_query {
            handler = handler.route_layer(from_fn(refuse_query));
        }
        self.router = std::mem::take(&mut self.router).route(path, handler);
    }

    fn path_parameters(&self, path: &str) -> Vec<Value> {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name: &str| {
            let (_, meaning) = self.parts.iter().find(|part| part.0 == name).expect("a known part");
            json!({
                "name": name, "in": "path", "required": true, "description": meaning,
                "schema": { "type": "string", "minLength": 1 },
            })
        };
        names.map(parameter).collect()
    }

    /// The routes, with their document at `path`.
    pub(crate) fn finish(mut self, path: &str, description: &str) -> Router {
        let problem = self.answers.subschema_for::<problem::Document>();
        let mut schemas = self.requests.take_definitions(true);
        for (name, schema) in self.answers.take_definitions(true) {
            let in_requests = schemas.insert(name.clone(), schema.clone());
            assert!(
                in_requests.is_none_or(|other| other == schema),
                "two schemas are named {name}"
            );
        }
        schemas.sort_keys();
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Postroad",
                "version": env!("CARGO_PKG_VERSION"),
                "description": description,
                "license": { "name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE") },
            },
            "security": [{ "token": [] }],
            "tags": self.tags,
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": {
                    "type": "http", "scheme": "bearer", "description": "From `postroad user token NAME`.",
                } },
                "responses": { "Problem": {
                    "description": "The request was refused or failed.",
                    "content": { problem::MEDIA_TYPE: { "schema": problem } },
                } },
                "schemas": schemas,
            },
        });
        let document = axum::body::Bytes::from(format!("{document:#}\n"));
        self.router.route(path, get(([(header::CONTENT_TYPE, "application/json")], document)))
    }
}

/// Ignoring a parameter would do something other than what was meant.
async fn refuse_query(request: Request, next: Next) -> Result<axum::response::Response> {
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        refuse!(InvalidArgument, "this route takes no query string; leave out {query:?}");
    }
    Ok(next.run(request).await)
}

/// The description of one route, while it is being written.
pub(crate) struct Operation<'a> {
    api: &'a mut Api,
    fields: Value,
    parameters: Vec<Value>,
    has_query: bool,
}

impl Operation<'_> {
    pub(crate) fn query<T: JsonSchema>(&mut self) {
        self.has_query = true;
        let whole = T::json_schema(&mut self.api.requests).to_value();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            let required =
                whole["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            self.parameters.push(json!({
                "name": name, "in": "query", "required": required,
                "description": schema["description"], "schema": without_null(schema),
            }));
        }
    }

    pub(crate) fn header(&mut self, name: &str, description: &str, schema: Value) {
        let header =
            json!({ "name": name, "in": "header", "description": description, "schema": schema });
        self.parameters.push(header);
    }

    pub(crate) fn json_body<T: JsonSchema>(&mut self, required: bool) {
        self.fields["requestBody"]["required"] = required.into();
        let schema = self.api.requests.subschema_for::<T>();
        self.fields["requestBody"]["content"]["application/json"] = json!({ "schema": schema });
    }

    pub(crate) fn raw_body(&mut self) {
        self.fields["requestBody"]["content"] = raw_content();
    }

    pub(crate) fn json_answer<T: JsonSchema>(&mut self, status: StatusCode) {
        let schema = self.api.answers.subschema_for::<T>();
        self.answer(status)["content"]["application/json"] = json!({ "schema": schema });
    }

    pub(crate) fn raw_answer(&mut self) {
        self.answer(StatusCode::OK)["content"] = raw_content();
    }

    pub(crate) fn empty_answer(&mut self) {
        self.answer(StatusCode::NO_CONTENT);
    }

    fn answer(&mut self, status: StatusCode) -> &mut Value {
        let answer = &mut self.fields["responses"][status.as_str()];
        answer["description"] = status.canonical_reason().into();
        answer
    }
}

fn raw_content() -> Value {
    json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } })
}

/// A query string has no null: an optional parameter is left out.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema.get("anyOf").map_or(schema, |choices| &choices[0]).clone();
    if let Some(kind) = schema["type"].get(0).cloned() {
        schema["type"] = kind;
    }
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("description");
    }
    schema
}
