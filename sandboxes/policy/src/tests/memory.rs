//! Which ranges of its memory a guest can name.

use std::sync::mpsc;

use crate::{Denied, Effect, MAX_BUFFERS, Memory, Span};

/// The sizes of the buffers in a table at the start of a memory of `size` bytes.
fn buffers(size: usize, iovecs: &[[u32; 2]]) -> Result<Vec<usize>, Denied> {
    let mut bytes: Vec<_> = iovecs.as_flattened().iter().flat_map(|n| n.to_le_bytes()).collect();
    bytes.resize(size, 0);
    let spans = Memory::new(&mut bytes, None).buffers(0, iovecs.len().try_into().unwrap())?;
    Ok(spans.into_iter().map(Span::size).collect())
}

#[test]
fn a_span_may_reach_the_end_but_not_pass_it_or_wrap() {
    let mut bytes = [1, 2, 3, 4];
    let memory = Memory::new(&mut bytes, None);
    assert_eq!(memory.read(memory.span(2, 2).unwrap()), [3, 4]);
    assert_eq!(memory.span(4, 0).map(Span::size), Ok(0));
    for (start, len) in [(2, 3), (5, 0), (u32::MAX, 2), (2, u32::MAX)] {
        assert_eq!(memory.span(start, len), Err(Denied::Range), "{start} {len}");
    }
}

#[test]
fn an_array_is_refused_if_it_is_too_long_or_its_length_wraps() {
    let mut bytes = [0; 16];
    let memory = Memory::new(&mut bytes, None);
    assert_eq!(memory.array(4, 3, 4), memory.span(4, 12));
    assert_eq!(memory.array(4, 4, 4), Err(Denied::Range));
    assert_eq!(memory.array(0, 1 << 29, 8), Err(Denied::Range));
}

#[test]
fn iovecs_give_their_buffers_in_order_and_skip_empty_ones_wherever_they_point() {
    assert_eq!(buffers(32, &[[24, 8], [u32::MAX, 0], [0, 3]]), Ok(vec![8, 3]));
}

#[test]
fn one_bad_buffer_or_a_bad_table_refuses_the_whole_call() {
    assert_eq!(buffers(32, &[[0, 1], [24, 9]]), Err(Denied::Range));
    assert_eq!(buffers(32, &[[u32::MAX, 2]]), Err(Denied::Range));
    assert_eq!(buffers(15, &[[0, 1], [0, 1]]), Err(Denied::Range));
}

#[test]
fn iovecs_are_bounded_in_number_and_in_their_total() {
    const MOST: usize = MAX_BUFFERS as usize;
    assert_eq!(buffers(1 << 14, &[[0, 1]; MOST]), Ok(vec![1; MOST]));
    assert_eq!(buffers(1 << 14, &[[0, 1]; MOST + 1]), Err(Denied::Invalid));
    assert!(buffers(1 << 23, &[[0, 1 << 23]; 511]).is_ok());
    assert_eq!(buffers(1 << 23, &[[0, 1 << 23]; 512]), Err(Denied::Range));
}

#[test]
fn put_stays_in_its_span_and_the_witness_hears_of_each_access() {
    let (tell, heard) = mpsc::channel();
    let (mut bytes, witness) = (*b"......", move |effect| tell.send(effect).unwrap());
    let mut memory = Memory::new(&mut bytes, Some(&witness));
    let rest = memory.put(memory.span(1, 4).unwrap(), b"a");
    assert_eq!(memory.put(rest, b"bcdef").size(), 0);
    assert_eq!(memory.read(memory.span(0, 6).unwrap()), b".abcd.");
    let [first, second] = [(1, 1), (2, 3)].map(|(start, len)| Effect::MemoryWrite { start, len });
    let read = Effect::MemoryRead { start: 0, len: 6 };
    assert_eq!(Vec::from_iter(heard.try_iter()), [first, second, read]);
}
