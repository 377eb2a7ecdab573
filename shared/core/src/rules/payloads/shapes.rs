//! Lays JSON documents over one another, to show for each path what stands there in which of them.

use std::collections::BTreeMap;

use hookshelf_base::json::{ANY_ITEM, Key, each_child, pointer_step};

use super::identifiers::is_data_as_name;

/// What lies beyond these is not looked at.
pub(super) const MOST_PATHS: usize = 20_000;
const DEEPEST: usize = 16;
/// A path with more values than this, or a longer value, is no choice among a few.
const MOST_VALUES: usize = 32;
const LONGEST_VALUE: usize = 64;
/// These are kept among any number of values, since apps trip over them.
pub(super) const BLANK_VALUES: [&str; 3] = ["\"\"", "0", "[]"];

/// A set of documents, by their numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Documents([u64; Self::MOST / 64]);

impl Documents {
    pub(super) const MOST: usize = 448;

    pub(super) fn add(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    pub(super) fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub(super) fn numbers(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..Self::MOST).filter(move |number| self.0[number / 64] >> (number % 64) & 1 == 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum JsonType {
    Object,
    Array,
    String,
    Integer,
    Decimal,
    Boolean,
    Null,
}

#[derive(Default)]
pub(super) struct Path {
    /// The root is its own parent.
    pub parent: usize,
    /// A member's name; `None` for an array's items.
    pub name: Option<String>,
    pub members: BTreeMap<String, usize>,
    pub items: Option<usize>,
    by_type: [Documents; 7],
    /// Those in which each object at the parent's path has this member.
    complete: Documents,
    /// As JSON.
    pub values: Vec<(String, Documents)>,
    has_many_values: bool,
    /// Over all documents: how many objects stood here, and how many of the parent's had this member.
    pub objects: usize,
    pub holders: usize,
    /// The parent's count of objects when this member was last seen, so that a repeated name counts once.
    last_holder: usize,
    /// The parent's objects that lacked it, up to the present document.
    lacked_before: usize,
    /// The count of `objects` before the present document, whose number is beside it.
    objects_before: (usize, usize),
}

pub(super) struct Shapes {
    /// A path comes after its parent.
    pub paths: Vec<Path>,
    /// How many documents have been added.
    added: usize,
    /// The members that the present document has.
    touched: Vec<usize>,
}

impl JsonType {
    fn of(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') => Self::Null,
            _ if json.contains(['.', 'e', 'E']) => Self::Decimal,
            _ => Self::Integer,
        }
    }
}

impl Path {
    pub(super) fn of_type(&self, json_type: JsonType) -> Documents {
        self.by_type[json_type as usize]
    }

    pub(super) fn present(&self) -> Documents {
        self.by_type.into_iter().fold(Documents::default(), Documents::or)
    }

    fn note_value(&mut self, json: &str, number: usize) {
        let is_blank = BLANK_VALUES.contains(&json);
        if json.len() > LONGEST_VALUE || (self.has_many_values && !is_blank) {
            return;
        }
        match self.values.iter_mut().find(|(value, _)| value == json) {
            Some((_, documents)) => documents.add(number),
            None => self.values.push_mut((json.into(), Documents::default())).1.add(number),
        }
        if self.values.len() > MOST_VALUES {
            self.has_many_values = true;
            self.values.retain(|(value, _)| BLANK_VALUES.contains(&value.as_str()));
        }
    }
}

impl Default for Shapes {
    fn default() -> Self {
        Self { paths: vec![Path::default()], added: 0, touched: Vec::new() }
    }
}

impl Shapes {
    /// `json` must be valid. Several documents may share a number, if the caller need not tell them apart.
    pub(super) fn add(&mut self, json: &str, number: usize) {
        self.added += 1;
        self.visit(0, json.trim(), number, 0);
        for at in std::mem::take(&mut self.touched) {
            let lacked = self.paths[self.paths[at].parent].objects - self.paths[at].holders;
            if lacked == self.paths[at].lacked_before {
                self.paths[at].complete.add(number);
            }
        }
    }

    /// Those with an object that lacks this member. Where the object itself is absent, so is no member.
    pub(super) fn lacking(&self, path: &Path) -> Documents {
        self.paths[path.parent].of_type(JsonType::Object).without(path.complete)
    }

    pub(super) fn pointer(&self, at: usize) -> String {
        match &self.paths[at] {
            _ if at == 0 => String::new(),
            path => {
                format!(
                    "{}/{}",
                    self.pointer(path.parent),
                    path.name.as_deref().map_or(ANY_ITEM.into(), pointer_step)
                )
            }
        }
    }

    fn visit(&mut self, at: usize, json: &str, number: usize, depth: usize) {
        let (path, json_type) = (&mut self.paths[at], JsonType::of(json));
        path.by_type[json_type as usize].add(number);
        match json_type {
            JsonType::Null => {}
            JsonType::Object => {
                if path.objects_before.1 != self.added {
                    path.objects_before = (path.objects, self.added);
                }
                path.objects += 1;
            }
            JsonType::Array if json[1..].trim_start() == "]" => path.note_value("[]", number),
            JsonType::Array => {}
            _ => path.note_value(json, number),
        }
        if depth < DEEPEST {
            each_child(json.as_bytes(), |key, value| {
                if let Some(child) = self.child(at, key) {
                    self.visit(child, value, number, depth + 1);
                }
            });
        }
    }

    fn child(&mut self, parent: usize, key: Key<'_>) -> Option<usize> {
        let Key::Name(name) = key else {
            self.paths[parent].items = self.paths[parent].items.or_else(|| self.new_path(parent, None));
            return self.paths[parent].items;
        };
        let at = match self.paths[parent].members.get(&*name) {
            Some(at) => *at,
            None if is_data_as_name(&name) => return None,
            None => {
                let at = self.new_path(parent, Some(name.to_string()))?;
                self.paths[parent].members.insert(name.into_owned(), at);
                at
            }
        };
        let Path { objects, objects_before: (before, _), .. } = self.paths[parent];
        let path = &mut self.paths[at];
        if path.last_holder <= before {
            path.lacked_before = before - path.holders;
            self.touched.push(at);
        }
        path.holders += usize::from(std::mem::replace(&mut path.last_holder, objects) != objects);
        Some(at)
    }

    fn new_path(&mut self, parent: usize, name: Option<String>) -> Option<usize> {
        let at = Some(self.paths.len()).filter(|count| *count < MOST_PATHS)?;
        self.paths.push(Path { parent, name, ..Path::default() });
        Some(at)
    }
}
