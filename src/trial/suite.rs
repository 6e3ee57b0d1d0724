//! The fake tools and the tasks: those built in, and those in the user's YAML.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer;
use crate::shape;
use crate::wire::llm;
use crate::yaml::{ConfigErrors, Loader, Located, Origin};

const BUILT_IN: [(&str, &str); 2] = [
    ("built-in tools", include_str!("builtin/tools.yaml")),
    ("built-in tasks", include_str!("builtin/tasks.yaml")),
];

/// A file of tools and tasks. One with the name or id of a built-in one replaces it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "TrialSuite")]
pub struct Suite {
    pub tools: Vec<FakeTool>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FakeTool {
    pub name: String,
    /// What the model is told that it does.
    pub description: String,
    /// The JSON Schema of its arguments. Without one it takes none.
    pub parameters: Option<Value>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub id: String,
    /// The tool that the model is given.
    pub tool: String,
    /// What the model is asked.
    pub prompt: String,
    /// What the healthy tool replies, whatever its arguments.
    pub reply: Value,
    /// Where in `reply` the answer is: a number or a text. Faults aim at it.
    pub answer: shape::Path,
    /// Other spellings of the answer that are right too.
    #[serde(default)]
    pub accept: Vec<Value>,
    /// Plausible wrong values. A number can do without: it is moved by 15 to 40 percent.
    #[serde(default)]
    pub wrong: Vec<Value>,
}

impl FakeTool {
    pub(crate) fn declaration(&self) -> llm::Tool {
        let none = || json!({"type": "object", "properties": {}});
        llm::Tool {
            name: self.name.clone(),
            description: self.description.clone(),
            parameters: self.parameters.clone().unwrap_or_else(none),
        }
    }
}

impl Task {
    /// The value at `answer`. Null if there is not exactly one.
    pub fn expected(&self) -> Value {
        match self.answer.select(&self.reply).as_slice() {
            [Ok(value)] => value.clone().into_owned(),
            _ => Value::Null,
        }
    }

    pub fn is_answered_by(&self, text: &str) -> bool {
        let mut spellings = self.accept.iter().cloned().chain([self.expected()]);
        spellings.any(|value| answer::states(text, &value))
    }

    /// The key at fault, the problem and its fix.
    fn mistake(&self) -> Option<(&str, &str, &str)> {
        let expected = self.expected();
        let is_scalar = |value: &Value| {
            value.is_number() || value.as_str().is_some_and(|it| !it.trim().is_empty())
        };
        let same = |wrong: &Value| self.is_answered_by(&answer::spelled(wrong));
        Some(if self.answer.steps().is_empty() || !is_scalar(&expected) {
            let problem = "`answer` does not lead to exactly one number or text inside `reply`";
            ("answer", problem, "write its path, as in $.record.price")
        } else if self.is_answered_by(&self.prompt) {
            (
                "prompt",
                "the prompt holds the answer, so repeating it would be right",
                "reword it",
            )
        } else if self.wrong.is_empty() && !expected.is_number() {
            (
                "answer",
                "a text answer has no `wrong` values",
                "add some, as in `wrong: [Sydney]`",
            )
        } else if self.wrong.iter().any(same) {
            (
                "wrong",
                "a `wrong` value holds the right answer",
                "make it really different",
            )
        } else if !self.accept.iter().all(is_scalar) {
            (
                "accept",
                "`accept` takes numbers and texts",
                "put quotes around each text",
            )
        } else {
            return None;
        })
    }
}

impl Suite {
    /// Where a working directory has its own tools and tasks.
    pub(crate) const FOLDER: &str = "trials";

    /// The built-in suite and what `path` adds: a file, or a folder that need not exist.
    pub fn load(path: &Path) -> Result<Self, ConfigErrors> {
        let mut loader = Loader::new();
        let suite = Self::read(&mut loader, path);
        loader.finish(suite)
    }

    pub fn read(loader: &mut Loader, path: &Path) -> Self {
        let own: Vec<Located<Self>> = if path.is_file() {
            loader.list(path)
        } else {
            loader.folder(path)
        };
        let mut suite = Self::default();
        for file in &own {
            suite.add(file, &file.origin, loader);
        }
        let mut built_in = Self::default();
        for (name, yaml) in BUILT_IN {
            if let Some(file) = loader.text::<Self>(name.as_ref(), yaml) {
                built_in.add(&file, &file.origin, loader);
            }
        }
        built_in
            .tools
            .retain(|tool| suite.tool(&tool.name).is_none());
        built_in
            .tasks
            .retain(|task| suite.tasks.iter().all(|own| own.id != task.id));
        suite.tools.splice(..0, built_in.tools);
        suite.tasks.splice(..0, built_in.tasks);
        own.iter()
            .for_each(|file| suite.check_tools_exist(file, loader));
        suite
    }

    pub fn tool(&self, name: &str) -> Option<&FakeTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    fn add(&mut self, file: &Self, origin: &Origin, loader: &mut Loader) {
        for (index, tool) in file.tools.iter().enumerate() {
            let key = format!("tools.{index}.name");
            let plain = tool
                .name
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
            if !plain || !(1..=64).contains(&tool.name.len()) {
                let fix = "use up to 64 letters, digits, _ and -";
                loader.report(origin.error(&key, "providers refuse this tool name", fix));
            } else if self.tool(&tool.name).is_some() {
                loader.report(origin.error(&key, "another tool has this name", "rename one"));
            }
            self.tools.push(tool.clone());
        }
        for (index, task) in file.tasks.iter().enumerate() {
            let taken = self.tasks.iter().any(|other| other.id == task.id);
            let twin = taken.then_some(("id", "another task has this id", "rename one"));
            if let Some((key, problem, fix)) = twin.or(task.mistake()) {
                loader.report(origin.error(&format!("tasks.{index}.{key}"), problem, fix));
            }
            self.tasks.push(task.clone());
        }
    }

    fn check_tools_exist(&self, file: &Located<Self>, loader: &mut Loader) {
        for (index, task) in file.tasks.iter().enumerate() {
            if self.tool(&task.tool).is_none() {
                let names: Vec<_> = self.tools.iter().map(|tool| &*tool.name).collect();
                loader.report(file.origin.error(
                    &format!("tasks.{index}.tool"),
                    format!("there is no tool `{}`", task.tool),
                    format!("add it under `tools`, or use one of: {}", names.join(", ")),
                ));
            }
        }
    }
}
