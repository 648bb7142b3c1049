// Turns the sums that `common/gram.wgsl` leaves, in the order of its threads, into the whole symmetric matrix.

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    if index >= p.cols * p.cols {
        return;
    }
    // A cell and its mirror image read the same sum: the one whose row is in the earlier tile.
    var cell = vec2(index / p.cols, index % p.cols);
    if cell.x % p.tiles * p.cols + cell.x > cell.y % p.tiles * p.cols + cell.y {
        cell = cell.yx;
    }
    let tile = cell % p.tiles;
    let within = cell / p.tiles;
    let block = tile / 2u;
    let owner = 4u * (block.y * (block.y + 1u) / 2u + block.x) + 2u * (tile.x % 2u) + tile.y % 2u;
    set_result(0u, index, sums(0u, (within.x * p.side + within.y) * p.slice_threads + owner));
}
