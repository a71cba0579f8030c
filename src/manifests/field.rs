//! A field of an object in a file, with the checks that name it by its path when they fail.

use std::fmt;

use serde_json::Value;

use crate::model::text;

pub type Checked<T = ()> = Result<T, String>;

/// A value, and its path from the root of the object.
pub struct Field<'a> {
    pub value: &'a Value,
    parent: Option<(&'a Field<'a>, PathSegment<'a>)>,
}

enum PathSegment<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self {
            value,
            parent: None,
        }
    }

    pub fn get<'b>(&'b self, key: &'b str) -> Field<'b> {
        Field {
            value: &self.value[key],
            parent: Some((self, PathSegment::Key(key))),
        }
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub fn fault(&self, problem: impl fmt::Display) -> String {
        format!("{self}: {problem}")
    }

    pub fn require(&self, holds: bool, problem: impl fmt::Display) -> Checked {
        holds.then_some(()).ok_or_else(|| self.fault(problem))
    }

    /// Empty if it isn't set.
    pub fn text(&self) -> Checked<&'a str> {
        match self.value {
            Value::Null => Ok(""),
            Value::String(text) => Ok(text),
            Value::Bool(_) => Err(self.fault("YAML reads this as a boolean; quote it")),
            Value::Number(_) => Err(self.fault("YAML reads this as a number; quote it")),
            _ => Err(self.fault("write one piece of text, not a list or a map")),
        }
    }

    pub fn passes(&self, check: impl Fn(&str) -> Checked) -> Checked {
        check(self.text()?).map_err(|problem| self.fault(problem))
    }

    /// Passes if it isn't set.
    pub fn whole_number(&self, most: u64) -> Checked {
        let is_valid = !self.is_set() || self.value.as_u64().is_some_and(|it| it <= most);
        self.require(
            is_valid,
            format_args!("write a number up to {most}, without quotes"),
        )
    }

    /// Passes if it isn't set.
    pub fn optionally_one_of(&self, words: &[&str]) -> Checked {
        if self.is_set() {
            self.one_of(words)
        } else {
            Ok(())
        }
    }

    pub fn one_of(&self, words: &[&str]) -> Checked {
        let word = self.text()?;
        if words.contains(&word) {
            return Ok(());
        }
        let hint = text::suggest(word, words.iter().copied());
        Err(self.fault(format!("{word:?} is none of {}{hint}", words.join(", "))))
    }

    pub fn each(&self, check: impl Fn(&Field) -> Checked) -> Checked {
        let items = self.value.as_array();
        self.require(
            items.is_some() || !self.is_set(),
            "it is a list; start each entry with a dash",
        )?;
        let mut items = items.into_iter().flatten().enumerate();
        items.try_for_each(|(index, value)| {
            let parent = Some((self, PathSegment::Index(index)));
            check(&Field { value, parent })
        })
    }

    /// Refuses each of these fields here, since it belongs in `place`.
    pub fn refuse_misplaced(&self, names: &[&str], place: &Field) -> Checked {
        names.iter().try_for_each(|name| {
            let field = self.get(name);
            field.require(!field.is_set(), format_args!("move it to {place}"))
        })
    }

    /// Refuses a field that is a near miss for a known one. Any other may come from a newer Kubernetes.
    pub fn check_spelling(&self, known: &[&str]) -> Checked {
        let map = self.value.as_object();
        self.require(
            map.is_some() || !self.is_set(),
            format_args!("it is a map, with fields such as {}", known[0]),
        )?;
        let mut keys = map.into_iter().flat_map(|map| map.keys());
        keys.try_for_each(|key| match text::nearest(key, known.iter().copied()) {
            Some(near) if near != key => Err(self
                .get(key)
                .fault(format!("unknown field; did you mean {near}?"))),
            _ => Ok(()),
        })
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.parent {
            None => Ok(()),
            Some((Field { parent: None, .. }, PathSegment::Key(key))) => f.write_str(key),
            Some((parent, PathSegment::Key(key))) => write!(f, "{parent}.{key}"),
            Some((parent, PathSegment::Index(index))) => write!(f, "{parent}[{index}]"),
        }
    }
}
