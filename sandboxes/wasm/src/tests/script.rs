//! A guest that does one action for each letter of its path, and prints what it can see of itself.

use super::rig::Ask;

/// The parts that differ from one such guest to another.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The initial size of its first memory, beyond one page.
    pub pages: u32,
    /// Definitions for the module that has that memory, for the component, and for its main module.
    pub data: String,
    pub outer: String,
    pub fields: String,
    /// More exports for the main module to import from `host`, and those imports.
    pub exports: String,
    pub imports: String,
    /// Code that passes all its further state to `$mix`.
    pub look: String,
    pub actions: Vec<String>,
}

/// The memory's first bytes are for the host's results and the path.
pub const SCRATCH_BYTES: u32 = 1024;

/// Waits for the request's body, and leaves three handles open, each the child of the last.
pub const WAIT: &str = "(call $wait)";

pub fn path(actions: impl IntoIterator<Item = usize>) -> Ask {
    let letter = |action| char::from(b'a' + u8::try_from(action).unwrap());
    Ask {
        path: ['/'].into_iter().chain(actions.into_iter().map(letter)).collect(),
        ..Ask::default()
    }
}

impl Script {
    pub fn of(actions: &[&str]) -> Self {
        Self { actions: actions.iter().map(|&action| action.into()).collect(), ..Self::default() }
    }

    pub fn build(&self) -> Vec<u8> {
        let Self { pages, data, outer, fields, exports, imports, look, actions } = self;
        let case = |(letter, action)| {
            format!("(if (i32.eq (local.get $letter) (i32.const {letter})) (then {action}))")
        };
        let actions: String = (b'a'..).zip(actions).map(case).collect();
        let text = [
            ("PAGES", &(pages + 1).to_string()),
            ("DATA", data),
            ("OUTER", outer),
            ("FIELDS", fields),
            ("EXPORTS", exports),
            ("IMPORTS", imports),
            ("LOOK", look),
            ("ACTIONS", &actions),
        ]
        .into_iter()
        .fold(include_str!("script.wat").to_owned(), |text, (name, part)| text.replace(name, part));
        wat::parse_str(text).unwrap()
    }
}
