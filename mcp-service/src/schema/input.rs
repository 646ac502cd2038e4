//! Reads arguments into a type, if they match all that their schema says.

use mcp_proto::{Json, JsonObject};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    aliases,
    flat::Flat,
    format::Formats,
    text::{self, Unambiguous, respell_integers},
    validator::Validator,
};

/// As a `Value`, each takes at least 72 bytes, however short its text is.
const MAX_VALUES: usize = 1 << 20;

/// A compiled input schema.
pub(crate) struct Input {
    schema: Value,
    validator: Validator,
    flat: Option<Flat>,
}

impl Input {
    /// Fails, with the reason, for a schema that cannot be checked in full.
    pub(crate) fn new(schema: JsonObject) -> Result<Self, String> {
        let validator = Validator::new(&schema, Formats::Checked)?;
        let flat = match &validator {
            Validator::Plain(plain) => Flat::new(plain),
            #[cfg(feature = "json-schema")]
            Validator::Full(_) => None,
        };
        Ok(Self { schema: schema.into(), validator, flat })
    }

    pub(crate) fn schema(&self) -> &Value {
        &self.schema
    }

    /// On failure, names the field.
    pub(crate) fn read<A: DeserializeOwned>(&self, arguments: &Json) -> Result<A, String> {
        match self.flat.as_ref().and_then(|flat| flat.read(arguments.as_str())) {
            Some(arguments) => Ok(arguments),
            None => self.check_and_read(arguments),
        }
    }

    /// On failure, names the field.
    pub(crate) fn check(&self, arguments: &Json) -> Result<Value, String> {
        let Unambiguous(count) = text::parse(arguments.as_str()).map_err(text::describe)?;
        if count > MAX_VALUES {
            return Err(format!(
                "more than {MAX_VALUES} values cannot be checked; send fewer at a time"
            ));
        }
        let value = arguments.parse().map_err(|error| error.to_string())?;
        self.validator.check(&value)?;
        Ok(value)
    }

    fn check_and_read<A: DeserializeOwned>(&self, arguments: &Json) -> Result<A, String> {
        let value = self.check(arguments)?;
        let parse =
            |json: &str| text::parse(json).or_else(|_| text::parse(&respell_integers(json)));
        // From the text, since a `Value` rounds integers of more than 64 bits.
        let arguments: A = parse(arguments.as_str()).map_err(text::describe)?;
        let refusal = |json: &str| parse(json).err().map(|error| error.inner().to_string());
        aliases::check(&self.schema, &self.validator, value, &refusal)?;
        Ok(arguments)
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "the fields are there for their schemas")]
mod tests {
    use std::{collections::BTreeMap, net::Ipv4Addr};

    use schemars::JsonSchema;
    use serde::Deserialize;

    use super::*;
    use crate::schema::for_input;

    #[derive(Deserialize, JsonSchema)]
    enum Mode {
        /// Looks.
        Read,
        Write,
    }

    #[derive(Deserialize, JsonSchema)]
    struct Simple {
        text: String,
        #[schemars(range(max = 9))]
        count: Option<u32>,
        mode: Option<Mode>,
        #[serde(default)]
        hosts: Vec<Ipv4Addr>,
    }

    #[derive(JsonSchema)]
    enum Tree {
        Leaf(Simple),
        Branch { children: BTreeMap<String, Tree>, extra: Value },
    }

    #[test]
    fn a_simple_struct_is_read_in_one_pass() {
        let flat = Input::new(for_input::<Simple>()).unwrap().flat.unwrap();
        let arguments = r#"{"text":"a\n","count":9,"mode":"Read","hosts":["10.0.0.1"]}"#;
        assert_eq!(flat.read::<Simple>(arguments).unwrap().text, "a\n");
    }

    #[test]
    fn only_a_flat_list_may_be_too_long_to_hold_as_values() {
        #[derive(Deserialize, JsonSchema)]
        struct Bytes {
            bytes: Vec<u8>,
        }

        let (input, list) = (Input::new(for_input::<Bytes>()).unwrap(), ",0".repeat(MAX_VALUES));
        let read =
            |rest| input.read::<Bytes>(&format!(r#"{{"bytes":[0{rest}]}}"#).parse().unwrap());
        assert_eq!(read(list.clone()).unwrap().bytes.len(), MAX_VALUES + 1);
        assert!(read(format!(r#"],"junk":[0{list}"#)).is_err_and(|why| why.contains("send fewer")));
    }

    #[test]
    fn plain_types_do_not_need_jsonschema() {
        assert!(matches!(Input::new(for_input::<Tree>()).unwrap().validator, Validator::Plain(_)));
    }

    #[test]
    fn any_other_keyword_is_checked_or_refused() {
        #[derive(JsonSchema)]
        struct Letter {
            letter: char,
        }

        let arguments = r#"{"letter":"ab"}"#.parse().unwrap();
        let refusal = Input::new(for_input::<Letter>()).and_then(|input| input.check(&arguments));
        let why = if cfg!(feature = "json-schema") { "letter: " } else { "`json-schema` feature" };
        assert!(refusal.unwrap_err().contains(why));
    }
}
