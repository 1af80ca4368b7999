//! The peer on its own folders, addressed by our descriptor numbers, with a journal to go back by.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use berth_system::files::Assets;

use super::host::Host;
use crate::rig::calls::on;
use crate::rig::words::{MEMORY_BYTES, ON_READ, ON_WRITE, TMP, number};
use crate::rig::{Answer, Call, World};

/// A number that the peer never gives out.
const CLOSED: u64 = 1 << 20;

/// What the peer is asked in place of one of our calls.
#[derive(Clone)]
pub struct Plan {
    pub before: Option<Call>,
    pub call: Call,
    pub after: Option<Call>,
    /// Passes up to this many bytes of all the iovecs as one buffer.
    pub gathers: Option<u64>,
    /// Raises the call's `size` to what the file has.
    pub never_shortens: bool,
    /// Our number for what it opens.
    opens: u64,
}

impl Plan {
    pub fn of(call: &Call, opens: u64) -> Self {
        Self {
            before: None,
            call: call.clone(),
            after: None,
            gathers: None,
            never_shortens: false,
            opens,
        }
    }

    pub fn changes(&self) -> bool {
        let looks = ["fd_pread", "fd_readdir", "fd_tell", "path_readlink", "poll_oneoff"];
        !(self.call.name.ends_with("_get") || self.call.is(&looks))
    }
}

pub struct Twin<'a> {
    world: &'a World,
    host: Host,
    assets: Arc<Assets>,
    /// The peer's number for each of ours.
    numbers: HashMap<u64, u64>,
    journal: Vec<Plan>,
}

fn start(world: &World, assets: &Assets) -> (Host, HashMap<u64, u64>) {
    fs::create_dir(world.twin_scratch()).unwrap();
    (Host::new(assets.path(), &world.twin_scratch()), (0..=TMP).map(|fd| (fd, fd)).collect())
}

impl<'a> Twin<'a> {
    pub fn new(world: &'a World) -> Self {
        let assets = world.assets();
        let (host, numbers) = start(world, &assets);
        Self { world, host, assets, numbers, journal: Vec::new() }
    }

    /// Enters a plan that has been run in the journal.
    pub fn keep(&mut self, plan: Plan, answer: &Answer) {
        if plan.changes() && answer.succeeded() {
            self.journal.push(plan);
        }
    }

    /// Undoes whatever is not in the journal.
    pub fn rewind(&mut self) {
        fs::remove_dir_all(self.world.twin_scratch()).unwrap();
        (self.host, self.numbers) = start(self.world, &self.assets);
        for plan in self.journal.clone() {
            assert!(self.run(&plan).succeeded(), "{:?} failed the second time", plan.call);
        }
    }

    pub fn run(&mut self, plan: &Plan) -> Answer {
        let mut call = plan.call.clone();
        if plan.never_shortens {
            let size = self.ask(&on("fd_filestat_get", call.get("fd")), None).number();
            call.set("size", call.get("size").max(size));
        }
        plan.before.iter().for_each(|call| assert!(self.ask(call, None).succeeded()));
        let answer = self.ask(&call, plan.gathers);
        plan.after.iter().for_each(|call| assert!(self.ask(call, None).succeeded()));
        if answer.succeeded() && call.name == "path_open" {
            self.numbers.insert(plan.opens, answer.number());
        } else if answer.succeeded()
            && call.is(&["fd_close", "fd_renumber"])
            && call.find("to") != call.find("fd")
        {
            self.numbers.remove(&call.get("fd"));
        }
        answer
    }

    fn renumbered(&self, call: &Call) -> Call {
        let (theirs, mut call) =
            (|fd| self.numbers.get(&fd).copied().unwrap_or(CLOSED), call.clone());
        for parameter in ["fd", "to", "to_fd"] {
            if let Some(fd) = call.find(parameter) {
                call.set(parameter, theirs(fd));
            }
        }
        let records =
            call.inputs.get_mut("subscriptions").into_iter().flat_map(|all| all.chunks_mut(48));
        for record in records.filter(|record| matches!(record[8], ON_READ | ON_WRITE)) {
            let fd = theirs(number(&record[16..20]));
            record[16..24].copy_from_slice(&fd.to_le_bytes());
        }
        call
    }

    fn ask(&mut self, call: &Call, gathers: Option<u64>) -> Answer {
        let (call, mut memory) = (self.renumbered(call), vec![0; MEMORY_BYTES as usize]);
        call.lay_out(&mut memory);
        let code = match gathers {
            Some(most) => self.gathered(&call, &mut memory, most),
            None => self.host.call(&self.world.runtime, &call, &mut memory),
        };
        let printed = if call.writes() { self.host.printed() } else { Vec::new() };
        Answer::new(&call, code, &memory, printed)
    }

    /// Makes the call on a memory that holds an iovec, the result and one buffer, in that order.
    fn gathered(&mut self, call: &Call, memory: &mut [u8], most: u64) -> Option<i32> {
        const HEAD: usize = 12;
        let places = call.iovecs().into_iter().map(|(at, len)| at as usize..(at + len) as usize);
        let places: Vec<_> = places.collect();
        let mut flat = vec![0; HEAD];
        places.iter().for_each(|place| flat.extend_from_slice(&memory[place.clone()]));
        let len = most.min((flat.len() - HEAD) as u64);
        let (mut single, mut done) =
            (call.clone().with("buffers", 0).with("count", 1).with("result", 8), 0);
        loop {
            flat[..8].copy_from_slice(&((HEAD as u64 + done) | (len - done) << 32).to_le_bytes());
            match self.host.call(&self.world.runtime, &single, &mut flat) {
                Some(0) => {}
                _ if done > 0 => break,
                failure => return failure,
            }
            let moved = number(&flat[8..HEAD]);
            done += moved;
            // The peer's other calls move all that they can at once.
            if call.name != "fd_pread" || moved == 0 || done == len {
                break;
            }
            single.set("offset", call.get("offset") + done);
        }
        let mut moved = &flat[HEAD..][..done as usize];
        for place in places.into_iter().filter(|_| call.reads()) {
            let piece = moved.split_off(..place.len().min(moved.len())).unwrap();
            memory[place.start..][..piece.len()].copy_from_slice(piece);
        }
        memory[call.get("result") as usize..][..4].copy_from_slice(&(done as u32).to_le_bytes());
        Some(0)
    }
}
