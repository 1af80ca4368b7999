//! Decides whether a rewound instance is as good as a new one.

use std::task::Poll;

use berth_sandbox::{ErrorKind, Obstacle, Renewal};
use wasmtime::{Instance as CoreInstance, Module, Val, WasmCoreDump};

use super::rig::{Ask, Function, context};
use crate::instance::{Instance, at_once};
use crate::lease::Lease;
use crate::making::Making;

/// Every byte of every memory, as long as Wasmtime takes it to be, and the bits of every global.
#[derive(PartialEq)]
struct State {
    memories: Vec<Vec<u8>>,
    globals: Vec<u128>,
}

/// Wasmtime's own core dump finds them, so that nothing here depends on the code that restores them.
/// Its trap ruins the instance.
fn state(mut instance: Instance, mut lease: Lease) -> State {
    let store = &mut instance.store;
    let trap = Module::new(
        store.engine(),
        wat::parse_str("(module (func unreachable) (start 0))").unwrap(),
    );
    lease.enter(|| {
        let error = at_once(CoreInstance::new_async(&mut *store, &trap.unwrap(), &[])).unwrap_err();
        let dump = error.downcast_ref::<WasmCoreDump>().unwrap();
        let bits = |value| match value {
            Val::I32(value) => value.cast_unsigned().into(),
            Val::I64(value) => value.cast_unsigned().into(),
            Val::F32(bits) => bits.into(),
            Val::F64(bits) => bits.into(),
            Val::V128(value) => value.as_u128(),
            reference => reference.unwrap_funcref().is_some().into(),
        };
        let globals = dump.globals().iter().map(|global| bits(global.get(&mut *store))).collect();
        State {
            globals,
            memories: dump.memories().iter().map(|memory| memory.data(&*store).to_vec()).collect(),
        }
    })
}

fn state_when_new(function: &Function) -> State {
    let order = function.order();
    let (mut lease, mut making) =
        (order.lease_spare().unwrap(), Making::new(&order, 0, Some(super::rig::nobody())));
    loop {
        if let Poll::Ready(instance) = making.poll(&order, &mut lease, &mut context()) {
            return state(*instance.unwrap(), lease);
        }
    }
}

/// Sends `asks` to a version that is rewound and to one that is not, and then looks into the instance.
pub fn compare(function: &Function, asks: &[Ask]) -> Result<(), String> {
    let (rewound, renewed) = (function.version(true), function.version(false));
    for (index, ask) in asks.iter().enumerate() {
        let ((answer, renewal), (expected, _)) = (rewound.ask(ask), renewed.ask(ask));
        if answer != expected {
            return Err(format!(
                "request {index} gave {answer:?}, and in a new instance {expected:?}"
            ));
        }
        let due = match answer.outcome {
            None => Renewal::NewInstance(Obstacle::Stopped),
            Some(Err(ErrorKind::Trap | ErrorKind::MemoryLimit)) => {
                Renewal::NewInstance(Obstacle::Trap)
            }
            Some(_) => Renewal::Rewind,
        };
        if renewal != due {
            return Err(format!("request {index} ended in {renewal:?}, and not in {due:?}"));
        }
    }
    let Some(ready) = rewound.order().take_ready() else { return Ok(()) };
    let (found, expected) = (state(*ready.instance, ready.lease), state_when_new(function));
    assert!(
        !expected.memories.is_empty() && !expected.globals.is_empty(),
        "the dump shows nothing"
    );
    match (found.memories == expected.memories, found.globals == expected.globals) {
        (true, true) => Ok(()),
        (true, false) => Err("a global differs from a new instance's".into()),
        (false, _) => Err("a memory differs from a new instance's".into()),
    }
}
