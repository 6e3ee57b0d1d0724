//! Routes that describe themselves, so that the OpenAPI document cannot fall behind.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, get, on};
use http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::{ApiError, Json};
use crate::daemon::Daemon;

#[derive(Default)]
pub(crate) struct Api {
    router: Router<Daemon>,
    operations: Vec<Operation>,
}

type Describe = fn(&mut SchemaGenerator) -> Schema;

/// One method on one path.
pub(crate) struct Operation {
    method: Method,
    path: &'static str,
    summary: &'static str,
    query: Option<Describe>,
    body: Option<(&'static str, Describe)>,
    reply: Option<Describe>,
}

impl Operation {
    pub(crate) fn new(method: Method, path: &'static str, summary: &'static str) -> Self {
        Self {
            method,
            path,
            summary,
            query: None,
            body: None,
            reply: None,
        }
    }

    pub(crate) fn get(path: &'static str, summary: &'static str) -> Self {
        Self::new(Method::GET, path, summary)
    }

    pub(crate) fn post(path: &'static str, summary: &'static str) -> Self {
        Self::new(Method::POST, path, summary)
    }

    pub(crate) fn query<T: JsonSchema>(mut self) -> Self {
        self.query = Some(T::json_schema);
        self
    }

    pub(crate) fn body<T: JsonSchema>(mut self) -> Self {
        self.body = Some(("application/json", SchemaGenerator::subschema_for::<T>));
        self
    }

    /// A body that is bytes of this media type.
    pub(crate) fn raw_body(mut self, media_type: &'static str) -> Self {
        self.body = Some((media_type, |_| Schema::default()));
        self
    }

    pub(crate) fn reply<T: JsonSchema>(mut self) -> Self {
        self.reply = Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let error = json!({"schema": schemas.subschema_for::<ApiError>()});
        let mut operation = json!({
            "summary": self.summary,
            "parameters": self.parameters(schemas),
            "responses": {
                "200": {"description": "Done"},
                "default": {"description": "Refused", "content": {"application/json": error}},
            },
        });
        if let Some((media_type, body)) = self.body {
            let content = json!({media_type: {"schema": body(schemas)}});
            operation["requestBody"] = json!({"required": true, "content": content});
        }
        if let Some(reply) = self.reply {
            let content = json!({"application/json": {"schema": reply(schemas)}});
            operation["responses"]["200"]["content"] = content;
        }
        operation
    }

    fn parameters(&self, schemas: &mut SchemaGenerator) -> Vec<Value> {
        let segments = self.path.split('/');
        let in_path = segments.filter_map(|s| s.strip_prefix('{')?.strip_suffix('}')).map(
            |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
        );
        let query = self.query.map(|query| query(schemas).to_value());
        let properties = query.iter().filter_map(|q| q["properties"].as_object());
        let in_query = properties
            .flatten()
            .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
        in_path.chain(in_query).collect()
    }
}

impl Api {
    pub(crate) fn route<T: 'static>(
        mut self,
        operation: Operation,
        handler: impl Handler<T, Daemon>,
    ) -> Self {
        let method = MethodFilter::try_from(operation.method.clone()).expect("a standard method");
        self.router = self.router.route(operation.path, on(method, handler));
        self.operations.push(operation);
        self
    }

    pub(crate) fn with(self, routes: impl FnOnce(Self) -> Self) -> Self {
        routes(self)
    }

    /// The OpenAPI 3.1 document.
    pub(crate) fn document(&self) -> Value {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        let mut schemas = settings.into_generator();
        let mut paths = json!({});
        for operation in &self.operations {
            let method = operation.method.as_str().to_lowercase();
            paths[operation.path][method] = operation.describe(&mut schemas);
        }
        json!({
            "openapi": "3.1.0",
            "info": {"title": "shapewatch", "version": env!("CARGO_PKG_VERSION")},
            "paths": paths,
            "security": [{}, {"token": []}],
            "components": {
                "schemas": schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        })
    }

    pub(super) fn router(self, pages: Router<Daemon>) -> Router<Daemon> {
        let wrong_method = "this route takes another method: see /openapi.json";
        self.router
            .merge(pages)
            .route("/openapi.json", get(async || Json(super::document())))
            .fallback(async || ApiError::not_found("there is no such route: see /openapi.json"))
            .method_not_allowed_fallback(async move || {
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, wrong_method)
            })
    }
}
