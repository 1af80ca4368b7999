//! Landlock: the process can open only its tenant's assets and its own scratch folders.

use std::path::Path;

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};

/// Earlier ones let any file be truncated.
const NEEDED: ABI = ABI::V3;
/// What later ones add, the filter of system calls also denies.
const WANTED: ABI = ABI::V6;

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .handle_access(AccessNet::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()
}

pub(super) fn check() -> Result<(), String> {
    ruleset().map(drop).map_err(|_| {
        "it needs Landlock, as Linux has it from 6.2, and the kernel lacks that or has it off"
            .into()
    })
}

/// A `scratch` that is empty stands for none.
pub(super) fn restrict(locker: Option<&Path>, scratch: &Path) -> Result<()> {
    let read = make_bitflags!(AccessFs::{ReadFile | ReadDir});
    let write = make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | MakeDir | MakeSym | RemoveFile | RemoveDir | Refer});
    let scratch = Some(scratch).filter(|path| !path.as_os_str().is_empty());
    let mut rules = ruleset()?;
    for (folder, access) in [(locker, read), (scratch, read | write)] {
        if let Some(folder) = folder {
            rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, access))?;
        }
    }
    rules.restrict_self()?;
    Ok(())
}
