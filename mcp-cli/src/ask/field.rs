//! One field of a form: how it is shown, and what typed text means for it.

use mcp_tokio::{Choice, Field, FieldKind};
use serde_json::Value;

use super::dialog::{Answered, Dialog};
use crate::output::text::one_line;

/// Schema keywords, and how to introduce their values.
const BOUNDS: &[(&str, &str)] = &[
    ("minimum", "at least"),
    ("maximum", "at most"),
    ("minLength", "length at least"),
    ("maxLength", "length at most"),
    ("minItems", "at least"),
    ("maxItems", "at most"),
];

pub(super) struct Entry<'a> {
    name: &'a str,
    field: Field,
    choices: Vec<Choice>,
    required: bool,
    value: Option<Value>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(name: &'a str, field: Field, required: bool) -> Self {
        let (choices, value) = (field.choices(), field.default_value().cloned());
        Self { name, field, choices, required, value }
    }

    pub(super) async fn ask(&mut self, dialog: &mut Dialog<'_>) -> Answered<()> {
        dialog.heading(&self.label());
        dialog.quote(self.field.help().unwrap_or_default());
        let numbered = self.is_numbered();
        for (choice, number) in self.choices.iter().zip(1..) {
            let mark = if numbered { format!("{number})") } else { "-".into() };
            dialog.say(&format!("  {mark} {}", one_line(choice.label())));
        }
        if self.value.is_some() && self.read(":clear").is_ok() {
            dialog.hint("Enter keeps this value, and :clear removes it.");
        }
        self.value = dialog.ask(&one_line(&self.prompt()), |line| self.read(line)).await?;
        Ok(())
    }

    pub(super) fn label(&self) -> String {
        one_line(self.field.label().unwrap_or(self.name))
    }

    pub(super) fn shown(&self) -> Option<String> {
        self.value.as_ref().map(|value| self.show(value))
    }

    pub(super) fn into_member(self) -> Option<(String, Value)> {
        Some((self.name.to_owned(), self.value?))
    }

    fn prompt(&self) -> String {
        let schema = self.field.as_schema();
        let mut prompt = String::from(match self.field.kind() {
            FieldKind::Boolean => "yes or no",
            FieldKind::Integer => "a whole number",
            FieldKind::Number => "a number",
            FieldKind::Select => "one choice",
            FieldKind::MultiSelect => "choices, with commas",
            _ => schema.get("format").and_then(Value::as_str).unwrap_or("text"),
        });
        for (keyword, words) in BOUNDS {
            prompt.extend(schema.get(*keyword).map(|bound| format!(", {words} {bound}")));
        }
        match self.shown() {
            Some(value) => format!("{prompt} [{value}]"),
            None if self.required => prompt,
            None => prompt + " (optional)",
        }
    }

    fn show(&self, value: &Value) -> String {
        match value {
            Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
            Value::String(text) => {
                let choice = self.choices.iter().find(|choice| choice.value == *text);
                choice.map_or(&**text, Choice::label).into()
            }
            Value::Array(picked) => {
                picked.iter().map(|one| self.show(one)).collect::<Vec<_>>().join(", ")
            }
            other => other.to_string(),
        }
    }

    fn read(&self, line: &str) -> Result<Option<Value>, String> {
        let value = match line.trim() {
            "" => self.value.clone(),
            // A field that is left out gets its default back.
            ":clear" if self.required || self.field.default_value().is_some() => {
                Some(match self.field.kind() {
                    FieldKind::MultiSelect => Value::Array(Vec::new()),
                    _ => "".into(),
                })
            }
            ":clear" => None,
            text => Some(self.parse(text)?),
        };
        match &value {
            Some(value) => self.field.check(value).map_err(|error| format!("This {error}."))?,
            None if self.required => return Err("This needs an answer.".into()),
            None => {}
        }
        Ok(value)
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        match self.field.kind() {
            FieldKind::Boolean => match &*text.to_lowercase() {
                "y" | "yes" | "true" => Ok(true.into()),
                "n" | "no" | "false" => Ok(false.into()),
                _ => Err("This must be yes or no.".into()),
            },
            // If it is no number, the field's check says so.
            FieldKind::Integer | FieldKind::Number => {
                Ok(text.parse().map_or_else(|_| text.into(), Value::Number))
            }
            FieldKind::Select => self.pick(text),
            FieldKind::MultiSelect => match self.pick(text) {
                Ok(one) => Ok(vec![one].into()),
                Err(_) => text.split(',').map(|text| self.pick(text.trim())).collect(),
            },
            _ => Ok(text.into()),
        }
    }

    fn pick(&self, text: &str) -> Result<Value, String> {
        let find = |is: &dyn Fn(&Choice) -> bool| self.choices.iter().find(|choice| is(choice));
        let number = text.parse::<usize>().ok().filter(|_| self.is_numbered());
        let choice = (number.and_then(|number| self.choices.get(number.checked_sub(1)?)))
            .or_else(|| find(&|choice| choice.label() == text))
            .or_else(|| find(&|choice| choice.value == text))
            .or_else(|| find(&|choice| choice.label().to_lowercase() == text.to_lowercase()));
        let choice = choice.ok_or_else(|| format!("{text:?} is not one of the choices."))?;
        Ok(choice.value.clone().into())
    }

    /// Among the choices "2" and "4", typing 2 must not mean the second.
    fn is_numbered(&self) -> bool {
        self.choices.iter().all(|choice| choice.label().parse::<usize>().is_err())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(field: &Field, line: &str) -> Result<Option<Value>, String> {
        Entry::new("f", field.clone(), false).read(line)
    }

    #[test]
    fn a_choice_is_picked_by_number_title_or_value() {
        let colours = [("r", "Red"), ("g", "Green, dark")];
        for line in ["2", "green, DARK", "g"] {
            assert_eq!(read(&Field::select(colours), line), Ok(Some(json!("g"))));
            assert_eq!(read(&Field::multi_select(colours), line), Ok(Some(json!(["g"]))));
        }
        assert_eq!(read(&Field::multi_select(colours), "2, red"), Ok(Some(json!(["g", "r"]))));
        assert_eq!(read(&Field::select(["2", "4"]), "2"), Ok(Some(json!("2"))));
        assert!(read(&Field::select(colours), "0").is_err());
    }

    #[test]
    fn a_value_can_be_kept_or_cleared() {
        let name = Field::string().default("Ada");
        assert_eq!(read(&name, ""), Ok(Some(json!("Ada"))));
        assert_eq!(read(&name, ":clear"), Ok(Some(json!(""))));
        assert_eq!(read(&Field::string(), ":clear"), Ok(None));
        assert!(read(&Field::integer().default(1), ":clear").is_err());
    }
}
