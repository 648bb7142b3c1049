//! Loops that use threads only where the caller runs in a thread pool.
//!
//! Anywhere else rayon would start its global pool. That takes cores which the host has not
//! offered, and its threads are missing after a fork.

use rayon::prelude::*;

fn is_in_a_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// The results of `task` on each item, in the items' order.
pub fn map<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    task: impl Fn(T) -> R + Send + Sync,
) -> Vec<R> {
    if is_in_a_pool() {
        Vec::from_iter(items).into_par_iter().map(task).collect()
    } else {
        items.map(task).collect()
    }
}

/// A stable sort.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    if is_in_a_pool() {
        items.par_sort_by_key(key)
    } else {
        items.sort_by_key(key)
    }
}
