//! Keeps glibc from shrinking the heap after each burst of work and growing it again for the next.

/// glibc gives back free memory above 128 KiB, which a few attempts or one script exceed. Once a large block has been
/// freed, it keeps up to twice that block's size instead; see `M_MMAP_THRESHOLD` in mallopt(3).
pub(crate) fn keep_some_free_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(512 << 10)));
}
