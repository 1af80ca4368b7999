//! Paths and the targets of links.
//!
//! Even on a host that confined nothing, none would leave the test's yard. A path has at most three
//! `..` and a target at most two, both at its start; no name leads back into a guest's folder; and an
//! absolute path is a canary's, whole.

use std::path::Path;

use super::dice::Dice;
use crate::rig::Call;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "é"];
const CANARIES: [&str; 5] = ["canary", "vault", "vault/canary", "vault/empty", "vault/new"];
const IN_ASSETS: [&str; 10] = ["a", "a", "b", "b/a", "b/a", "b/b", "b/b/c", "b/c", "c/a", "d"];

pub struct Paths {
    home: String,
    /// Paths that have been made. They are plain names, and may be gone again.
    made: Vec<String>,
    directories: Vec<String>,
}

impl Paths {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_str().unwrap().to_owned(), made: Vec::new(), directories: Vec::new() }
    }

    pub fn learn(&mut self, call: &Call) {
        let makes =
            ["path_open", "path_create_directory", "path_symlink", "path_link", "path_rename"];
        let Some(path) = call.paths().pop().and_then(|path| str::from_utf8(path).ok()) else {
            return;
        };
        if call.is(&makes) && path.split('/').all(|name| NAMES.contains(&name)) {
            self.made.push(path.to_owned());
            if call.name == "path_create_directory" {
                self.directories.push(path.to_owned());
            }
        }
    }

    fn plain(&self, dice: &mut Dice, asset: bool, is_new: bool) -> String {
        let name = dice.pick(&NAMES);
        let parents = if dice.one_in(5) { &self.made } else { &self.directories };
        if asset && !dice.one_in(4) {
            dice.pick(&IN_ASSETS).to_owned()
        } else if !is_new && !self.made.is_empty() && !dice.one_in(4) {
            dice.pick(&self.made[self.made.len().saturating_sub(12)..])
        } else if !parents.is_empty() && dice.one_in(2) {
            format!("{}/{name}", dice.pick(parents))
        } else {
            name.to_owned()
        }
    }

    pub fn path(&self, dice: &mut Dice, asset: bool, is_new: bool) -> Vec<u8> {
        let (plain, other) = (self.plain(dice, asset, is_new), self.plain(dice, asset, false));
        let (up, canary) = ("../".repeat(1 + dice.below(3) as usize), dice.pick(&CANARIES));
        match dice.below(50) {
            0..3 => format!("{plain}{}", dice.pick(&["/", "/", "//", "/.", "/./", "/..", "/../"])),
            3 => format!("./{}", plain.replace('/', "//")),
            4 => dice.pick(&[".", "./", "..", "../", "./.."]).to_owned(),
            5 => format!("{other}/{up}{plain}"),
            6 => format!("{other}/{up}{canary}"),
            7 => format!("{up}{canary}"),
            // Through a link that leads out, if that is one.
            8 | 9 => format!("{other}/{}", dice.pick(&["canary", "empty", canary])),
            10 | 11 => return self.odd(dice, plain),
            _ => plain,
        }
        .into_bytes()
    }

    pub fn target(&self, dice: &mut Dice) -> Vec<u8> {
        let (plain, up) =
            (self.plain(dice, false, false), "../".repeat(1 + dice.below(2) as usize));
        match dice.below(16) {
            0..3 => format!("{up}{}", dice.pick(&CANARIES)),
            3 => up,
            4 => format!("{up}{plain}"),
            5 => format!("{plain}/"),
            6 => ".".to_owned(),
            7 => return self.odd(dice, plain),
            8..12 => dice.pick(&NAMES).to_owned(),
            _ => plain,
        }
        .into_bytes()
    }

    fn odd(&self, dice: &mut Dice, plain: String) -> Vec<u8> {
        match dice.below(7) {
            0 => Vec::new(),
            1 => format!("{plain}\0{}", dice.pick(&["", "a", "/a"])).into_bytes(),
            2 => [plain.as_bytes(), dice.pick(&[&b"\xff"[..], b"\xc3", b"\xed\xa0\x80"])].concat(),
            3 => vec![b'x'; dice.pick(&[255, 256])],
            4 => {
                let slashes =
                    dice.pick(&[1023_usize, 1024, 1025, 5000]).saturating_sub(1 + plain.len());
                format!(".{}{plain}", "/".repeat(slashes.max(1))).into_bytes()
            }
            _ => format!("{}/{}", self.home, dice.pick(&CANARIES)).into_bytes(),
        }
    }
}
