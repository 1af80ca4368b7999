//! Has the machine code of a prepared artifact checked, for the slots that it will run in.

use berth_sandbox::{Checked, Rejection};
use berth_verify::Place;

use crate::engine::Isolation;
use crate::format::Contents;

pub(crate) fn verify(isolation: Isolation, prepared: &[u8]) -> Result<Checked, Rejection> {
    let contents = Contents::decode(prepared)
        .map_err(|_| berth_verify::Rejection::malformed("the manifest is damaged"));
    match contents
        .and_then(|contents| berth_verify::verify(contents.code, isolation.faulting_reach()))
    {
        Ok(berth_verify::Checked { functions, code_bytes }) => {
            Ok(Checked { functions, code_bytes })
        }
        Err(rejection) => Err(Rejection {
            rule: rejection.rule.name(),
            reason: rejection.reason,
            place: (rejection.place)
                .map(|Place { function, offset, instruction }| (function, offset, instruction)),
        }),
    }
}
