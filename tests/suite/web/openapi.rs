//! Keeps the OpenAPI document true.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::site::Reply;
use crate::support::Db;

cases!(on [Sqlite]: every_operation_in_the_document_is_served);

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../src/web/api/openapi.json")).unwrap()
});

fn every_operation_in_the_document_is_served(db: &Db) {
    let site = db.site("serve", "");
    assert_eq!(site.get("/api/openapi.json").json(200), *DOCUMENT);
    for (path, operations) in DOCUMENT["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let id = db.add("echo", json!({}));
            if path.ends_with("retry") {
                db.update(id, "status = 'cancelled'");
            }
            let path = path.replace("{id}", &id.to_string()).replace("{name}", "echo");
            let body = operation.get("requestBody").map_or("", |_| r#"{"exec_handler": "echo"}"#);
            let needs_filter = matches!(&*path, "/api/tasks/retry" | "/api/tasks/cancel");
            let query = if needs_filter { "?handler=echo" } else { "" };
            let reply = site.send(&method.to_uppercase(), &format!("{path}{query}"), &[], body);
            assert!(reply.status < 300, "{method} {path}: {reply:?}");
        }
    }
}

/// Panics unless the document describes this reply, with every field that it has.
#[track_caller]
pub fn check(method: &str, path: &str, reply: &Reply) {
    let path = path.split('?').next().unwrap();
    if !(path.starts_with("/api/") || path == "/healthz") || path == "/api/openapi.json" {
        return;
    }
    let mut schema = match reply.status {
        400.. => json!({ "$ref": "#/components/schemas/Error" }),
        status => {
            let response =
                &operations(path)[method.to_lowercase()]["responses"][status.to_string()];
            assert!(response.is_object(), "{method} {path} is not said to answer {status}");
            match response.pointer("/content/application~1json/schema") {
                Some(schema) => schema.clone(),
                None => return assert_eq!(reply.body, ""),
            }
        }
    };
    schema["components"] = DOCUMENT["components"].clone();
    for (name, schema) in schema["components"]["schemas"].as_object_mut().unwrap() {
        // `TaskInFull` extends it, and is closed itself.
        if name != "Task" {
            schema["unevaluatedProperties"] = false.into();
        }
    }
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:reply", schema).unwrap();
    let compiled = compiler.compile("urn:reply", &mut schemas).unwrap();
    assert_eq!(reply.header("content-type"), "application/json");
    if let Err(error) = schemas.validate(&serde_json::from_str(&reply.body).unwrap(), compiled) {
        panic!("{method} {path}: {error:#}");
    }
}

fn operations(path: &str) -> &'static Value {
    let fits = |pattern: &str| {
        let (wanted, given) = (pattern.split('/'), path.split('/'));
        wanted.clone().count() == given.clone().count()
            && wanted.zip(given).all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
    };
    let paths = DOCUMENT["paths"].as_object().unwrap();
    let found = paths.get(path).or_else(|| paths.iter().find(|it| fits(it.0)).map(|it| it.1));
    found.unwrap_or_else(|| panic!("{path} is not in the document"))
}
