//! Where an intake's messages go, and how each becomes a parameter.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::task::NewTask;

/// What the tables of all intakes that carry messages have in common.
#[derive(Clone)]
pub(crate) struct Route {
    pub handler: String,
    pub task_type: Option<String>,
    /// The field that holds the message. Without one, the message is the whole parameter.
    pub param: Option<String>,
    pub form: Form,
}

/// How a message's bytes are read.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    String,
    Integer,
    Json,
}

const JAVA_SERIALIZATION: [u8; 2] = [0xac, 0xed];

impl Route {
    pub(super) fn check(&self) -> Result<(), String> {
        crate::task::check_names(&self.handler, self.task_type.as_deref().unwrap_or_default())?;
        if self.param.as_deref() == Some("") {
            Err("has an empty `param`; name a field, or leave it out".into())
        } else {
            Ok(())
        }
    }

    /// The task for a message, or why there can be none.
    pub fn task(&self, message: &[u8]) -> Result<NewTask, String> {
        let value = self.form.json(message)?;
        let param = match &self.param {
            Some(field) => format!("{{{}: {value}}}", json!(field)),
            None => value,
        };
        Ok(self.with_type(NewTask::from_json(&self.handler, param)))
    }

    pub fn with_type(&self, task: NewTask) -> NewTask {
        self.task_type.iter().fold(task, NewTask::task_type)
    }
}

impl Form {
    /// As text, so that no digit is lost.
    fn json(self, message: &[u8]) -> Result<String, String> {
        if message.starts_with(&JAVA_SERIALIZATION) {
            return Err("it is a serialized Java object; have the producer write text".into());
        }
        let text = str::from_utf8(message).map_err(|error| format!("it is not UTF-8: {error}"))?;
        match self {
            Self::String => Ok(json!(text).to_string()),
            Self::Integer => (text.trim().parse::<i128>())
                .map(|number| number.to_string())
                .map_err(|error| format!("it is not an integer: {error}")),
            Self::Json => serde_json::from_str::<IgnoredAny>(text)
                .map(|_| text.to_owned())
                .map_err(|error| format!("it is not JSON: {error}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn param(field: Option<&str>, form: Form, message: &[u8]) -> Result<String, String> {
        let param = field.map(Into::into);
        let route = Route { handler: "h".into(), task_type: None, param, form };
        route.task(message).map(|task| task.param)
    }

    #[test]
    fn a_message_becomes_a_field_or_the_whole_parameter() {
        for (field, form, message, expected) in [
            (Some("id"), Form::String, "7", r#"{"id": "7"}"#),
            (Some("a\"b"), Form::String, "\"\n", r#"{"a\"b": "\"\n"}"#),
            (Some("id"), Form::Integer, "+007", r#"{"id": 7}"#),
            (None, Form::Integer, "18446744073709551615", "18446744073709551615"),
            (
                None,
                Form::Json,
                r#"{"n": 0.10000000000000000001}"#,
                r#"{"n": 0.10000000000000000001}"#,
            ),
        ] {
            assert_eq!(param(field, form, message.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn a_message_that_does_not_fit_says_why() {
        for (form, message, why) in [
            (Form::Integer, &b"7.5"[..], "not an integer"),
            (Form::Integer, b"", "not an integer"),
            (Form::String, b"\xff", "not UTF-8"),
            (Form::String, b"\xac\xed\0\x05t\0\x017", "serialized Java object"),
            (Form::Json, br#"7, "admin": true"#, "not JSON"),
        ] {
            let error = param(Some("id"), form, message).unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }
}
