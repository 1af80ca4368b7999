//! Address space for sandboxes: slabs, slots, images and stacks.
